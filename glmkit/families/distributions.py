"""The normal, binomial, Poisson, gamma, inverse Gaussian and negative binomial families."""

from functools import partial
from math import inf, log, pi
from numbers import Real

import numpy as np
from scipy.special import betaln, gammaln, xlog1py, xlogy

from glmkit.arrays import Floats
from glmkit.errors import OptionError
from glmkit.families import draws, links
from glmkit.families.family import Family, QuickTerms, RowTerms

POSITIVE = (0.0, inf)


def _log(y: Floats) -> Floats:
    """A logarithm for products with y itself, which are zero at zero. Faster than xlogy."""
    return np.log(y + 1e-300)


def log_ratio(first: Floats, second: Floats, difference: Floats) -> Floats:
    """log(first / second), to full precision however near to one or far from it the ratio is."""
    return np.copysign(np.log1p(np.abs(difference) / np.minimum(first, second)), difference)


class Normal(Family):
    """Weights are precisions here, not repeats of a row."""

    canonical_link = "identity"

    def terms(self, y: Floats, eta: Floats) -> RowTerms:
        if not self.canonical:
            return super().terms(y, eta)
        residual = y - eta
        return RowTerms(residual * residual, residual, None)

    def saturated_loglik(
        self, y: Floats, weights: Floats, trials: Floats, dispersion: float
    ) -> Floats:
        return 0.5 * np.log(weights / (2 * pi * dispersion))

    def likelihood_dispersion(self, deviance: float, rows: int, total_weight: float) -> float:
        return deviance / rows


class Binomial(Family):
    """The response is a proportion of trials."""

    canonical_link = "logit"
    concave_links = ("probit", "cloglog", "log", "identity", "sqrt")
    counts_trials = True

    def terms(self, y: Floats, eta: Floats) -> RowTerms:
        rest = 1 - y
        if self.canonical:
            odds = np.exp(np.copysign(eta, -1.0))
            total = odds + 1
            unlikely = odds / total
            # Measured from the nearer of 0 and 1, y - mu keeps its digits in both tails.
            gap = y - ~np.signbit(eta)
            # This is log1p(odds) in half the time: the logarithm, and what the sum rounded away.
            odds -= total - 1
            deviance = np.log(total)
            deviance += odds
            deviance -= gap * eta
            score = np.copysign(unlikely, eta)
            score += gap
            weight = np.divide(unlikely, total, out=total)
        else:
            tails = self.link.probabilities(eta)
            deviance = -(y * tails.log_p + rest * tails.log_q)
            score = y * tails.slope_over_p - rest * tails.slope_over_q
            weight = tails.slope_over_p * tails.slope_over_q
        if y.dot(rest):
            deviance += y * _log(y) + rest * _log(rest)
        deviance *= 2
        return RowTerms(deviance, score, weight)

    def quick_terms(self, y: Floats, eta: Floats, weights: Floats | None) -> QuickTerms | None:
        if not self.canonical:
            return None
        odds = np.exp(eta, dtype=np.float32)
        total = odds + 1
        logs = np.log(total)
        if weights is None:
            half = logs.sum(dtype=float) - y.dot(eta)
        else:
            half = weights.dot(logs - y * eta)
        if half == inf:
            return None
        mu = np.divide(odds, total, out=odds).astype(float)
        return QuickTerms(2 * float(half), y - mu, lambda: mu / total)

    def first_means(self, y: Floats, trials: Floats | None) -> Floats:
        if self.start:
            return self.start(y)
        return (y + 0.5) / 2 if trials is None else (trials * y + 0.5) / (trials + 1)

    def saturated_loglik(
        self, y: Floats, weights: Floats, trials: Floats, dispersion: float
    ) -> Floats:
        if not y @ (1 - y):
            return np.zeros_like(y)
        hits, misses = trials * y, trials * (1 - y)
        ways = -np.log1p(trials) - betaln(hits + 1, misses + 1)
        return weights / trials * (ways + xlogy(hits, y) + xlogy(misses, 1 - y))


class Poisson(Family):
    """Counts. Under the log link the deviance is read from eta, which cannot underflow."""

    canonical_link = "log"

    def terms(self, y: Floats, eta: Floats) -> RowTerms:
        if not self.canonical:
            return super().terms(y, eta)
        mu = np.exp(eta)
        score = y - mu
        deviance = _log(y)
        deviance -= eta
        deviance *= y
        deviance -= score
        deviance *= 2
        return RowTerms(deviance, score, mu)

    def quick_terms(self, y: Floats, eta: Floats, weights: Floats | None) -> QuickTerms | None:
        if not self.canonical:
            return None
        mu = np.exp(eta, dtype=np.float32).astype(float)
        if not 1e-20 < (total := mu.sum()) < inf:
            return None
        half = total - y.dot(eta) if weights is None else weights.dot(mu - y * eta)
        return QuickTerms(2 * float(half), y - mu, lambda: mu)


class NegativeBinomial(Family):
    """As in MASS, tests estimate a dispersion though the likelihood has none."""

    concave_links = ("log",)

    def _growth(self, eta: Floats) -> Floats:
        assert self.parameter
        return 2 - self.parameter / (self.parameter + self.link.inverse(eta))

    @property
    def likelihood_has_dispersion(self) -> bool:
        return False


