"""Wald tests of an M-estimate's terms."""

from glmkit.inference.hypotheses.wald_only import WaldAnalysis
from glmkit.models.robust_linear.estimate import NO_LIKELIHOOD


class MAnalysis(WaldAnalysis):
    measure = "Variance"
    reason = NO_LIKELIHOOD
    note = "Wald tests, with the covariance of the M-estimate."
