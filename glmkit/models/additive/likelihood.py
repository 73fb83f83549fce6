"""An additive model at the smoothness that REML chose."""

from functools import partial
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.engine.fitting import constant_deviance, log_likelihood, saturated_loglik
from glmkit.engine.reml import Limit
from glmkit.immutable import cached, immutable
from glmkit.models.additive.measures import Measures, SavedMeasures
from glmkit.models.generalised.likelihood import Figures, GlmLikelihood


class Smoothing(NamedTuple):
    """What REML chose."""

    labels: tuple[str, ...]  # of the smoothing parameters
    strengths: Floats
    score: float  # minus the restricted log-likelihood
    dispersion: float  # REML's own, which the likelihood takes
    has_shape: bool  # an estimated theta or power
    limit: Limit | None
    knots: dict[str, Floats]  # those that the user gave


@immutable
class GamLikelihood(GlmLikelihood):
    """Given the smoothing parameters. Its degrees of freedom are effective ones."""

    smoothing: Smoothing
    measures: Measures | SavedMeasures

    @property
    def dispersion(self) -> float:
        return self.measures.dispersion

    @property
    def fits_shape(self) -> bool:
        return self.smoothing.has_shape

    @property
    def distribution(self) -> str:
        if not self.fits_shape:
            return super().distribution
        name = "Tweedie (power" if self.known_dispersion is None else "negative binomial (theta"
        return f"{name} estimated, {self.family.link.name} link)"

    @property
    def df_residual(self) -> float:  # type: ignore[override]
        return self.data.rows - self.measures.effective_df

    @property
    def parameters(self) -> float:  # type: ignore[override]
        return self.measures.corrected_df + self.family.likelihood_has_dispersion + self.fits_shape

    @property
    def df_null(self) -> int:
        return self.data.rows - 1

    @cached
    def null_deviance(self) -> float:
        """Of a constant and the offset, even if the model has no intercept, as in mgcv."""
        if isinstance(self.origin, Figures) or self.data.design.terms.intercept:
            return super().null_deviance
        return constant_deviance(self.data.source, self.family)

    @cached
    def loglik(self) -> float:
        """As in mgcv, at REML's dispersion but for the gaussian family, which has the ML one."""
        if isinstance(self.origin, Figures):
            return self.origin.loglik
        source, family, dispersion = self.data.source, self.family, self.smoothing.dispersion
        if family.name == "gaussian" or family.log_density is None or not dispersion > 0:
            return log_likelihood(source, family, self.deviance)
        with np.errstate(all="ignore"):
            saturated = source.reduce(partial(saturated_loglik, family, dispersion))
        return saturated - self.deviance / (2 * dispersion)

    def profile(self, places: Indices, level: float) -> None:  # type: ignore[override]
        return None
