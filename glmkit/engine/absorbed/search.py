"""From a valid start to the nearest peak of the likelihood."""

from functools import partial
from math import inf
from typing import cast

import numpy as np

from glmkit.arrays import Floats, least
from glmkit.engine.absorbed.likelihood import Likelihood
from glmkit.engine.irls import LastStep, Optimum, irls
from glmkit.engine.line_search import bracket
from glmkit.engine.objective import Evaluation, Objective
from glmkit.engine.problem import Barrier
from glmkit.errors import NoValidMeansError
from glmkit.sources.source import extent

_ITERATIONS, _ITERATIONS_NOT_CONCAVE = 100, 500
_STILL = 1e-4  # a Newton step that moves no mean by more leaves an error of its square
_BARRIERS = 10.0 ** -np.arange(1, 12)  # in units of the dispersion
_CLEAR = 1e-4  # of the boundary, as a share of the typical row's gap


def valid_start(likelihood: Likelihood) -> Evaluation:
    """The fit to the first guess, or to a constant if that is better or the other is not valid."""
    rows, family = likelihood.rows, likelihood.family
    offset = np.zeros(len(rows.y)) if rows.offset is None else rows.offset
    (low, high), (lowest, highest) = family.eta_range, extent(offset)
    level = likelihood.scales.eta - offset.mean()
    if family.bounded and (low >= level + lowest or level + highest >= high):
        margin = min(_typical_gap(likelihood), (high - low - highest + lowest) / 2)
        level = low - lowest + margin if low > -inf else high - highest - margin
    has_intercept = any(factor.intercept for factor in rows.absorption.factors)

    def nearest(eta: Floats) -> Floats:
        return eta - likelihood.within.regress(eta - offset, tolerance=0.1)[1]

    constant = level + offset if has_intercept else nearest(level + offset)
    points = map(likelihood.evaluate, [nearest(likelihood.guess), constant])
    point = min(points, key=lambda point: point.objective)
    if point.objective == inf:
        low, high = family.mean_range
        raise NoValidMeansError(
            f"No effects were found that keep every mean of this {family.name} model between "
            f"{low:g} and {high:g} under the {family.link.name} link. Change the link."
        )
    return point


def descend(likelihood: Likelihood, point: Evaluation, fall: float) -> Optimum:
    """Until the means are still, or the deviance falls by under `fall` dispersions as they move."""
    if not likelihood.family.has_attainable_bound:
        return _newton(likelihood, point, partial(_is_last, likelihood, fall))
    eta, iterations, width = point.coef, 0, _typical_gap(likelihood)
    # The optimum is followed as a barrier fades, since plain steps would jam against the boundary.
    for strength in likelihood.scales.unit(point) * _BARRIERS:
        likelihood.barrier = Barrier(strength, width)
        stage = _newton(likelihood, likelihood.evaluate(eta), partial(_is_centred, strength))
        eta, iterations = stage.weights_at, iterations + stage.iterations
        clearance = min(least(np.abs(gap)) for gap in likelihood.gaps(eta)) / width
        if clearance < 1e-12 or not stage.converged:
            break
    likelihood.barrier = None
    if clearance < _CLEAR:
        return stage._replace(coef=eta, iterations=iterations, on_boundary=True)
    stage = _newton(likelihood, likelihood.evaluate(eta), partial(_is_last, likelihood, fall))
    return stage._replace(iterations=iterations + stage.iterations)


def is_settled(likelihood: Likelihood, optimum: Optimum) -> bool:
    return optimum.converged and (
        optimum.on_boundary or not likelihood.scales.is_moving(optimum.step)
    )


def _newton(likelihood: Likelihood, point: Evaluation, is_last: LastStep) -> Optimum:
    search = partial(_short_of_boundary, likelihood)
    limit = _ITERATIONS if likelihood.family.concave else _ITERATIONS_NOT_CONCAVE
    optimum = irls(cast(Objective, likelihood), point, limit, is_last, search)
    # The last step is not checked by a pass, so it is taken only if it is small.
    is_safe = not likelihood.scales.is_moving(optimum.step) and likelihood.is_valid(optimum.coef)
    return optimum if is_safe else optimum._replace(coef=optimum.weights_at)


def _is_last(
    likelihood: Likelihood, fall: float, point: Evaluation, step: Floats, decrement: float
) -> bool:
    scales = likelihood.scales
    movement, falls = scales.movement(step), decrement / scales.unit(point)
    if movement < _STILL:
        # Where a row's curvature is negative it is replaced, and the steps shrink only linearly.
        return falls < (1e-4 if likelihood.family.concave else 1e-14) or movement < _STILL**2
    return falls < (fall if movement > 0.1 else 1e-14)


def _is_centred(strength: float, point: Evaluation, step: Floats, decrement: float) -> bool:
    return decrement < 0.3 * strength


def _short_of_boundary(
    likelihood: Likelihood, problem: Objective, point: Evaluation, step: Floats, decrement: float
) -> Evaluation | None:
    return bracket(problem, point, step, decrement, reach(likelihood, point.coef, step, 0.9))


def reach(likelihood: Likelihood, eta: Floats, step: Floats, share: float) -> float:
    """How much of a step closes at most this share of any row's gap to an end of eta's range."""
    rate = max((-least(step / gap) for gap in likelihood.gaps(eta)), default=0.0)
    return share / max(rate, share)


def _typical_gap(likelihood: Likelihood) -> float:
    return min(abs(likelihood.scales.eta - end) for end in likelihood.family.eta_range)
