"""The pictures of a two-part fit."""

from __future__ import annotations

from dataclasses import replace
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from glmkit.arrays import NO_INDICES, Floats
from glmkit.errors import check_whole
from glmkit.inference.diagnostics.lowess import lowess
from glmkit.inference.diagnostics.panels import greatest_rows, quantile_panel
from glmkit.models.two_part.distribution import TwoPartDistribution
from glmkit.report.plots import canvas
from glmkit.report.plots.diagnostics import Panel, draw_panel
from glmkit.report.plots.rootogram import plot_rootogram
from glmkit.sources.model_data import ModelData
from glmkit.sources.observed import own_response
from glmkit.sources.source import Block

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_BARS = 50


def rootogram(
    data: ModelData, distribution: TwoPartDistribution, most: int | None, ax: Axes | None
) -> Axes:
    y, weights = own_response(data)[:2]
    if most is None:
        most = ceil(np.quantile(y[y > 0], 0.995))
    width = ceil(check_whole("max_count", most) / _MOST_BARS)
    tops = np.arange(0.0, most + width, width)

    def expected_in(block: Block) -> Floats:
        eta = np.nan_to_num(distribution.parameters(block))
        if width == 1:  # A tail costs many times what one count's probability does.
            return distribution.probabilities(tops, eta) @ block.prior_weights()
        return -np.diff([block.total(distribution.upper_tail(top, eta)) for top in (-1, *tops)])

    with np.errstate(all="ignore"):
        expected = np.maximum(data.source.reduce(expected_in), 0)
    observed = np.bincount(np.searchsorted(tops, y), weights, len(tops))[: len(tops)]
    return plot_rootogram(tops, observed, expected, data.response_label, ax)


def diagnostics(
    data: ModelData, distribution: TwoPartDistribution, pearson: Floats, quantile: Floats
) -> Figure:
    with np.errstate(all="ignore"):
        eta, is_zero = data.source.gather(distribution.parameters), own_response(data).y == 0
        means, chances = distribution.mean(eta), distribution.probabilities(np.zeros(1), eta)[0]
    normal = replace(quantile_panel(quantile, half=False), ylabel="Quantile residuals", line=(0, 1))
    titles = "Residuals vs fitted", "Fitted values", "Pearson residuals"
    trend = lowess(means, pearson, 0)
    spread = Panel(*titles, means, pearson, greatest_rows(pearson), trend, (0, 0))
    titles = "Zeros vs fitted", "Fitted probability of zero", "Share of zeros"
    heights, shares = is_zero + canvas.jitter(data.rows, 0.03), lowess(chances, 1.0 * is_zero, 0)
    zeros = Panel(*titles, chances, heights, NO_INDICES, shares, (0, 1))
    figure = canvas.new_figure(9, 7)
    figure.suptitle(canvas.literal(data.recipe.terms.text, 100), fontsize="medium", **canvas.TEXT)
    first, *others = figure.subplots(2, 2).flat
    rootogram(data, distribution, None, first)
    for ax, panel in zip(others, (normal, spread, zeros), strict=True):
        draw_panel(ax, panel, data.index)
    return figure
