"""Least squares as a likelihood."""

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.models.generalised.likelihood import GlmLikelihood


class LeastSquares(GlmLikelihood):
    def criterion(self, k: float) -> float:
        """R leaves out a constant."""
        with np.errstate(divide="ignore"):
            return float(self.scaled(np.array(self.deviance)) + k * self.rank)

    def profile(self, places: Indices, level: float) -> Floats:
        """The t intervals are exact."""
        return self.coefficients.each.intervals(level)[places]

    def wald_limits(self, places: Indices, level: float) -> Floats:
        return self.profile(places, level)
