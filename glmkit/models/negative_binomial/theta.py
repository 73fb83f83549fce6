"""The negative binomial's theta, estimated in turn with the coefficients as in MASS."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import exp, inf, log, nan
from typing import Self

import numpy as np
from scipy import special

from glmkit.arrays import Floats
from glmkit.engine.climb import climb
from glmkit.engine.estimate import Estimate, estimate
from glmkit.engine.problem import Problem, RowLikelihood
from glmkit.families.distributions import POISSON, log_ratio, negative_binomial
from glmkit.families.family import Family
from glmkit.families.links import Link
from glmkit.families.registry import get_family
from glmkit.models.generalised.shape import ShapeLikelihood
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block

_POISSON = 1e7  # theta over the largest count, from which the extra variance is as good as none
_SERIES_FROM = 50.0

# Of a block, its means, and the logs of the factors by which means past a float's range were cut.
_Sums = Callable[[Block, Floats, Floats], tuple[float, float]]


class ThetaLikelihood(ShapeLikelihood):
    shape_name, family_name = "theta", "negative binomial"

    @property
    def theta(self) -> float:
        return self.family.parameter or inf

    @staticmethod
    def family_at(shape: float, link: str | Link) -> Family:
        """The family whose only dispersion is theta; infinity gives the Poisson."""
        family = POISSON if shape == inf else replace(negative_binomial(shape), dispersion=1.0)
        return get_family(family, link)

    @classmethod
    def maximised(cls, data: ModelData, problem: Problem) -> Self:
        link, totals = problem.family.link, problem.source.totals
        with np.errstate(all="ignore"):
            poisson = estimate(problem.varied(family=cls.family_at(inf, link)))
            limit = cls.of(data, poisson)
            if not totals.sum_y:
                return limit
            squares, excess = _sums(poisson, _moments)
            if excess > 0:
                return cls.alternated(data, poisson, squares / excess, _best_theta) or limit
            # The Poisson is a local optimum, but one that bends to an outlier may not be the best.
            other = cls.alternated(data, cls.held_at(1.0, poisson), 1.0, _best_theta)
            return other if other and other.loglik > limit.loglik + 1e-8 else limit


def _best_theta(fitted: Estimate, theta: float) -> tuple[float, float]:
    """Theta at these means, and its standard error."""

    def slopes(log_theta: float) -> tuple[float, float]:
        theta = exp(log_theta)
        score, information = _sums(fitted, partial(_slopes, theta))
        return theta * score, theta * (theta * information - score)

    ceiling = log(_POISSON * max(fitted.problem.source.totals.y_range[1], 1))
    at, curvature = climb(slopes, log(theta), ceiling=ceiling)
    if at == ceiling:
        return inf, nan
    return exp(at), exp(at) * curvature**-0.5 if curvature > 0 else nan


def _sums(fitted: Estimate, function: _Sums) -> tuple[float, float]:
    rowwise = fitted.problem.rowwise
    stored = rowwise.layout.expand(fitted.coef)
    return fitted.problem.source.reduce(partial(_at_means, function, rowwise, stored))


def _at_means(
    function: _Sums, rowwise: RowLikelihood, stored: Floats, block: Block
) -> tuple[float, float]:
    eta = rowwise.eta(stored, block)
    held = rowwise.family.within_floats(eta)
    return function(block, rowwise.family.link.inverse(held), np.maximum(eta - held, 0))


def _moments(block: Block, mu: Floats, _: Floats) -> tuple[float, float]:
    """Their ratio estimates theta. The second is the score for 1 / theta at the Poisson."""
    return block.total(mu * mu), block.total((block.y - mu) ** 2 - block.y)


def _slopes(theta: float, block: Block, mu: Floats, cut: Floats) -> tuple[float, float]:
    """The score and information for theta, in a form that keeps its digits when theta is huge."""
    y, weights = block.y, block.prior_weights()
    ratio = (y - mu) / (theta + mu)
    score = block.total(log_ratio(theta + y, theta + mu, y - mu) - cut - ratio)
    curvature = block.total(ratio * ratio / (theta + y))
    if y.max(initial=0) < len(y) and ((whole := y.astype(np.intp)) == y).all():
        weights = np.bincount(whole, weights).astype(float)
        y = np.arange(len(weights), dtype=float)
    gaps = digamma_less_log(theta + y) - digamma_less_log(np.array([theta]))
    first, second = gaps @ weights
    return score + float(first), -curvature - float(second)


def digamma_less_log(x: Floats) -> Floats:
    """digamma(x) - log(x), and its derivative."""
    r = 1 / x
    s = r * r
    value = -r / 2 - s * (1 / 12 - s * (1 / 120 - s / 252))
    slope = s / 2 + s * r * (1 / 6 - s * (1 / 30 - s / 42))
    near = x < _SERIES_FROM
    value[near] = special.digamma(x[near]) - np.log(x[near])
    slope[near] = special.zeta(2, x[near]) - r[near]
    return np.array([value, slope])
