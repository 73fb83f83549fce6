"""The four diagnostic panels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glmkit.arrays import Floats, Indices
from glmkit.immutable import immutable
from glmkit.report.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LINE = 0.055  # the height of a row's label, as a share of the panel's
_MARGINS = {"left": 0.11, "right": 0.98, "bottom": 0.08, "top": 0.91, "wspace": 0.3, "hspace": 0.3}
_FIT: dict[str, Any] = {"color": "C3", "linewidth": 1.4}


@immutable
class Panel:
    """A point for each row used, and what is drawn over them."""

    title: str
    xlabel: str
    ylabel: str
    x: Floats
    y: Floats
    outliers: Indices
    smooth: tuple[Floats, Floats] | None = None
    line: tuple[float, float] | None = None  # an intercept and a slope
    is_fit: bool = False  # the line is the model's, and not only a guide
    levels: list[str] | None = None  # the names of the positions on the x axis
    contours: dict[float, tuple[Floats, Floats]] = field(default_factory=dict)  # upper halves


def plot_panels(panels: Sequence[Panel], rows: pd.Index, title: str) -> Figure:
    """The panels two by two, with the outliers named by their labels in `rows`."""
    figure = canvas.new_figure(9, 7)
    figure.suptitle(canvas.literal(title, 100), fontsize="medium", **canvas.TEXT)
    for ax, panel in zip(figure.subplots(2, 2).flat, panels, strict=True):
        draw_panel(ax, panel, rows)
    # Working out the margins costs as much as the drawing. Only names or large type need that.
    if all(panel.levels is None for panel in panels) and ax.yaxis.label.get_fontsize() <= 10:
        figure.set_layout_engine(None)  # the user's default, which is usually none
    if figure.get_layout_engine() is None:
        figure.subplots_adjust(**_MARGINS)
    return figure


def draw_panel(ax: Axes, panel: Panel, rows: pd.Index) -> None:
    """One panel, with its outliers named by their labels in `rows`."""
    canvas.scatter(ax, panel.x, panel.y, "C0")
    ax.margins(y=0.1)
    if panel.levels is not None:
        canvas.name_ticks(ax.xaxis, panel.levels)
        ax.set_xlim(-0.5, len(panel.levels) - 0.5)
    if panel.contours:
        ax.set_xlim(0, max(x[-1] for x, _ in panel.contours.values()))
        ax.ticklabel_format(axis="x", scilimits=(-3, 3))
    # From here on the data set the limits, not what is drawn over them.
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
    if panel.line is not None:
        ax.axline(
            (0, panel.line[0]), slope=panel.line[1], **(_FIT if panel.is_fit else canvas.GUIDE)
        )
    if panel.smooth is not None:
        ax.plot(*panel.smooth, color="C3", linewidth=1.4)
    _contours(ax, panel)
    _name_outliers(ax, panel, rows)
    canvas.label(ax, panel.xlabel, panel.ylabel, panel.title)


def _contours(ax: Axes, panel: Panel) -> None:
    (low, high), lines, names = ax.get_ylim(), [], []
    for (level, (x, y)), dashes in zip(panel.contours.items(), ("--", "-."), strict=False):
        if y[-1] < max(high, -low):
            lines.append(ax.plot(x, y, x, -y, color="0.5", linestyle=dashes, linewidth=1)[0])
            names.append(f"Cook's distance {level:g}")
    if lines:
        ax.legend(lines, names, loc="lower left", fontsize="x-small", frameon=False, ncols=2)
        ax.set_ylim(bottom=low - 0.06 * (high - low))


def _name_outliers(ax: Axes, panel: Panel, rows: pd.Index) -> None:
    """Each label goes towards the middle, and below any that it would otherwise cover."""
    chosen = panel.outliers[np.argsort(-panel.y[panel.outliers])]
    points = np.column_stack([panel.x[chosen], panel.y[chosen]])
    ax.scatter(panel.x[chosen], panel.y[chosen], s=26, color="C1", linewidths=0, zorder=3)
    taken: list[tuple[float, float, float]] = []
    places = ax.transLimits.transform(points)
    for point, (across, up), name in zip(points, places, rows[chosen].tolist(), strict=True):
        text = canvas.literal(" ".join(map(str, name)) if isinstance(name, tuple) else name, 24)
        side, height = 1 if across < 0.5 else -1, up
        width, edge = 0.04 + 0.018 * len(text), across
        # Past the named points that lie in its way.
        for beside in sorted(places[np.abs(places[:, 1] - up) < 2 * _LINE, 0], reverse=side < 0):
            edge = beside if 0 < side * (beside - edge) < min(width, 0.15) else edge
        start, end = sorted([edge, edge + side * width])
        for left, right, other in taken:
            if left < end and start < right and height > other - _LINE:
                height = other - _LINE
        taken.append((start, end, height))
        leader: Any = {"arrowstyle": "-", "color": "0.6", "linewidth": 0.6, "shrinkB": 3}
        ax.annotate(
            text,
            tuple(point),
            (edge + side * 0.03, height),
            textcoords="axes fraction",
            ha="left" if side > 0 else "right",
            va="center",
            fontsize="x-small",
            arrowprops=None
            if (edge, height) == (across, up)
            else leader | {"relpos": (side < 0, 0.5)},
            in_layout=False,
            **canvas.TEXT,
        )
