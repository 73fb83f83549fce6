"""The least of a criterion over covariance matrices and free numbers, and its curvature there."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.models.mixed.packing import Packing, descent_solve, units
from glmkit.results.likelihood import Convergence

_ITERATIONS = 200
_DONE = 1e-9  # the fall that is left, in units of deviance
_NEAR = 1e-4  # as much is forgiven where rounding hides any further fall
_MEMORY = 5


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


def minimise(criterion: Criterion, packing: Packing, point: Point) -> tuple[Point, Convergence]:
    """Newton's method, whose every step is the best of a quadratic among valid covariances.

    So a variance or a correlation reaches its bound exactly, and can leave it again.
    """
    point, iterations = _to_scale(criterion, packing, point)
    secants: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
    while iterations < _ITERATIONS:
        step = _step(packing, point, _corrected(point.information, secants))
        if (fall := -(point.gradient @ step)) < _DONE:
            return point, Convergence(iterations, True)
        if trial := _halved(criterion, point, step):
            step = trial.parameters - point.parameters
            expected = (point.information + trial.information) @ step / 2
            secants.append((step, trial.gradient - point.gradient - expected))
            point, iterations = trial, iterations + 1
        elif secants:
            secants.clear()
        else:
            return point, Convergence(iterations, bool(fall < _NEAR))
    return point, Convergence(iterations, False)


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
        if change @ step > 0.05 * (expected @ step) > 0:
            gained = np.outer(change, change) / (change @ step)
            curvature = curvature + gained - np.outer(expected, expected) / (expected @ step)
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


def curvature_at(
    criterion: Criterion, packing: Packing, optimum: Point
) -> tuple[Floats, list[Nudge]]:
    """The Hessian, by differences of the gradient, and the points that gave it.

    Its coordinates are entries of triangular roots of the covariances, and then the free numbers.
    In those the optimum is a smooth minimum even where a matrix is singular.
    """
    spectra, size = packing.spectra(optimum.parameters), packing.size
    # Each coordinate's change of its term's root, on the scale of that root.
    changes = [each.root(1.0) @ np.tril(units(len(each.axes))) for each in spectra]

    def at(shift: Floats) -> tuple[Point, Floats]:
        moved = zip(spectra, changes, packing.spans, strict=True)
        roots = [each.root() + (change.T @ shift[span]).T for each, change, span in moved]
        free = optimum.parameters[size:] + shift[size:]
        covariances = packing.pack([root @ root.T for root in roots])
        point = criterion(np.concatenate([covariances, free]), optimum) if shift.any() else optimum
        gradient = point.gradient.copy()
        for root, change, span in zip(roots, changes, packing.spans, strict=True):
            halves = change @ root.T
            gradient[span] = (halves + halves.mT)[:, np.tri(len(root), dtype=bool)] @ gradient[span]
        return point, gradient

    def shifts() -> Iterator[tuple[Floats, Floats]]:
        for place, unit in enumerate(np.eye(len(optimum.parameters))):
            if place < size:
                yield -1e-3 * unit, 1e-3 * unit
            else:
                yield 0 * unit, 1e-3 * unit / np.sqrt(optimum.information[place, place])

    columns, nudges = [], []
    for low, high in shifts():
        (below, first), (above, second), length = at(low), at(high), (high - low).sum()
        columns.append((second - first) / length)
        nudges.append(Nudge(below, above, length))
    hessian = np.array(columns)
    return (hessian + hessian.T) / 2, nudges
