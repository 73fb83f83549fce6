"""From a family's problem to its estimate, with aliased and infinite coefficients told apart."""

from dataclasses import replace
from functools import partial
from math import nan

import numpy as np

from glmkit.arrays import NO_INDICES, Floats
from glmkit.engine.driver import Driver, limit, recession_of, without_aliased
from glmkit.engine.edges import early_suspects
from glmkit.engine.irls import Optimum
from glmkit.engine.objective import CaseTest
from glmkit.engine.optimise import optimise, past_plateau
from glmkit.engine.problem import GLM_TOLERANCE, Problem
from glmkit.engine.separation import find_direction
from glmkit.engine.starts import constant_start, quasi_newton
from glmkit.immutable import cached, immutable
from glmkit.linalg.aliasing import NullSpace
from glmkit.linalg.root import Root
from glmkit.linalg.variance import Covariance
from glmkit.sources.threads import blas_for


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
    many_peaks: bool = False
    aliasing: NullSpace | None = None
    recession: NullSpace | None = None  # the directions that only separated rows see

    @staticmethod
    def of(
        problem: Problem,
        optimum: Optimum,
        aliasing: NullSpace | None = None,
        recession: NullSpace | None = None,
    ) -> "Estimate":
        ending = optimum.iterations, optimum.converged, optimum.on_boundary, optimum.many_peaks
        return Estimate(problem, *optimum[:5], *ending, aliasing, recession)

    @property
    def rank(self) -> int:
        return len(self.problem.free)

    @property
    def coefficients(self) -> Floats:
        """The user's, with zero for those left out."""
        return self.problem.layout.to_user(self.coef)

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


class _FamilyDriver(Driver[Problem]):
    optimise = staticmethod(optimise)
    past_plateau = staticmethod(past_plateau)

    def is_settled(self, problem: Problem, optimum: Optimum) -> bool:
        return optimum.converged and not problem.scales.is_moving(optimum.step)


_DRIVER = _FamilyDriver()


def estimate(problem: Problem, start: Floats | None = None) -> Estimate:
    """Fit a problem, from the centred coefficients `start` if they are given."""
    with np.errstate(all="ignore"), blas_for(problem.source.totals.rows, problem.layout.others):
        if suspects := early_suspects(problem, start is None):
            problem, aliasing = without_aliased(problem, problem.structure())
            return _packed(problem, aliasing, _with_separation(problem, suspects, start))
        optimum, aliasing = optimise(problem, start), None
        # Vanishing weights can hide aliasing as well as mimic it; the prior weights decide.
        if optimum.root.singular or _DRIVER.may_be_separated(problem, optimum):
            root = optimum.root if problem.family.linear else problem.structure()
            problem, aliasing = without_aliased(problem, root)
            if aliasing:
                optimum = _cleared(problem, optimum, aliasing, start)
            optimum = _DRIVER.checked(problem, optimum)
        return _packed(problem, aliasing, optimum)


def _cleared(
    problem: Problem, optimum: Optimum, aliasing: NullSpace, start: Floats | None
) -> Optimum:
    """The optimum in terms of the columns that R keeps."""
    if set(optimum.root.dropped) != set(aliasing.columns):
        # The columns are settled: in another order of elimination, a borderline one must not go.
        settled = replace(problem, tolerance=min(problem.tolerance, GLM_TOLERANCE))
        return optimise(settled, aliasing.cleared(optimum.coef) if problem.large else start)
    root = optimum.root.dropping(NO_INDICES, NO_INDICES, None)
    coef, weights_at = aliasing.cleared(optimum.coef), aliasing.cleared(optimum.weights_at)
    return optimum._replace(coef=coef, weights_at=weights_at, root=root)


def _with_separation(problem: Problem, suspects: CaseTest, start: Floats | None) -> Optimum:
    direction = find_direction(problem, suspects, None)
    if direction is None:
        return _DRIVER.checked(problem, optimise(problem, start))
    found = limit(problem, direction, start, optimise)
    return found if _DRIVER.is_settled(problem, found) else _DRIVER.checked(problem, found)


def _is_astray(problem: Problem, optimum: Optimum) -> bool:
    """Whether rows have lost their weight at the wrong edge: then even a constant fits better."""
    excess = optimum.deviance - problem.scales.size
    return excess > 0 and excess > problem.evaluate(constant_start(problem), False).objective


def _packed(problem: Problem, aliasing: NullSpace | None, optimum: Optimum) -> Estimate:
    recession = recession_of(problem, optimum)
    # In a family with no edge, weightless rows are at a pole of the link, which proves nothing.
    if recession is not None and (not problem.family.edges or _is_astray(problem, optimum)):
        optimum = optimum._replace(converged=False)
    return Estimate.of(problem, optimum, aliasing, recession)
