"""An evenly spaced sample of streamed rows, of bounded size, from which to guess a start."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmkit.formula.frames import Data
from glmkit.formula.values import Factor, Numeric, Value
from glmkit.formula.variables import recoded
from glmkit.sources.source import SAMPLE_SHARE

MAX_SAMPLE_CELLS = 4_000_000


class Sample(NamedTuple):
    """Every `gap`-th row of some batches. It is copied out, since a view keeps a batch alive."""

    columns: dict[str, Value]
    rows: int
    gap: int

    @staticmethod
    def of(data: Data, names: Sequence[str]) -> "Sample":
        whole = Sample({name: data.read(name) for name in names}, data.rows or 0, 1)
        return whole._thinned_to(SAMPLE_SHARE)

    def _thinned_to(self, gap: int) -> "Sample":
        if gap == self.gap:
            return self
        rows = np.arange(0, self.rows, gap // self.gap)
        columns = {name: rows_of(value, rows) for name, value in self.columns.items()}
        return Sample(columns, len(rows), gap)

    def merge(self, other: "Sample") -> "Sample":
        # A column with no value in a batch has no type there. A guess can do without that batch.
        if any(type(v) is not type(other.columns[name]) for name, v in self.columns.items()):
            return max(self, other, key=lambda sample: sample.rows)
        gap = max(self.gap, other.gap)
        first, second = self._thinned_to(gap), other._thinned_to(gap)
        columns = {name: _joined(v, second.columns[name]) for name, v in first.columns.items()}
        merged = Sample(columns, first.rows + second.rows, gap)
        is_full = merged.rows * len(columns) > MAX_SAMPLE_CELLS
        return merged._thinned_to(2 * gap) if is_full else merged

    def data(self) -> Data:
        data = Data(self.columns)
        data.rows = self.rows
        return data


def rows_of(value: Value, rows: np.ndarray) -> Value:
    """Some rows of a column or a matrix."""
    if isinstance(value, Factor):
        return replace(value, codes=value.codes[rows])
    data, exact = value.data[rows], value.exact
    if exact is not None:
        exact = exact[np.isin(exact.astype(float), data)]
    return replace(value, data=data, exact=exact)


def _joined(first: Value, second: Value) -> Value:
    if isinstance(first, Factor) and isinstance(second, Factor):
        levels = tuple(dict.fromkeys(first.levels + second.levels))
        codes = [recoded(factor, levels, "", None).codes for factor in (first, second)]
        return replace(first, codes=np.concatenate(codes), levels=levels)
    assert isinstance(first, Numeric) and isinstance(second, Numeric)
    longs = [value.exact.astype(object) for value in (first, second) if value.exact is not None]
    exact = pd.unique(np.concatenate(longs)) if longs else None
    return replace(first, data=np.concatenate([first.data, second.data]), exact=exact)
