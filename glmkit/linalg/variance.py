"""A covariance of the coefficients, kept as a factor so that it stays accurate and small."""

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats
from glmkit.immutable import cached, immutable
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import Matrix
from glmkit.linalg.rebased import RebasedRoot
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
        if isinstance(root, RebasedRoot):
            return _RebasedCovariance(root, scale)
        diagonal = np.zeros(root.size)
        if len(root.lead):
            diagonal[root.lead] = scale / root.diagonal
        return Covariance(root.whitener * scale**0.5, diagonal)

    def _signed(self, factor: Floats) -> Floats:
        return factor if self.signs is None else factor * self.signs[:, None]

    def variances(self, layout: Layout) -> Floats:
        """Of the user's coefficients."""
        factor = self.factor if layout.centre is None else layout.to_user(self.factor)
        variances = np.vecdot(self._signed(factor).T, factor.T) + self.diagonal
        if self.signs is not None:
            # The robust variance of a cell that is fitted exactly is zero, and may round to less.
            rounding = 1e-10 * np.vecdot(factor.T, factor.T)
            variances[(variances < 0) & (variances > -rounding)] = 0
        return variances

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


class _RebasedCovariance(Covariance):
    """Gives variances from the cheap root, and has a factor only if that is asked for."""

    def __init__(self, root: RebasedRoot, scale: float) -> None:
        self._root, self._scale = root, scale

    @cached
    def _plain(self) -> Covariance:
        return Covariance.of(self._root.plain, self._scale)

    factor = property(lambda self: self._plain.factor)
    diagonal = property(lambda self: self._plain.diagonal)

    def variances(self, layout: Layout) -> Floats:
        variances = self._root.variances
        if layout.centre is not None:
            intercept = self._root.basis.to_new(np.append(1, -layout.centre[1:]))
            variances[0] = Covariance.of(self._root.inner).between(intercept[None]).item()
        return self._scale * variances

    def by_row(self, layout: Layout) -> "RowVariance":
        assert layout.width == self._root.mix.shape[0]  # the layout that the root was made in
        inner, mix = Covariance.of(self._root.inner, self._scale), self._root.mix
        lead = mix[layout.others :] @ sparse.diags_array(np.sqrt(inner.diagonal))
        return RowVariance(
            (mix @ inner.factor.T).T, None, None, sparse.csr_array(lead), layout.nested
        )


@immutable
class RowVariance:
    """x'Vx for each row x of a block that a layout has viewed."""

    factor: Floats
    diagonal: Floats | None
    signs: Floats | None
    sparse_factor: sparse.csr_array | None = None  # transposed, for the last `nested` coded parts
    nested: int = 1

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
        if self.sparse_factor is not None:
            lead = Matrix(x.dense[:0], x.coded[-self.nested :]).to_sparse()
            variances += (lead @ self.sparse_factor).power(2).sum(axis=1)
        return variances
