"""Sums over rows, for all of them together or within groups, gathered into one line of numbers."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.linalg.cluster_sums import ClusterSums
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import Matrix


class Groups(NamedTuple):
    """Each row's group. None is empty."""

    codes: Indices
    size: int


class Tally:
    """For one run of rows. A place of -1 is no place: what goes there is dropped."""

    def __init__(self, width: int) -> None:
        self._line = np.zeros(width + 1)

    def add(self, places: Indices, values: Floats) -> None:
        """The sums of (places, rows) values."""
        self._line[places] += values.sum(axis=1)

    def add_columns(self, places: Indices, layout: Layout, x: Matrix, factors: Floats) -> None:
        """The sums of a stored block's model columns, with each row times its factor."""
        self._line[places] += layout.sums(x, factors)

    def merge(self, other: "Tally") -> "Tally":
        self._line += other._line
        return self

    def lines(self) -> sparse.csr_array:
        return sparse.csr_array(self._line[None, :-1])


class GroupTally:
    """As `Tally`, with a line for each group. Only the entries that some row touches are held."""

    def __init__(self, width: int, groups: Groups) -> None:
        self._codes, self._shape = groups.codes, (groups.size, width)
        self._entries: list[tuple[Floats, Indices, Indices]] = []

    def add(self, places: Indices, values: Floats) -> None:
        sums = ClusterSums.of(self._codes, Matrix(values), np.ones(len(self._codes)))
        self._keep(sums.keys, places, sums.dense)

    def add_columns(self, places: Indices, layout: Layout, x: Matrix, factors: Floats) -> None:
        keys, dense, coded = ClusterSums.of(self._codes, layout.view(x), factors)
        sums = sparse.hstack([sparse.csr_array(dense), coded], format="csr") @ layout.to_sparse()
        self._keep(keys, places, sums)
        if layout.centre is not None:
            centred = np.flatnonzero(layout.centre)
            self.add(places[centred], np.outer(layout.centre[centred], factors))

    def _keep(self, keys: Indices, places: Indices, sums: Floats | sparse.csr_array) -> None:
        found = sparse.coo_array(sums)
        kept = places[found.col] >= 0
        self._entries.append((found.data[kept], keys[found.row[kept]], places[found.col[kept]]))

    def merge(self, other: "GroupTally") -> "GroupTally":
        self._entries += other._entries
        return self

    def lines(self) -> sparse.csr_array:
        values, groups, places = map(np.concatenate, zip(*self._entries, strict=True))
        return sparse.csr_array((values, (groups, places)), self._shape)


AnyTally = Tally | GroupTally


def tally(width: int, groups: Groups | None, rows: slice) -> AnyTally:
    """An empty one, for some of the rows."""
    return GroupTally(width, groups._replace(codes=groups.codes[rows])) if groups else Tally(width)
