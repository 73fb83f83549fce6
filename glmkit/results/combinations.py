"""Estimates of combinations of the coefficients, with their Wald tests and intervals."""

from math import inf, nan
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from scipy import sparse, special

from glmkit.arrays import Floats


class SmallSampleRule(Protocol):
    """Degrees of freedom that differ from test to test, as Satterthwaite's do.

    Each row is a combination of the engine's coefficients.
    """

    def df(self, rows: sparse.csr_array) -> Floats:
        """Of each row's t statistic."""

    def joint_df(self, rows: sparse.csr_array) -> tuple[float, float]:
        """For independent rows tested together: the denominator's df, and a factor for F."""


class RecodedRule(NamedTuple):
    """A rule for the same model in other columns, which are the old ones times `change`."""

    rule: SmallSampleRule
    change: sparse.csc_array

    def df(self, rows: sparse.csr_array) -> Floats:
        return self.rule.df(self._old(rows))

    def joint_df(self, rows: sparse.csr_array) -> tuple[float, float]:
        return self.rule.joint_df(self._old(rows))

    def _old(self, rows: sparse.csr_array) -> sparse.csr_array:
        from scipy.sparse.linalg import splu

        return sparse.csr_array(splu(self.change).solve(rows.toarray().T, "T").T)


class Combinations(NamedTuple):
    """Each is NaN if it cannot be estimated, and has an infinite error if it is infinite."""

    values: Floats
    errors: Floats
    df: Floats | float  # infinite where the statistic is normal
    is_posterior: bool = False  # the errors are a posterior's, which gives no tests

    def valued(self, values: Floats) -> "Combinations":
        """With other estimates, such as those of a function whose gradients were combined."""
        values = np.where(np.isnan(self.values), nan, values)
        return self._replace(values=values, errors=np.where(np.isnan(values), nan, self.errors))

    def tests(self) -> tuple[Floats, Floats]:
        """Statistics against zero and their two-sided p-values, NaN where there is no test."""
        with np.errstate(all="ignore"):
            is_untested = np.isinf(self.errors) | self.is_posterior
            statistics = np.where(is_untested, nan, self.values / self.errors)
        tail = -np.abs(statistics)
        p_values = special.ndtr(tail) if _is_normal(self.df) else special.stdtr(self.df, tail)
        return statistics, 2 * p_values

    def intervals(self, level: float) -> Floats:
        """The two limits of each."""
        with np.errstate(invalid="ignore"):
            return self.values[:, None] + np.outer(quantile(self.df, level) * self.errors, (-1, 1))

    def table(self, level: float) -> pd.DataFrame:
        (statistics, p_values), (low, high) = self.tests(), self.intervals(level).T
        columns = {
            "estimate": self.values,
            "std_error": self.errors,
            "conf_low": low,
            "conf_high": high,
            "statistic": statistics,
            "p_value": p_values,
            "df": np.where(np.isnan(self.values), nan, self.df),
        }
        return pd.DataFrame(columns)


def quantile(df: Floats | float, level: Floats | float) -> Any:
    """How many standard errors an interval extends to each side."""
    upper = (1 + level) / 2
    return special.ndtri(upper) if _is_normal(df) else special.stdtrit(df, upper)


def _is_normal(df: Floats | float) -> bool:
    return not isinstance(df, np.ndarray) and df == inf
