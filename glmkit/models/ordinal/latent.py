"""The noise in the latent variable, and the chance that it falls between two limits."""

from abc import ABC, abstractmethod
from math import inf
from typing import ClassVar, NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.families.links import CAUCHIT, CLOGLOG, LOGIT, PROBIT, Link, Tails
from glmkit.immutable import immutable

OPEN = 1e50  # stands for an infinite limit, which would give NaN
_WIDEST = 300.0  # a value whose exponential can be squared
_SMALL = 1e-4  # below this, a difference of two probabilities has lost too many digits


class Interval(NamedTuple):
    """Limits, and what is given for each, are (2, rows): the lower and then the upper."""

    log_p: Floats
    ratios: Floats  # the density at each limit, over the probability


@immutable
class Latent(ABC):
    """A distribution, by the link that is its quantile function."""

    link: Link

    is_concave: ClassVar[bool] = True  # as the density's logarithm is, so is the likelihood
    reach: ClassVar[float] = inf  # how far into the upper tail a search may start

    @abstractmethod
    def log_slope(self, x: Floats) -> Floats:
        """The derivative of the density's logarithm."""

    def distribution(self, x: Floats) -> tuple[Floats, Floats]:
        """The distribution function and the density."""
        return self.link.inverse(x), self.link.derivative(x)

    def tails(self, x: Floats) -> Tails:
        return self.link.probabilities(x)

    def between(self, limits: Floats) -> Interval:
        """NaN where the limits are out of order."""
        below, densities = self.distribution(limits)
        chances = below[1] - below[0]
        log_p, ratios = np.log(chances), densities / chances
        if (rare := chances < _SMALL).any():
            log_p[rare], ratios[:, rare] = self._in_logarithms(limits[:, rare])
        return Interval(log_p, ratios)

    def _in_logarithms(self, limits: Floats) -> Interval:
        """F(u) - F(l) is F(u) (1 - F(l)) (1 - r), where r is the odds at l over those at u."""
        log_p, log_q, over_p, over_q = self.tails(limits)
        log_r = (log_p[0] - log_q[0]) - (log_p[1] - log_q[1])
        rest = -np.expm1(log_r)
        ratios = np.array([over_q[0], over_p[1]]) + (over_p + over_q) * (np.exp(log_r) / rest)
        return Interval(log_p[1] + log_q[0] + np.log(rest), ratios)

    def curvatures(self, limits: Floats, ratios: Floats) -> Floats:
        """Three weights for each row: of a move in either limit, and in the gap between them.

        The second derivative of -log_p is the sum of the squared moves under these weights.
        """
        (lower, upper), slopes = ratios, self.log_slope(limits)
        shift = upper - lower
        weights = np.array(
            [lower * (slopes[0] - shift), upper * (shift - slopes[1]), lower * upper]
        )
        return np.maximum(weights, 0, out=weights) if self.is_concave else weights

    def of_classes(self, cuts: Floats) -> Interval:
        """With an axis for the classes, from each threshold less the linear predictor."""
        ends = np.full((1, cuts.shape[1]), OPEN)
        limits = np.array([np.vstack([-ends, cuts]), np.vstack([cuts, ends])])
        return self.between(limits)


class _Logistic(Latent):
    def log_slope(self, x: Floats) -> Floats:
        return 1 - 2 * self.distribution(x)[0]

    def distribution(self, x: Floats) -> tuple[Floats, Floats]:
        odds = np.exp(-x.clip(-_WIDEST, _WIDEST))
        below = 1 / (1 + odds)
        return below, odds * below * below

    def tails(self, x: Floats) -> Tails:
        log_p, log_q = -np.logaddexp(0, -x), -np.logaddexp(0, x)
        return Tails(log_p, log_q, np.exp(log_q), np.exp(log_p))


class _Normal(Latent):
    def log_slope(self, x: Floats) -> Floats:
        return -x


class _Gumbel(Latent):
    reach = 3.0  # the loss there is an exponential, which Newton's steps descend slowly

    def log_slope(self, x: Floats) -> Floats:
        return 1 - np.exp(np.minimum(x, _WIDEST))


class _Cauchy(Latent):
    is_concave = False

    def log_slope(self, x: Floats) -> Floats:
        return -2 * x / (1 + x * x)


LATENTS = {
    latent.link.name: latent
    for latent in (_Logistic(LOGIT), _Normal(PROBIT), _Gumbel(CLOGLOG), _Cauchy(CAUCHIT))
}
