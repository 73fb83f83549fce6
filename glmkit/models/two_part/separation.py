"""Separation in two parts.

Where a binomial fit has a row, this has one of a row's linear predictors going one way. In a
zero-inflated model that need not improve the row, so the suspects are only those that have gone.
"""

from itertools import product

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Mask
from glmkit.immutable import immutable
from glmkit.models.two_part.mixtures import COUNT, DOWN, UP, ZERO
from glmkit.models.two_part.rows import TwoPartRows
from glmkit.sources.source import Block

_LIMIT = np.log(1e10)  # where an infinite linear predictor is put
_SIGNS = np.array([-1.0, 1.0])[:, None, None]


@immutable
class InfinitePredictors:
    """The `Cases` of a two-part model, as (ways, predictors, rows)."""

    rowwise: TwoPartRows
    closed = False

    def on_edge(self, block: Block) -> Mask:
        return self.rowwise.kind(np.inf).on_edge(block.y)

    def suspects(self, stored: Floats, unit: float, block: Block) -> Mask:
        return self.rowwise.mixture(stored).suspects(block.y, self.rowwise.eta(stored, block))

    def moved(self, direction: Floats, block: Block) -> Mask:
        return _SIGNS * self.rowwise.moves(direction, block) > 0.5

    def gradients(self, chosen: Mask, block: Block) -> sparse.csr_array:
        columns = self.rowwise.columns
        split = columns.split(block.x)
        rows = [
            sign * columns.rows(at, split[at].take(np.flatnonzero(chosen[way, at])))
            for (way, sign), at in product([(DOWN, -1), (UP, 1)], [COUNT, ZERO])
        ]
        return sparse.vstack(rows, format="csr")

    def distance(self, stored: Floats, direction: Floats, block: Block) -> float:
        eta, gains = self.rowwise.eta(stored, block), _SIGNS * self.rowwise.moves(direction, block)
        # Under a small theta, a mean must go further before a zero is certain or impossible.
        theta, far = min(self.rowwise.mixture(stored).theta, 1.0), np.full((2, 2, 1), _LIMIT)
        far[:, COUNT, 0] = _LIMIT - np.log(theta), _LIMIT / theta
        return float(((far - _SIGNS * eta) / gains).max(where=gains > 0.5, initial=0))
