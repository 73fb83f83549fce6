"""Link functions: how the linear predictor eta gives the mean mu."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, pi, sqrt
from typing import NamedTuple

import numpy as np
from scipy import special

from glmkit.arrays import Floats

Function = Callable[[Floats], Floats]

# exp(-345) squared is still a normal float, so a variance of mu^2 does not vanish.
_LEAST_LOG_MEAN = -345.0


class Tails(NamedTuple):
    """What the binomial likelihood needs of a probability p, free of underflow and of 1 - p."""

    log_p: Floats
    log_q: Floats  # log(1 - p)
    slope_over_p: Floats
    slope_over_q: Floats


@dataclass(frozen=True, repr=False)
class Link:
    """A link function, its inverse, and the derivative of the inverse (R's `mu.eta`).

    `means` is the open range of the inverse. `tails` is optional: it keeps a binomial fit
    exact where the probability rounds to 0 or 1. `power` is optional too: it says that the link is
    mu ** power, or the logarithm for zero, which gives the likelihood's curvature in closed form.

    >>> import numpy as np, glmkit as gk
    >>> cube_root = gk.families.Link("cbrt", np.cbrt, lambda eta: eta**3, lambda eta: 3 * eta**2)
    >>> fit = gk.glm("Volume ~ Girth", gk.dataset("trees"), family="Gamma", link=cube_root)
    >>> fit.converged
    True
    """

    name: str
    link: Function
    inverse: Function
    derivative: Function
    means: tuple[float, float] = (-inf, inf)
    tails: Callable[[Floats], Tails] | None = None
    power: float | None = None

    def __repr__(self) -> str:
        return f"<link {self.name}>"

    def probabilities(self, eta: Floats) -> Tails:
        """The inverse link read as a probability."""
        if self.tails:
            return self.tails(eta)
        p, slope = np.clip(self.inverse(eta), 1e-300, 1 - 2**-53), self.derivative(eta)
        return Tails(np.log(p), np.log1p(-p), slope / p, slope / (1 - p))


def _mirrored(eta: Floats, small: Floats, log_small: Floats, hazard: Floats) -> Tails:
    """A symmetric link's tails from its lesser tail and the slope over that tail."""
    log_large, other = np.log1p(-small), hazard * small / (1 - small)
    below = eta < 0
    log_sides = np.where(below, log_small, log_large), np.where(below, log_large, log_small)
    return Tails(*log_sides, np.where(below, hazard, other), np.where(below, other, hazard))


def _same(values: Floats) -> Floats:
    return values


def _exp(eta: Floats) -> Floats:
    return np.exp(np.maximum(eta, _LEAST_LOG_MEAN))


def _log_tails(eta: Floats) -> Tails:
    q = -np.expm1(eta)
    return Tails(eta, np.log(q), np.ones_like(eta), np.exp(eta) / q)


def _logistic(eta: Floats) -> Floats:
    # np.exp is several times faster than scipy's expit.
    return 1 / (1 + np.exp(np.minimum(-eta, 700.0)))


def _logistic_density(eta: Floats) -> Floats:
    odds = np.exp(-np.abs(eta))
    return odds / (1 + odds) ** 2


def _normal_density(eta: Floats) -> Floats:
    return np.exp(-0.5 * eta * eta) / sqrt(2 * pi)


def _probit_tails(eta: Floats) -> Tails:
    scaled, exponent = 0.5 * special.erfcx(np.abs(eta) * sqrt(0.5)), -0.5 * eta * eta
    hazard = 1 / sqrt(2 * pi) / scaled
    return _mirrored(eta, scaled * np.exp(exponent), np.log(scaled) + exponent, hazard)


def _cauchy_quantile(mu: Floats) -> Floats:
    return np.sign(mu - 0.5) / np.tan(pi * np.minimum(mu, 1 - mu))


def _cauchy(eta: Floats) -> Floats:
    return np.arctan2(1, -eta) / pi


def _cauchy_density(eta: Floats) -> Floats:
    return 1 / (pi * (1 + eta * eta))


def _cauchit_tails(eta: Floats) -> Tails:
    small = _cauchy(-np.abs(eta))
    return _mirrored(eta, small, np.log(small), _cauchy_density(eta) / small)


def _cloglog(mu: Floats) -> Floats:
    return np.log(-np.log1p(-mu))


def _rate(eta: Floats) -> Floats:
    return np.exp(np.clip(eta, _LEAST_LOG_MEAN, -_LEAST_LOG_MEAN))


def _gumbel(eta: Floats) -> Floats:
    return -np.expm1(-_rate(eta))


def _gumbel_density(eta: Floats) -> Floats:
    return np.exp(eta - _rate(eta))


def _cloglog_tails(eta: Floats) -> Tails:
    rate = _rate(eta)
    p, q = -np.expm1(-rate), np.exp(-rate)
    log_p = np.where(q < 0.5, np.log1p(-q), np.log(p) + np.minimum(eta - _LEAST_LOG_MEAN, 0))
    return Tails(log_p, -rate, rate * q / p, rate)


def _reciprocal(values: Floats) -> Floats:
    return 1 / values


def _reciprocal_slope(eta: Floats) -> Floats:
    return -1 / (eta * eta)


def _twice(eta: Floats) -> Floats:
    return 2 * eta


def _reciprocal_square(mu: Floats) -> Floats:
    return 1 / (mu * mu)


def _reciprocal_root(eta: Floats) -> Floats:
    return 1 / np.sqrt(eta)


def _reciprocal_root_slope(eta: Floats) -> Floats:
    return -0.5 / (eta * np.sqrt(eta))


IDENTITY = Link("identity", _same, _same, np.ones_like, power=1)
LOG = Link("log", np.log, _exp, _exp, (0, inf), _log_tails, power=0)
LOGIT = Link("logit", special.logit, _logistic, _logistic_density, (0, 1))
PROBIT = Link("probit", special.ndtri, special.ndtr, _normal_density, (0, 1), _probit_tails)
CAUCHIT = Link("cauchit", _cauchy_quantile, _cauchy, _cauchy_density, (0, 1), _cauchit_tails)
CLOGLOG = Link("cloglog", _cloglog, _gumbel, _gumbel_density, (0, 1), _cloglog_tails)
INVERSE = Link("inverse", _reciprocal, _reciprocal, _reciprocal_slope, power=-1)
SQRT = Link("sqrt", np.sqrt, np.square, _twice, (0, inf), power=0.5)
INVERSE_SQUARE = Link(
    "1/mu^2", _reciprocal_square, _reciprocal_root, _reciprocal_root_slope, (0, inf), power=-2
)
