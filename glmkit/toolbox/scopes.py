"""Single terms dropped or added, and the scopes that name them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import inf
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from glmkit.errors import InputTypeError, OptionError, check_choice, suggestion
from glmkit.formula.deparse import deparse
from glmkit.formula.syntax import Call, call, parse
from glmkit.formula.terms import TermKey, Terms, terms_of, updated
from glmkit.inference.hypotheses import single_terms
from glmkit.inference.hypotheses.analysis import Submodels
from glmkit.inference.hypotheses.stepwise import Candidates
from glmkit.report.comparisons import single_term_table
from glmkit.report.table import Table
from glmkit.toolbox.arguments import header
from glmkit.toolbox.refitting import encode

if TYPE_CHECKING:
    from glmkit.toolbox.fit import Fit

TermTest = Literal["F", "Chisq", "LRT", "Rao", "none"] | None
TermScope: TypeAlias = "str | Sequence[str] | Fit"


def deletions(fit: Fit, test: TermTest, scope: TermScope | None, k: float) -> Table:
    _check_test(fit, test, k)
    analysis, terms = fit._analysis, fit._data.design.terms
    dropped = single_terms.droppable(terms.by_key) if scope is None else own_terms(fit, scope)
    changes = single_terms.deletions(Submodels(analysis), terms, dropped, test == "Rao")
    frame = single_terms.change_table(analysis, changes, test, k)
    return single_term_table(frame, "deletions", fit.formula, analysis.notes(frame))


def additions(fit: Fit, test: TermTest, scope: TermScope, k: float) -> Table:
    _check_test(fit, test, k)
    analysis, terms, offered = fit._analysis, fit._data.design.terms, offered_terms(fit, scope)
    analysis.check_plain("add1")
    added = [key for key in offered.by_key if key not in terms.by_key]
    if hasattr(scope, "formula") or (isinstance(scope, str) and "~" in scope):
        added = single_terms.addable(terms.by_key, offered.by_key)
    if not added:
        raise OptionError(f"The scope has no term to add to {fit.formula}.")
    candidates = Candidates(analysis, offered, added, partial(encode, fit))
    changes = candidates.additions(analysis, terms, added, test == "Rao")
    frame = single_terms.change_table(analysis, changes, test, k, adding=True)
    return single_term_table(frame, "additions", fit.formula, analysis.notes(frame))


def _check_test(fit: Fit, test: TermTest, k: float) -> None:
    check_choice("test", test, (None, "none", "F", "Chisq", "LRT", "Rao"))
    check_cost(k)
    fit._analysis.check_test(test)


def texts(given: Any, option: str) -> list[str]:
    texts = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    if not all(isinstance(text, str) for text in texts):
        raise InputTypeError(f"{option} must be a string or a list of strings, not {given!r}.")
    return texts


def check_cost(k: object) -> None:
    if not (isinstance(k, Real) and 0 <= float(k) < inf):
        raise OptionError(f"k must be a number from 0 up, such as 2 or log(rows), not {k!r}.")


def _formula(scope: TermScope) -> str:
    text = getattr(scope, "formula", None) or " + ".join(texts(scope, "scope")) or "1"
    return text if "~" in text else f"~ {text}"


def offered_terms(fit: Fit, scope: TermScope) -> Terms:
    """Of a formula, a fit or a list of labels. `.` is the fit's terms or, if none, all columns."""
    terms = fit._data.design.terms
    offered = updated(terms, _formula(scope))
    if offered.terms or terms.terms or fit._call.data_name is None:
        return offered
    tree = parse(_formula(scope))
    assert isinstance(tree, Call) and terms.response
    formula = deparse(call("~", terms.response, tree.args[-1]))
    return terms_of(formula, lambda: header(fit._data.origin).names)


def own_terms(fit: Fit, scope: TermScope) -> list[TermKey]:
    """Of a scope that must lie within the model."""
    terms = fit._data.design.terms
    named = updated(terms, _formula(scope)).by_key
    for key, term in named.items():
        if key not in terms.by_key:
            hint = suggestion(term.label, (each.label for each in terms.terms))
            raise OptionError(f"{term.label} is not a term of {fit.formula}.{hint}")
    return list(named)
