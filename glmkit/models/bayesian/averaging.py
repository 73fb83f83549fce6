"""Predictions averaged over the posterior of the coefficients."""

from collections.abc import Callable

import numpy as np
from scipy import special

from glmkit.arrays import Floats
from glmkit.families.links import Link
from glmkit.linalg.layout import Layout
from glmkit.linalg.variance import RowVariance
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


def averaged_eta(
    link: Link, eta: Callable[[Block], Floats], variance: RowVariance, layout: Layout, block: Block
) -> Floats:
    """The posterior's mean response, on the link scale."""
    means = averaged_mean(link, eta(block)[0], variance(layout.view(block.x)))
    return link.link(means.clip(*np.nextafter(link.means, link.means[::-1])))[None]


def averaged(predictor: Predictor, variance: RowVariance, block: Block) -> Floats:
    """The predictor's columns, with the posterior's mean response in place of the mode's."""
    columns, layout = predictor(block), predictor.layout
    eta = block.linear_predictor(layout, predictor.stored)
    columns[0] = averaged_mean(predictor.family.link, eta, variance(layout.view(block.x)))
    return columns
