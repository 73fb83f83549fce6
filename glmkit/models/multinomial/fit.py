"""Softmax regression, as in nnet."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from glmkit.classify.classes import Scorer, softmax
from glmkit.classify.fit import LinearClassifier, read_classes
from glmkit.errors import (
    Concerns,
    ConvergenceWarning,
    SeparationWarning,
    listing,
    warn_of,
)
from glmkit.linalg.variance import Covariance
from glmkit.models.multinomial.codec import multinom_facts, read_multinom
from glmkit.models.multinomial.likelihood import Multinomial, multinomial
from glmkit.models.multinomial.predictive import softmax_predictive
from glmkit.report.numbers import format_number
from glmkit.report.summary import Summary
from glmkit.results.coefficients import Coefficients
from glmkit.sources.model_data import ModelData
from glmkit.storage.record import Facts, Record
from glmkit.toolbox.arguments import request_of
from glmkit.toolbox.call import ModelCall, Request
from glmkit.toolbox.support import Part


class MultinomFit(LinearClassifier):
    """What `multinom` returns. The scores are log odds against the first class."""

    _PARTS = frozenset(
        {Part.COEFFICIENTS, Part.COVARIANCE, Part.PREDICTIONS, Part.LINEAR_PREDICTORS}
    )

    def __init__(self, call: ModelCall, data: ModelData, state: Multinomial) -> None:
        super().__init__(call, data, state.rule)
        self._state = state

    @classmethod
    def _fit(cls, request: Request) -> Self:
        data = read_classes(request)
        fit = cls(request.call(), data, multinomial(data, len(data.classes or ())))
        warn_of(fit._concerns())
        return fit

    def _learned(self) -> Facts:
        return {"estimate": multinom_facts(self._state)}

    @classmethod
    def _from_learned(cls, record: Record, call: ModelCall, data: ModelData) -> Self:
        return cls(call, data, read_multinom(record["estimate"], data))

    @property
    def coefficients(self) -> pd.DataFrame:
        """The estimates for each class after the first, NaN where aliased."""
        return self._by_class(self._state.coefficients(self._data.layout), self._names.view(), 1)

    @property
    def std_errors(self) -> pd.DataFrame:
        """Their standard errors: NaN where aliased, and infinite under separation."""
        return self._by_class(self._state.std_errors(), self._names.view(), 1)

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance of the estimates, which are named "class:column"."""
        return pd.DataFrame(self._state.vcov(), self._pairs, self._pairs)

    @property
    def fitted_values(self) -> pd.DataFrame:
        """The probability of each class in each row used."""
        return self.predict(type="prob")

    @property
    def deviance(self) -> float:
        """Minus twice the log-likelihood."""
        return self._state.deviance

    @property
    def loglik(self) -> float:
        """The log-likelihood."""
        return -self._state.deviance / 2

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return self._state.aic

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, for which weights count rows."""
        return self._state.bic

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased, over all the classes."""
        return self._state.rank

    @property
    def iterations(self) -> int:
        """The number of Newton steps over all the rows."""
        return self._state.iterations

    @property
    def converged(self) -> bool:
        """Whether the optimum was reached."""
        return self._state.converged

    def coef_table(self) -> pd.DataFrame:
        """Each coefficient's estimate, error and Wald test.

        >>> import glmkit as gk
        >>> gk.multinom("am ~ wt", gk.dataset("mtcars")).coef_table().round(3)
                       Estimate  Std. Error  z value  Pr(>|z|)
        1:(Intercept)    12.040       4.510    2.670     0.008
        1:wt             -4.024       1.437   -2.801     0.005
        """
        columns = ["Estimate", "Std. Error", "z value", "Pr(>|z|)"]
        return pd.DataFrame(self._state.wald_tests(self._data.layout), self._pairs, columns)

    def summary(self) -> Summary:
        """R's summary of the fit.

        >>> import glmkit as gk
        >>> print(gk.multinom("Species ~ Sepal.Width", gk.dataset("iris")).summary())
        <BLANKLINE>
        Call:
        ...
        AIC: 260.537...
        """
        estimates = self._state.coefficients(self._data.layout)
        return Summary(
            [
                *self._opening,
                self._class_table("Coefficients:", estimates, self._names, 1),
                "",
                self._class_table("Std. Errors:", self._state.std_errors(), self._names, 1),
                "",
                f"Residual Deviance: {format_number(self.deviance)} ",
                f"AIC: {format_number(self.aic)} ",
            ],
            alerts=[message for message, _ in self._concerns()],
            notes=self._aliasing_notes,
        )

    @property
    def _coefficients(self) -> Coefficients:  # type: ignore[override]
        state, layout = self._state, self._data.layout
        values = layout.to_user(state.rule.coef)[1:].ravel()
        covariance = Covariance(state.factor.reshape(len(state.factor), -1), np.zeros(len(values)))
        estimates = layout.uncentred(), values, np.arange(len(values)), covariance.itself
        return Coefficients(self._data.design, *estimates, predictors=tuple(self._class_names[1:]))

    @property
    def _predictive(self) -> Any:
        return softmax_predictive(self._data, self._coefficients, tuple(self._class_names))

    @property
    def _probabilities(self) -> Scorer:
        return partial(softmax, self._scorer)

    @property
    def _pairs(self) -> pd.Index:
        return pd.Index([f"{k}:{name}" for k in self._class_names[1:] for name in self._names])

    def _concerns(self) -> Concerns:
        found: Concerns = []
        if not self.converged:
            message = (
                f"The fit did not converge in {self.iterations} iterations: these are not the "
                "maximum likelihood estimates."
            )
            found.append((message, ConvergenceWarning))
        if (infinite := self._state.infinite.ravel()).any():
            message = (
                f"Separation: the estimates of {listing(self._pairs[infinite], 20)} are infinite, "
                "because the predictors rule out some classes for some rows. The numbers shown "
                "for them only give the direction, and they have no Wald tests; the fitted "
                "probabilities and any other coefficients are sound. Merging levels, or lda(), "
                "gives finite estimates."
            )
            found.append((message, SeparationWarning))
        return found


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

    The options are `lm`'s. Weights count rows.

    >>> import glmkit as gk
    >>> gk.multinom("Species ~ Sepal.Width", gk.dataset("iris")).coefficients.round(2)
                (Intercept)  Sepal.Width
    versicolor        18.86        -6.12
    virginica         13.00        -4.08
    """
    return MultinomFit._fit(
        request_of(multinom, formula, data, weights, None, subset, contrasts, context)
    )
