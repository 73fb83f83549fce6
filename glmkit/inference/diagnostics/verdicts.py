"""What the tests of assumptions share: their p-values and their table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd
from scipy import special

from glmkit.errors import check_choice
from glmkit.immutable import immutable

ALTERNATIVES = ("greater", "two.sided", "less")


@immutable
class Verdict:
    """A test's result, in columns that include `statistic` and end with `p_value`."""

    title: str
    frame: pd.DataFrame
    notes: Sequence[str] = ()

    @staticmethod
    def of(title: str, label: str, columns: Mapping[str, float]) -> "Verdict":
        """With one row, whose label says what kind of statistic it has."""
        return Verdict(title, pd.DataFrame([columns], [label]))

    def noting(self, *notes: str) -> "Verdict":
        return replace(self, notes=[*self.notes, *notes])


def chi_square(statistic: float, df: float) -> dict[str, float]:
    return {"statistic": statistic, "df": df, "p_value": special.chdtrc(df, statistic)}


def f_ratio(fall: float, df: float, rest: float, df_residual: float) -> dict[str, float]:
    """For a fall in a sum of squares, against what is left of it."""
    statistic = fall / df / (rest / df_residual) if rest > 0 else float("inf")
    p_value = special.fdtrc(df, df_residual, statistic)
    return {"statistic": statistic, "df": df, "df_residual": df_residual, "p_value": p_value}


def sided(alternative: str, greater: float, less: float) -> float:
    """The p-value that is asked for, from the two one-sided ones."""
    check_choice("alternative", alternative, ALTERNATIVES)
    return {"greater": greater, "less": less}.get(alternative, min(2 * min(greater, less), 1.0))
