"""-2 log of the marginal likelihood on one working linear model, and Newton's method on it.

A penalty S is the prior N(0, dispersion / S), and a free coefficient has a flat prior. With all
the coefficients integrated out by Laplace's method (Wood 2011), the criterion is

    objective / dispersion - 2 saturated + log |X'WX + S| - log |S| - flat * log(2 pi dispersion).
"""

from collections.abc import Callable
from math import inf, log, pi
from typing import Literal

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.engine.tweedie_responses import Responses
from glmkit.engine.working_linear import WorkingLinear
from glmkit.immutable import cached, immutable
from glmkit.linalg.variance import Covariance

MOST_INFLATION = 1e18  # past this a penalty is lost in the rounding of collinear columns
_STEPS, _HALVINGS, _LONGEST = 100, 8, 5.0
_GAIN = 1e-5  # a step that promises less is the last
_FLAT = 1e-6  # a strength whose slope and curvature are below this is as good as infinite, or zero
_ROUNDING = 1e-10  # of a curvature
_NUDGE = 1e-3
_FEW_DF = 0.01

Limit = Literal["no signal", "no noise", "separation"]


@immutable
class Criterion:
    """What is chosen. So is the dispersion, unless it or the prior's precision is given."""

    shapes: Floats  # of the strengths to choose
    fixed: Floats  # the rest of the penalty
    free: Indices  # the coefficients in the model
    rows: int
    dispersion: float | None
    precision: float | None  # a lone strength over the dispersion
    responses: Responses | None = None  # for a family whose likelihood is not the normal's in form

    def __post_init__(self) -> None:
        self.held = self.free[(self.fixed + self.shapes.sum(axis=0))[self.free] > 0]
        self.flat = len(self.free) - len(self.held)
        self.degrees = self.rows - self.flat

    def noise(self, objective: Floats, log_strength: Floats) -> tuple[Floats, Floats]:
        """Without `responses`, the dispersion and the terms of the criterion that hold it."""
        if self.dispersion is not None:
            dispersion = np.full_like(objective, self.dispersion)
        elif self.precision is not None:
            dispersion = np.exp(log_strength) / self.precision
        else:
            dispersion = objective / self.degrees
        return dispersion, objective / dispersion + self.degrees * np.log(dispersion)

    def least_objective(self, model: WorkingLinear) -> float:
        """Below this lies rounding, or a fit too far off for a quadratic to describe."""
        if self.dispersion is not None:
            return -inf
        if model.problem.family.linear:
            return 1e-24 * model.problem.scales.size
        return max(1e-3 * model.deviance, 1e-20 * model.problem.scales.size)


