"""Wald tests of terms, between fits that absorb the same effects."""

from collections.abc import Sequence

import pandas as pd

from glmkit.errors import DataError, OptionError
from glmkit.inference.hypotheses.analysis import Analysis
from glmkit.inference.hypotheses.significance import Test
from glmkit.models.panels.estimate import ONLY_WALD, PanelEstimate


class PanelAnalysis(Analysis):
    precedence = 2

    @property
    def only_wald(self) -> bool:
        return True

    @property
    def sequential_heading(self) -> list[str]:
        return super().sequential_heading[:1]

    def check_plain(self, what: str) -> None:
        raise OptionError(f"{what} is not valid here. {ONLY_WALD}")

    def notes(self, frame: pd.DataFrame) -> list[str]:
        return super().notes(frame) or ["Wald tests."]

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
