"""Tables laid out for a report: fits side by side, and ratios."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmkit.errors import InputTypeError, OptionError, as_typed
from glmkit.report.layout import display_width
from glmkit.report.numbers import format_number
from glmkit.report.table import Table

_MOST_DECIMALS = 7
_LAST = ("Log-likelihood", "AIC", "BIC")
# Without R's code for 0.1, a dot, which straight after a number reads as part of it.
STAR_LEVELS = (0.05, 0.01, 0.001)


class Column(NamedTuple):
    """One fit's share of a comparison."""

    name: str
    about: Mapping[str, str]  # lines above the coefficients
    tidy: pd.DataFrame  # the rows of `fit.tidy()` to show, with their labels as `term`
    statistics: Mapping[str, float]  # lines below; NaN where the fit has no such figure


class Stars(NamedTuple):
    """The marks for p-values below some levels, the strictest first."""

    levels: dict[str, float]

    @staticmethod
    def of(given: Any) -> "Stars":
        """From levels, each of which earns one more star; from marks and levels; or from None."""
        if given is None or isinstance(given, bool):
            given = STAR_LEVELS if given else ()
        is_mapping = isinstance(given, Mapping)
        levels = list(given.values() if is_mapping else given if np.iterable(given) else [given])
        if not all(
            isinstance(p, Real) and 0 < float(p) < 1 and levels.count(p) == 1 for p in levels
        ):
            raise OptionError(
                "stars must be different levels between 0 and 1, such as (0.1, 0.05, 0.01) or "
                f'{{"+": 0.1, "*": 0.05}}, or None; not {as_typed(given)}.'
            )
        marks = (
            map(str, given) if is_mapping else ("*" * sum(p <= q for q in levels) for p in levels)
        )
        return Stars(dict(sorted(zip(marks, levels, strict=True), key=lambda pair: pair[1])))

    def mark(self, p_value: float) -> str:
        return next((mark for mark, level in self.levels.items() if p_value < level), "")

    @property
    def legend(self) -> str:
        return f"Significance: {', '.join(f'{m} p < {p:g}' for m, p in self.levels.items())}."


def side_by_side(
    columns: Sequence[Column],
    terms: Iterable[str],
    extra_rows: Mapping[str, Any],
    *,
    intervals: bool,
    digits: int,
    stars: Stars,
    notes: Sequence[str],
) -> Table:
    """Each estimate with its stars, above its standard error or its interval.

    `terms` gives the order of the coefficients. An extra row replaces a statistic of its name.
    """
    figures = _extra_cells(extra_rows, len(columns), digits)
    given = [line for column in columns for line in column.statistics.items()]
    # What a fit has, such as an absorbed factor, comes before its numbers.
    names = dict(sorted(given, key=lambda line: line[1] is not True))
    for name in sorted(names, key=_LAST.__contains__):
        values = (column.statistics.get(name, math.nan) for column in columns)
        figures.setdefault(name, [_Cell(_statistic(value, digits)) for value in values])
    blocks = (
        [(key, [_Cell(column.about[key]) for column in columns]) for key in columns[0].about],
        list(_coefficient_lines(columns, terms, intervals, digits, stars)),
        [(name, cells) for name, cells in figures.items() if any(cell.text for cell in cells)],
    )
    blank = ("", [_Cell()] * len(columns))
    lines = [line for block in blocks if block for line in (blank, *block)][1:]
    overhang = max(map(display_width, [")", *stars.levels]))
    shown = pd.DataFrame(
        [[cell.padded(overhang) for cell in cells] for _, cells in lines],
        [label for label, _ in lines],
        [_Cell(column.name).padded(overhang) for column in columns],
    )
    frame = pd.concat({c.name: c.tidy.set_index("term") for c in columns}, names=["model"])
    has_stars = stars.levels and frame["p_value"].notna().any()
    return Table(frame, shown=shown, notes=[*notes, stars.legend] if has_stars else notes)


class _Cell(NamedTuple):
    """Stars and closing brackets hang past the digits, so that those line up."""

    text: str = ""
    tail: str = ""

    def padded(self, overhang: int) -> str:
        return self.text + self.tail + " " * (overhang - display_width(self.tail))


def _coefficient_lines(
    columns: Sequence[Column], terms: Iterable[str], intervals: bool, digits: int, stars: Stars
) -> Iterator[tuple[str, list[_Cell]]]:
    fits = [_estimate_cells(column.tidy, intervals, digits, stars) for column in columns]
    for term in dict.fromkeys(terms):
        for pairs in zip_longest(*(fit[term] for fit in fits), fillvalue=(_Cell(), _Cell())):
            above, below = zip(*pairs, strict=True)
            yield from ((term, list(above)), ("", list(below)))


