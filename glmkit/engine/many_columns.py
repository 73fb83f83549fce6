"""A start for thousands of dense columns, whose cross-products cost as much as a hundred passes."""

from functools import partial

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.problem import Problem, RowLikelihood
from glmkit.engine.starts import quasi_newton
from glmkit.sources.source import Block
from glmkit.sources.threads import single_threaded_blas

MANY_COLUMNS = 1000
_COLUMNS_PER_PASS = 25  # the cross-products cost about a pass for every so many
_CLOSE = 1e-4  # standard errors: near enough for the first Newton step to be the last


@single_threaded_blas()  # Its threads would spin after each of L-BFGS's steps, and slow the passes.
def without_cross_products(problem: Problem, start: Floats) -> Floats:
    """L-BFGS on standardised columns, until it has cost as much as the cross-products would."""
    from scipy.optimize import minimize

    layout, free, unit = problem.layout, problem.free, problem.scales.unit
    squares = problem.source.reduce(partial(_squares, problem.rowwise, layout.expand(start)))
    diagonal = squares @ layout.to_sparse().power(2)
    diagonal += 0 if problem.penalty is None else problem.penalty
    errors = np.where(diagonal > 0, diagonal, np.inf)[free] ** -0.5
    errors *= (dispersion := unit(problem.evaluate(start, curvature=False))) ** 0.5

    def coef(at: Floats) -> Floats:
        moved = start.copy()
        moved[free] += at * errors
        return moved

    def slope(at: Floats) -> tuple[float, Floats]:
        point = problem.evaluate(coef(at), curvature=False)
        return point.objective / 2 / dispersion, -point.gradient[free] * errors / dispersion

    passes, tolerance = layout.dense // _COLUMNS_PER_PASS, _CLOSE / len(free) ** 0.5
    options = {"maxfun": passes, "maxcor": 30, "gtol": tolerance, "ftol": 1e-15}
    found = minimize(slope, np.zeros(len(free)), jac=True, method="L-BFGS-B", options=options)
    is_close = np.abs(found.jac).max() < 100 * tolerance
    return coef(found.x) if is_close else quasi_newton(problem, coef(found.x), None)


def _squares(rowwise: RowLikelihood, stored: Floats, block: Block) -> Floats:
    """The diagonal of X'WX."""
    x, weights = rowwise.layout.view(block.x), rowwise.weights(stored, block)
    assert weights is not None
    dense = np.einsum("ji,ji,i->j", x.dense, x.dense, weights)
    return np.concatenate([dense, *(part.totals(part.scaled(weights)) for part in x.coded)])
