"""The least of a criterion over covariance matrices and free numbers, and its curvature there."""

from collections import deque
from collections.abc import Callable, Iterable
from math import inf
from typing import Any, NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.models.mixed.packing import Packing, descent_solve, lower, units
from glmkit.progress import progress
from glmkit.results.likelihood import Convergence

_ITERATIONS = 100
_DONE = 1e-9  # the fall that is left, in units of deviance
_NEAR = 1e-4  # as much is forgiven where rounding hides any further fall
_MEMORY = 5
_PATIENCE = 12  # iterations, after which the information is too far from the Hessian to serve alone
_MANY_FREE = 100  # past this many free numbers, the information serves a step for their own block


class Point(NamedTuple):
    """Minus twice a log-likelihood, at the packed covariances followed by any free numbers."""

    parameters: Floats
    value: float  # infinite where they are not valid; the rest is then empty
    gradient: Floats = np.empty(0)
    information: Floats = np.empty(0)  # positive definite, and near the Hessian
    rescaled: Floats = np.empty(0)  # as in `Slopes`
    solution: Any = None  # whatever else the criterion found


# Of some parameters, and of a point near them from which any inner search may start.
Criterion = Callable[[Floats, Point], Point]


def minimise(
    criterion: Criterion, packing: Packing, point: Point, most: int = _ITERATIONS
) -> tuple[Point, Convergence]:
    """Newton's method, whose every step is the best of a quadratic among valid covariances.

    So a variance or a correlation reaches its bound exactly, and can leave it again.
    """
    point, iterations = _to_scale(criterion, packing, point)
    secants: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
    while iterations < most:
        step = _step(packing, point, _corrected(point.information, secants))
        if abs(fall := -(point.gradient @ step)) < _DONE:
            return point, Convergence(iterations, True)
        if trial := _halved(criterion, point, step) if fall > 0 else None:
            step = trial.parameters - point.parameters
            expected = (point.information + trial.information) @ step / 2
            secants.append((step, trial.gradient - point.gradient - expected))
            point = trial
        elif secants:
            secants.clear()
            continue
        elif abs(fall) < _NEAR:
            return point, Convergence(iterations, True)
        iterations += 1
        if not trial or iterations > _PATIENCE:
            point, left = _by_roots(criterion, packing, start := point)
            if point is start and not trial:
                return point, Convergence(iterations, left < _NEAR)
    return point, Convergence(iterations, False)


def _by_roots(criterion: Criterion, packing: Packing, point: Point) -> tuple[Point, float]:
    """A step with the true Hessian, which can turn a singular covariance, and the fall expected."""
    roots = Roots(criterion, packing, point)
    gradient = roots.gradient(np.zeros(len(point.parameters)), point)
    step = -descent_solve(roots.curvature(_MANY_FREE)[0], gradient)
    fall = -float(gradient @ step)
    for _ in range(20 * (fall > _DONE)):
        if (trial := roots.at(step)).value < point.value + 1e-4 * (gradient @ step):
            return trial, fall
        step /= 3
    return point, fall


def _to_scale(criterion: Criterion, packing: Packing, point: Point) -> tuple[Point, int]:
    """Newton's steps would gain only half of a variance each, and it may be a million times off."""
    size, iterations = packing.size, 0
    while iterations < _ITERATIONS:
        old, new = (
            np.concatenate([matrix.diagonal() + 1 for matrix in packing.unpack(packed)])
            for packed in (point.parameters, point.rescaled)
        )
        if not np.abs(np.log(new / old)).max() > 0.5:
            break
        free = descent_solve(point.information[size:, size:], point.gradient[size:])
        trial = criterion(np.concatenate([point.rescaled, point.parameters[size:] - free]), point)
        if not trial.value < point.value:
            break
        point, iterations = trial, iterations + 1
    return point, iterations


def _corrected(information: Floats, secants: Iterable[tuple[Floats, Floats]]) -> Floats:
    """BFGS updates, by what the information missed of the gradient's change in recent steps."""
    curvature = information
    for step, missed in secants:
        change, expected = information @ step + missed, curvature @ step
        if (seen := change @ step) > 0.05 * (foreseen := expected @ step) > 0:
            gained, lost = (
                change[:, None] * (change / seen),
                expected[:, None] * (expected / foreseen),
            )
            curvature = curvature + gained - lost
    return curvature


