"""Finding the optimum: by R's path where that works, and by a barrier method where it does not."""

from dataclasses import replace
from functools import partial
from math import inf
from typing import NamedTuple

from glmkit.arrays import Floats
from glmkit.engine.irls import NEAR, R_ITERATIONS, Point, Solution, irls, least_squares
from glmkit.engine.problem import Kernel, Problem
from glmkit.engine.starts import head_start, step_size, valid_start
from glmkit.sources.source import Block, extent, widest

_PATIENT_ITERATIONS = 200
_BARRIERS = [10.0**-power for power in range(1, 10)]


class Optimum(NamedTuple):
    """A solution, and whether it lies against an end of eta's range."""

    solution: Solution
    on_boundary: bool = False


def optimise(problem: Problem, start: Floats | None = None) -> Optimum:
    """Minimise the problem's objective. A `start` that is not valid is passed over."""
    if problem.family.linear:
        origin = problem.evaluate(_mean_start(problem))
        return Optimum(least_squares(problem, origin, problem.penalty is not None))
    if start is None and problem.large:
        start = _by_treatment_coding(problem)
        start = head_start(problem) if start is None else start
    point = _r_start(problem) if start is None else problem.evaluate(problem.admitted(start))
    if point is None or point.objective == inf:
        point = valid_start(problem)
    is_last = partial(_is_last, problem) if problem.large else None
    solution = irls(problem, point, R_ITERATIONS - (start is None), is_last)
    solution = solution._replace(iterations=solution.iterations + (start is None))
    if is_last and problem.penalty is not None:
        # The last step had no pass of its own, so only its objective is known.
        deviance = solution.objective - float(problem.penalty @ solution.theta**2)
        solution = solution._replace(deviance=max(deviance, 0.0))

    if problem.family.bounded and (
        not solution.converged or _clearance(problem, solution.theta) < 1e-4
    ):
        return _inside_barrier(problem, solution)
    return Optimum(solution if solution.converged else _patiently(problem, solution))


def _mean_start(problem: Problem) -> Floats:
    """Least squares needs no start, but loses fewer digits on residuals that are centred."""
    theta, totals = problem.fixed.copy(), problem.source.totals
    if problem.has_free_intercept:
        theta[0] = totals.mean - totals.sum_offset / totals.weight
    return theta


def _by_treatment_coding(problem: Problem) -> Floats | None:
    """Start from the same model with its widest factor treatment-coded, if it is coded otherwise.

    Only then is that factor's block diagonal under a sample's prior, or beside aliased columns.
    """
    if not problem.recoding:
        return None
    theta = optimise(problem.varied(layout=problem.recoding.layout)).solution.theta
    return problem.recoding.basis.to_model(theta)


def _r_start(problem: Problem) -> Point | None:
    first = problem.first_point()
    if first.objective == inf:
        return None
    return problem.evaluate(first.theta + first.root().solve(first.gradient))


def _is_last(problem: Problem, point: Point, step: Floats, decrement: float) -> bool:
    is_flat = decrement < (NEAR / 50) ** 2 * problem.scales.unit(point.deviance)
    return is_flat or step_size(problem, point, step, decrement) < 1


def past_plateau(problem: Problem, optimum: Optimum) -> Optimum:
    """Go on while the means move, and keep the result if it is better.

    A row with an extreme x holds all the curvature until its fit is exact, so the deviance can
    be flat for a dozen steps before the other rows are heard.
    """
    attempt, scales = optimum.solution, problem.scales
    if optimum.on_boundary or not scales.is_moving(attempt.step):
        return optimum
    newton = problem.varied(observed=True)

    def is_still(point: Point, step: Floats, decrement: float) -> bool:
        return not scales.is_moving(step) and _is_last(problem, point, step, decrement)

    solution = irls(newton, newton.evaluate(attempt.theta), _PATIENT_ITERATIONS, is_still)
    if attempt.objective - solution.objective < 1e-4 * scales.unit(attempt.deviance):
        return optimum
    return Optimum(_reported(problem, solution, attempt.iterations + solution.iterations))


def _patiently(problem: Problem, attempt: Solution) -> Solution:
    """Newton's method proper, for when Fisher scoring crawls or starts from far away."""
    newton = problem.varied(observed=True)
    starts = newton.evaluate(attempt.theta), valid_start(newton)
    solution = irls(newton, min(starts, key=lambda point: point.objective), _PATIENT_ITERATIONS)
    iterations = attempt.iterations + solution.iterations
    if not solution.converged:
        # Where most weights have underflowed, only a penalty gives the steps a sane length.
        scales, theta = problem.scales, starts[1].theta
        stiffness = scales.information * (scales.reach / scales.eta_unit) ** 2
        for strength in [*_BARRIERS, 0.0]:
            own = 0.0 if problem.penalty is None else problem.penalty
            damped = replace(newton, penalty=own + strength * stiffness)
            retry = irls(damped, damped.evaluate(theta), _PATIENT_ITERATIONS)
            theta, iterations = retry.theta, iterations + retry.iterations
        solution = min(solution, retry, key=lambda found: found.objective)
    return _reported(problem, solution, iterations)


def _inside_barrier(problem: Problem, attempt: Solution) -> Optimum:
    """Follow the optimum as a push away from the ends of eta's range fades to nothing."""
    theta, iterations, clearances = valid_start(problem).theta, attempt.iterations, []
    unit = problem.scales.unit(attempt.deviance)
    for strength in _BARRIERS:
        pushed = problem.varied(observed=True, barrier=strength * unit)
        solution = irls(pushed, pushed.evaluate(theta), _PATIENT_ITERATIONS)
        theta, iterations = solution.theta, iterations + solution.iterations
        unit = min(unit, problem.scales.unit(solution.deviance))
        clearances.append(_clearance(problem, theta))
    on_boundary = clearances[-1] < clearances[-3] / 3
    if attempt.converged and not on_boundary and attempt.deviance < solution.deviance + 1e-5 * unit:
        return Optimum(attempt)
    return Optimum(_reported(problem, solution, iterations), on_boundary)


def _reported(problem: Problem, solution: Solution, iterations: int) -> Solution:
    """The solution with the expected curvature, from which R takes its standard errors."""
    point = problem.evaluate(solution.theta)
    return Solution(
        *point[:3], point.root(), point.theta, solution.step, iterations, solution.converged
    )


def _eta_extent(kernel: Kernel, stored: Floats, block: Block) -> tuple[float, float]:
    eta = kernel.eta(stored, block)
    return extent(eta[~kernel.excluded(block)] if kernel.excluded else eta)


def _clearance(problem: Problem, theta: Floats) -> float:
    """How far the nearest row is from an end of eta's range, as a share of the typical row's."""
    function = partial(_eta_extent, problem.kernel, problem.layout.expand(theta))
    (least, most), (low, high) = problem.source.reduce(function, widest), problem.family.eta_range
    typical = min(problem.scales.eta - low, high - problem.scales.eta)
    return min(least - low, high - most) / typical
