"""How each style of table turns its columns of values into columns of text."""

import math
from collections.abc import Callable, Sequence
from itertools import chain, islice

import numpy as np
import pandas as pd

from glmkit.report.layout import visible
from glmkit.report.numbers import format_numbers, format_p_values, round_decimals, zap_small

Columns = dict[int, list[float]]
Cells = dict[int, list[str]]


def is_p_value(header: str) -> bool:
    return header.startswith(("Pr(", "P(")) or header in ("p_value", "p-value", "p.value")


def plain_cells(column: pd.Series, header: str, digits: int) -> list[str]:
    """A column of any type, as R prints it in a data frame."""
    if column.dtype.kind == "f":
        values = column.to_numpy(float, na_value=np.nan).tolist()
        if is_p_value(header):
            return format_p_values(values, _test_digits(digits))
        return format_numbers(values, digits)
    missing = "NA" if column.dtype.kind in "iub" else "<NA>"
    cells = zip(column.astype(object), column.isna(), strict=True)
    return [missing if absent else _cell(value, digits) for value, absent in cells]


def _cell(value: object, digits: int) -> str:
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    return format_numbers([value], digits)[0] if isinstance(value, float) else visible(str(value))


def coefficient_cells(columns: Columns, headers: Sequence[str], digits: int) -> Cells:
    """Estimates and their errors share decimals. A row without an estimate is NA, the rest NaN."""
    tests = [j for j in columns if headers[j].endswith((" value", "ratio", "statistic"))]
    shared = [j for j in columns if j not in tests and not is_p_value(headers[j])]
    cells = _test_cells(columns, headers, digits, tests, _shared_cells(columns, shared, digits))
    estimates = next(iter(columns.values()), [])
    return _with_missing(cells, columns, lambda row: "NA" if math.isnan(estimates[row]) else "NaN")


def anova_cells(columns: Columns, headers: Sequence[str], digits: int) -> Cells:
    """Sums of squares and the like lose their rounding noise; what is missing is blank."""
    tests = [j for j in columns if headers[j] in ("F", "F value", "Cp", "Chisq")]
    zapped = {
        j: format_numbers(zap_small(values, digits), digits)
        for j, values in columns.items()
        if j not in tests and not headers[j].endswith("Df")
    }
    return _with_missing(
        _test_cells(columns, headers, digits, tests, zapped), columns, lambda _: ""
    )


def _test_digits(digits: int) -> int:
    return max(1, min(5, digits - 1))


def _shared_cells(columns: Columns, places: Sequence[int], digits: int) -> Cells:
    """Enough decimals to show the smallest value of these columns to `digits` digits."""
    values = chain.from_iterable(columns[j] for j in places)
    smallest = min((abs(value) for value in values if value and math.isfinite(value)), default=1)
    decimals = max(1, digits - 1 - math.floor(math.log10(smallest)))
    return _rounded_together(columns, places, decimals, digits)


def _rounded_together(columns: Columns, places: Sequence[int], decimals: int, digits: int) -> Cells:
    rounded = [round_decimals(value, decimals) for j in places for value in columns[j]]
    texts = iter(format_numbers(rounded, digits))
    return {j: list(islice(texts, len(columns[j]))) for j in places}


def _test_cells(
    columns: Columns, headers: Sequence[str], digits: int, tests: Sequence[int], done: Cells
) -> Cells:
    """Complete `done` with the test statistics, the p-values and any other column."""
    cells = done | _rounded_together(columns, tests, _test_digits(digits), digits)
    for j, values in columns.items():
        if is_p_value(headers[j]):
            cells[j] = format_p_values(values, _test_digits(digits))
        elif j not in cells:
            cells[j] = format_numbers(values, digits)
    return cells


def _with_missing(cells: Cells, columns: Columns, text: Callable[[int], str]) -> Cells:
    for j, values in columns.items():
        for row, value in enumerate(values):
            if math.isnan(value):
                cells[j][row] = text(row)
    return cells
