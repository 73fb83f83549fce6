"""The Poisson and negative binomial log-probabilities, with two derivatives."""

from collections.abc import Callable
from math import inf, log, pi
from typing import NamedTuple

import numpy as np
from scipy import special

from glmkit.arrays import Floats, greatest
from glmkit.models.negative_binomial.theta import digamma_less_log

WIDEST = 300.0  # a linear predictor whose exponential can be squared


class Derivatives(NamedTuple):
    """Of each row's log-probability, in the linear predictors. The last axis is the rows."""

    value: Floats
    scores: Floats  # (predictors, rows)
    weights: Callable[[], Floats]  # minus the second derivatives, as (predictors, predictors, rows)


def logistic(x: Floats) -> tuple[Floats, Floats, Floats]:
    """log(1 + e^x), the probability with these log odds, and its complement, all to full digits."""
    odds = np.exp(-np.abs(x))
    likely, is_high = 1 / (1 + odds), x > 0
    unlikely = odds * likely
    shares = np.where(is_high, likely, unlikely), np.where(is_high, unlikely, likely)
    return np.maximum(x, 0) + np.log1p(odds), *shares


def count_derivatives(y: Floats | float, eta: Floats, theta: float) -> Derivatives:
    """In the log of the mean and then, unless theta is infinite, in the log of theta."""
    if theta == inf:
        eta = np.minimum(eta, WIDEST)
        mu = np.exp(eta)
        value = y * eta - mu - _by_count(_log_factorial, y)
        return Derivatives(value, (y - mu)[None], lambda: mu[None, None])
    growth, p, q = logistic(eta - log(theta))
    ways, slope, bend = _by_count(lambda counts: _log_ways(counts, theta), y)
    total, at_zero = y + theta, theta * (p - growth)
    scores = np.array([y * q - theta * p, slope + at_zero + y * p])

    def weights() -> Floats:
        spread = total * p * q
        mixed = theta * p - spread
        return np.array([[spread, mixed], [mixed, -(bend + at_zero + mixed)]])

    return Derivatives(ways + y * eta - total * growth, scores, weights)


def log_probabilities(counts: Floats, eta: Floats, theta: float) -> Floats:
    """As (counts, rows)."""
    at_zero = count_derivatives(0.0, eta, theta).value
    if theta == inf:
        return np.outer(counts, eta) + at_zero - _log_factorial(counts)[:, None]
    return np.outer(counts, eta + at_zero / theta) + at_zero + _log_ways(counts, theta)[0, :, None]


def upper_tail(counts: Floats | float, mu: Floats, theta: float) -> Floats:
    """The probability of more than so many."""
    if theta == inf:
        return special.pdtrc(counts, mu)
    return special.betainc(counts + 1, theta, mu / (mu + theta))


def positive_draws(mu: Floats, theta: float, rng: np.random.Generator) -> Floats:
    """Counts that are not zero: a first event at some time from 0 to 1, and those after it."""
    hazard = -np.log1p(-rng.random(len(mu)) * upper_tail(0, mu, theta))
    if theta == inf:
        return 1.0 + rng.poisson(np.maximum(mu - hazard, 0))
    spent = theta * np.expm1(hazard / theta)
    return 1.0 + rng.poisson(rng.gamma(theta + 1, np.maximum(mu - spent, 0) / (theta + spent)))


def _by_count(function: Callable[[Floats], Floats], y: Floats | float) -> Floats:
    """A function of whole numbers, read from a table where that is shorter than the rows."""
    y = np.atleast_1d(y)
    if (most := greatest(y, inf)) >= len(y):
        return function(y)
    return function(np.arange(most + 1)).take(y.astype(np.intp), axis=-1, mode="clip")


def _log_factorial(y: Floats) -> Floats:
    return special.gammaln(y + 1)


def _log_ways(y: Floats, theta: float) -> Floats:
    """log(gamma(y + theta) / (gamma(theta) theta^y y!)), and two derivatives in log theta.

    Stirling's series is taken out of each gamma function, since a huge theta would swamp them.
    """
    both, growth = np.append(y + theta, theta), np.log1p(y / theta)
    remainders = np.vstack([_stirling_remainder(both), digamma_less_log(both)])
    gaps = remainders[:, :-1] - remainders[:, -1:]
    value = (y + theta - 0.5) * growth - y + gaps[0] - _log_factorial(y)
    slope = theta * (growth + gaps[1]) - y
    return np.array([value, slope, slope + y * y / (y + theta) + theta * theta * gaps[2]])


def _stirling_remainder(x: Floats) -> Floats:
    square = 1 / (x * x)
    series = (1 / 12 - square * (1 / 360 - square / 1260)) / x
    return np.where(
        x < 50, special.gammaln(x) - (x - 0.5) * np.log(x) + x - log(2 * pi) / 2, series
    )
