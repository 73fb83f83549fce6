"""A sparse factorisation where its fill is known to be small, and coarser levels until it is."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.linalg.elimination import reciprocal

Operator = Callable[[Floats], Floats]

_FILL, _FREE_FILL = 10, 2e7  # entries of a factor: to each of the matrix's, and beyond those


def approximate_inverse(matrix: sparse.csr_array, terms: Indices, work: float) -> Operator:
    """A positive definite operator near the inverse of a matrix whose empty rows are ignored.

    It is exact if factorising takes no more multiplications than `work`, as when the levels lie
    along a band. Otherwise it adds, to the inverse diagonal, the same operator for groups of
    strongly tied levels of one term: additive multigrid by aggregation. That serves trees, grids,
    and well-connected cores with long arms, whose factors would fill up.
    """
    order, heights = _band_order(matrix)
    if heights @ heights <= work and heights.sum() <= _FILL * matrix.nnz + _FREE_FILL:
        return _factorised(matrix, order)
    inverse = reciprocal(matrix.diagonal())
    members = _aggregates(matrix, terms, inverse)
    groups = members.T.tocsr()
    terms = terms[groups.indices[groups.indptr[:-1]]]
    coarse = approximate_inverse(groups @ matrix @ members, terms, work)
    return lambda vectors: inverse[:, None] * vectors + members @ coarse(groups @ vectors)


def _band_order(matrix: sparse.csr_array) -> tuple[Indices, Floats]:
    """Reverse Cuthill-McKee with the full rows last, and bounds on the factor's column counts."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    is_full = np.diff(matrix.indptr) > 10 * matrix.shape[0] ** 0.5
    thin, full = np.flatnonzero(~is_full), np.flatnonzero(is_full)
    last = np.arange(len(full), 0.0, -1)
    if not len(thin):
        return full, last
    graph = matrix[thin][:, thin] + sparse.eye_array(len(thin))
    order = reverse_cuthill_mckee(graph, symmetric_mode=True)
    places = np.argsort(order)
    firsts = np.minimum.reduceat(places[graph.indices], graph.indptr[:-1])
    # A column of the factor holds at most the later rows that have begun by then.
    heights = np.cumsum(np.bincount(firsts, minlength=len(thin)) - 1.0) + len(full)
    return np.concatenate([thin[order], full]), np.concatenate([heights, last])


def _factorised(matrix: sparse.csr_array, order: Indices) -> Operator:
    from scipy.sparse.linalg import splu

    if not len(order):
        return np.copy
    filled = matrix + sparse.diags_array((matrix.diagonal() <= 0).astype(float))
    options = {"SymmetricMode": True}
    factor = splu(filled[order][:, order].T, "NATURAL", diag_pivot_thresh=0, options=options)
    places = np.argsort(order)
    return lambda vectors: factor.solve(vectors[order])[places]


def _aggregates(matrix: sparse.csr_array, terms: Indices, inverse: Floats) -> sparse.csr_array:
    """Levels x groups. Each level joins its strongest tie, and one with no tie is in no group."""
    from scipy.sparse.csgraph import connected_components

    size, entries = matrix.shape[0], matrix.tocoo()
    # Equal ties are broken at random, or a whole chain would be one group.
    scales = np.sqrt(inverse) * np.random.default_rng(0).uniform(0.9, 1, size)
    strengths = -entries.data * scales[entries.col] * (terms[entries.row] == terms[entries.col])
    strongest = np.zeros(size)
    np.maximum.at(strongest, entries.row, strengths)
    chosen = np.flatnonzero((strengths == strongest[entries.row]) & (strengths > 0))
    rows, columns = entries.row[chosen], entries.col[chosen]
    ties = sparse.coo_array((np.ones(len(rows)), (rows, columns)), matrix.shape)
    tied = np.union1d(rows, columns)
    labels = connected_components(ties, directed=False)[1][tied]
    names, groups = np.unique(labels, return_inverse=True)
    return sparse.csr_array((np.ones(len(tied)), (tied, groups)), (size, len(names)))
