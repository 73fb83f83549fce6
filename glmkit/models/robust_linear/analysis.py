"""Wald tests of an M-estimate's terms."""

import pandas as pd

from glmkit.errors import OptionError
from glmkit.inference.hypotheses.analysis import Analysis
from glmkit.models.robust_linear.estimate import NO_LIKELIHOOD


class MAnalysis(Analysis):
    measure = "Variance"

    @property
    def only_wald(self) -> bool:
        return True

    @property
    def sequential_heading(self) -> list[str]:
        return super().sequential_heading[:1]

    def check_plain(self, what: str) -> None:
        raise OptionError(f"{what} is not valid here. {NO_LIKELIHOOD}")

    def notes(self, frame: pd.DataFrame) -> list[str]:
        return super().notes(frame) or ["Wald tests, with the covariance of the M-estimate."]
