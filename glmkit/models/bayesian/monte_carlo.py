"""The evidence as the average likelihood of draws from the prior."""

from functools import partial
from math import log, sqrt
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.problem import RowLikelihood
from glmkit.errors import ConvergenceWarning, LimitError, warn
from glmkit.models.ridge.posterior import Posterior
from glmkit.progress import progress
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block

MOST_WORK = 2_000_000_000  # draws times rows, or times columns
_LEAST_EFFECTIVE = 10
_BATCH_VALUES = 2**20


class MonteCarloEvidence(NamedTuple):
    """An estimate of the log evidence, its standard error, and how many draws it rests on."""

    log_evidence: float
    std_error: float
    effective_draws: float


def monte_carlo_evidence(
    data: ModelData, posterior: Posterior, draws: int, random: np.random.Generator
) -> MonteCarloEvidence:
    """A flat prior gives no draws, so a free intercept is integrated by importance sampling."""
    rowwise, size = posterior.rowwise(data.layout), len(posterior.coef)
    if draws * max(data.rows, size) > MOST_WORK:
        raise LimitError(
            f"{draws:,} draws of {size:,} coefficients on {data.rows:,} rows is too much work: "
            f"draws times rows, or times coefficients, is limited to {MOST_WORK:,}."
        )
    batch, batches = max(_BATCH_VALUES // max(size, 1), 1), []
    with np.errstate(all="ignore"):
        stored = rowwise.layout.expand(posterior.coef)
        curvature = data.source.reduce(partial(_intercept_curvature, rowwise, stored))
        curvature = rowwise.layout.contract(curvature) / posterior.dispersion
        batch = min(batch, max(64 * _BATCH_VALUES // data.rows, 1))
        for done in progress(range(0, draws, batch), "Drawing from the prior"):
            coefs = random.standard_normal((min(batch, draws - done), size))
            coefs /= sqrt(posterior.precision)
            logs = np.full(len(coefs), posterior.loglik)
            if posterior.free_intercept:
                coefs[:, 0], log_density = _intercepts(coefs, posterior.coef, curvature, random)
                logs -= log_density
            deviances = data.source.reduce(partial(_deviances, rowwise, coefs))
            batches.append(logs - (deviances - posterior.deviance) / (2 * posterior.dispersion))
        return _averaged(np.fmax(np.concatenate(batches), -np.finfo(float).max))


def _averaged(logs: Floats) -> MonteCarloEvidence:
    values = np.exp(logs - logs.max())
    effective = float(values.sum() ** 2 / (values @ values))
    if effective < _LEAST_EFFECTIVE:
        warn(
            f"Only about {effective:.0f} of the {len(logs):,} draws from the prior fit the data, "
            "so the estimate may be too low by far more than its standard error. Take more draws, "
            "or use log_evidence.",
            ConvergenceWarning,
        )
    error = float(values.std(ddof=1) / values.mean()) / sqrt(len(logs))
    return MonteCarloEvidence(float(logs.max()) + log(values.mean()), error, effective)


def _intercepts(
    coefs: Floats, mode: Floats, curvature: Floats, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draws about the best intercept for each row of slopes, and their log densities."""
    centres = mode[0] - (coefs[:, 1:] - mode[1:]) @ curvature[1:] / curvature[0]
    # The tails of t on 4 degrees of freedom outlast the likelihood's, so the ratio is bounded.
    scale, t = 1 / sqrt(curvature[0]), random.standard_t(4, len(coefs))
    return centres + scale * t, log(3 / 8 / scale) - 2.5 * np.log1p(t * t / 4)


def _intercept_curvature(rowwise: RowLikelihood, stored: Floats, block: Block) -> Floats:
    weights = rowwise.weights(stored, block)
    weights = np.ones(len(block.y)) if weights is None else weights
    return rowwise.layout.view(block.x).transposed_times(weights)


def _deviances(rowwise: RowLikelihood, coefs: Floats, block: Block) -> Floats:
    """The block's deviance under each row of coefficients."""
    step, totals = max(_BATCH_VALUES // 16 // max(len(block.y), 1), 1), []
    for first in range(0, len(coefs), step):
        eta = rowwise.eta(rowwise.layout.expand(coefs[first : first + step]), block)
        deviance = rowwise.family.terms(np.tile(block.y, len(eta)), eta.ravel()).deviance
        totals.append(block.weighted(deviance.reshape(eta.shape)).sum(axis=1))
    return np.concatenate(totals)
