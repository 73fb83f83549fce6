"""The residual panels and the caterpillar plot."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.inference.diagnostics.panels import quantile_panel, residual_panels
from glmkit.models.mixed.likelihood import MixedLikelihood
from glmkit.report.plots import canvas, curves
from glmkit.report.plots.diagnostics import plot_panels
from glmkit.results.combinations import quantile

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_residuals(
    found: MixedLikelihood, eta: Floats, residuals: dict[str, Floats], effects: pd.Series
) -> Figure:
    """Three panels of the residuals given the random effects, and one of some of those effects."""
    is_normal, sigma = found.family.linear, np.sqrt(found.noise)
    raw = residuals["response" if is_normal else "pearson"]
    scaled = residuals["pearson"] / sigma, residuals["deviance"] / sigma
    drawn = residual_panels(eta, raw, *scaled, is_normal)
    last = quantile_panel(effects.to_numpy(), half=False)
    label = f"{effects.name} in {effects.index.name}"
    last = replace(last, title="Q-Q random effects", ylabel=label, outliers=last.outliers[:0])
    return plot_panels([*drawn, last], found.data.index, found.data.recipe.terms.text)


def plot_caterpillar(effects: pd.DataFrame, errors: pd.DataFrame, level: float) -> Figure:
    """A panel for each effect, with the levels in the order of the first."""
    values, halves = effects.to_numpy().T, quantile(np.inf, level) * errors.to_numpy().T
    order = np.argsort(-values[0], kind="stable")
    height = min(1.4 + 0.22 * max(len(order), 3), 8)
    figure = canvas.new_figure(min(2 + 3.2 * len(values), 16), height)
    axes = figure.subplots(1, len(values), sharey=True, squeeze=False)[0]
    for ax, name, middle, half in zip(
        axes, effects, values[:, order], halves[:, order], strict=True
    ):
        ends, names = (middle - half, middle + half), effects.index[order].tolist()
        curves.plot_coefficients(names, middle, *ends, xlabel=str(name), sort=False, ax=ax)
        ax.set_ylabel(canvas.literal(effects.index.name) * (ax is axes[0]), **canvas.TEXT)
    title = f"Random effects, with {100 * level:g}% conditional intervals"
    figure.suptitle(title, fontsize="medium")
    return figure
