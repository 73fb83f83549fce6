"""From the arguments of a public call to a Request. Only this looks at the caller's variables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from math import inf
from typing import Any

import numpy as np
import pandas as pd

from glmkit.errors import DataError, InputTypeError, OptionError, caller
from glmkit.formula.frames import Data
from glmkit.formula.random_terms import refuse_bars
from glmkit.formula.syntax import Node, names_in, parse
from glmkit.formula.terms import Terms, check_is_text, members_in, terms_of
from glmkit.formula.values import Factor, Numeric, array_of
from glmkit.sources.batches import as_batches
from glmkit.sources.model_data import row_labels
from glmkit.sources.subset import chosen_positions, is_condition
from glmkit.toolbox.call import ROW_OPTIONS, Request
from glmkit.toolbox.environment import callers_variables, with_members

_COPIED_CELLS = 100_000  # the context may be all of a program's variables


def request_of(
    function: Callable[..., Any],
    formula: str | Terms,
    data: Any,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
    streams: bool = True,
    parts: Sequence[str] = ("",),
    random: bool = False,
) -> Request:
    """The arguments that all models share. Unless the model `streams`, lazy data is read whole.

    `parts` name the right-hand sides, for a model that splits its formula by |. Only a model that
    has `random` effects takes a term such as (1 | g).
    """
    if not isinstance(formula, Terms):
        check_is_text(formula)
    data_name = name_of(data)
    for name, mapping in (("contrasts", contrasts), ("context", context)):
        if mapping is not None and not isinstance(mapping, Mapping):
            raise InputTypeError(f"{name} must be a dict, not a {type(mapping).__name__}.")
    contrasts = deepcopy(dict(contrasts)) if contrasts else None
    context = {name: _private(entry) for name, entry in context.items()} if context else {}
    given = [parse(v) if isinstance(v, str) else v for v in (weights, offset, subset)]
    if data is None:
        data = callers_variables([*nodes_of(_terms(formula, _no_columns, parts)), *given], context)
    batches = as_batches(data) if streams else None
    table = data.fork() if isinstance(data, Data) else Data(batches.header() if batches else data)
    if batches and not all(isinstance(option, Node | None) for option in given):
        raise OptionError(
            "With data read in batches, weights, offset and subset are R expressions over its "
            'columns, such as weights="n", and not arrays.'
        )
    terms = _terms(formula, lambda: table.names, parts)
    if not random:
        refuse_bars(function.__name__, terms.bars)
    has_options = weights is not None or offset is not None or subset is not None
    if terms.members or (has_options and members_in(given)):
        context = with_members(context, [*nodes_of(terms), *given], data, table)
    if has_options:
        weights, offset, subset = map(partial(_row_option, table, terms), ROW_OPTIONS, given)
    return Request(
        function, terms, table, batches, data_name, weights, offset, subset, contrasts, context
    )


def _terms(formula: str | Terms, columns: Callable[[], list[str]], parts: Sequence[str]) -> Terms:
    return formula if isinstance(formula, Terms) else terms_of(formula, columns, parts)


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


def header(data: Any) -> Data:
    """Any data's columns. Data that is read in batches has no rows here."""
    batches = as_batches(data)
    return data if isinstance(data, Data) else Data(batches.header() if batches else data)


def with_callers_variables(table: Data, nodes: Iterable[Any], context: Any) -> Data:
    """The variables as they were when the fit read them, and any new ones as they are now."""
    held = {name: table.read(name) for name in table.names}
    known = {**context, **held} if isinstance(context, Mapping) else held
    merged = Data(callers_variables(nodes, known) | held)
    merged.index = table.index
    return merged
