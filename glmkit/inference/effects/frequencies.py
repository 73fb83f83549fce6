"""Averaging over a reference grid with the weights that its cells have in the data."""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np
import pandas as pd
from scipy import sparse

from glmkit.arrays import Floats, Indices

# Columns beside the variables', whose names never have a NUL. `_ALL` is one group of all rows.
_SHARE, _CELL, _FOCAL, _ALL = "\0share", "\0cell", "\0focal", "\0all"


class Frequencies:
    """The share of each combination of the factors, within each combination of some of them."""

    def __init__(
        self, places: Mapping[str, Indices], weights: Floats, within: Sequence[str]
    ) -> None:
        """`places` has each row's place on each factor's axis, or -1 if it is off the grid."""
        rows = pd.DataFrame(places)
        rows = rows.assign(**{_ALL: 0, _SHARE: weights})[(rows >= 0).all(axis=1)]
        self._within = [_ALL, *within]
        self._table = rows.groupby([_ALL, *places], as_index=False, sort=False).sum()
        self._table[_SHARE] /= self._table.groupby(self._within)[_SHARE].transform("sum")

    def shares(
        self, cells: Mapping[str, Indices], focal: Mapping[str, Indices], sizes: Mapping[str, int]
    ) -> sparse.csr_array:
        """The matrix that averages some cells, whose axes have these sizes, into focal cells.

        A covariate at the user's own values has no frequencies, so those count alike.
        """
        counted = [name for name in cells if name not in focal and name in self._table]
        matched = [name for name in cells if name in focal] + counted
        table = self._table.groupby(self._within + counted, as_index=False)[[_SHARE]].sum()
        rows, columns = _numbered(focal, _FOCAL), _numbered(cells, _CELL)
        pairs = rows.merge(table, on=self._within).merge(columns, on=[_ALL, *matched])
        shares = pairs[_SHARE] / prod(sizes[name] for name in cells if name not in matched)
        return sparse.csr_array((shares, (pairs[_FOCAL], pairs[_CELL])), (len(rows), len(columns)))


def _numbered(cells: Mapping[str, Indices], column: str) -> pd.DataFrame:
    count = max(map(len, cells.values()), default=1)
    return pd.DataFrame({**cells, _ALL: 0, column: np.arange(count)})
