"""A model's predictions along one variable, with the data to set beside them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse, special

from glmkit.arrays import Floats, Indices
from glmkit.errors import DataError, LimitError, OptionError
from glmkit.formula.collation import level_label
from glmkit.formula.evaluate import Scope
from glmkit.formula.frames import Data
from glmkit.formula.syntax import Node, Number
from glmkit.formula.values import Numeric
from glmkit.immutable import immutable
from glmkit.inference.effects.grid import Axis, Grid
from glmkit.results.combinations import quantile
from glmkit.results.predictive import LinearPredictive, Predictive
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block
from glmkit.sources.text import TextData

MAX_CURVES = 20


@immutable
class EffectCurves:
    """One curve along `axis` for each outcome, and for each value of any second variable."""

    axis: Axis
    x: Floats
    heights: Floats  # (curves, the fit and any two ends of its interval, x)
    names: list[str]
    targets: Floats
    groups: Indices | None  # the curve nearest to each row
    response: str
    legend: str
    held: str


def with_constant_offset(data: ModelData) -> ModelData:
    """An offset given as an array has no value for new rows, so they get its mean."""
    given = data.recipe.offset
    if not (isinstance(given, Numeric) and given.data.size):
        return data
    values = given.data if data.used is None or not given.data.ndim else given.data[data.used]
    return replace(data, recipe=replace(data.recipe, offset=Number(float(values.mean()))))


def outcome_heights(
    model: Predictive | LinearPredictive, rows: Data, level: float | None
) -> Floats:
    """As (outcomes, the fit and the two ends of any interval, rows).

    An interval needs linear predictors. It is for a probability, by the delta method on its logit.
    """
    if isinstance(model, Predictive):
        return model.data.map_new(rows, model.means)[0][:, None]

    def heights(block: Block) -> Floats:
        found, eta = model.coefficients, model.eta(block)
        gradients = model.gradients(sparse.csr_array(found.layout.spelled_out(block.x)), eta)
        linear, errors = np.array([found.combine(row)[:2] for row in gradients]).transpose(1, 0, 2)
        p = np.where(np.isnan(linear), np.nan, model.inverse_link(eta))
        if level is None:
            return p[:, None]
        inside = np.clip(p, 1e-300, 1 - 2**-53)
        half = quantile(found.df, level) * errors / (inside * (1 - inside))
        ends = (special.expit(special.logit(inside) + side * half) for side in (-1, 1))
        return np.stack([p, *ends], axis=1)

    return model.data.map_new(rows, heights)[0]


def effect_curves(
    model: Predictive | LinearPredictive,
    predict: Callable[[Any], Floats],
    variable: str | None,
    by: str | None,
) -> EffectCurves:
    """`predict` turns new rows into heights, as `outcome_heights` lays them out."""
    data = model.data
    if isinstance(data, TextData):
        raise OptionError("Text has no typical value to draw a curve at. Use plot().")
    grid = Grid(data)
    if not grid.axes:
        raise OptionError("The model has no predictor whose effect could be drawn.")
    axis = grid[next(iter(grid.axes)) if variable is None else variable]
    varied, names, groups = {axis.name: axis.span()}, [""], None
    if by is not None:
        if grid[by] is axis:
            raise OptionError(f"by must name another variable than {by!r}.")
        varied[by] = values = grid[by].few()
        if len(values) > MAX_CURVES:
            raise LimitError(
                f"by={by!r} has {len(values):,} levels, and at most {MAX_CURVES} curves are drawn."
            )
        names = grid[by].labels(values)
        groups = np.searchsorted((values[1:] + values[:-1]) / 2, grid[by].values)
    x, predicted = varied[axis.name], predict(grid.rows(varied))
    if np.isnan(predicted).all():
        raise DataError(
            f"The fit cannot estimate the effect of {axis.name} with the other variables held "
            "still, because some coefficients are aliased. Remove the terms that have them."
        )
    heights = np.stack(np.split(predicted, len(names), axis=-1), axis=1)
    targets, response, legend = data.source.gather(lambda block: block.y), data.response_label, by
    if model.outcomes:
        groups = targets.astype(np.intp) * len(names) + (0 if groups is None else groups)
        names = [f"{outcome}, {n}" if by else outcome for outcome in model.outcomes for n in names]
        # Each class's rows are a strip below the curves.
        targets = -0.04 - 0.1 * targets / len(model.outcomes)
        response, legend = "Probability", f"{response}, {by}" if by else response
    elif data.classes:
        response = f"P({response} = {level_label(data.classes[1])})"
    link = model.family and model.family.link.name
    if link in ("log", "identity") and (shift := _offset_shift(data, grid, list(varied))).any():
        with np.errstate(all="ignore"):
            targets = targets * np.exp(shift) if link == "log" else targets + shift
        response += ", at the same offset"
    texts = response, legend or "", grid.held(*varied)
    return EffectCurves(axis, x, np.concatenate(heights), names, targets, groups, *texts)


def _offset(scope: Scope, given: Node | Numeric) -> Any:
    value = given if isinstance(given, Numeric) else scope.evaluate(given)
    assert isinstance(value, Numeric)
    return np.ravel(value.data)


def _offset_shift(data: ModelData, grid: Grid, varied: list[str]) -> Floats:
    """How each row's offset changes when the variables that are not drawn become typical.

    Without this, counts over different exposures would lie nowhere near the curve.
    """
    if not data.recipe.offsets:
        return np.zeros(1)
    scope = data.scope(Data(grid.filled({name: grid[name].values for name in varied})))
    held = sum(_offset(scope, node) for node in data.recipe.offsets)
    shift = held - data.source.gather(lambda block: block.offset)
    return np.where(np.abs(shift) < 1e-12, 0, shift)
