"""Starting values."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from math import log

import numpy as np

from glmkit.arrays import Floats
from glmkit.linalg.root import Root
from glmkit.models.two_part.mixtures import COUNT, ZERO
from glmkit.models.two_part.objective import TwoPart
from glmkit.models.two_part.rows import TwoPartRows
from glmkit.sources.source import Block

# How fast the log odds rise, in a standard deviation of the rows; and the share below the edge.
_EDGES = (4, 0.9), (8, 0.97)
_FAINT = 4, 1.0  # for an excess that may show only in the very last rows

_Targets = Callable[[Block], Floats]  # for the two linear predictors


def first_start(problem: TwoPart, structure: Root) -> Floats:
    """About the mean positive count and the share of zeros, in every row."""
    totals = problem.source.totals
    positive, exposure, shift = problem.source.reduce(_level_sums)
    zeros = min(max(1 - positive / totals.weight, 0.01), 0.99)
    odds = problem.rowwise.kind.first_odds(zeros) - shift / totals.weight
    return constants(problem, structure, log(totals.sum_y / exposure), odds)


def _level_sums(block: Block) -> Floats:
    positive = 1.0 * (block.y > 0)
    count, zero = np.zeros((2, len(positive))) if block.offset is None else block.offset
    return np.array([block.total(v) for v in (positive, positive * np.exp(count), zero)])


def further_starts(problem: TwoPart, known: Floats, is_firm: bool) -> Iterator[Floats]:
    """A known peak's count part, with hardly any excess zeros or with all of them at one edge.

    The edges are along that peak's log odds and, if those are in doubt, along its count's mean too.
    """
    rowwise, structure, counts = problem.rowwise, problem.structure(), known.copy()
    counts[rowwise.columns.spans[ZERO]], counts[-1] = 0, np.clip(known[-1], -1, 3)
    one = constants(problem, structure, 0, 1)
    yield counts - 4 * one
    along = {ZERO: _EDGES} if is_firm else {ZERO: (*_EDGES, _FAINT), COUNT: _EDGES}
    for predictor, edges in along.items():
        targets = partial(_as_odds, rowwise, problem.stored(known), predictor)
        direction = _regressed(problem, structure, targets)
        moves = problem.source.gather(partial(rowwise.moves, problem.stored(direction)))[ZERO]
        if (spread := moves.std()) > 1e-8:
            for side, (steepness, share) in product((1, -1), edges):
                edge = np.quantile(side * moves, share)
                yield counts + steepness / spread * (side * direction - edge * one)


def _as_odds(rowwise: TwoPartRows, stored: Floats, predictor: int, block: Block) -> Floats:
    return np.outer([0, 1], rowwise.moves(stored, block)[predictor].clip(-5, 5))


def constants(problem: TwoPart, structure: Root, count: float, zero: float) -> Floats:
    """The coefficients nearest to these linear predictors, with or without intercepts."""
    return _regressed(problem, structure, partial(_levels, count, zero))


def _levels(count: float, zero: float, block: Block) -> Floats:
    return np.array([[count], [zero]])


def _regressed(problem: TwoPart, structure: Root, targets: _Targets) -> Floats:
    sums = problem.source.reduce(partial(_target_sums, problem.rowwise, targets))
    return structure.solve(problem.layout.contract(sums))


def _target_sums(rowwise: TwoPartRows, targets: _Targets, block: Block) -> Floats:
    columns, weights = rowwise.columns, rowwise.prior_weights(block).diagonal().T[:2]
    return columns.transposed_times(columns.split(block.x), weights * targets(block))
