"""Fitting a family to encoded data, and saying what is wrong with the result."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.estimate import Estimate, estimate
from glmkit.engine.firth import firth
from glmkit.engine.problem import GLM_TOLERANCE, Problem
from glmkit.errors import (
    BoundaryWarning,
    Concerns,
    ConvergenceWarning,
    DataError,
    GlmkitWarning,
    NonIntegerWarning,
    OptionError,
    SeparationWarning,
    listing,
    warn,
)
from glmkit.families.family import Family
from glmkit.sources.model_data import ModelData

_LARGEST_RESPONSE = 1e100


def problem_of(data: ModelData, family: Family, tolerance: float = GLM_TOLERANCE) -> Problem:
    """The unpenalised problem, once the response is known to suit the family."""
    _check_response(data, family)
    return Problem.of(data.source, data.layout, family, data.design.terms.intercept, tolerance)


def _check_response(data: ModelData, family: Family) -> None:
    (least, most), (low, high) = data.source.totals.y_range, family.means
    is_inside = low <= least and most <= high if family.closed else low < least and most < high
    size = max(most, -least)
    if is_inside and (1 / _LARGEST_RESPONSE < size < _LARGEST_RESPONSE or not size):
        return
    name = f"The response {data.response_label}"
    if is_inside:
        raise DataError(f"{name} has values of about {size:.0e}. Change its unit.")
    if family.counts_trials:
        raise DataError(
            f"{name} runs from {least:g} to {most:g}, but a {family.name} response is 0 or 1, two "
            "labels, a proportion with weights, or cbind(successes, failures)."
        )
    if low == 0 and least <= 0 and most < high:
        fault = f"negative values, such as {least:g}" if least else "zeros"
        needed = "zero or more" if family.closed else "positive values"
        raise DataError(f"{name} has {fault}, but the {family.name} family needs {needed}.")
    raise DataError(
        f"{name} runs from {least:g} to {most:g}, but the {family.name} family needs values "
        f"between {low:g} and {high:g}."
    )


def checked_start(problem: Problem, start: Any, names: Sequence[str]) -> Floats | None:
    """The user's starting coefficients as the engine's. A Series or mapping goes by name."""
    if start is None:
        return None
    try:
        values = [start[name] for name in names] if hasattr(start, "keys") else start
        values = np.atleast_1d(np.array(values, dtype=float))
    except (KeyError, TypeError, ValueError):
        values = np.empty(0)
    if values.shape != (len(names),) or np.isinf(values).any():
        raise OptionError(f"start must give {len(names)} numbers, for {listing(names)}.")
    return problem.layout.from_user(np.nan_to_num(values))


def firth_estimate(problem: Problem, start: Floats | None) -> Estimate:
    """The optimum under Jeffreys's prior."""
    family = problem.family
    if not family.counts_trials or family.link.means != (0, 1) or family.dispersion is None:
        raise OptionError(
            'method="firth" is for the binomial family with a link such as logit or probit, '
            f"not {family.name} with {family.link.name}."
        )
    return firth(problem, start)


def concerns(data: ModelData, fitted: Estimate) -> list[tuple[str, type[GlmkitWarning]]]:
    """What the user must be told, both as a warning and in the summary."""
    found: list[tuple[str, type[GlmkitWarning]]] = []
    family = fitted.problem.family
    if not fitted.converged:
        message = (
            f"The fit did not converge in {fitted.iterations} iterations: these are not the "
            "maximum likelihood estimates. Try another link, or give start=."
        )
        found.append((message, ConvergenceWarning))
    if fitted.recession and fitted.converged:
        names = [data.design.names[column] for column in np.flatnonzero(fitted.infinite)]
        remedy = 'method="firth" gives finite estimates' if family.counts_trials else ""
        message = (
            f"Separation: the estimates of {listing(names, 20)} are infinite, because the "
            "predictors fit some responses exactly. The numbers shown for them only give the "
            "direction, and they have no Wald tests; any other coefficients are sound. "
            f"{remedy or 'Merging levels, or ridge(), gives finite estimates'}."
        )
        found.append((message, SeparationWarning))
    if fitted.on_boundary:
        message = (
            f"The optimum lies on the boundary: under the {family.link.name} link some fitted "
            "means are at the end of their valid range. The estimates maximise the likelihood, "
            "but standard errors and tests are not reliable there."
        )
        found.append((message, BoundaryWarning))
    return found + peak_concerns(family, fitted.many_peaks)


def peak_concerns(family: Family, many_peaks: bool) -> Concerns:
    """The doubt that a search from several starts has left, if any."""
    message = (
        f"With these data, the likelihood of the {family.name} family with the {family.link.name} "
        "link has many peaks. These estimates are at the highest that was found, but there may be "
        "a higher one, and a few rows decide which. Look for extreme responses, predictors and "
        "weights, or use the family's canonical link."
    )
    return [(message, ConvergenceWarning)] * many_peaks


def warn_of_concerns(data: ModelData, fitted: Estimate) -> None:
    """Give the warnings that a new fit calls for."""
    for message, category in concerns(data, fitted):
        warn(message, category)
    family, totals = fitted.problem.family, data.source.totals
    if family.closed and family.dispersion is not None and totals.fractions:
        label = data.response_label
        if not family.counts_trials:
            advice = "The quasipoisson family, or an offset for rates, may suit it better."
        elif totals.weight == totals.rows:
            advice = "Give the numbers of trials as weights=, or use the quasibinomial family."
        else:
            return
        warn(f"The response {label} has values that are not whole. {advice}", NonIntegerWarning)


def fit_family(data: ModelData, family: Family, method: str = "ml", start: Any = None) -> Estimate:
    """A glm's estimate."""
    problem = problem_of(data, family)
    coef = None if start is None else checked_start(problem, start, data.design.names)
    return firth_estimate(problem, coef) if method == "firth" else estimate(problem, coef)
