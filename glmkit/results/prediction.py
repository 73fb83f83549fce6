"""Predictions with their standard errors and intervals."""

import numpy as np

from glmkit.arrays import Floats
from glmkit.families.family import Family
from glmkit.immutable import immutable
from glmkit.linalg.aliasing import moves
from glmkit.linalg.layout import Layout
from glmkit.linalg.variance import RowVariance
from glmkit.results.coefficients import Coefficients
from glmkit.results.combinations import quantile
from glmkit.sources.source import Block


@immutable
class Predictor:
    """Turns a block into rows of `columns`: the fit and, as asked, its interval and error."""

    family: Family
    layout: Layout
    stored: Floats
    on_response_scale: bool
    variance: RowVariance | None
    unknowable: Floats | None  # moves the rows that a rank-deficient fit cannot estimate
    unbounded: Floats | None  # moves the rows whose linear predictor is infinite
    quantile: float | None  # for an interval
    noise: float  # the variance of a new response, for a prediction interval
    se_fit: bool

    @staticmethod
    def of(
        coefficients: Coefficients,
        family: Family,
        *,
        on_response_scale: bool,
        level: float | None = None,
        noise: float = 0.0,
        se_fit: bool = False,
    ) -> "Predictor":
        """With a `level`, it gives an interval."""
        layout = coefficients.layout
        aliasing, recession = coefficients.aliasing, coefficients.recession
        return Predictor(
            family,
            layout,
            layout.expand(coefficients.centred),
            on_response_scale,
            coefficients.covariance.by_row(layout) if level or se_fit else None,
            aliasing.generic_directions(layout.magnitudes) if aliasing else None,
            recession.generic_directions(layout.magnitudes) if recession else None,
            quantile(coefficients.df, level) if level else None,
            noise,
            se_fit,
        )

    @property
    def columns(self) -> list[str]:
        return ["fit", *["lwr", "upr"] * (self.quantile is not None), *["se_fit"] * self.se_fit]

    def __call__(self, block: Block) -> Floats:
        layout, link = self.layout, self.family.link
        x, eta = layout.view(block.x), block.linear_predictor(layout, self.stored)
        # A training row, which has a response, can always be estimated.
        if self.unknowable is not None and block.y is None:
            eta[moves(self.unknowable, layout, x)] = np.nan
        columns = [link.inverse(eta) if self.on_response_scale else eta]
        if self.variance is None:
            return columns[0][None]
        variance = self.variance(x)
        if self.unbounded is not None:
            variance[moves(self.unbounded, layout, x)] = np.inf
        variance[np.isnan(eta)] = np.nan
        if self.quantile is not None:
            noise = self.noise if block.weights is None else self.noise / block.weights
            half_width = self.quantile * np.sqrt(variance + noise)
            columns += self._bounds(eta - half_width, eta + half_width)
        if self.se_fit:
            slope = np.abs(link.derivative(eta)) if self.on_response_scale else 1.0
            columns.append(np.where(np.isinf(variance), np.inf, np.sqrt(variance) * slope))
        return np.array(columns)

    def _bounds(self, low: Floats, high: Floats) -> list[Floats]:
        """Transformed from the link scale, so that they stay among the valid means."""
        if not self.on_response_scale:
            return [low, high]
        family = self.family
        ends = [family.link.inverse(np.clip(end, *family.eta_range)) for end in (low, high)]
        return [np.minimum(*ends), np.maximum(*ends)]
