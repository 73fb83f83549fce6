"""Pictures of an additive model's smooths: curves, surfaces and random effects."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from glmkit.arrays import Floats
from glmkit.report.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_IN_RUG = 500


def draw_rug(ax: Axes, x: Any) -> None:
    """Ticks along the foot of a panel, for values that are in no order."""
    x, where = x[:_MOST_IN_RUG], ax.get_xaxis_transform()
    ax.vlines(x, 0, 0.025, transform=where, color="0.1", linewidth=0.5, alpha=0.6)


def draw_surface(
    ax: Axes, grid: Floats, heights: Floats, points: Floats | None, names: list[str], title: str
) -> None:
    """Contours over a (2, rows, columns) grid, in colours that are pale at zero, and the data."""
    from matplotlib.ticker import MaxNLocator

    reach = np.nanmax(np.abs(heights)) or 1
    levels = MaxNLocator(12).tick_values(-reach, reach)
    filled = ax.contourf(*grid, heights, levels, cmap="RdBu_r")
    ax.contour(*grid, heights, levels, colors="0.3", linewidths=0.4)
    ax.figure.colorbar(filled, ax=ax)
    if points is not None:
        canvas.scatter(ax, points[0, :_MOST_IN_RUG], points[1, :_MOST_IN_RUG], "0.1", s=2)
    canvas.label(ax, names[0], names[1], title)


def draw_effects(ax: Axes, effects: Floats, title: str) -> None:
    """Random effects against normal quantiles, with the line of their own mean and deviation."""
    quantiles = special.ndtri((np.arange(len(effects)) + 0.5) / len(effects))
    canvas.scatter(ax, quantiles, np.sort(effects), "C0")
    ax.axline((0, effects.mean()), slope=effects.std(), **canvas.GUIDE)
    canvas.label(ax, "Normal quantiles", "Effects", title)
