"""Wald tests of linear restrictions, right under aliasing and cheap for a huge factor."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from glmkit.arrays import Floats, Indices
from glmkit.linalg.aliasing import NEGLIGIBLE, NullSpace
from glmkit.linalg.quadratic import inverse_products
from glmkit.linalg.variance import Covariance


class Restriction(NamedTuple):
    """The hypothesis that the `tested` coefficients are `origin` plus some mix of `directions`."""

    tested: Indices
    directions: Floats  # tested x any number, and independent
    origin: Floats | float = 0.0


def restriction_test(
    estimates: Floats, covariance: Covariance, magnitudes: Floats, restriction: Restriction
) -> float:
    """Its chi-square, NaN if the covariance is singular."""
    tested, directions, origin = restriction
    gaps = estimates.copy()
    gaps[tested] -= origin
    if directions.size:
        # The hypothesis leaves some coefficients free, and makes the others linear in those.
        magnitudes = magnitudes[tested, None]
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
    return inverse_products(covariance, tested, gaps[tested, None]).item()


def substitutes(
    aliasing: NullSpace | None, magnitudes: Floats, kept: Indices, tested: Indices
) -> Floats:
    """The directions among the tested coefficients that kept, aliased columns can take over."""
    if not aliasing:
        return np.empty((len(tested), 0))
    relations = aliasing.basis[np.flatnonzero(np.isin(aliasing.columns, kept))]
    touches_tested = np.flatnonzero(abs(relations[:, tested]).sum(axis=1))
    relations = relations[touches_tested].toarray() * magnitudes
    relations /= np.abs(relations).max(axis=1, keepdims=True)
    vectors, sizes, _ = np.linalg.svd(relations[:, tested].T, full_matrices=False)
    return vectors[:, sizes > NEGLIGIBLE] / magnitudes[tested, None]
