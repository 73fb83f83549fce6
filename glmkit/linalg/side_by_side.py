"""Linear predictors that each have their own columns, stored side by side."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats
from glmkit.immutable import immutable
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import Coded, CrossProducts, Matrix, add_table, check_cross_products

_NOTHING = np.empty(0)


@immutable
class SideBySide:
    """The predictors of a layout, and after them one that is a constant, such as a dispersion.

    Vectors of stored columns are those of `layout`, which has a column of ones for that constant.
    """

    base: Layout
    spans: tuple[range, ...]  # of each predictor's model columns, in order

    def __post_init__(self) -> None:
        self.layout = layout = _with_constant(self.base)
        lengths = [*map(len, self.spans), 1]
        owners = np.repeat(np.arange(len(lengths)), lengths)
        if layout.cells:
            entries, by_column = layout.to_sparse().tocoo(), owners
            owners = np.zeros(layout.width, dtype=np.intp)
            owners[entries.row] = by_column[entries.col]
        edges = owners[: layout.dense].searchsorted(np.arange(len(lengths) + 1))
        self._dense = [slice(*ends) for ends in pairwise(edges.tolist())]
        self._coded = [slice(*ends) for ends in pairwise(np.cumsum([layout.dense, *layout.cells]))]
        self._owners = [int(owners[place].max()) for place in self._coded]
        self._parts = [
            [at for at, owner in enumerate(self._owners) if owner == predictor]
            for predictor in range(len(lengths))
        ]
        self._places = [
            np.r_[dense, *(self._coded[at] for at in parts)] if parts else dense
            for dense, parts in zip(self._dense, self._parts, strict=True)
        ]

    def split(self, x: Matrix) -> list[Matrix]:
        """Each predictor's share of a stored block."""
        x = self.base.view(x)
        pairs = zip(self._dense[:-1], self._parts, strict=False)
        own = [Matrix(x.dense[dense], tuple(x.coded[at] for at in parts)) for dense, parts in pairs]
        return [*own, Matrix(np.ones((1, x.rows)))]

    def times(self, split: Iterable[Matrix], stored: Floats) -> Floats:
        """The values of the predictors, which are the first axis."""
        return np.array([x.times(stored[..., self._places[at]]) for at, x in enumerate(split)])

    def transposed_times(self, split: Iterable[Matrix], vectors: Floats) -> Floats:
        """With a vector for each of the first so many predictors."""
        sums = np.zeros(self.layout.width)
        for at, (x, vector) in enumerate(zip(split, vectors, strict=False)):
            sums[self._places[at]] = x.transposed_times(vector)
        return sums

    def rows(self, predictor: int, x: Matrix) -> sparse.csr_array:
        """One predictor's columns among all the stored ones."""
        own, width = x.to_sparse(), self.layout.width
        columns = np.arange(width)[self._places[predictor]][own.indices]
        return sparse.csr_array((own.data, columns, own.indptr), (x.rows, width))

    def scaled(self, split: list[Matrix], factors: Floats) -> Matrix:
        """All the stored columns, each predictor's times its own factor for each row."""
        dense = np.vstack([x.dense * factor for x, factor in zip(split, factors, strict=True)])
        coded = (p.holding(p.codes, p.scaled(factors[owner])) for owner, p in self._each(split))
        return Matrix(dense, tuple(coded))

    def _each(self, split: list[Matrix]) -> list[tuple[int, Coded]]:
        """The coded parts in their stored order, each with its predictor."""
        waiting = [iter(x.coded) for x in split]
        return [(owner, next(waiting[owner])) for owner in self._owners]

    def cross_products(self, split: list[Matrix], weights: Floats) -> CrossProducts:
        """X'WX, for weights of any sign as (predictors, predictors, rows)."""
        layout, coded = self.layout, self._each(split)
        edge, first = layout.others, len(coded) - layout.nested
        check_cross_products(layout.width, edge)
        products = np.zeros((layout.width, edge))
        for j, k in product(range(len(weights)), repeat=2):
            if (j >= k or split[j].coded) and weights[j, k].any():
                weighted = split[k].dense * weights[j, k]
                products[self._places[j], self._dense[k]] = _times_each(split[j], weighted)
        diagonals, ties = [_NOTHING], {}
        for at, (j, part) in enumerate(coded):
            place = self._coded[at]
            for before, (k, other) in enumerate(coded[:at]):
                if before < first:
                    corner = place.start, self._coded[before].start
                    add_table(products, *corner, part, other, weights[j, k])
                else:
                    ties[before, at] = part.totals(other.scaled(weights[j, k]))
            diagonals.append(part.totals(part.scaled(weights[j, j])))
            if at < first:
                np.fill_diagonal(products[place, place], diagonals.pop())
        square = np.where(np.tri(edge, dtype=bool), products[:edge], products[:edge].T)
        tied = np.concatenate([_NOTHING, *(ties[pair] for pair in sorted(ties))])
        return CrossProducts(square, products[edge:], np.concatenate(diagonals), tied)


def _times_each(x: Matrix, vectors: Floats) -> Floats:
    """X' times each row of a matrix, as (columns, vectors)."""
    products = x.dense.dot(vectors.T)
    if not x.coded:
        return products
    by_row = np.ascontiguousarray(vectors.T)
    return np.vstack([products, *(part.totals(by_row) for part in x.coded)])


def _with_constant(layout: Layout) -> Layout:
    """With a column of ones, which is the last of the model's and of the dense ones."""
    dense, mix = layout.dense, layout.mix
    if mix is not None:
        blocks = [[mix[:dense], None], [None, sparse.eye_array(1)], [mix[dense:], None]]
        mix = sparse.block_array(blocks, format="csc")
    return replace(
        layout,
        dense=dense + 1,
        picks=np.append(layout.picks + (layout.picks >= dense), dense),
        mix=mix,
        spread=np.append(layout.spread, 1),
        magnitudes=np.append(layout.magnitudes, 1),
        centre=None if layout.centre is None else np.append(layout.centre, 0),
    )
