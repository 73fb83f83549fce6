"""The arithmetic on one block. Its cost does not depend on the number of classes.

A row's class says that its latent noise lies between two limits: the thresholds on either side of
the class, less the linear predictor. `stored` coefficients are those of the stored columns, then
the thresholds with a place to spare at each end.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats, Indices, Mask
from glmkit.classify.classes import positions
from glmkit.engine.objective import CaseTest
from glmkit.immutable import immutable
from glmkit.linalg.group_sums import group_sums
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import CrossProducts, Matrix
from glmkit.linalg.root import stack_triangles
from glmkit.models.ordinal.latent import OPEN, Latent
from glmkit.sources.source import Block

OUTWARDS = np.array([[-1.0], [1.0]])  # the way in which each limit makes its row more likely
_SIDES = np.array([[0], [1]])

Weigh = Callable[[Block], Floats]  # gives three weights for each row, as `Latent.curvatures` does


class Products(NamedTuple):
    """A curvature, in pieces that are summed over the blocks."""

    columns: CrossProducts
    mixed: Floats  # thresholds x stored columns
    gaps: Floats  # for each class, of the gap between its thresholds


@immutable
class OrdinalRows:
    """It holds no rows, so it is cheap to send to a worker."""

    layout: Layout
    latent: Latent
    classes: int
    excluded: CaseTest | None = None  # as (2, rows), the limits that separation has made infinite

    def sides(self, block: Block) -> Indices:
        """The thresholds of each row's limits, counted from the spare place."""
        return positions(block) + _SIDES

    def is_finite(self, block: Block) -> Mask:
        """The first class has no lower limit, and the last no upper one."""
        is_finite = np.array([block.y > 0, block.y < self.classes - 1])
        return is_finite & ~self.excluded(block) if self.excluded else is_finite

    def moves(self, stored: Floats, block: Block) -> Floats:
        """What some coefficients add to the limits."""
        slopes, thresholds = stored[..., : self.layout.width], stored[..., self.layout.width :]
        moves = thresholds.take(self.sides(block), axis=-1, mode="clip")
        moves -= self.layout.view(block.x).times(slopes)[..., None, :]
        return moves

    def limits(self, stored: Floats, block: Block) -> Floats:
        limits = self.moves(stored, block)
        if block.offset is not None:
            limits -= block.offset
        return np.where(self.is_finite(block), limits, OUTWARDS * OPEN)

    def sums(
        self, stored: Floats, curvature: bool, block: Block
    ) -> tuple[float, Floats, Floats, tuple[Products, ...]]:
        """The deviance; half its downhill slope, in columns and thresholds; half its curvature."""
        limits, classes = self.limits(stored, block), positions(block)
        log_p, ratios = self.latent.between(limits)
        lower, upper = block.weighted(ratios)
        columns = self.layout.view(block.x).transposed_times(lower - upper)
        above, below = (np.bincount(classes, side, self.classes) for side in (lower, upper))
        products: tuple[Products, ...] = ()
        if curvature:
            parts = self._by_sign(block.weighted(self.latent.curvatures(limits, ratios)))
            products = tuple(self._products(part, block) for part in parts)
        return abs(2 * block.total(log_p)), columns, below[:-1] - above[1:], products

    def weights(self, stored: Floats, block: Block) -> Floats:
        limits = self.limits(stored, block)
        return block.weighted(self.latent.curvatures(limits, self.latent.between(limits).ratios))

    def prior_weights(self, block: Block) -> Floats:
        """As `weights`, but alike for every finite limit."""
        return block.weighted(np.vstack([self.is_finite(block), np.zeros(len(block.y))]))

    def prior_products(self, block: Block) -> Products:
        return self._products(self.prior_weights(block), block)

    def _by_sign(self, weights: Floats) -> list[Floats]:
        """Weights that can be negative come as a positive part, and a part to subtract."""
        return [weights] if self.latent.is_concave else [weights.clip(0), (-weights).clip(0)]

    def _products(self, weights: Floats, block: Block) -> Products:
        x, classes, (lower, upper, gaps) = self.layout.view(block.x), positions(block), weights
        above, below = (group_sums(x, classes, side, self.classes) for side in (lower, upper))
        by_class = np.bincount(classes, gaps, self.classes)
        return Products(x.cross_products(lower + upper), above[1:] + below[:-1], by_class)

    def triangles(self, weigh: Weigh, directions: Floats, block: Block) -> list[Floats]:
        """For each sign of the weights, the root of that part of the curvature along directions."""
        count, roots = len(directions), np.sqrt(self._by_sign(weigh(block)))
        triangles = [np.zeros((count, count))] * len(roots)
        for rows in block.x.slices(3 * count):
            moves = self.moves(directions, block.take(rows))
            moves = np.concatenate([moves, np.diff(moves, axis=1)], axis=1)
            parts = [(moves * root[:, rows]).reshape(count, -1).T for root in roots]
            triangles = stack_each(triangles, parts)
        return triangles

    def scores(self, stored: Floats, whitener: Floats, block: Block) -> tuple[Matrix, Floats]:
        """Each row's share of the gradient, whitened and in the last coded part; and its weight."""
        pulls = OUTWARDS * self.latent.between(self.limits(stored, block)).ratios
        whitened = np.einsum("dsr,sr->dr", self.moves(whitener, block), pulls)
        last = self.layout.view(block.x).coded[-1:]
        coded = tuple(replace(part, values=part.scaled(-pulls.sum(axis=0))) for part in last)
        return Matrix(whitened, coded), block.prior_weights()


def stack_each(first: list[Floats], second: list[Floats]) -> list[Floats]:
    return list(map(stack_triangles, first, second))
