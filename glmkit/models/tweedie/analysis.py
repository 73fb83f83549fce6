"""Tests of a Tweedie fit's terms and of its power."""

import numpy as np

from glmkit.arrays import Floats
from glmkit.inference.hypotheses.significance import Columns, Test
from glmkit.models.generalised.analysis import GlmAnalysis
from glmkit.models.generalised.shape_analysis import ShapeAnalysis
from glmkit.models.tweedie.likelihood import PowerLikelihood, TweedieLikelihood
from glmkit.results.likelihood import Likelihood


class TweedieAnalysis(GlmAnalysis):
    likelihood: TweedieLikelihood

    def change_columns(self, gaps: Floats, deviances: Floats, aic: Floats) -> Columns:
        """Each model's AIC has its own dispersion, in place of this fit's Pearson estimate."""
        logliks = np.array(list(map(self.likelihood.loglik_at, deviances)))
        corrections = -2 * logliks - self.likelihood.scaled(deviances)
        return super().change_columns(gaps, deviances, aic + corrections - corrections[0])


class PowerAnalysis(ShapeAnalysis, TweedieAnalysis):
    likelihood: PowerLikelihood

    @property
    def default_test(self) -> Test:
        return "F"

    def is_comparable(self, other: Likelihood) -> bool:
        """A given power is a special case, if it is one that could have been estimated."""
        if not isinstance(other, TweedieLikelihood):
            return False
        is_special = other.power > 1 and other.family.log_density is not None
        return is_special and other.family.link.name == self.likelihood.family.link.name
