"""The Tweedie density, which has no closed form.

A density is its value at mu = y, times exp(-deviance / (2 dispersion)). And y times that value
depends only on the power and on one precision, y^(2 - power) / dispersion, because a change of
unit leaves a Tweedie variable Tweedie. That function of the precision is what is computed here.
"""

from collections.abc import Callable
from functools import partial
from math import log, log1p, pi

import numpy as np
from scipy import special

from glmkit.arrays import Floats

# Nearer to one, the density is a comb of spikes and the dispersion has no clear optimum.
LEAST_POWER, GREATEST_POWER = 1.01, 10.0

_LOG_TWO_PI = log(2 * pi)
_NEARLY_NORMAL = log(1e6)  # of the precision; the saddlepoint's error is then about 1e-12
_TERMS = np.arange(80.0)[:, None]
_BELOW_PEAK = 32  # of those terms; they reach at least eight standard deviations
_AT_ONCE = 256  # precisions, whose terms then stay in the cache


def log_height(power: float, log_precision: Floats) -> Floats:
    """log(y density) at mu = y > 0, and its first two derivatives in the log of the precision."""
    exact: Callable[[Floats], Floats] = _gamma
    if power != 2:
        exact = partial(_series if power < 2 else _integral, power)
    heights = _saddlepoint(power, np.maximum(log_precision, _NEARLY_NORMAL))
    skewed = np.flatnonzero(log_precision < _NEARLY_NORMAL)
    for start in range(0, len(skewed), _AT_ONCE):
        places = skewed[start : start + _AT_ONCE]
        heights[:, places] = exact(log_precision[places])
    return heights


def _saddlepoint(power: float, log_precision: Floats) -> Floats:
    """With its first correction."""
    skew = power * (power - 3) / 24 * np.exp(-log_precision)
    return np.array([(log_precision - _LOG_TWO_PI) / 2 + skew, 0.5 - skew, skew])


def _gamma(log_shape: Floats) -> Floats:
    shape = np.exp(log_shape)
    slope = shape * (log_shape - special.digamma(shape))
    bend = slope + shape * (1 - shape * special.zeta(2, shape))
    return np.array([(log_shape - _LOG_TWO_PI) / 2 - _stirling_error(shape), slope, bend])


def _series(power: float, log_precision: Floats) -> Floats:
    """Dunn and Smyth's (2005) sum over the Poisson count of gamma amounts that make up y.

    Where its terms form a wide bell, every so many of them give the same sum.
    """
    shape = (2 - power) / (power - 1)
    rate = np.exp(np.maximum(log_precision, -600)) / (2 - power)
    stride = np.maximum(np.sqrt(rate * (power - 1)) // 2, 1)
    counts = np.maximum(np.rint(rate) - _BELOW_PEAK * stride, 1) + _TERMS * stride
    gaps = counts - rate
    # With Stirling's formula taken out of both factorials, nothing large is left to cancel.
    logs = (gaps - counts * np.log1p(gaps / rate)) / (power - 1)
    logs -= _stirling_error(counts) + _stirling_error(counts * shape)
    heights = _log_sum(logs, gaps / (power - 1), -rate / (power - 1))
    heights[0] += np.log(stride) + log(shape) / 2 - _LOG_TWO_PI
    return heights


def _integral(power: float, log_precision: Floats) -> Floats:
    """Above 2 the variable is a tilted stable one, and Zolotarev's integral gives its density.

    The integrand is positive, where the series alternates. It is smooth in the logit of the angle
    and dies away at both ends, so the trapezoid rule is exact but for rounding.
    """
    index = (power - 2) / (power - 1)
    log_rate = np.maximum(log_precision, -600) - log((power - 1) * (power - 2))
    rate, step = np.exp(log_rate), 0.25 / max(power - 1, 2)
    first = -30 - log1p(rate.max() * index) / 2
    last = 3 + log1p(50 / rate.min()) / (power - 1) - log(index)
    logits = np.arange(first, last, step)[:, None]
    angle, rest = special.expit(logits), special.expit(-logits)  # in half turns
    small, large = index * angle, (1 - index) * angle
    log_kernel = (power - 2) * _log_sinc(small, rest + large) + _log_sinc(large, rest + small)
    log_kernel -= (power - 1) * _log_sinc(angle, rest)
    with np.errstate(over="ignore"):
        exponents = np.minimum(rate * np.expm1(log_kernel), 1e100)
    heights = _log_sum(log_kernel + np.log(angle * rest) - exponents, 1 - exponents, -exponents)
    heights[0] += log_rate + log((power - 2) * step)
    return heights


def _log_sum(logs: Floats, slopes: Floats, bends: Floats) -> Floats:
    """The log of each column's sum and its two derivatives, from those of the terms."""
    top = logs.max(axis=0)
    # Terms that underflow are slow, and add nothing.
    shares = np.exp(logs - top, out=np.zeros_like(logs), where=logs > top - 50)
    total = shares.sum(axis=0)
    slope = (shares * slopes).sum(axis=0) / total
    bend = (shares * ((slopes - slope) ** 2 + bends)).sum(axis=0) / total
    return np.array([top + np.log(total), slope, bend])


def _stirling_error(x: Floats) -> Floats:
    """log(x!) less Stirling's formula."""
    inverse = 1 / np.maximum(x, 15)
    square = inverse * inverse
    errors = inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680)))
    small = x[is_small := x < 15]
    stirling = (small - 0.5) * np.log(small) - small + _LOG_TWO_PI / 2
    errors[is_small] = special.gammaln(small) - stirling
    return errors


def _log_sinc(x: Floats, rest: Floats) -> Floats:
    """log(sin(pi x) / (pi x)), to full precision near both 0 and 1. `rest` is 1 - x."""
    orders = np.arange(1, 9)
    series = -(x ** (2 * orders)) @ (special.zeta(2 * orders) / orders)
    return np.where(x < 0.1, series[:, None], np.log(np.sin(pi * np.minimum(x, rest)) / (pi * x)))
