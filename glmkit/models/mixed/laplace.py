"""The Laplace approximation to a generalised linear mixed model's likelihood, with its gradient."""

from math import inf
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.immutable import immutable
from glmkit.models.mixed.quadrature import Correction, correction
from glmkit.models.mixed.responses import ResponseModel, Responses, RowSlopes
from glmkit.models.mixed.rows import FixedRows, RandomRows
from glmkit.models.mixed.search import Point
from glmkit.models.mixed.system import Structure, System

_STEPS = 70
_SETTLED = 1e-6  # a step's length in the posterior's deviations, for the average effect
_NUDGE = 1e-4  # of a family's own parameter


class _Mode(NamedTuple):
    """The random effects that are likeliest, and the rows there."""

    spherical: Floats
    eta: Floats
    slopes: RowSlopes
    square: list[Floats]  # Z'WZ, under the observed curvature
    system: System
    step: Floats  # what is left of the way, in u


class _Quadratic(NamedTuple):
    """The deviance about some linear predictors. A search for the modes starts at its least."""

    eta: Floats
    score: Floats
    curvature: Floats
    square: list[Floats]


@immutable
class LaplaceCriterion:
    """Its free numbers are the coefficients, and then any parameter of the family.

    As in lme4, the determinant is of the expected information. With more than one of `nodes`, the
    approximation is corrected by adaptive Gauss-Hermite quadrature.
    """

    structure: Structure
    x: FixedRows
    z: RandomRows
    responses_at: ResponseModel
    nodes: int

    def __call__(
        self, parameters: Floats, near: Point | None = None, is_gradient_enough: bool = False
    ) -> Point:
        x, z, (packed, coef, shape) = self.x, self.z, self._split(parameters)
        responses = self.responses_at(shape)
        if (mode := self._mode(packed, x.eta(coef), responses, near)) is None:
            return Point(parameters, inf)
        eta, slopes, system = mode.eta, mode.slopes, mode.system
        if slopes.curvature is not slopes.weight:
            system = System(self.structure, packed, z.square(slopes.weight))
        variances, rates = (
            z.quadratic_forms(system.covariance_blocks()),
            responses.rates(eta, slopes),
        )

        def corrected(at: Responses, slopes: RowSlopes) -> Correction:
            return correction(self.nodes, z, at, eta, slopes, rates, system)

        # `pull` is the derivative in eta of all but the penalised deviance.
        extra = corrected(responses, slopes)
        pull = variances * rates + extra.pull
        # The modes move with every parameter, and one solve accounts for them all.
        adjoint = mode.system.solve(mode.system.scaled(pulled := z.sums(pull)))
        shift, left = (z.times(system.effects(each)) for each in (adjoint, mode.step))
        u = mode.spherical + mode.step
        value = slopes.deviance + mode.spherical @ mode.spherical + responses.constant
        value += system.log_determinant + extra.value + system.scaled(pulled) @ mode.step
        traces, squares = system.traces(), system.outer(u, u)
        net = pull - slopes.curvature * (shift - 2 * left) - 2 * slopes.score
        moved = system.gradient(system.outer(adjoint, u)) + extra.gradient

        def held(shape: Floats) -> float:
            """The part of the criterion that moves with the family's parameter, to first order."""
            other = (at := self.responses_at(shape)).slopes(eta)
            tangents = variances @ other.weight + (shift - 2 * left) @ other.score
            return other.deviance + at.constant + tangents + corrected(at, other).value

        around = [[held(shape + step) for step in (-_NUDGE, 0, _NUDGE)] for _ in shape]
        shape_slopes = [(high - low) / (2 * _NUDGE) for low, _, high in around]
        own = system.gradient(list(map(np.subtract, traces, squares)))
        gradient = np.concatenate([own + moved, x.sums(net), shape_slopes])
        if is_gradient_enough or not np.isfinite(value + gradient.sum()):
            return Point(parameters, value if np.isfinite(gradient.sum()) else inf, gradient)

        sums, variates = system.scaled(z.cross(x, slopes.weight)), system.variates(u)
        fixed = x.square(slopes.weight) - system.quadratic(sums)
        found = system.slopes(traces, squares, variates.T @ variates - system.quadratic(variates))
        bends = [abs(low - 2 * mid + high) / _NUDGE**2 + 1e-3 for low, mid, high in around]
        information, size = np.diag([0.0] * (len(packed) + len(coef)) + bends), len(packed)
        information[:size, :size] = found.information
        information[size:, size:][: len(coef), : len(coef)] = 2 * fixed
        quadratic = _Quadratic(eta, slopes.score, slopes.curvature, mode.square)
        return Point(parameters, value, gradient, information, found.rescaled, quadratic)

    @property
    def rows(self) -> int:
        return len(self.x.origin)

    def modes(self, point: Point) -> tuple[System, Floats]:
        """The equations at a point, and u."""
        packed, coef, shape = self._split(point.parameters)
        mode = self._mode(packed, self.x.eta(coef), self.responses_at(shape), point)
        assert mode
        system = System(self.structure, packed, self.z.square(mode.slopes.weight))
        return system, mode.spherical + mode.step

    def _split(self, parameters: Floats) -> list[Floats]:
        size = self.structure.packing.size
        return np.split(parameters, [size, size + len(self.x.mixtures)])

    def _mode(
        self, packed: Floats, fixed: Floats, responses: Responses, near: Point | None
    ) -> _Mode | None:
        """Newton's method on the penalised deviance; None if no effects give valid means."""
        z, u = self.z, np.zeros(self.z.shape.size)
        # The first step is to the least of the last quadratic, or else nowhere.
        eta, score, curvature, square = near.solution if near else self._flat(fixed)
        system = System(self.structure, packed, square)
        step = system.solve(system.scaled(z.sums(score + curvature * (eta - fixed))))
        step, value = u if np.isnan(system.log_determinant) else step, inf
        for _ in range(_STEPS):
            eta = fixed + z.times(system.effects(ahead := u + step))
            slopes = responses.slopes(eta)
            if not slopes.deviance + ahead @ ahead < value + 1e-12 * abs(value) + 1e-13 * len(eta):
                step = step / 3
                continue
            u, value = ahead, slopes.deviance + float(ahead @ ahead)
            system = System(self.structure, packed, square := z.square(slopes.curvature))
            if is_concave := np.isnan(system.log_determinant):
                upward = np.maximum(slopes.curvature, slopes.weight)
                system = System(self.structure, packed, z.square(upward))
            step = system.solve(gradient := system.scaled(z.sums(slopes.score)) - u)
            if not step @ gradient >= _SETTLED**2 * len(u):
                is_found = step @ gradient > -_SETTLED and not is_concave
                return _Mode(u, eta, slopes, square, system, step) if is_found else None
        return None

    def _flat(self, eta: Floats) -> _Quadratic:
        zeros = np.zeros(len(eta))
        return _Quadratic(eta, zeros, zeros, self.z.square(zeros))
