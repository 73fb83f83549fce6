"""Wald tests that some coefficients are zero, right under aliasing and cheap for a huge factor."""

from math import nan

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.engine.estimate import Estimate
from glmkit.inference.quadratic import inverse_products
from glmkit.linalg.aliasing import NEGLIGIBLE
from glmkit.linalg.variance import Covariance


def wald_test(fitted: Estimate, covariance: Covariance, kept: Indices) -> tuple[float, int]:
    """The chi-square and degrees of freedom for the hypothesis that the `kept` columns suffice.

    It is NaN if a tested coefficient is infinite or their covariance is singular.
    """
    tested = np.setdiff1d(fitted.problem.free, kept, assume_unique=True)
    if not len(tested):
        return 0.0, 0
    substitutes = _substitutes(fitted, kept, tested)
    df = len(tested) - substitutes.shape[1]
    if not df:
        return 0.0, 0
    if fitted.infinite[tested].any():
        return nan, df
    gap = fitted.theta[tested, None]
    if substitutes.size:
        # The substitutes' share is taken out first, since a difference of forms would lose digits.
        products = inverse_products(covariance, tested, np.hstack([gap, substitutes]))
        if np.isnan(products).any():
            return nan, df
        gap = gap - substitutes @ np.linalg.solve(products[1:, 1:], products[1:, :1])
    return inverse_products(covariance, tested, gap).item(), df


def _substitutes(fitted: Estimate, kept: Indices, tested: Indices) -> Floats:
    """The directions among the tested coefficients that kept, aliased columns can take over."""
    if not fitted.aliasing:
        return np.empty((len(tested), 0))
    reach = fitted.problem.layout.reach
    relations = fitted.aliasing.basis[np.flatnonzero(np.isin(fitted.aliasing.columns, kept))]
    relations = relations[np.flatnonzero(abs(relations[:, tested]).sum(axis=1))].toarray() * reach
    relations /= np.abs(relations).max(axis=1, keepdims=True)
    vectors, sizes, _ = np.linalg.svd(relations[:, tested].T, full_matrices=False)
    return vectors[:, sizes > NEGLIGIBLE] / reach[tested, None]
