"""What every picture needs: axes, literal text, colours and a scatter of any size."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.errors import InputTypeError
from glmkit.report.layout import visible

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

GREY = "0.35"
GUIDE: dict[str, Any] = {"color": "0.55", "linestyle": ":", "linewidth": 1, "zorder": 1.5}
# `literal` is escaped for these settings, whatever the user's own are.
TEXT: dict[str, Any] = {"parse_math": True, "usetex": False}

_MOST_POINTS = 5_000  # past this, points that would hide each other are merged
_CELLS = 150  # along each axis; a cell is smaller than a marker
_MOST_TICKS = 30
_MOST_IN_LEGEND = 20


def new_figure(width: float, height: float) -> Figure:
    """A pyplot figure, so that `plt.show()` and notebooks display it."""
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")


def axes(ax: Axes | None, width: float = 6.4, height: float = 4.4) -> Axes:
    """The user's axes, or new ones of this size in inches."""
    from matplotlib.axes import Axes

    if ax is None:
        return new_figure(width, height).add_subplot()
    if not isinstance(ax, Axes):
        raise InputTypeError(f"ax must be one matplotlib Axes, not a {type(ax).__name__}.")
    return ax


def literal(text: object, most: int = 60) -> str:
    """Text that matplotlib shows as it is when given `**TEXT`, cut in the middle if long."""
    shown = visible(str(text))
    if len(shown) > most:
        shown = f"{shown[: most // 2]}…{shown[1 - most // 2 :]}"
    return shown.replace("$", r"\$")


def label(ax: Axes, xlabel: str, ylabel: str, title: str = "") -> None:
    """Name the axes and the panel."""
    ax.set_xlabel(literal(xlabel, 70), **TEXT)
    ax.set_ylabel(literal(ylabel, 50), **TEXT)
    if title:
        lines = textwrap.wrap(visible(title), 64, max_lines=3, placeholder=" …")
        text = "\n".join(literal(line, 64) for line in lines)
        # Without a height, matplotlib measures every tick label to find one, at each drawing.
        ax.set_title(text, fontsize="medium", y=1, **TEXT)


def name_ticks(axis: Any, names: Sequence[str]) -> None:
    """Name the positions 0, 1, 2 and so on; only some of them, if there are many."""
    places = range(0, len(names), -(-len(names) // _MOST_TICKS))
    texts = [literal(names[place], 24) for place in places]
    is_crowded = axis.axis_name == "x" and len(texts) * (max(map(len, texts)) + 1) > 60
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axis.set_ticks(places, texts, **slant, **TEXT)


def fit_ticks(axis: Any, values: Any) -> None:
    """Keep dates from running into each other, and whole numbers, such as years, whole."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
    from matplotlib.ticker import MaxNLocator, ScalarFormatter

    values = np.asarray(values)
    locator, formatter = axis.get_major_locator(), axis.get_major_formatter()
    if values.dtype.kind == "M":
        axis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
        axis.set_major_formatter(ConciseDateFormatter(locator))
    elif isinstance(locator, MaxNLocator) and isinstance(formatter, ScalarFormatter):
        values = values[np.isfinite(values)]
        if (values == np.rint(values)).all() and np.abs(values).max(initial=0) < 1e9:
            locator.set_params(integer=True, nbins=6 if values.max(initial=0) >= 1e5 else "auto")
            formatter.set_useOffset(False)
            formatter.set_scientific(False)


def colours(count: int) -> list[Any]:
    """Distinct colours: the user's cycle, if it is long enough."""
    from matplotlib import colormaps, rcParams

    if count <= len(rcParams["axes.prop_cycle"]):
        return [f"C{place}" for place in range(count)]
    return list(map(tuple, colormaps["turbo"](np.linspace(0.05, 0.95, count))))


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[str], title: str = "") -> None:
    """A legend beside the panel, where it hides no point."""
    shown = handles[:_MOST_IN_LEGEND]
    if len(shown) < len(handles):
        title += f" (first {len(shown)} of {len(handles):,})"
    # Named afterwards, because matplotlib drops an entry whose name starts with an underscore.
    box = ax.legend(
        shown,
        ["-"] * len(shown),
        title=literal(title, 40),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize="small",
    )
    box.get_title().set(**TEXT)
    for text, name in zip(box.get_texts(), names, strict=False):
        text.set(text=literal(name, 24), **TEXT)


def scatter(
    ax: Axes, x: Any, y: Any, colour: Any = GREY, groups: Indices | None = None, **style: Any
) -> None:
    """Points, in one colour or in `colour[group]`. Those that are not finite are left out.

    Of very many points, one stands for each small cell and is darker the more the cell holds.
    So the picture takes a bounded time to draw, and still shows every outlier.
    """
    from matplotlib.colors import to_rgba_array

    x, y = np.asarray(x), np.asarray(y)
    rows = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    count = max(len(rows), 1)
    size, opacity = np.clip(300 / count**0.5, 7, 26), np.clip(14 / count**0.5, 0.3, 0.8)
    if count > _MOST_POINTS:
        rows, opacity = _one_to_a_cell(x, y, rows)
    palette = to_rgba_array(colour)
    faces = palette[np.zeros(len(rows), dtype=int) if groups is None else groups[rows]]
    faces[:, 3] = opacity
    style = {"s": size, "linewidths": 0, "rasterized": count > _MOST_POINTS, "zorder": 1} | style
    ax.scatter(x[rows], y[rows], c=faces, **style)


def _one_to_a_cell(x: Any, y: Any, rows: Indices) -> tuple[Indices, Floats]:
    cells = _cell(x[rows]) * (_CELLS + 1) + _cell(y[rows])
    counts = np.bincount(cells)
    # In shuffled order, so that where groups overlap, the last in the data does not hide the rest.
    order = np.random.default_rng(0).permutation(len(rows))
    chosen = np.zeros(len(counts), dtype=np.intp)
    chosen[cells[order]] = order
    chosen = np.sort(chosen[counts > 0])
    depth = np.log(counts[cells[chosen]]) / np.log(max(counts.max(), 2))
    return rows[chosen], 0.33 + 0.6 * depth**2


def _cell(values: Any) -> Indices:
    offsets = (values - values.min()).astype(float)
    return (offsets / (offsets.max() or 1) * _CELLS).astype(np.intp)


def loosened(values: Any) -> Any:
    """Very many small whole numbers, jittered so that a scatter shows how many each has."""
    if len(values) <= _MOST_POINTS or values.dtype.kind != "f" or (values != np.rint(values)).any():
        return values
    extent = np.ptp(values)
    return values + jitter(len(values), min(0.3, 0.04 * extent), seed=1) if extent < 60 else values


def jitter(count: int, half_width: float, seed: int = 0) -> Floats:
    """Small repeatable shifts, which part the points that share a position."""
    return np.random.default_rng(seed).uniform(-half_width, half_width, count)
