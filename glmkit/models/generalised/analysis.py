"""R's analysis of deviance for a family."""

from dataclasses import replace

from glmkit.inference.hypotheses.analysis import Analysis
from glmkit.inference.hypotheses.significance import Test
from glmkit.models.generalised.likelihood import GlmLikelihood


class GlmAnalysis(Analysis):
    likelihood: GlmLikelihood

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
