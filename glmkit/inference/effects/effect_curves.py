"""A model's predictions along one variable, with the data to set beside them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.errors import DataError, LimitError, OptionError
from glmkit.formula.collation import level_label
from glmkit.formula.evaluate import Scope
from glmkit.formula.frames import Data
from glmkit.formula.syntax import Node, Number
from glmkit.formula.values import Numeric
from glmkit.immutable import immutable
from glmkit.inference.effects.grid import Axis, Grid
from glmkit.sources.model_data import ModelData

MAX_CURVES = 20


@immutable
class EffectCurves:
    """One curve along `axis` for each value of a second variable, or else just one."""

    axis: Axis
    x: Floats
    heights: Floats  # (curves, the fit and any two ends of its interval, x)
    names: list[str]
    targets: Floats
    groups: Indices | None  # the curve nearest to each row
    response: str
    held: str


def with_constant_offset(data: ModelData) -> ModelData:
    """An offset given as an array has no value for new rows, so they get its mean."""
    given = data.recipe.offset
    if not isinstance(given, Numeric):
        return data
    values = given.data if data.used is None or not given.data.ndim else given.data[data.used]
    return replace(data, recipe=replace(data.recipe, offset=Number(float(values.mean()))))


def effect_curves(
    data: ModelData, predict: Callable[[Any], Any], link: str, variable: str | None, by: str | None
) -> EffectCurves:
    """`predict` turns new rows into their fit, or a frame of it and its interval's ends."""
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
    x, predicted = varied[axis.name], np.asarray(predict(grid.rows(varied)), dtype=float)
    if np.isnan(predicted).all():
        raise DataError(
            f"The fit cannot estimate the effect of {axis.name} with the other variables held "
            "still, because some coefficients are aliased. Remove the terms that have them."
        )
    heights = predicted.reshape(len(names), len(x), -1).transpose(0, 2, 1)[:, :3]
    targets, response = data.source.gather(lambda block: block.y), data.response_label
    if data.classes:
        response = f"P({response} = {level_label(data.classes[1])})"
    if link in ("log", "identity") and (shift := _offset_shift(data, grid, list(varied))).any():
        with np.errstate(all="ignore"):
            targets = targets * np.exp(shift) if link == "log" else targets + shift
        response += ", at the same offset"
    return EffectCurves(axis, x, heights, names, targets, groups, response, grid.held(*varied))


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
