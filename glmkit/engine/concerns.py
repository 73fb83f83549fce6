"""What is wrong with a fit. The user is told both as a warning and in the summary."""

import numpy as np

from glmkit.errors import (
    BoundaryWarning,
    Concerns,
    ConvergenceWarning,
    NonIntegerWarning,
    SeparationWarning,
    listing,
    warn,
)
from glmkit.families.family import Family
from glmkit.results.coefficients import Coefficients
from glmkit.results.likelihood import Convergence
from glmkit.sources.model_data import ModelData


def unconverged(ending: Convergence, advice: str = "") -> Concerns:
    message = (
        f"The fit did not converge in {ending.iterations} iterations: these are not the "
        f"maximum likelihood estimates.{advice}"
    )
    return [] if ending.converged else [(message, ConvergenceWarning)]


def separated(coefficients: Coefficients, cause: str, sound: str, remedy: str) -> Concerns:
    """For a fit with infinite coefficients. `sound` names what can still be trusted."""
    names = [coefficients.names[at] for at in np.flatnonzero(coefficients.infinite)]
    message = (
        f"Separation: the estimates of {listing(names, 20)} are infinite, because the predictors "
        f"{cause}. The numbers shown for them only give the direction, and they have no Wald "
        f"tests; {sound} are sound. {remedy} gives finite estimates."
    )
    return [(message, SeparationWarning)]


def family_concerns(family: Family, coefficients: Coefficients, ending: Convergence) -> Concerns:
    """Of a family fitted by maximum likelihood."""
    found = unconverged(ending, " Try another link, or give start=.")
    if coefficients.recession and ending.converged:
        remedy = 'method="firth"' if family.counts_trials else "Merging levels, or ridge(),"
        cause = "fit some responses exactly"
        found += separated(coefficients, cause, "any other coefficients", remedy)
    doubt = (
        " The estimates maximise the likelihood, but standard errors and tests are not reliable "
        "there."
    )
    return found + _link_concerns(family, ending, doubt)


def penalised_concerns(family: Family, ending: Convergence) -> Concerns:
    """A penalty rules out aliasing and separation."""
    message = "The fit did not converge. Try another link, or shrink the coefficients more."
    found: Concerns = [] if ending.converged else [(message, ConvergenceWarning)]
    return found + _link_concerns(family, ending)


def _link_concerns(family: Family, ending: Convergence, boundary_doubt: str = "") -> Concerns:
    boundary = (
        f"The optimum lies on the boundary: under the {family.link.name} link some fitted "
        f"means are at the end of their valid range.{boundary_doubt}"
    )
    peaks = (
        f"With these data, the likelihood of the {family.name} family with the {family.link.name} "
        "link has many peaks. These estimates are at the highest that was found, but there may be "
        "a higher one, and a few rows decide which. Look for extreme responses, predictors and "
        "weights, or use the family's canonical link."
    )
    found: Concerns = [(boundary, BoundaryWarning)] if ending.on_boundary else []
    return found + [(peaks, ConvergenceWarning)] * ending.many_peaks


def warn_of_fractions(data: ModelData, family: Family) -> None:
    """Where a family for counts is given other numbers."""
    totals = data.source.totals
    if family.closed and family.dispersion is not None and totals.fractions:
        label = data.response_label
        if not family.counts_trials:
            advice = "The quasipoisson family, or an offset for rates, may suit it better."
        elif totals.weight == totals.rows:
            advice = "Give the numbers of trials as weights=, or use the quasibinomial family."
        else:
            return
        warn(f"The response {label} has values that are not whole. {advice}", NonIntegerWarning)
