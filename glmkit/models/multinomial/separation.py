"""Separation among several classes.

Where a binomial fit has a row, this has a pair of a row and a class that the row is not. A
separating direction widens the own class's lead in some pairs, and leaves the others as they are.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Mask
from glmkit.classify.classes import positions
from glmkit.immutable import immutable
from glmkit.linalg.layout import Layout
from glmkit.sources.source import Block

_FAR = np.log(1e9)  # the lead that a separated pair is given
_UNLIKELY = 0.05  # an expected count that the search can leave to a separated pair


def own_values(values: Floats, block: Block) -> Floats:
    """From (classes, rows), each row's value for its own class."""
    rows = len(block.y)
    return values.take(positions(block) * rows + np.arange(rows), mode="clip")


def _leads(layout: Layout, stored: Floats, block: Block) -> Floats:
    """How far each row's own score is above each class's."""
    scores = np.pad(layout.view(block.x).times(stored), ((1, 0), (0, 0)))
    return own_values(scores, block) - scores


def least_lead(layout: Layout, stored: Floats, block: Block) -> float:
    """Over every other class. A row that counts two classes has none."""
    if block.shares is not None and np.count_nonzero(block.shares) > len(block.y):
        return 0.0
    is_other = block.y != np.arange(len(stored) + 1)[:, None]
    return float(_leads(layout, stored, block).min(where=is_other, initial=np.inf))


@immutable
class Pairs:
    """The `Cases` of a softmax, as (classes, rows)."""

    layout: Layout
    classes: int
    fit: Callable[[Floats, Block], tuple[Floats, Floats]]  # gives the probabilities first
    closed = True

    def on_edge(self, block: Block) -> Mask:
        if block.shares is None:
            return block.y != np.arange(self.classes)[:, None]
        return block.shares == 0

    def suspects(self, stored: Floats, unit: float, block: Block) -> Mask:
        return (block.weighted(self.fit(stored, block)[0]) < _UNLIKELY * unit) & self.on_edge(block)

    def moved(self, direction: Floats, block: Block) -> Mask:
        return _leads(self.layout, direction, block) > 0.5

    def gradients(self, chosen: Mask, block: Block) -> sparse.csr_array:
        (rivals, places), width = np.nonzero(chosen), self.layout.width
        x = self.layout.view(block.x).take(places).to_sparse().tocoo()
        shape = len(places), self.classes * width
        own, rival = (
            sparse.csr_array((x.data, (x.row, classes[x.row] * width + x.col)), shape)
            for classes in (positions(block)[places], rivals)
        )
        return own - rival

    def distance(self, stored: Floats, direction: Floats, block: Block) -> float:
        leads, gains = (_leads(self.layout, each, block) for each in (stored, direction))
        return float(((_FAR - leads) / gains).max(where=gains > 0.5, initial=0))
