"""The multinomial likelihood, as an objective for the IRLS loop.

The first class's coefficients are zero. The others' free ones lie end to end in one vector.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement
from math import inf, isfinite

import numpy as np

from glmkit.arrays import Floats, Indices, Mask
from glmkit.classify.classes import positions
from glmkit.classify.moments import transposed_times, whole_square
from glmkit.engine.objective import Evaluation
from glmkit.engine.problem import GLM_TOLERANCE
from glmkit.engine.scales import Scales
from glmkit.immutable import cached, immutable
from glmkit.linalg.gram import Gram
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import CrossProducts
from glmkit.linalg.root import Root, factorise, stack_triangles
from glmkit.sources.source import Block, Source

PairTest = Callable[[Block], Mask]  # as (classes, rows); never true of a row's own class


@immutable
class SoftmaxRows:
    """The arithmetic on one block."""

    layout: Layout
    excluded: PairTest | None = None  # the classes that each row cannot be

    def fit(self, stored: Floats, block: Block) -> tuple[Floats, Floats]:
        """The probabilities as (classes, rows), and each row's negative log-likelihood."""
        scores = np.empty((len(stored) + 1, len(block.y)))
        scores[0], scores[1:] = 0, self.layout.view(block.x).times(stored)
        if self.excluded:
            scores[self.excluded(block)] = -inf
        scores -= scores.max(axis=0)
        own = own_values(scores, block)
        odds = np.exp(scores, out=scores)
        totals = odds.sum(axis=0)
        odds /= totals
        return odds, np.log(totals) - own

    def sums(
        self, stored: Floats, curvature: bool, block: Block
    ) -> tuple[float, Floats, tuple[CrossProducts, ...]]:
        """The deviance, half its downhill slope, and X'WX for each pair of classes."""
        x, (chances, losses) = self.layout.view(block.x), self.fit(stored, block)
        chances = chances[1:]
        residuals = (block.y == np.arange(1, len(stored) + 1)[:, None]) - chances
        products = tuple(
            x.cross_products(block.weighted(chances[j] * (chances[k] if j < k else 1 - chances[k])))
            for j, k in _pairs(len(stored) if curvature else 0)
        )
        return 2 * block.total(losses), transposed_times(x, block.weighted(residuals)), products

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


def own_values(values: Floats, block: Block) -> Floats:
    """From (classes, rows), each row's value for its own class."""
    rows = len(block.y)
    return values.take(positions(block) * rows + np.arange(rows), mode="clip")


def _pairs(count: int) -> list[tuple[int, int]]:
    return list(combinations_with_replacement(range(count), 2))


@immutable
class Softmax:
    """Minimise deviance + sum(penalty * (theta - anchor)^2)."""

    source: Source
    rowwise: SoftmaxRows
    free: Indices  # the model's columns that are not aliased
    others: int  # the classes after the first
    penalty: Floats | float = 0.0
    anchor: Floats | float = 0.0

    @property
    def size(self) -> int:
        return self.others * len(self.free)

    def for_each_class(self, by_column: Floats) -> Floats:
        return np.tile(by_column[self.free], self.others)

    @cached
    def scales(self) -> Scales:
        rows, weight = self.source.totals[:2]
        unit, magnitudes = (
            min(1.0, weight / rows),
            self.for_each_class(self.rowwise.layout.magnitudes),
        )
        return Scales(0.5, 0.0, 1.0, weight, weight / 4, True, unit, rows, magnitudes)

    def by_class(self, coef: Floats) -> Floats:
        """Vectors along the last axis as (other classes, the model's columns)."""
        whole = np.zeros((*coef.shape[:-1], self.others, self.rowwise.layout.size))
        whole[..., self.free] = coef.reshape(*whole.shape[:-1], len(self.free))
        return whole

    def stored(self, coef: Floats) -> Floats:
        """Vectors along the last axis as (other classes, stored columns)."""
        whole, layout = self.by_class(coef), self.rowwise.layout
        return layout.expand(whole.reshape(-1, layout.size)).reshape(*whole.shape[:-1], -1)

    def evaluate(self, coef: Floats, curvature: bool = True) -> Evaluation:
        """One pass over the rows."""
        stored = self.stored(coef)
        deviance, sums, products = self.source.reduce(partial(self.rowwise.sums, stored, curvature))
        pull = self.penalty * (coef - self.anchor)
        gradient = self.rowwise.layout.contract(sums)[:, self.free].ravel() - pull
        objective = deviance + float(pull @ (coef - self.anchor))
        objective = objective if isfinite(objective + gradient.sum()) else inf
        root = partial(self._root, products, stored) if curvature else None
        return Evaluation(coef, deviance, objective, gradient, root)

    def _root(self, products: tuple[CrossProducts, ...], stored: Floats) -> Root:
        square: Floats = np.empty((self.others, len(self.free)) * 2)
        for (j, k), pair in zip(_pairs(self.others), products, strict=True):
            part = whole_square(self.rowwise.layout, pair, self.free)
            square[j, :, k] = square[k, :, j] = part if j == k else -part
        square = square.reshape(self.size, self.size)
        square[np.diag_indices(self.size)] += self.penalty
        return factorise(Gram(self.size, np.arange(self.size), square), lambda: _Rows(self, stored))


@immutable
class _Rows:
    """The rows at some coefficients, as `factorise` asks for them."""

    problem: Softmax
    stored: Floats

    def triangle(self, combinations: Floats) -> Floats:
        problem = self.problem
        function = partial(problem.rowwise.triangle, self.stored, problem.stored(combinations))
        triangle = problem.source.reduce(function, stack_triangles)
        return stack_triangles(triangle, (combinations * np.sqrt(problem.penalty)).T)

    def tolerances(self, norms: Floats) -> Floats:
        spread = self.problem.for_each_class(self.problem.rowwise.layout.spread)
        return np.maximum(GLM_TOLERANCE * spread, 1e-13) * norms
