"""The Tweedie likelihood at any power and dispersion, from one pass over the responses."""

from math import exp, floor, inf, log, log2
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.families.tweedie_density import LEAST_POWER, log_height
from glmkit.models.generalised.shape import climb
from glmkit.sources.source import Block, Source

# Takes the powers of a place in a lattice's cell to its Lagrange weights on the six nearest points.
_LAGRANGE = np.linalg.inv(np.vander(np.arange(-2.0, 4), increasing=True)).T


def _spacing(power: float) -> float:
    """Of a lattice of log y on which the density can be interpolated. Near one it has ripples."""
    return 2.0 ** floor(log2(min((power - 1) / 8, 0.25 / power)))


_FINEST = _spacing(LEAST_POWER)
_SMOOTH_FROM = 1.15  # below this power, the likelihood can have several peaks in the dispersion


class Responses(NamedTuple):
    """Points and weights over which a smooth function of log y sums as over the positive rows.

    Apart from the deviance, the likelihood is such a sum, to which zeros add nothing.
    """

    logs: Floats
    weights: Floats

    @staticmethod
    def of(source: Source) -> "Responses":
        return source.reduce(_of_block, _merged)

    def suited_to(self, power: float) -> "Responses":
        """As few as will do for this power."""
        return self.condensed(_spacing(power))

    def condensed(self, spacing: float) -> "Responses":
        """With each weight shared among the nearest points of a lattice, if that has fewer."""
        if not len(self.logs) or np.ptp(self.logs) / spacing + len(_LAGRANGE) >= len(self.logs):
            return self
        places = self.logs / spacing
        cells = np.floor(places)
        within, first = places - cells, cells.min()
        cells, terms, moments = (cells - first).astype(np.intp), self.weights, []
        for _ in _LAGRANGE:
            moments.append(np.bincount(cells, terms))
            terms = terms * within
        weights = np.zeros(len(moments[0]) + len(_LAGRANGE) - 1)
        for shift, shares in enumerate(_LAGRANGE @ moments):
            weights[shift : shift + len(shares)] += shares
        used = np.flatnonzero(weights)
        return Responses((used + first - 2) * spacing, weights[used])

    def peak(
        self, power: float, deviance: float, guess: float | None = None
    ) -> tuple[float, float]:
        """The greatest log-likelihood of a fit with this deviance, and the dispersion there."""
        if not len(self.logs) or deviance <= 0:
            return (inf if len(self.logs) else 0.0), 0.0
        last = np.zeros(3)

        def slopes(at: float) -> tuple[float, float]:
            """In minus the log of the dispersion."""
            heights = log_height(power, (2 - power) * self.logs + at)
            value, slope, bend = heights @ self.weights - deviance / 2 * exp(at)
            last[:] = at, value, slope
            return slope, -bend

        best = float(climb(slopes, -log(guess) if guess else self._start(power, deviance))[0])
        at, value, slope = last.tolist()
        return value + slope * (best - at) / 2 - float(self.logs @ self.weights), exp(-best)

    def _start(self, power: float, deviance: float) -> float:
        """The saddlepoint approximation's optimum or, among ripples, the highest of a scan."""
        centre = log(self.weights.sum() / deviance)
        if power >= _SMOOTH_FROM:
            return centre
        trials, places = centre + np.arange(-2, 2, power - 1), (2 - power) * self.logs
        grid = np.arange(places.min() + centre - 2, places.max() + centre + 2, (power - 1) / 2)
        heights = log_height(power, grid)[0]
        sums = [np.interp(places + at, grid, heights) @ self.weights for at in trials]
        return trials[np.argmax(sums - deviance / 2 * np.exp(trials))]


def _of_block(block: Block) -> Responses:
    positive = np.flatnonzero(block.y > 0)
    weights = np.ones(len(positive)) if block.weights is None else block.weights[positive]
    return Responses(np.log(block.y[positive]), weights).condensed(_FINEST)


def _merged(first: Responses, second: Responses) -> Responses:
    return Responses(*map(np.concatenate, zip(first, second, strict=True))).condensed(_FINEST)
