"""The pictures of a fit."""

from __future__ import annotations

from copy import copy
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from glmkit.arrays import Floats
from glmkit.errors import OptionError, check_choice, check_level, check_whole
from glmkit.formula.collation import level_label
from glmkit.formula.deparse import deparse
from glmkit.formula.syntax import Call
from glmkit.inference.bins import rounded
from glmkit.inference.effects.binned_means import Responses
from glmkit.inference.effects.effect_curves import effect_curves, with_constant_offset
from glmkit.report.plots import canvas, curves, events
from glmkit.sources.model_data import ModelData
from glmkit.toolbox.coefficient_labels import (
    Entries,
    Renaming,
    coefficient_labels,
    entries,
    labelled,
)
from glmkit.toolbox.event_study import EventStudy

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from glmkit.toolbox.fit import Fit
    from glmkit.toolbox.mean_fit import MeanFit


def plot_coefficients(
    fit: Fit,
    level: float,
    exponentiate: bool,
    intercept: bool,
    keep: Entries | None,
    drop: Entries | None,
    rename: Renaming | None,
    ax: Axes | None,
) -> Axes:
    name = fit._ratio_name() if exponentiate else "Estimate"
    found = fit._coefficients
    intercepts = {found.names[at] for at in found.places(found.design.intercepts)}
    if keep is not None and intercept and intercepts:
        keep = [*(found.design.names[at] for at in found.design.intercepts), *entries(keep, "keep")]
    labels = coefficient_labels([found], keep, drop, rename)
    if keep is None and not intercept:
        labels = {key: label for key, label in labels.items() if key not in intercepts} or labels
    if not labels:
        raise OptionError("There are no coefficients to draw.")
    table = labelled(fit.tidy(level, exponentiate), labels)
    if found.find_covariance:
        name += f", with {100 * level:g}% interval{_robust_note(fit)}"
    if keep is not None and not rename and (study := EventStudy.of(fit._data, labels)):
        rows = table.set_index("term").reindex(study.coefficients)
        return events.plot_event_study(
            study.periods,
            rows[["estimate", "conf_low", "conf_high"]].to_numpy().T,
            rows.index.isna(),
            xlabel=study.name,
            title=name,
            ratios=exponentiate,
            ax=ax,
        )
    values = table[["estimate", "conf_low", "conf_high"]].to_numpy().T
    return curves.plot_coefficients(
        table["term"].tolist(), *values, xlabel=name, ratios=exponentiate, sort=keep is None, ax=ax
    )


def _robust_note(fit: Fit) -> str:
    return f", {fit._robust.label}" if fit._robust else ""


def plot_fitted(fit: MeanFit, bins: int | None, level: float, ax: Axes | None) -> Axes:
    level, bins = check_level(level), _checked_bins(bins)
    responses = Responses(fit._predictive, fit.fitted_values.to_numpy()[None])
    response = _mean_name(fit._data)
    with np.errstate(all="ignore"):
        if not (responses.need_bins if bins is None else bins):
            (targets,), (means,) = responses.observed, responses.expected
            return curves.plot_fitted(targets, means, _correlation(targets, means), response, ax)
        rows, rates = np.arange(fit.nobs), rounded(responses.rates[0])
        (binned,) = responses.binned(rates, rows, bins or responses.bin_count(rows), level)
    unit = " per unit of exposure" * responses.has_exposures
    return curves.plot_binned(
        binned,
        xlabel=f"Fitted values{unit}",
        ylabel=response + unit,
        title=f"Observed means in bins of the fitted values, with {100 * level:g}% intervals",
        ax=ax,
    )


def _correlation(targets: Floats, means: Floats) -> float:
    # Means that differ only by rounding have no correlation with anything.
    varies = all(np.ptp(v) > 1e-13 * np.abs(v).max() for v in (targets, means))
    return float(np.corrcoef(targets, means)[0, 1]) if varies else np.nan


def _checked_bins(bins: int | None) -> int | None:
    return None if bins is None else check_whole("bins", bins, least=0)


def plot_effect(
    fit: Fit,
    variable: str | None,
    by: str | None,
    interval: str | None,
    level: float,
    bins: int | None,
    ax: Axes | None,
) -> Axes:
    check_choice("interval", interval, (None, "confidence", "prediction"))
    twin, level, bins = copy(fit), check_level(level), _checked_bins(bins)
    twin._data = with_constant_offset(fit._data)
    predict = partial(twin._effect_heights, interval=interval, level=level)
    with np.errstate(all="ignore"):
        effect = effect_curves(twin._predictive, predict, variable, by)
        axis, responses = effect.axis, Responses(effect.model)
        ylabel = "Probability" if effect.by_class else _mean_name(fit._data)
        band = _band_note(fit, interval, level) * (effect.heights.shape[1] > 1)
        notes = [effect.held, fit._CURVE_NOTE, band]
        points: curves.Observations | list[curves.BinnedMeans]
        # A prediction interval is for single rows, so by default it is drawn over them.
        if bins or (bins is None and interval != "prediction" and responses.need_bins):
            points = effect.binned(responses, bins, level)
            notes.append(f"circles are {'adjusted ' * effect.is_adjusted}means of the data")
        else:
            points, is_moved = effect.rows(responses)
            ylabel += ", at the same offset" * is_moved
    pairs = zip(effect.heights, effect.names, strict=True)
    title = "; ".join(filter(None, notes))
    ax = curves.plot_curve(
        axis.shown(effect.x),
        [curves.Curve(*heights)._replace(name=name) for heights, name in pairs],
        points,
        xlabel=axis.name,
        ylabel=ylabel,
        title=title[:1].upper() + title[1:],
        levels=axis.labels(axis.distinct) if axis.is_discrete else None,
        legend=", ".join(filter(None, [class_title(fit._data) * effect.by_class, by])),
        ax=ax,
    )
    canvas.fit_ticks(ax.xaxis, axis.shown(axis.values))  # Years are whole, if x's steps are not.
    if effect.by_class and isinstance(points, curves.Observations):
        ax.set_yticks(np.linspace(0, 1, 6))  # The strips below zero are no probabilities.
    return ax


def _band_note(fit: Fit, interval: str | None, level: float) -> str:
    of = "the mean"
    if interval == "prediction":
        of = "new data" + " of the mean weight" * (fit._data.recipe.weights is not None)
    return f"{100 * level:g}% interval for {of}{_robust_note(fit)}"


def class_title(data: ModelData) -> str:
    """Of a legend or an axis that lists the classes."""
    return "Class" if _counts(data) else data.response_label


def _mean_name(data: ModelData) -> str:
    """What a model of one mean, or of two classes, predicts."""
    if data.classes and _counts(data):
        return f"Proportion of {level_label(data.classes[1])}"
    if data.classes:
        return f"P({data.response_label} = {level_label(data.classes[1])})"
    if counts := _counts(data):
        return f"Proportion of {counts.keywords[0] or deparse(counts.args[0])}"
    return data.response_label


def _counts(data: ModelData) -> Call | None:
    """The response, if it binds columns of counts together."""
    node = data.recipe.terms.response
    return node if isinstance(node, Call) and node.function == "cbind" and node.args[1:] else None
