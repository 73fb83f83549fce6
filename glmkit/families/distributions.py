"""The built-in families."""

from dataclasses import replace
from functools import partial
from math import inf, isfinite, log, pi
from numbers import Real
from typing import NoReturn

import numpy as np
from scipy.special import betaln, gammaln, xlog1py, xlogy

from glmkit.arrays import Floats
from glmkit.errors import OptionError
from glmkit.families import draws, links
from glmkit.families.family import Family, QuickTerms, RowTerms
from glmkit.families.tweedie_density import GREATEST_POWER, LEAST_POWER, log_height

POSITIVE = (0.0, inf)


def _log(y: Floats) -> Floats:
    """A logarithm for products with y itself, which are zero at zero. Faster than xlogy."""
    return np.log(y + 1e-300)


def _sum_of_logs(values: Floats) -> float:
    """By one logarithm for each product of eight."""
    odd = len(values) % 8
    return np.log(values[odd:].reshape(8, -1).prod(axis=0)).sum() + np.log(values[:odd].prod())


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
        odds = np.exp(eta)
        total = odds + 1
        if weights is None:
            half = _sum_of_logs(total) - y.dot(eta)
        else:
            half = weights.dot(np.log(total) - y * eta)
        mu = np.divide(odds, total, out=odds)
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
        mu = np.exp(eta)
        half = mu.sum() - y.dot(eta) if weights is None else weights.dot(mu - y * eta)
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


class Tweedie(Family):
    """Its `parameter` is the power, or None until that is estimated.

    Weights are precisions, such as exposures: a row's dispersion is the family's over its weight.
    """

    @property
    def r_call(self) -> str:
        return super().r_call.replace("Tweedie", "tweedie")

    def terms(self, y: Floats, eta: Floats) -> RowTerms:
        power = self.parameter
        is_plain = self.link is links.LOG and self.within_floats(eta) is eta
        if not is_plain or not power or power in (1, 2):
            return super().terms(y, eta)
        ratio, weight = y * np.exp(-eta), np.exp((2 - power) * eta)
        return RowTerms(weight * _deviance_from_one(power, ratio), weight * (ratio - 1), weight)

    def saturated_loglik(
        self, y: Floats, weights: Floats, trials: Floats, dispersion: float
    ) -> Floats:
        if not self.parameter:
            return GAUSSIAN.saturated_loglik(y, weights, trials, dispersion)
        return _tweedie_log_density(self.parameter, y, y, dispersion / weights)

    def likelihood_dispersion(self, deviance: float, rows: int, total_weight: float) -> float:
        return deviance / rows


class QuasiGamma(Family):
    """The variance mu^2, for a response that may be zero.

    A zero has no deviance, since its quasi-likelihood rises for ever as its mean falls. R's stands
    in: 2 (log mu - 1), but no less than zero.
    """

    clips_zeros = True

    def terms(self, y: Floats, eta: Floats) -> RowTerms:
        terms = super().terms(y, eta)
        return terms._replace(deviance=np.maximum(terms.deviance, 0))

    def clipped(self, y: Floats, eta: Floats) -> Floats:
        log_mu = eta if self.link.power == 0 else np.log(self.link.inverse(eta))
        return np.where(y == 0, np.minimum(2 * (log_mu - 1), 0), 0)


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


def _zeros_to(value: float, y: Floats) -> Floats:
    return np.where(y == 0, value, y)


def _off_the_ends(y: Floats) -> Floats:
    return y.clip(0.001, 0.999)


def _power(power: float, mu: Floats) -> Floats:
    return mu**power


def _cube(mu: Floats) -> Floats:
    return mu * mu * mu


def _gamma_deviance(y: Floats, mu: Floats) -> Floats:
    return 2 * ((y - mu) / mu - np.log(y / mu))


