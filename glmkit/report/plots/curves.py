"""Fitted values, fitted curves and coefficients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.report.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NAMED_COEFFICIENTS = 60


class Curve(NamedTuple):
    """Heights along the x axis, with the ends of their band if they have one."""

    y: Floats
    low: Floats | None = None
    high: Floats | None = None
    name: str = ""


class Points(NamedTuple):
    """Data to show behind curves. `groups` holds the curve that each row belongs to."""

    x: Any
    y: Floats
    groups: Indices | None = None


def plot_fitted(
    targets: Floats, fitted: Floats, correlation: float, response: str, ax: Axes | None = None
) -> Axes:
    """Fitted values against their targets, and the line on which the two are equal."""
    ax = canvas.axes(ax, 5.2, 4.6)
    canvas.scatter(ax, targets, fitted, "C0")
    middle = float(np.mean(targets))
    ax.axline((middle, middle), slope=1, **canvas.GUIDE)
    title = "Correlation " + (f"{correlation:.3f}" if np.isfinite(correlation) else "undefined")
    canvas.label(ax, response, "Fitted values", title)
    return ax


def plot_curve(
    x: Any,
    curves: Sequence[Curve],
    points: Points | None = None,
    *,
    xlabel: str,
    ylabel: str,
    title: str = "",
    levels: Sequence[str] | None = None,
    legend: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Curves with bands over the data.

    With `levels`, x is their positions 0, 1, 2 and so on, and each height is a point with a bar.
    """
    ax, colours = canvas.axes(ax), canvas.colours(len(curves))
    step = 0.7 / len(curves)
    shifts = (np.arange(len(curves)) - (len(curves) - 1) / 2) * step
    if points is not None:
        across, groups = points.x, points.groups
        if levels is not None:
            across = across + canvas.jitter(len(across), step / 4)
            across += 0 if groups is None else shifts[groups]
        canvas.scatter(ax, across, points.y, canvas.GREY if groups is None else colours, groups)
    handles = [
        _band(ax, x, curve, colour) if levels is None else _bars(ax, x + shift, curve, colour)
        for curve, colour, shift in zip(curves, colours, shifts, strict=True)
    ]
    if levels is not None:
        canvas.name_ticks(ax.xaxis, levels)
        ax.set_xlim(-0.5, len(levels) - 0.5)
    canvas.date_ticks(ax.xaxis, x)
    if any(curve.name for curve in curves):
        canvas.legend(ax, handles, [curve.name for curve in curves], legend)
    canvas.label(ax, xlabel, ylabel, title)
    return ax


def _outlined(colour: Any, width: float) -> dict[str, Any]:
    """A pale edge keeps a line in view over a cloud of its own colour."""
    from matplotlib.patheffects import withStroke

    edge = withStroke(linewidth=width + 1.5, foreground="white")
    return {"color": colour, "linewidth": width, "path_effects": [edge]}


def _band(ax: Axes, x: Any, curve: Curve, colour: Any) -> Any:
    if curve.low is not None and curve.high is not None:
        ax.fill_between(x, curve.low, curve.high, color=colour, alpha=0.2, linewidth=0, zorder=2)
    return ax.plot(x, curve.y, zorder=3, **_outlined(colour, 2))[0]


def _bars(ax: Axes, x: Floats, curve: Curve, colour: Any) -> Any:
    is_few = len(x) <= 40
    if curve.low is not None and curve.high is not None:
        style = _outlined(colour, 2) if is_few else {"color": colour, "linewidth": 0.5}
        ax.vlines(x, curve.low, curve.high, zorder=2, **style)
    size, edge = (8, "white") if is_few else (2, colour)
    return ax.plot(x, curve.y, "o", color=colour, markersize=size, mec=edge, zorder=3)[0]


def plot_coefficients(
    names: Sequence[str],
    estimates: Floats,
    low: Floats,
    high: Floats,
    *,
    xlabel: str,
    ratios: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Estimates and their intervals, one to a row; `ratios` go on a log axis.

    Too many to name are sorted, and named at even steps from the greatest to the least.
    """
    count, is_few = len(names), len(names) <= MOST_NAMED_COEFFICIENTS
    ax = canvas.axes(ax, 6.4, 1.2 + 0.22 * max(count, 3) if is_few else 6.4)
    bounded = np.isfinite(low) & np.isfinite(high) & ((low > 0) | (not ratios))
    # An estimate that has run away has no place on the axis, and would flatten all the others.
    is_drawn = bounded | (np.isfinite(estimates) & np.isnan(low))
    shown = np.where(is_drawn, estimates, np.nan)
    order = np.arange(count) if is_few else np.argsort(-shown, kind="stable")
    places = np.argsort(order)
    ax.axvline(float(ratios), **canvas.GUIDE)
    bars: dict[str, Any] = {"linewidth": 1.8} if is_few else {"linewidth": 0.6, "alpha": 0.3}
    ax.hlines(places[bounded], low[bounded], high[bounded], color="C0", **bars)
    ax.plot(shown, places, "o", color="C0", markersize=5 if is_few else 1.5)
    if ratios:
        _ratio_axis(ax)
    named = np.linspace(0, count - 1, count if is_few else 25).round().astype(int)
    texts = [canvas.literal(names[row], 40) for row in order[named]]
    ax.set_yticks(named, texts, fontsize="medium" if count <= 20 else "small", **canvas.TEXT)
    for place in named[~is_drawn[order[named]]]:
        why = "aliased" if np.isnan(estimates[order[place]]) else "unbounded"
        where = ax.get_yaxis_transform()
        ax.text(0.02, place, why, transform=where, va="center", color=canvas.GREY, style="italic")
    margin = max(0.6, count / 50)
    ax.set_ylim(count - 1 + margin, -margin)
    canvas.label(ax, xlabel, "" if is_few else f"{count:,} coefficients, sorted")
    return ax


def _ratio_axis(ax: Axes) -> None:
    from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

    ax.set_xscale("log")
    low, high = ax.get_xlim()
    if high < 5 * low:
        ax.xaxis.set_major_locator(MaxNLocator(6))
    elif high < 1000 * low:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(NullLocator())
