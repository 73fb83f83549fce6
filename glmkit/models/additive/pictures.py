"""A panel for each smooth, on the scale of the linear predictor."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from glmkit.arrays import Floats
from glmkit.errors import LimitError
from glmkit.formula.deparse import deparse
from glmkit.formula.smooths.penalties import Smooth, smooths_of
from glmkit.formula.values import Numeric
from glmkit.inference.effects.grid import Axis
from glmkit.models.additive.likelihood import GamLikelihood
from glmkit.models.additive.rows import Sampler, SmoothRows
from glmkit.report.plots import canvas
from glmkit.report.plots import smooths as pictures
from glmkit.report.plots.curves import Curve, Observations
from glmkit.report.plots.terms import TermPanel, draw_term, panel_grid
from glmkit.results.coefficients import Coefficients
from glmkit.results.combinations import quantile
from glmkit.results.working_model import WorkingModel
from glmkit.toolbox.each_term import MAX_PANELS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SHOWN_ROWS = 3_000
_STEPS, _SURFACE_STEPS = 300, 50
_TOO_FAR = 0.1  # from any row, as a share of each variable's range, for a surface to be shown


def plot_smooths(
    likelihood: GamLikelihood,
    model: WorkingModel | None,
    smooths: list[Smooth],
    residuals: bool,
    level: float,
) -> Figure:
    """Without the `model`, which needs the rows in memory, the smooths are drawn alone."""
    found, design = likelihood.coefficients, likelihood.data.design
    edf = dict(zip((s.label for s in smooths_of(design)), likelihood.measures.edf, strict=True))
    if len(smooths) > MAX_PANELS:
        raise LimitError(
            f"At most {MAX_PANELS} smooths are drawn, not {len(smooths):,}. Name some in terms."
        )
    figure = panel_grid(len(smooths), [design.terms.text, f"{100 * level:g}% intervals"])
    sampler = Sampler(model, _SHOWN_ROWS) if model else lambda _: None
    for ax, smooth in zip(figure.axes, smooths, strict=True):
        title = f"{smooth.label}, edf {edf[smooth.label]:.2f}"
        if smooth.is_random:
            pictures.draw_effects(ax, found.centred[smooth.span], title)
        elif len(smooth.variables) > 1:
            _surface(ax, found, smooth, sampler(smooth), title)
        else:
            _curve(ax, found, smooth, sampler(smooth), residuals, level)
            canvas.label(ax, deparse(smooth.variables[0]), title)
    return figure


def _curve(
    ax: Axes,
    found: Coefficients,
    smooth: Smooth,
    rows: SmoothRows | None,
    residuals: bool,
    level: float,
) -> None:
    x, basis = _steps(smooth, _STEPS)[0], np.zeros((_STEPS, len(found.centred)))
    basis[:, smooth.span] = smooth.columns(x[None]).T
    fit = basis @ found.centred
    half = quantile(found.df, level) * np.sqrt(found.covariance.along(basis))
    curve = Curve(fit) if found.infinite[smooth.span].any() else Curve(fit, fit - half, fit + half)
    points, shown = None, Axis("", Numeric(x, rows.kind if rows else "number"), None, 0).shown
    # Under a numeric `by` the curve is a slope, on whose scale the residuals do not lie.
    if rows and residuals and rows.multipliers is None:
        heights = np.interp(rows.points[0], x, fit) + rows.residuals
        points = Observations(shown(rows.points[0]), heights)
    draw_term(ax, TermPanel(smooth.label, "", shown(x), curve, points, None, None))
    if rows:
        pictures.draw_rug(ax, shown(rows.points[0]))


def _steps(smooth: Smooth, count: int) -> Floats:
    """Over each variable's range."""
    return np.linspace(smooth.ranges[:, 0], smooth.ranges[:, 1], count).T


def _surface(
    ax: Axes, found: Coefficients, smooth: Smooth, rows: SmoothRows | None, title: str
) -> None:
    """Over the first two variables, with any others at the middles of their ranges."""
    from scipy.spatial import KDTree

    names, middles = list(map(deparse, smooth.variables)), smooth.ranges.mean(axis=1)
    grid = np.array(np.meshgrid(*_steps(smooth, _SURFACE_STEPS)[:2]))
    points = np.repeat(middles[:, None], grid[0].size, axis=1)
    points[:2] = grid.reshape(2, -1)
    heights = found.centred[smooth.span] @ smooth.columns(points)
    if rows:
        widths = np.ptp(smooth.ranges[:2], axis=1)
        distances = KDTree(rows.points[:2].T / widths).query(points[:2].T / widths)[0]
        heights[distances > _TOO_FAR] = np.nan
    title += "".join(f", {n} = {at:.4g}" for n, at in zip(names[2:], middles[2:], strict=True))
    shown = rows.points[:2] if rows else None
    pictures.draw_surface(ax, grid, heights.reshape(grid[0].shape), shown, names, title)
