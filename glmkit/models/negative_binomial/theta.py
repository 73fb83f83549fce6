"""The negative binomial's theta, estimated in turn with the coefficients as in MASS."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from math import exp, inf, log, nan
from typing import Self

import numpy as np
from scipy import special

from glmkit.arrays import Floats
from glmkit.engine.estimate import Estimate, estimate
from glmkit.engine.problem import Problem, RowLikelihood
from glmkit.families.distributions import POISSON, log_ratio, negative_binomial
from glmkit.families.family import Family
from glmkit.families.links import Link
from glmkit.families.registry import get_family
from glmkit.immutable import immutable
from glmkit.models.generalised.likelihood import GlmLikelihood
from glmkit.progress import progress
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block

_ROUNDS = 100
_POISSON = 1e7  # theta over the largest count, from which the extra variance is as good as none
_SETTLED = 1e-5  # a change in log theta that ends the rounds
_SERIES_FROM = 50.0

# Of a block, its means, and the logs of the factors by which means past a float's range were cut.
_Sums = Callable[[Block, Floats, Floats], tuple[float, float]]


@immutable
class ThetaLikelihood(GlmLikelihood):
    """Maximised over theta too. Refits hold theta, unless every parameter is to be estimated."""

    theta_error: float = nan

    @property
    def theta(self) -> float:
        return self.family.parameter or inf

    @property
    def distribution(self) -> str:
        return f"negative binomial (theta estimated, {self.family.link.name} link)"

    @property
    def parameters(self) -> int:
        return self.rank + 1

    def refitted(self, data: ModelData, columns: Iterable[int]) -> Self:
        return fit_theta(data, self.problem_on(data, columns))  # type: ignore[return-value]


def family_at(theta: float, link: str | Link) -> Family:
    """The family whose only dispersion is theta; infinity gives the Poisson."""
    family = POISSON if theta == inf else replace(negative_binomial(theta), dispersion=1.0)
    return get_family(family, link)


def fit_theta(data: ModelData, problem: Problem) -> ThetaLikelihood:
    """The joint optimum, for a problem of any count family with the wanted link and columns."""
    link, totals = problem.family.link, problem.source.totals
    with np.errstate(all="ignore"):
        poisson = estimate(problem.varied(family=family_at(inf, link)))
        limit = ThetaLikelihood.of(data, poisson)
        if not totals.sum_y:
            return limit
        squares, excess = _sums(poisson, _moments)
        if excess > 0:
            return _alternate(data, poisson, squares / excess) or limit
        # The Poisson is a local optimum, but one that bends to an outlier may not be the best.
        other = _alternate(data, _refit(poisson, 1.0), 1.0)
        return other if other and other.loglik > limit.loglik + 1e-8 else limit


def _alternate(data: ModelData, fitted: Estimate, theta: float) -> ThetaLikelihood | None:
    """None if theta grows without bound."""
    for _ in progress(range(_ROUNDS), "theta"):
        theta, error = _best_theta(fitted, theta)
        if theta == inf:
            return None
        is_settled = abs(log(theta / (fitted.problem.family.parameter or 1e-300))) < _SETTLED
        fitted = _refit(fitted, theta)
        if is_settled and not fitted.problem.family.concave:
            # One search for a higher peak is enough, unless it finds one.
            nearest, fitted = fitted, _refit(fitted, theta, is_local=False)
            is_settled = fitted.objective > nearest.objective - 1e-4
        if is_settled:
            return replace(ThetaLikelihood.of(data, fitted), theta_error=error)
    return replace(ThetaLikelihood.of(data, replace(fitted, converged=False)), theta_error=error)


def _refit(fitted: Estimate, theta: float, is_local: bool = True) -> Estimate:
    problem = fitted.problem.varied(family=family_at(theta, fitted.problem.family.link))
    refit = estimate(replace(problem, is_local=is_local), None if fitted.recession else fitted.coef)
    return replace(refit, problem=replace(refit.problem, is_local=False), aliasing=fitted.aliasing)


def _best_theta(fitted: Estimate, theta: float) -> tuple[float, float]:
    """Theta at these means, and its standard error: Newton's method on log theta, bracketed."""
    ceiling = log(_POISSON * max(fitted.problem.source.totals.y_range[1], 1))
    at, low, high = min(log(theta), ceiling), -inf, inf
    for _ in range(_ROUNDS):
        theta = exp(at)
        score, information = _sums(fitted, partial(_slopes, theta))
        low, high = (at, high) if score > 0 else (low, at)
        curvature = theta * information - score
        step = float(np.clip(score / curvature if curvature > 0 else np.sign(score) * 2, -2, 2))
        # Newton's error is the square of its step.
        if not abs(step) > 1e-4:
            break
        at = at + step if low < at + step < high else (low + high) / 2
        if at > ceiling:
            return inf, nan
    return theta * exp(step), information**-0.5 if information > 0 else nan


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
    y, weights = block.y, block.weighted(np.ones(len(block.y)))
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
