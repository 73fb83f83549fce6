"""Starting values. They change how soon IRLS ends, never where."""

from dataclasses import replace
from functools import partial
from math import inf, isfinite

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats
from glmkit.engine.complete_separation import separating_start
from glmkit.engine.irls import NEAR, SETTLED, irls
from glmkit.engine.line_search import halving
from glmkit.engine.objective import Evaluation, Objective
from glmkit.engine.problem import Problem, RowLikelihood
from glmkit.engine.raking import raked
from glmkit.engine.working_set import depths
from glmkit.errors import NoValidMeansError
from glmkit.linalg.linear_program import maximise
from glmkit.linalg.root import Root
from glmkit.sources.source import Block, Source

_MOST_CHEAP_STEPS = 20
_PILOT_HALVINGS = 15  # in all; against a boundary, more would gain nothing
_ROWS_PER_PROGRAM = 2000  # that one block adds to a linear program at a time
_MOST_PROGRAMS = 50


def constant_start(problem: Problem) -> Floats:
    """The intercept that gives about the mean response, inside eta's range at every offset."""
    coef, totals, scales = problem.fixed.copy(), problem.source.totals, problem.scales
    if problem.has_free_intercept and isfinite(scales.eta):
        (low, high), (least, most) = problem.family.eta_range, totals.offset_range
        margin = min(scales.eta - low, high - scales.eta, ((high - most) - (low - least)) / 2)
        coef[0] = scales.eta - totals.sum_offset / totals.weight
        if isfinite(margin):
            coef[0] = min(max(coef[0], low - least + margin), high - most - margin)
    return coef


def valid_start(problem: Problem) -> Evaluation:
    """Some point where every mean is valid, or an error if there is none."""
    point = problem.evaluate(constant_start(problem))
    if point.objective == inf:
        point = problem.evaluate(_nearest_to_constant(problem))
    if point.objective == inf:
        point = problem.evaluate(_deepest(problem))
    if point.objective == inf:
        family, (low, high) = problem.family, problem.family.mean_range
        raise NoValidMeansError(
            f"No coefficients keep every mean of this {family.name} model between {low:g} and "
            f"{high:g} under the {family.link.name} link. Add an intercept or change the link."
        )
    return point


def _gap_to_constant(rowwise: RowLikelihood, stored: Floats, target: float, block: Block) -> Floats:
    gap = target - rowwise.eta(stored, block)
    return rowwise.layout.view(block.x).transposed_times(block.weighted(gap))


def _nearest_to_constant(problem: Problem) -> Floats:
    """The least-squares fit of a constant linear predictor."""
    layout, target = problem.layout, problem.scales.eta
    if not isfinite(target):
        target = 1 / problem.scales.eta_unit
    gaps = partial(_gap_to_constant, problem.rowwise, layout.expand(problem.fixed), target)
    return problem.fixed + problem.structure().solve(layout.contract(problem.source.reduce(gaps)))


def _deepest(problem: Problem) -> Floats:
    """Coefficients that keep eta far inside its range, by a linear program that gains rows."""
    rowwise, coef, depth = problem.rowwise, problem.fixed, inf
    blocks: list[Block] = []
    for _ in range(_MOST_PROGRAMS if problem.family.bounded else 0):
        stored = problem.layout.expand(coef)
        if not (found := problem.source.reduce(partial(_shallow, rowwise, stored, depth / 2))):
            break
        blocks += found
        coef, depth = _deepest_for(problem, Block.concatenate(blocks))
        if depth <= 0:
            break
    return coef


def _shallow(rowwise: RowLikelihood, stored: Floats, depth: float, block: Block) -> list[Block]:
    """The rows nearest to an end of eta's range or beyond it, if any lie within `depth`."""
    inside = depths(rowwise, stored, block)
    rows = np.sort(np.argsort(inside)[:_ROWS_PER_PROGRAM])
    return [block.take(rows)] if (inside < depth).any() else []


def _deepest_for(problem: Problem, block: Block) -> tuple[Floats, float]:
    """The coefficients that keep these rows farthest inside, and how far that is."""
    layout, unit = problem.layout, problem.scales.eta_unit
    units = unit / layout.magnitudes[problem.free]
    x = layout.view(block.x).to_sparse() @ layout.to_sparse()[:, problem.free]
    x = x @ sparse.diags_array(units / unit)
    base = problem.rowwise.eta(layout.expand(problem.fixed), block)
    ends = zip((-1, 1), problem.family.eta_range, strict=True)
    sides = [(sign, end) for sign, end in ends if isfinite(end)]
    deepest = maximise(
        np.append(np.zeros(len(units)), 1),
        sparse.vstack([sparse.hstack([s * x, np.ones((len(base), 1))]) for s, _ in sides]),
        np.concatenate([sign * (end - base) / unit for sign, end in sides]),
        [(None, None)] * len(units) + [(None, 0.5)],
        "whether any coefficients give valid means",
    )
    coef = problem.fixed.copy()
    coef[problem.free] = deepest[:-1] * units
    return coef, deepest[-1] * unit


