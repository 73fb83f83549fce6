"""A problem cut down to few rows and few directions, on which many starts can be tried at once.

Arrays have a row for each start. The steps only have to tell the peaks apart: the one driver
finishes the best of them on the whole problem.
"""

from dataclasses import replace
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.engine.irls import Optimum
from glmkit.engine.newton import with_barrier
from glmkit.engine.problem import Problem, RowLikelihood
from glmkit.immutable import immutable
from glmkit.linalg.variance import RowVariance
from glmkit.sources.source import Block

_SAMPLE_ROWS, _LEAST_OF_A_BLOCK = 1000, 64
_DIRECTIONS = 12
_STEPS = 60
_CACHED = 12_000  # rows times starts, in arrays that stay in the cache


class _Evaluations(NamedTuple):
    """As an `Evaluation`, with the Newton step in place of the curvature."""

    at: Floats
    objective: Floats
    gradient: Floats
    step: Floats


@immutable
class Reduced:
    """The coefficients `origin + at @ directions`, whose linear predictor is `level + at @ x`."""

    problem: Problem
    block: Block
    origin: Floats
    directions: Floats
    x: Floats  # with orthonormal rows
    level: Floats
    fitted: Floats  # the linear predictor at the known peak
    influence: Floats  # there, as `_influence` gives it
    pivot: Floats  # moves the row of most leverage by one, and the others as little as can be

    def __post_init__(self) -> None:
        self._products = (self.x[:, None] * self.x).reshape(-1, self.x.shape[1]).T
        penalty = self.problem.penalty
        self._penalty = np.zeros(len(self.origin)) if penalty is None else penalty
        self._stiffness = (self.directions * self._penalty) @ self.directions.T

    def coef(self, at: Floats) -> Floats:
        return self.origin + at @ self.directions

    def eta(self, at: Floats) -> Floats:
        return self.level + at @ self.x

    def regressed(self, targets: Floats, weights: Floats) -> Floats:
        """The valid points nearest, by weighted least squares, to some linear predictors."""
        at = self._solved(weights, (weights * (targets - self.level)) @ self.x.T, 0.0)
        rates = self._closing_rates(0 * at, at)
        return at * np.where(rates < 1, 1, 0.999 / rates)[:, None]

    def descend(self, at: Floats, fall: float) -> tuple[Floats, Floats, Floats]:
        """Where each start leads, the objective there, and whether under `fall` is left to gain.

        A start lengthens its steps while they go on downhill, and shortens them when one fails.
        """
        points, lengths = self._evaluate(at), np.ones(len(at))
        for _ in range(_STEPS):
            decrements = np.vecdot(points.step, points.gradient)
            is_moving = (decrements > fall) & (points.objective < inf) & (lengths > 1e-14)
            if not len(moving := np.flatnonzero(is_moving)):
                break
            old = _Evaluations(*(values[moving] for values in points))
            length = np.minimum(lengths[moving], 0.95 / self._closing_rates(old.at, old.step))
            new = self._evaluate(old.at + length[:, None] * old.step)
            is_lower = (
                new.objective < old.objective - 0.02 * np.minimum(length, 1) * decrements[moving]
            )
            slope = np.vecdot(old.step, new.gradient) / decrements[moving]
            onward = np.where(slope > 0.1 / length**2, 2 * length, np.minimum(3 * length, 1))
            lengths[moving] = np.where(is_lower, onward, np.minimum(length / 6, 1))
            for values, found in zip(points, new, strict=True):
                values[moving[is_lower]] = found[is_lower]
        return points.at, points.objective, np.vecdot(points.step, points.gradient) <= fall

    def _evaluate(self, at: Floats) -> _Evaluations:
        size = _CACHED // len(self.level) + 1
        parts = [self._evaluate_some(at[first : first + size]) for first in range(0, len(at), size)]
        return _Evaluations(*map(np.concatenate, zip(*parts, strict=True)))

    def _evaluate_some(self, at: Floats) -> _Evaluations:
        rowwise, block, eta = self.problem.rowwise, self.block, self.eta(at)
        assert block.weights is not None
        copies = replace(
            block, y=np.tile(block.y, len(at)), weights=np.tile(block.weights, len(at))
        )
        deviance, score, weight = np.array(rowwise.terms(copies, eta.ravel())).reshape(
            3, *eta.shape
        )
        if rowwise.barrier:
            deviance += sum(map(rowwise.barrier.values, rowwise.gaps(eta)))
        coef = self.coef(at)
        pull = self._penalty * coef
        objective = deviance.sum(axis=1) + np.vecdot(pull, coef)
        gradient = score @ self.x.T - pull @ self.directions.T
        step = self._solved(weight, gradient, self._stiffness)
        is_valid = np.isfinite(objective + step.sum(axis=1))
        return _Evaluations(at, np.where(is_valid, objective, inf), gradient, step)

    def _solved(self, weights: Floats, sides: Floats, stiffness: Floats | float) -> Floats:
        size = len(self.x)
        squares = (weights @ self._products).reshape(-1, size, size) + stiffness
        # One row can outweigh the others by more digits than a float has.
        ridge = 1e-15 * squares.trace(axis1=1, axis2=2) + 1e-300
        squares = squares + ridge[:, None, None] * np.eye(size)
        squares[~np.isfinite(ridge)] = np.nan
        return np.linalg.solve(squares, sides[..., None])[..., 0]

    def _closing_rates(self, at: Floats, step: Floats) -> Floats:
        """The largest share of its gap to an end of eta's range that each step takes from a row."""
        rates = np.zeros(len(at))
        for gap in self.problem.rowwise.gaps(self.eta(at)) if self.problem.family.bounded else ():
            rates = np.maximum(rates, (-step @ self.x / gap).max(axis=1))
        return rates


