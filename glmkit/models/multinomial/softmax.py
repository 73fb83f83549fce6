"""The multinomial likelihood, as an objective for the driver.

The first class's coefficients are zero. The others' lie end to end in one vector.
"""

from functools import partial
from itertools import combinations_with_replacement
from math import inf, prod

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats
from glmkit.classify.objective import ClassObjective
from glmkit.engine.objective import CaseTest, Evaluation
from glmkit.immutable import immutable
from glmkit.linalg.gram import Gram, whole_square
from glmkit.linalg.group_sums import transposed_times
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import CrossProducts, Matrix
from glmkit.linalg.root import Root, stack_triangles
from glmkit.models.multinomial.separation import Pairs, least_lead, own_values
from glmkit.sources.source import Block


@immutable
class SoftmaxRows:
    """The arithmetic on one block."""

    layout: Layout
    excluded: CaseTest | None = None  # as (classes, rows), the classes that each row cannot be

    def fit(self, stored: Floats, block: Block) -> tuple[Floats, Floats]:
        """The probabilities as (classes, rows), and each row's negative log-likelihood."""
        scores = np.empty((len(stored) + 1, len(block.y)))
        scores[0], scores[1:] = 0, self.layout.view(block.x).times(stored)
        if self.excluded:
            scores[self.excluded(block)] = -inf
        scores -= scores.max(axis=0)
        if block.shares is None:
            own = own_values(scores, block)
        else:
            own = np.sum(block.shares * scores, axis=0, where=block.shares > 0)
        odds = np.exp(scores, out=scores)
        totals = odds.sum(axis=0)
        odds /= totals
        return odds, np.log(totals) - own

    def sums(
        self, stored: Floats, curvature: bool, block: Block
    ) -> tuple[float, Floats, tuple[CrossProducts, ...]]:
        """The deviance, half its downhill slope, and X'WX for each pair of classes."""
        x, (chances, losses) = self.layout.view(block.x), self.fit(stored, block)
        residuals, chances = _residuals(chances, block), chances[1:]
        products = tuple(
            x.cross_products(block.weighted(chances[j] * (chances[k] if j < k else 1 - chances[k])))
            for j, k in _pairs(len(stored) if curvature else 0)
        )
        return 2 * block.total(losses), transposed_times(x, block.weighted(residuals)), products

    def scores(self, stored: Floats, whitener: Floats, block: Block) -> tuple[Matrix, Floats]:
        """Each row's share of the gradient along some directions, and its weight."""
        x, residuals = self.layout.view(block.x), _residuals(self.fit(stored, block)[0], block)
        whitened = np.zeros((len(whitener), x.rows))
        for k, residual in enumerate(residuals):
            whitened += x.times(whitener[:, k]) * residual
        return Matrix(whitened), block.prior_weights()

    def triangle(self, stored: Floats, directions: Floats, block: Block) -> Floats:
        """The R of a QR of rows whose cross-products are the curvature along `directions`."""
        x, (chances, _) = self.layout.view(block.x), self.fit(stored, block)
        roots, count = np.sqrt(block.weighted(chances)), len(directions)
        triangle = np.zeros((count, count))
        for rows in x.slices(count * len(chances)):
            moved = np.pad(x.take(rows).times(directions), ((0, 0), (1, 0), (0, 0)))
            moved -= (moved * chances[:, rows]).sum(axis=1, keepdims=True)
            triangle = stack_triangles(triangle, (moved * roots[:, rows]).reshape(count, -1).T)
        return triangle


def _residuals(chances: Floats, block: Block) -> Floats:
    """Of the classes after the first."""
    if block.shares is None:
        return (block.y == np.arange(1, len(chances))[:, None]) - chances[1:]
    return block.shares[1:] - chances[1:]


def _pairs(count: int) -> list[tuple[int, int]]:
    return list(combinations_with_replacement(range(count), 2))


@immutable
class Softmax(ClassObjective):
    """Every class has the same free columns, but in the limit under separation."""

    rowwise: SoftmaxRows

    @property
    def others(self) -> int:
        """The classes after the first, which have a linear predictor each."""
        return len(self.loadings.predictors)

    @property
    def cases(self) -> Pairs:
        return Pairs(self.layout, self.others + 1, self.rowwise.fit)

    def stored(self, coef: Floats) -> Floats:
        """Vectors along the last axis as (other classes, stored columns)."""
        vectors = prod(coef.shape[:-1]) * self.others
        stored = self.layout.expand(coef.reshape(vectors, self.layout.size))
        return stored.reshape(*coef.shape[:-1], self.others, self.layout.width)

    def stored_map(self) -> sparse.sparray:
        by_class = sparse.eye_array(self.others + 1, self.others, k=-1)
        return sparse.kron(by_class, self.layout.to_sparse(), format="csr")

    def least_margin(self, coef: Floats) -> float:
        return self.source.reduce(partial(least_lead, self.layout, self.stored(coef)), min)

    def structure(self, in_any_order: bool = False) -> Root:
        return self.evaluate(np.zeros(self.others * self.layout.size)).root()

    def evaluate(self, coef: Floats, curvature: bool = True) -> Evaluation:
        stored = self.stored(coef)
        deviance, sums, products = self.source.reduce(partial(self.rowwise.sums, stored, curvature))
        root = partial(self._root, products, stored) if curvature else None
        return self._penalised(coef, deviance, self.layout.contract(sums).ravel(), root)

    def _root(self, products: tuple[CrossProducts, ...], stored: Floats) -> Root:
        classes, columns = np.divmod(self.free, self.layout.size)
        used, places = np.unique(columns, return_inverse=True)
        edges = classes.searchsorted(np.arange(self.others + 1))
        square = np.empty([len(classes)] * 2)
        for (j, k), pair in zip(_pairs(self.others), products, strict=True):
            rows, across = slice(*edges[j : j + 2]), slice(*edges[k : k + 2])
            part = whole_square(self.layout, pair, used)[places[rows]][:, places[across]]
            square[rows, across] = part if j == k else -part
            square[across, rows] = square[rows, across].T
        gram = Gram(self.others * self.layout.size, self.free, square)
        return self._factorised(gram, partial(self._triangle, stored))

    def _triangle(self, stored: Floats, directions: Floats) -> Floats:
        function = partial(self.rowwise.triangle, stored, directions)
        return self.source.reduce(function, stack_triangles)
