"""The normal equations of the other factors, once the widest has been eliminated."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import combinations, pairwise
from operator import iadd
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats
from glmkit.linalg.absorption.factors import Orthogonal, reciprocal
from glmkit.linalg.matrix import Coded

if TYPE_CHECKING:
    from glmkit.linalg.absorption.absorption import Absorption

_NARROW = 300  # columns, at most, are written out
_CELLS, _FREE_CELLS = 2, 50_000  # and this many entries to a row, beyond a few
_STRIPS, _LONG = 4, 200_000  # tasks, for a C of more entries than this
_PRODUCTS, _PRODUCTS_APART = 30, 5  # to a row, which writing out S or one factor's block may cost
_FREE_PRODUCTS = 1e6
_RUN = 8_192  # levels of the widest factor, whose products stay in the cache


class _Strip(NamedTuple):
    """Some levels of the widest factor, as one thread's task."""

    levels: slice
    ties: sparse.csr_array  # their rows of C
    scaled: sparse.csc_array  # their columns of C' D^-1

    @classmethod
    def of(cls, ties: sparse.csr_array, inverse: Floats, start: int, stop: int) -> "_Strip":
        starts, levels = ties.indptr[start : stop + 1], slice(start, stop)
        entries, shape = slice(starts[0], starts[-1]), (stop - start, ties.shape[1])
        values, pattern = ties.data[entries], (ties.indices[entries], starts - starts[0])
        scaled = values * np.repeat(inverse[levels], np.diff(starts))
        own = sparse.csr_array((values, *pattern), shape)
        return cls(levels, own, sparse.csc_array((scaled, *pattern), shape[::-1]))


