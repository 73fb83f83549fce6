"""Minimising deviance + penalty * a'Ka over eta = Ka + w0."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from glmkit.arrays import Floats
from glmkit.engine.estimate import Estimate, estimate
from glmkit.engine.evidence import choose_strengths
from glmkit.engine.fitting import convergence_of
from glmkit.engine.optimise import optimise
from glmkit.engine.penalty import Penalty
from glmkit.engine.problem import Problem
from glmkit.engine.reml import Limit
from glmkit.errors import OptionError
from glmkit.families.family import Family
from glmkit.immutable import immutable
from glmkit.kernel_methods.features import ROUNDING, Features, Sketch, plain_layout
from glmkit.kernel_methods.space import Expansion, Space
from glmkit.kernels import Linear, Points
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import Matrix
from glmkit.results.likelihood import Convergence
from glmkit.sources.source import Block, MemorySource

_DIRECT = 1e-8  # below this share of k(x, x), a penalty leaves K + penalty I too ill-conditioned
_ONE_SOLVE = Convergence(1, True)


@immutable
class KernelEstimate:
    """A fitted kernel regression."""

    expansion: Expansion
    family: Family
    penalty: float
    deviance: float
    null_deviance: float
    limit: Limit | None  # set if the choice of the penalty ran to an end of its range
    convergence: Convergence = _ONE_SOLVE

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
    """Ridge regression on the kernel's features, or one solve with K where that is the same."""
    family, intercept = null.problem.family, null.problem.has_free_intercept

    @cache
    def posed(sketch: Sketch) -> tuple[Features, Problem]:
        features = Features.of(space, points, sketch)
        return features, Problem.of(*features.source(rows, intercept), family, intercept)

    is_given, limit = penalty is not None, None
    if penalty is None:
        searched = posed(sketch.searched(len(points)))[1]
        even = Penalty.even(searched.layout.size, intercept and not penalize_intercept)
        choice = choose_strengths(searched, even, working=True)
        penalty, limit = float(choice.strengths[0]), choice.limit
    if space.kernel != Linear():
        size = _kernel_size(space, points, rows)
        if is_given and penalty < ROUNDING * size:
            raise OptionError(
                f"penalty={penalty:g} is lost in rounding beside kernel values of {size:.0e}. "
                "Raise it, or let scale=True standardise the columns."
            )
        if family.linear and sketch.rank is None and penalty > _DIRECT * size:
            expansion, deviance = _least_squares(
                space, points, rows, penalty, intercept, penalize_intercept
            )
            return KernelEstimate(expansion, family, penalty, deviance, null.deviance, limit)

    features, problem = posed(sketch)
    penalties = Penalty.even(problem.layout.size, intercept and not penalize_intercept).at(penalty)
    optimum = optimise(problem.penalised(penalties))
    expansion = features.expansion(optimum.coef[intercept:, None], optimum.coef[:1] * intercept)
    figures = penalty, optimum.deviance, null.deviance
    return KernelEstimate(expansion, family, *figures, limit, convergence_of(optimum))


def _kernel_size(space: Space, points: Points, rows: Block) -> float:
    """The kernel's value on the rows farthest out, times a typical weight."""
    farthest = np.einsum("ij,ij->i", points.numbers, points.numbers).argsort()[-20:]
    size = space.gram(points.take(farthest)).max()
    return size if rows.weights is None else size * rows.weights.mean()


def _least_squares(
    space: Space,
    points: Points,
    rows: Block,
    penalty: float,
    intercept: bool,
    penalize_intercept: bool,
) -> tuple[Expansion, float]:
    """Solves (K + penalty / weights) a + w0 = y, where the a sum to zero, or to a penalised w0."""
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
