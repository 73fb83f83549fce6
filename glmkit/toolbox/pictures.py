"""The pictures of a fit."""

from __future__ import annotations

from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from glmkit.errors import OptionError
from glmkit.inference.effects.effect_curves import effect_curves, with_constant_offset
from glmkit.report.plots import curves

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


def plot_fitted(model: Any, fitted: Any = None, *, ax: Axes | None = None) -> Axes:
    """A regression Model's fitted means against its targets; by default, its `fitted_values`."""
    targets = model._data.source.gather(lambda block: block.y)
    means = np.asarray(model.fitted_values if fitted is None else fitted)
    # Means that differ only by rounding have no correlation with anything.
    varies = all(np.ptp(v) > 1e-13 * np.abs(v).max() for v in (targets, means))
    correlation = float(np.corrcoef(targets, means)[0, 1]) if varies else np.nan
    return curves.plot_fitted(targets, means, correlation, model._data.response_label, ax)


def plot_effect(
    model: Any,
    variable: str | None = None,
    by: str | None = None,
    *,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """A regression Model's prediction along one variable (by default its first), over the data.

    `options` go to `model.predict`, which must then give the response's scale: a Series, or a
    frame of `fit`, `lwr` and `upr` for a band.
    """
    twin, totals = copy(model), model._data.source.totals
    is_weighted = options.get("interval") == "prediction" and model._data.recipe.weights is not None
    if is_weighted:
        options["weights"] = totals.weight / totals.rows
    twin._data = with_constant_offset(model._data)
    link = model.family.link.name if hasattr(model, "family") else "identity"
    effect = effect_curves(twin._data, partial(twin.predict, **options), link, variable, by)
    axis, notes = effect.axis, [effect.held]
    if kind := options.get("interval"):
        level, of = options.get("level", 0.95), "new data" if kind == "prediction" else "the mean"
        of += " of the mean weight" * is_weighted
        notes.append(f"{100 * level:g}% interval for {of}{_robust_note(model)}")
    pairs = zip(effect.heights, effect.names, strict=True)
    return curves.plot_curve(
        axis.shown(effect.x),
        [curves.Curve(*heights)._replace(name=name) for heights, name in pairs],
        curves.Scatter(axis.shown(axis.values), effect.targets, effect.groups),
        xlabel=axis.name,
        ylabel=effect.response,
        title="; ".join(filter(None, notes)),
        levels=axis.labels(axis.distinct) if axis.is_discrete else None,
        legend=by or "",
        ax=ax,
    )
