"""Wald's quadratic form, from a covariance that is kept as a factor."""

from functools import reduce
from math import nan
from operator import add

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from glmkit.arrays import Floats, Indices
from glmkit.linalg.blocks import block_eigen
from glmkit.linalg.elimination import reciprocal
from glmkit.linalg.variance import Covariance

_SINGULAR = 1e-11
_FAINT = 1e-8  # a diagonal below this share of its column's other variance is no pivot


def inverse_products(covariance: Covariance, columns: Indices, vectors: Floats) -> Floats:
    """vectors' V^-1 vectors, for the block V of the covariance at some columns.

    It is NaN where V is singular or not positive, as it is with few clusters.
    """
    products = _products(*_diagonalised([covariance], columns, vectors))
    if covariance.floor is None or np.isnan(products).any():
        return products
    # A form that more rounding error would halve rests on a variance that is only rounding.
    damped = _products(*_diagonalised([covariance, covariance.floor], columns, vectors))
    gaps = np.abs(products - damped).diagonal()
    return products if (gaps <= products.diagonal() / 2).all() else np.full_like(products, nan)


def _diagonalised(
    parts: list[Covariance], columns: Indices, vectors: Floats
) -> tuple[Covariance, Floats]:
    """The sum of covariances at some columns, and the vectors, along axes that need no basis."""
    parts = [part.with_sparse_basis() for part in parts]
    factor = np.vstack([part.factor[:, columns] for part in parts])
    signs = np.concatenate([part.row_signs for part in parts])
    if not any(part.basis for part in parts):
        diagonal = reduce(add, (part.diagonal[columns] for part in parts))
        return Covariance(factor, diagonal, signs), vectors
    blocks = reduce(add, (part.blocks()[columns][:, columns] for part in parts))
    squares = np.abs(blocks.diagonal()) + np.vecdot(factor.T, factor.T)
    scales = sparse.diags_array(np.sqrt(reciprocal(squares)))
    diagonal, axes = block_eigen(scales @ blocks @ scales)
    axes = scales @ axes
    factor, floor = factor @ axes, parts[0].floor
    noise = (axes * (floor.blocks()[columns][:, columns] @ axes)).sum(axis=0) if floor else 0
    # A baseline level that is barely determined dwarfs the others, which still count.
    is_faint = (noise < diagonal) & (diagonal <= _FAINT * np.vecdot(factor.T, factor.T))
    return Covariance(factor, diagonal, signs).written_out(is_faint), axes.T @ vectors


def _products(covariance: Covariance, vectors: Floats) -> Floats:
    factor, diagonal, signs = covariance.factor, covariance.diagonal, covariance.row_signs
    squares, count = np.einsum("kj,kj->j", factor, factor), vectors.shape[1]
    undefined = np.full((count, count), nan)
    # Columns with a diagonal part are eliminated by Woodbury's identity, however many they are.
    is_lead = np.abs(diagonal) > _FAINT * squares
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
        if not _is_positive(diagonal[is_lead], signs, core):
            return undefined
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


def _is_positive(diagonal: Floats, signs: Floats, core: Floats) -> bool:
    """Whether diag(diagonal) + F' diag(signs) F is, from the inertia of Woodbury's core."""
    if (diagonal > 0).all() and (signs > 0).all():
        return True
    return (diagonal < 0).sum() + (np.linalg.eigvalsh(core) > 0).sum() == (signs > 0).sum()
