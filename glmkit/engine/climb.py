"""Newton's method for one number."""

from collections.abc import Callable
from math import inf

import numpy as np

_ROUNDS = 100


def climb(
    slopes: Callable[[float], tuple[float, float]],
    at: float,
    floor: float = -inf,
    ceiling: float = inf,
    longest: float = 2.0,
) -> tuple[float, float]:
    """The nearest peak of a function of one number, or the bound that it rises to.

    `slopes` gives its slope and minus its second derivative, which is also returned for the peak.
    The steps are Newton's, kept within a bracket.
    """
    at, low, high = min(max(at, floor), ceiling), -inf, inf
    for _ in range(_ROUNDS):
        slope, curvature = slopes(at)
        low, high = (at, high) if slope > 0 else (low, at)
        step = slope / curvature if curvature > 0 else float(np.sign(slope)) * longest
        ahead = min(max(at + step, at - longest, floor), at + longest, ceiling)
        # Newton's error is the square of its step.
        if not abs(ahead - at) > 1e-4:
            break
        at = ahead if low < ahead < high else (low + high) / 2
    return ahead, curvature
