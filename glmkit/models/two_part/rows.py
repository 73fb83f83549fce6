"""The arithmetic on one block."""

from collections.abc import Callable, Iterator
from math import exp, inf

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.objective import CaseTest
from glmkit.immutable import immutable
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import CrossProducts, Matrix
from glmkit.linalg.root import stack_triangles
from glmkit.linalg.side_by_side import SideBySide
from glmkit.models.two_part.counts import WIDEST, Derivatives
from glmkit.models.two_part.mixtures import COUNT, DOWN, UP, ZERO, Mixture
from glmkit.sources.source import Block

Weigh = Callable[[Block], Floats]  # as (predictors, predictors, rows)
_INFINITE = 1e6  # as a linear predictor, which a true infinity would turn to NaN


@immutable
class TwoPartRows:
    """It holds no rows, so it is cheap to send to a worker."""

    columns: SideBySide
    kind: type[Mixture]
    has_theta: bool
    excluded: CaseTest | None = None  # the predictors that are infinite

    @property
    def layout(self) -> Layout:
        return self.columns.layout

    def mixture(self, stored: Floats) -> Mixture:
        log_theta = stored[self.layout.dense - 1]
        return self.kind(exp(min(max(log_theta, -WIDEST), WIDEST)) if self.has_theta else inf)

    def moves(self, stored: Floats, block: Block) -> Floats:
        """What some coefficients add to the two linear predictors."""
        return self.columns.times(self.columns.split(block.x)[:2], stored)

    def eta(self, stored: Floats, block: Block) -> Floats:
        eta = self.moves(stored, block)
        if block.offset is not None:
            eta += block.offset
        if self.excluded:
            infinite = self.excluded(block)
            eta[infinite[DOWN]], eta[infinite[UP]] = -_INFINITE, _INFINITE
        return eta

    def derivatives(self, stored: Floats, block: Block) -> Derivatives:
        return self.mixture(stored).derivatives(block.y, self.eta(stored, block))

    def sums(
        self, stored: Floats, curvature: bool, block: Block
    ) -> tuple[float, Floats, CrossProducts | None]:
        """The deviance, half its downhill slope, and perhaps half its curvature."""
        columns, (value, scores, weights) = self.columns, self.derivatives(stored, block)
        split = columns.split(block.x)
        products = columns.cross_products(split, block.weighted(weights())) if curvature else None
        gradient = columns.transposed_times(split, block.weighted(scores))
        return -2 * block.total(value), gradient, products

    def scores(self, stored: Floats, block: Block) -> tuple[Matrix, Floats]:
        """Each row's share of the gradient in the stored columns, and its weight."""
        scores = self.derivatives(stored, block).scores
        scores = np.pad(scores, ((0, 3 - len(scores)), (0, 0)))
        x = self.columns.scaled(self.columns.split(block.x), scores)
        return x, block.prior_weights()

    def sides(self, stored: Floats, far: float, block: Block) -> Floats:
        """The rows whose log odds are within `far` of zero, and those on the side of a zero."""
        odds = self.kind.no_zeros * self.eta(stored, block)[ZERO]
        return np.sum([np.abs(odds) < far, odds < 0], axis=1)

    def weights(self, stored: Floats, block: Block) -> Floats:
        return block.weighted(self.derivatives(stored, block).weights())

    def prior_weights(self, block: Block) -> Floats:
        """Those of the rows that tell of each predictor. The ones for the count tell of theta."""
        infinite = self.excluded(block) if self.excluded else np.zeros((2, 2, len(block.y)), bool)
        told = self.kind(inf).informative(block.y, infinite)
        return np.eye(3)[..., None] * block.weighted(np.vstack([told, told[COUNT]]))

    def cross_products(self, weigh: Weigh, block: Block) -> CrossProducts:
        return self.columns.cross_products(self.columns.split(block.x), weigh(block))

    def _along(self, weigh: Weigh, stored: Floats, block: Block) -> Iterator[tuple[Floats, Floats]]:
        """For runs of rows: the moves as (predictors, directions, rows), and the weights."""
        weights = weigh(block)
        for rows in block.x.slices(len(weights) * len(stored)):
            split = self.columns.split(block.x.take(rows))[: len(weights)]
            yield self.columns.times(split, stored), weights[..., rows]

    def square(self, weigh: Weigh, stored: Floats, block: Block) -> Floats:
        """The curvature along some directions."""
        square = np.zeros((len(stored), len(stored)))
        for moves, weights in self._along(weigh, stored, block):
            square += (np.einsum("jkr,kdr->jdr", weights, moves) @ moves.mT).sum(axis=0)
        return square

    def triangle(self, weigh: Weigh, stored: Floats, block: Block) -> Floats:
        """The root of a positive curvature of about that size, in which no predictors are tied."""
        triangle = np.zeros((0, len(stored)))
        for moves, weights in self._along(weigh, stored, block):
            moves *= np.sqrt(np.abs(weights.diagonal().T))[:, None]
            triangle = stack_triangles(triangle, *moves.mT)
        return triangle
