"""Tables laid out for a report: fits side by side, and ratios."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from glmkit.report.numbers import format_number, stars
from glmkit.report.table import Table

_MOST_DECIMALS = 7
_LAST = ("Log-likelihood", "AIC", "BIC")
# Without R's code for 0.1, a dot, which straight after a number reads as part of it.
_LEGEND = "Significance: *** p < 0.001, ** p < 0.01, * p < 0.05."


class Column(NamedTuple):
    """One fit's share of a comparison."""

    name: str
    about: Mapping[str, str]  # lines above the coefficients
    tidy: pd.DataFrame  # as `fit.tidy()` gives it
    statistics: Mapping[str, float]  # lines below; NaN where the fit has no such figure


def side_by_side(
    columns: Sequence[Column], intervals: bool, digits: int, notes: Sequence[str]
) -> Table:
    """Each estimate with its stars, above its standard error or its interval."""
    cells = [_estimate_cells(column.tidy, intervals, digits) for column in columns]
    lines = [(key, [f"{c.about[key]}   " for c in columns]) for key in columns[0].about]
    blank = ("", [""] * len(columns))
    lines.append(blank)
    for key in dict.fromkeys(key for fit in cells for key in fit):
        above, below = zip(*(fit.get(key, ("", "")) for fit in cells), strict=True)
        lines += [(key[0], list(above)), ("", list(below))]
    lines.append(blank)
    names = dict.fromkeys(name for column in columns for name in column.statistics)
    for name in sorted(names, key=_LAST.__contains__):
        texts = [_statistic(column.statistics.get(name, math.nan), digits) for column in columns]
        lines += [(name, texts)] if any(texts) else []
    labels, rows = zip(*lines, strict=True)
    shown = pd.DataFrame(list(rows), list(labels), [f"{c.name}   " for c in columns])
    values = pd.concat({c.name: c.tidy.set_index("term") for c in columns}, names=["model"])
    return Table(values, shown=shown, notes=[*notes, _LEGEND])


def _estimate_cells(
    tidy: pd.DataFrame, intervals: bool, digits: int
) -> dict[tuple[str, int], tuple[str, str]]:
    """By name and its count so far, since a level's column can be named as another variable is."""
    cells, seen, is_bare = {}, Counter[str](), tidy["std_error"].isna().all()
    for row in tidy.itertuples():
        error = row.std_error * row.estimate if intervals else row.std_error
        estimate, low, high, spread = _rounded(
            [row.estimate, row.conf_low, row.conf_high, row.std_error], error, digits
        )
        below = f"[{low}, {high}]  " if intervals else f"({spread})  "
        seen[row.term] += 1
        starred = estimate + stars(row.p_value).strip(".").ljust(3)
        below = "" if math.isnan(row.estimate) or is_bare else below
        cells[row.term, seen[row.term]] = starred, below
    return cells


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
    text = f"{value:,}" if isinstance(value, int) else _rounded([value], abs(value), digits)[0]
    return text + "   "


def ratio_table(
    frame: pd.DataFrame, name: str, level: float, digits: int, heading: str, notes: Sequence[str]
) -> Table:
    """`frame` has `estimate`, `conf_low`, `conf_high`, `p_value` and the flag `reference`."""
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
