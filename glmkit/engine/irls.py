"""Iteratively reweighted least squares, as Newton steps on any objective that can supply them."""

from collections.abc import Callable
from math import inf, nan, sqrt
from typing import NamedTuple

from glmkit.arrays import Floats
from glmkit.engine.line_search import LineSearch, halving
from glmkit.engine.objective import Evaluation, Objective
from glmkit.linalg.root import Root

R_TOLERANCE = 1e-8
R_ITERATIONS = 25
NEAR = 0.0015  # standard errors from the optimum, at most, when the loop ends
SETTLED = 5e-5  # a step that moves no mean by more than this leaves the covariance as it is
_HALVINGS = 100


class Optimum(NamedTuple):
    """Where a search ended, and what limits the trust in it."""

    coef: Floats
    deviance: float
    objective: float
    root: Root  # as in R, of the last solve
    weights_at: Floats  # the coefficients whose weights that solve used
    step: Floats  # the step that would come next, or the last if that is not known
    iterations: int
    converged: bool
    unit: float  # the change in deviance that one standard error makes; NaN for least squares
    on_boundary: bool = False  # it lies against an end of eta's range
    many_peaks: bool = False  # the likelihood has so many that a higher one may have been missed


# Given a point, its Newton step and that step's decrement, says if the step ends the search.
LastStep = Callable[[Evaluation, Floats, float], bool]


def irls(
    problem: Objective,
    point: Evaluation,
    limit: int = R_ITERATIONS,
    is_last: LastStep | None = None,
    line_search: LineSearch | None = None,
) -> Optimum:
    """Descend from a valid point, for `limit` steps or until the line search finds no way down.

    It ends by R's test on the deviance, once the optimum is also `NEAR`. With `is_last` it ends
    by that instead, and takes the last step without another pass over the rows.
    """
    scales, previous, line_search = problem.scales, inf, line_search or halving(_HALVINGS)
    for iteration in range(1, limit + 1):
        root = point.root()
        step = root.solve(point.gradient)
        # The fall in the objective if it is quadratic: the step's squared length in errors.
        decrement = max(float(step.dot(point.gradient)), 0.0)
        unit = scales.unit(point)
        if is_last and is_last(point, step, decrement):
            return _extrapolated(point, root, step, decrement, iteration, unit)
        new = line_search(problem, point, step, decrement)
        if new is None:
            converged = decrement < NEAR**2 * unit + 1e-14 * scales.size
            return Optimum(*point[:3], root, point.coef, step, iteration, converged, unit)

        # A search that ends by `is_last` needs no look ahead, unless it has run out of steps.
        following = step if is_last and iteration < limit else root.solve(new.gradient)
        is_flat = abs(new.objective - point.objective) < R_TOLERANCE * (abs(new.objective) + 0.1)
        # Steps this small that no longer shrink are rounding.
        converged = previous <= decrement < 1e-24 * scales.size
        if not (converged or is_last):
            converged = decrement < 1e-10 * unit or (
                is_flat and _is_near(root, following, point, new, decrement, unit)
            )
        if not converged and decrement < (NEAR / 10) ** 2 * unit:
            converged = decrement < scales.information * scales.noise(new.coef) ** 2
        optimum = Optimum(*new[:3], root, point.coef, following, iteration, converged, unit)
        if converged:
            break
        point, previous = new, decrement
    return optimum


def _is_near(
    root: Root, step: Floats, old: Evaluation, new: Evaluation, before: float, unit: float
) -> bool:
    """Whether `step` and all that would follow it move no coefficient by `NEAR` errors."""
    decrement = max(float(step.dot(new.gradient)), 0.0)
    # Steps that shrink by a constant factor add up to the first over one less that factor.
    shrinkage = min(sqrt(decrement / before), 0.99) if step.dot(old.gradient) > 0 else 0.0
    bound = unit * (NEAR * (1 - shrinkage)) ** 2
    return decrement < bound or bool((step * step <= bound * root.variances).all())


def _extrapolated(
    point: Evaluation, root: Root, step: Floats, decrement: float, count: int, unit: float
) -> Optimum:
    deviance = point.deviance - decrement if point.deviance == point.objective else point.deviance
    ends = point.coef + step, max(deviance, 0.0), point.objective - decrement
    return Optimum(*ends, root, point.coef, step, count, True, unit)


def least_squares(problem: Objective, point: Evaluation, penalised: bool) -> Optimum:
    """IRLS when the weights never change: one solve, refined only if it has lost digits."""
    root = point.root()
    for refinements in range(4):
        step = root.solve(point.gradient)
        decrement = max(float(step.dot(point.gradient)), 0.0)
        is_accurate = root.inflation * decrement <= 1e4 * (point.objective - decrement)
        # Under a penalty, only a pass can tell how much of the objective is deviance.
        if is_accurate and (refinements or not penalised):
            return _extrapolated(point, root, step, decrement, 2, nan)
        point = problem.evaluate(point.coef + step, curvature=False)
    return Optimum(*point[:3], root, point.coef, step, 2, True, nan)
