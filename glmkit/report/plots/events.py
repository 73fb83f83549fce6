"""An event study."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from glmkit.arrays import Floats, Mask
from glmkit.report.plots import canvas
from glmkit.report.plots.curves import drawable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_event_study(
    periods: Sequence[Any],
    values: Floats,
    is_reference: Mask,
    *,
    xlabel: str,
    title: str,
    ratios: bool,
    ax: Axes | None,
) -> Axes:
    """`values` are the estimates and the two ends of their intervals. A reference is a ring."""
    ax = canvas.axes(ax)
    are_numbers = not any(isinstance(period, str | bool) for period in periods)
    x = np.array(periods if are_numbers else range(len(periods)), dtype=float)
    is_near = ~_is_stray(x, is_reference) if are_numbers else slice(None)
    x, is_reference, (estimates, low, high) = x[is_near], is_reference[is_near], values[:, is_near]
    bounded, is_drawn = drawable(estimates, low, high, ratios)
    ax.axhline(float(ratios), **canvas.GUIDE)
    ax.vlines(x[bounded], low[bounded], high[bounded], color="C0", linewidth=1.8)
    ax.plot(x[is_drawn], estimates[is_drawn], "o", color="C0", markersize=5)
    for place in x[is_reference]:
        ax.axvline(place, **canvas.GUIDE)
        ax.plot(place, float(ratios), "o", color="C0", markerfacecolor="white", markersize=6)
    for at in np.flatnonzero(~is_drawn & ~is_reference):
        why, where = "aliased" if np.isnan(estimates[at]) else "unbounded", ax.get_xaxis_transform()
        ax.text(x[at], 0.02, why, transform=where, ha="center", rotation=90, color=canvas.GREY)
    ax.update_datalim(np.column_stack([x, np.full(len(x), float(ratios))]))
    ax.autoscale_view()
    if ratios:
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter("{x:g}")
        if np.ptp(np.log10(ax.get_ylim())) < 1.2:
            ax.yaxis.set_minor_formatter("{x:g}")
    if are_numbers:
        canvas.fit_ticks(ax.xaxis, x)
    else:
        canvas.name_ticks(ax.xaxis, list(map(str, periods)))
    canvas.label(ax, xlabel, "Ratio" if ratios else "Estimate", title)
    return ax


def _is_stray(periods: Floats, is_reference: Mask) -> Mask:
    """A second reference far from the estimates is a code, such as -1000 for the never treated."""
    first, last = periods[~is_reference].min(), periods[~is_reference].max()
    gaps = np.maximum(first - periods, periods - last)
    return gaps > max(last - first, gaps[is_reference].min(initial=np.inf))
