"""The two linear classifiers that have no probabilities."""

from collections.abc import Mapping
from typing import Any, Self

import pandas as pd

from glmkit.classify.codec import read_rule, rule_facts
from glmkit.classify.fit import LinearClassifier, read_classes
from glmkit.errors import Concerns, ConvergenceWarning, check_whole
from glmkit.immutable import cached
from glmkit.models.linear_classifiers.least_squares import least_squares
from glmkit.models.linear_classifiers.perceptron import Perceptron, perceptron_rule
from glmkit.report.summary import Summary
from glmkit.report.table import Table
from glmkit.results.coefficients import Coefficients
from glmkit.sources.model_data import ModelData
from glmkit.storage.record import Codec, Facts, Record
from glmkit.toolbox.arguments import request_of
from glmkit.toolbox.call import Request
from glmkit.toolbox.support import Part


class ScoreFit(LinearClassifier):
    """What `ls_classifier` returns.

    >>> import glmkit as gk
    >>> gk.ls_classifier("Species ~ .", gk.dataset("iris")).coefficients.shape
    (3, 5)
    """

    _PARTS = frozenset({Part.COEFFICIENTS})
    _CODEC = Codec(rule_facts, read_rule)

    @classmethod
    def _fit(cls, request: Request) -> Self:
        data = read_classes(request)
        return cls(request.call(), data, least_squares(data, len(data.classes or ())))

    @cached
    def _coefficients(self) -> Coefficients:
        return self._rule.estimates(self._data)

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


def _perceptron_facts(state: Perceptron) -> Facts:
    return rule_facts(state.rule) | {"passes": state.passes, "mistakes": state.mistakes}


def _read_perceptron(record: Record, data: ModelData) -> Perceptron:
    rule = read_rule(record, data)
    return Perceptron(rule, record["passes"].count(), record["mistakes"].number())


class PerceptronFit(ScoreFit):
    """What `perceptron` returns.

    >>> import glmkit as gk
    >>> gk.perceptron("y ~ x", {"x": [1, 2], "y": ["no", "yes"]}).accuracy
    1.0
    """

    _CODEC = Codec(_perceptron_facts, _read_perceptron)
    _state: Perceptron

    @classmethod
    def _fit(cls, request: Request, passes: int | None) -> Self:  # type: ignore[override]
        passes = None if passes is None else check_whole("passes", passes, least=2)
        data = read_classes(request)
        state = perceptron_rule(data, len(data.classes or ()), passes)
        return cls(request.call(passes=passes), data, state)._warned()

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
        ending = f"{outcome} after {self.iterations:,} passes"
        sections: list[str | Table] = [*self._opening, self._table, "", ending]
        return Summary(sections, alerts=self._alerts, notes=self._aliasing_notes)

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
    request = request_of(ls_classifier, formula, data, weights, None, subset, contrasts, context)
    return ScoreFit._fit(request)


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
    request = request_of(perceptron, formula, data, weights, None, subset, contrasts, context)
    return PerceptronFit._fit(request, passes)
