"""Making a fit's call again, with changes."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from glmkit.errors import DataError, OptionError, listing, suggestion
from glmkit.formula.frames import Data
from glmkit.formula.syntax import parse
from glmkit.formula.terms import Terms, terms_of
from glmkit.formula.values import Numeric
from glmkit.models.call import _ROW_OPTIONS, _callers_variables, name_of, read
from glmkit.models.model import Model
from glmkit.sources.model_data import ModelData

Fitted = TypeVar("Fitted", bound=Model)


def call_again(fit: Fitted, formula: str, data: Any, changes: Mapping[str, Any]) -> Fitted:
    """The fit's function on a whole formula, with its own data and options but for those given."""
    call = fit._call
    known = inspect.signature(call.function).parameters
    for name in changes.keys() - known.keys():
        raise OptionError(
            f"{call.function.__name__} has no option {name!r}.{suggestion(name, known)}"
        )
    if data is not None:
        _check_arrays_fit(fit._data, data, changes)
    table, options = _arguments(fit, formula, data, changes)
    own = {name: value for name, value in call.options.items() if value is not None}
    new = call.function(formula, table, **(own | options))
    new._call = replace(new._call, data_name=call.data_name if data is None else name_of(data))
    return new


def on_same_rows(fit: Fitted, formula: str) -> Fitted:
    """As `call_again`, but rows stay out that the fit lost to a variable which is now gone."""
    old, held = fit._data, _held_rows(fit._data)
    if held:
        table, options = _arguments(fit, formula, None, {})
        if read(formula, table, old.recipe.response, **options).rows == old.rows:
            held = {}
    return call_again(fit, formula, None, held)


def encode(fit: Model, terms: Terms) -> ModelData:
    """The fit's own rows under other terms."""
    old = fit._data
    table, options = _arguments(fit, terms.text, None, _held_rows(old))
    new = read(terms.text, table, old.recipe.response, **options)
    if new.rows != old.rows:
        added = [label for label in terms.labels if label not in old.recipe.terms.labels]
        raise DataError(
            f"{old.rows - new.rows:,} of the fit's {old.rows:,} rows have missing values in the "
            f"scope's {listing(added)}, and models must be compared on the same rows. Fit the "
            "first model to the complete rows, or leave those variables out of the scope."
        )
    return new


def _held_rows(data: ModelData) -> dict[str, Any]:
    if data.used is None or not data.incomplete:
        return {}
    return {"subset": Numeric(data.used.astype(float), "logical")}


def _arguments(
    fit: Model, formula: str, data: Any, changes: Mapping[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """The data, and the options that say which rows and columns the model has."""
    recipe = fit._data.recipe
    options = {name: getattr(recipe, name) for name in (*_ROW_OPTIONS, "context")} | dict(changes)
    table = fit._data.table if data is None else data
    terms = terms_of(formula, lambda: (table if data is None else Data(data)).names)
    used = {terms.labels[at] for term in terms.terms for at in term.variables}
    contrasts = {name: spec for name, spec in (recipe.contrasts or {}).items() if name in used}
    if data is None and fit._call.data_name is None:
        table = _with_callers_variables(table, terms, options)
    return table, {"contrasts": contrasts or None} | options


def _with_callers_variables(table: Data, terms: Terms, options: Mapping[str, Any]) -> Data:
    """The variables as they were when the fit read them, and any new ones as they are now."""
    given = [parse(v) if isinstance(v := options[name], str) else v for name in _ROW_OPTIONS]
    held = {name: table.read(name) for name in table.names}
    context = options["context"] if isinstance(options["context"], Mapping) else {}
    merged = Data(_callers_variables(terms, given, {**context, **held})[0] | held)
    merged.index = table.index
    return merged


def _check_arrays_fit(old: ModelData, data: Any, changes: Mapping[str, Any]) -> None:
    """Options given as arrays belong to the old rows, so new data must have the same labels."""
    for name in _ROW_OPTIONS:
        if name not in changes and isinstance(getattr(old.recipe, name), Numeric):
            before, now = old.table.index, Data(data).index
            if before is not None and now is not None and not before.equals(now):
                raise OptionError(
                    f"{name} was given as an array for other rows than the new data's. "
                    f"Give {name}= again, or {name}=None."
                )
