"""Tests of terms for an estimate that has no likelihood to compare."""

from typing import ClassVar

import pandas as pd

from glmkit.errors import OptionError
from glmkit.inference.hypotheses.analysis import Analysis


class WaldAnalysis(Analysis):
    """Every test is Wald's, under the fit's own covariance."""

    reason: ClassVar[str]  # why no other is valid, and what to use
    note: ClassVar[str] = "Wald tests."

    @property
    def only_wald(self) -> bool:
        return True

    @property
    def sequential_heading(self) -> list[str]:
        return super().sequential_heading[:1]

    def check_plain(self, what: str) -> None:
        raise OptionError(f"{what} is not valid here. {self.reason}")

    def notes(self, frame: pd.DataFrame) -> list[str]:
        return super().notes(frame) or [self.note]
