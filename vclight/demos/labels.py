"""Reading labels.csv, in the dialects and encodings that spreadsheets write."""

import csv
import io
import math
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from charset_normalizer import from_path

from vclight.demos.label_columns import LABEL_COLUMNS, resolve_header
from vclight.frames.reading import TABLE_SUFFIXES
from vclight.frames.resampling import TimeRange
from vclight.utils.errors import VclightError

MAX_LABEL_FILE_BYTES = 10_000_000
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_LABEL_FILE_NAME = re.compile(r"labels?(\.(csv|tsv|txt))+", re.IGNORECASE)
_LABEL_FILE_HEADER = re.compile(
    rb"(?im)^(?=.*\bpath\b)(?=.*[,;\t|])(?=.*\b(value|trust|demonstrator|start|end)\b).{,200}$"
)
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):(?=[0-5]?\d(?!\d)))?([^:]+?) ?(?:s|secs?|seconds)?")


@dataclass(frozen=True)
class LabelRow:
    """One row of a label file. None stands for an empty cell. See `Demonstration` for the fields."""

    location: str
    """The file and line, for messages."""
    path: str
    value: float | None = None
    trust: float | None = None
    demonstrator: str | None = None
    time_range: TimeRange = TimeRange()  # noqa: RUF009


def find_label_file(directory: Path) -> Path | None:
    """Return the labels.csv, label.csv, labels.tsv or the like in `directory`. Raise if labels would be ignored."""
    tables = [
        path
        for path in sorted(directory.iterdir())
        if path.suffix.lower() in {"", *TABLE_SUFFIXES} and not path.name.startswith((".", "~$")) and path.is_file()
    ]
    files = [path for path in tables if _LABEL_FILE_NAME.fullmatch(path.name)]
    if len(files) > 1:
        raise VclightError(f"{directory} has two label files, {files[0].name} and {files[1].name}. Keep one.")
    # Beside a label file, another table is its source spreadsheet or a backup.
    if not files and (misnamed := next(filter(_may_hold_labels, tables), None)):
        raise VclightError(
            f"{misnamed} appears to hold labels, but only labels.csv is read. "
            "Save it as CSV under that name, or move it out of the demonstrations."
        )
    return files[0] if files else None


def _may_hold_labels(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(4096).replace(b"\0", b"")  # The header is ASCII, also in UTF-16.
    return bool(re.match(r"(.*[\W_])?labels?(?![a-z])", path.stem.lower()) or _LABEL_FILE_HEADER.search(head))


def read_labels(file: Path) -> list[LabelRow]:
    """Return the nonempty rows of the label `file`."""
    if file.stat().st_size > MAX_LABEL_FILE_BYTES:
        raise VclightError(f"{file} is larger than {MAX_LABEL_FILE_BYTES:,} bytes. Check that it is the right file.")
    # A one-byte sample disables the statistical guess: the result is the first of `_ENCODINGS` that is valid.
    text = str(from_path(file, steps=1, chunk_size=1, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best() or "")
    names, rows, separator = _parse_table(file, text)
    header = resolve_header(file, names, [cells for _, cells in rows])
    labels = []
    for line, cells in rows:
        location = f"{file}, line {line}"
        row = dict(zip(header, cells, strict=False))
        if any(cells[len(header) :]):
            raise VclightError(
                f"{location} has more cells than the header. Quote any cell that contains {separator!r}."
            )
        if any(row.get(name) for name in LABEL_COLUMNS):
            labels.append(_parse_row(location, row, separator))
    return labels


def _parse_table(file: Path, text: str) -> tuple[list[str], list[tuple[int, list[str]]], str]:
    """Return the header, the (line number, cells) of each later row, and the separator.

    The header is the first row with a cell named path, and the separator is the one that splits it into most cells.
    """
    tables = []
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        try:
            rows = [(reader.line_num, cells) for cells in reader]
        except csv.Error as error:
            raise VclightError(f"{file}, line {reader.line_num}: {error}. Save it again as CSV.") from None
        for index, (_, cells) in enumerate(rows):
            if "path" in (cell.strip().lower() for cell in cells):
                tables.append((cells, rows[index + 1 :], separator))
                break
    if not tables:
        raise VclightError(
            f"{file} has no column named path. Its header is path and any of {', '.join(LABEL_COLUMNS[1:])}."
        )
    header, rows, separator = max(tables, key=lambda table: len(table[0]))
    embedded_row_pattern = re.compile(rf"\n[^\n{separator}]*[{separator}][-\d{separator}]")
    for line, cells in rows:
        if any(map(embedded_row_pattern.search, cells)):
            raise VclightError(
                f"{file} has a cell that spans several rows up to line {line}. Remove its unmatched quote."
            )
    return [*map(str.strip, header)], [(line, [*map(str.strip, cells)]) for line, cells in rows], separator


def _parse_row(location: str, row: dict[str, str], separator: str) -> LabelRow:
    if not row.get("path"):
        raise VclightError(f"{location} has no path. Give each row the path of its clip.")
    value, trust, start, end = (
        _parse_number(location, key, row.get(key, ""), separator) for key in ("value", "trust", "start", "end")
    )
    time_range = TimeRange(start or 0.0, math.inf if end is None else end)
    if not 0 <= time_range.start < time_range.end:
        raise VclightError(
            f"{location} runs from {time_range.start:g} to {time_range.end:g} s. Set a start before the end."
        )
    return LabelRow(location, row["path"].replace("\\", "/"), value, trust, row.get("demonstrator") or None, time_range)


def _parse_number(location: str, column: str, cell: str, separator: str) -> float | None:
    if not cell:
        return None
    if separator != ";" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        raise VclightError(f"{location}: the comma in {cell} is ambiguous. Write {column} with a decimal point.")
    text = (
        unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-").replace(",", ".")
    )
    try:
        if column == "trust" and text.endswith("%"):
            number = float(text[:-1]) / 100
        elif column in ("start", "end"):
            hours, minutes, seconds = time_match.groups("0") if (time_match := _TIME.fullmatch(text)) else ("nan",) * 3
            number = round(3600 * float(hours) + 60 * float(minutes) + float(seconds), 9)
        else:
            number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise VclightError(f"{location}: {column} is {cell!r}. Enter a number, or leave the cell empty.")
    return number
