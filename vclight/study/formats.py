"""Tables as Markdown, LaTeX and HTML. Each format escapes the user's condition names."""

import base64
import html
import re
from collections.abc import Mapping, Sequence

from vclight.study.tables import Table

_LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}
_STYLE = """
body { font: 15px system-ui, sans-serif; margin: 2em auto; max-width: 75em; padding: 0 1em; color: #222 }
table { border-collapse: collapse; display: block; overflow-x: auto; font-variant-numeric: tabular-nums }
th, td { padding: .3em .8em; text-align: right; border-bottom: 1px solid #ddd }
td { white-space: nowrap }
th:first-child, td:first-child { text-align: left }
img { width: 100% }
"""


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_<>|&#~$!]|\](?=[(\[:]))", r"\\\1", _collapse_whitespace(text))


def _escape_latex(text: str) -> str:
    return _collapse_whitespace(text).translate(str.maketrans(_LATEX_ESCAPES))


def format_markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return `header` and `rows` as a Markdown table."""
    lines = [map(_escape_markdown, header), ["---"] * len(header), *(map(_escape_markdown, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def format_markdown(title: str, notes: Sequence[str], tables: Sequence[Table]) -> str:
    """Return a Markdown document with `title`, a paragraph for each of `notes`, and `tables`."""
    parts = [f"# {_escape_markdown(title)}", *map(_escape_markdown, notes)]
    for table in tables:
        parts += [f"## {_escape_markdown(table.title)}", table.note, format_markdown_table(table.header, table.rows)]
    return "\n\n".join(parts) + "\n"


def format_latex(notes: Sequence[str], tables: Sequence[Table]) -> str:
    """Return `tables` as LaTeX floats for a document that uses booktabs. `notes` are added to each caption."""
    lines = []
    for table in tables:
        header, *rows = (" & ".join(map(_escape_latex, row)) + r" \\" for row in (table.header, *table.rows))
        lines += [
            r"\begin{table}\centering\small",
            rf"\caption{{{_escape_latex(' '.join([f'{table.title}.', table.note, *notes]))}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def format_html(title: str, notes: Sequence[str], tables: Sequence[Table], curves: Mapping[str, bytes]) -> str:
    """Return a self-contained page with `title`, `notes`, `tables`, and the SVG `curves` of each condition."""

    def format_elements(name: str, *texts: str) -> str:
        return "".join(f"<{name}>{html.escape(text)}</{name}>" for text in texts)

    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        format_elements("title", title),
        f"<style>{_STYLE}</style>",
    ]
    parts += [
        '<meta name="viewport" content="width=device-width">',
        format_elements("h1", title),
        format_elements("p", *notes),
    ]
    for table in tables:
        rows = "".join(f"<tr>{format_elements('td', *row)}</tr>" for row in table.rows)
        parts += [
            format_elements("h2", table.title),
            format_elements("p", table.note),
            f"<table><tr>{format_elements('th', *table.header)}</tr>{rows}</table>",
        ]
    parts += [
        format_elements("h2", "Curves"),
        format_elements("p", "Mean ± SD over runs, of the last 50 episodes. The baseline is dashed."),
    ]
    for name, svg in curves.items():
        source = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
        parts += [format_elements("h3", name), f'<img alt="Curves of {html.escape(name)}" src="{source}">']
    return "\n".join([*parts, "</html>\n"])
