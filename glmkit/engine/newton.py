"""Newton's method proper, for when Fisher scoring fails: the nearest peak of the likelihood."""

from copy import copy
from functools import partial
from math import inf, sqrt

import numpy as np

from glmkit.arrays import Floats, least
from glmkit.engine.irls import NEAR, LastStep, Optimum, irls
from glmkit.engine.line_search import bracket
from glmkit.engine.objective import Evaluation, Objective
from glmkit.engine.problem import Barrier, Problem, RowLikelihood
from glmkit.engine.starts import valid_start
from glmkit.engine.working_set import WorkingSet, suits_working_sets
from glmkit.linalg.root import MOST_INFLATION
from glmkit.sources.source import Block, extent, widest

_ITERATIONS = 100
_WORKING_SETS = 15
_WEAKEST = 1e-8  # of barriers, in units of the dispersion
_FADING = 100.0


def newton(problem: Problem, coef: Floats, is_last: LastStep | None = None) -> Optimum:
    """Descend from some coefficients, if they are valid. The result has the observed curvature."""
    problem = problem.varied(observed=True)
    point = problem.evaluate(coef)
    if point.objective == inf:
        point = valid_start(problem)
    is_attainable = problem.family.has_attainable_bound
    if suits_working_sets(problem) and (is_attainable or not is_last):
        found = _by_working_sets(problem, point)
        if found and found.converged:
            return found
        if found and not is_attainable:
            point = min(point, problem.evaluate(found.coef), key=lambda each: each.objective)
    return _descend(problem, point, is_last)


def _descend(problem: Problem, point: Evaluation, is_last: LastStep | None = None) -> Optimum:
    if problem.family.has_attainable_bound:
        return _inside_barrier(problem, point)
    search = partial(_short_of_boundary, problem) if problem.family.bounded else bracket
    return irls(problem, point, _ITERATIONS, is_last, search)


def with_barrier(problem: Problem, strength: float) -> Problem:
    """The problem with a push away from the ends of eta's range."""
    return problem.varied(barrier=Barrier(strength, _typical_gap(problem)))


def _by_working_sets(problem: Problem, start: Evaluation) -> Optimum | None:
    """Newton's method, where each step is to the optimum of a working set."""
    # The rows that are not held are known only by their cross-products.
    if start.root().inflation > MOST_INFLATION:
        return None
    coef, tried, before = start.coef, [start.coef], 0.0
    for count in range(1, _WORKING_SETS + 1):
        held = WorkingSet.around(problem, coef, tried)
        if (point := held.evaluate(coef)).objective == inf:
            return None
        found = _descend(held, point)
        if found.root.singular:
            return None
        if not found.converged:
            # A level whose deviance is linear runs away until some of its rows are held.
            if count > 2:
                return None
            tried.append(found.coef)
            continue
        coef, distance = within_range(problem, start.coef, found.coef), held.distance(found.coef)
        # Steps that shrink by a constant factor add up to the first over one less that factor.
        shrinkage = sqrt(distance / before) if distance < 0.98 * before else 0.99
        to_come = distance * (shrinkage / (1 - shrinkage)) ** 2
        if coef is found.coef and to_come < NEAR**2 * found.unit:
            return found._replace(iterations=count)
        # A curvature that had to be made positive can slow the steps for good.
        if count > 1 and shrinkage > 0.6 and not problem.family.concave:
            break
        tried.append(found.coef)
        # On the boundary itself, the weight of a row that is not held would pin it there.
        coef, before = coef + 1e-7 * (start.coef - coef), distance
    return found._replace(coef=coef, converged=False)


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
