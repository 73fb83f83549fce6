"""Least squares on what the absorbed factors leave of the other columns."""

from functools import cached_property

import numpy as np

from glmkit.arrays import Floats
from glmkit.linalg.absorption.factors import ALIASED, ROUNDING
from glmkit.linalg.absorption.projection import TOLERANCE, Projection
from glmkit.linalg.gram import Gram
from glmkit.linalg.matrix import Matrix
from glmkit.linalg.root import Root, factorise, stack_triangles


def _aliasing_floors(projection: Projection, x: Floats) -> Floats:
    """For each column, the length of its residuals below which it counts as explained.

    Measured against its whole length, a timestamp would go for its level alone.
    """
    absorption = projection.absorption
    weights = absorption.ones if projection.weights is None else projection.weights

    def sums(block: slice) -> tuple[Floats, Floats]:
        part = x[:, block]
        weighted = part if projection.weights is None else part * weights[block]
        return np.vecdot(weighted, part), np.vecdot(part, weights[block])

    sizes, totals = np.sum(list(absorption.each(sums, absorption.blocks)), axis=0)
    spreads = np.maximum(sizes - totals**2 / weights.sum(), 0)
    return np.sqrt(np.maximum(ALIASED**2 * spreads, ROUNDING**2 * sizes))


class Within:
    """The residuals of (k, rows) columns, and the root of their weighted cross-products.

    The root drops each column that the factors and the earlier columns explain.
    """

    def __init__(
        self,
        projection: Projection,
        x: Floats,
        tolerance: float = TOLERANCE,
        overwrite: bool = False,
    ) -> None:
        self.projection, self.floors = projection, _aliasing_floors(projection, x)
        self.x = projection.residuals(x, tolerance, overwrite)

    @cached_property
    def root(self) -> Root:
        absorption, size = self.projection.absorption, len(self.x)
        square = np.sum(list(absorption.each(self._square, absorption.blocks)), axis=0)
        return factorise(Gram(size, np.arange(size), square), lambda: self, is_centred=True)

    def _square(self, block: slice) -> Floats:
        weights = self.projection.weights
        weights = None if weights is None else weights[block]
        return Matrix(self.x[:, block]).cross_products(weights)[0]

    def coefficients(self, weighted: Floats) -> Floats:
        """Of a vector times the weights. It should be a residual too, or digits are lost."""
        return self.root.solve(self.x.dot(weighted))

    def regress(self, vector: Floats, tolerance: float = TOLERANCE) -> tuple[Floats, Floats]:
        """The columns' coefficients in the fit to a vector, and that whole fit's residuals."""
        weights, left = self.projection.weights, self.projection.residuals(vector, tolerance)
        coefficients = np.zeros(len(self.x))
        for _ in range(1 + (self.root.inflation > 1e4)):
            step = self.coefficients(left if weights is None else left * weights)
            coefficients, left = coefficients + step, left - step @ self.x
        return coefficients, left

    def triangle(self, combinations: Floats) -> Floats:
        columns, weights = combinations @ self.x, self.projection.weights
        return stack_triangles((columns if weights is None else columns * np.sqrt(weights)).T)

    def tolerances(self, norms: Floats) -> Floats:
        return self.floors
