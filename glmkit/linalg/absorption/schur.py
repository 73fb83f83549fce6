"""The normal equations of the other factors, once the widest has been eliminated."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats
from glmkit.linalg.absorption.factors import Orthogonal, reciprocal
from glmkit.linalg.matrix import Coded

_DENSE = 3  # cells to a row, up to which a two-way table is quicker written out
_PRODUCTS = 30  # to a row, which writing out the complement may cost


class Schur:
    """S = B'WB - C' D^-1 C, where D = A'WA is the widest factor's diagonal and C = A'WB.

    S can be far fuller than C, so it is applied as that difference. Only the rows and columns of
    narrow factors, such as years, are written out: their part of C is as large as the data.
    A ridge the size of the rounding in these sums makes S positive definite.
    """

    def __init__(
        self, lead: Orthogonal, others: Sequence[Orthogonal], weights: Floats, counts: Floats
    ) -> None:
        """`others` go from wide to narrow, and `counts` are the rows in each of their columns."""
        self.rows = len(weights)
        self.lead_inverse = reciprocal(lead.squares.ravel())
        squares = np.concatenate([other.squares.ravel() for other in others])
        parts = [part for other in others for part in other.parts]
        tables = [[_table(own, part, weights) for own in lead.parts] for part in parts]
        wide = [sparse.vstack(t, format="csr") for t in tables if sparse.issparse(t[0])]
        narrow = [_joined(t, axis=0) for t in tables if not sparse.issparse(t[0])]
        size = len(self.lead_inverse)
        self.wide = sparse.hstack(wide, format="csr") if wide else sparse.csr_array((size, 0))
        self.narrow = _joined(narrow, axis=1) if narrow else np.empty((size, 0))
        self.split = self.wide.shape[1]
        self.scaled = self.wide.copy()
        self.scaled.data *= np.repeat(self.lead_inverse, np.diff(self.wide.indptr))
        self.scaled = self.scaled.T

        terms = counts + self.rows / lead.parts[0].cells + 4
        self.ridge = 4 * np.finfo(float).eps * terms * squares
        self.written = _between(others, weights, squares + self.ridge) - self._border()
        lost = np.bincount(self.wide.indices, self.wide.data * self.scaled.data, len(squares))
        self.diagonal = self.written.diagonal() - lost

    def _border(self) -> sparse.csr_array:
        """C' D^-1 C in the rows and columns of the narrow factors."""
        corner = self.narrow.T @ (self.narrow * self.lead_inverse[:, None])
        edge = sparse.csr_array(self.scaled @ self.narrow)
        return sparse.block_array([[None, edge], [edge.T, sparse.csr_array(corner)]], format="csr")

    def times(self, vectors: Floats) -> Floats:
        """S times (size, k)."""
        product = self.written @ vectors
        product[: self.split] -= self.scaled @ (self.wide @ vectors[: self.split])
        return product

    def reduced(self, lead_totals: Floats, totals: Floats) -> Floats:
        """The right-hand sides for S, from A'Wy and B'Wy."""
        means = lead_totals * self.lead_inverse[:, None]
        return totals - np.vstack([self.wide.T @ means, self.narrow.T @ means])

    def lead_solution(self, lead_totals: Floats, solution: Floats) -> Floats:
        """The widest factor's coefficients, given the others'."""
        taken = self.wide @ solution[: self.split] + self.narrow @ solution[self.split :]
        return (lead_totals - taken) * self.lead_inverse[:, None]

    def written_out(self) -> sparse.csr_array:
        """S as a matrix, or something greater.

        A level of the widest factor that meets d others fills d x d entries. Those that would
        cost too much are left in the equations' diagonal.
        """
        degrees = np.diff(self.wide.indptr)
        costs = np.cumsum(np.bincount(degrees) * np.arange(degrees.max() + 1.0) ** 2)
        light = degrees < np.searchsorted(costs, _PRODUCTS * self.rows + 1e6, side="right")
        product = sparse.csr_array(self.scaled[:, light] @ self.wide[light])
        product.resize(self.written.shape)
        return self.written - product


def _joined(blocks: list[Floats], axis: int) -> Floats:
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=axis)


def _table(first: Coded, second: Coded, weights: Floats) -> Floats | sparse.csr_array:
    """The weighted cross-products of two parts, dense if that is small."""
    values, shape = first.scaled(second.scaled(weights)), (first.cells, second.cells)
    table = sparse.coo_array((values, (first.codes, second.codes)), shape)
    return table.toarray() if shape[0] * shape[1] <= _DENSE * len(values) else table.tocsr()


def _between(factors: Sequence[Orthogonal], weights: Floats, diagonal: Floats) -> sparse.csr_array:
    """B'WB, given its diagonal."""
    blocks = np.full((len(factors), len(factors)), None)
    ends = np.cumsum([factor.squares.size for factor in factors])
    for place, own in enumerate(np.split(diagonal, ends[:-1])):
        blocks[place, place] = sparse.diags_array(own, format="csr")
    for (i, first), (j, second) in combinations(enumerate(factors), 2):
        tables = [
            [sparse.csr_array(_table(one, other, weights)) for other in second.parts]
            for one in first.parts
        ]
        blocks[i, j] = sparse.block_array(tables, format="csr")
        blocks[j, i] = blocks[i, j].T.tocsr()
    return sparse.block_array(blocks, format="csr")
