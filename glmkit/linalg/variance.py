"""A covariance of the coefficients, kept as a factor so that it stays accurate and small."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Mask
from glmkit.immutable import immutable
from glmkit.linalg.averaged import squared_lengths
from glmkit.linalg.basis import Basis
from glmkit.linalg.layout import Layout, unchanged
from glmkit.linalg.loadings import Centring
from glmkit.linalg.matrix import Matrix, check_cross_products
from glmkit.linalg.rebased import RebasedRoot
from glmkit.linalg.root import Root


@immutable
class Covariance:
    """V = F' diag(signs) F + diag(diagonal), for the engine's coefficients.

    `diagonal` is zero but at the columns of one coded part. A variance that is smaller than the
    one under `floor` is only rounding error, and is given as NaN.

    With a `basis`, V is for that one's columns, and the engine's coefficients have T V T'. So ask
    for `plain()` before reading `factor` or `diagonal`.
    """

    factor: Floats  # any number of rows x the model's columns
    diagonal: Floats
    signs: Floats | None = None  # a multi-way cluster covariance need not be positive
    floor: "Covariance | None" = None
    basis: Basis | None = None  # never with signs or a floor

    @staticmethod
    def of(root: Root, scale: float = 1.0) -> "Covariance":
        """The inverse of the factorised matrix, times `scale`."""
        if isinstance(root, RebasedRoot):
            return replace(Covariance.of(root.inner, scale), basis=root.basis)
        root, diagonal = root.plain(), np.zeros(root.size)
        if len(root.lead):
            diagonal[root.lead] = scale / root.diagonal
        return Covariance(root.whitener * scale**0.5, diagonal)

    def itself(self) -> "Covariance":
        """For a caller that takes a function, since another covariance may be costly to find."""
        return self

    def plain(self) -> "Covariance":
        """With no basis, at the cost of a row of the factor for each level that it changes."""
        if self.basis is None:
            return self
        stays = unchanged(self.basis.matrix) & (self.basis.shares == 0)
        check_cross_products(len(stays), len(np.flatnonzero(self.diagonal[~stays])))
        return replace(self, basis=None).mapped(self.basis.to_model, stays)

    @property
    def row_signs(self) -> Floats:
        return np.ones(len(self.factor)) if self.signs is None else self.signs

    def _signed(self, factor: Floats) -> Floats:
        return factor if self.signs is None else factor * self.signs[:, None]

    def variances(self, centring: Centring) -> Floats:
        """Of the user's coefficients."""
        if basis := self.basis:
            factor = basis.to_model(self.factor).T
            variances = np.vecdot(factor, factor) + basis.variances(self.diagonal)
            if centring.centre is not None:  # which moves only the intercepts
                units = sparse.eye_array(len(variances), format="csr")
                rows = centring.centred_rows(units)
                moved = np.unique((rows - units).nonzero()[0])
                variances[moved] = self.along(rows[moved])
            return variances
        factor = self.factor if centring.centre is None else centring.to_user(self.factor)
        variances = np.vecdot(self._signed(factor).T, factor.T) + self.diagonal
        return _above(variances, self.floor.variances(centring)) if self.floor else variances

    def matrix(self, centring: Centring) -> Floats:
        """Of the user's coefficients."""
        if self.basis:
            return self.plain().matrix(centring)
        factor = centring.to_user(self.factor)
        matrix = self._signed(factor).T @ factor
        matrix[np.diag_indices_from(matrix)] += self.diagonal
        return matrix

    def along(self, rows: Floats | sparse.csr_array) -> Floats:
        """The variance of each row's combination of the engine's coefficients."""
        if basis := self.basis:
            factor, variances = basis.to_model(self.factor), basis.variances(self.diagonal, rows)
        else:
            factor, variances = self.factor, rows**2 @ self.diagonal
        factor, signs = np.ascontiguousarray(factor.T), self.row_signs
        step = 2**20 // max(len(signs), 1) + 1
        for start in range(0, len(variances), step):
            variances[start : start + step] += (rows[start : start + step] @ factor) ** 2 @ signs
        return _above(variances, self.floor.along(rows)) if self.floor else variances

    def combined(self, rows: sparse.csr_array) -> "Covariance":
        """The covariance of a few combinations of the engine's coefficients."""
        dense = rows.toarray()
        dense = np.array([*map(self.basis.to_new, dense)]) if self.basis else dense
        lead = np.flatnonzero(dense.any(axis=0) & (self.diagonal != 0))
        scaled = dense[:, lead] * np.sqrt(np.abs(self.diagonal[lead]))
        return Covariance(
            np.vstack([self.factor @ dense.T, scaled.T]),
            np.zeros(len(dense)),
            np.concatenate([self.row_signs, np.sign(self.diagonal[lead])]),
            self.floor.combined(rows) if self.floor else None,
        )

    def draws(self, count: int, random: np.random.Generator) -> Floats:
        """Rows of normal deviates that have this covariance, which must have no signs."""
        draws = random.standard_normal((count, len(self.factor))) @ self.factor
        lead = np.flatnonzero(self.diagonal)
        draws[:, lead] += random.standard_normal((count, len(lead))) * np.sqrt(self.diagonal[lead])
        return self.basis.to_model(draws) if self.basis else draws

    def leading(self, count: int) -> "Covariance":
        """Of the first so many coefficients. Any basis must leave the others as they are."""
        basis = self.basis and Basis.of(self.basis.matrix[:count, :count])
        floor = self.floor and self.floor.leading(count)
        return Covariance(self.factor[:, :count], self.diagonal[:count], self.signs, floor, basis)

    def plus(self, other: "Covariance") -> "Covariance":
        """The sum of two plain ones, with no floor."""
        signs = np.concatenate([self.row_signs, other.row_signs])
        factor = np.vstack([self.factor, other.factor])
        return Covariance(factor, self.diagonal + other.diagonal, signs)

    def mapped(self, transform: Callable[[Floats], Floats], stays: Mask) -> "Covariance":
        """The covariance of as many other coefficients, linear in these along the last axis.

        A coefficient that `stays` counts once in the new one at its place, and in no other.
        """
        if self.basis:
            return self.plain().mapped(transform, stays)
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
        if self.basis:
            mix = self.basis.to_stored(layout)
            lead = mix[layout.others :] @ sparse.diags_array(np.sqrt(self.diagonal))
            factor = (mix @ self.factor.T).T
            return RowVariance(factor, None, None, sparse.csr_array(lead), layout.nested)
        diagonal = layout.expand(self.diagonal) if self.diagonal.any() else None
        floor = self.floor.by_row(layout) if self.floor else None
        return RowVariance(layout.expand(self.factor), diagonal, self.signs, floor=floor)


def _above(variances: Floats, floors: Floats) -> Floats:
    return np.where(np.abs(variances) < floors, np.nan, variances)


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
            variances += last.squares_times(self.diagonal[-last.cells :])
        if self.sparse_factor is not None:
            lead = Matrix(x.dense[:0], x.coded[-self.nested :])
            variances += squared_lengths(lead, self.sparse_factor)
        return _above(variances, self.floor(x)) if self.floor else variances
