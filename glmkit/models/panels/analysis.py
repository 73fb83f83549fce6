"""Wald tests of terms, between fits that absorb the same effects."""

from collections.abc import Sequence

from glmkit.errors import DataError
from glmkit.inference.hypotheses.analysis import Analysis
from glmkit.inference.hypotheses.significance import Test
from glmkit.inference.hypotheses.wald_only import WaldAnalysis
from glmkit.models.panels.estimate import ONLY_WALD, PanelEstimate


class PanelAnalysis(WaldAnalysis):
    precedence = 2
    reason = ONLY_WALD

    def between(self, analyses: Sequence[Analysis], test: Test) -> None:
        if len(set(map(_other_parts, analyses))) > 1:
            raise DataError(
                "These fits differ in their absorbed effects or instruments, which have no "
                "coefficients to test. To test a factor, write it before the | and use drop1()."
            )


class LinearPanelAnalysis(PanelAnalysis):
    measure = "Variance"


def _other_parts(analysis: Analysis) -> object:
    if not isinstance(found := analysis.likelihood, PanelEstimate):
        return None
    return frozenset(found.terms.absorbed), found.terms.instruments
