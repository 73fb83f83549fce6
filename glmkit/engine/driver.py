"""The one driver: from any objective to its optimum or, under separation, to its limit."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Generic

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine import separation
from glmkit.engine.irls import Optimum, irls
from glmkit.engine.line_search import bracket
from glmkit.engine.objective import Evaluation, Minimised, Objective
from glmkit.engine.starts import head_start, step_size
from glmkit.linalg.aliasing import NullSpace
from glmkit.linalg.root import Root

_DOUBTFUL = 1e6  # variance inflation
_ITERATIONS = 100
# Falls in deviance that end a search whose steps do not shrink. Looking for separation at the
# first spares the many steps in which infinite coefficients would drift.
_EARLY, _LATE = 1e-2, 1e-9
_FADING = 10.0 ** -np.arange(3, 20)
# Slopes, as shares of the deviance's size: one that is surely real, and one that rounding can give.
_STEEP, _LEVEL = 1e-6, 1e-15


class Driver(Generic[Minimised]):
    """Newton's method. A family overrides the search, to take R's steps and stay in bounds."""

    def fit(self, problem: Minimised, start: Floats) -> Optimum:
        """For a problem with no aliased column, from any valid start."""
        if problem.large and (sample := problem.source.sample):
            start = head_start(problem, sample, start)
        return self.checked(problem, self.optimise(problem, start))

    def optimise(self, problem: Minimised, start: Floats | None) -> Optimum:
        """It may stop short while some coefficients drift."""
        assert start is not None
        return _descend(problem, start, _EARLY)

    def past_plateau(self, problem: Minimised, optimum: Optimum) -> Optimum:
        """Go on from there, once separation does not explain the drift."""
        if self.is_settled(problem, optimum):
            return optimum
        return _descend(problem, optimum.coef, _LATE, optimum.iterations)

    def is_settled(self, problem: Minimised, optimum: Optimum) -> bool:
        """At a finite optimum the steps die away."""
        # Probabilities that round to 1 give no step either, but they leave enormous variances.
        variance = (optimum.root.variances * problem.magnitudes**2).max(initial=0) * optimum.unit
        return optimum.converged and not problem.scales.is_moving(optimum.step) and variance < 1e8

    def may_be_separated(self, problem: Minimised, optimum: Optimum) -> bool:
        """The screen, which costs no pass over the rows."""
        return problem.can_separate and (
            optimum.root.singular or not self.is_settled(problem, optimum)
        )

    def checked(self, problem: Minimised, optimum: Optimum) -> Optimum:
        """The optimum, once separation has been ruled out or dealt with."""
        if self.may_be_separated(problem, optimum):
            first, optimum = optimum, self._decided(problem, optimum)
            # Beyond a plateau, more cases may have come to an edge.
            if optimum is not first and not self.is_settled(problem, optimum):
                optimum = self._decided(problem, optimum)
        return optimum

    def _decided(self, problem: Minimised, optimum: Optimum) -> Optimum:
        """Where a fit that is still moving is bound: to a limit, or to a finite optimum."""
        cases = problem.cases
        suspects = partial(cases.suspects, problem.stored(optimum.coef), optimum.unit)
        is_exact = optimum.deviance < optimum.unit
        if is_exact and (margin := problem.least_margin(optimum.coef)) > 1:
            direction: Floats | None = optimum.coef / margin
        else:
            direction = separation.find_direction(problem, suspects, optimum.coef)
        if direction is None and cases.closed and not optimum.converged:
            direction = separation.find_direction(problem, cases.on_edge, None)
        if direction is None:
            return _brought_back(problem, self.past_plateau(problem, optimum), self._to_the_end)
        found = limit(problem, direction, optimum.coef, self._to_the_end)
        if not _is_attained(problem, found, optimum.deviance):
            return optimum._replace(converged=False)
        return found._replace(iterations=optimum.iterations)

    def _to_the_end(self, problem: Minimised, start: Floats | None) -> Optimum:
        return self.past_plateau(problem, self.optimise(problem, start))


def _descend(problem: Objective, coef: Floats, fall: float, earlier: int = 0) -> Optimum:
    """Newton's steps, halved as needed. `earlier` iterations are counted too."""
    is_last = partial(_is_last, problem, fall)
    optimum = irls(problem, problem.evaluate(coef), _ITERATIONS, is_last)
    stages = _stages(problem, problem.origin)
    while not (is_stationary := optimum.converged and _lost_slope(problem, optimum) < _STEEP):
        if (stage := next(stages, None)) is None:
            break
        earlier += optimum.iterations + stage.iterations
        optimum = irls(problem, problem.evaluate(stage.coef), _ITERATIONS, is_last)
    optimum = optimum._replace(converged=is_stationary)
    if not problem.large:
        optimum = optimum._replace(root=problem.evaluate(optimum.coef).root())
    return optimum._replace(iterations=earlier + optimum.iterations)


