"""Columns that put the used rows into groups, such as the clusters of a covariance."""

from dataclasses import replace

import numpy as np

from glmkit.arrays import Mask
from glmkit.errors import DataError
from glmkit.formula.deparse import deparse
from glmkit.formula.evaluate import Scope
from glmkit.formula.syntax import Node
from glmkit.formula.values import Factor, Numeric, Value
from glmkit.formula.variables import as_factor


def group_codes(scope: Scope, column: Node | Value, used: Mask | None, rows: int) -> Factor:
    """An expression, or values for all rows or the used ones, as a factor over the used rows."""
    factor = group_factor(scope, column, used, rows)
    check_none_missing(_label(column), int(np.count_nonzero(factor.codes < 0)))
    return factor


def group_factor(scope: Scope, column: Node | Value, used: Mask | None, rows: int) -> Factor:
    """As `group_codes`, but a row may have no group."""
    label = _label(column)
    value = column if isinstance(column, Factor | Numeric) else scope.evaluate(column)
    factor = as_factor(value, label)
    codes = np.atleast_1d(factor.codes)
    if used is not None and len(codes) == len(used):
        codes = codes[used]
    if len(codes) != rows:
        raise DataError(f"{label} has {len(codes):,} values, but the fit has {rows:,} rows.")
    return replace(factor, codes=codes.astype(np.intp))


def check_none_missing(label: str, missing: int) -> None:
    if missing:
        raise DataError(f"{label} is missing in {missing:,} of the rows that the fit used.")


def _label(column: Node | Value) -> str:
    return "cluster" if isinstance(column, Factor | Numeric) else deparse(column)