def _step(packing: Packing, point: Point, curvature: Floats) -> Floats:
    step, size = -descent_solve(curvature, point.gradient), packing.size
    if packing.is_valid(point.parameters + step):
        return step
    # The free numbers follow the covariances.
    ties = curvature[size:, :size]
    free = np.linalg.solve(curvature[size:, size:], np.column_stack([ties, point.gradient[size:]]))
    gradient = point.gradient[:size] - ties.T @ free[:, -1]
    reduced = curvature[:size, :size] - ties.T @ free[:, :-1]
    step = packing.best_step(point.parameters[:size], gradient, reduced)
    return np.concatenate([step, -free @ np.append(step, 1)])


def _halved(criterion: Criterion, point: Point, step: Floats) -> Point | None:
    for _ in range(25):
        trial, slope = criterion(point.parameters + step, point), point.gradient @ step
        if trial.value < point.value + 1e-4 * slope:
            return trial
        # Near the optimum the slopes still show a fall that rounding hides in the values.
        is_hidden = trial.value < point.value + 1e-7 + 1e-11 * abs(point.value)
        if is_hidden and abs(trial.gradient @ step) < -0.9 * slope:
            return trial
        if -slope < _DONE:
            break
        step = step / 2
    return None


class Nudge(NamedTuple):
    """Two points either side of the optimum, or it and one beside it, along one coordinate."""

    low: Point
    high: Point
    length: float


class Roots:
    """Coordinates about a point: entries of triangular roots of the covariances, then the rest.

    In those an optimum is a smooth minimum even where a matrix is singular.
    """

    def __init__(self, criterion: Criterion, packing: Packing, origin: Point) -> None:
        self._criterion, self._packing, self._origin = criterion, packing, origin
        self._spectra = packing.spectra(origin.parameters)
        # Each coordinate's change of its term's root, on the scale of that root.
        self._changes = [each.root(1.0) @ np.tril(units(len(each.axes))) for each in self._spectra]

    def _roots(self, shift: Floats) -> list[Floats]:
        terms = zip(self._spectra, self._changes, self._packing.spans, strict=True)
        return [each.root() + (change.T @ shift[span]).T for each, change, span in terms]

    def at(self, shift: Floats) -> Point:
        parameters, packing = self._origin.parameters + shift, self._packing
        parameters[: packing.size] = packing.pack([root @ root.T for root in self._roots(shift)])
        return self._criterion(parameters, self._origin)

    def gradient(self, shift: Floats, point: Point) -> Floats:
        """In these coordinates, of the point that is at `shift`."""
        gradient = point.gradient.copy()
        terms = zip(self._roots(shift), self._changes, self._packing.spans, strict=True)
        for root, change, span in terms:
            halves = change @ root.T
            gradient[span] = (halves + halves.mT)[:, lower(len(root))] @ gradient[span]
        return gradient

    def curvature(self, most_free: float = inf) -> tuple[Floats, list[Nudge]]:
        """The Hessian, by differences of the gradient, and the covariances' points that gave it."""
        origin, size = self._origin, self._packing.size
        count, nudges = len(origin.parameters), []
        hessian, is_taken = origin.information.copy(), np.zeros(count, bool)
        steps = np.eye(size if count > size + most_free else count, count)
        for place, unit in enumerate(progress(steps, "Hessian")):
            if place < size:
                low, high = -1e-3 * unit, 1e-3 * unit
            else:
                low, high = 0 * unit, 1e-3 * unit / np.sqrt(origin.information[place, place])
            ends = [self.at(shift) if shift.any() else origin for shift in (low, high)]
            # Beside a bound of the link, one end may not be valid.
            if ends[0].value == inf:
                ends[0], low = origin, 0 * unit
            if ends[1].value == inf:
                ends[1], high = origin, 0 * unit
            if length := (high - low).sum():
                change = self.gradient(high, ends[1]) - self.gradient(low, ends[0])
                hessian[:, place], is_taken[place] = change / length, True
            if place < size:
                nudges.append(Nudge(ends[0], ends[1], length or 1.0))
        hessian[np.ix_(is_taken, ~is_taken)] = hessian[np.ix_(~is_taken, is_taken)].T
        return (hessian + hessian.T) / 2, nudges
