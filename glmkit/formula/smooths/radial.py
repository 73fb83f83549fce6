"""Functions of several variables: the thin plate kernels at some knots, and polynomials."""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from glmkit.arrays import Floats
from glmkit.immutable import immutable

_CELLS = 1 << 16  # of rows x knots at a time, which stay in the cache


def kernels(knots: Floats, points: Floats, order: int) -> Floats:
    """As (knots, rows), up to a positive factor. The penalty is on derivatives of this order."""
    from scipy.spatial.distance import cdist

    squares, power = cdist(knots.T, points.T, "sqeuclidean"), order - len(knots) // 2
    if len(knots) % 2:
        return (-1) ** power * np.sqrt(squares) * squares ** (power - 1)
    values = np.log(squares + np.finfo(float).tiny)
    values *= squares if power == 1 else -((-squares) ** power)
    return values


def polynomials(points: Floats, order: int) -> Floats:
    """The products of fewer than `order` of the variables, in mgcv's order: 1, x, x^2, z, xz..."""
    variables = range(len(points))[::-1]
    products = (p for n in range(order) for p in combinations_with_replacement(variables, n))
    return np.array([points[list(product)].prod(axis=0) for product in sorted(products)])


@immutable
class Radial:
    """A row costs as many kernels as there are knots."""

    centre: Floats  # (variables, 1), from which the knots are measured
    knots: Floats  # (variables, knots)
    order: int
    coefficients: Floats  # (the kernels and then the polynomials, functions)

    @property
    def variables(self) -> int:
        return len(self.knots)

    @property
    def size(self) -> int:
        return self.coefficients.shape[1]

    def mixed(self, mixture: Floats) -> "Radial":
        """The functions that have the mixture's columns as their coefficients."""
        return replace(self, coefficients=self.coefficients @ mixture)

    def __call__(self, points: Floats) -> Floats:
        """As (functions, rows), from (variables, rows)."""
        points, count = points - self.centre, self.knots.shape[1]
        values = self.coefficients[count:].T @ polynomials(points, self.order)
        step = _CELLS // count + 1
        for start in range(0, points.shape[1], step):
            near = kernels(self.knots, points[:, start : start + step], self.order)
            values[:, start : start + step] += self.coefficients[:count].T @ near
        return values

    def totals(self, points: Floats) -> Floats:
        """Each function's sum over the rows."""
        return self(points).sum(axis=1)
