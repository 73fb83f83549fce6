"""Other columns for the same model, chosen so that a wide factor's block of X'WX is diagonal."""

from dataclasses import replace
from math import log
from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices, Mask
from glmkit.immutable import immutable
from glmkit.linalg.elimination import reciprocal
from glmkit.linalg.gram import Gram
from glmkit.linalg.layout import MANY_CELLS, Layout

_MOST_INFLATION = 1e4  # of a change of contrasts: half the digits that a factorisation may cost


@immutable
class Basis:
    """The columns X T, for T = `matrix` + outer(`common`, `shares`)."""

    matrix: sparse.csr_array
    common: Floats
    shares: Floats
    log_determinant: float = 0.0
    # Of the new columns, if they are a factor's indicators. Otherwise T is sparse.
    recoded: Layout | None = None

    @staticmethod
    def of(matrix: sparse.sparray, log_determinant: float = 0.0) -> "Basis":
        zeros = np.zeros(matrix.shape[0])
        return Basis(sparse.csr_array(matrix), zeros, zeros, log_determinant)

    def to_model(self, coefficients: Floats) -> Floats:
        """The model's coefficients from those of the new columns, along the last axis."""
        moved = (self.matrix @ coefficients.T).T
        if self.recoded:
            moved += np.multiply.outer(coefficients @ self.shares, self.common)
        return moved

    def from_model(self, coefficients: Floats) -> Floats:
        """The inverse of `to_model`, for one vector."""
        from scipy.sparse.linalg import spsolve

        solved, common = spsolve(self.matrix, np.column_stack([coefficients, self.common])).T
        return solved - common * (solved @ self.shares) / (1 + common @ self.shares)

    def to_new(self, sums: Floats) -> Floats:
        """Sums over the new columns from those over the model's, along the last axis."""
        return sums @ self.matrix + np.multiply.outer(sums @ self.common, self.shares)

    def involving(self, columns: Mask) -> Mask:
        """The new coefficients that move any of some of the model's."""
        return (columns @ abs(self.matrix) > 0) | ((self.shares != 0) & self.common[columns].any())

    def to_stored(self, layout: Layout) -> sparse.sparray:
        """The new columns in terms of the stored ones, as stored x new."""
        return self.recoded.to_sparse() if self.recoded else layout.to_sparse() @ self.matrix

    def variances(self, independent: Floats, rows: Floats | sparse.sparray | None = None) -> Floats:
        """Of the model's coefficients, or of each row's combination of them.

        The new coefficients are `independent`, with these variances.
        """
        matrix = self.matrix if rows is None else rows @ self.matrix
        common = self.common if rows is None else rows @ self.common
        shared = independent * self.shares
        overlap = 2 * (matrix @ shared) + common * (shared @ self.shares)
        return matrix**2 @ independent + common * overlap


def orthogonalised(gram: Gram, most_inflation: float) -> tuple[Gram, Basis]:
    """The tied lead columns made orthogonal, the finest part's first, and their new X'WX.

    A column's ties stay within one level of the coarsest factor, so all of this is sparse.
    One whose variance the others inflate by more than `most_inflation` joins the rest as it was.
    """
    block = gram.lead_block()
    change, is_weak = sparse.eye_array(len(gram.lead), format="csr"), gram.diagonal > 0
    for stage in range(gram.stages.max(initial=0), -1, -1):
        left = change.T @ block @ change
        is_pivot = (gram.stages == stage) & (left.diagonal() * most_inflation > gram.diagonal)
        scales = reciprocal(left.diagonal() * is_pivot)
        slopes = sparse.diags_array(scales) @ left @ sparse.diags_array(1.0 * (gram.stages < stage))
        change, is_weak = change - change @ slopes, is_weak & ~is_pivot
    change = change @ sparse.diags_array(1.0 * ~is_weak) + sparse.diags_array(1.0 * is_weak)
    block = sparse.csr_array(change.T @ block @ change)
    new = gram._replace(cross=change.T @ gram.cross, diagonal=block.diagonal())
    moves = sparse.coo_array(change - sparse.eye_array(len(gram.lead)))
    entries = moves.data, (gram.lead[moves.row], gram.lead[moves.col])
    matrix = sparse.eye_array(gram.size) + sparse.csr_array(entries, (gram.size, gram.size))
    return new.demoted(is_weak, block), Basis.of(matrix)


class Recoding(NamedTuple):
    """A wide factor that has other contrasts, treatment-coded."""

    columns: Indices
    layout: Layout
    basis: Basis


def recoding_of(layout: Layout) -> Recoding | None:
    """For a model with an intercept whose last part is one wide factor under contrasts."""
    if layout.mix is None or not layout.cells or layout.cells[-1] < MANY_CELLS:
        return None
    count, upper, lower = layout.cells[-1], layout.mix[: layout.others], layout.mix[layout.others :]
    columns = np.flatnonzero(np.diff(lower.indptr))
    is_whole = len(columns) == count - 1 and not upper[:, columns].nnz
    if not is_whole or layout.shapes[-1].is_scaled or (layout.picks[columns] >= 0).any():
        return None
    basis = _treatment_basis(sparse.csr_array(lower[:, columns]), columns, layout.size)
    cells, picks = np.arange(count - 1), layout.picks.copy()
    picks[columns] = layout.others + cells
    lower = sparse.csc_array((np.ones(count - 1), (cells, columns)), shape=lower.shape)
    treatment = replace(layout, picks=picks, mix=sparse.vstack([upper, lower], format="csc"))
    return Recoding(columns, treatment, replace(basis, recoded=treatment)) if basis else None


def _treatment_basis(contrasts: sparse.csr_array, columns: Indices, size: int) -> Basis | None:
    """The indicators of all levels but the last, in place of a factor's `columns`.

    Column 0 must be the intercept. None if the contrasts do not span the levels soundly.
    """
    count, places = contrasts.shape[0], np.append(0, columns)
    sums = sparse.vstack([sparse.eye_array(count - 1), -np.ones((1, count - 1))])
    if not (contrasts - sums).count_nonzero():
        # The mean of the levels' effects moves from each of them to the intercept.
        common, shares = np.zeros(size), np.zeros(size)
        common[columns], common[0], shares[columns] = -1, 1, 1 / count
        return Basis(sparse.eye_array(size, format="csr"), common, shares, -log(count))
    whole = np.column_stack([np.ones(count), contrasts.toarray()])
    sign, log_determinant = np.linalg.slogdet(whole)
    if not sign:
        return None
    inverse = np.linalg.inv(whole)
    if (np.vecdot(inverse, inverse) * np.vecdot(whole.T, whole.T)).max() > _MOST_INFLATION:
        return None
    others = np.ones(size)
    others[columns] = 0
    block = sparse.coo_array(inverse[:, :-1])
    entries = block.data, (places[block.row], columns[block.col])
    matrix = sparse.diags_array(others) + sparse.csr_array(entries, (size, size))
    return Basis.of(matrix, -log_determinant)
