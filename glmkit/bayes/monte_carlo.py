"""The evidence as the average likelihood of draws from the prior."""

from functools import partial
from math import log, sqrt
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.bayes.posterior import Posterior
from glmkit.engine.problem import Kernel
from glmkit.errors import ConvergenceWarning, LimitError, warn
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
    kernel, size = posterior.kernel(data.layout), len(posterior.theta)
    if draws * max(data.rows, size) > MOST_WORK:
        raise LimitError(
            f"{draws:,} draws of {size:,} coefficients on {data.rows:,} rows is too much work: "
            f"draws times rows, or times coefficients, is limited to {MOST_WORK:,}."
        )
    batch, batches = max(_BATCH_VALUES // max(size, 1), 1), []
    with np.errstate(all="ignore"):
        stored = kernel.layout.expand(posterior.theta)
        curvature = data.source.reduce(partial(_intercept_curvature, kernel, stored))
        curvature = kernel.layout.contract(curvature) / posterior.dispersion
        batch = min(batch, max(64 * _BATCH_VALUES // data.rows, 1))
        for done in progress(range(0, draws, batch), "Drawing from the prior"):
            thetas = random.standard_normal((min(batch, draws - done), size))
            thetas /= sqrt(posterior.precision)
            logs = np.full(len(thetas), posterior.loglik)
            if posterior.free_intercept:
                thetas[:, 0], log_density = _intercepts(thetas, posterior.theta, curvature, random)
                logs -= log_density
            deviances = data.source.reduce(partial(_deviances, kernel, thetas))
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
    thetas: Floats, mode: Floats, curvature: Floats, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draws about the best intercept for each row of slopes, and their log densities."""
    centres = mode[0] - (thetas[:, 1:] - mode[1:]) @ curvature[1:] / curvature[0]
    # The tails of t on 4 degrees of freedom outlast the likelihood's, so the ratio is bounded.
    scale, t = 1 / sqrt(curvature[0]), random.standard_t(4, len(thetas))
    return centres + scale * t, log(3 / 8 / scale) - 2.5 * np.log1p(t * t / 4)


def _intercept_curvature(kernel: Kernel, stored: Floats, block: Block) -> Floats:
    weights = kernel.weights(stored, block)
    weights = np.ones(len(block.y)) if weights is None else weights
    return kernel.layout.view(block.x).transposed_times(weights)


def _deviances(kernel: Kernel, thetas: Floats, block: Block) -> Floats:
    """The block's deviance under each row of coefficients."""
    step, totals = max(_BATCH_VALUES // 16 // max(len(block.y), 1), 1), []
    for first in range(0, len(thetas), step):
        eta = kernel.eta(kernel.layout.expand(thetas[first : first + step]), block)
        deviance = kernel.family.terms(np.tile(block.y, len(eta)), eta.ravel()).deviance
        totals.append(block.weighted(deviance.reshape(eta.shape)).sum(axis=1))
    return np.concatenate(totals)
