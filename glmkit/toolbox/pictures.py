"""The pictures of a fit."""

from __future__ import annotations

from copy import copy
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from glmkit.arrays import Floats
from glmkit.errors import OptionError, check_choice, check_level
from glmkit.inference.effects.effect_curves import effect_curves, with_constant_offset
from glmkit.report.plots import curves
from glmkit.sources.model_data import ModelData

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from glmkit.toolbox.fit import Fit


def plot_coefficients(
    fit: Fit, level: float, exponentiate: bool, intercept: bool, ax: Axes | None
) -> Axes:
    name = fit._ratio_name() if exponentiate else "Estimate"
    table, design = fit.tidy(level, exponentiate), fit._data.design
    if table.empty:
        raise OptionError("The model has no coefficients to draw.")
    if design.terms.intercept and not intercept and design.size > 1:
        table = table.drop(fit._coefficients.places(range(1)))
    if fit._coefficients.find_covariance:
        name += f", with {100 * level:g}% interval{_robust_note(fit)}"
    values = table[["estimate", "conf_low", "conf_high"]].to_numpy().T
    return curves.plot_coefficients(
        table["term"].tolist(), *values, xlabel=name, ratios=exponentiate, ax=ax
    )


def _robust_note(fit: Fit) -> str:
    return f", {fit._robust.label}" if fit._robust else ""


def plot_fitted(data: ModelData, means: Floats, ax: Axes | None) -> Axes:
    targets = data.source.gather(lambda block: block.y)
    # Means that differ only by rounding have no correlation with anything.
    varies = all(np.ptp(v) > 1e-13 * np.abs(v).max() for v in (targets, means))
    correlation = float(np.corrcoef(targets, means)[0, 1]) if varies else np.nan
    return curves.plot_fitted(targets, means, correlation, data.response_label, ax)


def plot_effect(
    fit: Fit,
    variable: str | None,
    by: str | None,
    interval: str | None,
    level: float,
    ax: Axes | None,
) -> Axes:
    check_choice("interval", interval, (None, "confidence", "prediction"))
    twin, level = copy(fit), check_level(level)
    twin._data = with_constant_offset(fit._data)
    predict = partial(twin._effect_heights, interval=interval, level=level)
    with np.errstate(all="ignore"):
        effect = effect_curves(twin._predictive, predict, variable, by)
    axis, notes = effect.axis, [effect.held]
    if effect.heights.shape[1] > 1:
        of = "the mean"
        if interval == "prediction":
            of = "new data" + " of the mean weight" * (fit._data.recipe.weights is not None)
        notes.append(f"{100 * level:g}% interval for {of}{_robust_note(fit)}")
    pairs = zip(effect.heights, effect.names, strict=True)
    ax = curves.plot_curve(
        axis.shown(effect.x),
        [curves.Curve(*heights)._replace(name=name) for heights, name in pairs],
        curves.Observations(axis.shown(axis.values), effect.targets, effect.groups),
        xlabel=axis.name,
        ylabel=effect.response,
        title="; ".join(filter(None, notes)),
        levels=axis.labels(axis.distinct) if axis.is_discrete else None,
        legend=effect.legend,
        ax=ax,
    )
    if fit._predictive.outcomes:
        ax.set_yticks(np.linspace(0, 1, 6))  # The strips below zero are no probabilities.
    return ax
