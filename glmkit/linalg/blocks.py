"""Symmetric matrices that have a small block for each level of a wide factor."""

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats
from glmkit.linalg.matrix import check_cross_products

_ROUNDING = 1e-15  # in an eigenvalue, beside the largest in its block


def block_eigen(matrix: sparse.sparray) -> tuple[Floats, sparse.csr_array]:
    """The eigenvalues, and the eigenvectors as columns. The blocks need not be contiguous."""
    from scipy.sparse.csgraph import connected_components

    entries, size = sparse.coo_array(matrix), matrix.shape[0]
    blocks = connected_components(entries, directed=False)[1]
    widths, order = np.bincount(blocks)[blocks], np.argsort(blocks, kind="stable")
    check_cross_products(size, int(widths.mean()) if size else 0)
    values, places = np.zeros(size), np.zeros(size, np.intp)
    vectors = sparse.csr_array((size, size))
    for width in np.unique(widths):
        members = order[widths[order] == width].reshape(-1, width)
        places[members.ravel()], own = np.arange(members.size), widths[entries.row] == width
        stack = np.zeros((members.size, width))
        stack[places[entries.row[own]], places[entries.col[own]] % width] = entries.data[own]
        found, axes = np.linalg.eigh(stack.reshape(-1, width, width))
        noise = _ROUNDING * width * np.abs(found).max(axis=1, keepdims=True)
        values[members] = np.where(np.abs(found) > noise, found, 0)
        ends = np.repeat(members, width), np.tile(members, width).ravel()
        vectors += sparse.csr_array((axes.ravel(), ends), (size, size))
    return values, vectors
