"""scikit-learn's X and y as a formula and its data, in which no predictor holds the response."""

from collections.abc import Collection, Mapping
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from glmkit.errors import DataError, FormulaError, OptionError, listing
from glmkit.formula.algebra import DOT
from glmkit.formula.columns import to_value
from glmkit.formula.deparse import deparse
from glmkit.formula.frames import Data
from glmkit.formula.syntax import Name, Node, names_in, parse
from glmkit.formula.terms import Terms, members_in
from glmkit.formula.values import Factor, Numeric, Value, array_of
from glmkit.sources.model_frame import training_frame
from glmkit.toolbox.call import ROW_OPTIONS
from glmkit.toolbox.fit import Fit

_FIRST_ROWS = 50


def with_response(
    formula: str, X: Any, y: Any, y_name: Any, options: Mapping[str, Any], kind: type[Fit]
) -> tuple[str, Any]:
    """The formula with a left side, and X with y as the column of that name."""
    table = Data(X)
    terms, written = kind._terms_of(formula, lambda: table.names), names_in(parse(formula))
    if terms.response is None:
        name = next(name for n in count() if (name := "y" + "_" * n) not in table)
        formula = f"{name} {terms.text}"
    elif isinstance(terms.response, Name):
        name = terms.response.name
    else:
        raise FormulaError(
            f"The response is y, so the left of the formula can only name it, and is not "
            f"{terms.response_label}. Transform y itself, as TransformedTargetRegressor does, or "
            "give a link. For cbind(), give proportions as y and their trials as sample_weight."
        )
    _check_expressions(terms, name, _expressions(options))
    if DOT.name in written:
        label = y_name if isinstance(y_name, str) else None
        _check_dot(terms, written, table, to_value(y, "y"), label)
    if isinstance(X, pd.DataFrame):
        data = X.copy(deep=False)
        data[name] = y
        return formula, data
    return formula, {column: X[column] for column in table.names} | {name: y}


def _expressions(options: Mapping[str, Any]) -> dict[str, Node]:
    given = {name: options[name] for name in ROW_OPTIONS if options.get(name) is not None}
    for name, value in given.items():
        if not isinstance(value, str):
            raise OptionError(
                f"{name} must be an R expression over the columns of X, since an array would not "
                f"follow its rows into a fold.{' Or give fit sample_weight.' * (name == 'weights')}"
            )
    return {name: parse(text) for name, text in given.items()}


def _check_expressions(terms: Terms, response: str, options: Mapping[str, Node]) -> None:
    # `d$x` would be looked for among the caller's variables.
    for call in terms.members + members_in(options.values()):
        raise FormulaError(f"An estimator reads only X: name the column alone in {deparse(call)}.")
    offsets = [*terms.offsets, *filter(None, [options.get("offset")])]
    for node in (*(terms.variables[at] for at in terms.in_terms), *offsets):
        if response in names_in(node):
            raise FormulaError(f"{deparse(node)} reads {response}, which is the response.")


def _check_dot(
    terms: Terms, written: Collection[str], table: Data, y: Value, y_name: str | None
) -> None:
    """Refuse a `.` that takes in the column from which y came."""
    for node in (terms.variables[at] for at in terms.in_terms):
        if not isinstance(node, Name) or node.name in written:
            continue
        column = table.read(node.name)
        if array_of(column).shape == array_of(y).shape and (
            _determines(column, y) if node.name == y_name else _are_equal(column, y)
        ):
            raise FormulaError(
                f"The . takes in {node.name}, which seems to be the response. Drop it from X, name "
                f"it on the left, as in {deparse(node)} ~ ., or write it out if it is a predictor."
            )


def _determines(column: Value, y: Value) -> bool:
    """A Series keeps its name through a log or a comparison, but also when noise is added."""
    if isinstance(column, Factor):
        return bool(pd.Series(array_of(y)).groupby(column.codes).nunique().max() == 1)
    steps = np.diff(array_of(y)[column.data.argsort()])
    return bool((steps >= 0).all() or (steps <= 0).all())


def _are_equal(one: Value, other: Value) -> bool:
    parts = slice(_FIRST_ROWS), slice(None)
    return all(np.array_equal(_entries(one, rows), _entries(other, rows)) for rows in parts)


def _entries(value: Value, rows: slice) -> Any:
    if isinstance(value, Numeric):
        return value.data[rows]
    return np.array([*value.levels, None], dtype=object)[value.codes[rows]]


def check_complete(fit: Fit) -> None:
    """Refuse a fit that left out rows for their missing values."""
    data = fit._data
    if not data.incomplete:
        return
    gaps = training_frame(data.recipe, data.scope(data.table)).gaps
    raise DataError(
        f"{data.incomplete:,} of the rows have a missing value (NaN) in {listing(gaps)}. Impute "
        'them in the pipeline, or leave them out on purpose, as in subset="complete.cases(x, z)".'
    )
