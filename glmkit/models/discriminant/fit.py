"""Linear and quadratic discriminant analysis, as in MASS."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal, Self, TypeVar

import numpy as np
import pandas as pd

from glmkit.classify.classes import Scorer, checked_prior, class_names, softmax
from glmkit.classify.fit import Classifier, LinearClassifier, read_classes
from glmkit.classify.linear import Span
from glmkit.engine.problem import LM_TOLERANCE
from glmkit.errors import Concerns, SeparationWarning, check_choice, listing
from glmkit.models.discriminant.codec import lda_facts, qda_facts, read_lda, read_qda
from glmkit.models.discriminant.gaussians import Fisher, Gaussians, Quadratic, fisher, quadratic
from glmkit.report.numbers import format_numbers, round_decimals
from glmkit.report.summary import NamedVector, Section, Summary
from glmkit.report.table import Table
from glmkit.results.predictive import Predictive
from glmkit.sources.model_data import ModelData
from glmkit.storage.record import Codec
from glmkit.toolbox.arguments import request_of
from glmkit.toolbox.call import ModelCall, Request
from glmkit.toolbox.support import Part

State = TypeVar("State", bound=Gaussians)


class Discriminant(Classifier):
    """Normal classes. The scores are log posteriors, but for a constant in each row."""

    _state: Gaussians

    @property
    def prior(self) -> pd.Series:
        """Each class's probability before the predictors are seen."""
        return pd.Series(self._state.prior, self.classes, name="prior", copy=True)

    @property
    def means(self) -> pd.DataFrame:
        """The mean of each column in each class."""
        return self._by_class(self._state.means, self._predictors)

    @property
    def _sections(self) -> list[Section]:
        return [
            *self._opening,
            "Prior probabilities of groups:",
            self._class_vector(self._state.prior),
            "",
            self._class_table("Group means:", self._state.means, self._predictors),
        ]


class LdaFit(Discriminant, LinearClassifier):
    """What `lda` returns.

    >>> import glmkit as gk
    >>> gk.lda("Species ~ .", gk.dataset("iris")).accuracy
    0.98
    """

    _REFUSALS: ClassVar[Mapping[Part | str, str]] = {
        Part.COEFFICIENTS: "Its coefficients are directions, which scaling and w give."
    }

    _state: Fisher
    _CODEC = Codec(lda_facts, read_lda)

    @classmethod
    def _fit(cls, request: Request, prior: Any, method: str) -> Self:
        data = read_classes(request)
        state = _estimated(fisher, data, prior, method)
        if state.collinear and not state.separated:
            unknowable = Span.of(data, LM_TOLERANCE).unknowable
            state = replace(state, rule=replace(state.rule, unknowable=unknowable))
        return cls(_call(request, prior, method), data, state)._warned()

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance within classes, which they share."""
        names = self._predictors
        return pd.DataFrame(self._state.covariances[0], names, names, copy=True)

    @property
    def scaling(self) -> pd.DataFrame:
        """Fisher's directions, each with unit variance within classes.

        Along each, the last class's mean is above the first's.
        """
        names = [f"LD{at}" for at in range(1, len(self._state.separations) + 1)]
        return pd.DataFrame(self._state.scaling, self._predictors, names, copy=True)

    def summary(self) -> Summary:
        """What R prints for the fit.

        >>> import glmkit as gk
        >>> print(gk.lda("Species ~ .", gk.dataset("iris")).summary())
        <BLANKLINE>
        Call:
        ...
        Proportion of trace:
           LD1    LD2
        0.9912 0.0088
        """
        scaling = self.scaling
        heading = "Coefficients of linear discriminants:"
        sections = [*self._sections, "", Table(scaling, heading=heading)]
        if len(scaling.columns) > 1:
            shares = format_numbers(round_decimals(share, 4) for share in self._state.trace_shares)
            sections += ["", "Proportion of trace:", NamedVector(list(scaling), shares)]
        collinear = listing(self._state.collinear)
        note = f"Collinear with earlier columns, so adding no direction: {collinear}."
        alerts = self._alerts
        return Summary(sections, alerts=alerts, notes=[note] if collinear and not alerts else [])

    @property
    def _predictive(self) -> Predictive:
        means, names = partial(softmax, self._scorer), tuple(self._class_names)
        return Predictive(self._data, means, names, is_aliased=self._rule.unknowable is not None)

    def _concerns(self) -> Concerns:
        message = (
            f"The covariance is singular: within classes, earlier columns determine "
            f"{listing(self._state.collinear)}. Some combination of the columns tells classes "
            "apart exactly, and the fit ignores it. Use fewer columns, or kernel_lda's penalty."
        )
        return [(message, SeparationWarning)] if self._state.separated else []


class QdaFit(Discriminant):
    """What `qda` returns.

    >>> import glmkit as gk
    >>> gk.qda("Species ~ .", gk.dataset("iris")).accuracy
    0.98
    """

    _state: Quadratic
    _CODEC = Codec(qda_facts, read_qda)

    @classmethod
    def _fit(cls, request: Request, prior: Any, method: str) -> Self:
        data = read_classes(request)
        return cls(_call(request, prior, method), data, _estimated(quadratic, data, prior, method))

    @property
    def covariance(self) -> pd.DataFrame:
        """Each class's covariance, one below another: `covariance.loc[label]` is one."""
        rows = pd.MultiIndex.from_product([self.classes, self._predictors])
        return pd.DataFrame(np.vstack(list(self._state.covariances)), rows, self._predictors)

    def summary(self) -> Summary:
        """What R prints for the fit.

        >>> import glmkit as gk
        >>> print(gk.qda("Species ~ .", gk.dataset("iris")).summary())
        <BLANKLINE>
        Call:
        ...
        Group means:
        ...
        """
        return Summary(self._sections)

    @property
    def _scorer(self) -> Scorer:
        return self._state.scorer(self._data.layout)


