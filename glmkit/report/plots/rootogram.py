"""Observed against expected frequencies of counts (Kleiber and Zeileis, 2016)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from glmkit.arrays import Floats
from glmkit.report.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_rootogram(
    tops: Floats, observed: Floats, expected: Floats, xlabel: str, ax: Axes | None
) -> Axes:
    """A bar for each run of counts, from zero alone. `tops` are the runs' largest counts."""
    ax, width = canvas.axes(ax), np.diff(tops).max(initial=1)
    ax.use_sticky_edges = False  # so that the lowest bar clears the frame
    # A bar for zero that is as wide as the others stands to the left of them.
    middles, curve, heights = tops - (width - 1) / 2, np.sqrt(expected), np.sqrt(observed)
    bars = ax.bar(middles, heights, 0.85 * width, curve - heights, color="0.8", edgecolor="0.5")
    (line,) = ax.plot(middles, curve, "o-", color="C3", linewidth=1.4, markersize=4)
    ax.axhline(0, color="0.2", linewidth=1)
    ax.legend([bars, line], ["Observed", "Expected"], frameon=False, fontsize="small")
    canvas.fit_ticks(ax.xaxis, tops)
    canvas.label(ax, xlabel, "√Frequency", "Hanging rootogram")
    return ax
