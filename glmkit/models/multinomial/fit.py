"""Softmax regression, as in nnet."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import pandas as pd

from glmkit.arrays import Floats
from glmkit.classify.classes import class_names, softmax
from glmkit.classify.fit import LinearClassifier, read_classes
from glmkit.classify.lack_of_fit import lack_of_fit
from glmkit.classify.likelihood_fit import LikelihoodClassifier
from glmkit.inference.hypotheses.analysis import Analysis
from glmkit.models.multinomial.codec import multinom_facts, read_multinom
from glmkit.models.multinomial.likelihood import MultinomLikelihood
from glmkit.models.multinomial.predictive import softmax_predictive
from glmkit.report.findings import Finding
from glmkit.report.summary import Summary
from glmkit.results.predictive import LinearPredictive
from glmkit.storage.record import Codec
from glmkit.toolbox.arguments import request_of
from glmkit.toolbox.call import Request


class MultinomFit(LinearClassifier, LikelihoodClassifier):
    """What `multinom` returns. The scores are log odds against the first class.

    >>> import glmkit as gk
    >>> round(gk.multinom("Species ~ Sepal.Width", gk.dataset("iris")).aic, 1)
    260.5
    """

    _REMEDY = "Merging levels, or lda(),"
    _likelihood: MultinomLikelihood
    _CODEC = Codec(multinom_facts, read_multinom)

    @classmethod
    def _fit(cls, request: Request) -> Self:
        data = read_classes(request, takes_counts=True)
        return cls(
            request.call(), data, MultinomLikelihood.of(data, tuple(class_names(data)[1:]))
        )._warned()

    @property
    def coefficients(self) -> pd.DataFrame:
        """The estimates for each class after the first, NaN where aliased."""
        return self._by_class(self._shaped(self._coefficients.values), self._names.view(), 1)

    @property
    def std_errors(self) -> pd.DataFrame:
        """Their standard errors: NaN where aliased, and infinite under separation."""
        return self._by_class(self._shaped(self._coefficients.std_errors), self._names.view(), 1)

    def summary(self) -> Summary:
        """R's summary of the fit.

        >>> import glmkit as gk
        >>> print(gk.multinom("Species ~ Sepal.Width", gk.dataset("iris")).summary())
        <BLANKLINE>
        Call:
        ...
        AIC: 260.537...
        """
        found = self._coefficients
        estimates, errors = self._shaped(found.values), self._shaped(found.std_errors)
        return Summary(
            [
                *self._opening,
                self._class_table("Coefficients:", estimates, self._names, 1),
                "",
                self._class_table("Std. Errors:", errors, self._names, 1),
                *self._closing,
            ],
            alerts=self._alerts,
            notes=self._notes,
        )

    def _shaped(self, values: Floats) -> Floats:
        return values.reshape(-1, len(self._names))

    def _ratio_name(self) -> str:
        return "Odds ratio"

    @property
    def _method_notes(self) -> Sequence[str]:
        return [f"The odds are against the first class, {self._class_names[0]}."]

    @property
    def _analysis(self) -> Analysis:
        # A version 1 file marks aliased columns, but lacks the relations that tests of terms take.
        found = self._coefficients
        if self._likelihood.optimum is None and found.aliased.sum() == found.related.sum() > 0:
            raise self._data.source.absence()
        return super()._analysis

    def _misfits(self) -> Iterable[Finding]:
        return lack_of_fit(self._likelihood, partial(softmax, self._scorer))

    @property
    def _predictive(self) -> LinearPredictive:
        return softmax_predictive(self._data, self._coefficients, tuple(self._class_names))


def multinom(
    formula: str,
    data: Any = None,
    *,
    weights: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> MultinomFit:
    """Softmax regression by maximum likelihood, with the first class as the baseline.

    The response is a class for each row, or counts by class as in `cbind(a, b, c)`. The options
    are `lm`'s. Weights count rows.

    >>> import glmkit as gk
    >>> gk.multinom("Species ~ Sepal.Width", gk.dataset("iris")).coefficients.round(2)
                (Intercept)  Sepal.Width
    versicolor        18.86        -6.12
    virginica         13.00        -4.08
    """
    request = request_of(multinom, formula, data, weights, None, subset, contrasts, context)
    return MultinomFit._fit(request)
