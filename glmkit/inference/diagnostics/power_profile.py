"""The likelihood of a power of the response, by Box and Cox (1964)."""

from collections.abc import Sequence
from functools import cache, partial
from math import copysign, exp, inf, sqrt

import numpy as np
from scipy import optimize, special

from glmkit.arrays import Floats
from glmkit.immutable import immutable
from glmkit.results.working_model import WorkingModel, WorkingRows
from glmkit.sources.source import Block

WIDEST = 10.0
_GRID = np.array([-WIDEST, -4, -2, -1, -0.5, 0, 0.5, 1, 2, 4, WIDEST])


@immutable
class PowerProfile:
    """Every power is regressed through the fit's own factorisation, so each costs one pass."""

    model: WorkingModel
    loglik: float  # of the fit
    log_centre: float  # of the response's geometric mean, in units of which the Jacobian is one

    @staticmethod
    def of(model: WorkingModel, loglik: float) -> "PowerProfile":
        return PowerProfile(model, loglik, model.data.source.reduce(_log_sum) / model.data.rows)

    def __call__(self, powers: Sequence[float] | Floats) -> Floats:
        """The log-likelihood of the untransformed response, at each power."""
        model = self.model
        with np.errstate(all="ignore"):
            function = partial(_sums, model.rows, self.log_centre, powers)
            squares, sums = model.data.source.reduce(function)
            rest = np.maximum(squares - list(map(model.explained, sums)), 1e-15 * squares)
            ratios = rest * exp(2 * self.log_centre) / model.deviance
            logliks = self.loglik - model.data.rows / 2 * np.log(ratios)
        return np.where(np.isnan(logliks), -inf, logliks)

    def search(self, level: float) -> tuple[float, float, float]:
        """The best power, and the ends of its interval, which are infinite beyond `WIDEST`."""
        heights, at = self(_GRID), cache(lambda power: float(self([power])[0]))
        best = int(heights.argmax())
        around = _GRID[max(best - 1, 0)], _GRID[min(best + 1, len(_GRID) - 1)]
        found = optimize.minimize_scalar(
            lambda power: -at(power), bounds=around, method="bounded", options={"xatol": 1e-6}
        )
        top, power = max((-found.fun, found.x), (heights[best], _GRID[best]))
        reach = special.ndtri((1 + level) / 2)

        def end(side: float) -> float:
            outside = _GRID[(side * (_GRID - power) > 0) & (2 * (top - heights) > reach**2)]
            if not len(outside):
                return copysign(inf, side)
            # The root of the likelihood ratio is nearly straight, so few steps find its crossing.
            return optimize.brentq(
                lambda other: sqrt(np.clip(2 * (top - at(other)), 0, 1e300)) - reach,
                power,
                outside[np.abs(outside - power).argmin()],
                xtol=1e-7,
            )

        return float(power), end(-1), end(1)


def _log_sum(block: Block) -> float:
    return float(np.log(block.y).sum())


def _sums(
    working: WorkingRows, log_centre: float, powers: Sequence[float] | Floats, block: Block
) -> tuple[Floats, Floats]:
    logs, squares, sums = np.log(block.y) - log_centre, [], []
    for power in powers:
        response = np.expm1(power * logs) / power if power else logs
        if block.offset is not None:
            response = response - block.offset * np.exp(-power * log_centre)
        weighted = block.weighted(response)
        squares.append(weighted.dot(response))
        sums.append(working.sums(block, weighted))
    return np.array(squares), np.array(sums)
