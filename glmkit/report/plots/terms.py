"""Pictures of single terms, and of the choice of a power for the response."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.report.plots import canvas
from glmkit.report.plots.curves import Curve, Observations, plot_curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class TermPanel(NamedTuple):
    """A term's curve with its band, over its partial residuals and a smooth through those."""

    term: str
    xlabel: str
    x: Any
    curve: Curve
    points: Observations | None
    smooth: Floats | None
    levels: Sequence[str] | None


def plot_terms(panels: Iterable[TermPanel], count: int, notes: Sequence[str]) -> Figure:
    """The panels in a grid, under a line for each note."""
    figure = panel_grid(count, notes)
    for ax, panel in zip(figure.axes, panels, strict=True):
        draw_term(ax, panel)
    return figure


def panel_grid(count: int, notes: Sequence[str]) -> Figure:
    """So many empty panels, under a line for each note."""
    columns = min(count, 2 if count == 4 else 3 if count <= 9 else 4)
    rows = -(-count // columns)
    figure = canvas.new_figure(max(3.8 * columns, 6), 3.1 * rows + 0.6)
    title = "\n".join(canvas.literal(note, max(45 * columns, 70)) for note in notes)
    figure.suptitle(title, fontsize="medium", **canvas.TEXT)
    for place in range(count):
        figure.add_subplot(rows, columns, place + 1)
    return figure


def draw_term(ax: Axes, panel: TermPanel) -> None:
    labels: dict[str, Any] = {"xlabel": panel.xlabel, "ylabel": f"Partial for {panel.term}"}
    plot_curve(panel.x, [panel.curve], panel.points, **labels, levels=panel.levels, ax=ax)
    if panel.smooth is not None:
        ax.plot(panel.x, panel.smooth, color="C3", linestyle="--", linewidth=1.2, zorder=4)
    if panel.points is not None:
        _leave_out_far_points(ax, panel.points.y, panel.curve.y)


def _leave_out_far_points(ax: Axes, points: Floats, curve: Floats) -> None:
    """The working residual of a rare event can be so large that it would flatten the curve."""
    sample = points[:: len(points) // 10_000 + 1]
    ends = np.append(np.quantile(sample, [0.02, 0.98], method="nearest"), curve)
    low, high = ends.min() - np.ptp(ends), ends.max() + np.ptp(ends)
    if low < high and (far := int(np.count_nonzero((points < low) | (points > high)))):
        near = np.append(points[(low <= points) & (points <= high)], curve)
        ax.set_ylim(near.min() - 0.05 * np.ptp(near), near.max() + 0.05 * np.ptp(near))
        ax.set_title(f"{far:,} far point{'s' * (far > 1)} not shown", fontsize="small", loc="right")


def plot_power(
    powers: Floats,
    logliks: Floats,
    marked: Sequence[float],
    cutoff: float,
    xlabel: str,
    title: str,
    ax: Axes | None,
) -> Axes:
    """A profile likelihood, with lines at the `marked` powers and at the interval's `cutoff`."""
    ax = canvas.axes(ax)
    ax.plot(powers, logliks, color="C0", linewidth=2)
    ax.axhline(cutoff, **canvas.GUIDE)
    for power in filter(np.isfinite, marked):
        ax.axvline(power, **canvas.GUIDE)
    ax.ticklabel_format(useOffset=False)
    canvas.label(ax, xlabel, "Log-likelihood", title)
    return ax
