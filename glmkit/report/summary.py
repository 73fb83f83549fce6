"""A printed summary, and the sections that every model's has."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from glmkit.report import markup
from glmkit.report.call import call_lines
from glmkit.report.layout import visible_lines, wrapped
from glmkit.report.table import Table


class Summary:
    """Lines of text and tables, shown one below the other, as text or as HTML in a notebook.

    Text in `sections` is kept as it is, and "" is a blank line. `alerts` go above it and `notes`
    below, both wrapped at 80 columns.

    >>> import pandas as pd
    >>> Summary(["Prior:", Table(pd.DataFrame({"p": [0.25, 0.75]}, index=["a", "b"]))])
    Prior:
         p
    a 0.25
    b 0.75
    """

    def __init__(
        self,
        sections: Iterable[str | Table],
        *,
        alerts: Sequence[str] = (),
        notes: Sequence[str] = (),
    ) -> None:
        self._parts: list[str | Table] = []
        for section in (*wrapped(alerts), *sections, *wrapped(notes)):
            self._parts += visible_lines(section) if isinstance(section, str) else [section]

    def __repr__(self) -> str:
        return "\n".join(map(str, self._parts))

    def _repr_html_(self) -> str:
        pieces = []
        for is_text, run in groupby(self._parts, lambda part: isinstance(part, str)):
            if is_text:
                pieces.append(markup.html_text(list(map(str, run))))
            else:
                pieces += [table.to_html() for table in run if isinstance(table, Table)]
        return markup.html_block(pieces)


def call_section(call: str) -> list[str]:
    """The lines that open a summary."""
    return ["", "Call:", *call_lines(call), ""]


def dropped_section(dropped: int) -> list[str]:
    """The line that counts the rows left out for missing values, if there were any."""
    noun = "observation" if dropped == 1 else "observations"
    return [f"  ({dropped} {noun} deleted due to missingness)"] if dropped else []
