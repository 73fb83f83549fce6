"""A start for rare levels, of which a sample says little.

Newton's method needs several steps to bring such a level in from far off. Moving each level by the
gap between its mean response and its mean fit does most of that in one pass, with no products.
"""

from functools import partial

import numpy as np

from glmkit.arrays import Floats, Mask
from glmkit.engine.problem import Problem, RowLikelihood
from glmkit.sources.source import Block


def raked(problem: Problem, coef: Floats, doubtful: Mask) -> Floats:
    """With new values for each treatment-coded factor that has a `doubtful` column."""
    layout, family = problem.layout, problem.family
    is_plain = layout.mix is None and problem.penalty is None and problem.has_free_intercept
    if not is_plain or not family.canonical or family.bounded:
        return coef
    coef, starts = coef.copy(), np.cumsum([layout.dense, *layout.cells])
    for at, shape in reversed(list(enumerate(layout.shapes))):
        cells = layout.picks[problem.free] - starts[at]
        is_own = (cells >= 0) & (cells < layout.cells[at])
        columns, cells = problem.free[is_own], cells[is_own]
        if shape.is_scaled or len(shape.levels) > 1 or not doubtful[columns].any():
            continue
        shifts = _shifts(problem, coef, at)
        # The intercept moves the one level that has rows but no column.
        held = np.delete(shifts, cells)
        if len(baseline := held[~np.isnan(held)]) == 1 and np.isfinite(baseline[0]):
            coef[0] += baseline[0]
            coef[columns] += np.nan_to_num(shifts[cells] - baseline[0], posinf=0, neginf=0)
    return coef


def _shifts(problem: Problem, coef: Floats, at: int) -> Floats:
    """For each cell of a coded part; NaN if it has no rows."""
    sums = partial(_cell_sums, problem.rowwise, problem.layout.expand(coef), at)
    weight, observed, fitted = problem.source.reduce(sums)
    # Half a row at the fitted mean keeps the shift finite.
    half, mean = 0.5 * weight.sum() / problem.source.totals.rows, fitted / weight
    link = problem.family.link.link
    return link((observed + half * mean) / (weight + half)) - link(mean)


def _cell_sums(rowwise: RowLikelihood, stored: Floats, at: int, block: Block) -> Floats:
    """Of the weight, the response and the fitted mean."""
    part, weights = rowwise.layout.view(block.x).coded[at], rowwise.prior_weights(block)
    means = rowwise.family.link.inverse(rowwise.eta(stored, block))
    rows = np.ones_like(means), block.y, means
    return np.array([part.totals(each if weights is None else each * weights) for each in rows])
