"""The highest peak of a likelihood that is not concave, sought from many starts.

Such a family's deviance levels off on one side of the response, so a fit can give some rows up to
suit others. Its peaks differ in which rows those are. Each start therefore favours other rows.
"""

from collections.abc import Callable
from math import inf

import numpy as np

from glmkit.arrays import Floats, Indices, Mask
from glmkit.engine.irls import Optimum
from glmkit.engine.newton import newton, with_expected_curvature, within_range
from glmkit.engine.problem import Problem
from glmkit.engine.reduced import Reduced, reduced_at
from glmkit.engine.starts import valid_start

_ROUNDS = 8  # of 13 starts, if some rows are influential
_INFLUENTIAL = 0.03  # one row's share of the deviance or of the leverage
# In units of the dispersion:
_ROUGH = 1e-4  # the fall still to come at which a descent ends
_DISTINCT = 1e-2  # the least difference between two peaks
_TIED = 0.1  # a difference that the exact optima could reverse
_FINALISTS = 3
_MANY_PEAKS = 3


def highest_peak(problem: Problem, first: Optimum) -> Optimum:
    """The best optimum that the search finds, which is `first` unless another is clearly better."""
    if first.objective < _ROUGH * first.unit:
        return first  # The fit is exact.
    null, steps = valid_start(problem), first.iterations
    if first.objective > null.objective:
        # It has stalled where the deviance is flat.
        first = with_expected_curvature(problem, newton(problem, null.coef), steps)
    coef, unit = first.coef, max(first.unit, 1e-10 * first.objective)
    reduced = reduced_at(problem, first, null.coef, _DISTINCT * unit / 3)
    is_tame = _is_tame(reduced)
    starts = _starts(reduced, 1 if is_tame else _ROUNDS)
    ends, objectives, is_settled = reduced.descend(starts, _ROUGH * unit)
    peaks = _ranks(objectives, _DISTINCT * unit)

    # A sample of the rows may rank the peaks wrongly.
    is_whole = len(reduced.level) == problem.source.totals.rows
    is_rival = objectives <= objectives.min() + _TIED * unit if is_whole else is_settled
    rivals = np.flatnonzero((is_rival | (peaks == 0)) & (peaks != peaks[0]))
    finalists = rivals[np.unique(peaks[rivals], return_index=True)[1][:_FINALISTS]]
    tried = list(reduced.coef(ends[finalists]))
    if not (is_whole or is_tame):
        # A sample can also merge two peaks that differ in one row.
        tried += [coef + side * problem.scales.eta_unit * reduced.pivot for side in (10, -10)]
    best = first
    for place, start in enumerate(within_range(problem, coef, each) for each in tried):
        if is_whole or not 0 < place < len(finalists) or _is_promising(problem, start, best):
            found = with_expected_curvature(problem, newton(problem, start), steps)
            gain = best.objective - found.objective
            best = found if gain > _ROUGH * found.unit else best
    # A link with a pole has endless peaks that are far too low to matter.
    is_high = objectives < 1.5 * objectives.min() + 20 * unit
    return best._replace(many_peaks=len(np.unique(peaks[is_settled & is_high])) >= _MANY_PEAKS)


def _ranks(objectives: Floats, least_gap: float) -> Indices:
    """For each end, which peak it is on, from 0 for the highest."""
    ordered = np.sort(objectives)
    is_new = np.diff(ordered, prepend=-inf) > least_gap + 1e-11 * ordered
    return np.searchsorted(ordered[is_new], objectives, side="right") - 1


def _is_promising(problem: Problem, coef: Floats, best: Optimum) -> bool:
    """Whether several times the fall that Newton's step expects would beat the best."""
    point = problem.varied(observed=True).evaluate(coef)
    if point.objective == inf:
        return False
    fall = point.gradient @ point.root().solve(point.gradient)
    return bool(point.objective - 10 * fall < best.objective)


def _is_tame(reduced: Reduced) -> bool:
    """Whether no row is influential, or all lie where their deviance is about a parabola."""
    if reduced.influence.max() < _INFLUENTIAL:
        return True
    family, y, eta = reduced.problem.family, reduced.block.y, reduced.fitted
    terms = family.terms(y, eta)
    return bool((np.abs(family.curvature(y, eta, terms) / terms.weight - 1) < 0.8).all())


def _starts(reduced: Reduced, rounds: int) -> Floats:
    """The known peak, the constant fit, and least-squares fits to other linear predictors."""
    family, block = reduced.problem.family, reduced.block
    level, fitted, unit = reduced.level, reduced.fitted, reduced.problem.scales.eta_unit
    random, shape = np.random.default_rng(0), (rounds, len(level))
    exact = family.link.link(family.first_means(block.y, None))
    exact = np.broadcast_to(np.where(np.isfinite(exact), exact, level), shape)
    # Each round takes the next row of each kind.
    ranks = np.argsort(-reduced.influence).argsort()
    ill_fitted, pivotal, extreme = ranks[:, None] == np.arange(rounds)[:, None]
    typical = np.quantile(np.abs(reduced.x), 0.75, axis=1) + 1e-6

    def moving(rows: Mask, target: Floats, others: Floats) -> tuple[Floats, Floats]:
        return np.where(rows, target, others), 1 + 1e4 * len(level) * rows

    def lottery() -> Floats:
        """Weights under which a few rows decide the fit."""
        return block.weighted(random.lognormal(0, 4, shape))

    def resting(side: Callable[..., Floats]) -> tuple[Floats, Floats]:
        """A steep plane that touches the responses from one side."""
        slopes = random.normal(size=(rounds, len(reduced.x))) / typical
        plane = level + unit * random.lognormal(1, 1, (rounds, 1)) * slopes @ reduced.x
        return plane - side(plane - exact, axis=1, keepdims=True), np.ones(shape)

    kinds = [
        (np.array([fitted, level]), np.ones((2, len(level)))),
        moving(ill_fitted, exact, level),
        moving(ill_fitted, exact, fitted),
        moving(extreme, exact, fitted),
        moving(extreme, level + 10 * unit, level),
        moving(extreme, level - 10 * unit, level),
        moving(pivotal, fitted + 5 * unit * random.choice([-1, 1], (rounds, 1)), fitted),
        (exact, lottery()),
        (exact, lottery() * family.terms(block.y, exact[0]).weight),
        (level + 3 * unit * random.normal(size=shape), lottery()),
        *map(resting, [np.min, np.max] * 2),
    ]
    return reduced.regressed(*(np.vstack(part) for part in zip(*kinds, strict=True)))
