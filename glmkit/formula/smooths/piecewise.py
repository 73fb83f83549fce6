"""Functions of one variable that are polynomials between breaks, as every such spline is."""

from dataclasses import replace
from itertools import accumulate

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.immutable import cached, immutable

_CELLS_PER_BREAK = 32
_FEW_ROWS = 4000  # for which a table of cells would not repay its making


@immutable
class Piecewise:
    """A row costs the same however many breaks there are."""

    breaks: Floats  # ascending. There is a piece before the first, and one after each
    origins: Floats  # each piece is in powers of the distance from its own
    coefficients: Floats  # (pieces, powers from 0, functions)
    is_cyclic: bool = False  # with the period from the first break to the last

    variables = 1

    @staticmethod
    def straight_beyond(breaks: Floats, coefficients: Floats) -> "Piecewise":
        """From the expansions at each break, of which the last needs only a value and a slope."""
        coefficients = np.concatenate([coefficients[:1], coefficients])
        coefficients[[0, -1], 2:] = 0
        return Piecewise(breaks, np.append(breaks[0], breaks), coefficients)

    @property
    def size(self) -> int:
        return self.coefficients.shape[-1]

    def mixed(self, mixture: Floats) -> "Piecewise":
        """The functions that have the mixture's columns as their coefficients."""
        flat = self.coefficients.reshape(-1, self.size) @ mixture
        return replace(self, coefficients=flat.reshape(len(self.origins), -1, flat.shape[1]))

    def __call__(self, points: Floats) -> Floats:
        """As (functions, rows), from (1, rows)."""
        return (self._powers(points[0]) @ self.coefficients.reshape(-1, self.size)).T

    def totals(self, points: Floats) -> Floats:
        """Each function's sum over the rows."""
        (pieces, distances), (count, order, _) = self._located(points[0]), self.coefficients.shape
        powers = accumulate([distances] * (order - 1), np.multiply)
        sums = [np.bincount(pieces, power, count) for power in (None, *powers)]
        return np.einsum("kp,pkf->f", sums, self.coefficients)

    def _located(self, x: Floats) -> tuple[Indices, Floats]:
        """Each value's piece, and its distance from that piece's origin."""
        if self.is_cyclic:
            x = self.breaks[0] + (x - self.breaks[0]) % (self.breaks[-1] - self.breaks[0])
        pieces = self._pieces(x)
        return pieces, x - self.origins.take(pieces)

    def _powers(self, x: Floats) -> sparse.csr_array:
        """As (rows, pieces x powers), with each row's entries in its own piece."""
        (pieces, distances), (count, order, _) = self._located(x), self.coefficients.shape
        places = np.arange(count * order, dtype=np.int32).reshape(count, order).take(pieces, axis=0)
        powers = np.ones((len(x), order))
        for power in range(1, order):
            np.multiply(powers[:, power - 1], distances, out=powers[:, power])
        starts = np.arange(0, powers.size + 1, order, dtype=np.int32)
        return sparse.csr_array((powers.ravel(), places.ravel(), starts), (len(x), count * order))

    def _pieces(self, x: Floats) -> Indices:
        if len(x) <= _FEW_ROWS:
            return np.searchsorted(self.breaks, x, side="right")
        pieces = self._piece_of_cell.take(self._cells(x))
        unsure = np.flatnonzero(pieces < 0)
        pieces[unsure] = np.searchsorted(self.breaks, x[unsure], side="right")
        return pieces

    def _cells(self, x: Floats) -> Indices:
        """Places on an even grid over the breaks. A missing value gets the first."""
        low, high = self.breaks[[0, -1]]
        last = _CELLS_PER_BREAK * len(self.breaks)
        return np.fmin(np.fmax((x - low) * (last / (high - low)) + 1, 0), last + 2).astype(np.intp)

    @cached
    def _piece_of_cell(self) -> Indices:
        """It is -1 for a cell with a break in it, whose rows alone need a search."""
        size = _CELLS_PER_BREAK * len(self.breaks) + 3
        counts = np.bincount(self._cells(self.breaks), minlength=size)
        return np.where(counts, -1, counts.cumsum())
