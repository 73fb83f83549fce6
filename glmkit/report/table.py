"""The one table renderer."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from glmkit.errors import check_choice
from glmkit.formula.collation import level_label
from glmkit.immutable import cached
from glmkit.report import markup, styles
from glmkit.report.layout import Cells, grid_lines, side_by_side, visible, visible_lines, wrapped
from glmkit.report.numbers import LEGEND, format_number, stars

_DIGITS = {"plain": 7, "coefficients": 4, "anova": 5}
_FORMATTERS = {"coefficients": styles.coefficient_cells, "anova": styles.anova_cells}


class Table:
    """Numbers that print as R prints them, and export as HTML, Markdown or LaTeX.

    - `heading`: lines above the table, kept as they are.
    - `notes`: paragraphs below it, wrapped at 80 columns.
    - `style`: "plain" is R's data frame. "coefficients" is its `printCoefmat`: columns share their
      decimals, but for p-values and statistics (named "... value", "...ratio" or "...statistic").
      "anova" is its analysis of variance table, blank where a value is missing. These two add
      significance stars when the last column holds p-values.
    - `digits`: significant digits; by default R's, which are 7, 4 and 5 for the three styles.
    - `index`: whether to show the row labels.
    - `shown`: a layout to print and export in place of `frame`, which `to_frame` still gives.
    - `legend`: whether to explain any significance stars.

    In any style, text is shown as it is, and a column named "Pr(...)" or "p_value" holds p-values.
    A plain table also shows the names of the frame's two axes, as a confusion table needs.

    >>> frame = pd.DataFrame({"GVIF": [1.5, 12.25], "Df": [1, 2]}, index=["wt", "cyl"])
    >>> Table(frame, heading="Variance inflation")
    Variance inflation
         GVIF Df
    wt   1.50  1
    cyl 12.25  2
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        *,
        heading: str | Sequence[str] = (),
        notes: Sequence[str] = (),
        style: Literal["plain", "coefficients", "anova"] = "plain",
        digits: int | None = None,
        index: bool = True,
        shown: pd.DataFrame | None = None,
        legend: bool = True,
    ) -> None:
        check_choice("style", style, _DIGITS)
        check_choice("digits", digits, [None, *range(1, 16)])
        self._frame = frame.copy()
        self._shown = self._frame if shown is None else shown.copy()
        self._heading = _lines(heading)
        self._notes = _lines(notes)
        self._style = style
        self._digits = digits or _DIGITS[style]
        self._index = index
        self._has_legend = legend

    def to_frame(self) -> pd.DataFrame:
        """A copy of the values, unrounded.

        >>> Table(pd.DataFrame({"x": [1 / 3]})).to_frame()["x"].item()
        0.3333333333333333
        """
        return self._frame.copy()

    def to_html(self) -> str:
        """The table as an HTML element.

        >>> "a&lt;b" in Table(pd.DataFrame({"a<b": [1]})).to_html()
        True
        """
        return markup.to_html(self._grid, self._heading, self._legend + wrapped(self._notes))

    def to_markdown(self) -> str:
        """The table as a Markdown pipe table.

        >>> print(Table(pd.DataFrame({"x": [1.5]}, index=["a"])).to_markdown())
        |    |   x |
        |:---|----:|
        | a  | 1.5 |
        """
        return markup.to_markdown(self._grid, self._heading, self._legend + self._notes)

    def to_latex(self) -> str:
        r"""The table as a LaTeX tabular, which needs no package.

        >>> print(Table(pd.DataFrame({"x_1": [1.5]}, index=["a"])).to_latex())
        \begin{tabular}{lr}
        \hline
            &   x\_1 \\
        \hline
         a  &    1.5 \\
        \hline
        \end{tabular}
        """
        return markup.to_latex(self._grid, self._heading, self._legend + self._notes)

    @property
    def _caption(self) -> str:
        """What tells this table from others in a summary."""
        return " ".join(self._heading).strip(": ") or _title(self._frame.columns.names)

    def _repr_html_(self) -> str:
        return self.to_html()

    def __repr__(self) -> str:
        legend = ["---", LEGEND] if self._legend else []
        lines = grid_lines(self._aligned)
        return "\n".join([*self._heading, *lines, *legend, *wrapped(self._notes)])

    @property
    def _aligned(self) -> Cells:
        """In text, each level of the row labels is a column."""
        grid, index = self._grid, self._shown.index
        if not (grid.labels and index.nlevels > 1):
            return grid
        names = ["" if name is None or not grid.row_title else name for name in index.names]
        title, *labels = side_by_side([[*map(_label, row)] for row in (names, *index.tolist())])
        return replace(grid, labels=labels, row_title=title)

    @property
    def _legend(self) -> list[str]:
        return [LEGEND] if self._has_legend and self._grid.starred else []

    @cached
    def _grid(self) -> Cells:
        frame, plain = self._shown, self._style == "plain"
        headers = [_label(name) for name in frame.columns.tolist()]
        numbers = {} if plain else _numeric_columns(frame)
        cells = {} if plain else _FORMATTERS[self._style](numbers, headers, self._digits)
        columns = [
            cells[j] if j in cells else styles.plain_cells(frame.iloc[:, j], header, self._digits)
            for j, header in enumerate(headers)
        ]
        last = len(headers) - 1
        codes = _codes(numbers[last]) if last in numbers and styles.is_p_value(headers[-1]) else []
        return Cells(
            labels=[_label(name) for name in frame.index.tolist()] if self._index else None,
            headers=[*headers, ""] if codes else headers,
            columns=[*columns, codes] if codes else columns,
            row_title=_title(frame.index.names) if plain and self._index else "",
            column_title=_title(frame.columns.names) if plain else "",
            starred=bool(codes),
        )


def _lines(texts: str | Sequence[str]) -> list[str]:
    texts = [texts] if texts and isinstance(texts, str) else texts
    return [line for text in texts for line in visible_lines(text)]


def _label(name: Hashable) -> str:
    if isinstance(name, tuple):
        return " ".join(map(_label, name))
    if isinstance(name, float | bool):
        # A level is shown whole. What needs all 15 digits was computed, as a mean is.
        text = level_label(name)
        return text if len(text) < 16 else format_number(name)
    return visible(str(name))


def _title(names: Iterable[Hashable]) -> str:
    return _label(tuple(name for name in names if name is not None))


def _numeric_columns(frame: pd.DataFrame) -> styles.Columns:
    values = frame.to_numpy()
    if values.dtype.kind in "fiu":  # The usual case, and far quicker than column by column.
        return dict(enumerate(values.T.astype(float).tolist()))
    return {
        j: column.to_numpy(float, na_value=np.nan).tolist()
        for j, (_, column) in enumerate(frame.items())
        if column.dtype.kind in "fiu"
    }


def _codes(p_values: Sequence[float]) -> list[str]:
    """A column of stars, or none when nothing is significant."""
    if not any(p_value < 0.1 for p_value in p_values):
        return []
    codes = [stars(p_value) for p_value in p_values]
    width = max(map(len, codes))
    return [code.ljust(width) for code in codes]
