"""Separation among several classes.

Where a binomial fit has a row, this has a pair of a row and a class that the row is not. A
separating direction widens the own class's lead in some pairs, and leaves the others as they are.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Mask
from glmkit.classify.classes import positions
from glmkit.engine.separation import along_basis, open_directions, uphill
from glmkit.immutable import immutable
from glmkit.linalg.layout import Layout
from glmkit.models.multinomial.softmax import PairTest, Softmax, SoftmaxRows, own_values
from glmkit.sources.source import Block

_FAR = np.log(1e9)  # the lead that a separated pair is given


def _leads(layout: Layout, stored: Floats, block: Block) -> Floats:
    """How far each row's own score is above each class's."""
    scores = np.pad(layout.view(block.x).times(stored), ((1, 0), (0, 0)))
    return own_values(scores, block) - scores


def _least_lead(layout: Layout, stored: Floats, block: Block) -> float:
    is_other = block.y != np.arange(len(stored) + 1)[:, None]
    return float(_leads(layout, stored, block).min(where=is_other, initial=np.inf))


def _along(layout: Layout, stored: Floats, block: Block) -> Mask:
    return _leads(layout, stored, block) > 0.5


@immutable
class _Unlikely:
    """The pairs whose weighted probability is below a bound."""

    rowwise: SoftmaxRows
    stored: Floats
    bound: float

    def __call__(self, block: Block) -> Mask:
        chances = self.rowwise.fit(self.stored, block)[0]
        is_other = block.y != np.arange(len(chances))[:, None]
        return (block.weighted(chances) < self.bound) & is_other


def _without(problem: Softmax, pairs: PairTest) -> Softmax:
    return replace(problem, rowwise=replace(problem.rowwise, excluded=pairs))


def without_separated(problem: Softmax, direction: Floats) -> Softmax:
    """The likelihood's limit along a direction."""
    return _without(problem, partial(_along, problem.rowwise.layout, problem.stored(direction)))


def _suspect_leads(
    layout: Layout, suspects: PairTest, basis: sparse.csr_array, block: Block
) -> list[sparse.csr_array]:
    """How each direction in the basis, which is over classes by stored columns, moves each lead."""
    rivals, places = np.nonzero(suspects(block))
    x = layout.view(block.x).take(places).to_sparse().tocoo()
    own, rival = (
        sparse.csr_array(
            (x.data, (x.row, classes[x.row] * layout.width + x.col)), (len(places), basis.shape[0])
        )
        for classes in (positions(block)[places], rivals)
    )
    return [along_basis(own - rival, basis)]


def find_direction(problem: Softmax, coef: Floats, bound: float) -> Floats | None:
    """One that adds 1 or more to each separated pair's lead, if there is any such pair.

    Only pairs whose probability at `theta` is below `bound` are suspected.
    """
    layout, magnitudes = problem.rowwise.layout, problem.scales.magnitudes
    least = problem.source.reduce(partial(_least_lead, layout, problem.stored(coef)), min)
    if least > 1:  # complete separation, which needs no search
        return coef / least
    suspects = _Unlikely(problem.rowwise, problem.stored(coef), bound)
    root = _without(problem, suspects).evaluate(np.zeros(problem.size)).root()
    if not root.singular:
        return None
    basis, guess = open_directions(root, magnitudes, coef)
    by_class = sparse.eye_array(problem.others + 1, problem.others, k=-1)
    mix = sparse.kron(by_class, layout.to_sparse()[:, problem.free], format="csr")
    stored = along_basis(mix, basis.T)
    leads = problem.source.reduce(partial(_suspect_leads, layout, suspects, stored))
    weights = uphill(sparse.vstack(leads, format="csr"), guess)
    return None if weights is None else weights @ basis


def _distance(layout: Layout, stored: Floats, direction: Floats, block: Block) -> float:
    gains = _leads(layout, direction, block)
    moved = gains > 0.5
    return float(((_FAR - _leads(layout, stored, block)[moved]) / gains[moved]).max(initial=0))


def pushed_out(problem: Softmax, coef: Floats, direction: Floats) -> Floats:
    """Finite stand-ins for the infinite coefficients: far enough out to give the limit's fit."""
    stored = problem.stored(coef), problem.stored(direction)
    distance = problem.source.reduce(partial(_distance, problem.rowwise.layout, *stored), max)
    return coef + distance * direction
