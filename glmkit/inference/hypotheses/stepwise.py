"""Models with more terms than a fit has, and the stepwise search among them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmkit.engine.estimate import estimate
from glmkit.engine.fitting import problem_of
from glmkit.engine.problem import Problem
from glmkit.errors import OptionError
from glmkit.formula.design import Design
from glmkit.formula.terms import Terms, terms_of, update_formula
from glmkit.inference.hypotheses.single_terms import (
    NONE,
    Change,
    addable,
    change_table,
    criterion,
    deletions,
    droppable,
)
from glmkit.inference.hypotheses.submodels import (
    Submodel,
    Submodels,
    TermKey,
    columns_of,
    term_keys,
)
from glmkit.models.generalised.likelihood import Regression
from glmkit.models.negative_binomial.coef import fit_theta
from glmkit.progress import progress
from glmkit.sources.model_data import ModelData

_FEW_COLUMNS = 150  # up to here, one fit of the whole scope serves all of an lm's candidates


def updated(terms: Terms, formula: str) -> Terms:
    """The terms of a formula in which `.` stands for the old sides."""
    return terms_of(update_formula(terms, formula), list)


def extended(terms: Terms, labels: Iterable[str]) -> Terms:
    return updated(terms, " + ".join(["~ .", *labels]))


def _coding(design: Design) -> set[frozenset[tuple[str, bool]]]:
    return {frozenset((p.variable.label, p.contrasted) for p in t.pieces) for t in design.columns}


def _problem(fit: Regression, data: ModelData) -> Problem:
    return problem_of(data, fit.family, fit.problem.tolerance)


def _like(fit: Regression, data: ModelData, columns: Iterable[int]) -> Regression:
    """The fit's family on some columns of other data."""
    return replace(fit, data=data, estimate=estimate(_problem(fit, data).select(columns)))


class Candidates:
    """Fits any of some terms on one fit's rows, from one encoding wherever that is the same model.

    `encode` gives those rows under another formula.
    """

    def __init__(
        self, fit: Regression, terms: Mapping[TermKey, str], encode: Callable[[Terms], ModelData]
    ) -> None:
        self.fit, self.terms, self._encode = fit, terms, encode
        own = term_keys(fit.data.design.terms)
        new = [label for key, label in terms.items() if key not in own]
        self._data = encode(extended(fit.data.design.terms, new)) if new else fit.data
        self._whole: Submodels | None = None
        if fit.family.linear and self._data.design.size <= _FEW_COLUMNS:
            whole = _like(fit, self._data, range(self._data.design.size)) if new else fit
            self._whole = Submodels(whole)

    @property
    def _is_additive(self) -> bool:
        design = self._data.design
        return design.terms.intercept and all(len(term.pieces) == 1 for term in design.columns)

    def _holds(self, terms: Terms) -> bool:
        """Whether the model codes its factors as the whole scope does."""
        design = self._data.design
        known = {variable.label: variable for variable in design.variables.values()}
        variables = {at: known[label] for at, label in enumerate(terms.labels) if label in known}
        return _coding(Design.of(terms, variables, self._data.rows)) <= _coding(design)

    def regression(self, terms: Terms) -> Regression:
        """The fit of one model, with a theta of its own if the first fit has one."""
        data = self._data if self._is_additive or self._holds(terms) else self._encode(terms)
        columns = columns_of(data.design, term_keys(terms))
        if self.fit.theta_error is None:
            return _like(self.fit, data, columns)
        return fit_theta(data, _problem(self.fit, data).select(columns))

    def additions(
        self, current: Regression, terms: Terms, added: Iterable[TermKey], scores: bool = False
    ) -> list[Change]:
        """The `current` fit of `terms` with each of `added` in turn, and its theta held."""
        present, models = list(term_keys(terms)), self._around(current, terms)

        def with_term(key: TermKey) -> Change:
            label = self.terms[key]
            if not (models and (self._is_additive or self._holds(extended(terms, [label])))):
                return self._recoded(current, extended(terms, [label]), label, scores)
            design = self._data.design
            small, large = columns_of(design, present), columns_of(design, [*present, key])
            score = models.score(small, large) if scores else nan
            return Change(label, (self._whole or models).fit(large), score)

        return [with_term(key) for key in progress(list(added), "add1")]

    def _around(self, current: Regression, terms: Terms) -> Submodels | None:
        """The current fit within the whole scope's columns, if it is made of some of them."""
        data = self._data
        if current.data is data:
            return Submodels(current)
        if not (self._is_additive or self._holds(terms)):
            return None
        return Submodels(_like(current, data, columns_of(data.design, term_keys(terms))))

    def _recoded(self, current: Regression, terms: Terms, label: str, scores: bool) -> Change:
        """An addition that changes how some factor is coded, and so needs its own columns."""
        if scores:
            raise OptionError(f"Adding {label} recodes a factor, so it has no score test.")
        data = self._encode(terms)
        fitted = _like(current, data, range(data.design.size)).estimate
        return Change(label, Submodel(fitted.deviance, fitted.rank))


class Stage(NamedTuple):
    """A model on the search's path, and the table that chose the next one."""

    terms: Terms
    aic: float
    table: pd.DataFrame | None


def search(
    scope: Candidates, lower: Iterable[TermKey], backward: bool, forward: bool, k: float
) -> Iterator[Stage]:
    """R's stepwise search. The last stage is its choice."""
    current, terms, kept, before = scope.fit, scope.fit.data.design.terms, set(lower), np.inf
    seen = set()
    for _ in progress(count(), "step"):
        aic, present = criterion(current, k), term_keys(terms)
        # The tables only approximate some families' AIC, so a step can turn out to be no gain.
        if aic >= before + 1e-7 or frozenset(present) in seen:
            yield Stage(terms, aic, None)
            return
        seen.add(frozenset(present))
        dropped = [key for key in droppable(present) if backward and key not in kept]
        changes = [
            change._replace(label=f"- {change.label}")
            for change in deletions(Submodels(current), present, dropped, False)
        ]
        rank, table = current.estimate.rank, None
        if aliased := [change.label for change in changes if change.model.rank == rank]:
            move = aliased[-1]
        else:
            if forward and (added := addable(present, scope.terms)):
                changes += [
                    change._replace(label=f"+ {change.label}")
                    for change in scope.additions(current, terms, added)
                ]
            move = NONE
            if changes:
                table = change_table(current, changes, None, k)
                table = table[table["Df"] != 0].sort_values("AIC", kind="stable")
                move = table.index[0]
        yield Stage(terms, aic, table)
        if move == NONE:
            return
        terms, before = updated(terms, f"~ . {move}"), aic
        current = scope.regression(terms)
