"""Plain-text tables."""

from collections.abc import Callable, Sequence


def align_columns(rows: Sequence[Sequence[str]], justify: Callable[[str, int], str] = str.ljust) -> list[str]:
    """Return a line for each of `rows`, with each cell padded by `justify` to the width of its column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(justify, row, widths, strict=True)).rstrip() for row in rows]
