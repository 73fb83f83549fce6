"""Least squares on what the absorbed factors leave of the other columns."""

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
        weights = projection.weights
        self._floors = np.array([_floor(column, weights) for column in x])
        matrix = Matrix(self.x)
        square = sum(
            matrix.take(rows).cross_products(None if weights is None else weights[rows]).square
            for rows in matrix.slices(8 * len(x))
        )
        gram = Gram(len(x), np.arange(len(x)), np.asarray(square))
        self.root = factorise(gram, lambda: self, is_centred=True)

    def coefficients(self, weighted: Floats) -> Floats:
        """Of a vector times the weights. It should be a residual too, or digits are lost."""
        return self.root.solve(self.x.dot(weighted))

    def regress(self, vector: Floats) -> tuple[Floats, Floats]:
        """The columns' coefficients in the fit to a vector, and that whole fit's residuals."""
        weights, left = self.projection.weights, self.projection.residuals(vector)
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


def _floor(column: Floats, weights: Floats | None) -> float:
    weighted = column if weights is None else column * weights
    size = weighted.dot(column)
    spread = size - weighted.sum() ** 2 / (len(column) if weights is None else weights.sum())
    return float(np.sqrt(_ALIASED**2 * max(spread, 0) + _ROUNDING**2 * size))