def _quasi_gamma_deviance(y: Floats, mu: Floats) -> Floats:
    return np.maximum(2 * ((y - mu) / mu - np.log(_zeros_to(1, y) / mu)), 0)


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


def _tweedie_deviance(power: float, y: Floats, mu: Floats) -> Floats:
    return mu ** (2 - power) * _deviance_from_one(power, y / mu)


def _deviance_from_one(power: float, y: Floats) -> Floats:
    """The Tweedie's, at a mean of 1. In the usual form, terms of 1 / (2 - power) cancel."""
    is_zero = y == 0  # whose logarithm is slow
    curve = np.expm1((2 - power) * np.log(y + is_zero)) - is_zero
    return 2 / (power - 1) * (y - 1 - curve / (2 - power))


def _tweedie_log_density(power: float, y: Floats, mu: Floats, dispersion: Floats | float) -> Floats:
    deviance = _gamma_deviance(y, mu) if power == 2 else _tweedie_deviance(power, y, mu)
    densities, logs = np.where(y == mu, 0, -deviance / (2 * dispersion)), np.log(y[y > 0])
    precisions = (2 - power) * logs - np.log(np.broadcast_to(dispersion, y.shape)[y > 0])
    densities[y > 0] += log_height(power, precisions)[0] - logs
    return densities


def _without_power(*_: Floats) -> NoReturn:
    raise OptionError(
        "Only glm and gam estimate a Tweedie power. Give this model one, as in tweedie(1.5), or "
        "pass it the family of a glm's fit."
    )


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

_FROM_TENTH = partial(_zeros_to, 0.1)
# By R's name for the variance, with the first means of R's `quasi`.
QUASI_BASES = {
    "constant": GAUSSIAN,
    "mu(1-mu)": replace(BINOMIAL, start=_off_the_ends),
    "mu": replace(POISSON, start=_FROM_TENTH),
    "mu^2": QuasiGamma(
        "Gamma",
        links.INVERSE,
        np.square,
        _quasi_gamma_deviance,
        POSITIVE,
        closed=True,
        start=_FROM_TENTH,
        variance_power=2,
    ),
    "mu^3": INVERSE_GAUSSIAN,
}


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
        start=partial(_zeros_to, 1 / 6),
        parameter=float(theta),
        sampler=partial(draws.negative_binomial, theta),
    )


def tweedie(power: float | None = None) -> Family:
    """Variance mu^power, with the log link. Between 1 and 2 it fits amounts that may be zero.

    With no power, `glm` estimates it by maximum likelihood.

    >>> import glmkit as gk
    >>> gk.families.tweedie(1.5)
    <family Tweedie, link log>
    >>> round(gk.glm("Ozone ~ Temp", gk.dataset("airquality"), gk.families.tweedie()).power, 2)
    1.69
    """
    if power is None:
        return Tweedie("Tweedie", links.LOG, _without_power, _without_power, POSITIVE, closed=True)
    if not (isinstance(power, Real) and isfinite(power) and (power == 0 or power >= 1)):
        raise OptionError(f"The Tweedie power must be 0, or 1 or more, not {power!r}.")
    limits = {0.0: _squared_error, 1.0: _poisson_deviance, 2.0: _gamma_deviance}
    samplers = {f.variance_power: f.sampler for f in (GAUSSIAN, POISSON, GAMMA, INVERSE_GAUSSIAN)}
    density = partial(_tweedie_log_density, power) if power else _normal_log_density
    return Tweedie(
        "Tweedie",
        links.LOG,
        partial(_power, power),
        limits.get(power, partial(_tweedie_deviance, power)),
        means=POSITIVE if power else (-inf, inf),
        closed=power < 2,
        log_density=density if power == 0 or LEAST_POWER <= power <= GREATEST_POWER else None,
        start=_FROM_TENTH,
        parameter=float(power),
        variance_power=float(power),
        sampler=partial(draws.compound_poisson, power) if 1 < power < 2 else samplers.get(power),
    )
