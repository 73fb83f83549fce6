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
from glmkit.formula.syntax import Call, Node, call, parse
from glmkit.formula.terms import TermKey, Terms, prefixed, terms_of, updated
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
    if scope is not None and not dropped and (bars := _within(fit, scope).bars):
        raise _not_fixed(bars[0])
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


def _formula(fit: Fit, scope: TermScope) -> str:
    """A label such as `zero_x` is for that part of a split formula, and any other for them all."""
    terms = fit._data.design.terms
    labels = [scope.formula] if hasattr(scope, "formula") else texts(scope, "scope")
    if any("~" in label for label in labels):
        return " + ".join(labels)
    if not terms.split or any("|" in label for label in labels):
        return f"~ {' + '.join(labels) or 1}"
    columns = {*terms.labels, *(fit._data.data.names if fit._data.data else ())}
    sides: dict[str, list[str]] = {prefixed(name, ""): ["1"] for name in terms.parts}
    for label in labels:
        owners = [prefix for prefix in sides if label.startswith(prefix) and label not in columns]
        for prefix in owners or sides:
            sides[prefix].append(label.removeprefix(prefix) if owners else label)
    return f"~ {' | '.join(map(' + '.join, sides.values()))}"


def _within(fit: Fit, scope: TermScope) -> Terms:
    terms = fit._data.design.terms
    found = updated(terms, _formula(fit, scope))
    if others := [bar for bar in found.bars if bar not in terms.bars]:
        raise _not_fixed(others[0])
    return found


def _not_fixed(bar: Node) -> OptionError:
    return OptionError(
        f"A scope is of fixed terms, and ({deparse(bar)}) is random. Compare fits of lmer() or "
        'glmer() with anova(), or use their test("random-effects").'
    )


def offered_terms(fit: Fit, scope: TermScope) -> Terms:
    """Of a formula, a fit or a list of labels. `.` is the fit's terms or, if none, all columns."""
    terms = fit._data.design.terms
    offered = _within(fit, scope)
    if offered.terms or terms.terms or fit._call.data_name is None:
        return offered
    tree = parse(_formula(fit, scope))
    assert isinstance(tree, Call) and terms.response
    formula = deparse(call("~", terms.response, tree.args[-1]))
    return terms_of(formula, lambda: header(fit._data.origin).names, terms.parts)


def own_terms(fit: Fit, scope: TermScope) -> list[TermKey]:
    """Of a scope that must lie within the model. A term named for every part may be in only one."""
    terms = fit._data.design.terms
    named = _within(fit, scope)
    shared = set.intersection(*(set(part.by_key) for part in named.parts.values()))
    shared &= {key for part in terms.parts.values() for key in part.by_key}
    for key, term in named.by_key.items():
        if key not in terms.by_key and {named.labels[at] for at in term.variables} not in shared:
            hint = suggestion(term.label, (each.label for each in terms.terms))
            raise OptionError(f"{term.label} is not a term of {fit.formula}.{hint}")
    return [key for key in named.by_key if key in terms.by_key]
