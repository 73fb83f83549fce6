"""Wald tests that some coefficients are zero, right under aliasing and cheap for a huge factor."""

from math import nan

import numpy as np
from scipy.linalg import solve_triangular

from glmkit.arrays import Floats, Indices
from glmkit.engine.estimate import Estimate
from glmkit.linalg.aliasing import NEGLIGIBLE
from glmkit.linalg.root import stack_triangles
from glmkit.linalg.variance import Covariance

_SINGULAR = 1e-12  # the share of a variance that is its own, below which it is rounding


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
    try:
        white = _whitened(covariance, tested, np.column_stack([fitted.theta[tested], substitutes]))
    except np.linalg.LinAlgError:
        return nan, df
    gap = white[:, 0]
    if substitutes.size:
        basis = np.linalg.qr(white[:, 1:])[0]
        gap = gap - basis @ (gap @ basis)
    return float(gap @ gap), df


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


def _whitened(covariance: Covariance, columns: Indices, vectors: Floats) -> Floats:
    """W with W'W = vectors' V^-1 vectors, for the block V of the covariance at these columns."""
    factor, diagonal = covariance.factor[:, columns], covariance.diagonal[columns]
    if covariance.signs is not None and (covariance.signs < 1).any():
        matrix = (factor.T * covariance.signs) @ factor + np.diag(diagonal)
        triangle = np.linalg.cholesky(matrix).T
        _check_regular(triangle, matrix.diagonal() * _SINGULAR)
        return solve_triangular(triangle, vectors, trans="T")

    lead = diagonal > 0
    others = factor[:, ~lead]
    triangle = stack_triangles(others)[: len(others)]
    _check_regular(triangle, np.square(others).sum(axis=0) * _SINGULAR**2)
    first = np.linalg.solve(triangle.T, vectors[~lead])
    if not lead.any():
        return first
    # Given the others, the lead columns have a diagonal covariance plus one of low rank.
    basis = np.linalg.qr(others)[0]
    shared, spread = basis.T @ factor[:, lead], np.sqrt(diagonal[lead])
    second = (vectors[lead] - shared.T @ first) / spread[:, None]
    _, sizes, axes = np.linalg.svd((factor[:, lead] - basis @ shared) / spread, full_matrices=False)
    second -= axes.T @ ((1 - 1 / np.hypot(1, sizes))[:, None] * (axes @ second))
    return np.vstack([first, second])


def _check_regular(triangle: Floats, floors: Floats) -> None:
    if len(triangle) < len(floors) or not (triangle.diagonal() ** 2 > floors).all():
        raise np.linalg.LinAlgError
