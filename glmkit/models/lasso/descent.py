"""One fit's proximal Newton steps, from each penalty to the next."""

from collections.abc import Generator, Mapping
from math import inf
from typing import NamedTuple, TypeAlias

import numpy as np

from glmkit.arrays import Floats
from glmkit.models.lasso.active_set import minimise
from glmkit.models.lasso.hessian import Hessian
from glmkit.models.lasso.losses import Loss, Point

# A search yields the coefficients that it wants evaluated, so that many can share one pass.
Search: TypeAlias = Generator[Floats, Point, None]

# The optimality conditions' errors, on the scale of a correlation with the response.
ALONG_PATH, EXACT, _ROUNDING = 1e-6, 1e-11, 1e-13
# Collinear columns, such as a factor's levels, can leave many minima. A ridge this slight beside
# the curvature picks the shortest, which treats the columns alike in any order.
TIE_BREAK = 1e-9
_MOST_PASSES = 100
_SLOW = 0.1  # a step that leaves this share of the error calls for a new Hessian
_SPARE = 100  # columns at zero in a new working set


class Costs(NamedTuple):
    """The objective is deviance / 2 + l1 @ |coef| + ridge @ coef ** 2 / 2."""

    l1: Floats  # infinite for a column that must stay out
    ridge: Floats

    def objective(self, point: Point) -> float:
        used = (point.coef != 0).nonzero()[0]
        sizes = np.abs(point.coef[used])
        return point.deviance / 2 + sizes.dot(self.l1[used] + self.ridge[used] * sizes / 2)

    def excess(self, point: Point) -> Floats:
        """By how much each column breaks its optimality condition; negative if it has room."""
        coef, gradient = point.coef, point.gradient
        used, excess = (coef != 0).nonzero()[0], np.abs(gradient) - self.l1
        pull = np.copysign(self.l1[used], coef[used]) + self.ridge[used] * coef[used]
        excess[used] = np.abs(gradient[used] - pull)
        return excess


class Descent:
    """`point` is the best so far. A Hessian is kept for as long as its steps serve."""

    def __init__(self, loss: Loss, member: int, point: Point, units: Floats) -> None:
        """`units` are the gradients of columns that are perfectly correlated with the response."""
        self.point, self.converged = point, True
        self._loss, self._member, self.units = loss, member, units
        self._hessian: Hessian | None = None

    def search(self, costs: Costs, guess: Floats | None, tolerance: float) -> Search:
        """Moves `point` to the minimum, by way of `guess` if that is better."""
        if guess is not None:
            trial = yield guess
            if costs.objective(trial) <= costs.objective(self.point):
                self.point = trial
        error, is_fresh = inf, False
        for _ in range(_MOST_PASSES):
            excess = costs.excess(self.point) / self.units
            error, before = excess.max(), error
            is_slow = error > _SLOW * before
            if error <= tolerance or (is_fresh and before / 2 < error <= ALONG_PATH * 1e-2):
                return
            is_stale = is_slow and not self._loss.is_quadratic
            is_fresh = is_stale or self._loss.is_quadratic
            if is_stale or not self._covers(excess):
                self._renew(excess, costs)
            if not (yield from self._line_search(costs, self._newton(costs))) and is_fresh:
                break
        self.converged = False

    def _covers(self, excess: Floats) -> bool:
        """Whether the working set has every column that should move."""
        if self._hessian is None:
            return False
        is_moving = excess > _ROUNDING
        return np.count_nonzero(is_moving[self._hessian.columns]) == np.count_nonzero(is_moving)

    def _renew(self, excess: Floats, costs: Costs) -> None:
        """The working set becomes the columns in use, and those nearest to joining them."""
        wanted = (self.point.coef != 0) | (costs.l1 == 0)
        nearest = np.argsort(np.where(wanted, inf, -excess))[: max(_SPARE, wanted.sum() // 2)]
        wanted[nearest] = True
        self._hessian = self._loss.hessian(self._member, self.point.coef, wanted)

    def _newton(self, costs: Costs) -> Floats:
        assert self._hessian
        columns, coef = self._hessian.columns, self.point.coef.copy()
        start, l1, ridge = coef[columns], costs.l1[columns], costs.ridge[columns]
        gradient, rounding = self.point.gradient[columns] - ridge * start, self.units[columns]
        coef[columns] = minimise(self._hessian, gradient, start, l1, ridge, _ROUNDING * rounding)
        return coef

    def _line_search(self, costs: Costs, coef: Floats) -> Generator[Floats, Point, bool]:
        """Halves the step until it does not go uphill, and says whether it came to that."""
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
    wanted = {member: next(search, None) for member, search in searches.items()}
    while trials := {member: coef for member, coef in wanted.items() if coef is not None}:
        points = loss.evaluate(list(trials), list(trials.values()))
        wanted = {m: _resumed(searches[m], point) for m, point in zip(trials, points, strict=True)}


def _resumed(search: Search, point: Point) -> Floats | None:
    try:
        return search.send(point)
    except StopIteration:
        return None
