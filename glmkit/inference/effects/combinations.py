"""Standard errors of linear combinations of the coefficients, and their table."""

from math import inf, nan

import numpy as np
import pandas as pd
from scipy import sparse

from glmkit.arrays import Floats, Mask
from glmkit.linalg.aliasing import NEGLIGIBLE, NullSpace
from glmkit.models.generalised.likelihood import Regression


def leaves(space: NullSpace | None, regression: Regression, rows: sparse.csr_array) -> Mask:
    """The combinations of the engine's coefficients that change along a null space."""
    if space is None:
        return np.zeros(rows.shape[0], dtype=bool)
    magnitudes = regression.problem.layout.magnitudes
    directions = space.generic_directions(magnitudes).T
    sizes = abs(rows @ sparse.diags_array(1 / magnitudes)).max(axis=1).toarray().reshape(-1, 1)
    rounding = 10 * NEGLIGIBLE * (sizes + abs(rows) @ np.abs(directions))
    return (np.abs(rows @ directions) > rounding).any(axis=1)


def std_errors(
    regression: Regression, rows: sparse.csr_array, on_link_scale: sparse.csr_array | None = None
) -> tuple[Floats, Mask]:
    """Each combination's error, and whether it can be estimated at all.

    The error is infinite if it involves an infinite coefficient. A gradient on the response scale
    vanishes along those, so its counterpart `on_link_scale` is asked instead.
    """
    errors, estimate = np.sqrt(regression.covariance.along(rows)), regression.estimate
    probes = rows if on_link_scale is None else on_link_scale
    errors[leaves(estimate.recession, regression, probes)] = inf
    estimable = ~leaves(estimate.aliasing, regression, rows)
    return np.where(estimable, errors, nan), estimable


def wald_frame(
    regression: Regression, estimates: Floats, errors: Floats, level: float, df: float | None = None
) -> pd.DataFrame:
    """Estimates with their tests against zero and their intervals."""
    statistics, p_values = regression.wald(estimates, errors, df)
    half_width = errors * regression.quantile(level, df)
    columns = {
        "estimate": estimates,
        "std_error": errors,
        "conf_low": estimates - half_width,
        "conf_high": estimates + half_width,
        "statistic": statistics,
        "p_value": p_values,
    }
    return pd.DataFrame(columns)
