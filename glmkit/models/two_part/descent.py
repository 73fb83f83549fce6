"""From a start to the nearest peak, or to the boundary where that lies."""

from functools import partial
from math import inf

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.driver import Driver
from glmkit.engine.irls import Optimum, irls
from glmkit.engine.line_search import bracket
from glmkit.engine.objective import Evaluation, Objective
from glmkit.engine.starts import step_size
from glmkit.models.two_part.objective import REACH, TwoPart
from glmkit.models.two_part.rows import TwoPartRows
from glmkit.sources.source import Block

_ITERATIONS = 200
# Falls in deviance that end a descent. A boundary is not decided by the data alone, as separation
# in a glm is, so the coefficients must first have all but reached it.
_CLOSE, _FINAL = 1e-7, 1e-11
_HOPE = 10  # the most that a descent is taken to fall, in what its next step expects
_LEAST_THETA = 1e-4


def descend(problem: TwoPart, start: Floats, fall: float = _CLOSE, goal: float = inf) -> Optimum:
    """Newton's steps to the nearest peak, or until they have no hope of reaching a `goal`."""

    def is_last(point: Evaluation, step: Floats, decrement: float) -> bool:
        is_flat = decrement < fall * problem.scales.unit(point)
        is_hopeless = point.objective - _HOPE * decrement > goal
        return is_flat or is_hopeless or step_size(problem, point, step, decrement) < 1

    found = irls(problem, problem.evaluate(start), _ITERATIONS, is_last, _within_reach)
    # Where the likelihood is flat, a last step that was not tried could lead anywhere.
    is_long = problem.scales.movement(found.step) > 0.1
    return found._replace(coef=found.weights_at) if is_long else found


def _within_reach(
    problem: Objective, point: Evaluation, step: Floats, decrement: float
) -> Evaluation | None:
    """A long step could leap a peak, and land where the likelihood is too flat to lead back."""
    longest = REACH / problem.scales.movement(step)
    if longest < 9:
        stored = problem.stored(np.array([point.coef, step]))
        longest = 1 / problem.source.reduce(partial(_stride, problem.rowwise, stored), max)
        longest = min(longest, REACH / abs(step[-1]))
    return bracket(problem, point, step, decrement, longest)


def _stride(rowwise: TwoPartRows, stored: Floats, block: Block) -> float:
    """A step's largest move, as a share of the reach. A far predictor may double."""
    eta, moves = rowwise.eta(stored[0], block), rowwise.moves(stored[1], block)
    return max(float((np.abs(moves) / np.maximum(np.abs(eta), REACH)).max()), 1e-9)


class _TwoPartDriver(Driver[TwoPart]):
    def optimise(self, problem: TwoPart, start: Floats | None) -> Optimum:
        assert start is not None
        return descend(problem, start)

    def past_plateau(self, problem: TwoPart, optimum: Optimum) -> Optimum:
        is_settled = self.is_settled(problem, optimum)
        return optimum if is_settled else descend(problem, optimum.coef, _FINAL)


def settled(problem: TwoPart, optimum: Optimum) -> tuple[TwoPart, Optimum]:
    """The end of a descent, with any infinite theta or coefficients at their limits."""
    driver, steps = _TwoPartDriver(), optimum.iterations
    if problem.rowwise.has_theta and not driver.is_settled(problem, optimum):
        poisson = problem.poisson()
        slack = _CLOSE * optimum.unit + 1e-15 * problem.scales.size
        if poisson.evaluate(optimum.coef, curvature=False).deviance < optimum.deviance + slack:
            problem, optimum = poisson, descend(poisson, optimum.coef)
        elif np.exp(optimum.coef[-1]) < _LEAST_THETA and optimum.step[-1] < -0.1:
            # A truncated count's mean and theta can go to zero together.
            problem = problem.holding(len(optimum.coef) - 1)
            optimum = descend(problem, optimum.coef)._replace(on_boundary=True)
    found = driver.checked(problem, optimum)
    if not (problem.large or found.root.singular):
        found = found._replace(root=problem.evaluate(found.coef).root())
    return problem, found._replace(iterations=steps, on_boundary=optimum.on_boundary)
