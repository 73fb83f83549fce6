"""The columns of statistics and p-values that comparison tables share."""

from math import inf, nan
from typing import Any

import numpy as np
from scipy import special

from glmkit.arrays import Floats
from glmkit.errors import GlmkitWarning, OptionError, warn
from glmkit.inference.hypotheses.submodels import check_plain_likelihood
from glmkit.models.generalised.likelihood import Regression

Columns = dict[str, Any]


def chi_square_p(statistics: Floats, df: Floats) -> Floats:
    """NaN where there is nothing to test."""
    return np.where((df > 0) & (statistics >= 0), special.chdtrc(df, statistics), nan)


def f_test(falls: Floats, df: Floats, scale: Any, scale_df: Any) -> tuple[Floats, Floats]:
    """F and its p-value, for falls in deviance against a dispersion on `scale_df` degrees."""
    statistics = np.where((df > 0) & (falls >= 0), falls / df / scale, nan)
    if np.all(scale_df == inf):
        return statistics, chi_square_p(statistics * df, df)
    return statistics, special.fdtrc(df, scale_df, statistics)


def wald_columns(regression: Regression, rises: Floats, df: Floats, test: object) -> Columns:
    """Wald tests: F where the summary has t, and chi-square where it has z.

    Chi-square can be asked for, but not with clusters, where it rejects far too often.
    """
    if test in ("Rao", "Cp"):
        check_plain_likelihood(regression, f'test="{test}"')
        raise OptionError(f'test="{test}" has no Wald form.')
    if test == "F" or regression.cluster_df or (test in (None, "Wald") and regression.is_lm):
        statistics, p_values = f_test(rises, df, 1.0, regression.test_df)
        return {"F": statistics, "Pr(>F)": p_values}
    if test is None and regression.test_df < inf:
        return wald_columns(regression, rises, df, "F")
    return {"Chisq": np.where(df > 0, rises, nan), "Pr(>Chisq)": chi_square_p(rises, df)}


def warn_of_f(regression: Regression) -> None:
    """As R does, for an F test where the family fixes the dispersion."""
    if regression.family.dispersion is not None:
        warn(
            f"An F test is for an estimated dispersion, and the {regression.family.name} family "
            'has none. Use test="Chisq", or a quasi family.',
            GlmkitWarning,
        )


def padded(values: Any) -> Floats:
    """With a blank first row."""
    return np.concatenate([[nan], values])
