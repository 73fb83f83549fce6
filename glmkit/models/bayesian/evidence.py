"""The posterior and the evidence: exact for least squares, and by Laplace's method otherwise."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import log, pi

import numpy as np
import pandas as pd
from scipy import special

from glmkit.arrays import Floats
from glmkit.engine.concerns import warn_of_fractions
from glmkit.engine.estimate import Estimate, estimate
from glmkit.engine.evidence import Choice, TooFewRows, choose_strengths
from glmkit.engine.irls import irls
from glmkit.engine.penalty import Penalty
from glmkit.engine.problem import Problem
from glmkit.errors import DataError, OptionError
from glmkit.families.distributions import GAUSSIAN
from glmkit.families.family import Family
from glmkit.models.generalised.likelihood import log_likelihood
from glmkit.models.ridge.posterior import Posterior, mode, prepared
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block

_BASE = 1_000_000_005  # its powers modulo 2^64 do not repeat


def linear_posterior(
    data: ModelData, alpha: float | None, beta: float | None, penalize_intercept: bool
) -> Posterior:
    """Under the prior N(0, I / alpha) and noise of precision beta; None maximises the evidence."""
    penalty = Penalty.of(data, penalize_intercept=penalize_intercept)
    problem = prepared(data, GAUSSIAN, penalty)
    chosen = tuple(name for name, value in (("alpha", alpha), ("beta", beta)) if value is None)
    if alpha is None or beta is None:
        choice = _chosen(problem, penalty, chosen, None if beta is None else 1 / beta, alpha)
        strength, dispersion, limit = float(choice.strengths[0]), choice.dispersion, choice.limit
    else:
        strength, dispersion, limit = alpha / beta, 1 / beta, None
    fitted = mode(data, problem, penalty.at(strength), None)
    if len(chosen) == 1 and limit == "no noise" and fitted.root.inflation > 1e17:
        raise DataError(
            f"The evidence is still rising in {chosen[0]} where the prior is lost in the rounding "
            f"of collinear columns. Give {chosen[0]}= too, or leave out both alpha and beta."
        )
    # R's likelihood is at the dispersion deviance / rows, so ask at the deviance that gives ours.
    typical = data.rows * dispersion
    loglik = log_likelihood(data.source, GAUSSIAN, typical)
    loglik += (typical - fitted.deviance) / (2 * dispersion)
    posterior = _with_evidence(fitted, penalty, strength, dispersion, loglik)
    return replace(posterior, chosen=chosen, limit=limit, observations=_digest(data, False))


def laplace_posterior(
    data: ModelData, family: Family, alpha: float | None, penalize_intercept: bool
) -> Posterior:
    """The normal distribution with the posterior's mode and its curvature there."""
    _check_family(family)
    penalty = Penalty.of(data, penalize_intercept=penalize_intercept)
    problem = prepared(data, family, penalty)
    start, limit, is_settled, chosen = None, None, True, ("alpha",) * (alpha is None)
    if alpha is None:
        choice = _chosen(problem, penalty, chosen, 1.0, None)
        alpha, start, limit = float(choice.strengths[0]), choice.coef, choice.limit
        is_settled = choice.converged
        # Under separation the evidence can rise too slowly for the search to see where it leads.
        if not is_settled and estimate(problem).recession:
            limit, is_settled = "separation", True
    penalties = penalty.at(alpha)
    fitted = _newton(mode(data, problem, penalties, start), problem.penalised(penalties))
    fitted = replace(fitted, converged=fitted.converged and is_settled)
    loglik = log_likelihood(data.source, family, fitted.deviance)
    warn_of_fractions(data, family)
    posterior = _with_evidence(fitted, penalty, alpha, 1.0, loglik)
    return replace(posterior, chosen=chosen, limit=limit, observations=_digest(data, True))


def _check_family(family: Family) -> None:
    """Laplace's method is sound where the likelihood is log-concave and eta is unbounded."""
    links = ("logit", "probit", "cloglog") if family.counts_trials else ("log",)
    if family.likelihood_has_dispersion or not family.log_density or family.link.name not in links:
        raise OptionError(
            "bayes_glm takes the binomial family with the logit, probit or cloglog link, or the "
            f"poisson or negative binomial with the log link, not {family.name} with "
            f"{family.link.name}. See {'bayes_lm' if family.linear else 'ridge'} for that."
        )


