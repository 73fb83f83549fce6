"""Minimising deviance + penalty * a'Ka over eta = Ka + w0."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from glmkit.arrays import Floats
from glmkit.bayes.penalty import Limit, choose_penalty, penalty_shape
from glmkit.engine.optimise import optimise
from glmkit.engine.problem import Problem
from glmkit.errors import DataError, OptionError
from glmkit.families.family import Family
from glmkit.kernel_methods.features import ROUNDING, Features, Sketch, plain_layout
from glmkit.kernel_methods.space import Expansion, Space
from glmkit.kernels import Linear, Points
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import Matrix
from glmkit.sources.source import Block, MemorySource

MAX_SEARCHED = 2_000  # the leading features that the choice of a penalty looks at
_DIRECT = 1e-8  # below this share of k(x, x), a penalty leaves K + penalty I too ill-conditioned


@dataclass(frozen=True, eq=False)
class KernelEstimate:
    """A fitted kernel regression."""

    expansion: Expansion
    family: Family
    penalty: float
    deviance: float
    null_deviance: float
    iterations: int = 1
    converged: bool = True
    on_boundary: bool = False
    limit: Limit | None = None

    def eta(self, layout: Layout, block: Block) -> Floats:
        """The linear predictor."""
        eta = self.expansion(layout, block)[0]
        return eta if block.offset is None else eta + block.offset


def fit_regression(
    space: Space,
    points: Points,
    rows: Block,
    family: Family,
    intercept: bool,
    penalty: float | None,
    sketch: Sketch,
) -> KernelEstimate:
    """Ridge regression on the kernel's features, or one solve with K where that is the same."""
    null = _null_deviance(rows, family, intercept)
    if penalty is not None and space.kernel != Linear():
        share = _penalty_share(space, points, rows, penalty)
        if family.linear and sketch.rank is None and share > _DIRECT:
            expansion, deviance = _least_squares(space, points, rows, intercept, penalty)
            return KernelEstimate(expansion, family, penalty, deviance, null)

    features = Features.of(space, points, sketch)
    if not features.size:
        raise DataError(f"The kernel {space.kernel!r} is zero on all the rows it was built from.")
    problem, limit = Problem.of(*features.source(rows, intercept), family, intercept), None
    if penalty is None:
        penalty, limit = chosen_penalty(problem)
    solution, on_boundary = optimise(problem.penalised(penalty * penalty_shape(problem)))
    theta = solution.theta
    expansion = features.expansion(theta[intercept:, None], theta[:1] * intercept)
    progress = solution.iterations, solution.converged, on_boundary
    return KernelEstimate(expansion, family, penalty, solution.deviance, null, *progress, limit)


def chosen_penalty(problem: Problem) -> tuple[float, Limit | None]:
    """The penalty under which the response is most probable."""
    choice = choose_penalty(problem.select(range(MAX_SEARCHED + problem.intercept)))
    return choice.penalty, choice.limit


def _null_deviance(rows: Block, family: Family, intercept: bool) -> float:
    block = replace(rows, x=Matrix(np.ones((1, len(rows.y)))))
    problem = Problem.of(MemorySource.of(block), plain_layout(block.x), family, intercept)
    if intercept:
        return optimise(problem).solution.deviance
    return problem.evaluate(np.zeros(1), curvature=False).deviance


def _penalty_share(space: Space, points: Points, rows: Block, penalty: float) -> float:
    """The penalty beside the kernel's values on the rows farthest out."""
    farthest = np.einsum("ij,ij->i", points.numbers, points.numbers).argsort()[-20:]
    size = space.gram(points.take(farthest)).max()
    if rows.weights is not None:
        size *= rows.weights.mean()
    if penalty < ROUNDING * size:
        raise OptionError(
            f"penalty={penalty:g} is lost in rounding beside kernel values of {size:.0e}. "
            "Raise it, or let scale=True standardise the columns."
        )
    return penalty / size


def _least_squares(
    space: Space, points: Points, rows: Block, intercept: bool, penalty: float
) -> tuple[Expansion, float]:
    """Solves (K + penalty / weights) a + w0 = y, where the a sum to zero if w0 is free."""
    target = rows.y if rows.offset is None else rows.y - rows.offset
    level = target.mean() * intercept
    ridge = penalty if rows.weights is None else penalty / rows.weights
    gram = space.gram(points)
    gram.flat[:: len(gram) + 1] += ridge
    factor = cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
    sides = np.column_stack([target - level, np.ones(len(target))])
    for_target, for_ones = cho_solve(factor, sides, check_finite=False).T
    shift = for_target.sum() / for_ones.sum() * intercept
    dual = for_target - shift * for_ones
    expansion = Expansion(space, points, dual[:, None], np.array([level + shift]))
    return expansion, rows.total((ridge * dual) ** 2)