def _estimate_cells(
    tidy: pd.DataFrame, intervals: bool, digits: int, stars: Stars
) -> defaultdict[str, list[tuple[_Cell, _Cell]]]:
    """A list for each name, since a level's column can be named as another variable is."""
    cells, is_bare = defaultdict(list), tidy["std_error"].isna().all()
    for row in tidy.itertuples():
        error = row.std_error * row.estimate if intervals else row.std_error
        estimate, low, high, spread = _rounded(
            [row.estimate, row.conf_low, row.conf_high, row.std_error], error, digits
        )
        below = _Cell(f"[{low}, {high}", "]") if intervals else _Cell(f"({spread}", ")")
        below = _Cell() if math.isnan(row.estimate) or is_bare else below
        cells[row.term].append((_Cell(estimate, stars.mark(row.p_value)), below))
    return cells


def _extra_cells(rows: Mapping[str, Any], count: int, digits: int) -> dict[str, list[_Cell]]:
    if not isinstance(rows, Mapping):
        raise InputTypeError(f"extra_rows must be a dict of labels to lists, not {as_typed(rows)}.")
    cells = {}
    for name, given in rows.items():
        values = list(given) if np.iterable(given) and not isinstance(given, str | Mapping) else []
        if len(values) != count or not all(map(pd.api.types.is_scalar, values)):
            raise OptionError(
                f"The extra row {name!r} must be a list of {count}, a value for each fit, "
                f"not {as_typed(given)}."
            )
        cells[str(name)] = [_Cell(_extra_text(value, digits)) for value in values]
    return cells


def _extra_text(value: Any, digits: int) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "Yes" if value else "No"
    # A whole number may be a year, so its digits are not grouped.
    return (
        _statistic(float(value), digits) if isinstance(value, float | np.floating) else str(value)
    )


def _rounded(values: Sequence[float], error: float, digits: int) -> list[str]:
    """To `digits` decimals, or as many more as show the error to two digits."""
    needed = 1 - math.floor(math.log10(error)) if 0 < error < math.inf else 0
    decimals, texts = max(digits, needed), []
    for value in values:
        if not math.isfinite(value):
            texts.append(format_number(value))
        elif not value and decimals > max(digits, _MOST_DECIMALS):
            texts.append("0")
        elif decimals > max(digits, _MOST_DECIMALS) or abs(value) >= 1e9:
            # A value far from zero beside its error, such as a ratio near one, needs more digits.
            extra = math.floor(math.log10(abs(value))) + needed if needed else 0
            texts.append(f"{value:.{min(max(digits, extra), 15)}e}")
        else:
            texts.append(f"{value:z.{decimals}f}")
    return texts


def _statistic(value: float, digits: int) -> str:
    if math.isnan(value):
        return ""
    if value is True:
        return "Yes"
    return f"{value:,}" if isinstance(value, int) else _rounded([value], abs(value), digits)[0]


def ratio_table(
    frame: pd.DataFrame,
    name: str,
    level: float | None,
    digits: int,
    heading: str,
    notes: Sequence[str],
) -> Table:
    """`frame` has `estimate`, `conf_low`, `conf_high`, `p_value` and the flag `reference`.

    Without a `level`, only the estimates are shown.
    """
    if level is None:
        shown = pd.DataFrame(
            {name: [_rounded([value], 1, digits)[0] for value in frame["estimate"]]},
            frame.index.rename(None),
        )
        return Table(frame, shown=shown, heading=heading, notes=notes)
    rows = []
    for row in frame.itertuples():
        error = min(row.estimate - row.conf_low, row.conf_high - row.estimate) / 2
        estimate, low, high = _rounded([row.estimate, row.conf_low, row.conf_high], error, digits)
        if row.reference:
            rows.append([estimate, "reference", ""])
        elif math.isnan(row.estimate):
            rows.append([estimate, "aliased", ""])
        else:
            p_value = "<0.001" if row.p_value < 0.001 else _rounded([row.p_value], 1, 3)[0]
            rows.append([estimate, f"[{low}, {high}]", p_value])
    shown = pd.DataFrame(rows, frame.index, [name, f"{100 * level:g}% interval", "p-value"])
    shown = shown.iloc[:, :2] if frame["p_value"].isna().all() else shown
    return Table(frame, shown=shown.rename_axis(None), heading=heading, notes=notes)
