"""Minimising deviance + penalty * a'Ka over eta = Ka + w0."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from glmkit.arrays import Floats
from glmkit.engine.estimate import Estimate, estimate
from glmkit.engine.evidence import Choice, choose_strengths
from glmkit.engine.fitting import convergence_of
from glmkit.engine.irls import Optimum
from glmkit.engine.optimise import optimise
from glmkit.engine.penalty import Penalty
from glmkit.engine.problem import Problem
from glmkit.engine.reml import Limit
from glmkit.errors import OptionError
from glmkit.families.family import Family
from glmkit.immutable import immutable
from glmkit.kernel_methods.features import (
    MAX_SEARCHED,
    ROUNDING,
    Features,
    Sketch,
    plain_layout,
    source_of,
)
from glmkit.kernel_methods.space import Expansion, Space
from glmkit.kernel_methods.subspace import Subspace
from glmkit.kernels import Linear, Points
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import Matrix
from glmkit.progress import progress
from glmkit.results.likelihood import Convergence
from glmkit.sources.source import Block, MemorySource
from glmkit.sources.threads import single_threaded_blas

_DIRECT = 1e-8  # below this share of k(x, x), a penalty leaves K + penalty I too ill-conditioned
_LEADING = 400  # functions on which a large fit starts
_MOST_USED = 0.7  # the share of those that a chosen fit may use, if they are to have been enough
_ROUNDS, _ADDED = 10, 6  # of widening, and the functions that each adds
_SETTLED = 1e-6  # the most, in units of eta, that the functions left out could add


@immutable
class KernelEstimate:
    """A fitted kernel regression."""

    expansion: Expansion
    family: Family
    penalty: float
    deviance: float
    null_deviance: float
    limit: Limit | None  # set if the choice of the penalty ran to an end of its range
    convergence: Convergence

    def eta(self, layout: Layout, block: Block) -> Floats:
        """The linear predictor."""
        eta = self.expansion(layout, block)[0]
        return eta if block.offset is None else eta + block.offset


def null_estimate(rows: Block, family: Family, intercept: bool) -> Estimate:
    """The fit of the intercept and the offset alone."""
    block = replace(rows, x=Matrix(np.ones((1, len(rows.y)))))
    problem = Problem.of(MemorySource.of(block), plain_layout(block.x), family, True)
    return estimate(problem.select(range(intercept)))


def fit_regression(
    space: Space,
    points: Points,
    rows: Block,
    null: Estimate,
    penalty: float | None,
    sketch: Sketch,
    penalize_intercept: bool,
) -> KernelEstimate:
    """Ridge regression on the kernel's features, or a quicker way to the same fit."""
    family, intercept = null.problem.family, null.problem.has_free_intercept
    model = _Model(rows, family, intercept, penalize_intercept)

    @cache
    def posed(sketch: Sketch) -> tuple[Features, Problem]:
        features = Features.of(space, points, sketch)
        return features, Problem.of(*features.source(rows, intercept), family, intercept)

    is_exact = sketch.rank is None and space.kernel != Linear()
    size = 0.0 if space.kernel == Linear() else _kernel_size(space, points, rows)
    if penalty is not None and penalty < ROUNDING * size:
        raise OptionError(
            f"penalty={penalty:g} is lost in rounding beside kernel values of {size:.0e}. "
            "Raise it, or let scale=True standardise the columns."
        )
    is_large = is_exact and len(points) > MAX_SEARCHED and family.concave and not family.linear
    subspace = _leading(space, points, sketch.seed) if is_large else None
    limit, start, is_settled = None, None, True
    if penalty is None:
        choice = subspace and model.choice(model.problem(subspace))
        if choice and choice.point.df < _MOST_USED * _LEADING:
            start = choice.coef
        else:
            choice = model.choice(posed(sketch.searched(len(points)))[1])
        penalty, limit, is_settled = float(choice.strengths[0]), choice.limit, choice.converged
    if family.linear and is_exact and penalty > _DIRECT * size:
        expansion, deviance = _least_squares(space, points, model, penalty)
        ending = Convergence(1, is_settled)
        return KernelEstimate(expansion, family, penalty, deviance, null.deviance, limit, ending)

    if subspace and (found := _widening(model, subspace, penalty, start)):
        duals, optimum = found
        expand = partial(Expansion, space, points, duals[:, None])
    else:
        subspace = None  # frees K
        features, problem = posed(sketch)
        optimum = model.optimum(problem, penalty)
        expand = partial(features.expansion, optimum.coef[intercept:, None])
    ending = convergence_of(optimum)._replace(converged=optimum.converged and is_settled)
    figures = penalty, optimum.deviance, null.deviance, limit, ending
    return KernelEstimate(expand(optimum.coef[:1] * intercept), family, *figures)


