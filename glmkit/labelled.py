"""Results as pandas objects, by its quickest calls: the others cost as much as a small fit."""

from collections.abc import Hashable, Sequence
from functools import lru_cache

import pandas as pd

from glmkit.arrays import Floats


def has_copy_on_write() -> bool:
    """Whether pandas keeps a view apart from later writes to what it views."""
    return not pd.__version__.startswith("2.") or pd.options.mode.copy_on_write is True


def index_of(names: Sequence[str]) -> pd.Index:
    """An index of objects, which the caller may rename."""
    index = _index(tuple(names))
    return index.view() if has_copy_on_write() else index.copy(deep=True)


# A loop of small fits asks for the same names each time.
@lru_cache(maxsize=4)
def _index(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names, dtype=object)


def level_index(levels: Sequence[Hashable]) -> pd.Index:
    """A factor's levels, as integers if they are all whole numbers."""
    labels = pd.Index(levels)
    is_whole = labels.dtype.kind == "f" and all(x % 1 == 0 and abs(x) < 2**53 for x in labels)
    return labels.astype("int64") if is_whole else labels


def series_of(values: Floats, index: pd.Index, name: Hashable = None) -> pd.Series:
    """A Series that takes over `values`. Renaming its index leaves `index` as it is."""
    return pd.Series(values, index.view(), name=name, copy=False)
