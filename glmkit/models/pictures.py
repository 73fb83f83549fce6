"""The pictures of a fit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glmkit.inference.grid import Grid
from glmkit.models.fit import Fit
from glmkit.models.model import Model
from glmkit.report.plots import curves
from glmkit.sources.response import response_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_CURVES = 20


class Pictures(Fit):
    pass


def plot_fitted(model: Model, fitted: Any = None, *, ax: Axes | None = None) -> Axes:
    """A regression's fitted means against its targets; by default, its `fitted_values`."""
    targets = model._data.source.gather(lambda block: block.y)
    means = np.asarray(model.fitted_values if fitted is None else fitted)  # type: ignore[attr-defined]
    with np.errstate(all="ignore"):
        correlation = float(np.corrcoef(targets, means)[0, 1])
    return curves.plot_fitted(targets, means, correlation, response_label(model._data.recipe), ax)


def plot_effect(
    model: Model,
    variable: str | None = None,
    by: str | None = None,
    *,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """A regression's prediction along one variable (by default its first), over the data.

    `options` go to `model.predict`, which must then give the response's scale: a Series, or a
    frame of `fit`, `lwr` and `upr` for a band.
    """
    grid = Grid(model._data)
    axis = grid[next(iter(grid.axes), "") if variable is None else variable]
    varied, names = {axis.name: axis.span()}, [""]
    if by is not None:
        varied[by] = grid[by].few()
        names = grid[by].labels(varied[by])
    predicted = pd.DataFrame(model.predict(grid.rows(varied), **options))  # type: ignore[attr-defined]
    table = predicted.to_numpy().T[:3].reshape(-1, len(names), len(varied[axis.name]))
    return curves.plot_curve(
        axis.shown(varied[axis.name]),
        [curves.Curve(*table[:, at], name=name) for at, name in enumerate(names)],
        curves.Points(axis.shown(axis.values), model._data.source.gather(lambda block: block.y)),
        xlabel=axis.name,
        ylabel=response_label(model._data.recipe),
        title=grid.held(*varied),
        levels=axis.labels(axis.distinct) if axis.is_discrete else None,
        legend=by or "",
        ax=ax,
    )
