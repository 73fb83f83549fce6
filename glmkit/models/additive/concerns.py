"""What went wrong in fitting an additive model."""

from glmkit.engine.concerns import penalised_concerns, separated
from glmkit.errors import BoundaryWarning, Concerns, ConvergenceWarning, SeparationWarning
from glmkit.models.additive.likelihood import GamLikelihood
from glmkit.models.tweedie.likelihood import power_range

_SEPARATED = (
    "Separation: the smooths fit the responses all but exactly, so REML has no optimum. The size "
    "of the smooths is arbitrary, and their errors and tests mean nothing."
)
_STOPPED = (
    "REML's approximation fails on the boundary, so the smoothness is only that which suits the "
    "working linear model. The family's default link is safer."
)
_NO_NOISE = (
    "REML is greatest where the fit passes through every row, so errors and tests mean nothing. "
    "Give a smaller k, or drop a term."
)


def concerns(likelihood: GamLikelihood) -> Concerns:
    family, ending, limit = likelihood.family, likelihood.convergence, likelihood.smoothing.limit
    is_stopped = ending.on_boundary and not ending.converged
    found = penalised_concerns(family, ending._replace(converged=ending.converged or is_stopped))
    if is_stopped:
        found.append((_STOPPED, ConvergenceWarning))
    if likelihood.coefficients.recession and ending.converged:
        cause = "fit some responses exactly"
        remedy = "Merging levels or, for a smooth, select=True"
        found += separated(likelihood.coefficients, cause, "the other terms", remedy)
    elif limit == "separation":
        found.append((_SEPARATED, SeparationWarning))
    elif limit == "no noise" and likelihood.df_residual < 1:
        found.append((_NO_NOISE, BoundaryWarning))
    if likelihood.fits_shape and not family.dispersion and family.parameter:
        low, high = power_range(likelihood.data.source)
        if not low + 1e-9 < family.parameter < high - 1e-9:
            message = (
                f"REML still rises at a power of {family.parameter:g}, where the search ends, so "
                'the AIC is not to be trusted. Give a power, or for counts use family="nb".'
            )
            found.append((message, BoundaryWarning))
    return found
