"""Predictions with their standard errors and intervals."""

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats
from glmkit.families.family import Family
from glmkit.immutable import immutable
from glmkit.linalg.aliasing import moves
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import Matrix
from glmkit.linalg.variance import RowVariance
from glmkit.results.coefficients import Coefficients
from glmkit.results.combinations import SmallSampleRule, quantile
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
    level: float | None  # for an interval
    df: float
    small_sample: SmallSampleRule | None
    noise: float  # the variance of a new response, for a prediction interval
    weighs_noise: bool  # a row of weight w has 1 / w of it, unless weights count rows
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
            level,
            coefficients.df,
            coefficients.small_sample if level else None,
            noise,
            not coefficients.robust or coefficients.robust.repeats is None,
            se_fit,
        )

    @property
    def columns(self) -> list[str]:
        return ["fit", *["lwr", "upr"] * (self.level is not None), *["se_fit"] * self.se_fit]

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
        if self.level is not None:
            weights = block.weights if self.weighs_noise else None
            total = variance + (self.noise if weights is None else self.noise / weights)
            half_width = quantile(self._df(x, variance / total), self.level) * np.sqrt(total)
            columns += self._bounds(eta - half_width, eta + half_width)
        if self.se_fit:
            slope = np.abs(link.derivative(eta)) if self.on_response_scale else 1.0
            columns.append(np.where(np.isinf(variance), np.inf, np.sqrt(variance) * slope))
        return np.array(columns)

    def _df(self, x: Matrix, shares: Floats) -> Floats | float:
        """Of variances of which these shares are the estimate's, and the rest is noise."""
        if not self.small_sample:
            return self.df
        df = self.small_sample.df(sparse.csr_array(x.to_sparse() @ self.layout.to_sparse()))
        if self.noise:
            df = 1 / (shares**2 / df + (1 - shares) ** 2 / self.df)  # Satterthwaite's, for a sum
        # A variance of zero or infinity has no df, and needs none.
        return np.where(shares > 0, df, self.df)

    def _bounds(self, low: Floats, high: Floats) -> list[Floats]:
        """Transformed from the link scale, so that they stay among the valid means."""
        if not self.on_response_scale:
            return [low, high]
        family = self.family
        ends = [family.link.inverse(np.clip(end, *family.eta_range)) for end in (low, high)]
        return [np.minimum(*ends), np.maximum(*ends)]
