"""A covariance of the coefficients, kept as a factor so that it stays accurate and small."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices, Mask
from glmkit.immutable import immutable
from glmkit.linalg.averaged import squared_lengths
from glmkit.linalg.basis import Basis
from glmkit.linalg.layout import Layout, unchanged
from glmkit.linalg.loadings import Centring
from glmkit.linalg.matrix import Matrix, check_cross_products
from glmkit.linalg.root import Root


@immutable
class Covariance:
    """V = F' diag(signs) F + T diag(diagonal) T', for the engine's coefficients.

    T is the `basis`, which gives each level of a wide factor a small block. Without one,
    `diagonal` is zero but at the columns of one coded part. A variance that is smaller than the
    one under `floor` is only rounding error, and is given as NaN.
    """

    factor: Floats  # any number of rows x the model's columns
    diagonal: Floats
    signs: Floats | None = None  # a multi-way cluster covariance need not be positive
    floor: "Covariance | None" = None
    basis: Basis | None = None

    @staticmethod
    def of(root: Root, scale: float = 1.0) -> "Covariance":
        """The inverse of the factorised matrix, times `scale`."""
        factor = root.whitener if scale == 1 else root.whitener * scale**0.5
        return Covariance(factor, root.lead_variances * scale, basis=root.basis)

    def itself(self) -> "Covariance":
        """For a caller that takes a function, since another covariance may be costly to find."""
        return self

    def plain(self) -> "Covariance":
        """With no basis, at the cost of a row of the factor for each level that it changes."""
        if self.basis is None:
            return self
        stays = unchanged(self.basis.matrix) & (self.basis.shares == 0)
        return replace(self.written_out(~stays), basis=None)

    def written_out(self, columns: Mask) -> "Covariance":
        """The same, with the diagonal at some columns as rows of the factor."""
        moved = np.flatnonzero(columns & (self.diagonal != 0))
        check_cross_products(len(columns), len(moved))
        rows = np.zeros((len(moved), len(columns)))
        rows[np.arange(len(moved)), moved] = np.sqrt(np.abs(self.diagonal[moved]))
        factor = np.vstack([self.factor, self.basis.to_model(rows) if self.basis else rows])
        signs = np.concatenate([self.row_signs, np.sign(self.diagonal[moved])])
        return replace(self, factor=factor, diagonal=self.diagonal * ~columns, signs=signs)

    @property
    def row_signs(self) -> Floats:
        return np.ones(len(self.factor)) if self.signs is None else self.signs

    def _signed(self, factor: Floats) -> Floats:
        return factor if self.signs is None else factor * self.signs[:, None]

    def variances(self, centring: Centring) -> Floats:
        """Of the user's coefficients."""
        factor = self.factor if centring.centre is None else centring.to_user(self.factor)
        variances = np.vecdot(self._signed(factor).T, factor.T)
        variances += self.basis.variances(self.diagonal) if self.basis else self.diagonal
        return _above(variances, self.floor.variances(centring)) if self.floor else variances

    def matrix(self, centring: Centring) -> Floats:
        """Of the user's coefficients."""
        found = self.with_sparse_basis()
        factor = centring.to_user(found.factor)
        matrix = found._signed(factor).T @ factor
        if found.basis is None:
            matrix[np.diag_indices_from(matrix)] += found.diagonal
        else:
            blocks = sparse.coo_array(found.blocks())
            matrix[blocks.coords] += blocks.data
        return matrix

    def with_sparse_basis(self) -> "Covariance":
        """With all that a change of contrasts spreads over the levels in the factor."""
        if not (basis := self.basis) or not basis.recoded:
            return self
        if not basis.shares.any():
            return self.plain()
        # What sum contrasts add to the diagonal is uc' + cu', a difference of two squares.
        common, other = basis.common, self.diagonal * basis.shares
        other += common * (other @ basis.shares) / 2
        size = np.sqrt(np.linalg.norm(other) / np.linalg.norm(common)) or 1.0
        rows = [(size * common + sign * other / size) / np.sqrt(2) for sign in (1, -1)]
        signs = np.append(self.row_signs, [1, -1])
        return Covariance(np.vstack([self.factor, *rows]), self.diagonal, signs, self.floor)

    def blocks(self) -> sparse.csr_array:
        """T diag(diagonal) T', for a sparse basis."""
        diagonal = sparse.diags_array(self.diagonal, format="csr")
        return self.basis.matrix @ diagonal @ self.basis.matrix.T if self.basis else diagonal

    def along(self, rows: Floats | sparse.csr_array) -> Floats:
        """The variance of each row's combination of the engine's coefficients."""
        basis, diagonal = self.basis, self.diagonal
        variances = basis.variances(diagonal, rows) if basis else rows**2 @ diagonal
        factor, signs = np.ascontiguousarray(self.factor.T), self.row_signs
        step = 2**20 // max(len(signs), 1) + 1
        for start in range(0, len(variances), step):
            variances[start : start + step] += (rows[start : start + step] @ factor) ** 2 @ signs
        return _above(variances, self.floor.along(rows)) if self.floor else variances

    def combined(self, rows: sparse.csr_array) -> "Covariance":
        """The covariance of a few combinations of the engine's coefficients."""
        dense = rows.toarray()
        new = self.basis.to_new(dense) if self.basis else dense
        lead = np.flatnonzero(new.any(axis=0) & (self.diagonal != 0))
        scaled = new[:, lead] * np.sqrt(np.abs(self.diagonal[lead]))
        return Covariance(
            np.vstack([self.factor @ dense.T, scaled.T]),
            np.zeros(len(dense)),
            np.concatenate([self.row_signs, np.sign(self.diagonal[lead])]),
            self.floor.combined(rows) if self.floor else None,
        )

    def draws(self, count: int, random: np.random.Generator) -> Floats:
        """Rows of normal deviates that have this covariance, which must have no signs."""
        draws = random.standard_normal((count, len(self.factor))) @ self.factor
        lead, own = np.flatnonzero(self.diagonal), np.zeros(draws.shape)
        own[:, lead] = random.standard_normal((count, len(lead))) * np.sqrt(self.diagonal[lead])
        draws += self.basis.to_model(own) if self.basis else own
        return draws

    def leading(self, count: int) -> "Covariance":
        """Of the first so many coefficients. Any basis must leave the others as they are."""
        basis = self.basis and Basis.of(self.basis.matrix[:count, :count])
        floor = self.floor and self.floor.leading(count)
        return Covariance(self.factor[:, :count], self.diagonal[:count], self.signs, floor, basis)

    def only(self, columns: range | Indices) -> "Covariance":
        """As if all the other coefficients were known."""
        basis, kept = self.basis, np.isin(np.arange(len(self.diagonal)), columns)
        if basis and not basis.recoded:
            basis = Basis.of(sparse.diags_array(1.0 * kept) @ basis.matrix)
            return Covariance(self.factor * kept, self.diagonal, self.signs, basis=basis)
        found = self.plain() if self.diagonal[kept].any() else self
        return Covariance(found.factor * kept, found.diagonal * kept, found.signs)

    def mapped(self, transform: Callable[[Floats], Floats], stays: Mask) -> "Covariance":
        """The covariance of as many other coefficients, linear in these along the last axis.

        A coefficient that `stays` counts once in the new one at its place, and in no other.
        """
        found = self.written_out(self.basis.involving(~stays) if self.basis else ~stays)
        floor = self.floor and self.floor.mapped(transform, stays)
        return replace(found, factor=transform(found.factor), floor=floor)

    def by_row(self, layout: Layout) -> "RowVariance":
        factor = layout.expand(self.factor)
        floor = self.floor.by_row(layout) if self.floor else None
        if self.basis:
            lead = sparse.csr_array(self.basis.to_stored(layout)[layout.others :])
            return RowVariance(factor, self.diagonal, self.signs, lead, layout.nested, floor)
        diagonal = layout.expand(self.diagonal) if layout.cells and self.diagonal.any() else None
        return RowVariance(factor, diagonal, self.signs, floor=floor)


def _above(variances: Floats, floors: Floats) -> Floats:
    return np.where(np.abs(variances) < floors, np.nan, variances)


@immutable
class RowVariance:
    """x'Vx for each row x of a block that a layout has viewed."""

    factor: Floats
    diagonal: Floats | None
    signs: Floats | None
    basis: sparse.csr_array | None = None  # the last `nested` parts' cells x the diagonal's places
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
        if self.diagonal is not None and self.basis is not None:
            lead = Matrix(x.dense[:0], x.coded[-self.nested :])
            variances += squared_lengths(lead, self.basis, self.diagonal)
        elif self.diagonal is not None:
            last = x.coded[-1]
            variances += last.squares_times(self.diagonal[-last.cells :])
        return _above(variances, self.floor(x)) if self.floor else variances
