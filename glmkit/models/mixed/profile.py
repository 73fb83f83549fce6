"""Limits of a mixed model's parameters by profile likelihood.

The least of the criterion plus a penalty on a quantity's distance from some target lies exactly on
that quantity's profile, and the penalty's slope there is the profile's.
"""

from collections.abc import Callable, Iterator
from itertools import combinations
from math import atanh, exp, inf, nan, sqrt, tanh
from typing import NamedTuple

import numpy as np
from scipy import special

from glmkit.arrays import Floats
from glmkit.immutable import immutable
from glmkit.models.mixed.packing import Packing, descent_solve
from glmkit.models.mixed.search import Criterion, Point, minimise
from glmkit.results.likelihood import Convergence

_STEPS = 40
_ITERATIONS = 30  # for one point of a profile
_STIFFNESS = 20.0  # of the penalty, over the curvature that the profile seems to have
_FARTHEST = 1e5  # standard errors; a profile that is still low there is taken to stay so


class Quantity(NamedTuple):
    """A function of the parameters, on a scale where its profile is nearly a parabola."""

    at: Callable[[Floats], tuple[float, Floats]]  # its value and gradient
    to_user: Callable[[float], float]
    bounds: tuple[float, float] = (-inf, inf)

    @staticmethod
    def linear(weights: Floats, to_user: Callable[[float], float]) -> "Quantity":
        return Quantity(lambda parameters: (float(weights @ parameters), weights), to_user)


@immutable
class Profile:
    """About the maximum of a likelihood, in which no parameter is profiled out."""

    criterion: Criterion
    packing: Packing
    optimum: Point
    level: float

    def limits(self, quantity: Quantity) -> list[float]:
        return sorted(quantity.to_user(self._limit(quantity, side)) for side in (-1, 1))

    def of_term(self, term: int, change: Floats, noise: Floats) -> Iterator[list[float]]:
        """The limits of each standard deviation, and then of each correlation.

        `change` gives the user's effects from the standardised ones. The log of the variances' unit
        is `noise` times the parameters.
        """
        entries = np.zeros((len(change), len(change), len(noise)))
        entries[..., self.packing.spans[term]] = (change @ self.packing.units[term] @ change.T).T
        floors, estimates = change @ change.T, self.optimum.parameters
        unit = exp(noise @ estimates)
        deviations = [
            self.limits(_deviation(entries[at, at], noise, unit * floors[at, at]))
            for at in range(len(change))
        ]
        yield from deviations
        for pair in combinations(range(len(change)), 2):
            if any(deviations[at][0] == 0 for at in pair):
                yield [-1.0, 1.0]  # Beside a variance of zero, every correlation fits as well.
            else:
                both = np.ix_(pair, pair)
                typical = entries[both] @ estimates + floors[both]
                yield self.limits(_correlation(entries[both], typical))

    def _limit(self, quantity: Quantity, side: int) -> float:
        """Newton's method on the signed root of the rise, in the distance from the estimate.

        NaN if the profile cannot be followed that far.
        """
        wanted, point = float(special.ndtri((1 + self.level) / 2)), self.optimum
        estimate, gradient = quantity.at(point.parameters)
        error = sqrt(2 * gradient @ descent_solve(point.information, gradient))
        bound = quantity.bounds[side > 0]
        room, close = side * (bound - estimate), 1e-6 * min(error, 1)
        inside, outside, aim, stiffness = 0.0, inf, wanted * min(error, room), _STIFFNESS
        slope, failures = 2 * aim / error**2, 0
        for _ in range(_STEPS):
            if inside > min(room - close, _FARTHEST * error):
                return bound
            weight = stiffness * (wanted / aim) ** 2
            target = estimate + side * (aim + slope / (2 * weight))
            point, ending = self._pulled(quantity, target, weight, point)
            if (failures := failures + (not ending.converged)) > 1 or stiffness > 1e12:
                break
            value = quantity.at(point.parameters)[0]
            distance, slope = side * (value - estimate), side * 2 * weight * (target - value)
            root = sqrt(max(point.value - self.optimum.value, 0))
            if not inside < distance < outside or abs(distance - aim) > 0.2 * aim:
                stiffness *= 4  # The profile bends more than the penalty did.
            if root < wanted:
                inside = max(inside, distance)
            else:
                outside = min(outside, distance)
            aim = distance + (wanted - root) * 2 * root / slope if slope > 0 else inf
            if (
                ending.converged
                and abs(root - wanted) < 1e-3
                and abs(aim - distance) < 0.01 * distance
            ):
                return estimate + side * aim if aim < room else bound
            if outside - inside < 1e-5 * inside:
                return estimate + side * inside
            if not inside < aim < outside:
                aim = (inside + outside) / 2
            aim = min(aim, 4 * max(inside, wanted * error), room + close)
            if aim >= room:
                stiffness *= 4
        return nan

    def _pulled(
        self, quantity: Quantity, target: float, weight: float, near: Point
    ) -> tuple[Point, Convergence]:
        """The point of the profile at which the penalised criterion is least."""

        def penalised(point: Point) -> Point:
            if point.value == inf:
                return point
            value, gradient = quantity.at(point.parameters)
            return Point(
                point.parameters,
                point.value + weight * (value - target) ** 2,
                point.gradient + 2 * weight * (value - target) * gradient,
                point.information + 2 * weight * np.outer(gradient, gradient),
                point.parameters,
                point,
            )

        def criterion(parameters: Floats, near: Point) -> Point:
            return penalised(self.criterion(parameters, near.solution))

        point, ending = minimise(criterion, self.packing, penalised(near), _ITERATIONS)
        return point.solution, ending


def _deviation(entry: Floats, noise: Floats, floor: float) -> Quantity:
    """By the log of the variance plus what a level's own estimate has."""

    def at(parameters: Floats) -> tuple[float, Floats]:
        unit, relative = np.exp(noise @ parameters) / floor, max(entry @ parameters, 0)
        return np.log1p(unit * relative), unit * (entry + relative * noise) / (1 + unit * relative)

    return Quantity(at, lambda value: sqrt(floor * np.expm1(value)), (0, inf))


def _correlation(entries: Floats, typical: Floats) -> Quantity:
    """By Fisher's z, of the correlation shrunk a little so that its bounds can be reached."""
    shrinkage = 1 - (1 - abs(typical[0, 1]) / sqrt(typical[0, 0] * typical[1, 1])) / 4

    def at(parameters: Floats) -> tuple[float, Floats]:
        (first, tie), (_, second) = entries @ parameters + 1e-12 * typical * np.eye(2)
        size = sqrt(abs(first * second)) / shrinkage
        gradient = entries[0, 1] - tie * (entries[0, 0] / first + entries[1, 1] / second) / 2
        shrunk = min(max(tie / size, -shrinkage), shrinkage)
        return atanh(shrunk), gradient / size / (1 - shrunk**2)

    def to_user(value: float) -> float:
        return np.sign(value) if abs(value) == edge else tanh(value) / shrinkage

    edge = atanh(shrinkage)
    return Quantity(at, to_user, (-edge, edge))
