"""What the search for a mixed model's optimum met."""

from glmkit.engine.concerns import separated, unconverged
from glmkit.errors import BoundaryWarning, Concerns
from glmkit.models.mixed.components import bounds_reached
from glmkit.models.mixed.likelihood import MixedLikelihood


def concerns_of(found: MixedLikelihood) -> Concerns:
    ending, own = found.convergence, found.coefficients
    advice = " The effects fit every row exactly, which leaves no residual variance."
    concerns = unconverged(ending, advice * ending.on_boundary + " Try fewer random effects.")
    concerns += found.origin.doubts
    if own.recession:
        cause, remedy = "fit some responses exactly", "Merging levels, or a random term,"
        concerns += separated(own, cause, "any other coefficients", remedy)
    if bounds := "; ".join(bounds_reached(found)):
        message = (
            f"Singular fit: {bounds}. That is the optimum, so the data give no reason for so "
            "many random effects or correlations. See variance_intervals(), or simplify."
        )
        concerns.append((message, BoundaryWarning))
    return concerns
