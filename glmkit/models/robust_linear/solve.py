"""Reweighted least squares, with the scale found again from the residuals at each step."""

from dataclasses import replace
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats, greatest
from glmkit.engine.estimate import Estimate
from glmkit.engine.problem import Problem
from glmkit.linalg.aliasing import NullSpace
from glmkit.models.robust_linear.psi import NORMAL_MAD, Huber, Psi
from glmkit.progress import progress
from glmkit.sources.source import Block, MemorySource
from glmkit.sources.threads import blas_for

_ITERATIONS = 2000
_PATIENCE = 30  # iterations, after which a scale that swings to and fro is damped
# In standard errors: a step after which the cross-products are not worth renewing, and the last.
_SETTLED, _NEAR = 1e-2, 1e-6
# As shares of the fit's largest term: a scale that is zero, and a step that is only rounding.
_VANISHED, _ROUNDING = 1e-13, 1e-15


class Solution(NamedTuple):
    coef: Floats
    sigma: float  # zero if most rows are fitted exactly
    standardised: Floats  # the residuals over sigma; if that is zero, each is zero or infinite
    iterations: int
    converged: bool
    unsupported: NullSpace | None = None  # the directions that only rows of weight zero see


def solve(start: Estimate, psi: Psi) -> Solution:
    """From least squares, by MASS's steps, which decide the root where there are several."""
    problem = start.problem
    found = _iterate(problem, start.coef, psi)
    if not found.unsupported:
        return found
    # One gross outlier can drag its level's mean so far that all the level's rows are rejected.
    return _iterate(problem, _iterate(problem, start.coef, Huber(Huber.default_tuning)).coef, psi)


def _iterate(problem: Problem, coef: Floats, psi: Psi) -> Solution:
    totals, typical = problem.source.totals, _typical_response(problem)
    sigma, share, before, length = 0.0, 1.0, 0.0, inf
    with np.errstate(all="ignore"), blas_for(totals.rows, problem.layout.others):
        for iteration in progress(range(_ITERATIONS + 1), "rlm"):
            gaps = _residuals(problem, coef)
            # Large terms that cancel add to the rounding. The cap is for any that chase an outlier.
            size = min(greatest(np.abs(coef) * problem.magnitudes, 0.0), 1e3 * typical)
            size = max(size, typical) * sqrt(totals.weight / totals.rows)
            mad = _median(np.abs(gaps)) / NORMAL_MAD
            if mad <= _VANISHED * size:
                is_off = np.abs(gaps) > 1e3 * _VANISHED * size
                return Solution(coef, 0.0, np.where(is_off, gaps * inf, 0), iteration, True)
            change, rounding = mad - sigma, _ROUNDING * size
            converged = length < _NEAR * mad + rounding * sqrt(totals.rows)
            converged = converged and abs(change) < _NEAR * mad + 10 * rounding
            if converged or iteration == _ITERATIONS:
                break
            if iteration > _PATIENCE and change * before < -0.8 * before**2:
                share /= 2
            sigma, before, is_far = sigma + share * change, change, length > _SETTLED * mad
            point = reweighted(problem, psi.weights(gaps / sigma)).evaluate(coef, is_far)
            if is_far:
                root = point.root()
            step = root.solve(point.gradient)
            coef, length = coef + step, sqrt(max(float(step @ point.gradient), 0.0))
    unsupported = NullSpace.of(root, problem.magnitudes) if root.singular else None
    return Solution(coef, mad, gaps / mad, iteration, converged, unsupported)


def reweighted(problem: Problem, factors: Floats) -> Problem:
    """With each row's prior weight times its factor."""
    blocks = problem.source.map(lambda b: replace(b, weights=b.weighted(factors[b.places])))
    return replace(problem, source=MemorySource(blocks))


def _residuals(problem: Problem, coef: Floats) -> Floats:
    """Each times the root of its prior weight, which is a precision."""
    stored = problem.stored(coef)

    def scaled(block: Block) -> Floats:
        gaps = block.y - problem.rowwise.eta(stored, block)
        return gaps if block.weights is None else gaps * np.sqrt(block.weights)

    return problem.source.gather(scaled)


def _median(values: Floats) -> float:
    """It reorders them. `np.median` selects at three places, and takes several times as long."""
    middle = len(values) // 2
    values.partition(middle)
    return (values.item(middle) + greatest(values[: len(values) - middle])) / 2


def _typical_response(problem: Problem) -> float:
    """A size that neither outliers nor zeros decide."""
    sizes = problem.source.gather(lambda block: np.abs(block.y[block.y != 0]))
    return _median(sizes) if len(sizes) else 0.0