def _estimated(estimator: Callable[..., State], data: ModelData, prior: Any, method: str) -> State:
    check_choice("method", method, ("moment", "mle"))
    with np.errstate(all="ignore"):
        columns = data.source, data.layout, data.design.names, class_names(data)
        intercept, prior = data.design.terms.intercept, checked_prior(prior, data)
        return estimator(*columns, intercept=intercept, prior=prior, mle=method == "mle")


def _call(request: Request, prior: Any, method: str) -> ModelCall:
    return request.call(prior=copy(prior), method=None if method == "moment" else method)


def lda(
    formula: str,
    data: Any = None,
    *,
    prior: Any = None,
    method: Literal["moment", "mle"] = "moment",
    weights: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> LdaFit:
    """Linear discriminant analysis: normal classes that share a covariance.

    - `prior`: the classes' probabilities, in order or by label; by default their shares. It may
      include classes that have no rows, and is then rescaled over the others.
    - `method`: "moment" for the unbiased covariance, or "mle" to divide by the number of rows.

    The other options are `lm`'s. Weights count rows.

    >>> import glmkit as gk
    >>> gk.lda("Species ~ Sepal.Length + Petal.Width", gk.dataset("iris")).scaling.round(3)
                    LD1    LD2
    Sepal.Length -0.027  2.086
    Petal.Width   4.911 -1.849
    """
    request = request_of(lda, formula, data, weights, None, subset, contrasts, context)
    return LdaFit._fit(request, prior, method)


def qda(
    formula: str,
    data: Any = None,
    *,
    prior: Any = None,
    method: Literal["moment", "mle"] = "moment",
    weights: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> QdaFit:
    """Quadratic discriminant analysis: normal classes, each with its own covariance.

    The options are `lda`'s.

    >>> import glmkit as gk
    >>> gk.qda("Species ~ Petal.Length", gk.dataset("iris")).covariance.loc["setosa"].round(4)
                  Petal.Length
    Petal.Length        0.0302
    """
    request = request_of(qda, formula, data, weights, None, subset, contrasts, context)
    return QdaFit._fit(request, prior, method)
