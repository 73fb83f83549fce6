"""Models with more terms than a fit has, and the stepwise search among them."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmkit.errors import OptionError
from glmkit.formula.design import Design
from glmkit.formula.terms import TermKey, Terms
from glmkit.inference.hypotheses.analysis import Analysis, Submodels
from glmkit.inference.hypotheses.single_terms import (
    NONE,
    Change,
    addable,
    change_table,
    deletions,
    droppable,
)
from glmkit.progress import progress
from glmkit.results.likelihood import Submodel
from glmkit.sources.model_data import ModelData

_FEW_COLUMNS = 150  # up to here, one fit of the whole scope serves all of an lm's candidates


def _coding(design: Design) -> set[tuple[TermKey, frozenset[str]]]:
    """Each term, and its factors that have contrasts."""
    return {
        (key, frozenset(piece.variable.label for piece in term.pieces if piece.contrasted))
        for key, term in zip(design.terms.by_key, design.columns, strict=True)
    }


def _on(fit: Analysis, data: ModelData, terms: Terms) -> Analysis:
    return fit.of(fit.likelihood.on(data, data.design.columns_of(terms.by_key)))


class Candidates:
    """Fits any of some terms on one fit's rows, from one encoding wherever that is the same model.

    `offered` are terms of the `scope`. `encode` gives the rows under another formula.
    """

    def __init__(
        self,
        fit: Analysis,
        scope: Terms,
        offered: Iterable[TermKey],
        encode: Callable[[Terms], ModelData],
    ) -> None:
        self.fit, self.scope, self.offered, self._encode = fit, scope, list(offered), encode
        own = fit.data.design.terms
        new = [scope.product(key) for key in self.offered if key not in own.by_key]
        self._data = data = encode(own.changed(new)) if new else fit.data
        self._whole: Submodels | None = None
        if fit.likelihood.is_quadratic and data.design.size <= _FEW_COLUMNS:
            self._whole = Submodels(_on(fit, data, data.design.terms) if new else fit)

    def _holds(self, terms: Terms) -> bool:
        """Whether the model codes its factors as the whole scope does."""
        design = self._data.design
        known = {variable.label: variable for variable in design.variables.values()}
        variables = {at: known[label] for at, label in enumerate(terms.labels) if label in known}
        return _coding(Design.of(terms, variables, self._data.rows)) <= _coding(design)

    @property
    def _is_additive(self) -> bool:
        design = self._data.design
        return design.terms.intercept and all(len(term.pieces) == 1 for term in design.columns)

    def analysis(self, terms: Terms) -> Analysis:
        """The fit of one model, with every parameter its own."""
        data = self._data if self._is_additive or self._holds(terms) else self._encode(terms)
        return self.fit.of(self.fit.likelihood.refitted(data, data.design.columns_of(terms.by_key)))

    def additions(
        self, current: Analysis, terms: Terms, added: Iterable[TermKey], scores: bool = False
    ) -> list[Change]:
        """The `current` fit of `terms` with each of `added` in turn."""
        present = list(terms.by_key)
        models = self._around(current, terms)
        design = self._data.design

        def with_term(key: TermKey) -> Change:
            label, product = self.scope.by_key[key].label, [self.scope.product(key)]
            if models and (self._is_additive or self._holds(terms.changed(product))):
                small, large = design.columns_of(present), design.columns_of([*present, key])
                score = models.score(small, large) if scores else nan
                return Change(key, label, (self._whole or models).fit(large), score)
            # It changes how some factor is coded, and so needs its own columns.
            if scores:
                raise OptionError(f"Adding {label} recodes a factor, so it has no score test.")
            data = self._encode(terms.changed(product))
            fitted = _on(current, data, data.design.terms).likelihood
            return Change(key, label, Submodel(fitted.deviance, fitted.rank))

        return [with_term(key) for key in progress(list(added), "add1")]

    def _around(self, current: Analysis, terms: Terms) -> Submodels | None:
        """The current fit within the whole scope's columns, if it is made of some of them."""
        if current.data is self._data:
            return Submodels(current)
        is_within = self._is_additive or self._holds(terms)
        return Submodels(_on(current, self._data, terms)) if is_within else None


class Stage(NamedTuple):
    """A model on the search's path, and the table that chose the next one."""

    terms: Terms
    aic: float
    table: pd.DataFrame | None


def search(
    candidates: Candidates, lower: Iterable[TermKey], backward: bool, forward: bool, k: float
) -> Iterator[Stage]:
    """R's stepwise search. The last stage is its choice."""
    current = candidates.fit
    terms = candidates.fit.data.design.terms
    kept = set(lower)
    before = np.inf
    seen = set()
    for _ in progress(count(), "step"):
        aic, present = current.likelihood.criterion(k), terms.by_key
        # The tables only approximate some families' AIC, so a step can turn out to be no gain.
        if aic >= before + 1e-7 or frozenset(present) in seen:
            yield Stage(terms, aic, None)
            return
        seen.add(frozenset(present))
        dropped = [key for key in droppable(present) if backward and key not in kept]
        smaller = deletions(Submodels(current), terms, dropped, False)
        changes = [change._replace(label=f"- {change.label}") for change in smaller]
        rank, table = current.likelihood.rank, None
        if aliased := [change.label for change in changes if change.model.rank == rank]:
            move = aliased[-1]
        else:
            if forward and (added := addable(present, candidates.offered)):
                larger = candidates.additions(current, terms, added)
                changes += [change._replace(label=f"+ {change.label}") for change in larger]
            move = NONE
            if changes:
                table = change_table(current, changes, None, k)
                table = table[table["Df"] != 0].sort_values("AIC", kind="stable")
                move = table.index[0]
        yield Stage(terms, aic, table)
        if move == NONE:
            return
        key = next(change.key for change in changes if change.label == move)
        if key in present:
            terms = terms.changed(dropped=key)
        else:
            terms = terms.changed([candidates.scope.product(key)])
        current, before = candidates.analysis(terms), aic
