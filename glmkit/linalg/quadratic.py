"""Wald's quadratic form, from a covariance that is kept as a factor."""

from math import nan

import numpy as np
from scipy.linalg import solve_triangular

from glmkit.arrays import Floats, Indices
from glmkit.linalg.variance import Covariance

_SINGULAR = 1e-11


def inverse_products(covariance: Covariance, columns: Indices, vectors: Floats) -> Floats:
    """vectors' V^-1 vectors, for the block V of the covariance at some columns.

    It is NaN where V is singular or not positive, as it is with few clusters.
    """
    products = _products(covariance.plain(), columns, vectors)
    if covariance.floor is None or np.isnan(products).any():
        return products
    # A form that more rounding error would halve rests on a variance that is only rounding.
    damped = _products(covariance.plus(covariance.floor), columns, vectors)
    gaps = np.abs(products - damped).diagonal()
    return products if (gaps <= products.diagonal() / 2).all() else np.full_like(products, nan)


def _products(covariance: Covariance, columns: Indices, vectors: Floats) -> Floats:
    factor, diagonal = covariance.factor[:, columns], covariance.diagonal[columns]
    signs = covariance.row_signs
    squares, count = np.einsum("kj,kj->j", factor, factor), vectors.shape[1]
    undefined = np.full((count, count), nan)
    # Columns with a diagonal part are eliminated by Woodbury's identity, however many they are.
    is_lead = np.abs(diagonal) > 1e-8 * squares
    rest, sizes = factor[:, ~is_lead], np.sqrt(squares[~is_lead])
    if rest.shape[1] > len(rest) or not (sizes > 0).all():
        return undefined
    basis, triangle = np.linalg.qr(rest / sizes)
    if np.abs(triangle.diagonal()).min(initial=1) < _SINGULAR:
        return undefined
    total, left, solved = np.zeros((count, count)), vectors[~is_lead], signs[:, None] * basis
    if is_lead.any():
        scaled, lead = factor[:, is_lead] / diagonal[is_lead], vectors[is_lead]
        core, pull = np.diag(signs) + scaled @ factor[:, is_lead].T, scaled @ lead
        try:
            pulled, solved = np.hsplit(np.linalg.solve(core, np.hstack([pull, basis])), [count])
        except np.linalg.LinAlgError:
            return undefined
        total = lead.T / diagonal[is_lead] @ lead - pull.T @ pulled
        left = left - rest.T @ pulled
    if len(left):
        values, axes = np.linalg.eigh(basis.T @ solved)
        if values[0] < _SINGULAR * np.abs(solved).max():
            return undefined
        white = axes.T @ solve_triangular(triangle, left / sizes[:, None], trans="T")
        total += white.T / values @ white
    return total if (total.diagonal() >= 0).all() else undefined
