"""A user's call, from its arguments to encoded data and to the text that a summary shows."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from glmkit.errors import DataError, InputTypeError, OptionError, caller
from glmkit.formula.deparse import deparse
from glmkit.formula.frames import Data
from glmkit.formula.syntax import Node, names_in, parse
from glmkit.formula.terms import Terms, terms_of
from glmkit.formula.values import Factor, Numeric
from glmkit.immutable import immutable
from glmkit.sources.batches import as_batches
from glmkit.sources.model_data import ModelData, prepare
from glmkit.sources.model_frame import Recipe, ResponseKind
from glmkit.sources.survey import prepare_batches

ROW_OPTIONS = ("weights", "offset", "subset")


@immutable
class Call:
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
) -> ModelData:
    """The one path from a formula and its data to encoded rows, for every model."""
    for name, mapping in (("contrasts", contrasts), ("context", context)):
        if mapping is not None and not isinstance(mapping, Mapping):
            raise InputTypeError(f"{name} must be a dict, not a {type(mapping).__name__}.")
    given = [parse(v) if isinstance(v, str) else v for v in (weights, offset, subset)]
    if data is None:
        terms = terms_of(formula, _no_columns)
        data = callers_variables([*nodes_of(terms), *given], context or {})
    batches = as_batches(data)
    table = data.fork() if isinstance(data, Data) else Data(batches.header() if batches else data)
    if batches and not all(isinstance(option, Node | None) for option in given):
        raise OptionError(
            "With data read in batches, weights, offset and subset are R expressions over its "
            'columns, such as weights="n", and not arrays.'
        )
    terms = terms_of(formula, lambda: table.names)
    if weights is not None or offset is not None or subset is not None:
        weights, offset, subset = map(partial(_row_option, table, terms), ROW_OPTIONS, given)
    recipe = Recipe(terms, response, weights, offset, subset, contrasts, context or {})
    with np.errstate(all="ignore"):
        return prepare_batches(recipe, batches, table) if batches else prepare(recipe, table)


def _no_columns() -> list[str]:
    raise DataError("A formula with . needs data, to say which columns it stands for.")


def nodes_of(terms: Terms) -> list[Node | None]:
    """Every expression in a formula."""
    return [terms.response, *terms.variables, *terms.offsets]


def callers_variables(nodes: Iterable[Any], context: Mapping[str, Any]) -> dict[str, Any]:
    """The variables that the expressions name. Functions still come from `context` alone."""
    frame = caller()[0]
    visible = {**frame.f_globals, **frame.f_locals}
    names = {name for node in nodes if isinstance(node, Node) for name in names_in(node)}
    if names.difference(visible, context):
        # The error for the unknown name will look among these for the one that was meant.
        names |= {name for name, v in visible.items() if hasattr(v, "shape") or isinstance(v, list)}
    return {n: v for n, v in visible.items() if n in names and n not in context}


def _row_option(table: Data, terms: Terms, name: str, value: Any) -> Node | Numeric | None:
    """An expression as it is, and an array or a Series as private numbers in the data's order."""
    if value is None or isinstance(value, Node | Numeric):
        return value
    if table.rows is None:
        # A mapping's index is that of its first Series, which must be read before aligning.
        nodes = [node for node in (terms.response, *terms.variables) if node]
        for column in (column for node in nodes for column in names_in(node) if column in table):
            table.read(column)
    vector = table.vector(value, name)
    if isinstance(vector, Factor):
        raise DataError(f"{name} must be numbers, not text such as {vector.levels[:1]}.")
    return Numeric(vector.data.copy(), vector.kind)
