"""Fitted values, fitted curves and coefficients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from glmkit.arrays import Floats, Indices, Mask
from glmkit.report.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 60


class Curve(NamedTuple):
    """Heights along the x axis, with the ends of their band if they have one."""

    y: Floats
    low: Floats | None = None
    high: Floats | None = None
    name: str = ""


class Observations(NamedTuple):
    """Data to show behind curves. `groups` holds the curve that each row belongs to."""

    x: Any
    y: Floats
    groups: Indices | None = None


class BinnedMeans(NamedTuple):
    """Means of the data, with the ends of their intervals."""

    x: Any
    y: Floats
    low: Floats
    high: Floats


def plot_binned(
    means: BinnedMeans, *, xlabel: str, ylabel: str, title: str, ax: Axes | None = None
) -> Axes:
    """Observed means against fitted ones, and the line on which the two are equal."""
    ax = canvas.axes(ax, 5.6, 4.6)
    _circles(ax, means, "C0")
    ax.axline((means.x[0], means.x[0]), slope=1, **canvas.GUIDE)
    canvas.label(ax, xlabel, ylabel, title)
    return ax


def plot_fitted(
    targets: Floats, fitted: Floats, correlation: float, response: str, ax: Axes | None = None
) -> Axes:
    """Fitted values against their targets, and the line on which the two are equal."""
    ax = canvas.axes(ax, 5.2, 4.6)
    canvas.scatter(ax, canvas.loosened(np.asarray(targets)), fitted, "C0")
    canvas.fit_ticks(ax.xaxis, targets)
    middle = float(np.mean(targets))
    ax.axline((middle, middle), slope=1, **canvas.GUIDE)
    title = "Correlation " + (f"{correlation:.3f}" if np.isfinite(correlation) else "undefined")
    canvas.label(ax, response, "Fitted values", title)
    return ax


def plot_curve(
    x: Any,
    curves: Sequence[Curve],
    points: Observations | Sequence[BinnedMeans] | None = None,
    *,
    xlabel: str,
    ylabel: str,
    title: str = "",
    levels: Sequence[str] | None = None,
    legend: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Curves with bands over the data: its rows, or some means for each curve.

    With `levels`, x is their positions 0, 1, 2 and so on, and each height is a point with a bar.
    """
    ax, colours = canvas.axes(ax), canvas.colours(len(curves))
    step = 0.7 / len(curves)
    shifts = (np.arange(len(curves)) - (len(curves) - 1) / 2) * step
    in_view, is_crowded = None, False
    if isinstance(points, Observations):
        across, groups = points.x, points.groups
        if levels is not None:
            across = across + canvas.jitter(len(across), step / 4)
            across += 0 if groups is None else shifts[groups]
        heights = canvas.loosened(np.asarray(points.y))
        canvas.scatter(ax, across, heights, canvas.GREY if groups is None else colours, groups)
        in_view, is_crowded = points.y if len(points.y) > 10 else None, len(points.y) > 500
    elif points:
        for means, colour, shift in zip(points, colours, shifts, strict=True):
            beside = means if levels is None else means._replace(x=means.x + shift + step / 4)
            _circles(ax, beside, colour if len(curves) > 1 else canvas.GREY)
        in_view = _well_known(points)
    handles = [
        _band(ax, x, curve, colour, is_crowded)
        if levels is None
        else _bars(ax, x + shift, curve, colour)
        for curve, colour, shift in zip(curves, colours, shifts, strict=True)
    ]
    if levels is not None:
        canvas.name_ticks(ax.xaxis, levels)
        ax.set_xlim(-0.5, len(levels) - 0.5)
    if in_view is not None:
        _limit_bands(ax, np.concatenate([in_view, *(curve.y for curve in curves)]))
    canvas.fit_ticks(ax.xaxis, x)
    if any(curve.name for curve in curves):
        canvas.legend(ax, handles, [curve.name for curve in curves], legend)
    canvas.label(ax, xlabel, ylabel, title)
    return ax


