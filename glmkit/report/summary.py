"""A printed summary, and the sections that every model's has."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, TypeAlias

import pandas as pd

from glmkit.report import markup
from glmkit.report.call import call_lines
from glmkit.report.layout import vector_lines, visible_lines, wrapped
from glmkit.report.table import Table


class NamedVector(NamedTuple):
    """Numbers, as text, that print below their names and export as a table of one row."""

    names: Sequence[str]
    cells: Sequence[str]

    def __str__(self) -> str:
        return "\n".join(vector_lines(self.names, self.cells))

    @property
    def table(self) -> Table:
        return Table(pd.DataFrame([self.cells], columns=self.names), index=False)


Section: TypeAlias = str | Table | NamedVector


class Summary:
    """Lines of text and tables, one below the other, which print and export as a table does.

    Text in `sections` is kept as it is, and "" is a blank line. `alerts` go above it and `notes`
    below, both wrapped at 80 columns. `figures` are the frame of a summary that has no table.

    >>> Summary(["Prior:", Table(pd.DataFrame({"p": [0.25, 0.75]}, index=["a", "b"]))])
    Prior:
         p
    a 0.25
    b 0.75
    """

    def __init__(
        self,
        sections: Iterable[Section],
        *,
        alerts: Sequence[str] = (),
        notes: Sequence[str] = (),
        figures: pd.DataFrame | None = None,
    ) -> None:
        self._sections, self._alerts, self._notes = list(sections), list(alerts), list(notes)
        self._figures = figures

    def to_frame(self) -> pd.DataFrame:
        """The summary's table, unrounded. Several are stacked, each under its heading.

        >>> import glmkit as gk
        >>> gk.lm("dist ~ speed", gk.dataset("cars")).summary().to_frame().round(2)
                     Estimate  Std. Error  t value  Pr(>|t|)
        (Intercept)    -17.58        6.76    -2.60      0.01
        speed            3.93        0.42     9.46      0.00
        """
        tables = [section for section in self._sections if isinstance(section, Table)]
        if len(tables) < 2:
            return tables[0].to_frame() if tables else pd.DataFrame(self._figures, copy=True)
        frames = [_with_unique_columns(table.to_frame()) for table in tables]
        return pd.concat(frames, keys=[table._caption for table in tables]).droplevel(1, axis=1)

    def to_html(self) -> str:
        """The summary as an HTML element.

        >>> "a&lt;b" in Summary(["a<b"]).to_html()
        True
        """
        return markup.html_block(self._exported(markup.html_text, Table.to_html, wrapped))

    def to_markdown(self) -> str:
        r"""The summary as Markdown paragraphs and pipe tables.

        >>> print(Summary(["y ~ a * b"]).to_markdown())
        y &#126; a \* b
        """
        return markup.markdown_block(self._exported(markup.markdown_text, Table.to_markdown))

    def to_latex(self) -> str:
        r"""The summary as LaTeX paragraphs and tabulars, which need no package.

        >>> print(Summary(["x_1 is 5%"]).to_latex())
        x\_1 is 5\%
        """
        return markup.latex_block(self._exported(markup.latex_text, Table.to_latex))

    def __repr__(self) -> str:
        return "\n".join(map(str, self._parts(wrapped)))

    def _repr_html_(self) -> str:
        return self.to_html()

    def _parts(self, wrap: Callable[[list[str]], list[str]]) -> Iterator[Section]:
        for section in (*wrap(self._alerts), *self._sections, *wrap(self._notes)):
            yield from visible_lines(section) if isinstance(section, str) else [section]

    def _exported(
        self,
        text: Callable[[list[str]], str],
        table: Callable[[Table], str],
        wrap: Callable[[list[str]], list[str]] = list,
    ) -> Iterator[str]:
        """Each run of lines and each table in one format."""
        parts = (p.table if isinstance(p, NamedVector) else p for p in self._parts(wrap))
        for is_text, run in groupby(parts, lambda part: isinstance(part, str)):
            if is_text:
                yield text(list(map(str, run)))
            else:
                yield from (table(part) for part in run if isinstance(part, Table))


def _with_unique_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Each name with its count so far, since a level's column can be named as a variable is."""
    names = frame.columns.to_series()
    return frame.set_axis([names.tolist(), names.groupby(level=0).cumcount().tolist()], axis=1)


def call_section(call: str) -> list[str]:
    """The lines that open a summary."""
    return ["", "Call:", *call_lines(call), ""]


def dropped_section(dropped: int) -> list[str]:
    """The line that counts the rows left out for missing values, if there were any."""
    noun = "observation" if dropped == 1 else "observations"
    return [f"  ({dropped} {noun} deleted due to missingness)"] if dropped else []


def aliased_remark(aliased: int) -> str:
    """What follows the heading of the coefficients, if so many of them are aliased."""
    return f" ({aliased} not defined because of singularities)" if aliased else ""
