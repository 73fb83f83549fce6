"""Whether each smooth is zero: Wood (2013a) for most, and Wood (2013b) for random effects."""

from collections.abc import Sequence
from math import inf, nan, sqrt
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import eigvalsh

from glmkit.arrays import Floats, Indices
from glmkit.formula.smooths.penalties import Smooth
from glmkit.inference.diagnostics.chi_squares import chance_above
from glmkit.linalg.quadratic import inverse_products
from glmkit.models.additive.freedom import Freedom
from glmkit.results.coefficients import Coefficients

_MOST_EIGENVALUES = 1_500
_NEGLIGIBLE = 1e-14  # of an eigenvalue, where the largest is at most one


class SmoothTest(NamedTuple):
    df: float
    chi_square: float
    p_value: float


def curve_test(found: Coefficients, columns: Indices, products: Floats, rank: float) -> SmoothTest:
    """Wald's test of the smooth's values at the rows, under a pseudoinverse of this rank.

    The `products` are X'WX for its columns.
    """
    sizes = np.sqrt(products.diagonal()) + 1e-300
    values, axes = np.linalg.eigh(products / sizes / sizes[:, None])
    root = (axes * np.sqrt(np.maximum(values, 0))).T * sizes
    units = sparse.eye_array(len(found.centred), format="csr")[columns]
    spread = root @ found.covariance.combined(units).factor.T
    axes, deviations, _ = np.linalg.svd(spread, full_matrices=False)
    count = int(np.count_nonzero(deviations**2 > _NEGLIGIBLE * deviations[0] ** 2))
    if not count:
        return SmoothTest(0, nan, nan)
    scores = root @ found.centred[columns] @ axes[:, :count] / deviations[:count]
    rank = min(max(rank, 1), count)
    whole, part = int(rank), rank % 1
    statistics, weights = np.array([scores[:whole] @ scores[:whole]]), np.ones(whole)
    if part:
        # The last whole component and the next share a weight of 1 + part. Their signs are
        # arbitrary, so the test is the mean over both.
        last, following = scores[whole - 1 : whole + 1]
        shared = sqrt(2 * part * (1 - part)) * last * following
        statistics = statistics + part * following**2 + [shared, -shared]
        weights = np.append(weights[1:], (1 + part + np.array([1, -1]) * sqrt(1 - part**2)) / 2)
    p_value = np.mean([_p_value(each, weights, found.df) for each in statistics])
    return SmoothTest(rank, statistics.mean(), float(p_value))


def variance_test(
    found: Coefficients, freedom: Freedom, smooth: Smooth, smooths: Sequence[Smooth]
) -> SmoothTest:
    """For a smooth that is penalised in every direction, so that zero is on a boundary."""
    columns = np.array(smooth.span)
    statistic = inverse_products(found.covariance, columns, found.centred[columns, None]).item()
    if len(columns) > _MOST_EIGENVALUES:
        # So many levels are all but independent.
        weights = freedom.effective[columns]
    else:
        # Under the null hypothesis, the other random effects still vary.
        fixed = freedom.penalty.copy()
        for other in smooths:
            fixed[other.span] *= other is smooth or not other.is_random
        held, sizes = np.flatnonzero(fixed), np.sqrt(freedom.variances[columns])
        rows = freedom.inverse(columns, held) / sizes[:, None]
        posterior = freedom.inverse(columns, columns) / np.outer(sizes, sizes)
        weights = eigvalsh(posterior - rows * fixed[held] @ rows.T, posterior)
    weights = weights[weights > _NEGLIGIBLE]
    if not len(weights):
        return SmoothTest(0, nan, nan)
    return SmoothTest(len(weights), statistic, _p_value(statistic, weights, found.df))


def _p_value(statistic: float, weights: Floats, df: float) -> float:
    """Against a weighted sum of chi-squares, over the dispersion's own if that is estimated."""
    statistic, weights = statistic / weights.max(), weights / weights.max()
    if not 0 < statistic < inf:
        return nan if np.isnan(statistic) else float(statistic <= 0)
    if df == inf:
        return chance_above(weights, 1, statistic)
    return chance_above(np.append(weights, -statistic / df), np.append(np.ones(len(weights)), df))
