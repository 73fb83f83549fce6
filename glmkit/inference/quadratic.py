"""Wald's quadratic form, from a covariance that is kept as a factor."""

from math import nan

import numpy as np
from scipy.linalg import solve_triangular

from glmkit.arrays import Floats, Indices
from glmkit.linalg.variance import Covariance

_SINGULAR = 1e-11


def chi_square(covariance: Covariance, theta: Floats, columns: Indices) -> float:
    """theta' V^-1 theta over some columns; NaN where V is singular there, as with few clusters."""
    factor, diagonal = covariance.factor[:, columns], covariance.diagonal[columns]
    signs = np.ones(len(factor)) if covariance.signs is None else covariance.signs
    theta, squares = theta[columns], np.einsum("kj,kj->j", factor, factor)
    # Columns with a diagonal part are eliminated by Woodbury's identity, however many they are.
    is_lead = np.abs(diagonal) > 1e-8 * squares
    rest, sizes = factor[:, ~is_lead], np.sqrt(squares[~is_lead])
    if rest.shape[1] > len(rest) or not (sizes > 0).all():
        return nan
    basis, triangle = np.linalg.qr(rest / sizes)
    if np.abs(triangle.diagonal()).min(initial=1) < _SINGULAR:
        return nan
    total, left, solved = 0.0, theta[~is_lead], signs[:, None] * basis
    if is_lead.any():
        scaled = factor[:, is_lead] / diagonal[is_lead]
        core, pull = np.diag(signs) + scaled @ factor[:, is_lead].T, scaled @ theta[is_lead]
        both = np.linalg.solve(core, np.column_stack([pull, basis]))
        total = theta[is_lead] ** 2 @ (1 / diagonal[is_lead]) - pull @ both[:, 0]
        left, solved = left - both[:, 0] @ rest, both[:, 1:]
    if len(left):
        values, vectors = np.linalg.eigh(basis.T @ solved)
        if values[0] < _SINGULAR * np.abs(solved).max():
            return nan
        total += (solve_triangular(triangle, left / sizes, trans="T") @ vectors) ** 2 @ (1 / values)
    return float(total) if total >= 0 else nan
