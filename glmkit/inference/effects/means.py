"""Marginal means and slopes on a reference grid, as linear functions of the coefficients."""

from collections.abc import Sequence
from dataclasses import replace
from math import nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.inference.effects.derivatives import curvature
from glmkit.inference.effects.reference_grid import ReferenceGrid
from glmkit.inference.effects.response_scale import ResponseScale
from glmkit.inference.effects.settings import Labels, index_of, shown
from glmkit.inference.effects.trends import Trend
from glmkit.results.predictive import LinearPredictive


class Means(NamedTuple):
    """Each is a row times the coefficients plus an offset, or has that tangent at the estimates."""

    rows: sparse.csr_array
    offsets: Floats  # NaN where there is no such mean
    cells: dict[str, Indices]  # each one's place on each axis; the first varies fastest
    levels: dict[str, list[Any]]
    compared: list[str]  # the first axes, within each combination of the others

    @property
    def by(self) -> list[str]:
        return [name for name in self.cells if name not in self.compared]

    @property
    def groups(self) -> Indices:
        """Which combination of `by` each is in. Nested groups differ in size."""
        is_new = np.zeros(len(self.offsets), bool)
        for name in self.by:
            is_new[1:] |= np.diff(self.cells[name]) != 0
        return np.cumsum(is_new)

    def labels(self, names: Sequence[str], places: Any) -> list[Labels]:
        """Of some of the means, on some axes."""
        return [Labels(name, shown(self.levels[name]), self.cells[name][places]) for name in names]

    @property
    def row_labels(self) -> pd.Index:
        return index_of(self.labels(list(self.cells), ...)) if self.cells else pd.Index(["overall"])

    def repeated(self, axis: str, levels: Sequence[str], is_compared: bool) -> "Means":
        """With one more axis, if `rows` and `offsets` hold all the cells for each of its levels."""
        if not levels:
            return self
        cells = {name: np.tile(places, len(levels)) for name, places in self.cells.items()}
        cells[axis] = np.repeat(np.arange(len(levels)), len(self.offsets) // len(levels))
        compared = self.compared + [axis] * is_compared
        axes = list(dict.fromkeys([*compared, *cells]))
        order = np.lexsort([cells[name] for name in axes])
        cells, named = {n: cells[n][order] for n in axes}, self.levels | {axis: list(levels)}
        return Means(self.rows[order], self.offsets[order], cells, named, compared)


def link_means(model: LinearPredictive, grid: ReferenceGrid, trend: Trend | None) -> Means:
    """Of each linear predictor in turn."""
    means, count = _of_columns(grid, trend), len(model.predictors) or 1
    rows = means.rows
    if model.predictors:
        rows = sparse.kron(sparse.eye_array(count, count + model.constants), rows, format="csr")
    offsets = np.broadcast_to(means.offsets, (count, means.rows.shape[0])).ravel()
    return means._replace(rows=model.by_coefficient(rows), offsets=offsets)


def response_means(model: LinearPredictive, grid: ReferenceGrid, trend: Trend | None) -> Means:
    """Of each outcome in turn. As in R, it is predicted in every cell, and only then averaged."""
    (cells, shares), coef = grid.whole(), model.coefficients.multipliers

    def predictors(trend: Trend | None) -> tuple[sparse.csr_array, Floats]:
        x, offsets = grid.means(cells, trend)
        return x, (x @ model.by_predictor(coef).T).T + model.aligned(offsets)

    x, eta = predictors(None)
    values, gradients = model.inverse_link(eta), model.gradients(x, eta)
    if trend:
        (x_slope, slope), jacobian = predictors(trend), model.jacobian
        values = (jacobian(eta) * model.as_read(slope)).sum(axis=1)
        bent = replace(model, jacobian=lambda eta: curvature(jacobian, eta, slope))
        parts = zip(model.gradients(x_slope, eta), bent.gradients(x, eta), strict=True)
        gradients = (first + second for first, second in parts)
    rows, means = sparse.vstack([shares @ g for g in gradients], "csr"), _of_columns(grid, None)
    is_open = np.isnan(np.atleast_2d(means.offsets)[0])
    offsets = np.where(is_open, nan, (shares @ values.T).T).ravel() - rows @ coef
    return means._replace(rows=rows, offsets=offsets)


def on_scale(model: LinearPredictive, scale: ResponseScale) -> LinearPredictive:
    """The model of one mean, with any transformation of its response undone too."""
    return replace(
        model,
        inverse_link=lambda eta: scale.undone(eta)[0],
        jacobian=lambda eta: scale.undone(eta)[1][None],
    )


def _of_columns(grid: ReferenceGrid, trend: Trend | None) -> Means:
    cells = grid.cells(grid.focal)
    levels = {name: grid.axes[name].levels for name in cells}
    return Means(*grid.means(cells, trend), cells, levels, grid.compared)
