"""Tables as HTML, Markdown and LaTeX, with all their text escaped."""

import html
import re
from collections.abc import Callable, Iterable, Sequence

from glmkit.report import latex
from glmkit.report.layout import Cells

# Entities, not backslashes, where some Markdown dialect would ignore the backslash.
_MARKDOWN = {character: "\\" + character for character in "\\`*_[]|#"}
_MARKDOWN |= {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_MARKDOWN_INLINE = re.compile(
    r"""[\\`*_\[\]|#&<>$~^@'"\u2018\u2019\u201c\u201d]
    | :(?=[\w+-]+:|//) | (?<=www)\. | (?<=mailto):  # emoji and bare links
    | \{(?=\s*(?:[.#]|[\w:.-]+=|-?\}))  # attributes
    | (?<=-)- | (?<=\.)\.  # dashes and ellipses
    | (?<=[a-z])(?<![a-z]{5})\.(?=\ )  # Pandoc ties an abbreviation to the next word
    """,
    re.VERBOSE | re.IGNORECASE,
)
_MARKDOWN_BLOCK = re.compile(r"^[-+=:%(]|^\w+[.)](?=\s|$)|^table:", re.IGNORECASE)


def _tabulated(grid: Cells, table_format: str, escape: Callable[[str], str]) -> str:
    from tabulate import tabulate

    headers, columns = list(grid.headers), list(grid.columns)
    alignment = ["right"] * (len(columns) - grid.starred) + ["left"] * grid.starred
    if grid.labels is not None or not columns:
        headers.insert(0, " / ".join(filter(None, (grid.row_title, grid.column_title))))
        columns.insert(0, grid.labels or [])
        alignment.insert(0, "left")
    rows = [[escape(cell.strip()) for cell in row] for row in zip(*columns, strict=True)]
    return tabulate(
        rows or [[""] * len(headers)],  # tabulate cannot align a table without rows.
        [escape(header.strip()) for header in headers],
        tablefmt=table_format,
        colalign=alignment,
        disable_numparse=True,
    )


def _paragraphs(lines: Sequence[str], escape: Callable[[str], str]) -> list[str]:
    """One for each line; an indented line, as of a long call, continues the one above."""
    joined = re.sub(r"(?<=\S) *\n +(?=\S)", " ", "\n".join(lines))
    return [escape(line.strip()) for line in joined.split("\n") if line.strip()]


def markdown_text(lines: Sequence[str]) -> str:
    return markdown_block(_paragraphs(lines, _markdown_line))


def markdown_block(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts))


def latex_text(lines: Sequence[str]) -> str:
    return "\n\n".join(_paragraphs(lines, latex.escape))


def latex_block(parts: Iterable[str]) -> str:
    """With a little room between text and a table's rules."""
    return latex.with_definitions("\n\n\\medskip\n".join(filter(None, parts)))


def html_text(lines: Sequence[str]) -> str:
    """Lines that keep their spacing, or nothing if they are blank."""
    text = "\n".join(lines).strip("\n")
    return f"<pre>{html.escape(text)}</pre>" if text else ""


def html_block(parts: Iterable[str]) -> str:
    """Pieces of HTML as one element, in which a notebook does not take $...$ for mathematics."""
    return "\n".join(
        ['<div class="tex2jax_ignore mathjax_ignore">', *filter(None, parts), "</div>"]
    )


def to_html(grid: Cells, above: Sequence[str], below: Sequence[str]) -> str:
    table = _tabulated(grid, "unsafehtml", html.escape)
    return html_block([html_text(above), table, html_text(below)])


def to_markdown(grid: Cells, above: Sequence[str], below: Sequence[str]) -> str:
    table = _tabulated(grid, "pipe", _markdown)
    return markdown_block([markdown_text(above), table, markdown_text(below)])


def to_latex(grid: Cells, above: Sequence[str], below: Sequence[str]) -> str:
    table = _tabulated(grid, "latex_raw", latex.escape)
    return latex_block([latex_text(above), table, latex_text(below)])


def _entity(character: str) -> str:
    return f"&#{ord(character)};"


def _markdown(text: str) -> str:
    return _MARKDOWN_INLINE.sub(lambda found: _MARKDOWN.get(found[0]) or _entity(found[0]), text)


def _markdown_line(text: str) -> str:
    """Also keeps the line from starting a list, a rule, a caption or a title."""
    return _MARKDOWN_BLOCK.sub(lambda start: start[0][:-1] + _entity(start[0][-1]), _markdown(text))
