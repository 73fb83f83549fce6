"""MASS's likelihood ratio tests, with the Poisson as the limit as theta grows."""

from collections.abc import Sequence

import pandas as pd

from glmkit.inference.hypotheses.significance import boundary_p
from glmkit.models.generalised.likelihood import GlmLikelihood
from glmkit.models.generalised.shape_analysis import ShapeAnalysis
from glmkit.results.likelihood import Likelihood


class ThetaAnalysis(ShapeAnalysis):
    def is_comparable(self, other: Likelihood) -> bool:
        if isinstance(other, GlmLikelihood) and other.family.name == "poisson":
            return other.family.link.name == self.likelihood.family.link.name
        return super().is_comparable(other)

    def ratios(self, fits: Sequence[GlmLikelihood], given: int) -> tuple[pd.DataFrame, list[str]]:
        frame, notes = super().ratios(fits, given)
        if not given:
            return frame, notes
        df, ratio = int(frame["   df"].iloc[given]), max(frame["LR stat."].iloc[given], 0)
        frame.loc[frame.index[given], ["LR stat.", "Pr(Chi)"]] = ratio, boundary_p(ratio, df)
        return frame, [boundary_note(given, df)]


def boundary_note(poisson: int, df: int) -> str:
    p_value = "half the chi-square's"
    if df > 1:
        p_value = f"half the chi-square's on {df} df plus half that on {df - 1}"
    return (
        f"Model {poisson} is Poisson. Its infinite theta is on the boundary, so the p-value of "
        f"{poisson} vs {poisson + 1} is {p_value}."
    )
