"""Saving any fit to a file, and loading it."""

import os
from collections.abc import Callable, Mapping
from importlib import import_module
from inspect import isfunction, signature
from numbers import Integral, Real
from typing import IO, Any, get_type_hints

import numpy as np

from glmkit.arrays import Floats
from glmkit.errors import GlmkitError, InputTypeError, SavedFitError
from glmkit.families import Family, Link
from glmkit.formula.values import Factor, Numeric
from glmkit.inference.diagnostics.term_values import TermValues
from glmkit.kernels import Kernel
from glmkit.storage import archive
from glmkit.storage.designs import design_facts, read_design
from glmkit.storage.families import read_family
from glmkit.storage.kernels import kernel_facts, read_kernel
from glmkit.storage.record import Facts, Record
from glmkit.toolbox.call import ModelCall
from glmkit.toolbox.fit import Fit
from glmkit.toolbox.regression_fit import RegressionFit

_ARRAY = object()


def model_named(name: str) -> tuple[Callable[..., Any], type[Fit]] | None:
    """A model is a public function that takes a formula. Its annotation names its fit's class."""
    package = import_module("glmkit")
    function = getattr(package, name) if name in package.__all__ else None
    if not (isfunction(function) and "formula" in signature(function).parameters):
        return None
    return function, get_type_hints(function)["return"]


def save(fit: Fit, path: str | os.PathLike[str] | IO[bytes]) -> None:
    target = archive.checked_place(path, "write")
    call, design = _call_facts(fit._call), design_facts(fit._data)
    facts = {"kind": fit._call.function.__name__, "call": call, "design": design}
    archive.write(target, facts | fit._facts() | {"column_means": _column_means(fit)})


def _column_means(fit: Fit) -> Floats | None:
    """For predictions by term. Saving never reads batches again for these alone."""
    if isinstance(fit, RegressionFit) and fit._data.source.in_memory:
        return TermValues.of(fit._data, fit._coefficients).means
    return fit._saved_means


def load(path: str | os.PathLike[str] | IO[bytes], context: Mapping[str, Any] | None = None) -> Any:
    """The fit that `fit.save(path)` wrote, in this release or an earlier one.

    `path` may be a binary file object, which is read from its position to its end.

    Loading runs no code from the file. So `context` must give again, by name, any function of
    your own that the formula calls, and any family or link of your own that is not registered.
    A kernel with a class of your own goes under the name "kernel".

    >>> import tempfile
    >>> import glmkit as gk
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gk.lm("dist ~ speed", gk.dataset("cars")).save(f"{folder}/cars.glmkit")
    ...     fit = gk.load(f"{folder}/cars.glmkit")
    >>> fit.predict({"speed": [21]}).round(1).tolist()
    [65.0]
    """
    if not isinstance(context, Mapping | None):
        raise InputTypeError(f"context must be a dict, not a {type(context).__name__}.")
    record = Record(archive.read(archive.checked_place(path, "read")), context=context or {})
    try:
        return _read_fit(record)
    except (ArithmeticError, GlmkitError, RecursionError, TypeError, ValueError) as error:
        # Values of the right type may still be refused by the class that is built from them.
        if isinstance(error, SavedFitError):
            raise
        raise archive.damaged(error) from error


def _read_fit(record: Record) -> Fit:
    if (model := model_named(record["kind"].text())) is None:
        raise record["kind"].wrong("the name of a model")
    function, fit_class = model
    family = record["estimate"].get("family").maybe(read_family)
    pairs = (entry.each(2) for entry in record["call"]["options"].each())
    options = {name.text(): _read_option(value, family) for name, value in pairs}
    call = ModelCall(function, options, record["call"]["data"].maybe(Record.text))
    fit = fit_class._read(record, call, read_design(record["design"]))
    fit._saved_means = record.get("column_means").maybe(Record.floats, fit._data.design.size)
    # An array, such as a prior, is saved once, as the fit's attribute of that name.
    options |= {name: getattr(fit, name, None) for name in options if options[name] is _ARRAY}
    return fit


def _call_facts(call: ModelCall) -> Facts:
    options = [[name, _option_facts(value)] for name, value in call.options.items()]
    return {"options": options, "data": call.data_name}


def _option_facts(value: Any) -> Any:
    if isinstance(value, Family | Link):
        return ["family" if isinstance(value, Family) else "link"]
    if isinstance(value, Kernel):
        return ["kernel", kernel_facts(value)]
    if isinstance(value, Numeric | Factor):
        return ["rows"]
    if isinstance(value, str | bool | np.bool_ | Integral | None):
        return value
    return float(value) if isinstance(value, Real) else ["array"]


def _read_option(record: Record, family: Family | None) -> Any:
    if isinstance(record.value, str | int | float | None):
        return record.value
    match [part.value for part in record.each()]:
        case ["family"] if family:
            return family
        case ["link"] if family:
            return family.link
        case ["kernel", _]:
            return read_kernel(record.each()[1])
        case ["rows"]:
            return Numeric(np.empty(0))
        case ["array"]:
            return _ARRAY
    raise record.wrong("an option's value")
