"""A user's call, from its arguments to encoded data and to the text that a summary shows."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from math import inf
from typing import Any

import numpy as np
import pandas as pd

from glmkit.errors import DataError, InputTypeError, OptionError, caller
from glmkit.formula.deparse import deparse
from glmkit.formula.frames import Data
from glmkit.formula.syntax import Node, names_in, parse
from glmkit.formula.terms import Terms, check_is_text, members_in, terms_of
from glmkit.formula.values import Factor, Numeric, array_of
from glmkit.immutable import immutable
from glmkit.sources.batches import as_batches
from glmkit.sources.model_data import ModelData, prepare, row_labels
from glmkit.sources.model_frame import Recipe, ResponseKind
from glmkit.sources.subset import chosen_positions, is_condition
from glmkit.sources.survey import prepare_batches
from glmkit.toolbox.environment import callers_variables, with_members

ROW_OPTIONS = ("weights", "offset", "subset")
_COPIED_CELLS = 100_000  # the context may be all of a program's variables


@immutable
class ModelCall:
    """How a fit was made. `options` are the function's own, apart from those in the recipe."""

    function: Callable[..., Any]
    options: Mapping[str, Any]
    data_name: str | None  # the caller's name for the data; None if there was no data argument

    def text(self, recipe: Recipe) -> str:
        """As R would show it."""
        shown = {"formula": recipe.terms.text}
        shown |= {name: _shown(value) for name, value in self.options.items() if value is not None}
        if self.data_name:
            shown["data"] = self.data_name
        for name in ROW_OPTIONS:
            if (given := getattr(recipe, name)) is not None:
                shown[name] = name if isinstance(given, Numeric) else deparse(given)
        if recipe.contrasts:
            pairs = (f"{name} = {_shown(spec)}" for name, spec in recipe.contrasts.items())
            shown["contrasts"] = f"list({', '.join(pairs)})"
        arguments = ", ".join(f"{name} = {text}" for name, text in shown.items())
        return f"{self.function.__name__}({arguments})"


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return f'"{value}"'
    if isinstance(value, bool):
        return str(value).upper()
    if hasattr(value, "r_call"):
        return value.r_call
    if np.ndim(value) or isinstance(value, Mapping):
        return "..."
    return f"{value:g}" if isinstance(value, float) else str(value)


def name_of(data: Any) -> str | None:
    """The caller's variable that holds the data."""
    if data is None:
        return None
    # A copy, since another thread may be binding names.
    variables = tuple(caller()[0].f_locals.items())
    for name, value in variables:
        if value is data and name[0] != "_":
            return name
    return "data"


def read(
    formula: str,
    data: Any,
    response: ResponseKind,
    *,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
    every_level: bool = False,
) -> ModelData:
    """The one path from a formula and its data to encoded rows, for every model."""
    check_is_text(formula)
    for name, mapping in (("contrasts", contrasts), ("context", context)):
        if mapping is not None and not isinstance(mapping, Mapping):
            raise InputTypeError(f"{name} must be a dict, not a {type(mapping).__name__}.")
    contrasts = deepcopy(dict(contrasts)) if contrasts else None
    context = {name: _private(entry) for name, entry in context.items()} if context else {}
    given = [parse(v) if isinstance(v, str) else v for v in (weights, offset, subset)]
    if data is None:
        data = callers_variables([*nodes_of(terms_of(formula, _no_columns)), *given], context)
    batches = as_batches(data)
    table = data.fork() if isinstance(data, Data) else Data(batches.header() if batches else data)
    if batches and not all(isinstance(option, Node | None) for option in given):
        raise OptionError(
            "With data read in batches, weights, offset and subset are R expressions over its "
            'columns, such as weights="n", and not arrays.'
        )
    terms = terms_of(formula, lambda: table.names)
    has_options = weights is not None or offset is not None or subset is not None
    if terms.members or (has_options and members_in(given)):
        context = with_members(context, [*nodes_of(terms), *given], data, table)
    if has_options:
        weights, offset, subset = map(partial(_row_option, table, terms), ROW_OPTIONS, given)
    recipe = Recipe(terms, response, weights, offset, subset, contrasts, context, every_level)
    with np.errstate(all="ignore"):
        return prepare_batches(recipe, batches, table) if batches else prepare(recipe, table)


def _no_columns() -> list[str]:
    raise DataError("A formula with . needs data, to say which columns it stands for.")


def _private(entry: Any) -> Any:
    """Knots and the like, which a later `update` may be the first to use."""
    is_array = isinstance(entry, np.ndarray | pd.Series | pd.DataFrame)
    size = entry.size if is_array else len(entry) if isinstance(entry, list) else inf
    return entry.copy() if size <= _COPIED_CELLS else entry


def nodes_of(terms: Terms) -> list[Node | None]:
    """Every expression in a formula."""
    return [terms.response, *terms.variables, *terms.offsets]


def _row_option(table: Data, terms: Terms, name: str, value: Any) -> Node | Numeric | None:
    """An expression as it is, and an array or a Series as private numbers in the data's order.

    A subset that is not a condition becomes positions from 0.
    """
    if value is None or isinstance(value, Node | Numeric):
        return value
    rows = table.rows
    if rows is None:
        # A mapping's index is that of its first Series, which must be read before aligning.
        names = [column for node in nodes_of(terms) if node for column in names_in(node)]
        arrays = [array_of(table.read(column)) for column in names if column in table]
        rows = next((len(array) for array in arrays if array.ndim), None)
    if name == "subset" and rows is not None and not is_condition(value):
        return Numeric(chosen_positions(value, row_labels(table, rows)).astype(float))
    vector = table.vector(value, name)
    if isinstance(vector, Factor):
        raise DataError(f"{name} must be numbers, not text such as {vector.levels[:1]}.")
    return Numeric(vector.data.copy(), vector.kind)
