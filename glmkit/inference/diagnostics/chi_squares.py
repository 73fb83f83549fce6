"""The distribution of a weighted sum of independent chi-squares."""

from math import pi
from typing import Any

import numpy as np

from glmkit.arrays import Floats

_STEP = 0.08  # in the log of the distance along the path, where the trapezoid rule is near exact
_DISTANCES = np.exp(np.arange(-28, 56, _STEP))


def chance_above(weights: Floats, df: Any = 1, threshold: float = 0.0) -> float:
    """That the sum exceeds zero or, if no weight is negative, a positive threshold."""
    df = np.broadcast_to(df, weights.shape)
    if weights @ df > threshold:
        return 1 - _far_tail(-weights, df, -threshold)
    return _far_tail(weights, df, threshold)


def _far_tail(weights: Floats, df: Floats, threshold: float) -> float:
    """By inverting the moment generating function, for a threshold above the mean.

    The path of integration goes through the saddle point, so that a small tail keeps its digits.
    """
    from scipy import optimize

    if threshold >= 0 and weights.max() < 1e-12:
        return 0.0
    # In units that put the saddle point between zero and one, with no pole between those.
    unit = 2 * weights.max() if threshold >= 0 else -threshold / (df.sum() + 2)
    weights, threshold = 2 * weights / unit, threshold / unit

    def log_integrand(s: Any) -> Any:
        return -np.log1p(np.multiply.outer(-s, weights)) @ df / 2 - s * threshold - np.log(s)

    saddle = optimize.minimize_scalar(log_integrand, bounds=(0, 1), method="bounded").x
    # The integrand can oscillate for long on a vertical path. It soon dies away on one that leans
    # as the steepest descent does, to the side of the skew.
    skew = (weights / (1 - saddle * weights)) ** 3 @ df
    path = min(saddle, 1 - saddle) * (np.sign(skew) / 2 + 1j) * _DISTANCES
    return abs(float(_STEP * (np.exp(log_integrand(saddle + path)) @ path).imag)) / pi
