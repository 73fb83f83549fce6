"""Naive Bayes, as in e1071."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from glmkit.classify.classes import Scorer
from glmkit.classify.fit import Classifier, read_classes
from glmkit.errors import check_positive
from glmkit.models.naive_bayes.codec import naive_bayes_facts, read_naive_bayes
from glmkit.models.naive_bayes.densities import NaiveBayes, independent_predictors, is_factor
from glmkit.report.summary import Section, Summary
from glmkit.report.table import Table
from glmkit.storage.record import Codec
from glmkit.toolbox.arguments import request_of
from glmkit.toolbox.call import Request


class NaiveBayesFit(Classifier):
    """What `naive_bayes` returns. The scores are logs of the prior times the density.

    >>> import glmkit as gk
    >>> gk.naive_bayes("Species ~ .", gk.dataset("iris")).accuracy
    0.96
    """

    _CODEC = Codec(naive_bayes_facts, read_naive_bayes)
    _state: NaiveBayes

    @classmethod
    def _fit(cls, request: Request, laplace: float) -> Self:
        laplace, data = check_positive("laplace", laplace, or_zero=True), read_classes(request)
        call = request.call(laplace=laplace or None)
        return cls(call, data, independent_predictors(data, laplace))

    @property
    def prior(self) -> pd.Series:
        """Each class's share of the rows."""
        return pd.Series(self._state.prior, self.classes, name="prior")

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """By class: each number's `mean` and `sd`, and the probability of each factor's levels."""
        design, state, tables = self._data.design, self._state, {}
        means = state.user_means(design, self._data.layout)
        normals, factors = iter(np.stack([means.T, state.deviations.T], axis=2)), iter(state.tables)
        for term in design.columns:
            if is_factor(term):
                levels = replace(term.pieces[0], contrasted=False).suffixes
                tables[term.label] = self._by_class(next(factors), levels)
            else:
                for column in term.span:
                    tables[design.names[column]] = self._by_class(next(normals), ["mean", "sd"])
        return tables

    def summary(self) -> Summary:
        """The prior and each predictor's table, laid out as R prints them.

        >>> import glmkit as gk
        >>> print(gk.naive_bayes("Species ~ Petal.Width", gk.dataset("iris")).summary())
        <BLANKLINE>
        Call:
        ...
        Conditional probabilities:
        ...
        """
        sections: list[Section] = [*self._opening, "A-priori probabilities:"]
        sections += [self._class_vector(self._state.prior), "", "Conditional probabilities:"]
        for name, table in self.tables.items():
            labelled = table.set_axis(self._class_names).rename_axis(index="Y", columns=name)
            sections += [Table(labelled), ""]
        return Summary(sections)

    @property
    def _scorer(self) -> Scorer:
        return self._state.scorer(self._data.design, self._data.layout)


def naive_bayes(
    formula: str,
    data: Any = None,
    *,
    laplace: float = 0,
    weights: Any = None,
    subset: Any = None,
    context: Mapping[str, Any] | None = None,
) -> NaiveBayesFit:
    """Predictors that are independent within each class: normal numbers, and tables for factors.

    `laplace` is added to each count in the tables. The other options are `lm`'s, and weights
    count rows.

    >>> import glmkit as gk
    >>> fit = gk.naive_bayes("am ~ wt + factor(gear)", gk.dataset("mtcars"), laplace=1)
    >>> fit.tables["factor(gear)"].round(3)
           3      4      5
    0  0.727  0.227  0.045
    1  0.062  0.562  0.375
    """
    request = request_of(naive_bayes, formula, data, weights, None, subset, None, context)
    return NaiveBayesFit._fit(request, laplace)
