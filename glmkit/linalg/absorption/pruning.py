"""The rows that their own level's intercept fits exactly, and which so tell nothing of slopes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats, Indices, Mask
from glmkit.linalg.absorption.factors import Absorbed

_SWEEPS = 4  # over all rows, before it pays to index the rows by level


class Pruned(NamedTuple):
    """The rows to drop, for one reason each."""

    singletons: Mask
    constant: Mask  # in a level whose responses all lie at one end of their range

    @property
    def kept(self) -> Mask:
        return ~(self.singletons | self.constant)


def prune(
    factors: Sequence[Absorbed], edges: Indices | None = None, singletons: bool = True
) -> Pruned:
    """Drop levels with one row or a constant edge, and those that this leaves so, in linear time.

    `edges` is -1 where a response is the least possible, 1 where it is the greatest, and else 0.
    """
    rows = len(factors[0].codes)
    pruned = Pruned(np.zeros(rows, dtype=bool), np.zeros(rows, dtype=bool))
    tallies = [_Tally(factor, edges, singletons) for factor in factors if factor.intercept]
    while any(len(tally.touched) for tally in tallies):
        for tally in tallies:
            dropped = tally.rows_of(tally.exhausted())
            dropped = dropped[~(pruned.singletons[dropped] | pruned.constant[dropped])]
            is_constant = tally.is_constant(tally.codes[dropped])
            pruned.constant[dropped], pruned.singletons[dropped] = is_constant, ~is_constant
            for other in tallies:
                other.remove(dropped)
    return pruned


class _Tally:
    """For each level of a factor, how many rows are left and the sum of their edges."""

    def __init__(self, factor: Absorbed, edges: Indices | None, singletons: bool) -> None:
        self.codes, self.edges, self.fewest = factor.codes, edges, 1 + singletons
        self.sizes = np.bincount(self.codes, minlength=factor.count)
        self.left = self.sizes.copy()
        self.sums: Floats = np.zeros(factor.count)
        if edges is not None:
            self.sums = np.bincount(self.codes, edges, factor.count)
        self.touched: Indices = np.arange(factor.count)
        self._sweeps = 0

    def is_constant(self, levels: Indices) -> Mask:
        return np.abs(self.sums[levels]) == self.left[levels]

    def exhausted(self) -> Indices:
        """The levels to drop, among those that have changed since the last call."""
        levels, self.touched = self.touched, self.touched[:0]
        left = self.left[levels]
        return np.unique(levels[(left > 0) & ((left < self.fewest) | self.is_constant(levels))])

    def rows_of(self, levels: Indices) -> Indices:
        if not len(levels):
            return levels
        self._sweeps += 1
        if self._sweeps < _SWEEPS:
            is_chosen = np.zeros(len(self.sizes), dtype=bool)
            is_chosen[levels] = True
            return np.flatnonzero(is_chosen.take(self.codes))
        if self._sweeps == _SWEEPS:
            self._order, self._ends = np.argsort(self.codes), np.cumsum(self.sizes)
        sizes = self.sizes[levels]
        shifts = np.repeat(self._ends[levels] - sizes.cumsum(), sizes)
        return self._order[shifts + np.arange(len(shifts))]

    def remove(self, rows: Indices) -> None:
        levels = self.codes[rows]
        np.subtract.at(self.left, levels, 1)
        if self.edges is not None:
            np.subtract.at(self.sums, levels, self.edges[rows].astype(float))
        self.touched = np.concatenate([self.touched, levels])
