"""Text set out in columns, as R's console does at a width of 80."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

WIDTH = 80
# Line breaks and terminal codes would tear a table; direction overrides would reorder its numbers.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class Cells:
    """A table whose cells are all text, ready for any output format."""

    labels: Sequence[str] | None
    headers: Sequence[str]
    columns: Sequence[Sequence[str]]
    row_title: str = ""
    column_title: str = ""
    starred: bool = False  # The last column holds significance codes.


def visible(text: str) -> str:
    """The text with its control characters spelled out."""
    return text if text.isprintable() else _CONTROL.sub(lambda c: ascii(c[0])[1:-1], text)


def visible_lines(text: str) -> list[str]:
    """The lines of a text, keeping tabs and spelling out other control characters."""
    return ["\t".join(map(visible, line.split("\t"))) for line in text.split("\n")]


def display_width(text: str) -> int:
    """The terminal cells that the text takes."""
    return len(text) if text.isascii() else sum(map(_character_width, text))


def _character_width(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1


def _right(texts: Sequence[str], width: int) -> list[str]:
    return [" " * (width - display_width(text)) + text for text in texts]


def _left(texts: Sequence[str], width: int) -> list[str]:
    return [text + " " * (width - display_width(text)) for text in texts]


def _widest(texts: Iterable[str]) -> int:
    return max(map(display_width, texts), default=0)


def side_by_side(rows: Sequence[Sequence[str]]) -> list[str]:
    """Each row's texts in one line, aligned at the left with those of the other rows."""
    columns = [_left(column, _widest(column)) for column in zip(*rows, strict=True)]
    return [" ".join(row).rstrip() for row in zip(*columns, strict=True)]


def grid_lines(grid: Cells) -> list[str]:
    """A matrix; columns that do not fit follow below, with the row labels repeated."""
    labels = grid.labels or [""] * max(map(len, grid.columns), default=0)
    if grid.column_title:
        indent = " " * max(2, display_width(grid.row_title) - _widest(labels))
        labels = [indent + label for label in labels]
    margin = _widest([grid.row_title, *labels])
    groups, used = [[_left([grid.row_title, *labels], margin)]], margin
    for header, cells in zip(grid.headers, grid.columns, strict=True):
        width = 1 + _widest([header, *cells])
        if used + width >= WIDTH and len(groups[-1]) > 1:
            groups.append([groups[0][0]])
            used = margin
        groups[-1].append(_right([header, *cells], width))
        used += width
    title = [" " * margin + grid.column_title] if grid.column_title else []
    return [line for group in groups for line in (*title, *map("".join, zip(*group, strict=True)))]


def vector_lines(names: Sequence[str], cells: Sequence[str]) -> list[str]:
    """A named vector: each name above its value, all of one width."""
    names = [visible(name) for name in names]
    width = _widest([*names, *cells])
    count = max(1, WIDTH // (width + 1))
    return [
        " ".join(_right(texts[start : start + count], width)) + " "
        for start in range(0, len(cells), count)
        for texts in (names, cells)
    ]


def wrapped(paragraphs: Iterable[str]) -> list[str]:
    """Prose broken at spaces only, so that names and calls stay whole."""
    return [
        line
        for paragraph in paragraphs
        for part in paragraph.split("\n")
        for line in textwrap.wrap(part, WIDTH, break_long_words=False, break_on_hyphens=False)
        or [""]
    ]