class Schur:
    """S = B'WB - C' D^-1 C, where D = A'WA is the widest factor's diagonal and C = A'WB.

    S can be far fuller than C, so between wide factors it is applied as that difference. Narrow
    factors, such as years, fill their part of C, so their columns of S are written out, last.
    A ridge the size of the rounding in these sums makes S positive definite.
    """

    def __init__(
        self, absorption: "Absorption", bases: Sequence[Orthogonal], weights: Floats
    ) -> None:
        """`bases` go from the widest to the narrowest."""
        self.rows, (lead, *others) = len(weights), bases
        self._each, self.strips = absorption.each, list[_Strip]()
        self.lead_inverse = reciprocal(lead.squares.ravel())
        squares = np.concatenate([other.squares.ravel() for other in others])
        terms = absorption.counts + self.rows / lead.squares.shape[1] + 4
        self.ridge = 4 * np.finfo(float).eps * terms * squares
        self.diagonal = squares + self.ridge

        ends = np.cumsum([0, *(other.squares.size for other in others)])
        most = min(_NARROW, (_CELLS * self.rows + _FREE_CELLS) / lead.squares.size)
        wide = int(np.argmax(ends[-1] - ends <= most))
        self.split = int(ends[wide])
        self.spans = [slice(*pair) for pair in pairwise(ends[: wide + 1])]
        self.cells = [part.cells for other in others for part in other.parts]  # of each term

        def table(pair: tuple[int, int]) -> Any:
            return _table(bases[pair[0]], bases[pair[1]], weights, is_dense=pair[1] > wide)

        pairs = list(combinations(range(len(bases)), 2))
        tables = dict(zip(pairs, absorption.each(table, pairs), strict=True))
        ties = [tables.pop((0, place)) for place in range(1, len(bases))]
        self.narrow = _joined([ties[wide:] or [np.empty((lead.squares.size, 0))]])
        self.border = np.zeros((ends[-1], ends[-1] - self.split))
        corner = self.border[self.split :]
        for (i, j), entries in tables.items():
            if j > wide:
                columns = slice(ends[j - 1] - self.split, ends[j] - self.split)
                self.border[ends[i - 1] : ends[i], columns] = entries
        corner += corner.T + np.diag(self.diagonal[self.split :])
        self._runs = [slice(start, start + _RUN) for start in range(0, len(self.narrow), _RUN)]
        corner -= self._through_narrow(self.narrow.T)
        self.diagonal[self.split :] = corner.diagonal()
        if wide:
            self._eliminate_from_wide(_joined([ties[:wide]]), _between(tables, wide))

    def _eliminate_from_wide(
        self, ties: sparse.csr_array, between: sparse.csr_array | None
    ) -> None:
        own = sparse.diags_array(self.diagonal[: self.split].copy(), format="csr")
        self.inner = own if between is None else own + between
        ends = np.linspace(0, ties.shape[0], _STRIPS + 1 if ties.nnz > _LONG else 2, dtype=int)
        self.strips = [_Strip.of(ties, self.lead_inverse, *pair) for pair in pairwise(ends)]
        self.border[: self.split] -= self._sum(lambda s: s.scaled @ self.narrow[s.levels])
        for strip in self.strips:
            squares = strip.ties.data * strip.scaled.data
            self.diagonal[: self.split] -= np.bincount(strip.ties.indices, squares, self.split)

    def _sum(self, function: Callable[[_Strip], Floats]) -> Floats:
        return reduce(iadd, self._each(function, self.strips))

    def _through_narrow(self, lead: Floats) -> Floats:
        """The narrow factors' rows of C' D^-1, times each row of `lead`."""
        runs = ((lead[:, run] * self.lead_inverse[run]) @ self.narrow[run] for run in self._runs)
        return reduce(iadd, runs).T

    def times(self, vectors: Floats) -> Floats:
        """S times (size, k)."""
        wide, images = vectors[: self.split], self.border @ vectors[self.split :]
        if self.split:
            images[: self.split] += self.inner @ wide - self._sum(
                lambda s: s.scaled @ (s.ties @ wide)
            )
            images[self.split :] += self.border[: self.split].T @ wide
        return images

    def reduced(self, totals: Floats) -> Floats:
        """The (size, k) right-hand sides for S, from each of k columns' A'Wy and then B'Wy."""
        lead, sides = totals[:, : len(self.narrow)], totals[:, len(self.narrow) :].T.copy()
        sides[self.split :] -= self._through_narrow(lead)
        if self.split:
            sides[: self.split] -= self._sum(lambda s: s.scaled @ lead[:, s.levels].T)
        return sides

    def completed(self, totals: Floats, solution: Floats) -> Floats:
        """The coefficients of all the factors, written over their totals."""
        lead, totals[:, len(self.narrow) :] = totals[:, : len(self.narrow)], solution.T
        for run in self._runs:
            lead[:, run] -= solution[self.split :].T @ self.narrow[run].T
        for strip in self.strips:
            lead[:, strip.levels] -= (strip.ties @ solution[: self.split]).T
        lead *= self.lead_inverse
        return totals

    def written_out(self, apart: bool) -> sparse.csr_array:
        """S as a matrix, or something greater. If `apart`, several wide factors are not coupled."""
        edge, corner = map(sparse.csr_array, np.split(self.border, [self.split]))
        if not self.split:
            return corner
        if apart and len(self.spans) > 1:
            blocks = [self._wide_block(span, _PRODUCTS_APART) for span in self.spans]
            return sparse.block_diag([*blocks, corner], format="csr")
        inner = self._wide_block(slice(self.split), _PRODUCTS)
        return sparse.block_array([[inner, edge], [edge.T.tocsr(), corner]], format="csr")

    def _wide_block(self, span: slice, products: int) -> sparse.csr_array:
        """A level of the widest factor that meets d others fills d x d entries.

        Those that would cost more than so many `products` to a row in all are not subtracted.
        """
        ties = sparse.vstack([strip.ties[:, span] for strip in self.strips], format="csr")
        degrees = np.diff(ties.indptr)
        costs = np.cumsum(np.bincount(degrees) * np.arange(degrees.max() + 1.0) ** 2)
        light = degrees < np.searchsorted(costs, products * self.rows + _FREE_PRODUCTS, "right")
        scaled = sparse.diags_array(self.lead_inverse[light]) @ (ties := ties[light])
        return self.inner[span, span] - ties.T.tocsr() @ scaled

    @property
    def entries(self) -> int:
        """About the multiplications in one product with S."""
        return 2 * (self.border.size + sum(strip.ties.nnz for strip in self.strips))


def _table(first: Orthogonal, second: Orthogonal, weights: Floats, is_dense: bool) -> Any:
    """The weighted cross-products of two factors."""

    def block(one: Coded, other: Coded) -> Any:
        entries = one.scaled(other.scaled(weights)), (one.codes, other.codes)
        table = sparse.coo_array(entries, (one.cells, other.cells))
        return table.toarray() if is_dense else table.tocsr()

    return _joined([[block(one, other) for other in second.parts] for one in first.parts])


def _between(tables: dict[tuple[int, int], Any], wide: int) -> sparse.csr_array | None:
    """B'WB among the wide factors, without its diagonal."""
    if wide < 2:
        return None
    blocks = np.full((wide, wide), None)
    for i, j in combinations(range(wide), 2):
        blocks[i, j], blocks[j, i] = tables[i + 1, j + 1], tables[i + 1, j + 1].T
    return sparse.block_array(blocks, format="csr")


def _joined(blocks: list[list[Any]]) -> Any:
    if len(blocks) == len(blocks[0]) == 1:
        return blocks[0][0]
    return (
        sparse.block_array(blocks, format="csr")
        if sparse.issparse(blocks[0][0])
        else np.block(blocks)
    )