def _is_last(
    problem: Objective, fall: float, point: Evaluation, step: Floats, decrement: float
) -> bool:
    if step_size(problem, point, step, decrement) < 1:
        return True
    is_drifting = problem.scales.movement(step) > 0.3 or fall == _LATE
    return is_drifting and decrement < fall * problem.scales.unit(point)


def _stages(problem: Objective, coef: Floats) -> Iterator[Optimum]:
    """A step can overshoot to where the weights underflow. A fading penalty keeps steps short."""
    own = 0.0 if problem.penalty is None else problem.penalty
    for strength in problem.scales.information * _FADING:
        held = replace(problem, penalty=own + strength * problem.magnitudes**2)
        yield (stage := irls(held, held.evaluate(coef), line_search=bracket))
        coef = stage.coef


def _lost_slope(problem: Objective, optimum: Optimum) -> float:
    """The loop cannot see a slope in a direction that has lost its curvature."""
    if not optimum.root.singular:
        return 0.0
    gradient, root = problem.evaluate(optimum.coef, curvature=False).gradient, optimum.root
    slopes = root.null_space() @ gradient / problem.magnitudes[root.dropped]
    return float(np.abs(slopes).max() / problem.scales.size)


def _brought_back(
    problem: Minimised, optimum: Optimum, fit: Callable[[Minimised, Floats], Optimum]
) -> Optimum:
    """For a problem that is not separated, a better optimum if a step has overshot.

    A few light rows cost the deviance so little that no line search stops such a step.
    """
    if _lost_slope(problem, optimum) > _LEVEL:
        for stage in _stages(problem, optimum.coef):
            if not (found := fit(problem, stage.coef)).root.singular:
                found = found._replace(iterations=optimum.iterations + found.iterations)
                return found if found.objective < optimum.objective else optimum
    return optimum


def without_aliased(problem: Minimised, root: Root) -> tuple[Minimised, NullSpace | None]:
    if not root.singular:
        return problem, None
    aliasing = NullSpace.of(root, problem.magnitudes)
    reduced = replace(problem, free=np.setdiff1d(problem.free, aliasing.columns))
    # Beside nearly aliased columns, rounding in a relation can point to an innocent one.
    is_doubtful = root.inflation > _DOUBTFUL or problem.layout.centre is not None
    is_moved = is_doubtful and set(aliasing.columns) != set(root.dropped)
    if is_moved and reduced.structure().singular:
        return without_aliased(problem, problem.ordered_structure())
    return reduced, aliasing


def limit(
    problem: Minimised,
    direction: Floats,
    start: Floats | None,
    fit: Callable[[Minimised, Floats | None], Optimum],
) -> Optimum:
    """The fit that the likelihood tends to: separated cases exact, the others fitted alone."""
    rest = separation.remainder(problem, direction)
    # Working weights may span too many digits to show what the other cases leave open.
    rest, unseen = without_aliased(rest, rest.structure(in_any_order=True))
    optimum = fit(rest, unseen.cleared(start) if unseen and start is not None else start)
    optimum = _brought_back(rest, optimum, fit)
    root = unseen.added_to(optimum.root) if unseen else optimum.root
    coef, deviance = separation.pushed_out(problem, optimum.coef, direction), optimum.deviance
    if not problem.cases.closed:
        deviance = problem.evaluate(coef, curvature=False).deviance
    return optimum._replace(coef=coef, weights_at=coef, deviance=deviance, root=root)


def _is_attained(problem: Objective, found: Optimum, before: float) -> bool:
    """Whether finite values give the limit's fit. Rounding spoils it in nearly aliased columns."""
    slack = 1e-3 * (before + found.unit * problem.source.totals.rows) + 1e-6 * problem.scales.size
    deviance = problem.evaluate(found.coef, curvature=False).deviance
    return deviance < min(found.deviance, before) + slack


def recession_of(problem: Objective, optimum: Optimum) -> NullSpace | None:
    """With the aliased columns gone, only cases that have lost all weight leave a null space."""
    return NullSpace.of(optimum.root, problem.magnitudes) if optimum.root.singular else None
