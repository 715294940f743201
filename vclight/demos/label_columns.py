"""The header of a label file. A column that could change a clip is read or rejected, never ignored."""

import re
from collections.abc import Sequence
from itertools import islice, zip_longest
from pathlib import Path

from vclight.utils.errors import VclightError, format_suggestion

LABEL_COLUMNS = ("path", "value", "trust", "demonstrator", "start", "end")
_TIME_COLUMNS = {
    **dict.fromkeys(("start", "starts", "begin", "from", "onset"), "start"),
    **dict.fromkeys(("end", "ends", "stop", "finish", "to", "until", "offset"), "end"),
}
# Words that leave the meaning of a time column unchanged, as in `End (sec)`, `t_start` or `start (mm:ss)`.
_TIME_QUALIFIERS = {
    "time",
    "timestamp",
    "t",
    "at",
    "in",
    "clip",
    "s",
    "sec",
    "secs",
    "second",
    "seconds",
    "hh",
    "mm",
    "ss",
}
_METADATA_WORDS = {
    "note",
    "notes",
    "comment",
    "id",
    "index",
    "seed",
    "episode",
    "take",
    "trial",
    "fps",
    "width",
    "height",
}
_NUMBER = re.compile(r"\.?\d[\w.,: ]*")  # With any unit. A date does not match.
_NUMBER_RANGE = re.compile(rf"{_NUMBER.pattern}[-\N{{EN DASH}}] ?{_NUMBER.pattern}")
_REMEDY = "Rename it, or begin its name with # to ignore it."


def _split_words(name: str) -> list[str]:
    """`End (sec)`, `endTime` and `endtime` each have two words."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z]|time)", " ", name).lower())


def resolve_header(file: Path, names: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Return the column `names` of `file`, with each spelling of a known column replaced by its LABEL_COLUMNS entry.

    Other names are unchanged. The cells in `rows` decide whether a column holds times.
    """
    header = [name.lower() if name.lower() in LABEL_COLUMNS else name for name in names]
    missing_columns = set(LABEL_COLUMNS) - set(header)
    for index, (name, *cells) in enumerate(islice(zip_longest(header, *rows, fillvalue=""), len(header))):
        if name in LABEL_COLUMNS or name.startswith("#"):
            continue
        words = [word for word in _split_words(name) if word not in _TIME_QUALIFIERS]
        # Without numbers, `from` or `end_reason` is not a time.
        may_be_time = any(map(_NUMBER.fullmatch, cells)) or not any(cells)
        synonyms = _TIME_COLUMNS if may_be_time else dict.fromkeys(_TIME_COLUMNS)
        mentioned_columns = sorted(missing_columns.intersection(synonyms.get(word, word) for word in words))
        if mentioned_columns and len(words) == 1 and words[0] in _TIME_COLUMNS:
            header[index] = mentioned_columns[0]
            continue
        suggestion = (
            _format_column_suggestion(mentioned_columns[0])
            if mentioned_columns
            else format_suggestion(name.lower(), missing_columns)
        )
        if suggestion:
            raise VclightError(f"{file} has a column named {name}.{suggestion} {_REMEDY}")
    for column in LABEL_COLUMNS:
        if len(duplicates := [name for name, meaning in zip(names, header, strict=True) if meaning == column]) > 1:
            raise VclightError(f"{file} has two columns for {column}: {duplicates[0]} and {duplicates[1]}. Keep one.")
    _validate_ignored_columns(file, header, rows)
    return header


def _format_column_suggestion(column: str) -> str:
    return f" Did you mean {column}{', in seconds' if column in _TIME_COLUMNS else ''}?"


def _validate_ignored_columns(file: Path, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Reject numbers under an unknown name that may be a missing start or end: `duration`, `t0,t1` or `2.7-6.8`."""
    missing_columns = [column for column in ("start", "end") if column not in header]
    path_index = header.index("path")
    video_rows = [row for row in rows if row[path_index:] and not row[path_index].lower().endswith((".npy", ".npz"))]
    unknown_columns = [
        (name, list(filter(None, cells)))
        for name, *cells in zip_longest(header, *video_rows, fillvalue="")
        if any(cells)
        and name not in ("", *LABEL_COLUMNS)
        and name[0] != "#"
        and _METADATA_WORDS.isdisjoint(_split_words(name))
    ]
    suspect_names = [name for name, cells in unknown_columns if all(map(_NUMBER.fullmatch, cells))]
    if len(suspect_names) < len(missing_columns):
        suspect_names = [name for name, cells in unknown_columns if all(map(_NUMBER_RANGE.fullmatch, cells))]
    if missing_columns and suspect_names:
        raise VclightError(
            f"{file} has no {' or '.join(missing_columns)} column, but numbers in a column named {suspect_names[0]}."
            f"{_format_column_suggestion(missing_columns[0])} {_REMEDY}"
        )
