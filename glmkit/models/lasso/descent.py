"""One fit's proximal Newton steps, from each penalty to the next."""

from collections.abc import Generator, Mapping, Sequence
from math import inf
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from glmkit.arrays import Floats, greatest
from glmkit.models.lasso.active_set import minimise
from glmkit.models.lasso.hessian import Hessian
from glmkit.models.lasso.losses import Loss, Point

# A search yields the coefficients that it wants evaluated, so that many can share one pass.
Search: TypeAlias = Generator[Floats, Point, None]

# Tolerances for the optimality conditions, on the scale of a correlation with the response.
IN_FOLDS, ALONG_PATH, EXACT = 1e-5, 1e-6, 1e-11
_ROUNDING = 1e-13  # on that scale, what a gradient cannot resolve
# Collinear columns, such as a factor's levels, can leave many minima. A ridge this slight beside
# the curvature picks the shortest, which treats the columns alike in any order.
TIE_BREAK = 1e-9
DEGREE = 2  # of the polynomial in lambda that makes a first guess
_MOST_PASSES = 100
_SLOW = 0.1  # a step that leaves this share of the error calls for a new Hessian
_SPARE = 60  # columns at zero in a new working set


class Costs(NamedTuple):
    """The objective is deviance / 2 + l1 @ |coef| + ridge @ coef ** 2 / 2."""

    l1: Floats  # infinite for a column that must stay out
    ridge: Floats

    def objective(self, point: Point) -> float:
        used = (point.coef != 0).nonzero()[0]
        sizes = np.abs(point.coef[used])
        return point.deviance / 2 + sizes.dot(self.l1[used] + self.ridge[used] * sizes / 2)

    def excess(self, point: Point, units: Floats) -> Floats:
        """By how much each column breaks its optimality condition; negative if it has room."""
        used, excess = (point.coef != 0).nonzero()[0], np.abs(point.gradient)
        excess -= self.l1
        coef = point.coef[used]
        pull = np.copysign(self.l1[used], coef) + self.ridge[used] * coef
        excess[used] = np.abs(point.gradient[used] - pull)
        excess /= units
        return excess


class Descent:
    """`point` is the best so far. A Hessian is kept for as long as its steps serve."""

    def __init__(self, loss: Loss, member: int, point: Point, units: Floats) -> None:
        """`units` are the gradients of columns that are perfectly correlated with the response."""
        self.point, self.converged = point, True
        self._loss, self._member, self.units = loss, member, units
        self._trail: list[Point] = []  # where the last few searches ended, the latest first
        self._hessian: Hessian | None = None

    def search(self, costs: Costs, tolerance: float, shares: Sequence[float] = ()) -> Search:
        """Moves `point` to the minimum. A first guess takes `shares` of the ways back to others."""
        earlier, self._trail = self._trail, [self.point, *self._trail[:DEGREE]]
        if shares:
            trial = yield self._guess(earlier, shares, costs, tolerance)
            if self._loss.is_quadratic or costs.objective(trial) <= costs.objective(self.point):
                self.point = trial
        error, is_fresh = inf, False
        for _ in range(_MOST_PASSES):
            excess = costs.excess(self.point, self.units)
            error, last = greatest(excess), error
            has_stalled = is_fresh and last / 2 < error <= ALONG_PATH
            if error <= tolerance or has_stalled:
                return
            if error > _SLOW * last and not self._loss.is_quadratic:
                self._hessian = None
            is_fresh = self._hessian is None or self._loss.is_quadratic
            end = self._newton(self.point, excess, costs)
            if not (yield from self._line_search(costs, end)) and is_fresh:
                break
        self.converged = False

    def _guess(
        self, earlier: list[Point], shares: Sequence[float], costs: Costs, tolerance: float
    ) -> Floats:
        """The coefficients and their gradient are nearly smooth in lambda, sparing a pass."""
        now = ahead = self.point
        for then, share in zip(earlier, shares, strict=False):
            coef = ahead.coef + share * (then.coef - now.coef)
            gradient = ahead.gradient + share * (then.gradient - now.gradient)
            ahead = Point(coef, now.deviance, now.held_out, gradient)
        excess = costs.excess(ahead, self.units)
        return ahead.coef if greatest(excess) <= tolerance else self._newton(ahead, excess, costs)

    def _newton(self, point: Point, excess: Floats, costs: Costs) -> Floats:
        """The minimum of the objective's quadratic approximation at a point."""
        hessian = self._hessian_for(point, excess, costs)
        columns, coef = hessian.columns, point.coef.copy()
        start, l1, ridge = coef[columns], costs.l1[columns], costs.ridge[columns]
        # A guess may have carried coefficients past zero, where they are more likely to stop.
        overshoot = start * ((start * self.point.coef[columns] <= 0) & (l1 > 0))
        gradient, is_entering = point.gradient[columns], excess[columns] > _ROUNDING
        # Stopping them upsets the other gradients until the next solve, so signs are guessed first.
        signs = np.sign(np.where(start == 0, gradient * is_entering, start - overshoot))
        if np.count_nonzero(overshoot):
            start, gradient = start - overshoot, gradient + hessian.times(overshoot)
        gradient, rounding = gradient - ridge * start, _ROUNDING * self.units[columns]
        coef[columns] = minimise(hessian, gradient, start, signs, l1, ridge, rounding)
        return coef

    def _hessian_for(self, point: Point, excess: Floats, costs: Costs) -> Hessian:
        """A new working set has the columns in use, and those that are nearest to joining them."""
        is_missing = excess > _ROUNDING
        if self._hessian:
            is_missing[self._hessian.columns] = False
        if not self._hessian or np.count_nonzero(is_missing):
            wanted = (point.coef != 0) | (costs.l1 == 0)
            spare = min(max(_SPARE, int(wanted.sum()) // 2), len(wanted))
            wanted[np.where(wanted, inf, -excess).argpartition(spare - 1)[:spare]] = True
            self._hessian = self._loss.hessian(self._member, self.point.coef, wanted)
        return self._hessian

    def _line_search(self, costs: Costs, coef: Floats) -> Generator[Floats, Point, bool]:
        """Halves the step until it does not go uphill, and says whether that was possible."""
        ceiling = costs.objective(self.point)
        ceiling += 1e-11 * abs(ceiling)
        for _ in range(40 if np.isfinite(coef).all() else 0):
            trial = yield coef
            if self._loss.is_quadratic or costs.objective(trial) <= ceiling:
                self.point = trial
                return True
            coef = (coef + self.point.coef) / 2
        return False


def run_together(loss: Loss, searches: Mapping[int, Search]) -> None:
    """Takes the members' searches to their ends."""
    points: dict[int, Any] = dict.fromkeys(searches)

    def advance(member: int) -> Floats | None:
        try:
            return searches[member].send(points[member])
        except StopIteration:
            return None

    while True:
        wanted = zip(points, loss.each(advance, list(points)), strict=True)
        if not (trials := {member: coef for member, coef in wanted if coef is not None}):
            return
        points = dict(zip(trials, loss.evaluate(list(trials), list(trials.values())), strict=True))
