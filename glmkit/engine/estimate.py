"""From a problem to its estimate, with aliased and infinite coefficients told apart."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import nan

import numpy as np

from glmkit.arrays import NO_INDICES, Floats, Mask
from glmkit.engine import separation
from glmkit.engine.irls import Solution
from glmkit.engine.newton import Optimum
from glmkit.engine.optimise import optimise, past_plateau
from glmkit.engine.problem import GLM_TOLERANCE, Problem
from glmkit.engine.starts import constant_start, quasi_newton
from glmkit.immutable import cached, immutable
from glmkit.linalg.aliasing import NullSpace
from glmkit.linalg.root import Root
from glmkit.linalg.variance import Covariance
from glmkit.sources.threads import blas_for

_DOUBTFUL = 1e6  # variance inflation

Fitter = Callable[[Problem, Floats | None], Optimum]


@immutable
class Estimate:
    """The optimum of a problem. Aliased columns are no longer free in `problem`, and are zero."""

    problem: Problem
    coef: Floats
    deviance: float
    objective: float  # with any penalty
    root: Root  # of the information; under separation, of the rows that are not separated
    weights_at: Floats  # the coefficients whose working weights `root` used
    iterations: int
    converged: bool
    on_boundary: bool = False
    aliasing: NullSpace | None = None
    recession: NullSpace | None = None  # the directions that only separated rows see
    many_peaks: bool = False

    @property
    def rank(self) -> int:
        return len(self.problem.free)

    @property
    def coefficients(self) -> Floats:
        """The user's, with zero for those left out."""
        return self.problem.layout.to_user(self.coef)

    @property
    def aliased(self) -> Mask:
        aliased = np.zeros(len(self.coef), dtype=bool)
        if self.aliasing:
            aliased[self.aliasing.columns] = True
        return aliased

    @property
    def infinite(self) -> Mask:
        """The user's coefficients that have no finite estimate."""
        if not self.recession:
            return np.zeros(len(self.coef), dtype=bool)
        return self.recession.involved(self.problem.layout)

    @cached
    def pearson(self) -> float:
        """As in R, the final working residuals under the weights of the last solve."""
        if self.problem.family.linear:
            return self.deviance
        stored = self.problem.layout.expand(np.array([self.coef, self.weights_at]))
        with np.errstate(all="ignore"):
            return self.problem.source.reduce(partial(self.problem.rowwise.pearson, stored))

    @property
    def dispersion(self) -> float:
        """The family's own, or else Pearson's chi-square over its degrees of freedom."""
        if (known := self.problem.family.dispersion) is not None:
            return known
        return self.pearson / df if (df := self.problem.source.totals.rows - self.rank) else nan

    def covariance(self) -> Covariance:
        return Covariance.of(self.root, self.dispersion)

    def refit(self, problem: Problem, start: Floats | None = None) -> "Estimate":
        """The estimate of a problem derived from this one's, from the user's `start` if given."""
        if self.recession or self.on_boundary or (start is None and not problem.large):
            return estimate(problem)
        coef = problem.layout.from_user(self.coefficients if start is None else start)
        coef = problem.admitted(coef)
        if problem.large and problem.source.in_memory and not problem.family.linear:
            coef = quasi_newton(problem, coef, None)
        return estimate(problem, coef)


def estimate(problem: Problem, start: Floats | None = None) -> Estimate:
    """Fit a problem, from the engine's coefficients `start` if they are given."""
    with np.errstate(all="ignore"), blas_for(problem.source.totals.rows, problem.layout.others):
        if suspects := separation.early_suspects(problem, start is None):
            return _with_separation(*without_aliased(problem, problem.structure()), suspects, start)
        optimum, aliasing = optimise(problem, start), None
        # Vanishing weights can hide aliasing as well as mimic it; the prior weights decide.
        root = optimum.solution.root
        if root.singular or separation.may_be_separated(problem, optimum.solution):
            problem, aliasing = without_aliased(
                problem, root if problem.family.linear else problem.structure()
            )
            if aliasing:
                optimum = _cleared(problem, optimum, aliasing, start)
        return _checked(problem, aliasing, optimum)


def without_aliased(problem: Problem, root: Root) -> tuple[Problem, NullSpace | None]:
    if not root.singular:
        return problem, None
    aliasing = NullSpace.of(root, problem.layout.magnitudes)
    reduced = replace(problem, free=np.setdiff1d(problem.free, aliasing.columns))
    # Beside nearly aliased columns, rounding in a relation can point to an innocent one.
    is_doubtful = root.inflation > _DOUBTFUL or problem.layout.centre is not None
    is_moved = is_doubtful and set(aliasing.columns) != set(root.dropped)
    if is_moved and reduced.structure().singular:
        return without_aliased(problem, problem.ordered_structure())
    return reduced, aliasing


