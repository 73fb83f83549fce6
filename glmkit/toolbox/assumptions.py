"""The tests of a fit's assumptions, by name.

Each takes the fit and its own options as keywords. A model adds others in its `_TESTS`.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from glmkit.errors import (
    DataError,
    InputTypeError,
    OptionError,
    UnsupportedError,
    as_typed,
    listing,
    suggestion,
)
from glmkit.inference.diagnostics import added_columns, lack_of_fit
from glmkit.inference.diagnostics.dispersion import dispersion_test
from glmkit.inference.diagnostics.durbin_watson import durbin_watson
from glmkit.inference.diagnostics.outliers import outliers
from glmkit.inference.diagnostics.rows import reordered
from glmkit.inference.diagnostics.variance import breusch_pagan
from glmkit.inference.diagnostics.verdicts import Verdict
from glmkit.inference.diagnostics.zeros import zeros_test
from glmkit.report.table import Table
from glmkit.results.working_model import WorkingModel
from glmkit.toolbox.clustering import ordering, periods_of
from glmkit.toolbox.refitting import encode
from glmkit.toolbox.scopes import TermScope, offered_terms
from glmkit.toolbox.support import Part, require_option

if TYPE_CHECKING:
    from glmkit.toolbox.fit import Fit


def run_test(fit: Fit, name: str, options: Mapping[str, Any]) -> Table:
    test = _named(fit, name)
    require_option(fit, f'test("{name}")')
    known = list(inspect.signature(test).parameters)[1:]
    for option in options.keys() - known:
        raise OptionError(
            f"The {name} test has no option {option!r}.{suggestion(option, known)} "
            f"It takes {listing(known) or 'none'}."
        )
    ending = fit._likelihood.convergence
    if not ending.converged or ending.on_boundary:
        raise DataError("The fit is not at an inner optimum, so no test holds. See check().")
    with np.errstate(all="ignore"):
        verdict = test(fit, **options)
    notes = {
        "Separated rows are fitted exactly, so a p-value may be far off.": (
            fit._coefficients.recession
        ),
        "The test rests on the model's own variance, not on the robust one.": fit._robust,
    }
    verdict = verdict.noting(*(note for note, applies in notes.items() if applies))
    heading = [verdict.title, ""]
    return Table(verdict.frame, heading=heading, notes=verdict.notes, digits=5)


def _named(fit: Fit, name: str) -> Callable[..., Verdict]:
    if not isinstance(name, str):
        raise InputTypeError(f"name must be that of a test, such as 'reset', not {as_typed(name)}.")
    tests = {**(_TESTS if Part.WORKING_MODEL in fit._PARTS else {}), **fit._TESTS}
    if name in tests:
        return tests[name]
    offered = f"The fit has {listing(map(repr, tests), 20) or 'none'}."
    if name in _TESTS:
        raise UnsupportedError(
            f"The {name} test needs one residual for each row, independent of the others, which a "
            f"fit of {fit._call.function.__name__} lacks. {offered}"
        )
    raise OptionError(f"There is no test {name!r}.{suggestion(name, tests)} {offered}")


def with_residuals(fit: Fit) -> WorkingModel:
    """The working model, if it leaves residuals to judge."""
    model = fit._working
    if not model.df_residual or model.is_exact:
        raise DataError("The model fits every row exactly, so it leaves no residuals to judge.")
    return model


def _in_order(fit: Fit, order_by: Any) -> WorkingModel:
    """Tied rows keep the data's order."""
    model, data = with_residuals(fit), fit._data
    if order_by is None:
        return model
    if not data.source.in_memory:
        raise data.source.absence()
    keys = ordering(data, fit._call.data_name is not None, order_by, "order_by")
    return replace(model, data=reordered(data, periods_of(data, keys).argsort(kind="stable")))


def _breusch_pagan(
    fit: Fit, *, varformula: TermScope | None = None, studentize: bool = True
) -> Verdict:
    model = with_residuals(fit)
    if isinstance(varformula, str) and varformula == "fitted":
        return breusch_pagan(model, fit._likelihood, None, studentize)
    columns = model.data if varformula is None else encode(fit, offered_terms(fit, varformula))
    return breusch_pagan(model, fit._likelihood, columns, studentize)


def _durbin_watson(
    fit: Fit, *, order_by: Any = None, alternative: str = "greater", exact: bool | None = None
) -> Verdict:
    return durbin_watson(_in_order(fit, order_by), alternative, exact)


def _breusch_godfrey(
    fit: Fit, *, order: int = 1, order_by: Any = None, type: str = "Chisq"
) -> Verdict:
    return added_columns.breusch_godfrey(_in_order(fit, order_by), order, type)


def _reset(fit: Fit, *, power: Any = (2, 3), type: str = "fitted") -> Verdict:
    return added_columns.reset(with_residuals(fit), power, type)


def _outlier(fit: Fit, *, cutoff: float = 0.05, n_max: int = 10) -> Verdict:
    return outliers(with_residuals(fit), cutoff, n_max)


def _dispersion(
    fit: Fit, *, method: str | None = None, trafo: float | None = None, alternative: str = "greater"
) -> Verdict:
    return dispersion_test(with_residuals(fit), fit._likelihood, method, trafo, alternative)


def _zero_inflation(fit: Fit, *, alternative: str = "greater") -> Verdict:
    return zeros_test(with_residuals(fit), fit._likelihood, alternative)


def _lack_of_fit(fit: Fit) -> Verdict:
    return lack_of_fit.lack_of_fit(with_residuals(fit), fit._likelihood)


def _hosmer_lemeshow(fit: Fit, *, groups: int = 10) -> Verdict:
    return lack_of_fit.hosmer_lemeshow(with_residuals(fit), groups)


# Those of every model that has a working model.
_TESTS: dict[str, Callable[..., Verdict]] = {
    "breusch-pagan": _breusch_pagan,
    "durbin-watson": _durbin_watson,
    "breusch-godfrey": _breusch_godfrey,
    "reset": _reset,
    "outlier": _outlier,
    "dispersion": _dispersion,
    "zero-inflation": _zero_inflation,
    "lack-of-fit": _lack_of_fit,
    "hosmer-lemeshow": _hosmer_lemeshow,
}
