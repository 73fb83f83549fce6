"""A negative binomial's theta or a Tweedie's power, chosen with the smoothness by REML."""

from math import exp, inf, log
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.climb import climb
from glmkit.engine.evidence import Choice, choose_strengths
from glmkit.engine.penalty import Penalty
from glmkit.engine.problem import Problem
from glmkit.engine.reml import Point
from glmkit.families.family import Family
from glmkit.families.tweedie_family import Tweedie
from glmkit.models.negative_binomial.theta import ThetaLikelihood
from glmkit.models.tweedie.likelihood import PowerLikelihood, power_range

_NUDGE = 5e-4  # of log(theta) or log(power - 1), for the criterion's derivatives
_POISSON = 1e4  # theta over the largest count, from which the extra variance is as good as none


class ShapeEffect(NamedTuple):
    """Derivatives in log(theta) or log(power - 1), from the fits just below, at and above it."""

    below: Point
    middle: Point
    above: Point

    def of_criterion(self) -> tuple[float, float]:
        """Minus its slope, and its curvature."""
        below, middle, above = (point.loss for point in self)
        return (below - above) / (2 * _NUDGE), (below + above - 2 * middle) / _NUDGE**2

    def appended(self, slopes: Floats, hessian: Floats) -> tuple[Floats, Floats]:
        """A choice's slopes and Hessian, with the shape as one more parameter."""
        below, _, above = self
        mixed = (above.derivatives[0] - below.derivatives[0]) / (2 * _NUDGE)
        hessian = np.block([[hessian, mixed[:, None]], [mixed, self.of_criterion()[1]]])
        return np.vstack([slopes, (above.coef - below.coef) / (2 * _NUDGE)]), hessian


def choose_with_shape(
    problem: Problem, penalty: Penalty, given: Floats | None = None
) -> tuple[Problem, Choice, ShapeEffect]:
    """The problem under the best shape, which is sought from its own, and the choice there."""
    family, source = problem.family, problem.source
    assert family.parameter
    if isinstance(family, Tweedie):
        at_shape, origin, longest = PowerLikelihood.family_at, 1.0, 0.5
        low, high = (log(power - 1) for power in power_range(source))
    else:
        at_shape, origin, longest = ThetaLikelihood.family_at, 0.0, 2.0
        low, high = -inf, log(_POISSON * max(source.totals.y_range[1], 1))
    choice: Choice | None = None
    effect: ShapeEffect | None = None

    def family_at(at: float) -> Family:
        return at_shape(origin + exp(at), family.link)

    def slopes(at: float) -> tuple[float, float]:
        """The strengths are at their best, so to first order the shape does not move them."""
        nonlocal problem, choice, effect
        problem = problem.varied(family=family_at(at))
        choice = choose_strengths(problem, penalty, given, near=choice)
        nudged = (family_at(at + nudge) for nudge in (-_NUDGE, 0, _NUDGE))
        effect = ShapeEffect(*map(choice.under, nudged))
        return effect.of_criterion()

    with np.errstate(all="ignore"):
        climb(slopes, log(family.parameter - origin), low, high, longest)
    assert choice and effect
    return problem, choice, effect
