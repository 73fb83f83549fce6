"""The distribution of the largest of several |t| statistics, by quadrature over whole vectors."""

from math import inf, sqrt

import numpy as np
from numpy.polynomial import Chebyshev
from scipy import special

from glmkit.arrays import Floats

_HIGHEST = 36.0  # the chance of a higher normal value is below 1e-280
HEIGHTS = np.sinh(np.linspace(0, np.arcsinh(_HIGHEST), 200))
_MOST_SOLVED = 16  # quantiles, beyond which they are interpolated


class LargestT:
    """Of normal values that are divided by one estimate of their deviation.

    It is made from the chance that the largest normal |value| passes each of `HEIGHTS`.
    """

    def __init__(self, tails: Floats) -> None:
        from scipy.interpolate import CubicSpline

        self._log_tail = CubicSpline(HEIGHTS, np.log(tails))

    def tail(self, t: Floats, df: Floats) -> Floats:
        """The chance of a value above each t, whose deviation has its own degrees of freedom."""
        if (df == inf).all():
            return self._known_scale(t)
        # The trapezoid rule in log(deviation), around the peak of the integrand.
        df = np.minimum(df, 1e12)
        width = (2 * df) ** -0.5
        low, high = -10 * width - 25 / np.maximum(df, 0.1), np.minimum(12 * width, 5)
        count = int(((high - low) / np.minimum(width / 2, 0.04)).max()) + 1
        tails = np.empty(len(t))
        for run in np.array_split(np.arange(len(t)), len(t) * count // 2**19 + 1):
            nodes, nu = np.linspace(low[run], high[run], count), df[run]
            logs = nodes - np.log1p(t[run] ** 2 / nu) / 2
            heights = _density(logs, nu) * self._known_scale(t[run] * np.exp(logs))
            tails[run] = heights.sum(axis=0) / _density(nodes, nu).sum(axis=0)
        return np.minimum(tails, 1)

    def quantile(self, level: float, df: Floats) -> Floats:
        """For each df, the value that is not exceeded with this probability."""
        distinct, places = np.unique(df, return_inverse=True)
        if len(distinct) <= _MOST_SOLVED:
            return np.exp(self._log_quantile(level, distinct))[places]
        ends = 1 / distinct[[-1, 0]]
        curve = Chebyshev.interpolate(lambda x: self._log_quantile(level, 1 / x), 23, ends)
        return np.exp(curve(1 / df))

    def _log_quantile(self, level: float, df: Floats) -> Floats:
        """Each round tries 15 places, and keeps a sixteenth of the interval."""
        low, step = np.full(len(df), -15.0), 2.5
        for _ in range(8):
            logs = low[:, None] + step * np.arange(1, 16)
            tails = self.tail(np.exp(logs.ravel()), np.repeat(df, 15)).reshape(logs.shape)
            low, step = low + step * (tails > 1 - level).sum(axis=1), step / 16
        return low + 8 * step

    def _known_scale(self, t: Floats) -> Floats:
        tails = np.exp(np.minimum(self._log_tail(np.minimum(t, _HIGHEST)), 0))
        return np.where(t > _HIGHEST, 0, tails)


def _density(logs: Floats, df: Floats) -> Floats:
    """Of the logarithm of an estimated deviation, but for a constant."""
    return np.exp(df / 2 * (2 * logs - np.expm1(2 * logs)))


def tukey(count: int) -> LargestT:
    """For all the pairs of `count` like, independent means: the studentized range over √2."""
    # Over the largest mean z: the chance that some other lies below z - width.
    widths = sqrt(2) * HEIGHTS[:, None]
    z = widths / 2 + np.linspace(-10, 9, 190)
    below = special.ndtr(z)
    with np.errstate(divide="ignore"):
        some_far = -np.expm1((count - 1) * np.log1p(-special.ndtr(z - widths) / below))
    density = count * np.exp(-z * z / 2) / np.sqrt(2 * np.pi) * below ** (count - 1)
    return LargestT(np.vecdot(density, some_far) * (z[0, 1] - z[0, 0]))
