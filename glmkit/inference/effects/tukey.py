"""The studentized range, by quadrature over a whole vector at once."""

from math import inf

import numpy as np
from scipy import special

from glmkit.arrays import Floats

_WIDEST = 52.0  # the chance of a wider range of normal values is below 1e-290


class StudentizedRange:
    """The range of `count` normal values, over an estimate of their deviation on `df` degrees."""

    def __init__(self, count: int, df: float) -> None:
        from scipy.interpolate import CubicSpline

        widths = np.concatenate([np.arange(0, 10, 0.04), np.arange(10, _WIDEST + 1, 0.25)])
        self._log_tail, self._df = CubicSpline(widths, np.log(_range_tail(widths, count))), df

    def tail(self, q: Floats) -> Floats:
        """The chance of a value above each q."""
        df = self._df
        if df == inf:
            return self._known_scale(q)
        # The trapezoid rule in log(deviation), around the peak of the integrand.
        width, half = (2 * df) ** -0.5, df / 2
        step = min(width / 2, 0.04)
        nodes = np.arange(-10 * width - 25 / df, min(12 * width, 5), step)
        weights = np.exp(half * (2 * nodes - np.expm1(2 * nodes)))
        tails = []
        for some in np.array_split(q, len(q) * len(nodes) // 2**19 + 1):
            logs = nodes - np.log1p(some[:, None] ** 2 / (2 * df)) / 2
            density = np.exp(half * (2 * logs - np.expm1(2 * logs)))
            tails.append(np.vecdot(density, self._known_scale(some[:, None] * np.exp(logs))))
        return np.minimum(np.concatenate(tails) / weights.sum(), 1)

    def quantile(self, level: float) -> float:
        """The value that is not exceeded with this probability."""
        low, high = -15.0, 25.0
        for _ in range(8):
            logs = np.linspace(low, high, 17)
            below = np.count_nonzero(self.tail(np.exp(logs[1:-1])) > 1 - level)
            low, high = logs[below], logs[below + 1]
        return float(np.exp((low + high) / 2))

    def _known_scale(self, widths: Floats) -> Floats:
        tails = np.exp(np.minimum(self._log_tail(np.minimum(widths, _WIDEST)), 0))
        return np.where(widths > _WIDEST, 0, tails)


def _range_tail(widths: Floats, count: int) -> Floats:
    """Over the largest value z: the chance that some other lies below z - width."""
    z = widths[:, None] / 2 + np.linspace(-10, 9, 190)
    below = special.ndtr(z)
    with np.errstate(divide="ignore"):
        some_far = -np.expm1((count - 1) * np.log1p(-special.ndtr(z - widths[:, None]) / below))
    density = count * np.exp(-z * z / 2) / np.sqrt(2 * np.pi) * below ** (count - 1)
    return np.vecdot(density, some_far) * (z[0, 1] - z[0, 0])
