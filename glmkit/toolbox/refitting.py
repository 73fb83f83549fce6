"""Fitting a model again, with other terms, data or options."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, TypeVar

from glmkit.errors import DataError, OptionError, listing, suggestion
from glmkit.formula.syntax import Name, Node, call, names_in, parse
from glmkit.formula.terms import Terms
from glmkit.formula.values import Numeric
from glmkit.formula.variables import NumericVariable
from glmkit.sources.model_data import ModelData
from glmkit.toolbox.alignment import Alignment
from glmkit.toolbox.arguments import header, name_of, nodes_of, request_of, with_callers_variables
from glmkit.toolbox.call import ROW_OPTIONS, Request

if TYPE_CHECKING:
    from glmkit.toolbox.fit import Fit

Fitted = TypeVar("Fitted", bound="Fit")

_SHARED = ("formula", "data", *ROW_OPTIONS, "contrasts", "context")  # the options of a Request


def refit(
    fit: Fitted,
    terms: Terms,
    changes: Mapping[str, Any],
    data: Any = None,
    alignment: Alignment | None = None,
) -> Fitted:
    """With its own data and options but for those given. New data comes with its `alignment`."""
    options = _options(fit, changes)
    shared = {name: value for name, value in changes.items() if name in _SHARED}
    if alignment is None:
        return fit._fit(_request(fit, terms, shared), **options)
    for name in options.keys() - changes.keys():
        options[name] = alignment.carried(options[name], name, f"Give {name}= again")
    # A mapping's rows are in the order of the first Series read, which the alignment has settled.
    source = alignment.new if isinstance(data, Mapping) else data
    request = _request(fit, terms, _carried(alignment, terms, shared), source)
    return fit._fit(replace(request, data_name=name_of(data)), **options)


def _options(fit: Fit, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The model's own, as its `_fit` takes them."""
    function = fit._call.function
    known = inspect.signature(function).parameters
    for name in changes.keys() - known.keys():
        raise OptionError(f"{function.__name__} has no option {name!r}.{suggestion(name, known)}")
    given = {name: v for name, v in {**fit._call.options, **changes}.items() if v is not None}
    if getattr(given.get("family"), "relinked", False) and changes.get("link", "") is None:
        raise OptionError("The link is part of the family: give family= again, or name a link.")
    return {n: given.get(n, known[n].default) for n in known if n not in _SHARED}


def _request(fit: Fit, terms: Terms, changes: Mapping[str, Any], data: Any = None) -> Request:
    recipe, name = fit._data.recipe, fit._call.data_name
    used = {terms.labels[at] for at in terms.in_terms}
    contrasts = {label: spec for label, spec in (recipe.contrasts or {}).items() if label in used}
    options = {option: getattr(recipe, option) for option in (*ROW_OPTIONS, "context")}
    options |= {"contrasts": contrasts or None, **changes}
    table = fit._data.origin if data is None else data
    if data is None and name is None:
        given = [parse(v) if isinstance(v := options[o], str) else v for o in ROW_OPTIONS]
        table = with_callers_variables(
            header(table), [*nodes_of(terms), *given], options["context"]
        )
    options |= {"streams": fit._STREAMS, "random": bool(fit._terms.bars)}
    request = request_of(fit._call.function, terms, table, **options)
    return replace(request, data_name=name)


def _carried(alignment: Alignment, terms: Terms, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The changes, and the options that are not changed as they apply to the new rows."""
    kept = {n: getattr(alignment.old.recipe, n) for n in ROW_OPTIONS if n not in changes}
    if "context" not in changes:
        alignment.check_context([*nodes_of(terms), *kept.values()])
    carried = {n: alignment.carried(v, n, f"Give {n}= again, or {n}=None") for n, v in kept.items()}
    return carried | dict(changes)


def fitter(fit: Fitted) -> tuple[Callable[..., Fitted], Request]:
    """The model with its own options, and its own request, for many refits to vary."""
    return partial(fit._fit, **_options(fit, {})), _request(fit, fit._terms, {})


def on_same_rows(fit: Fitted, terms: Terms) -> Fitted:
    """As `refit`, but rows stay out that the fit lost to a variable which is now gone."""
    old, held = fit._data, _held_rows(fit._data)
    if held and _request(fit, terms, {}).encode(old.recipe.response).rows == old.rows:
        held = {}
    return refit(fit, terms, held)


def encode(fit: Fit, terms: Terms) -> ModelData:
    """The fit's own rows under other terms."""
    old = fit._data
    new = _request(fit, terms, _held_rows(old)).encode(old.recipe.response, old.recipe.every_level)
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
    tests: list[Node] = [call("(", subset)] if isinstance(subset, Node) else []
    for at, variable in data.design.variables.items():
        nodes = [data.design.terms.variables[at]]
        if isinstance(variable, NumericVariable) and len(variable.suffixes) > 1:
            nodes = [Name(name) for name in names_in(nodes[0]) if name in columns]
        tests += [call("!", call("is.na", node)) for node in nodes]
    return {"subset": reduce(partial(call, "&"), tests)} if tests else {}
