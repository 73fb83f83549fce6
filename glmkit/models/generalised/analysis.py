"""R's analysis of deviance for a family."""

from dataclasses import replace

import pandas as pd

from glmkit.engine.fitting import has_clipped_zeros
from glmkit.inference.hypotheses.analysis import Analysis
from glmkit.inference.hypotheses.significance import Test
from glmkit.models.generalised.likelihood import GlmLikelihood

_OF_DEVIANCES = ["Deviance", "LR Chisq", "Sum Sq"]  # a table with none of these has Wald tests


def clipping_notes(likelihood: GlmLikelihood) -> list[str]:
    note = (
        "Under the variance mu^2 a response of zero has no deviance, so R's stand-in is used. The "
        "estimates and their errors do not depend on it, but tests of the deviance do: use "
        'anova(test="Wald") in their place.'
    )
    return [note] * has_clipped_zeros(likelihood.data, likelihood.family)


class GlmAnalysis(Analysis):
    likelihood: GlmLikelihood

    def notes(self, frame: pd.DataFrame) -> list[str]:
        is_wald = frame.columns.intersection(_OF_DEVIANCES).empty
        return super().notes(frame) + ([] if is_wald else clipping_notes(self.likelihood))

    @property
    def sequential_heading(self) -> list[str]:
        family = self.likelihood.family
        return [f"Model: {family.name}, link: {family.link.name}", "", *super().sequential_heading]

    @property
    def default_test(self) -> Test:
        """R makes no choice for a Tweedie family or a known theta."""
        family = self.likelihood.family
        return super().default_test if family.dispersion or family.parameter is None else False

    def residual_squares(self) -> float:
        """Pearson's chi-square. Unlike the summary's, car's has the weights of the final means."""
        fitted = self.likelihood.estimate
        return replace(fitted, weights_at=fitted.coef).pearson