@immutable
class _Model:
    """A kernel regression, apart from its features."""

    rows: Block
    family: Family
    intercept: bool
    penalize_intercept: bool

    def problem(self, subspace: Subspace) -> Problem:
        values = subspace.values
        posed = source_of(values.T.__getitem__, len(values), self.rows, self.intercept)
        return Problem.of(*posed, self.family, self.intercept)

    def _penalty(self, problem: Problem) -> Penalty:
        return Penalty.even(problem.layout.size, self.intercept and not self.penalize_intercept)

    def choice(self, problem: Problem) -> Choice:
        return choose_strengths(problem, self._penalty(problem), working=True)

    def optimum(self, problem: Problem, penalty: float, start: Floats | None = None) -> Optimum:
        return optimise(problem.penalised(self._penalty(problem).at(penalty)), start)


@single_threaded_blas()
def _leading(space: Space, points: Points, seed: int) -> Subspace | None:
    """About K's leading eigenfunctions, unless it has so few that a fit on them all is quick."""
    features = Features.of(space, points, Sketch(_LEADING, seed))
    if features.size < _LEADING:
        return None
    return Subspace.spanned(space.gram(points), features.of_rows(slice(None)).T)


@single_threaded_blas()
def _widening(
    model: _Model, subspace: Subspace, penalty: float, start: Floats | None
) -> tuple[Floats, Optimum] | None:
    """The exact fit and its a, if a few more functions are enough to hold it.

    At the exact fit a is the scores over the penalty. Each round adds what the subspace lacks of
    that, as conjugate gradients would.
    """
    rows, largest = model.rows, np.sqrt(subspace.gram.diagonal().max())
    for _ in progress(range(_ROUNDS), "Fitting"):
        problem = model.problem(subspace)
        optimum = model.optimum(problem, penalty, start)
        if optimum.on_boundary or not optimum.converged:
            break
        coef = optimum.coef[model.intercept :]
        eta = coef @ subspace.values + optimum.coef[0] * model.intercept
        terms = problem.rowwise.terms(rows, eta if rows.offset is None else eta + rows.offset)
        assert terms.weight is not None
        least = _SETTLED * problem.scales.eta_unit / largest
        wider = subspace.widened(terms.score / penalty, terms.weight / penalty, _ADDED, least)
        if len(wider.duals) == len(coef):
            return coef @ subspace.duals, optimum
        subspace, start = wider, np.pad(optimum.coef, (0, len(wider.duals) - len(coef)))
    return None


def _kernel_size(space: Space, points: Points, rows: Block) -> float:
    """The kernel's value on the rows farthest out, times a typical weight."""
    farthest = np.einsum("ij,ij->i", points.numbers, points.numbers).argsort()[-20:]
    size = space.gram(points.take(farthest)).max()
    return size if rows.weights is None else size * rows.weights.mean()


def _least_squares(
    space: Space, points: Points, model: _Model, penalty: float
) -> tuple[Expansion, float]:
    """Solves (K + penalty / weights) a + w0 = y, where the a sum to zero, or to a penalised w0."""
    rows, intercept, penalize_intercept = model.rows, model.intercept, model.penalize_intercept
    target = rows.y if rows.offset is None else rows.y - rows.offset
    level = target.mean() * (intercept and not penalize_intercept)
    ridge = penalty if rows.weights is None else penalty / rows.weights
    gram = space.gram(points)
    gram.flat[:: len(gram) + 1] += ridge
    factor = cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
    sides = np.column_stack([target - level, np.ones(len(target))])
    for_target, for_ones = cho_solve(factor, sides, check_finite=False).T
    shift = for_target.sum() / (for_ones.sum() + penalize_intercept) * intercept
    dual = for_target - shift * for_ones
    expansion = Expansion(space, points, dual[:, None], np.array([level + shift]))
    return expansion, rows.total((ridge * dual) ** 2)
