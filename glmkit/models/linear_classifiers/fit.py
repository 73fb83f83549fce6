"""Classifiers with linear scores, and the two that have no probabilities."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from glmkit.classify.classes import Scorer
from glmkit.classify.fit import Classifier, read_classes
from glmkit.classify.linear import LinearRule
from glmkit.errors import (
    Concerns,
    ConvergenceWarning,
    NoBoundaryError,
    check_whole,
    listing,
    warn_of,
)
from glmkit.models.linear_classifiers.least_squares import least_squares
from glmkit.models.linear_classifiers.perceptron import Perceptron, perceptron_rule
from glmkit.report.summary import Summary
from glmkit.report.table import Table
from glmkit.sources.model_data import ModelData
from glmkit.toolbox.call import ModelCall, name_of


class LinearClassifier(Classifier):
    """Each class's score is linear in the model's columns."""

    def __init__(self, call: ModelCall, data: ModelData, rule: LinearRule) -> None:
        super().__init__(call, data)
        self._rule = rule

    @property
    def _scorer(self) -> Scorer:
        return self._rule.scorer(self._data.layout)

    @property
    def w(self) -> pd.Series:
        """With two classes, the second is predicted where w'x + w0 > 0. NaN where aliased.

        >>> import glmkit as gk
        >>> fit = gk.lda("am ~ wt", gk.dataset("mtcars"))
        >>> round(-fit.w0 / fit.w["wt"].item(), 2)
        2.95
        """
        return pd.Series(self._boundary()[0], self._predictors, name="w")

    @property
    def w0(self) -> float:
        """The constant that goes with `w`."""
        return self._boundary()[1]

    def _boundary(self) -> tuple[Any, float]:
        if len(names := self._class_names) != 2:
            raise NoBoundaryError(
                f"w and w0 are for two classes, and this fit has {len(names)}: {listing(names)}. "
                'predict(type="score") gives the score of each.'
            )
        return self._rule.boundary(self._data.layout, self._data.design.terms.intercept)

    @property
    def _aliasing_notes(self) -> list[str]:
        names = self._names[self._rule.aliased]
        return [f"Not defined because of singularities: {listing(names)}."] if len(names) else []


class ScoreFit(LinearClassifier):
    """What `ls_classifier` returns."""

    @property
    def coefficients(self) -> pd.DataFrame:
        """Each class's score, as classes by columns; NaN where aliased."""
        return self._by_class(self._rule.coefficients(self._data.layout), self._names.view())

    def summary(self) -> Summary:
        """The call, and the coefficients of each class's score.

        >>> import glmkit as gk
        >>> print(gk.ls_classifier("Species ~ Petal.Width", gk.dataset("iris")).summary())
        <BLANKLINE>
        Call:
        ...
        versicolor ...
        """
        return Summary([*self._opening, self._table], notes=self._aliasing_notes)

    @property
    def _table(self) -> Table:
        values = self._rule.coefficients(self._data.layout)
        return self._class_table("Coefficients:", values, self._names)


class PerceptronFit(ScoreFit):
    """What `perceptron` returns."""

    def __init__(self, call: ModelCall, data: ModelData, state: Perceptron) -> None:
        super().__init__(call, data, state.rule)
        self._state = state

    @property
    def converged(self) -> bool:
        """Whether every training row is on the right side."""
        return not self._state.mistakes

    @property
    def iterations(self) -> int:
        """The number of passes over the rows."""
        return self._state.passes

    def summary(self) -> Summary:
        """The call, the coefficients of each class's score, and whether the rule converged.

        >>> import glmkit as gk
        >>> print(gk.perceptron("y ~ x", {"x": [1, 2], "y": ["no", "yes"]}).summary())
        <BLANKLINE>
        Call:
        ...
        yes ...
        """
        outcome = "Converged" if self.converged else "Stopped"
        return Summary(
            [*self._opening, self._table, "", f"{outcome} after {self.iterations:,} passes"],
            alerts=[message for message, _ in self._concerns()],
            notes=self._aliasing_notes,
        )

    def _concerns(self) -> Concerns:
        message = (
            f"The perceptron did not converge in {self.iterations:,} passes: the best weights "
            f"found, which are kept, get {self._state.mistakes:,.12g} of the rows wrong. The "
            "classes may overlap; multinom, lda and svm allow for that."
        )
        return [] if self.converged else [(message, ConvergenceWarning)]


def ls_classifier(
    formula: str,
    data: Any = None,
    *,
    weights: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> ScoreFit:
    """Regress each class's 0/1 indicator on the predictors, and predict the largest fit.

    The options are `lm`'s.

    >>> import glmkit as gk
    >>> fit = gk.ls_classifier("Species ~ Petal.Length", gk.dataset("iris"))
    >>> sorted(set(fit.predict()))  # the middle class is masked
    ['setosa', 'virginica']
    """
    encoded = read_classes(
        formula, data, weights=weights, subset=subset, contrasts=contrasts, context=context
    )
    rule = least_squares(encoded, len(encoded.classes or ()))
    return ScoreFit(ModelCall(ls_classifier, {}, name_of(data)), encoded, rule)


def perceptron(
    formula: str,
    data: Any = None,
    *,
    passes: int | None = None,
    weights: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> PerceptronFit:
    """Correct the weights by the misclassified rows until there are none.

    It stops after `passes` over the rows or, by default, once the mistakes have long stopped
    falling. Then it warns, and keeps the best weights. The other options are `lm`'s.

    >>> import glmkit as gk
    >>> gk.perceptron('Species == "setosa" ~ Petal.Length', gk.dataset("iris")).converged
    True
    """
    passes = None if passes is None else check_whole("passes", passes, least=2)
    encoded = read_classes(
        formula, data, weights=weights, subset=subset, contrasts=contrasts, context=context
    )
    state = perceptron_rule(encoded, len(encoded.classes or ()), passes)
    fit = PerceptronFit(ModelCall(perceptron, {"passes": passes}, name_of(data)), encoded, state)
    warn_of(fit._concerns())
    return fit