def _squared_error(y: Floats, mu: Floats) -> Floats:
    return (y - mu) ** 2


def _normal_log_density(y: Floats, mu: Floats, dispersion: float) -> Floats:
    return -0.5 * (log(2 * pi * dispersion) + (y - mu) ** 2 / dispersion)


def _bernoulli_variance(mu: Floats) -> Floats:
    return mu * (1 - mu)


def _binomial_deviance(y: Floats, mu: Floats) -> Floats:
    return 2 * (xlogy(y, y / mu) + xlogy(1 - y, (1 - y) / (1 - mu)))


def _bernoulli_log_density(y: Floats, mu: Floats, dispersion: float) -> Floats:
    return xlogy(y, mu) + xlog1py(1 - y, -mu)


def _poisson_deviance(y: Floats, mu: Floats) -> Floats:
    return 2 * (y * np.log(np.where(y > 0, y / mu, 1)) - (y - mu))


def _poisson_log_density(y: Floats, mu: Floats, dispersion: float) -> Floats:
    return y * _log(mu) - mu - gammaln(y + 1)


def _plus_a_tenth(y: Floats) -> Floats:
    return y + 0.1


def zeros_to(value: float, y: Floats) -> Floats:
    return np.where(y == 0, value, y)


def _cube(mu: Floats) -> Floats:
    return mu * mu * mu


def _gamma_deviance(y: Floats, mu: Floats) -> Floats:
    return 2 * ((y - mu) / mu - np.log(y / mu))


def _gamma_log_density(y: Floats, mu: Floats, dispersion: float) -> Floats:
    shape, ratio = 1 / dispersion, y / mu
    return shape * (np.log(shape * ratio) - ratio) - gammaln(shape) - np.log(y)


def _inverse_gaussian_deviance(y: Floats, mu: Floats) -> Floats:
    return ((y - mu) / mu) ** 2 / y


def _inverse_gaussian_log_density(y: Floats, mu: Floats, dispersion: float) -> Floats:
    spread = _inverse_gaussian_deviance(y, mu) / dispersion
    return -0.5 * (log(2 * pi * dispersion) + 3 * np.log(y) + spread)


def _negative_binomial_variance(theta: float, mu: Floats) -> Floats:
    return mu * (1 + mu / theta)


def _negative_binomial_deviance(theta: float, y: Floats, mu: Floats) -> Floats:
    # In the usual form, two terms of the size of y cancel.
    above, below, gap = y + theta, mu + theta, y - mu
    counted = y * log_ratio((y + 1e-100) * below, mu * above, theta * gap)
    return 2 * (counted - theta * log_ratio(above, below, gap))


def _negative_binomial_log_density(theta: float, y: Floats, mu: Floats, _: float) -> Floats:
    ways = -np.log(theta + y) - betaln(theta, y + 1)
    return ways - theta * np.log1p(mu / theta) - y * np.log1p(theta / (mu + 1e-200))


GAUSSIAN = Normal(
    "gaussian",
    links.IDENTITY,
    np.ones_like,
    _squared_error,
    log_density=_normal_log_density,
    variance_power=0,
    sampler=draws.normal,
)
BINOMIAL = Binomial(
    "binomial",
    links.LOGIT,
    _bernoulli_variance,
    _binomial_deviance,
    means=(0.0, 1.0),
    closed=True,
    dispersion=1.0,
    log_density=_bernoulli_log_density,
    sampler=draws.binomial,
)
POISSON = Poisson(
    "poisson",
    links.LOG,
    np.positive,
    _poisson_deviance,
    means=POSITIVE,
    closed=True,
    dispersion=1.0,
    log_density=_poisson_log_density,
    start=_plus_a_tenth,
    variance_power=1,
    sampler=draws.poisson,
)
GAMMA = Family(
    "Gamma",
    links.INVERSE,
    np.square,
    _gamma_deviance,
    POSITIVE,
    log_density=_gamma_log_density,
    variance_power=2,
    sampler=draws.gamma,
)
INVERSE_GAUSSIAN = Family(
    "inverse.gaussian",
    links.INVERSE_SQUARE,
    _cube,
    _inverse_gaussian_deviance,
    means=POSITIVE,
    log_density=_inverse_gaussian_log_density,
    variance_power=3,
    sampler=draws.inverse_gaussian,
)


def negative_binomial(theta: float) -> Family:
    """Counts with variance mu + mu^2 / theta, for a known theta. `glm_nb` estimates theta.

    >>> import glmkit as gk
    >>> gk.families.negative_binomial(2)
    <family Negative Binomial(2), link log>
    """
    if not (isinstance(theta, Real) and 0 < theta < inf):
        raise OptionError(f"theta must be a positive number, not {theta!r}.")
    return NegativeBinomial(
        f"Negative Binomial({round(theta, 4):.15g})",
        links.LOG,
        partial(_negative_binomial_variance, theta),
        partial(_negative_binomial_deviance, theta),
        means=POSITIVE,
        closed=True,
        log_density=partial(_negative_binomial_log_density, theta),
        start=partial(zeros_to, 1 / 6),
        parameter=float(theta),
        sampler=partial(draws.negative_binomial, theta),
    )
