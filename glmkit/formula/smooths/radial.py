"""Functions of several variables: the thin plate kernels at some knots, and polynomials."""

from dataclasses import replace
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING

import numpy as np

from glmkit.arrays import Floats
from glmkit.formula.smooths.distinct import MAX_KNOTS, hashed
from glmkit.immutable import cached, immutable

if TYPE_CHECKING:
    from scipy.interpolate import NdBSpline

MAX_GRID = 128  # values of each variable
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
    """A distinct point costs as many kernels as there are knots, unless it lies within a grid."""

    centre: Floats  # (variables, 1), from which the knots are measured
    knots: Floats  # (variables, knots)
    order: int
    coefficients: Floats  # (the kernels and then the polynomials, functions)
    grid: Floats | None = None  # (2, lines), between which a bicubic spline stands for the kernels

    @property
    def variables(self) -> int:
        return len(self.knots)

    @property
    def size(self) -> int:
        return self.coefficients.shape[1]

    @property
    def is_costly(self) -> bool:
        """Whether it is too slow to be worked out again in each pass over many rows."""
        return self.grid is None and self.knots.shape[1] >= MAX_KNOTS

    def mixed(self, mixture: Floats) -> "Radial":
        """The functions that have the mixture's columns as their coefficients."""
        return replace(self, coefficients=self.coefficients @ mixture)

    def __call__(self, points: Floats) -> Floats:
        """As (functions, rows), from (variables, rows)."""
        if self.grid is None:
            return self._exact(points)
        values = self._interpolant(points.T).T
        beyond = np.flatnonzero(np.isnan(values[0]))
        values[:, beyond] = self._exact(points[:, beyond])
        return values

    @cached
    def _interpolant(self) -> "NdBSpline":
        from scipy.interpolate import NdBSpline, make_interp_spline

        assert self.grid is not None
        values = self._exact(np.reshape(np.meshgrid(*self.grid, indexing="ij"), (2, -1)))
        across = make_interp_spline(self.grid[1], values.reshape(self.size, len(self.grid.T), -1).T)
        down = make_interp_spline(self.grid[0], across.c.swapaxes(0, 1))
        return NdBSpline((down.t, across.t), down.c, 3, extrapolate=False)

    def _exact(self, points: Floats) -> Floats:
        _, firsts, codes = np.unique(hashed(points), return_index=True, return_inverse=True)
        points, count = points[:, firsts] - self.centre, self.knots.shape[1]
        values = self.coefficients[count:].T @ polynomials(points, self.order)
        step = _CELLS // count + 1
        for start in range(0, points.shape[1], step):
            near = kernels(self.knots, points[:, start : start + step], self.order)
            values[:, start : start + step] += self.coefficients[:count].T @ near
        return values.take(codes, axis=1)

    def totals(self, points: Floats) -> Floats:
        """Each function's sum over the rows."""
        return self(points).sum(axis=1)