def _chosen(
    problem: Problem,
    penalty: Penalty,
    names: Sequence[str],
    dispersion: float | None,
    precision: float | None,
) -> Choice:
    try:
        return choose_strengths(problem, penalty, dispersion=dispersion, precision=precision)
    except TooFewRows:
        raise DataError(
            f"There are too few rows to choose {' and '.join(names)} from. "
            f"Give {' and '.join(f'{name}=' for name in names)}."
        ) from None


def _newton(near: Estimate, problem: Problem) -> Estimate:
    """The mode with the actual curvature, which only a canonical link makes the expected one."""
    problem = problem.varied(observed=not problem.family.canonical)
    with np.errstate(all="ignore"):
        point = problem.evaluate(near.coef)
        last = irls(problem, point, 100, lambda point, step, decrement: decrement < 1e-12)
    return Estimate.of(problem, last._replace(many_peaks=near.many_peaks))


def _with_evidence(
    fitted: Estimate, penalty: Penalty, strength: float, dispersion: float, loglik: float
) -> Posterior:
    """Likelihood times prior at the mode, times the posterior's volume. A flat prior is one."""
    precision, shape = strength / dispersion, penalty.shapes[0]
    prior = shape.sum() * log(precision / (2 * pi)) - precision * float(shape @ fitted.coef**2)
    volume = len(shape) * log(2 * pi * dispersion) - fitted.root.log_determinant
    posterior = Posterior.of(fitted, strength, dispersion)
    return replace(posterior, loglik=loglik, log_evidence=float(loglik + (prior + volume) / 2))


def _row_digests(labels: np.ndarray | None, weights_are_data: bool, block: Block) -> np.ndarray:
    rows = len(block.y)
    weights = block.weights if weights_are_data and block.weights is not None else np.ones(rows)
    digests = np.zeros(rows, np.uint64) if labels is None else labels[block.start :][:rows]
    for values in (block.y, weights, weights if block.trials is None else block.trials):
        # Adding zero gives -0.0 the bits of 0.0.
        digests = pd.util.hash_array(digests + (values + 0.0).view(np.uint64))
    return digests


def _run_digest(weights_are_data: bool, block: Block) -> tuple[int, int]:
    """A polynomial in the rows' digests, which no cut into blocks changes; and the row count."""
    powers = np.full(len(block.y), _BASE, np.uint64).cumprod()
    return int(_row_digests(None, weights_are_data, block) @ powers), len(block.y)


def _joined(first: tuple[int, int], second: tuple[int, int]) -> tuple[int, int]:
    return (first[0] + second[0] * pow(_BASE, first[1], 2**64)) % 2**64, first[1] + second[1]


def _digest(data: ModelData, weights_are_data: bool) -> int:
    """The same for the same responses: by label in memory, and by order where rows have none.

    Weights are data where they count trials or repeats. As precisions they belong to the model.
    """
    if not data.source.in_memory:
        return data.source.reduce(partial(_run_digest, weights_are_data), _joined)[0] % 2**63
    index = data.index.map(str) if data.index.inferred_type.startswith("mixed") else data.index
    labels = pd.util.hash_pandas_object(index).to_numpy()
    return int(data.source.gather(partial(_row_digests, labels, weights_are_data)).sum()) % 2**63


def model_probabilities(posteriors: Sequence[Posterior], prior: Floats) -> Floats:
    """p(model | data), for evidences that can be compared."""
    first = posteriors[0]
    for number, other in enumerate(posteriors[1:], 2):
        if fault := _difference(first, other):
            raise DataError(f"The evidences of models 1 and {number} cannot be compared: {fault}")
    with np.errstate(divide="ignore"):
        return special.softmax(np.log(prior) + [each.log_evidence for each in posteriors])


def _difference(first: Posterior, other: Posterior) -> str | None:
    if first.family.linear != other.family.linear:
        return "one is a density of measurements and the other a probability of counts."
    if first.observations != other.observations:
        return (
            "they are of different rows, responses or numbers of trials. Fit both to the same "
            "response, and first drop the rows that have a missing value in either model."
        )
    remedy = "A flat prior has no scale of its own. Fit every model with penalize_intercept=True."
    if first.free_intercept != other.free_intercept:
        return f"only one has an intercept with a flat prior. {remedy}"
    if first.free_intercept and first.family.link.name != other.family.link.name:
        return f"their intercepts have flat priors on the scales of different links. {remedy}"
    return None
