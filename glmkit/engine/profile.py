"""Confidence intervals by profile likelihood."""

from collections.abc import Generator
from functools import cache, partial
from math import inf, isfinite, nan, sqrt

import numpy as np
from scipy import sparse, special

from glmkit.arrays import Floats, Indices, Mask
from glmkit.engine import separation
from glmkit.engine.estimate import Estimate, estimate
from glmkit.engine.objective import Evaluation
from glmkit.engine.problem import Problem
from glmkit.errors import ConvergenceWarning, DataError, NoValidMeansError, warn
from glmkit.immutable import cached, immutable
from glmkit.linalg.aliasing import NEGLIGIBLE, moves
from glmkit.linalg.layout import Layout
from glmkit.progress import progress
from glmkit.results.coefficients import Coefficients
from glmkit.sources.source import Block

SIDES = (-1, 1)
_CHEAP_STEPS = 30
_TOGETHER = 32  # coefficients whose searches share their passes over the rows
_DOUBLINGS = 30  # a profile that is still low this far out is taken to stay so


def profile_limits(
    fitted: Estimate, coefficients: Coefficients, columns: Indices, level: float
) -> Floats:
    """The two limits of each of these coefficients. As in R, they use normal quantiles."""
    if not fitted.converged:
        raise DataError('The fit did not converge, so it has no profile. Try method="wald".')
    limits, rows = np.full((len(columns), 2), nan), np.flatnonzero(~coefficients.aliased[columns])
    with np.errstate(all="ignore"):
        profile = _Profile(fitted, coefficients, float(special.ndtri((1 + level) / 2)))
        for at in progress(range(0, len(rows), _TOGETHER), "confint"):
            some = rows[at : at + _TOGETHER]
            limits[some] = np.reshape(profile.limits(columns[some].tolist()), (-1, 2))
    return limits


@immutable
class _Moved:
    """The rows that some directions of the coefficients move."""

    layout: Layout
    directions: Floats

    def __call__(self, block: Block) -> Mask:
        return moves(self.directions, self.layout, self.layout.view(block.x))


