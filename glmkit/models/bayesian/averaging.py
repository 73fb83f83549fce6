"""Predictions averaged over the posterior of the coefficients."""

import numpy as np
from scipy import special

from glmkit.arrays import Floats
from glmkit.families.links import Link
from glmkit.immutable import immutable
from glmkit.linalg.layout import Layout
from glmkit.linalg.variance import Covariance, RowVariance
from glmkit.models.ridge.posterior import Posterior
from glmkit.results.prediction import Predictor
from glmkit.sources.source import Block

# The trapezoid rule is exact to about nine digits on these grids, for integrands this smooth.
_NORMAL_GRID = np.arange(-20, 21) * 0.4
_LATENT_GRID = np.arange(-80, 81) * 0.5


def averaged_mean(link: Link, eta: Floats, variance: Floats) -> Floats:
    """The mean response when the linear predictor is normal, for a log or a probability link."""
    if link.name == "log":
        return np.exp(eta + variance / 2)
    if link.name == "probit":
        return special.ndtr(eta / np.sqrt(1 + variance))
    # The probability that a latent variable, with the link's distribution, lies below eta.
    # Summing over the narrower of the two keeps the integrand smooth.
    spread, means = np.sqrt(variance), np.empty(len(eta))
    is_wide = spread > 1
    centre, scale = eta[~is_wide], spread[~is_wide]
    weights = special.softmax(-0.5 * _NORMAL_GRID**2)
    nodes = zip(_NORMAL_GRID, weights, strict=True)
    means[~is_wide] = sum(weight * link.inverse(centre + scale * z) for z, weight in nodes)
    if is_wide.any():
        centre, scale, weights = eta[is_wide], spread[is_wide], link.derivative(_LATENT_GRID)
        nodes = zip(_LATENT_GRID, weights / weights.sum(), strict=True)
        means[is_wide] = sum(weight * special.ndtr((centre - z) / scale) for z, weight in nodes)
    return np.minimum(means, 1.0)


@immutable
class Predictive:
    """A `Predictor` whose fit may be the posterior's mean response, not the mode's."""

    predictor: Predictor
    averaging: RowVariance | None

    @staticmethod
    def of(
        posterior: Posterior,
        layout: Layout,
        *,
        on_response_scale: bool,
        interval: str | None,
        level: float,
        se_fit: bool,
        averaged: bool = False,
        certain: bool = False,
    ) -> "Predictive":
        """`certain` takes the coefficients as known, which leaves only the noise."""
        rowwise, covariance = posterior.rowwise(layout), posterior.covariance
        if certain:
            covariance = Covariance(covariance.factor[:0], np.zeros(layout.size))
        averaged = averaged and on_response_scale and not posterior.family.linear
        is_needed = averaged or interval or se_fit
        variance = covariance.by_row(rowwise.layout) if is_needed else None
        predictor = Predictor(
            rowwise=rowwise,
            stored=rowwise.layout.expand(posterior.coef),
            on_response_scale=on_response_scale,
            variance=variance if interval or se_fit else None,
            unknowable=None,
            unbounded=None,
            quantile=float(special.ndtri((1 + level) / 2)) if interval else None,
            noise=posterior.dispersion if interval == "prediction" else 0.0,
            se_fit=se_fit,
        )
        return Predictive(predictor, variance if averaged else None)

    def __call__(self, block: Block) -> Floats:
        columns, rowwise = self.predictor(block), self.predictor.rowwise
        if self.averaging:
            eta = rowwise.eta(self.predictor.stored, block)
            variance = self.averaging(rowwise.layout.view(block.x))
            columns[0] = averaged_mean(rowwise.family.link, eta, variance)
        return columns
