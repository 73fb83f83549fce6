"""The weights and offset of new rows. A row of weight w has 1 / w of the noise variance."""

from dataclasses import replace
from typing import Any

import numpy as np

from glmkit.errors import DataError, FormulaError, OptionError
from glmkit.formula.deparse import deparse
from glmkit.formula.frames import Data
from glmkit.formula.syntax import Node, names_in, parse
from glmkit.formula.values import Numeric
from glmkit.sources.model_data import ModelData

_NEEDED = "A prediction interval needs each new row's weight"
_REMEDY = "give weights= as a number, an array or an R expression."


def new_weights(data: ModelData, newdata: Any, interval: str | None, given: Any) -> Any:
    """The weights that a prediction interval needs for new rows: those given, or the fit's."""
    if interval == "prediction" and newdata is not None:
        return _own_weights(data) if given is None else given
    if given is not None:
        raise OptionError('weights= is for interval="prediction" with newdata.')
    return None


def _own_weights(data: ModelData) -> Node | None:
    weights, context = data.recipe.weights, data.recipe.context
    if weights is None:
        return None
    if isinstance(weights, Node) and not any(np.ndim(context.get(n, 0)) for n in names_in(weights)):
        return weights
    raise OptionError(f"{_NEEDED}, and the fit's weights were an array: {_REMEDY}")


def with_new_rows(
    data: ModelData, weights: Any, offset: Any, new: Data, is_lazy: bool
) -> ModelData:
    """The data whose `map_new` puts these weights and this offset in its blocks."""
    if isinstance(weights, Node) and weights is data.recipe.weights:
        try:
            data.scope(new).evaluate(weights)
        except FormulaError:
            raise DataError(
                f"{_NEEDED}, and newdata lacks a column of weights = {deparse(weights)}. Add it, "
                f"or {_REMEDY}"
            ) from None
    if new.rows is None:
        # A Series is aligned on a mapping's index, which is known once its columns are read.
        for name in data.recipe.input_names:
            new.get(name)
    weights, offset = _read(weights, "weights", new, is_lazy), _read(offset, "offset", new, is_lazy)
    return replace(data, recipe=replace(data.recipe, new_weights=weights, new_offset=offset))


def _read(given: Any, name: str, new: Data, is_lazy: bool) -> Node | Numeric | None:
    if isinstance(given, str):
        return parse(given)
    if given is None or isinstance(given, Node):
        return given
    if is_lazy and np.ndim(given):
        raise OptionError(f"With lazy newdata, {name} must be a number or an R expression.")
    if not isinstance(numbers := new.vector(given, name), Numeric):
        raise DataError(f"{name} must be numbers, not text or categories.")
    return numbers
