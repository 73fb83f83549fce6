"""Points coloured by class, alone or over a classifier's decision regions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.report.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_RINGS = 2_000


def plot_regions(
    across: Any,
    up: Any,
    winners: Any,
    x: Any,
    y: Any,
    codes: Indices,
    classes: Sequence[str],
    *,
    xlabel: str,
    ylabel: str,
    title: str = "",
    legend: str = "",
    ringed: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Each class's region, under the points (x, y) whose classes are `codes`.

    `winners[i, j]` is the position of the class predicted at `(across[j], up[i])`, or -1 for none.
    `ringed` picks points to circle, such as support vectors.
    """
    ax, winners = canvas.axes(ax), np.asarray(winners).reshape(len(up), len(across))
    for code, colour in enumerate(canvas.colours(len(classes))):
        if (region := winners == code).any():
            inside = region.astype(float)
            ax.contourf(across, up, inside, [0.5, 1.5], colors=[colour], alpha=0.15, zorder=0)
            if not region.all():
                ax.contour(across, up, inside, [0.5], colors=canvas.GREY, linewidths=0.8)
    plot_scores(x, y, codes, classes, xlabel=xlabel, ylabel=ylabel, legend=legend, ax=ax)
    if ringed is not None:
        ring_x, ring_y = np.asarray(x)[ringed], np.asarray(y)[ringed]
        some = slice(None, None, len(ring_x) // _MOST_RINGS + 1)
        size, width = (90, 0.9) if len(ring_x) < 200 else (30, 0.3)
        ax.scatter(ring_x[some], ring_y[some], size, "none", edgecolors="0.1", linewidths=width)
    ax.set(xlim=(across[0], across[-1]), ylim=(up[0], up[-1]))
    canvas.label(ax, xlabel, ylabel, title)
    return ax


def plot_scores(
    x: Any,
    y: Floats | None,
    codes: Indices | None = None,
    classes: Sequence[str] = (),
    *,
    xlabel: str,
    ylabel: str = "",
    legend: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Two scores of each row, coloured by class if there are `codes`.

    Without `y`, each class is a strip along the one score.
    """
    from matplotlib.lines import Line2D

    ax, colours = canvas.axes(ax), canvas.colours(max(len(classes), 1))
    groups = None if codes is None else np.asarray(codes, dtype=np.intp)
    if y is None:
        heights = canvas.jitter(len(x), 0.25) + (0 if groups is None else groups)
        canvas.scatter(ax, x, heights, colours, groups)
        canvas.name_ticks(ax.yaxis, classes if len(classes) else [""])
        ylabel = ylabel or legend
    else:
        canvas.scatter(ax, x, y, colours, groups)
        canvas.fit_ticks(ax.yaxis, y)
        if groups is not None:
            dots = [Line2D([], [], color=colour, marker="o", linestyle="") for colour in colours]
            canvas.legend(ax, dots, classes, legend)
    canvas.fit_ticks(ax.xaxis, x)
    canvas.label(ax, xlabel, ylabel)
    return ax
