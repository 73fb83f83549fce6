"""From encoded data to a family's problem, and from its estimate to the parts of a result."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import inf, nan
from typing import Any

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.estimate import Estimate, estimate
from glmkit.engine.irls import Optimum
from glmkit.engine.problem import GLM_TOLERANCE, Problem
from glmkit.errors import DataError, OptionError, listing
from glmkit.families.family import Family
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import Matrix
from glmkit.linalg.variance import RowVariance
from glmkit.results.coefficients import Coefficients
from glmkit.results.likelihood import Convergence
from glmkit.results.working_model import WorkingModel, WorkingRows
from glmkit.sources.model_data import ModelData, check_sizes
from glmkit.sources.source import Block, ChangedSource, Source

_LARGEST_RESPONSE = 1e100


def problem_of(data: ModelData, family: Family, tolerance: float = GLM_TOLERANCE) -> Problem:
    """The unpenalised problem, once the response is known to suit the family."""
    _check_response(data, family)
    problem = Problem.of(data.source, data.layout, family, data.design.terms.intercept, tolerance)
    if data.layout.guessed:  # Only now have all its rows been measured.
        check_sizes(data.design, problem.layout)
    # A zero's quasi-likelihood has no bound, so a search for the highest peak would end at a pole.
    return replace(problem, is_local=True) if has_clipped_zeros(data, family) else problem


def has_clipped_zeros(data: ModelData, family: Family) -> bool:
    """Whether the deviance is not quite what the fit minimises."""
    return family.clips_zeros and data.source.totals.y_range[0] == 0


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


def coefficients_of(data: ModelData, fitted: Estimate) -> Coefficients:
    """With the model's own covariance."""
    problem = fitted.problem
    df = data.rows - fitted.rank if problem.family.dispersion is None else inf
    estimates = problem.layout, fitted.coef, problem.free, fitted.covariance
    return Coefficients(data.design, *estimates, df, fitted.aliasing, fitted.recession)


def convergence_of(fitted: Estimate | Optimum) -> Convergence:
    flags = fitted.converged, fitted.on_boundary, fitted.many_peaks
    return Convergence(fitted.iterations, *map(bool, flags))


def working_model(
    data: ModelData, fitted: Estimate, rank: float, dispersion: float
) -> WorkingModel:
    """The last solve."""
    problem, root = fitted.problem, fitted.root
    stored, weights_at = problem.layout.expand(np.array([fitted.coef, fitted.weights_at]))
    variance = RowVariance.of(root, problem.layout)
    rounding = 1e-14 * float(np.clip(root.inflation, 1e3, 1e8))
    rows = WorkingRows(problem.family, problem.layout, stored, weights_at, variance, rounding)
    figures = rank, fitted.deviance, dispersion, problem.scales.size
    return WorkingModel(data, coefficients_of(data, fitted), rows, root, *figures)


def constant_deviance(source: Source, family: Family, has_constant: bool = True) -> float:
    """Of the offset and perhaps a constant, for rows whose own columns may hold no intercept."""
    problem = Problem.of(ChangedSource(source, _with_ones), Layout.plain(1), family, True)
    return estimate(problem.select(range(has_constant))).deviance


def _with_ones(block: Block) -> Block:
    return replace(block, x=Matrix(np.ones((1, len(block.y)))))


def saturated_loglik(family: Family, dispersion: float, block: Block) -> float:
    weights = np.ones(len(block.y)) if block.weights is None else block.weights
    trials = weights if block.trials is None else block.trials
    return float(family.saturated_loglik(block.y, weights, trials, dispersion).sum())


def log_likelihood(source: Source, family: Family, deviance: float) -> float:
    """R's log-likelihood of a fit with this deviance; NaN for a quasi family."""
    if family.log_density is None:
        return nan
    dispersion = family.likelihood_dispersion(deviance, source.totals.rows, source.totals.weight)
    if dispersion <= 0:
        return inf
    with np.errstate(all="ignore"):
        saturated = source.responses.reduce(partial(saturated_loglik, family, dispersion))
        return saturated - deviance / (2 * dispersion)
