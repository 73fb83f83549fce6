"""Satterthwaite's degrees of freedom for a linear mixed model, as Giesbrecht and Burns (1985)."""

from collections.abc import Callable
from math import inf, sqrt
from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats
from glmkit.immutable import cached, immutable
from glmkit.models.mixed.linear import LinearCriterion
from glmkit.models.mixed.search import Point, Roots


class Uncertainty(NamedTuple):
    """How the coefficients' covariance F'F would change if the data were drawn again."""

    factor: Floats  # F
    changes: Floats  # for each independent unit of error, the C of a change F'CF

    @staticmethod
    def of(criterion: LinearCriterion, optimum: Point, factor: Floats) -> "Uncertainty":
        with criterion.structure.working():
            hessian, nudges = Roots(criterion, criterion.structure.packing, optimum).curvature()
        _, root, noise = optimum.solution

        def relative(point: Point) -> Floats:
            other = np.linalg.solve(root.T, point.solution.root.T)
            return other @ other.T * (point.solution.noise / noise)

        slopes = np.array([(relative(high) - relative(low)) / step for low, high, step in nudges])
        values, vectors = np.linalg.eigh(hessian)
        known = values > 1e-8
        changes = np.tensordot(vectors[:, known] * np.sqrt(2 / values[known]), slopes, (0, 0))
        # Given the covariances, the residual variance is a chi-square's.
        df = criterion.rows - criterion.is_reml * len(root)
        return Uncertainty(factor, np.concatenate([changes, [sqrt(2 / df) * np.eye(len(root))]]))


@immutable
class Satterthwaite:
    """It costs two evaluations of the criterion for each covariance, so it waits to be asked."""

    find: Callable[[], Uncertainty]

    @cached
    def uncertainty(self) -> Uncertainty:
        return self.find()

    def df(self, rows: sparse.csr_array) -> Floats:
        return self._df(rows @ self.uncertainty.factor.T)

    def _df(self, whitened: Floats) -> Floats:
        errors = sum(np.vecdot(whitened @ each, whitened) ** 2 for each in self.uncertainty.changes)
        with np.errstate(invalid="ignore"):
            return 2 * np.vecdot(whitened, whitened) ** 2 / errors

    def joint_df(self, rows: sparse.csr_array) -> tuple[float, float]:
        """Fai and Cornelius (1996): F has the mean of the squares of its independent t's."""
        each = self._df(np.linalg.svd(rows @ self.uncertainty.factor.T, full_matrices=False)[2])
        if each.min() <= 2:
            return (float(each.mean()) if np.ptp(each) < 1e-4 else 2.0), 1.0
        mean = float(np.mean(each / (each - 2)))
        return (2 * mean / (mean - 1) if mean > 1 else inf), 1.0
