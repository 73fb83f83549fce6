"""Predictions against what was observed: ROC curves, calibration and lift charts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from glmkit.arrays import Floats
from glmkit.report.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKED: dict[str, Any] = {"marker": "o", "markersize": 5, "linewidth": 1.5}


def plot_roc(curves: Mapping[str, Floats], title: str, ax: Axes | None) -> Axes:
    """Each named curve's false and true positive rates."""
    ax = canvas.axes(ax, 5 if len(curves) == 1 else 6.6, 4.8)
    pairs = zip(curves.values(), canvas.colours(len(curves)), strict=True)
    lines = [ax.plot(*curve, color=colour, linewidth=2)[0] for curve, colour in pairs]
    ax.set_aspect("equal")
    canvas.label(ax, "False positive rate", "True positive rate", title)
    return _with_diagonal(ax, lines, list(curves), 0.5)


def plot_calibration(curves: Mapping[str, Floats], title: str, ax: Axes | None) -> Axes:
    """Each named curve's predicted and observed proportions, and the two limits of the second."""
    ax, lines = canvas.axes(ax, 5.2 if len(curves) == 1 else 6.6, 4.8), []
    for curve, colour in zip(curves.values(), canvas.colours(len(curves)), strict=True):
        predicted, observed, low, high = curve
        ax.vlines(predicted, low, high, color=colour, linewidth=1.2, alpha=0.5)
        lines += ax.plot(predicted, observed, color=colour, **_MARKED)
    canvas.label(ax, "Predicted probability", "Observed proportion, with 95% interval", title)
    return _with_diagonal(ax, lines, list(curves), predicted.mean())


def _with_diagonal(ax: Axes, lines: list[Any], names: list[str], through: float) -> Axes:
    """The diagonal is anchored among the data, since its anchor would widen the axes."""
    ax.axline((through, through), slope=1, **canvas.GUIDE)
    if len(lines) > 1:
        canvas.legend(ax, lines, names)
    return ax


def plot_lift(
    observed: Floats, predicted: Floats, ylabel: str, title: str, ax: Axes | None
) -> Axes:
    """The two means of each group."""
    ax, places = canvas.axes(ax), np.arange(len(observed))
    lines = ax.plot(places, observed, color="C0", **_MARKED)
    lines += ax.plot(places, predicted, color="C1", linestyle="--", **_MARKED)
    canvas.name_ticks(ax.xaxis, [str(place + 1) for place in places])
    canvas.legend(ax, lines, ["Observed", "Predicted"])
    canvas.label(ax, "Groups of about equal weight, from the lowest predictions", ylabel, title)
    return ax
