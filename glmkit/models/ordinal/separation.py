"""Separation among ordered classes.

Where a binomial fit has a row, this has each of a row's two limits. A separating direction moves
some limits outwards, and leaves the others as they are.
"""

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Mask
from glmkit.immutable import immutable
from glmkit.models.ordinal.rows import OUTWARDS, OrdinalRows
from glmkit.sources.source import Block

_UNLIKELY = 0.05  # an expected count that the search can leave beyond a separated limit
_BEYOND = np.array([[1e-9], [1 - 1e-9]])  # the quantiles at which separated limits are put
_FARTHEST = 1e6  # a heavy tail would ask for values that swamp the other coefficients


@immutable
class Limits:
    """The `Cases` of a cumulative link model, as (2, rows)."""

    rowwise: OrdinalRows
    closed = True

    def on_edge(self, block: Block) -> Mask:
        return self.rowwise.is_finite(block)

    def suspects(self, stored: Floats, unit: float, block: Block) -> Mask:
        lower, upper = self.rowwise.latent.link.inverse(self.rowwise.limits(stored, block))
        beyond = block.weighted(np.array([lower, 1 - upper]))
        return (beyond < _UNLIKELY * unit) & self.on_edge(block)

    def _gains(self, direction: Floats, block: Block) -> Floats:
        return OUTWARDS * self.rowwise.moves(direction, block) * self.on_edge(block)

    def moved(self, direction: Floats, block: Block) -> Mask:
        return self._gains(direction, block) > 0.5

    def gradients(self, chosen: Mask, block: Block) -> sparse.csr_array:
        rowwise, (sides, rows) = self.rowwise, np.nonzero(chosen)
        x = rowwise.layout.view(block.x).take(rows).to_sparse()
        thresholds = sparse.eye_array(rowwise.classes + 1, format="csr")[
            rowwise.sides(block)[chosen]
        ]
        return sparse.csr_array(sparse.hstack([-x, thresholds]).multiply(OUTWARDS[sides]))

    def distance(self, stored: Floats, direction: Floats, block: Block) -> float:
        targets = self.rowwise.latent.link.link(_BEYOND).clip(-_FARTHEST, _FARTHEST)
        shortfalls = OUTWARDS * (targets - self.rowwise.limits(stored, block))
        gains = self._gains(direction, block)
        return float((shortfalls / gains).max(where=gains > 0.5, initial=0))