class _Profile:
    """Finds where the signed root of the rise in scaled deviance reaches a quantile."""

    def __init__(self, fitted: Estimate, coefficients: Coefficients, quantile: float) -> None:
        self._fitted, self._quantile = fitted, quantile
        self._errors, self._names = coefficients.std_errors, coefficients.names
        self._infinite, self._coefficients = coefficients.infinite, fitted.coefficients

    def limits(self, columns: list[int]) -> list[float]:
        """The lower and upper limit of each column in turn."""
        ends = [(column, side) for column in columns for side in SIDES]
        plain = [end for end in ends if not (self._infinite[end[0]] or self._fitted.on_boundary)]
        found = self._in_step(plain)
        return [
            found[end] if isfinite(found.get(end, nan)) else self._hard_limit(*end)
            for end in progress(ends, "limits")
        ]

    def _in_step(self, ends: list[tuple[int, int]]) -> dict[tuple[int, int], float]:
        """Run `_by_slopes` for each end, with one pass for a step of them all."""
        searches = {end: self._by_slopes(*end) for end in ends}
        asked, found = {end: next(search) for end, search in searches.items()}, {}
        while asked:
            points = self._finite_part[0].slopes(list(asked.values()))
            for end, point in zip(list(asked), points, strict=True):
                try:
                    asked[end] = searches[end].send(point)
                except StopIteration as stop:
                    found[end] = stop.value
                    del asked[end]
        return found

    def _hard_limit(self, column: int, side: int) -> float:
        if self._infinite[column] and self._diverges(column, side):
            return side * inf
        return self._by_refits(column, side)

    def _root_of(self, rise: float) -> float:
        return sqrt(max(rise, 0) / self._fitted.dispersion)

    def _contrast(self, column: int) -> Floats:
        """The user's coefficient as a combination of the engine's."""
        layout = self._fitted.problem.layout
        contrast = np.zeros(layout.size)
        if column == 0 and layout.centre is not None:
            contrast -= layout.centre
        contrast[column] = 1
        return contrast

    @cached
    def _finite_part(self) -> tuple[Problem, float]:
        """The problem and its optimum without separated rows, which finite coefficients ignore."""
        problem, recession = self._fitted.problem, self._fitted.recession
        if recession:
            generic_directions = recession.generic_directions(problem.layout.magnitudes)
            problem = problem.varied(excluded=_Moved(problem.layout, generic_directions))
        return problem, problem.evaluate(self._fitted.coef, curvature=False).objective

    def _by_slopes(self, column: int, side: int) -> Generator[Floats, Evaluation, float]:
        """Move the limit and the other coefficients together, with the fit's own curvature.

        It yields each point that it needs evaluated. NaN if the steps do not shrink.
        """
        lowest, root = self._finite_part[1], self._fitted.root
        scale, contrast = self._fitted.dispersion, self._contrast(column)
        trace = root.solve(contrast)
        variance = float(contrast @ trace)
        trace /= variance  # how all coefficients follow this one
        shift, last = side * self._quantile * sqrt(variance * scale), inf
        coef = self._fitted.coef + shift * trace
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
                return float(self._coefficients[column] + shift)
        return nan

    def _by_refits(self, column: int, side: int) -> float:
        """Bracket the limit and solve for it, with a whole fit at each trial value."""
        from scipy.optimize import brentq

        problem, excess = self._fitted.problem, cache(partial(self._excess, column))
        near, stride = self._coefficients[column], self._errors[column]
        unit = problem.scales.eta_unit / problem.layout.uncentred().magnitudes[column]
        stride = min(stride * self._quantile, 10 * unit) if 0 < stride < inf else unit
        # An infinite coefficient's value is too far out for a refit, so walk from zero.
        near = 0.0 if self._infinite[column] else near
        heading = -1 if self._infinite[column] and excess(near)[0] > 0 else 1
        for _ in range(_DOUBLINGS):
            far = near + heading * side * stride
            if heading * excess(far)[0] > 0:
                if heading * excess(near)[0] > 0:
                    return nan
                ends = sorted([near, far])
                limit = brentq(lambda v: excess(v)[0], *ends, xtol=1e-9 * stride, rtol=1e-7)
                miss, converged = excess(limit)
                if not converged or (abs(miss) > 0.01 and not self._is_bounded):
                    name = self._names[column]
                    warn(f"The profile of {name} did not converge at a limit.", ConvergenceWarning)
                return float(limit)
            near, stride = far, 2 * stride
        return side * inf if heading > 0 else nan

    @property
    def _is_bounded(self) -> bool:
        """Whether a limit can be the last value that leaves the means valid."""
        return any(map(isfinite, self._fitted.problem.family.eta_range))

    def _excess(self, column: int, value: float) -> tuple[float, bool]:
        """How far the profile at a value is past the quantile, and whether that is certain."""
        fitted, problem = self._fitted, self._fitted.problem.fix(column, value)
        rise, converged = inf, False
        start = problem.layout.from_user(self._coefficients)
        coefficient = self._coefficients[column]
        if self._infinite[column] and coefficient:
            start *= value / coefficient  # a point on the way out
        for first in (None, start):
            try:
                refit = estimate(problem, first)
            except NoValidMeansError:  # the coefficient cannot take this value
                return self._quantile, True
            if refit.objective - fitted.objective < rise:
                rise, converged = refit.objective - fitted.objective, refit.converged
            # Far out, weights underflow and a refit can settle too high.
            if converged and (not fitted.recession or self._root_of(rise) < self._quantile):
                break
        return min(self._root_of(rise) - self._quantile, 10 * self._quantile), converged

    @cached
    def _cone(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """The directions that only separated rows see, and those rows in their coordinates."""
        problem, recession = self._fitted.problem, self._fitted.recession
        layout, separated = problem.layout, self._finite_part[0].rowwise.excluded
        assert recession and separated
        basis = sparse.diags_array(1 / layout.magnitudes[recession.columns]) @ recession.basis
        stored = layout.to_sparse() @ basis.T
        rows = partial(separation.suspect_rows, problem.cases, separated, stored)
        return basis, sparse.vstack(problem.source.reduce(rows), format="csr")

    def _diverges(self, column: int, side: int) -> bool:
        """Whether the coefficient can go to this infinity while no row's fit gets worse."""
        basis, rows = self._cone
        gains = side * (basis @ self._contrast(column))
        gains /= np.abs(gains).max()
        weights = separation.uphill(sparse.vstack([rows, sparse.csr_array(gains[None])], "csr"))
        return weights is not None and gains @ weights > NEGLIGIBLE * np.abs(weights).max()
