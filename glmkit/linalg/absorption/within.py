"""Least squares on what the absorbed factors leave of the other columns."""

from functools import partial

import numpy as np

from glmkit.arrays import Floats
from glmkit.linalg.absorption.projection import TOLERANCE, Projection
from glmkit.linalg.gram import Gram
from glmkit.linalg.matrix import Matrix
from glmkit.linalg.root import factorise, stack_triangles

_ALIASED = 1e-7  # what must be new in a column, as a share of its spread; R's tolerance
_ROUNDING = 1e-12  # and as a share of its size


class Within:
    """The residuals of (k, rows) columns, and the root of their weighted cross-products.

    The root drops each column that the factors and the earlier columns explain.
    """

    def __init__(self, projection: Projection, x: Floats, tolerance: float = TOLERANCE) -> None:
        self.projection, self.x = projection, projection.residuals(x, tolerance)
        absorption = projection.absorption
        sums = absorption.each(partial(self._sums, x), absorption.blocks)
        square, sizes, totals, weight = map(sum, zip(*sums, strict=True))
        spreads = np.maximum(sizes - totals**2 / weight, 0)
        self._floors = np.sqrt(_ALIASED**2 * spreads + _ROUNDING**2 * sizes)
        gram = Gram(len(x), np.arange(len(x)), np.asarray(square))
        self.root = factorise(gram, lambda: self, is_centred=True)

    def _sums(self, x: Floats, block: slice) -> tuple[Floats, Floats, Floats, float]:
        """The residuals' cross-products, and the weighted sums of x squared, of x and of 1."""
        x, weights = x[:, block], self.projection.weights
        weights = np.ones(x.shape[1]) if weights is None else weights[block]
        square = Matrix(self.x[:, block]).cross_products(weights).square
        return square, np.vecdot(x * weights, x), x @ weights, weights.sum()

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
        return self._floors