def sample_prior(problem: Objective) -> Floats:
    """A weak penalty, which keeps levels finite that a sample has missed or separated."""
    information = problem.scales.information / problem.source.totals.rows
    prior = 0.5 * information * (problem.magnitudes / problem.scales.eta_unit) ** 2
    prior[: problem.has_free_intercept] = 0
    return prior


def head_start(
    problem: Objective, sample: Source, start: Floats, is_narrow: bool = False
) -> Floats:
    """For many rows: fit a sample, then improve on it by passes that skip the cross-products."""
    share, prior = sample.totals.weight / problem.source.totals.weight, sample_prior(problem)
    penalty = prior if problem.penalty is None else prior + share * problem.penalty
    pilot = replace(problem, source=sample, penalty=penalty)
    point = pilot.evaluate(start)
    if point.objective == inf:
        return point.coef

    def within_noise(point: Evaluation, step: Floats, decrement: float) -> bool:
        return decrement < len(problem.free) * pilot.scales.unit(point)

    rough = irls(pilot, point, 12, within_noise, halving(_PILOT_HALVINGS))
    far = separating_start(problem, sample, prior, rough) if isinstance(problem, Problem) else None
    if far is not None:
        return far
    if not problem.source.in_memory:
        return rough.coef
    # Where the prior outweighs a few dozen rows, the sample's curvature is not to be trusted.
    doubtful = ~(rough.root.variances * prior < 0.05)
    if not doubtful.any():
        return quasi_newton(problem, rough.coef, rough.root, share)
    coef = raked(problem, rough.coef, doubtful) if isinstance(problem, Problem) else rough.coef
    if is_narrow and np.array_equal(coef, rough.coef):
        return coef  # Newton's steps cost so little more that they get there first
    return quasi_newton(problem, coef, None)


def quasi_newton(problem: Objective, coef: Floats, root: Root | None, share: float = 1.0) -> Floats:
    """Quasi-Newton (BFGS) steps from a curvature that is about `share` of the true one.

    Without a `root`, the first pass finds it.
    """
    problem = problem.quick() if isinstance(problem, Problem) else problem
    point = problem.evaluate(coef, curvature=root is None)
    if point.objective == inf:
        return coef
    is_exact = root is None
    if root is None:
        root, share = point.root(), 1.0
    history: list[tuple[Floats, Floats]] = []
    last_size, last_decrement = 0.0, inf
    for _ in range(_MOST_CHEAP_STEPS):
        step = _bfgs_step(root, share, history, point.gradient)
        decrement = float(step @ point.gradient)
        if decrement > last_decrement and len(history) > 3:
            break
        size = step_size(problem, point, step, decrement)
        shrinkage = size / last_size if last_size else 1.0
        if is_exact and len(history) == 1:
            shrinkage *= 10  # The first step was Newton's, and the next ones will gain less.
        if size * min(shrinkage, 1.0) < 0.5:
            return point.coef + step
        new = problem.evaluate(point.coef + step, curvature=False)
        # Quick terms are in single precision, which can hide the gain of a short step.
        highest = point.objective + 3e-7 * abs(point.objective) + 0.01 * problem.scales.unit(point)
        for _ in range(4):
            if not new.objective < highest:
                step = step / 4
                new = problem.evaluate(point.coef + step, curvature=False)
        if not new.objective < highest:
            break
        change = point.gradient - new.gradient
        if step @ change > 0:
            history.append((step, change))
        point, last_size, last_decrement = new, size, decrement
    return point.coef


def step_size(problem: Objective, point: Evaluation, step: Floats, decrement: float) -> float:
    """Below 1, a step is too small to change the covariance or to need another after it."""
    scales, decrement = problem.scales, max(decrement, 0.0)
    movement = max(scales.movement(step), (decrement / scales.information) ** 0.5) / SETTLED
    if scales.is_newton:
        return movement
    # Fisher scoring leaves a share of each step undone, so the step itself must be small.
    return max(movement, (decrement / scales.unit(point)) ** 0.5 / (NEAR / 2))


def _bfgs_step(
    root: Root, share: float, history: list[tuple[Floats, Floats]], gradient: Floats
) -> Floats:
    shares = []
    for step, change in reversed(history):
        shares.append(step @ gradient / (step @ change))
        gradient = gradient - shares[-1] * change
    direction = share * root.solve(gradient)
    for (step, change), earlier in zip(history, reversed(shares), strict=True):
        direction += (earlier - change @ direction / (step @ change)) * step
    return direction
