"""The columns of statistics and p-values that comparison tables share."""

from math import inf, nan
from typing import Any

import numpy as np
from scipy import special

from glmkit.arrays import Floats

Columns = dict[str, Any]
Test = str | bool | None
Denominator = tuple[float, float]  # the df of an F test's denominator, and a factor for F


def chi_square_p(statistics: Floats, df: Floats) -> Floats:
    """NaN where there is nothing to test."""
    return np.where((df > 0) & (statistics >= 0), special.chdtrc(df, statistics), nan)


def f_test(falls: Floats, df: Floats, scale: Any, scale_df: Any) -> tuple[Floats, Floats]:
    """F and its p-value, for falls in deviance against a dispersion on `scale_df` degrees."""
    statistics = np.where((df > 0) & (falls >= 0), falls / df / scale, nan)
    if np.all(scale_df == inf):
        return statistics, chi_square_p(statistics * df, df)
    return statistics, special.fdtrc(df, scale_df, statistics)


def padded(values: Any) -> Floats:
    """With a blank first row."""
    return np.concatenate([[nan], values])


def boundary_p(ratio: float, df: int) -> float:
    """For a smaller model with one parameter at the end of its range, such as an infinite theta.

    The likelihood ratio is an equal mixture of chi-squares with and without that parameter's degree
    of freedom (Self and Liang, 1987).
    """
    without = special.chdtrc(df - 1, ratio) if df > 1 else 0
    return float(special.chdtrc(df, ratio) + without) / 2
