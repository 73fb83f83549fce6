"""Confidence intervals by profile likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from functools import cache, partial
from math import inf, isfinite, isnan, nan, sqrt

import numpy as np
from scipy import sparse, special

from glmkit.arrays import Floats, Indices, Mask
from glmkit.engine import separation
from glmkit.engine.estimate import Estimate, estimate
from glmkit.engine.irls import Optimum
from glmkit.engine.objective import CaseTest, Evaluation, Objective
from glmkit.engine.problem import Problem
from glmkit.errors import ConvergenceWarning, DataError, NoValidMeansError, warn
from glmkit.immutable import cached, immutable
from glmkit.linalg.aliasing import NEGLIGIBLE, NullSpace, moves
from glmkit.linalg.layout import Layout
from glmkit.progress import progress
from glmkit.results.coefficients import Coefficients
from glmkit.sources.source import Block

SIDES = (-1, 1)
_CHEAP_STEPS = 30
_TOGETHER = 32  # coefficients whose searches share their passes over the rows
_DOUBLINGS = 30  # a profile that is still low this far out is taken to stay so


@immutable
class Profile(ABC):
    """Finds where the signed root of the rise in scaled deviance reaches a quantile.

    The problem may have further parameters after the coefficients.
    """

    problem: Objective
    peak: Estimate | Optimum
    recession: NullSpace | None
    coefficients: Coefficients
    level: float
    dispersion: float = 1.0

    def __post_init__(self) -> None:
        self._quantile = float(special.ndtri((1 + self.level) / 2))
        self._errors, self._infinite = self.coefficients.std_errors, self.coefficients.infinite
        self._values = self.problem.centring.to_user(self.peak.coef)

    @abstractmethod
    def _refits(self, column: int, value: float) -> Iterator[Estimate | Optimum]:
        """With one of the user's coefficients held at a value, from each start in turn."""

    @cached
    def _finite_part(self) -> Objective:
        """The problem as the finite coefficients see it."""
        return self.problem

    @property
    def _separated(self) -> CaseTest:
        return partial(self.problem.cases.suspects, self.problem.stored(self.peak.coef), 1.0)

    @property
    def _is_bounded(self) -> bool:
        """Whether a limit can be the last value that leaves the means valid."""
        return False

    @property
    def _has_one_peak(self) -> bool:
        """Whether a refit that converges is the best. Under separation it can settle too high."""
        return not self.recession

    def _is_unbounded(self, column: int, side: int) -> bool:
        """Whether the limit is known to be infinite, with no search."""
        return bool(self._infinite[column]) and self._diverges(column, side)

    def _farthest(self, column: int) -> float:
        """A distance from the estimate at which a profile that is still low is taken to stay so."""
        return inf

    def limits(self, columns: Indices) -> Floats:
        """The two limits of each of these coefficients. As in R, they use normal quantiles."""
        if not self.peak.converged:
            raise DataError('The fit did not converge, so it has no profile. Try method="wald".')
        limits = np.full((len(columns), 2), nan)
        rows = np.flatnonzero(~self.coefficients.aliased[columns])
        with np.errstate(all="ignore"):
            for at in progress(range(0, len(rows), _TOGETHER), "confint"):
                some = rows[at : at + _TOGETHER]
                limits[some] = np.reshape(self._together(columns[some].tolist()), (-1, 2))
        return limits

    def _together(self, columns: list[int]) -> list[float]:
        """The lower and upper limit of each column in turn."""
        ends = [(column, side) for column in columns for side in SIDES]
        found = {end: end[1] * inf for end in ends if self._is_unbounded(*end)}
        plain = (end for end in ends if not (self._infinite[end[0]] or self.peak.on_boundary))
        found |= self._in_step([end for end in plain if end not in found])
        for end in progress(ends, "limits"):
            if isnan(found.get(end, nan)):
                found[end], converged = self._by_refits(*end)
                if not converged:
                    name = self.coefficients.names[end[0]]
                    warn(f"The profile of {name} did not converge at a limit.", ConvergenceWarning)
        return [found[end] for end in ends]

    def _in_step(self, ends: list[tuple[int, int]]) -> dict[tuple[int, int], float]:
        """Run `_by_slopes` for each end, with one pass for a step of them all."""
        searches = {end: self._by_slopes(*end) for end in ends}
        asked, found = {end: next(search) for end, search in searches.items()}, {}
        while asked:
            points = self._finite_part.slopes(list(asked.values()))
            for end, point in zip(list(asked), points, strict=True):
                try:
                    asked[end] = searches[end].send(point)
                except StopIteration as stop:
                    found[end] = stop.value
                    del asked[end]
        return found

    def _root_of(self, rise: float) -> float:
        return sqrt(max(rise, 0) / self.dispersion)

    def _contrast(self, column: int) -> Floats:
        """The user's coefficient as a combination of the engine's."""
        unit = sparse.eye_array(1, len(self._values), k=column, format="csr")
        return self.problem.centring.centred_rows(unit).toarray()[0]

    @cached
    def _lowest(self) -> float:
        return self._finite_part.evaluate(self.peak.coef, curvature=False).objective

    def _by_slopes(self, column: int, side: int) -> Generator[Floats, Evaluation, float]:
        """Move the limit and the other coefficients together, with the fit's own curvature.

        It yields each point that it needs evaluated. NaN if the steps do not shrink.
        """
        lowest, root = self._lowest, self.peak.root
        scale, contrast = self.dispersion, self._contrast(column)
        trace = root.solve(contrast)
        variance = float(contrast @ trace)
        trace /= variance  # how all coefficients follow this one
        shift, last = side * self._quantile * sqrt(variance * scale), inf
        coef = self.peak.coef + shift * trace
        for _ in range(_CHEAP_STEPS):
            point = yield coef
            step = root.solve(point.gradient)
            step -= trace * (contrast @ step)
            decrement = float(step @ point.gradient)
            attained = self._root_of(point.objective - decrement - lowest)
            slope, gap = -float(trace @ point.gradient), self._quantile - attained
            size = sqrt(abs(decrement) / scale) + abs(gap)
            if not (size < last and side * slope > 0 and attained > 0):
                break
            move = gap * attained * scale / slope
            shift, coef, last = shift + move, coef + step + move * trace, size
            if size < 2e-3 * min(self._quantile, 1):
                return float(self._values[column] + shift)
        return nan

    def _by_refits(self, column: int, side: int) -> tuple[float, bool]:
        """A limit, bracketed and solved for with whole fits, and whether it is certain."""
        from scipy.optimize import brentq

        problem, excess = self.problem, cache(partial(self._excess, column))
        near, stride = self._values[column], self._errors[column]
        unit = problem.scales.eta_unit / problem.magnitudes[column]
        stride = min(stride * self._quantile, 10 * unit) if 0 < stride < inf else unit
        # An infinite coefficient's value is too far out for a refit, so walk from zero.
        near = 0.0 if self._infinite[column] else near
        heading = -1 if self._infinite[column] and excess(near)[0] > 0 else 1
        origin = near
        for _ in range(_DOUBLINGS):
            if abs(near - origin) > self._farthest(column):
                break
            far = near + heading * side * stride
            if heading * excess(far)[0] > 0:
                if heading * excess(near)[0] > 0:
                    return nan, False
                ends = sorted([near, far])
                limit = brentq(lambda v: excess(v)[0], *ends, xtol=1e-9 * stride, rtol=1e-7)
                miss, converged = excess(limit)
                return float(limit), converged and (abs(miss) <= 0.01 or self._is_bounded)
            near, stride = far, 2 * stride
        return (side * inf, True) if heading > 0 else (nan, False)

    def _excess(self, column: int, value: float) -> tuple[float, bool]:
        """How far the profile at a value is past the quantile, and whether that is certain."""
        rise, converged = inf, False
        try:
            for refit in self._refits(column, value):
                if refit.objective - self.peak.objective < rise:
                    rise, converged = refit.objective - self.peak.objective, refit.converged
                if converged and (self._has_one_peak or self._root_of(rise) < self._quantile):
                    break
        except NoValidMeansError:  # the coefficient cannot take this value
            return self._quantile, True
        return min(self._root_of(rise) - self._quantile, 10 * self._quantile), converged

    @cached
    def _cone(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """The directions that only separated rows see, and those rows in their coordinates."""
        problem, recession = self.problem, self.recession
        assert recession
        basis = sparse.diags_array(1 / problem.magnitudes[recession.columns]) @ recession.basis
        stored = problem.stored_map() @ basis.T
        rows = partial(separation.suspect_rows, problem.cases, self._separated, stored)
        return basis, sparse.vstack(problem.source.reduce(rows), format="csr")

    def _diverges(self, column: int, side: int) -> bool:
        """Whether the coefficient can go to this infinity while no row's fit gets worse."""
        basis, rows = self._cone
        gains = side * (basis @ self._contrast(column))
        gains /= np.abs(gains).max()
        weights = separation.uphill(sparse.vstack([rows, sparse.csr_array(gains[None])], "csr"))
        return weights is not None and gains @ weights > NEGLIGIBLE * np.abs(weights).max()


def profile_limits(
    fitted: Estimate, coefficients: Coefficients, columns: Indices, level: float
) -> Floats:
    """Of a family's fit."""
    peak = fitted.problem, fitted, fitted.recession
    return _FamilyProfile(*peak, coefficients, level, fitted.dispersion).limits(columns)


class _FamilyProfile(Profile):
    problem: Problem

    def _refits(self, column: int, value: float) -> Iterator[Estimate]:
        problem = self.problem.fix(column, value)
        yield estimate(problem)
        start = problem.layout.from_user(self._values)
        if self._infinite[column] and self._values[column]:
            start *= value / self._values[column]  # a point on the way out
        yield estimate(problem, start)

    @cached
    def _finite_part(self) -> Objective:
        return self.problem.varied(excluded=self._separated) if self.recession else self.problem

    @property
    def _separated(self) -> CaseTest:
        assert self.recession
        layout = self.problem.layout
        return _Moved(layout, self.recession.generic_directions(layout.magnitudes))

    @property
    def _is_bounded(self) -> bool:
        return any(map(isfinite, self.problem.family.eta_range))


@immutable
class _Moved:
    """The rows that some directions of the coefficients move."""

    layout: Layout
    directions: Floats

    def __call__(self, block: Block) -> Mask:
        return moves(self.directions, self.layout, self.layout.view(block.x))
