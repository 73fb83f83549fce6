"""The Tweedie likelihood of one power at any dispersion, from one pass over the responses."""

from functools import partial
from math import exp, inf, log
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.climb import climb
from glmkit.families.tweedie_density import log_height
from glmkit.sources.source import Block, Source

# Takes the powers of a place in a lattice's cell to its Lagrange weights on the six nearest points.
_LAGRANGE = np.linalg.inv(np.vander(np.arange(-2.0, 4), increasing=True)).T
_SMOOTH_FROM = 1.15  # below this power, the likelihood can have several peaks in the dispersion


class Responses(NamedTuple):
    """Points and weights over which a smooth function sums as it does over the positive rows.

    Apart from the deviance, the likelihood is such a sum, to which zeros add nothing. The function
    is of the log of a row's precision at a dispersion of one: weight * y^(2 - power).
    """

    power: float
    logs: Floats
    weights: Floats
    log_sum: float  # of the positive responses

    @staticmethod
    def of(source: Source, power: float) -> "Responses":
        return source.reduce(partial(Responses.of_block, power), Responses.merged)

    @staticmethod
    def of_block(power: float, block: Block) -> "Responses":
        positive = np.flatnonzero(block.y > 0)
        logs = np.log(block.y[positive])
        precisions = (2 - power) * logs
        if block.weights is not None:
            precisions += np.log(block.weights[positive])
        return Responses(power, precisions, np.ones(len(logs)), float(logs.sum()))._condensed()

    def merged(self, other: "Responses") -> "Responses":
        logs, weights = np.append(self.logs, other.logs), np.append(self.weights, other.weights)
        return Responses(self.power, logs, weights, self.log_sum + other.log_sum)._condensed()

    def _condensed(self) -> "Responses":
        """With each weight shared among the nearest points of a lattice, if that has fewer."""
        # Near a power of one the density has ripples, which the lattice must resolve.
        spacing = min((self.power - 1) / 16, 1 / 16)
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
        return self._replace(logs=(used + first - 2) * spacing, weights=weights[used])

    def peak(
        self, deviance: float, guess: float | None = None, integrated: int = 0
    ) -> tuple[float, float, float]:
        """The greatest log-likelihood at this deviance, its dispersion, and its log's information.

        Each coefficient that is `integrated` out multiplies it by the dispersion's square root.
        """
        if not len(self.logs) or deviance <= 0:
            return (inf if len(self.logs) else 0.0), 0.0, inf
        last = np.zeros(3)

        def slopes(at: float) -> tuple[float, float]:
            """In minus the log of the dispersion."""
            heights = log_height(self.power, self.logs + at)
            value, slope, bend = heights @ self.weights - deviance / 2 * exp(at)
            value, slope = value - integrated / 2 * at, slope - integrated / 2
            last[:] = at, value, slope
            return slope, -bend

        best, information = climb(slopes, -log(guess) if guess else self._start(deviance))
        at, value, slope = last.tolist()
        return float(value + slope * (best - at) / 2 - self.log_sum), exp(-best), information

    def _start(self, deviance: float) -> float:
        """The saddlepoint approximation's optimum or, among ripples, the highest of a scan."""
        power, centre = self.power, log(self.weights.sum() / deviance)
        if power >= _SMOOTH_FROM:
            return centre
        trials, places = centre + np.arange(-2, 2, power - 1), self.logs
        grid = np.arange(places.min() + centre - 2, places.max() + centre + 2, (power - 1) / 2)
        heights = log_height(power, grid)[0]
        sums = [np.interp(places + at, grid, heights) @ self.weights for at in trials]
        return trials[np.argmax(sums - deviance / 2 * np.exp(trials))]
