"""Wald tests of linear restrictions, right under aliasing and cheap for a huge factor."""

from math import nan
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from glmkit.arrays import Floats, Indices
from glmkit.engine.estimate import Estimate
from glmkit.linalg.aliasing import NEGLIGIBLE
from glmkit.linalg.quadratic import inverse_products
from glmkit.linalg.variance import Covariance


class Restriction(NamedTuple):
    """The hypothesis that the `tested` coefficients are `origin` plus some mix of `directions`."""

    tested: Indices
    directions: Floats  # tested x any number, and independent
    origin: Floats | float = 0.0


def wald_test(fitted: Estimate, covariance: Covariance, kept: Indices) -> tuple[float, int]:
    """The chi-square and degrees of freedom for the hypothesis that the `kept` columns suffice."""
    tested = np.setdiff1d(fitted.problem.free, kept, assume_unique=True)
    if not len(tested):
        return 0.0, 0
    restriction = Restriction(tested, _substitutes(fitted, kept, tested))
    return restriction_test(fitted, covariance, restriction)


def restriction_test(
    fitted: Estimate, covariance: Covariance, restriction: Restriction
) -> tuple[float, int]:
    """Its chi-square, NaN for an infinite coefficient or a singular covariance, and its df."""
    tested, directions, origin = restriction
    df = len(tested) - directions.shape[1]
    if not df:
        return 0.0, 0
    if fitted.infinite[tested].any():
        return nan, df
    gaps = fitted.coef.copy()
    gaps[tested] -= origin
    if directions.size:
        # The hypothesis leaves some coefficients free, and makes the others linear in those.
        magnitudes = fitted.problem.layout.magnitudes[tested, None]
        order = qr((directions * magnitudes).T, mode="r", pivoting=True)[1]
        free, bound = np.split(order, [directions.shape[1]])
        slopes = np.linalg.solve(directions[free].T, directions[bound].T)
        free, tested = tested[free], tested[bound]

        def departures(values: Floats) -> Floats:
            values = values.copy()
            values[..., tested] -= values[..., free] @ slopes
            return values

        gaps = departures(gaps)
        covariance = covariance.mapped(departures, ~np.isin(np.arange(len(gaps)), free))
    return inverse_products(covariance, tested, gaps[tested, None]).item(), df


def _substitutes(fitted: Estimate, kept: Indices, tested: Indices) -> Floats:
    """The directions among the tested coefficients that kept, aliased columns can take over."""
    if not fitted.aliasing:
        return np.empty((len(tested), 0))
    magnitudes = fitted.problem.layout.magnitudes
    relations = fitted.aliasing.basis[np.flatnonzero(np.isin(fitted.aliasing.columns, kept))]
    relations = (
        relations[np.flatnonzero(abs(relations[:, tested]).sum(axis=1))].toarray() * magnitudes
    )
    relations /= np.abs(relations).max(axis=1, keepdims=True)
    vectors, sizes, _ = np.linalg.svd(relations[:, tested].T, full_matrices=False)
    return vectors[:, sizes > NEGLIGIBLE] / magnitudes[tested, None]
