"""From no start to the highest peak.

A zero-inflated likelihood's peaks differ in which zeros they take to be the excess ones. So the
further starts have hardly any excess, or put it all at one edge of the predictors.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from math import log
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.driver import recession_of, without_aliased
from glmkit.engine.irls import Optimum
from glmkit.engine.starts import head_start
from glmkit.linalg.aliasing import NullSpace
from glmkit.linalg.root import Root
from glmkit.models.two_part.descent import descend, settled
from glmkit.models.two_part.mixtures import COUNT, ZERO
from glmkit.models.two_part.objective import TwoPart
from glmkit.models.two_part.rows import TwoPartRows
from glmkit.sources.source import Block, MemorySource
from glmkit.sources.threads import blas_for

_SEARCHED_ROWS = 3000  # or ten to a coefficient
_WIDEST = 100  # columns in the zero part, past which no few starts could cover its edges
_MANY_PEAKS = 3
# How fast the log odds rise, in a standard deviation of the rows; and the share below the edge.
_EDGES = (4, 0.9), (8, 0.97)
# In the deviance:
_ROUGH = 1e-2  # the fall still to come at which a trial descent ends
_DISTINCT = 0.1  # the least difference between two peaks
_NEAR = 4.0  # a difference that chance, or other rows, could reverse
_BY_CHANCE = 20.0  # what a cut can gain where there is none
# As log odds:
_DECIDED, _CERTAIN, FAR = 3, 20, 30

Targets = Callable[[Block], Floats]  # for the two linear predictors


class Maximum(NamedTuple):
    """Aliased columns are no longer free in `problem`, nor is a theta that is on its boundary."""

    problem: TwoPart
    optimum: Optimum
    aliasing: NullSpace | None
    recession: NullSpace | None
    cut: int | None  # if the zero part is certain of every row, how many zeros it accounts for


def maximum(problem: TwoPart) -> Maximum:
    with np.errstate(all="ignore"), blas_for(problem.source.totals.rows, problem.layout.others):
        structure = problem.structure()
        start = _regressed(problem, structure, partial(_constants, _levels(problem)))
        problem, aliasing = without_aliased(problem, structure)
        start = aliasing.cleared(start) if aliasing else start
        if problem.large and (sample := problem.source.sample):
            start = head_start(problem, sample, start)
        optimum = descend(problem, start)
        if (
            not problem.rowwise.kind.is_concave
            and len(problem.rowwise.columns.spans[ZERO]) <= _WIDEST
        ):
            optimum = _highest_peak(problem, optimum)
        problem, found = settled(problem, optimum)
        recession = recession_of(problem, found)
        cut = _cut(problem, found.coef, _CERTAIN) if recession else None
        coef = _without_zero_part(problem, found) if cut == 0 else found.coef
        found = found._replace(coef=coef, many_peaks=optimum.many_peaks and cut is None)
        return Maximum(problem, found, aliasing, recession, cut)


def _cut(problem: TwoPart, coef: Floats, far: float) -> int | None:
    """If no row's log odds are within `far` of zero, the rows that they make zeros."""
    doubtful, zeros = problem.source.reduce(
        partial(_sides, problem.rowwise, problem.stored(coef), far)
    )
    return None if doubtful else int(zeros)


def _sides(rowwise: TwoPartRows, stored: Floats, far: float, block: Block) -> Floats:
    odds = rowwise.kind.no_zeros * rowwise.eta(stored, block)[ZERO]
    return np.sum([np.abs(odds) < far, odds < 0], axis=1)


def _without_zero_part(problem: TwoPart, found: Optimum) -> Floats:
    """Without the slopes that were met on the way to the limit, since new rows would feel them."""
    rowwise, coef = problem.rowwise, found.coef.copy()
    level = rowwise.kind.no_zeros * (FAR + max(map(abs, problem.source.totals.offset_range)))
    coef[rowwise.columns.spans[ZERO]] = 0
    coef += _regressed(problem, problem.structure(), partial(_constants, [0, level]))
    return coef if _cut(problem, coef, _CERTAIN) == 0 else found.coef


def _levels(problem: TwoPart) -> list[float]:
    """The linear predictors that give about the mean positive count, and the share of zeros."""
    totals = problem.source.totals
    positive, exposure, shift = problem.source.reduce(_level_sums)
    zeros = min(max(1 - positive / totals.weight, 0.01), 0.99)
    odds = problem.rowwise.kind.first_odds(zeros) - shift / totals.weight
    return [log(totals.sum_y / exposure), odds]