def _cleared(
    problem: Problem, optimum: Optimum, aliasing: NullSpace, start: Floats | None
) -> Optimum:
    """The optimum in terms of the columns that R keeps."""
    solution = optimum.solution
    if set(solution.root.dropped) != set(aliasing.columns):
        # The columns are settled: in another order of elimination, a borderline one must not go.
        settled = replace(problem, tolerance=min(problem.tolerance, GLM_TOLERANCE))
        return optimise(settled, aliasing.cleared(solution.coef) if problem.large else start)
    root = solution.root.dropping(NO_INDICES, NO_INDICES, None)
    coef, weights_at = aliasing.cleared(solution.coef), aliasing.cleared(solution.weights_at)
    solution = solution._replace(coef=coef, weights_at=weights_at, root=root)
    return optimum._replace(solution=solution)


def _with_separation(
    problem: Problem, aliasing: NullSpace | None, suspects: separation.RowTest, start: Floats | None
) -> Estimate:
    direction = separation.find_direction(problem, suspects, None)
    if direction is None:
        return _checked(problem, aliasing, optimise(problem, start))
    limit = _limit(problem, direction, start, optimise)
    return (_packed if _is_settled(problem, limit) else _checked)(problem, aliasing, limit)


def _checked(problem: Problem, aliasing: NullSpace | None, optimum: Optimum) -> Estimate:
    """The estimate, once separation has been ruled out or dealt with."""
    if separation.may_be_separated(problem, optimum.solution):
        first, optimum = optimum, _decided(problem, optimum)
        # Beyond a plateau, more rows may have reached an edge.
        if optimum is not first and not _is_settled(problem, optimum):
            optimum = _decided(problem, optimum)
    return _packed(problem, aliasing, optimum)


def _is_settled(problem: Problem, optimum: Optimum) -> bool:
    return optimum.solution.converged and not problem.scales.is_moving(optimum.solution.step)


def _decided(problem: Problem, optimum: Optimum) -> Optimum:
    """Where a fit that is still moving is bound: to a limit, or to a finite optimum."""
    solution = optimum.solution
    suspects = separation.at_edge(problem, solution)
    direction = separation.find_direction(problem, suspects, solution.coef)
    if direction is None and problem.family.closed and not solution.converged:
        direction = separation.find_direction(problem, separation.on_edge(problem), None)
    if direction is None:
        return past_plateau(problem, optimum)
    limit = _limit(problem, direction, solution.coef, _to_the_end)
    if not _is_reached(problem, limit.solution, solution.deviance):
        return optimum._replace(solution=solution._replace(converged=False))
    return limit._replace(solution=limit.solution._replace(iterations=solution.iterations))


def _is_reached(problem: Problem, limit: Solution, before: float) -> bool:
    """Whether the stand-ins give the limit's fit. Rounding spoils it in nearly aliased columns."""
    slack = 1e-3 * (before + limit.unit * problem.source.totals.rows) + 1e-6 * problem.scales.size
    return (
        problem.evaluate(limit.coef, curvature=False).deviance < min(limit.deviance, before) + slack
    )


def _to_the_end(problem: Problem, start: Floats | None) -> Optimum:
    return past_plateau(problem, optimise(problem, start))


def _limit(problem: Problem, direction: Floats, start: Floats | None, fit: Fitter) -> Optimum:
    """The fit that the likelihood tends to: separated rows exact, the others fitted alone."""
    rest = separation.remainder(problem, direction)
    # Working weights may span too many digits to show what the other rows leave open.
    rest, unseen = without_aliased(rest, rest.structure(in_any_order=True))
    optimum = fit(rest, unseen.cleared(start) if unseen and start is not None else start)
    root = unseen.added_to(optimum.solution.root) if unseen else optimum.solution.root
    coef = separation.pushed_out(problem, optimum.solution.coef, direction)
    deviance = optimum.solution.deviance
    if not problem.family.closed:
        deviance = problem.evaluate(coef, curvature=False).deviance
    solution = optimum.solution._replace(coef=coef, weights_at=coef, deviance=deviance, root=root)
    return optimum._replace(solution=solution)


def _is_astray(problem: Problem, solution: Solution) -> bool:
    """Whether rows have lost their weight at the wrong edge: then even a constant fits better."""
    excess = solution.deviance - problem.scales.size
    return excess > 0 and excess > problem.evaluate(constant_start(problem), False).objective


def _packed(problem: Problem, aliasing: NullSpace | None, optimum: Optimum) -> Estimate:
    solution = optimum.solution
    # With the aliased columns gone, only rows that have lost all weight leave a null space.
    recession = (
        NullSpace.of(solution.root, problem.layout.magnitudes) if solution.root.singular else None
    )
    # Without an edge to reach, such rows have run to a pole of the link, which proves nothing.
    is_lost = recession is not None and (not problem.family.edges or _is_astray(problem, solution))
    return Estimate(
        problem,
        *solution[:5],
        solution.iterations,
        solution.converged and not is_lost,
        optimum.on_boundary,
        aliasing,
        recession,
        optimum.many_peaks,
    )
