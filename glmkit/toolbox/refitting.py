"""Making a fit's call again, with changes."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from glmkit.errors import DataError, OptionError, listing, suggestion
from glmkit.formula.deparse import deparse
from glmkit.formula.frames import Data
from glmkit.formula.syntax import Name, Node, names_in, parse
from glmkit.formula.terms import Terms, terms_of
from glmkit.formula.values import Numeric
from glmkit.formula.variables import NumericVariable
from glmkit.sources.batches import as_batches
from glmkit.sources.model_data import ModelData
from glmkit.toolbox.alignment import Alignment
from glmkit.toolbox.call import ROW_OPTIONS, callers_variables, name_of, nodes_of, read
from glmkit.toolbox.fit import Fit

Fitted = TypeVar("Fitted", bound=Fit)


def call_again(
    fit: Fitted,
    formula: str,
    data: Any,
    changes: Mapping[str, Any],
    alignment: Alignment | None = None,
) -> Fitted:
    """The fit's function on a whole formula, with its own data and options but for those given.

    New data comes with its `alignment`.
    """
    call = fit._call
    known = inspect.signature(call.function).parameters
    for name in changes.keys() - known.keys():
        raise OptionError(
            f"{call.function.__name__} has no option {name!r}.{suggestion(name, known)}"
        )
    if alignment:
        changes = _carried(alignment, formula, changes)
    # A mapping's rows are in the order of the first Series read, which the alignment has settled.
    source = alignment.new if alignment and isinstance(data, Mapping) else data
    table, options = _arguments(fit, formula, source, changes)
    given = {name: v for name, v in {**call.options, **options}.items() if v is not None}
    has_own_link = getattr(given.get("family"), "relinked", False)
    if has_own_link and "link" in changes and changes["link"] is None:
        raise OptionError("The link is part of the family: give family= again, or name a link.")
    new = call.function(formula, table, **given)
    new._call = replace(new._call, data_name=call.data_name if data is None else name_of(data))
    return new


def _carried(alignment: Alignment, formula: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The changes, and the options that are not changed as they apply to the new rows."""
    kept = {n: getattr(alignment.old.recipe, n) for n in ROW_OPTIONS if n not in changes}
    if "context" not in changes:
        terms = terms_of(formula, lambda: alignment.new.names)
        alignment.check_context([*nodes_of(terms), *kept.values()])
    carried = {n: alignment.carried(v, n, f"Give {n}= again, or {n}=None") for n, v in kept.items()}
    return carried | dict(changes)


def on_same_rows(fit: Fitted, formula: str) -> Fitted:
    """As `call_again`, but rows stay out that the fit lost to a variable which is now gone."""
    old, held = fit._data, _held_rows(fit._data)
    if held:
        table, options = _arguments(fit, formula, None, {})
        if read(formula, table, old.recipe.response, **options).rows == old.rows:
            held = {}
    return call_again(fit, formula, None, held)


def encode(fit: Fit, terms: Terms) -> ModelData:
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
    """The subset that leaves out the fit's incomplete rows, whatever the formula."""
    if not data.incomplete:
        return {}
    if data.used is not None:
        is_mask = data.used.dtype == bool
        return {"subset": Numeric(data.used.astype(float), "logical" if is_mask else "number")}
    subset, columns = data.recipe.subset, header(data.origin)
    tests = [f"({deparse(subset)})"] if isinstance(subset, Node) else []
    for at, variable in data.design.variables.items():
        nodes = [data.design.terms.variables[at]]
        if isinstance(variable, NumericVariable) and len(variable.suffixes) > 1:
            nodes = [Name(name) for name in names_in(nodes[0]) if name in columns]
        tests += [f"!is.na({deparse(node)})" for node in nodes]
    return {"subset": " & ".join(tests)} if tests else {}


def _arguments(
    fit: Fit, formula: str, data: Any, changes: Mapping[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """The data, and the options that say which rows and columns the model has."""
    recipe = fit._data.recipe
    options = {name: getattr(recipe, name) for name in (*ROW_OPTIONS, "context")} | dict(changes)
    table = fit._data.origin if data is None else data
    terms = terms_of(formula, lambda: header(table).names)
    used = {terms.labels[at] for term in terms.terms for at in term.variables}
    contrasts = {name: spec for name, spec in (recipe.contrasts or {}).items() if name in used}
    if data is None and fit._call.data_name is None:
        given = [parse(v) if isinstance(v := options[name], str) else v for name in ROW_OPTIONS]
        table = with_callers_variables(
            header(table), [*nodes_of(terms), *given], options["context"]
        )
    return table, {"contrasts": contrasts or None} | options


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
