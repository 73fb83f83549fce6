"""A covariance of the coefficients, kept as a factor so that it stays accurate and small."""

import numpy as np

from glmkit.arrays import Floats
from glmkit.immutable import immutable
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import Matrix
from glmkit.linalg.root import Root


@immutable
class Covariance:
    """V = F' diag(signs) F + diag(diagonal), for the engine's coefficients.

    `diagonal` is zero but at the columns of one coded part.
    """

    factor: Floats  # any number of rows x the model's columns
    diagonal: Floats
    signs: Floats | None = None  # a multi-way cluster covariance need not be positive

    @staticmethod
    def of(root: Root, scale: float = 1.0) -> "Covariance":
        """The inverse of the factorised matrix, times `scale`."""
        diagonal = np.zeros(root.size)
        if len(root.lead):
            diagonal[root.lead] = scale / root.diagonal
        return Covariance(root.whitener * scale**0.5, diagonal)

    def _signed(self, factor: Floats) -> Floats:
        return factor if self.signs is None else factor * self.signs[:, None]

    def variances(self, layout: Layout) -> Floats:
        """Of the user's coefficients."""
        factor = self.factor if layout.centre is None else layout.to_user(self.factor)
        return np.vecdot(self._signed(factor).T, factor.T) + self.diagonal

    def matrix(self, layout: Layout) -> Floats:
        """Of the user's coefficients."""
        factor = layout.to_user(self.factor)
        matrix = self._signed(factor).T @ factor
        matrix[np.diag_indices_from(matrix)] += self.diagonal
        return matrix

    def between(self, combinations: Floats) -> Floats:
        """C V C' for rows C of combinations of the engine's coefficients."""
        factor = self.factor @ combinations.T
        return self._signed(factor).T @ factor + (combinations * self.diagonal) @ combinations.T

    def by_row(self, layout: Layout) -> "RowVariance":
        diagonal = layout.expand(self.diagonal) if self.diagonal.any() else None
        return RowVariance(layout.expand(self.factor), diagonal, self.signs)


@immutable
class RowVariance:
    """x'Vx for each row x of a block that a layout has viewed."""

    factor: Floats
    diagonal: Floats | None
    signs: Floats | None

    @staticmethod
    def of(root: Root, layout: Layout) -> "RowVariance":
        return Covariance.of(root).by_row(layout)

    def __call__(self, x: Matrix) -> Floats:
        variances = np.empty(x.rows)
        signs = np.ones(len(self.factor)) if self.signs is None else self.signs
        for rows in x.slices(len(self.factor)):
            whitened = x.take(rows).times(self.factor)
            variances[rows] = signs @ np.square(whitened, out=whitened)
        if self.diagonal is not None:
            last = x.coded[-1]
            variances += last.scaled(last.scaled(self.diagonal[-last.cells :][last.codes]))
        return variances
