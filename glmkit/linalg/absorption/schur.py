"""The normal equations of the other factors, once the widest has been eliminated."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import combinations, pairwise, starmap
from operator import iadd
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats
from glmkit.linalg.absorption.factors import Orthogonal
from glmkit.linalg.elimination import Elimination
from glmkit.linalg.matrix import Coded

if TYPE_CHECKING:
    from glmkit.linalg.absorption.absorption import Absorption

_NARROW = 300  # columns, at most, are written out
_CELLS, _FREE_CELLS = 2, 50_000  # and this many entries to a row, beyond a few
_STRIPS, _LONG = 4, 200_000  # tasks, for a C of more entries than this
_PRODUCTS, _PRODUCTS_APART = 30, 5  # to a row, which writing out S or one factor's block may cost
_FREE_PRODUCTS = 1e6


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
        self._each, pivots = absorption.each, lead.squares.ravel()
        # The ties to the wide factors, in runs of levels that are each one thread's task.
        self._strips: list[tuple[slice, Elimination]] = []
        squares = np.concatenate([other.squares.ravel() for other in others])
        terms = absorption.counts + self.rows / lead.squares.shape[1] + 4
        self.ridge = 4 * np.finfo(float).eps * terms * squares
        self.diagonal = squares + self.ridge

        ends = np.cumsum([0, *(other.squares.size for other in others)])
        most = min(_NARROW, (_CELLS * self.rows + _FREE_CELLS) / len(pivots))
        wide = int(np.argmax(ends[-1] - ends <= most))
        self.split = int(ends[wide])
        self.spans = [slice(*pair) for pair in pairwise(ends[: wide + 1])]
        self.cells = [part.cells for other in others for part in other.parts]  # of each term

        def table(pair: tuple[int, int]) -> Any:
            return _table(bases[pair[0]], bases[pair[1]], weights, is_dense=pair[1] > wide)

        pairs = list(combinations(range(len(bases)), 2))
        tables = dict(zip(pairs, absorption.each(table, pairs), strict=True))
        ties = (tables.pop((0, place)) for place in range(wide + 1, len(bases)))
        self._narrow = Elimination.of(pivots, _joined([[*ties] or [np.empty((len(pivots), 0))]]))
        self.border = np.zeros((ends[-1], ends[-1] - self.split))
        corner = self.border[self.split :]
        for i, j in (pair for pair in tables if pair[1] > wide):
            columns = slice(ends[j - 1] - self.split, ends[j] - self.split)
            self.border[ends[i - 1] : ends[i], columns] = tables[i, j]
        corner += corner.T + np.diag(self.diagonal[self.split :]) - self._narrow.taken()
        self.diagonal[self.split :] = corner.diagonal()
        if wide:
            self.inner = _among_wide(tables, [self.diagonal[span] for span in self.spans])
            self._eliminate(pivots, _joined([[tables.pop((0, at + 1)) for at in range(wide)]]))

    def _eliminate(self, pivots: Floats, ties: sparse.csr_array) -> None:
        ends = np.linspace(0, len(pivots), _STRIPS + 1 if ties.nnz > _LONG else 2, dtype=int)
        for levels in starmap(slice, pairwise(ends)):
            self._strips.append((levels, strip := Elimination.of(pivots[levels], ties[levels])))
            self.diagonal[: self.split] -= strip.taken_diagonal()
        narrow = self._narrow.ties
        self.border[: self.split] -= self._sum(lambda at, strip: strip.ties.T @ narrow[at])

    def _sum(self, function: Callable[[slice, Elimination], Floats]) -> Floats:
        return reduce(iadd, self._each(lambda strip: function(*strip), self._strips))

    def times(self, vectors: Floats) -> Floats:
        """S times (size, k)."""
        wide, images = vectors[: self.split], self.border @ vectors[self.split :]
        if self.split:
            taken = self._sum(lambda _, strip: strip.taken_times(wide))
            images[: self.split] += self.inner @ wide - taken
            images[self.split :] += self.border[: self.split].T @ wide
        return images

    def reduced(self, totals: Floats) -> Floats:
        """The (size, k) right-hand sides for S, from each of k columns' A'Wy and then B'Wy."""
        lead, sides = np.split(totals.T, [len(self._narrow.pivots)])
        sides = sides.copy()
        sides[self.split :] -= self._narrow.passed_on(lead)
        if self.split:
            sides[: self.split] -= self._sum(lambda at, strip: strip.passed_on(lead[at]))
        return sides

    def completed(self, totals: Floats, solution: Floats) -> Floats:
        """The coefficients of all the factors, written over their totals."""
        lead, others = np.split(totals.T, [len(self._narrow.pivots)])
        lead[:], others[:] = self._narrow.alone(lead), solution
        if self.split < len(solution):
            lead -= self._narrow.explained(solution[self.split :])
        for levels, strip in self._strips:
            lead[levels] -= strip.explained(solution[: self.split])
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
        ties = sparse.vstack([strip.ties[:, span] for _, strip in self._strips], format="csr")
        degrees = np.diff(ties.indptr)
        costs = np.cumsum(np.bincount(degrees) * np.arange(degrees.max() + 1.0) ** 2)
        light = degrees < np.searchsorted(costs, products * self.rows + _FREE_PRODUCTS, "right")
        ties = ties[light]
        return self.inner[span, span] - ties.T.tocsr() @ ties

    @property
    def entries(self) -> int:
        """About the multiplications in one product with S."""
        return 2 * (self.border.size + sum(strip.ties.nnz for _, strip in self._strips))


def _table(first: Orthogonal, second: Orthogonal, weights: Floats, is_dense: bool) -> Any:
    """The weighted cross-products of two factors."""

    def block(one: Coded, other: Coded) -> Any:
        entries = one.scaled(other.scaled(weights)), (one.codes, other.codes)
        table = sparse.coo_array(entries, (one.cells, other.cells))
        return table.toarray() if is_dense else table.tocsr()

    return _joined([[block(one, other) for other in second.parts] for one in first.parts])


def _among_wide(tables: dict[tuple[int, int], Any], diagonals: list[Floats]) -> sparse.csr_array:
    """B'WB among the wide factors. It takes their tables out of `tables`, to free them."""
    blocks = np.full((len(diagonals),) * 2, None)
    for i, diagonal in enumerate(diagonals):
        blocks[i, i] = sparse.diags_array(diagonal.copy(), format="csr")
        for j in range(i):
            blocks[j, i] = tables.pop((j + 1, i + 1))
            blocks[i, j] = blocks[j, i].T.tocsr()
    return sparse.block_array(blocks, format="csr")


def _joined(blocks: list[list[Any]]) -> Any:
    if len(blocks) == len(blocks[0]) == 1:
        return blocks[0][0]
    return (
        sparse.block_array(blocks, format="csr")
        if sparse.issparse(blocks[0][0])
        else np.block(blocks)
    )
