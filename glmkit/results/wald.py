"""Wald tests of linear restrictions, right under aliasing and cheap for a huge factor."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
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
        free, tested, slopes = _solved(restriction, magnitudes)

        def departures(values: Floats) -> Floats:
            values = values.copy()
            values[..., tested] -= values[..., free] @ slopes
            return values

        gaps = departures(gaps)
        covariance = covariance.mapped(departures, ~np.isin(np.arange(len(gaps)), free))
    return inverse_products(covariance, tested, gaps[tested, None]).item()


def _solved(restriction: Restriction, magnitudes: Floats) -> tuple[Indices, Indices, Floats]:
    """The coefficients that the hypothesis leaves free, the others, and their slopes on those."""
    tested, directions, _ = restriction
    order = qr((directions * magnitudes[tested, None]).T, mode="r", pivoting=True)[1]
    free, bound = np.split(order, [directions.shape[1]])
    return tested[free], tested[bound], np.linalg.solve(directions[free].T, directions[bound].T)


def _rows(restriction: Restriction, magnitudes: Floats) -> sparse.csr_array:
    """Independent combinations of the coefficients, which the hypothesis fixes."""
    units = sparse.eye_array(len(magnitudes), format="csr")
    if not restriction.directions.size:
        return units[restriction.tested]
    free, bound, slopes = _solved(restriction, magnitudes)
    return units[bound] - sparse.csr_array(slopes.T) @ units[free]


def further_rows(
    covariance: Covariance, magnitudes: Floats, small: Restriction, large: Restriction | None
) -> sparse.csr_array:
    """The combinations whose chi-square is what a model's exceeds a larger model's by.

    They are those that the smaller fixes and that are uncorrelated with all that the larger does.
    """
    rows = _rows(small, magnitudes)
    if large is None or not (count := (others := _rows(large, magnitudes)).shape[0]):
        return rows
    both = covariance.combined(sparse.vstack([others, rows], format="csr"))
    lengths = np.linalg.norm(both.factor, axis=0)
    first, second = np.hsplit(both.factor / lengths, [count])
    mixes = np.linalg.svd(first.T * both.row_signs @ second)[2][count:] / lengths[count:]
    return sparse.csr_array(mixes) @ rows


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
