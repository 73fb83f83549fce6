"""What the classifiers that maximise a likelihood share."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import ClassVar

import pandas as pd

from glmkit.classify.classes import softmax
from glmkit.classify.fit import Classifier
from glmkit.classify.lack_of_fit import lack_of_fit_test
from glmkit.classify.likelihood import ClassLikelihood
from glmkit.classify.linear import Span
from glmkit.engine.concerns import separated, unconverged
from glmkit.engine.problem import GLM_TOLERANCE
from glmkit.errors import Concerns, OptionError
from glmkit.inference.diagnostics.checks import collinearity
from glmkit.inference.diagnostics.verdicts import Verdict
from glmkit.inference.hypotheses.analysis import Analysis
from glmkit.report.findings import Finding
from glmkit.report.numbers import format_number
from glmkit.results.scores import Scores
from glmkit.toolbox.likelihood_fit import LikelihoodFit
from glmkit.toolbox.support import Part


class ClassAnalysis(Analysis):
    """A deviance that is not measured from a saturated model gives no dispersion."""

    def warn_of_f(self) -> None:
        raise OptionError('A model of classes has no dispersion for an F test. Use test="Chisq".')


class LikelihoodClassifier(Classifier, LikelihoodFit):
    """A model of the classes' probabilities, fitted by maximum likelihood."""

    _PARTS = frozenset(Part) - {Part.WORKING_MODEL}
    _REFUSALS: ClassVar[Mapping[Part | str, str]] = {
        Part.WORKING_MODEL: (
            "A row has a residual for each class, and no one leverage. For two classes, use "
            'glm(family="binomial"); for collinearity, vif() of an lm with the same terms.'
        )
    }
    _GLANCE: ClassVar[tuple[str, ...]] = (*LikelihoodFit._GLANCE, "accuracy")
    _ANALYSIS = ClassAnalysis
    _SANDWICHES = "HC0", "HC0"
    _REMEDY: ClassVar[str]  # for separation
    _likelihood: ClassLikelihood

    @property
    def fitted_values(self) -> pd.DataFrame:
        """The probability of each class in each row used."""
        return self.predict(type="prob")

    @property
    def _closing(self) -> list[str]:
        """A summary's last lines."""
        deviance, aic = format_number(self.deviance), format_number(self.aic)
        return ["", f"Residual Deviance: {deviance} ", f"AIC: {aic} "]

    @property
    def _notes(self) -> list[str]:
        """Below a summary."""
        return self._aliasing_notes + self._robust_notes

    def _findings(self) -> list[Finding]:
        span = Span.of(self._data, GLM_TOLERANCE)
        found = list(collinearity(self._data, self._coefficients, span.root))
        # The tests of the model rest on its own variance, which a sandwich puts in doubt.
        if self.converged and not (self._robust and self._robust.is_sandwich):
            found += self._misfits()
        return found

    @abstractmethod
    def _misfits(self) -> Iterable[Finding]:
        """What the model's own tests find."""

    def _lack_of_fit(self) -> Verdict:
        return lack_of_fit_test(self._likelihood, partial(softmax, self._scorer))

    _TESTS: ClassVar[Mapping[str, Callable[..., Verdict]]] = {"lack-of-fit": _lack_of_fit}

    @property
    def _figures(self) -> dict[str, float]:
        return super()._figures | {"Accuracy": self.accuracy}

    @property
    def _scores(self) -> Scores:
        return self._likelihood.scores()

    def _concerns(self) -> Concerns:
        found = unconverged(self._likelihood.convergence)
        if self._coefficients.infinite.any():
            cause = "rule out some classes for some rows"
            sound = "the fitted probabilities and any other coefficients"
            found += separated(self._coefficients, cause, sound, self._REMEDY)
        return found
