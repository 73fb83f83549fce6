"""Newton's method proper, for when Fisher scoring fails: the nearest peak of the likelihood."""

from copy import copy
from functools import partial
from math import inf

import numpy as np

from glmkit.arrays import Floats, least
from glmkit.engine.irls import LastStep, Optimum, irls
from glmkit.engine.line_search import bracket
from glmkit.engine.objective import Evaluation, Objective
from glmkit.engine.problem import Barrier, Problem, RowLikelihood
from glmkit.engine.starts import valid_start
from glmkit.sources.source import Block, extent, widest

_ITERATIONS = 100
_WEAKEST = 1e-8  # of barriers, in units of the dispersion
_FADING = 100.0


def newton(problem: Problem, coef: Floats, is_last: LastStep | None = None) -> Optimum:
    """Descend from some coefficients, if they are valid. The result has the observed curvature."""
    problem = problem.varied(observed=True)
    point = problem.evaluate(coef)
    if point.objective == inf:
        point = valid_start(problem)
    if problem.family.has_attainable_bound:
        return _inside_barrier(problem, point)
    search = partial(_short_of_boundary, problem) if problem.family.bounded else bracket
    return irls(problem, point, _ITERATIONS, is_last, search)


def with_barrier(problem: Problem, strength: float) -> Problem:
    """The problem with a push away from the ends of eta's range."""
    return problem.varied(barrier=Barrier(strength, _typical_gap(problem)))


def _inside_barrier(problem: Problem, point: Evaluation) -> Optimum:
    """Follow the optimum as the barrier fades to nothing."""
    scales, coef, root = problem.scales, point.coef, point.root()
    # A barrier that is weak beside the fall to come lets the steps jam against the boundary.
    fall = min(float(point.gradient @ root.solve(point.gradient)), point.deviance)
    strength = max(fall / problem.source.totals.rows, 1e-3 * scales.unit(point))
    iterations, gap, fading = 0, inf, _FADING
    while True:
        pushed = with_barrier(problem, strength)
        point = pushed.evaluate(coef, curvature=not iterations)
        if iterations:
            # Under the weaker barrier's own curvature, the first step would cross the boundary.
            point = point._replace(factorise=partial(copy, root))
        is_centred = partial(_is_below, strength)
        stage = irls(pushed, point, _ITERATIONS, is_centred, partial(_short_of_boundary, pushed))
        coef, root = stage.weights_at, stage.root
        iterations += stage.iterations
        before, gap = gap, clearance(problem, coef)
        shrinkage = gap / before
        is_active = fading < _FADING or 0 < shrinkage < 1 / 3
        # The last stages are short, so that the gap ends just clear of rounding.
        while fading > 2 and 0 < gap * shrinkage < 10 * scales.noise(coef):
            fading, shrinkage = fading**0.5, shrinkage**0.5
        if fading < 2 or strength < _WEAKEST * stage.unit or not stage.converged:
            break
        # A gap that the barrier no longer changes is no constraint, and needs no more stages.
        is_free = not is_active and 0.9 < shrinkage < 1.1
        strength = min(strength / fading, _WEAKEST * stage.unit / 2 if is_free else inf)
    return stage._replace(coef=coef, iterations=iterations, on_boundary=is_active)


def _is_below(bound: float, point: Evaluation, step: Floats, decrement: float) -> bool:
    return decrement < 0.3 * bound


def _short_of_boundary(
    problem: Problem, _: Objective, point: Evaluation, step: Floats, decrement: float
) -> Evaluation | None:
    rate = _closing_rate(problem, point.coef, step)
    longest = 0.9 / rate if rate else inf
    return bracket(problem, point, step, decrement, max(longest, 1) if rate < 0.995 else longest)


def within_range(problem: Problem, valid: Floats, wanted: Floats) -> Floats:
    """The wanted coefficients, or the point on the way to them just short of the boundary."""
    rate = _closing_rate(problem, valid, wanted - valid) if problem.family.bounded else 0
    return wanted if rate < 1 else valid + (wanted - valid) * 0.99 / rate


def _closing_rate(problem: Problem, coef: Floats, step: Floats) -> float:
    """The largest share of its gap that a step takes from any row."""
    stored = problem.layout.expand(np.array([coef, step]))
    return problem.source.reduce(partial(_block_closing_rate, problem.rowwise, stored), max)


def _block_closing_rate(rowwise: RowLikelihood, stored: Floats, block: Block) -> float:
    eta, move = rowwise.eta(stored[0], block), rowwise.layout.view(block.x).times(stored[1])
    if rowwise.excluded:
        move[rowwise.excluded(block)] = 0
    return max(0.0, *(-least(move / gap) for gap in rowwise.gaps(eta)))


def _typical_gap(problem: Problem) -> float:
    low, high = problem.family.eta_range
    return min(problem.scales.eta - low, high - problem.scales.eta)


def with_expected_curvature(problem: Problem, optimum: Optimum, earlier: int) -> Optimum:
    """R takes its standard errors from that. `earlier` iterations are counted too."""
    point = problem.evaluate(optimum.coef)
    root = point.root()
    step = optimum.step if optimum.on_boundary else root.solve(point.gradient)
    ending = optimum.converged, optimum.unit, optimum.on_boundary
    return Optimum(*point[:3], root, point.coef, step, earlier + optimum.iterations, *ending)


def _eta_extent(rowwise: RowLikelihood, stored: Floats, block: Block) -> tuple[float, float]:
    eta = rowwise.eta(stored, block)
    return extent(eta[~rowwise.excluded(block)] if rowwise.excluded else eta)


def clearance(problem: Problem, coef: Floats) -> float:
    """How far the nearest row is from an end of eta's range, as a share of the typical row's."""
    function = partial(_eta_extent, problem.rowwise, problem.layout.expand(coef))
    (lowest, most), (low, high) = problem.source.reduce(function, widest), problem.family.eta_range
    return min(lowest - low, high - most) / _typical_gap(problem)
