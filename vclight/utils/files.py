"""Atomic file writes, format versions, and the JSON and CSV files of runs."""

import csv
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from vclight.utils.errors import VclightError

LOCK_FILE = ".lock"
_PARTIAL_PREFIX = ".partial-"


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. It replaces `path` if the block succeeds, and is deleted otherwise."""
    partial_path = path.with_name(_PARTIAL_PREFIX + path.name)
    try:
        yield partial_path
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def write_json(path: Path, values: Mapping[str, Any]) -> None:
    """Write `values` to `path` atomically, as strict JSON (no NaN)."""
    write_text(path, json.dumps(values, indent=2, allow_nan=False) + "\n")


def read_json(path: Path, version: int) -> dict[str, Any]:
    """Read the JSON object at `path`, whose `version` key must be at most `version`."""
    try:
        values = json.loads(path.read_bytes())
        stored_version = values["version"]
    except ValueError, KeyError, TypeError:
        raise VclightError(f"{path} is corrupt. Copy it again, or remove it and repeat the run.") from None
    validate_version(path, stored_version, version)
    return values


def validate_version(path: Path | str, stored_version: object, max_version: int) -> None:
    """Raise unless the `stored_version` of `path`, a number or a string, is from 1 to `max_version`."""
    if not any(stored_version == version or stored_version == str(version) for version in range(1, max_version + 1)):
        raise VclightError(
            f"{path} has format version {stored_version}, expected at most {max_version}. Upgrade vclight."
        )


def compute_sha256(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_output_file(path: Path) -> bool:
    return path.name != LOCK_FILE and not path.name.startswith(_PARTIAL_PREFIX)


def create_empty_directory(path: Path) -> Path:
    """Create and return the directory `path`. Raise if it has any entry but a lock or a partial file."""
    if path.exists() and (not path.is_dir() or any(_is_output_file(entry) for entry in path.iterdir())):
        raise VclightError(f"{path} already exists and is not an empty directory. Choose another --out, or omit it.")
    path.mkdir(parents=True, exist_ok=True)
    return path


def escape_surrogates(text: str) -> str:
    """Escape the undecodable bytes in `text`, such as those of a file name that is not valid UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8."""
    with write_atomically(path) as partial_path:
        partial_path.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Write `header` and `rows` to `path` atomically, as CSV.

    NaN becomes an empty cell. Text that a spreadsheet would evaluate as a formula is prefixed with an apostrophe.
    """

    def format_cell(value: object) -> object:
        if isinstance(value, str):
            return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
        return "" if value != value else value

    with (
        write_atomically(path) as partial_path,
        partial_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        csv.writer(file).writerows(map(format_cell, row) for row in chain([header], rows))
