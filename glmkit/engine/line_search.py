"""How far to go along a step. Each search gives a point with its curvature, or None if it fails."""

from collections.abc import Callable
from math import inf

from glmkit.arrays import Floats
from glmkit.engine.objective import Evaluation, Objective
from glmkit.engine.scales import Scales

# From a point, its Newton step and that step's decrement.
LineSearch = Callable[[Objective, Evaluation, Floats, float], Evaluation | None]

_SHORTEST, _LONGEST = 1e-18, 27.0  # as multiples of the step


def halving(most: int) -> LineSearch:
    """R's search, which takes the whole step whenever it can. It halves `most` times in all."""

    def search(
        problem: Objective, point: Evaluation, step: Floats, decrement: float
    ) -> Evaluation | None:
        nonlocal most
        while most >= 0:
            new = problem.evaluate(point.coef + step)
            rise = new.objective - point.objective
            if rise <= 0 or rise <= _allowed_rise(problem.scales, point, decrement):
                return new
            step, most = step / 2, most - 1
        return None

    return search


def bracket(
    problem: Objective, point: Evaluation, step: Floats, decrement: float, longest: float = _LONGEST
) -> Evaluation | None:
    """Shorten the step until it meets Armijo's condition, or lengthen it while it goes down.

    Where the objective is an exponential, a Newton step only divides it by e.
    """
    slack, length = _allowed_rise(problem.scales, point, decrement), min(longest, 1.0)
    new = problem.evaluate(point.coef + length * step)
    while (fall := point.objective - new.objective) < 0.1 * length * decrement - slack:
        # To the lowest point of the parabola through what is known.
        length *= max(length * decrement / (2 * length * decrement - fall), 0.1)
        if length < _SHORTEST or (point.coef + length * step == point.coef).all():
            return None
        new = problem.evaluate(point.coef + length * step, curvature=False)
    if length == 1 and step.dot(new.gradient) > 0.25 * decrement:
        while length < min(longest, _LONGEST) and step.dot(new.gradient) > 0:
            length = min(3 * length, longest)
            farther = problem.evaluate(point.coef + length * step, curvature=False)
            if farther.objective > new.objective + slack:
                break
            new = farther
    return new if new.factorise else _with_curvature(problem, new)


def _with_curvature(problem: Objective, point: Evaluation) -> Evaluation | None:
    point = problem.evaluate(point.coef)
    return None if point.objective == inf else point


def _allowed_rise(scales: Scales, point: Evaluation, decrement: float) -> float:
    """A rise that rounding can explain is allowed only when the fall would be as hard to see."""
    rounding = 1e-14 * (abs(point.objective) + scales.size)
    if decrement < (slight := 1e-3 * scales.unit(point)):
        rounding += min(scales.information * scales.noise(point.coef), slight)
    return rounding if decrement < 100 * rounding else 0.0