def reduced_at(problem: Problem, peak: Optimum, origin: Floats, barrier: float) -> Reduced:
    """The rows and directions that matter most at a peak, with a `barrier` if one is needed."""
    layout, stored = problem.layout, problem.layout.expand(peak.coef)
    variance = RowVariance.of(peak.root, layout)
    rows = problem.source.totals.rows
    share = _SAMPLE_ROWS / rows if rows > 2 * _SAMPLE_ROWS else 1.0
    draw = partial(_drawn, problem.rowwise, stored, variance, share)
    block = Block.concatenate(problem.source.reduce(draw))
    problem = problem.varied(excluded=None)
    rowwise, columns = problem.rowwise, layout.view(block.x)
    influence = _influence(rowwise, stored, variance, block)

    def moving(places: Indices) -> Floats:
        rows = layout.contract(columns.take(places).to_sparse().toarray())
        moves = np.array(list(map(peak.root.solve, rows)))
        return moves / (np.vecdot(moves, rows)[:, None] + 1e-300)

    directions = np.zeros((min(len(problem.free), _DIRECTIONS), layout.size))
    directions[np.arange(len(directions)), problem.free[: len(directions)]] = 1
    if len(problem.free) > _DIRECTIONS:
        moves = moving(np.argsort(-influence.max(axis=0))[:_DIRECTIONS])
        directions = np.vstack([directions[0], peak.coef - origin, *moves])
    x = columns.times(layout.expand(directions))
    lengths = np.linalg.norm(x, axis=1, keepdims=True) + 1e-300
    turn, sizes, x = np.linalg.svd(x / lengths, full_matrices=False)
    kept = sizes > 1e-9
    directions = (turn[:, kept] / sizes[kept]).T @ (directions / lengths)

    problem = problem.varied(observed=True)
    problem = with_barrier(problem, barrier) if problem.family.has_attainable_bound else problem
    etas = rowwise.eta(layout.expand(origin), block), rowwise.eta(stored, block)
    pivot = moving(influence[1].argmax(keepdims=True))[0]
    return Reduced(problem, block, origin, directions, x[kept], *etas, influence, pivot)


def _influence(
    rowwise: RowLikelihood, stored: Floats, variance: RowVariance, block: Block
) -> Floats:
    """Each row's share of the deviance, of the leverage, and of the distance from the centre."""
    deviance, _, weight = rowwise.terms(block, rowwise.eta(stored, block))
    distance = variance(rowwise.layout.view(block.x))
    measures = np.array([np.abs(deviance), weight * distance, distance])
    return np.nan_to_num(measures / measures.sum(axis=1, keepdims=True))


def _drawn(
    rowwise: RowLikelihood, stored: Floats, variance: RowVariance, share: float, block: Block
) -> list[Block]:
    """Rows drawn in proportion to their influence, and weighted to stand for all the block's."""
    rows = len(block.y)
    chances = np.ones(rows)
    if share < 1 and rows:
        sizes = (_influence(rowwise, stored, variance, block).sum(axis=0) + 1 / rows) / 4
        chances = np.minimum(sizes * max(share * rows, _LEAST_OF_A_BLOCK), 1)
    is_drawn = np.diff(np.floor(chances.cumsum() + 0.5), prepend=0) > 0
    if rowwise.excluded:
        is_drawn &= ~rowwise.excluded(block)
    places = np.flatnonzero(is_drawn)
    return [replace(block.take(places), weights=block.weighted(1 / chances)[places])]
