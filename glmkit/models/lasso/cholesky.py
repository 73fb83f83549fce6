"""Solves on a set of columns that changes a little at a time."""

import numpy as np
from scipy.linalg import lapack

from glmkit.arrays import NO_INDICES, Floats, Indices, Mask

_DAMPING = 1e-13  # of the diagonal: outweighs rounding, and shortens steps without moving their end


class ActiveCholesky:
    """The factor of a matrix's active columns. It is redone from the first that has changed."""

    def __init__(self, square: Floats, squares: Floats) -> None:
        """`squares` is the diagonal from which the matrix has its rounding errors."""
        self.square, self._damping = square, _DAMPING * squares
        self._order, self._ridge = NO_INDICES, np.zeros(len(square))
        self._upper = np.empty(square.shape, order="F")

    def solve(self, is_active: Mask, ridge: Floats, target: Floats, coef: Floats) -> Floats:
        """Zero where not active, and NaN if the matrix with its ridge is not positive definite.

        Columns with a small `coef` are the likeliest to leave, so they go last.
        """
        solution, is_same = np.zeros(len(target)), (is_active & (ridge == self._ridge))[self._order]
        self._order = self._order[: len(is_same) if is_same.all() else is_same.argmin()]
        is_wanted, self._ridge = is_active.copy(), ridge
        is_wanted[self._order] = False
        wanted = is_wanted.nonzero()[0]
        shares = coef[wanted] ** 2 * self._damping[wanted]
        if len(wanted) and not self._append(wanted[(-shares).argsort()]):
            return solution * np.nan
        if len(self._order):
            half = self._divided(target[self._order], transposed=True)
            solution[self._order] = self._divided(half, transposed=False)
        return solution

    def _append(self, columns: Indices) -> bool:
        start, rows = len(self._order), self.square.take(columns, 0)
        corner, place = rows.take(columns, 1), slice(start, start + len(columns))
        corner.flat[:: len(columns) + 1] += self._damping[columns] + self._ridge[columns]
        if start:
            strip = self._divided(rows.take(self._order, 1).T, transposed=True)
            self._upper[:start, place] = strip
            corner -= strip.T.dot(strip)
        self._upper[place, place], failure = lapack.dpotrf(corner.T, overwrite_a=True, clean=False)
        if not failure:
            self._order = np.concatenate([self._order, columns])
        return not failure

    def _divided(self, values: Floats, transposed: bool) -> Floats:
        """LAPACK reads the factor in place, from the top of its leading columns."""
        upper = self._upper[:, : len(self._order)]
        return lapack.dtrtrs(upper, values, trans=transposed, overwrite_b=True)[0]