class Point:
    """The criterion at some log strengths."""

    def __init__(self, criterion: Criterion, model: WorkingLinear, logs: Floats) -> None:
        self.criterion, self.model, self.logs = criterion, model, logs
        self.parts = np.exp(logs)[:, None] * criterion.shapes
        self.penalties = criterion.fixed + self.parts.sum(axis=0)
        self.coef, objective, self.root, self.fall = model.mode(self.penalties)
        least = criterion.least_objective(model)
        self.objective = max(objective, least)
        if criterion.responses:
            peak = criterion.responses.peak(self.objective, integrated=criterion.flat)
            noise, self.dispersion, self._bend = -2 * peak[0], peak[1], 2 * peak[2]
        else:
            figures = criterion.noise(np.array(self.objective), logs.sum())
            self.dispersion, noise = map(float, figures)
            self._bend = self.objective / self.dispersion
        self.is_exact_fit = self.dispersion * criterion.degrees < 2 * least
        volume = self.root.log_determinant + float(model.drift @ (self.coef - model.coef))
        volume -= float(np.log(self.penalties[criterion.held]).sum())
        self.loss = noise + volume - 2 * model.saturated - criterion.flat * log(2 * pi)

    def moved(self, step: Floats) -> "Point":
        return Point(self.criterion, self.model, self.logs + step)

    @cached
    def slopes(self) -> Floats:
        """Of the coefficients, in each log strength."""
        return -np.array([*map(self.root.solve, self.parts * self.coef)]).reshape(self.parts.shape)

    @cached
    def derivatives(self) -> tuple[Floats, Floats]:
        """The gradient, and a Hessian that lacks only the weights' change at second order."""
        criterion, parts, slopes, drift = self.criterion, self.parts, self.slopes, self.model.drift
        paid = parts @ self.coef**2 / self.dispersion
        gradient = paid + slopes @ drift
        half = (parts * (self.coef / self.dispersion - self.root.solve(drift))) @ slopes.T
        hessian = np.diag(gradient) + half + half.T + self._volume_hessian()
        gradient += self._volume_gradient
        if criterion.precision is not None:
            return gradient + criterion.degrees - self._bend, hessian - 2 * paid + self._bend
        if criterion.dispersion is None:
            hessian -= np.outer(paid, paid) / self._bend
        return gradient, hessian

    @cached
    def _shares(self) -> Floats:
        """Each strength's share in the penalty on each coefficient."""
        return self.parts[:, self.criterion.held] / self.penalties[self.criterion.held]

    @cached
    def _volume_gradient(self) -> Floats:
        """Of log |X'WX + S| - log |S|, with the weights held."""
        return self.parts @ self.root.variances - self._shares.sum(axis=1)

    def _volume_hessian(self) -> Floats:
        """Of the same. It needs tr(V S_j V S_k), with no product of levels by levels."""
        gradient = self._volume_gradient
        if self.root.basis:
            # Slopes on a wide factor fill V, but its diagonal is still cheap.
            steps = _NUDGE * np.eye(len(gradient))
            changes = np.array([self.moved(step)._volume_gradient - gradient for step in steps])
            return (changes + changes.T).reshape(steps.shape) / (2 * _NUDGE)
        covariance = Covariance.of(self.root)
        factor, diagonal = covariance.factor, covariance.diagonal
        squares = np.empty((len(self.parts), len(factor), len(factor)))
        for part, square in zip(self.parts, squares, strict=True):
            columns = part.nonzero()[0]
            scaled = factor[:, columns] * np.sqrt(part[columns])
            np.matmul(scaled, scaled.T, out=square)
        rows = squares.reshape(len(squares), len(factor) ** 2)
        own = diagonal * (2 * self.root.variances - diagonal)
        traces = rows @ rows.T + (self.parts * own) @ self.parts.T
        return np.diag(gradient) + self._shares @ self._shares.T - traces

    @property
    def is_exhausted(self) -> bool:
        """Whether any weaker penalty would be lost in rounding."""
        return self.is_exact_fit or self.root.inflation > MOST_INFLATION

    @property
    def df(self) -> float:
        """The degrees of freedom that the penalised coefficients use."""
        return len(self.criterion.held) - float(self.penalties @ self.root.variances)

    @property
    def limit(self) -> Limit | None:
        """Set if the criterion was still falling where the search ended."""
        criterion, df = self.criterion, self.df
        # With the prior given, a greater penalty means more noise, which the data bounds.
        if df < _FEW_DF and criterion.precision is None:
            return "no signal"
        is_spent = criterion.dispersion is None and criterion.degrees - df < _FEW_DF
        return "no noise" if is_spent or self.is_exhausted else None


def descend(
    point: Point, moved: Callable[[Point, Floats], Point] = Point.moved
) -> tuple[Point, bool]:
    """The nearest minimum, and whether it was reached."""
    for _ in range(_STEPS):
        gradient, hessian = point.derivatives
        # A plateau that curves down is one that the minimum lies away from.
        is_concave = hessian.diagonal() < -_ROUNDING
        moving = (np.maximum(np.abs(gradient), hessian.diagonal()) > _FLAT) | is_concave
        if point.is_exhausted:
            moving &= gradient < 0
        if not moving.any():
            return point, True
        values, vectors = np.linalg.eigh(hessian[moving][:, moving])
        step = np.zeros(len(gradient))
        step[moving] = -vectors @ (gradient[moving] @ vectors / np.maximum(abs(values), _ROUNDING))
        # On a plateau the criterion is an exponential, along which Newton's steps are all of one.
        step[(np.abs(step) > 0.8) & (np.abs(gradient) < 0.05) & (step * gradient < 0)] *= 3
        step *= _LONGEST / max(np.abs(step).max(), _LONGEST)
        gain = -float(step @ gradient)
        if gain < _GAIN and not is_concave.any():
            return moved(point, step), True
        trials = (moved(point, step / 2**halvings) for halvings in range(_HALVINGS))
        better = next((trial for trial in trials if trial.loss < point.loss), None)
        if better is None:
            return point, gain < 100 * _GAIN or point.root.inflation > MOST_INFLATION**0.5
        point = better
    return point, False
