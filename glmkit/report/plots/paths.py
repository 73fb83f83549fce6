"""Coefficients, and errors out of fold, along a range of penalties."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from glmkit.arrays import Floats
from glmkit.report.plots.canvas import GREY, GUIDE, colours, label, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMED, _DRAWN = 10, 300


def plot_path(
    ax: Axes,
    penalties: Floats,
    coefs: Floats,
    names: Sequence[str],
    chosen: float,
    xlabel: str = "lambda",
    ylabel: str = "Coefficient",
) -> Axes:
    """A line for each column of `coefs`. Those largest near the chosen penalty are named."""
    sizes, nearest = np.abs(coefs), np.abs(np.log(penalties / chosen)).argmin()
    peaks = sizes.max(axis=0)
    moving = np.lexsort((-peaks, -sizes[nearest]))[: np.count_nonzero(peaks)]
    named, others = moving[:_NAMED], moving[_NAMED:_DRAWN]
    lines = [
        ax.plot(penalties, coefs[:, column], color=colour)[0]
        for column, colour in zip(named, colours(len(named)), strict=True)
    ]
    ax.plot(penalties, coefs[:, others], color="0.8", linewidth=0.6, zorder=1)
    ax.axvline(chosen, **GUIDE)
    ax.set_xscale("log")
    title = f"The largest {_DRAWN} of {len(moving):,}" if len(moving) > _DRAWN else ""
    label(ax, xlabel, ylabel, title)
    legend(ax, lines, [names[column] for column in named])
    return ax


def plot_curve(
    ax: Axes, penalties: Floats, means: Floats, errors: Floats, marks: Mapping[str, float]
) -> Axes:
    """Each mean with one standard error on either side, and a line at each of the `marks`."""
    ax.errorbar(penalties, means, errors, fmt=".", color=GREY, ecolor="0.75", elinewidth=1)
    styles = zip(marks.values(), colours(len(marks)), strict=True)
    lines = [ax.axvline(at, color=colour, linestyle="--", linewidth=1) for at, colour in styles]
    ax.set_xscale("log")
    label(ax, "lambda", "Mean deviance out of fold")
    legend(ax, lines, list(marks))
    return ax
