"""The weights and offset of new rows: those that are given, or the fit's own evaluated on them."""

from dataclasses import replace
from typing import Any

import numpy as np

from glmkit.errors import DataError, FormulaError, OptionError
from glmkit.formula.deparse import deparse
from glmkit.formula.frames import Data
from glmkit.formula.syntax import Node, names_in, parse
from glmkit.formula.values import Numeric
from glmkit.sources.model_data import ModelData

_REMEDY = "Give weights= as a number, an array or an R expression; 1 weighs all rows alike."


def can_evaluate(data: ModelData, new: Data, node: Node) -> bool:
    """Whether one of the fit's expressions has a value for the new rows."""
    if _reads_an_array(data, new, node):
        return False
    try:
        data.scope(new).evaluate(node)
    except FormulaError:
        return False
    return True


def _reads_an_array(data: ModelData, new: Data, node: Node) -> bool:
    """One from `context`, whose values belong to the fit's own rows."""
    return any(
        name not in new and np.ndim(data.recipe.context.get(name, 0)) for name in names_in(node)
    )


def own_weights(data: ModelData, new: Data) -> Node | None:
    """The fit's expression for its weights, which the new rows must be able to evaluate."""
    weights = data.recipe.weights
    if weights is None:
        return None
    if isinstance(weights, Numeric) or _reads_an_array(data, new, weights):
        raise OptionError(f"The fit's weights were an array, so newdata has none. {_REMEDY}")
    if not can_evaluate(data, new, weights):
        raise DataError(f"newdata lacks a column of weights = {deparse(weights)}. {_REMEDY}")
    return weights


def with_new_rows(
    data: ModelData, weights: Any, offset: Any, new: Data, is_lazy: bool
) -> ModelData:
    """The data whose `map_new` puts these weights and this offset in its blocks."""
    weights = read_option(data, weights, "weights", new, is_lazy)
    offset = read_option(data, offset, "offset", new, is_lazy)
    return replace(data, recipe=replace(data.recipe, new_weights=weights, new_offset=offset))


def read_option(
    data: ModelData, given: Any, name: str, new: Data, is_lazy: bool
) -> Node | Numeric | None:
    """A number, an array or an R expression, as the weights or the offset of the new rows."""
    if isinstance(given, str):
        return parse(given)
    if given is None or isinstance(given, Node):
        return given
    if is_lazy and np.ndim(given):
        raise OptionError(f"With lazy newdata, {name} must be a number or an R expression.")
    if new.rows is None:
        # A Series is aligned on a mapping's index, which is known once its columns are read.
        for column in data.recipe.input_names:
            new.get(column)
    if not isinstance(numbers := new.vector(given, name), Numeric):
        raise DataError(f"{name} must be numbers, not text or categories.")
    return numbers
