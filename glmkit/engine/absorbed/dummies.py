"""The effects as plain columns, on which a likelihood with several peaks can be searched."""

import numpy as np

from glmkit.engine.absorbed.likelihood import Likelihood
from glmkit.engine.estimate import estimate
from glmkit.engine.irls import Optimum
from glmkit.engine.problem import dense_problem
from glmkit.linalg.matrix import Matrix
from glmkit.sources.source import Block

_COLUMNS, _CELLS = 200, 2_000_000  # at most


def can_write_out(likelihood: Likelihood) -> bool:
    rows = likelihood.rows
    return len(rows.x) + rows.absorption.width <= min(_COLUMNS, _CELLS / len(rows.y))


def highest_with_dummies(likelihood: Likelihood, nearest: Optimum) -> Optimum:
    """The peak that `glm` finds from many starts, if that is higher than the nearest."""
    rows, factors = likelihood.rows, likelihood.rows.absorption.factors
    has_intercept = any(factor.intercept for factor in factors)
    dummies = [
        np.eye(factor.count)[:, factor.codes] * (1 if term is None else term)
        for factor in factors
        for term in factor.terms
    ]
    x = np.vstack([np.ones((int(has_intercept), len(rows.y))), rows.x, *dummies])
    block = Block(Matrix(x), rows.y, rows.weights, rows.offset)
    found = estimate(dense_problem(likelihood.family, block, has_intercept))
    eta = block.linear_predictor(found.problem.layout, found.problem.stored(found.coef))
    is_higher = likelihood.evaluate(eta).deviance < (1 - 1e-8) * nearest.deviance
    if is_higher and found.converged and not found.recession and likelihood.is_valid(eta):
        nearest = nearest._replace(coef=eta, converged=True, on_boundary=found.on_boundary)
    return nearest._replace(many_peaks=found.many_peaks)
