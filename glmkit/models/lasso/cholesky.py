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
        is_active_yet = is_active[self._order]
        is_same = is_active_yet & (ridge == self._ridge)[self._order]
        is_new, self._ridge = is_active.copy(), ridge
        is_new[self._order] = False
        start, new = len(is_same), is_new.nonzero()[0]
        if np.count_nonzero(is_same) < start:
            start = int(is_same.argmin())
        moved = start + is_active_yet[start:].nonzero()[0]
        solution = np.zeros(len(target))
        if not self._redo(start, moved, new, coef):
            return solution * np.nan
        if len(self._order):
            half = self._divided(target[self._order], transposed=True)
            solution[self._order] = self._divided(half, transposed=False)
        return solution

    def _redo(self, start: int, moved: Indices, new: Indices, coef: Floats) -> bool:
        """After the first `start` columns come those from the places `moved`, and the `new`."""
        columns, self._order = np.concatenate([self._order[moved], new]), self._order[:start]
        if not len(columns):
            return True
        # The rows of the factor above `start` hold for a column wherever it goes.
        strip = np.empty((len(columns), start))
        strip[: len(moved)] = self._upper.T[moved, :start]
        if start and len(new):
            crossed = self.square.take(new, 0).take(self._order, 1)
            strip[len(moved) :] = self._divided(crossed.T, transposed=True).T
        damping = self._damping[columns]
        ranks = (-damping * coef[columns] ** 2).argsort()
        columns, strip, end = columns[ranks], strip.take(ranks, 0), start + len(columns)
        corner = self.square.take(columns, 0).take(columns, 1)
        corner.ravel()[:: len(columns) + 1] += damping[ranks] + self._ridge[columns]
        corner -= strip.dot(strip.T)
        corner, failure = lapack.dpotrf(corner.T, overwrite_a=True, clean=False)
        self._upper[:start, start:end], self._upper[start:end, start:end] = strip.T, corner
        if not failure:
            self._order = np.concatenate([self._order, columns])
        return not failure

    def _divided(self, values: Floats, transposed: bool) -> Floats:
        """LAPACK reads the factor in place, from the top of its leading columns."""
        upper = self._upper[:, : len(self._order)]
        return lapack.dtrtrs(upper, values, trans=transposed, overwrite_b=True)[0]
