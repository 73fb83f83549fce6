"""The sizes by which convergence is judged, so that no test depends on the response's unit."""

from math import inf, isfinite

import numpy as np

from glmkit.arrays import Floats, greatest
from glmkit.engine.objective import Evaluation
from glmkit.families.family import Family
from glmkit.immutable import immutable
from glmkit.sources.source import Totals


@immutable
class Scales:
    """A typical mean, and what counts as a small change near it."""

    mean: float  # a valid mean near the response's
    eta: float  # its linear predictor
    eta_unit: float  # a change in eta that about doubles that mean
    size: float  # the deviance's terms are about this large before they cancel
    information: float  # about the curvature in one `eta_unit` of the intercept
    is_newton: bool  # whether a step leaves only an error of its own size squared
    fixed_unit: float | None  # a known dispersion, lowered for tiny weights or responses
    degrees: int
    magnitudes: Floats

    @staticmethod
    def of(family: Family, totals: Totals, columns: int, magnitudes: Floats) -> "Scales":
        low, high = family.mean_range
        mean, magnitude = totals.mean, (totals.sum_y_squared / totals.weight) ** 0.5 or 1.0
        if not low < mean < high:
            margin = min(magnitude, high - low) / (2 + 2 * totals.rows * (low <= mean <= high))
            mean = low + margin if mean <= low else high - margin
        room = min(mean - low, high - mean, magnitude)
        point = np.array([mean])
        eta = family.link.link(point)
        eta_unit = room / abs(float(family.link.derivative(eta)[0]) or inf)
        precision = totals.weight / float(family.variance(point)[0])
        unit = family.dispersion
        if unit is not None:
            events = totals.rows * abs(mean)
            unit *= min(1.0, totals.weight / totals.rows) * (1.0 if events > 0.1 else abs(mean))
        eta_unit = eta_unit if isfinite(eta_unit) and eta_unit else 1.0
        degrees = max(totals.rows - columns, 1)
        sizes = precision * magnitude**2, precision * room**2
        return Scales(
            mean, float(eta[0]), eta_unit, *sizes, family.canonical, unit, degrees, magnitudes
        )

    def unit(self, point: Evaluation) -> float:
        """The change in deviance that one standard error makes."""
        unit = self.fixed_unit
        if unit is None:
            # A few tiny responses can inflate the deviance, and a few huge ones the chi-square.
            unit = min(point.deviance, point.pearson) / self.degrees
        return max(unit, 1e-20 * self.size)

    def noise(self, coef: Floats) -> float:
        """The relative rounding error in a mean. It is large where big columns nearly cancel."""
        return 1e-15 * self.movement(coef)

    def is_moving(self, step: Floats) -> bool:
        """Whether a step still changes some mean, however little the deviance feels it."""
        return self.movement(step) > 1e-3

    def movement(self, step: Floats) -> float:
        """About the most that a step in any one coefficient changes a mean, relatively."""
        return greatest(np.abs(step * self.magnitudes), 0.0) / self.eta_unit