def _level_sums(block: Block) -> Floats:
    positive = 1.0 * (block.y > 0)
    count, zero = np.zeros((2, len(positive))) if block.offset is None else block.offset
    return np.array([block.total(v) for v in (positive, positive * np.exp(count), zero)])


def _constants(levels: list[float], block: Block) -> Floats:
    return np.array(levels)[:, None]


def _regressed(problem: TwoPart, structure: Root, targets: Targets) -> Floats:
    """By least squares, so that a constant needs no intercept."""
    sums = problem.source.reduce(partial(_target_sums, problem.rowwise, targets))
    return structure.solve(problem.layout.contract(sums))


def _target_sums(rowwise: TwoPartRows, targets: Targets, block: Block) -> Floats:
    columns, weights = rowwise.columns, rowwise.prior_weights(block).diagonal().T[:2]
    return columns.transposed_times(columns.split(block.x), weights * targets(block))


def _highest_peak(problem: TwoPart, first: Optimum) -> Optimum:
    """The best optimum that the search finds, which is `first` unless another is clearly better."""
    pilot, unit = _on_few_rows(problem, first.unit), first.unit
    is_whole = pilot.penalty is None
    trial = partial(descend, pilot, fall=_ROUGH)
    own = first if is_whole else trial(first.coef)
    peaks, is_finite = [own], not problem.scales.is_moving(first.step)
    for found in map(trial, _starts(pilot, own.coef, is_finite)):
        # Any few zeros at an edge of the predictors can be cut off, at infinite coefficients.
        is_slight = found.objective > own.objective - _BY_CHANCE * unit
        if is_finite and is_slight and _cut(pilot, found.coef, _DECIDED) is not None:
            continue
        if all(abs(found.objective - peak.objective) > _DISTINCT * unit for peak in peaks):
            peaks.append(found)
    peaks.sort(key=lambda peak: peak.objective)
    near = [peak for peak in peaks if peak.objective < peaks[0].objective + _NEAR * unit]
    best = first
    # A sample of the rows may rank the peaks wrongly.
    for peak in near[: 1 if is_whole else 2]:
        if peak is not own:
            found = descend(problem, peak.coef)
            best = found if found.objective < best.objective - _ROUGH * unit else best
    return best._replace(many_peaks=is_whole and len(near) >= _MANY_PEAKS)


def _on_few_rows(problem: TwoPart, unit: float) -> TwoPart:
    """In memory. If they are not all the rows, a weak prior keeps the coefficients finite."""
    share = max(_SEARCHED_ROWS, 10 * len(problem.free)) / problem.source.totals.rows
    source = MemorySource.of(Block.concatenate(problem.source.reduce(partial(_some_rows, share))))
    prior = 1e-3 * unit * problem.magnitudes**2 if share < 1 else None
    return replace(problem, source=source, penalty=prior)


def _some_rows(share: float, block: Block) -> list[Block]:
    return [block.take(np.flatnonzero(np.random.default_rng(0).random(len(block.y)) < share))]


def _starts(problem: TwoPart, known: Floats, is_finite: bool) -> Iterator[Floats]:
    """Each has the count part of the known peak.

    The edges are along that peak's log odds and, if it is not finite, along its count's mean too.
    """
    rowwise, structure, counts = problem.rowwise, problem.structure(), known.copy()
    counts[rowwise.columns.spans[ZERO]], counts[-1] = 0, np.clip(known[-1], -1, 3)
    one = _regressed(problem, structure, partial(_constants, [0, 1]))
    yield counts - 4 * one
    for predictor in [ZERO] if is_finite else [ZERO, COUNT]:
        targets = partial(_as_odds, rowwise, problem.stored(known), predictor)
        direction = _regressed(problem, structure, targets)
        moves = problem.source.gather(partial(rowwise.moves, problem.stored(direction)))[ZERO]
        if (spread := moves.std()) > 1e-8:
            for side, (steepness, share) in product((1, -1), _EDGES):
                edge = np.quantile(side * moves, share)
                yield counts + steepness / spread * (side * direction - edge * one)


def _as_odds(rowwise: TwoPartRows, stored: Floats, predictor: int, block: Block) -> Floats:
    return np.outer([0, 1], rowwise.moves(stored, block)[predictor].clip(-5, 5))