def _circles(ax: Axes, means: BinnedMeans, colour: Any) -> None:
    size, width = (26, 1) if len(means.x) <= 40 else (4, 0.3)
    ax.vlines(means.x, means.low, means.high, color=colour, linewidth=width, alpha=0.7, zorder=2)
    ax.scatter(means.x, means.y, size, "white", edgecolors=[colour], linewidths=width, zorder=2.5)


def _well_known(binned: Sequence[BinnedMeans]) -> Floats:
    """The ends of the intervals, but for the very wide ones of bins that hold few rows."""
    ends = np.concatenate([(means.low, means.high) for means in binned], axis=1)
    ends = ends[:, np.isfinite(ends).all(axis=0)]
    widths = ends[1] - ends[0]
    return ends[:, widths <= 4 * np.median(widths)].ravel() if len(widths) else widths


def _limit_bands(ax: Axes, heights: Floats) -> None:
    """A band that flares where the data end must not flatten the rest of the picture."""
    values = heights[np.isfinite(heights)]
    if extent := np.ptp(values):
        bottom, top = ax.get_ylim()
        if top - bottom > 3 * extent:
            low = max(ax.dataLim.ymin, values.min() - extent)
            ax.set_ylim(low - 0.05 * extent, min(ax.dataLim.ymax, values.max() + extent))


def _band(ax: Axes, x: Any, curve: Curve, colour: Any, is_crowded: bool) -> Any:
    from matplotlib.patheffects import withStroke

    if curve.low is not None and curve.high is not None:
        ax.fill_between(x, curve.low, curve.high, color=colour, alpha=0.2, linewidth=0, zorder=2)
    # A pale edge keeps a line in view over a cloud of its own colour.
    edge = [withStroke(linewidth=3.5, foreground="white")] if is_crowded else []
    return ax.plot(x, curve.y, color=colour, linewidth=2, path_effects=edge, zorder=3)[0]


def _bars(ax: Axes, x: Floats, curve: Curve, colour: Any) -> Any:
    size, width, edge = (7, 2, "0.1") if len(x) <= 40 else (2, 0.5, colour)
    if curve.low is not None and curve.high is not None:
        ax.vlines(x, curve.low, curve.high, color=edge, linewidth=width, zorder=2)
    return ax.plot(x, curve.y, "D", color=colour, markersize=size, mec=edge, zorder=3)[0]


def plot_coefficients(
    names: Sequence[str],
    estimates: Floats,
    low: Floats,
    high: Floats,
    *,
    xlabel: str,
    ratios: bool = False,
    sort: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Estimates and their intervals, one to a row; `ratios` go on a log axis.

    Too many to name are named at even steps and, with `sort`, run from the greatest to the least.
    """
    count, is_few = len(names), len(names) <= _MOST_NAMED
    ax = canvas.axes(ax, 6.4, 1.2 + 0.22 * max(count, 3) if is_few else 6.4)
    bounded, is_drawn = drawable(estimates, low, high, ratios)
    shown = np.where(is_drawn, estimates, np.nan)
    order = np.argsort(-shown, kind="stable") if sort and not is_few else np.arange(count)
    places = np.argsort(order)
    ax.axvline(float(ratios), **canvas.GUIDE)
    bars: dict[str, Any] = {"linewidth": 1.8} if is_few else {"linewidth": 0.6, "alpha": 0.3}
    ax.hlines(places[bounded], low[bounded], high[bounded], color="C0", **bars)
    ax.plot(shown, places, "o", color="C0" if is_few else "0.1", markersize=5 if is_few else 1.5)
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
    canvas.label(ax, xlabel, "" if is_few else f"{count:,} coefficients{', sorted' * sort}")
    return ax


def drawable(estimates: Floats, low: Floats, high: Floats, ratios: bool) -> tuple[Mask, Mask]:
    """Which intervals, and which estimates. An infinite one would flatten all the others."""
    bounded = np.isfinite(low) & np.isfinite(high) & ((low > 0) | (not ratios))
    return bounded, bounded | (np.isfinite(estimates) & np.isnan(low))


def _ratio_axis(ax: Axes) -> None:
    from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

    ax.set_xscale("log")
    low, high = ax.get_xlim()
    if high < 10 * low:
        ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    elif high < 1000 * low:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(NullLocator())
