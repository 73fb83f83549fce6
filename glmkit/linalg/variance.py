"""A covariance of the coefficients, kept as a factor so that it stays accurate and small."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Mask
from glmkit.immutable import cached, immutable
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import Matrix
from glmkit.linalg.rebased import RebasedRoot
from glmkit.linalg.root import Root


@immutable
class Covariance:
    """V = F' diag(signs) F + diag(diagonal), for the engine's coefficients.

    `diagonal` is zero but at the columns of one coded part. A variance that is smaller than the
    one under `floor` is only rounding error, and is given as NaN.
    """

    factor: Floats  # any number of rows x the model's columns
    diagonal: Floats
    signs: Floats | None = None  # a multi-way cluster covariance need not be positive
    floor: "Covariance | None" = None

    @staticmethod
    def of(root: Root, scale: float = 1.0) -> "Covariance":
        """The inverse of the factorised matrix, times `scale`."""
        if isinstance(root, RebasedRoot):
            return _RebasedCovariance(root, scale)
        diagonal = np.zeros(root.size)
        if len(root.lead):
            diagonal[root.lead] = scale / root.diagonal
        return Covariance(root.whitener * scale**0.5, diagonal)

    def itself(self) -> "Covariance":
        """For a caller that takes a function, since another covariance may be costly to find."""
        return self

    @property
    def row_signs(self) -> Floats:
        return np.ones(len(self.factor)) if self.signs is None else self.signs

    def _signed(self, factor: Floats) -> Floats:
        return factor if self.signs is None else factor * self.signs[:, None]

    def variances(self, layout: Layout) -> Floats:
        """Of the user's coefficients."""
        factor = self.factor if layout.centre is None else layout.to_user(self.factor)
        variances = np.vecdot(self._signed(factor).T, factor.T) + self.diagonal
        return _above(variances, self.floor.variances(layout)) if self.floor else variances

    def matrix(self, layout: Layout) -> Floats:
        """Of the user's coefficients."""
        factor = layout.to_user(self.factor)
        matrix = self._signed(factor).T @ factor
        matrix[np.diag_indices_from(matrix)] += self.diagonal
        return matrix

    def along(self, rows: Floats | sparse.csr_array) -> Floats:
        """The variance of each row's combination of the engine's coefficients."""
        factor, signs = np.ascontiguousarray(self.factor.T), self.row_signs
        variances, step = rows**2 @ self.diagonal, 2**20 // max(len(signs), 1) + 1
        for start in range(0, len(variances), step):
            variances[start : start + step] += (rows[start : start + step] @ factor) ** 2 @ signs
        return _above(variances, self.floor.along(rows)) if self.floor else variances

    def plus(self, other: "Covariance") -> "Covariance":
        """The sum of the two, with no floor."""
        signs = np.concatenate([self.row_signs, other.row_signs])
        factor = np.vstack([self.factor, other.factor])
        return Covariance(factor, self.diagonal + other.diagonal, signs)

    def mapped(self, transform: Callable[[Floats], Floats], stays: Mask) -> "Covariance":
        """The covariance of as many other coefficients, linear in these along the last axis.

        A coefficient that `stays` counts once in the new one at its place, and in no other.
        """
        moved = np.flatnonzero(~stays & (self.diagonal != 0))
        rows = np.zeros((len(moved), len(self.diagonal)))
        rows[np.arange(len(moved)), moved] = np.sqrt(np.abs(self.diagonal[moved]))
        return Covariance(
            transform(np.vstack([self.factor, rows])),
            self.diagonal * stays,
            np.concatenate([self.row_signs, np.sign(self.diagonal[moved])]),
            self.floor.mapped(transform, stays) if self.floor else None,
        )

    def by_row(self, layout: Layout) -> "RowVariance":
        diagonal = layout.expand(self.diagonal) if self.diagonal.any() else None
        floor = self.floor.by_row(layout) if self.floor else None
        return RowVariance(layout.expand(self.factor), diagonal, self.signs, floor=floor)


def _above(variances: Floats, floors: Floats) -> Floats:
    return np.where(np.abs(variances) < floors, np.nan, variances)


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
            variances[0] = Covariance.of(self._root.inner).along(intercept[None]).item()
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
    floor: "RowVariance | None" = None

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
        return _above(variances, self.floor(x)) if self.floor else variances
