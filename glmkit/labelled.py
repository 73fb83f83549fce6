"""pandas objects read and made without its checks, which cost as much as a small fit.

This is the only code that uses pandas' private names.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.core.internals.managers import SingleBlockManager

from glmkit.arrays import Floats


def values_at(frame: pd.DataFrame, position: int) -> Any:
    """The array behind one column. It is the frame's own memory."""
    return frame._get_column_array(position)


def index_of(names: Sequence[str]) -> pd.Index:
    """`pd.Index(names, dtype=object)`."""
    return pd.Index._simple_new(np.array(names, dtype=object))


def series_of(values: Floats, index: pd.Index, name: Hashable = None) -> pd.Series:
    """A Series that takes over `values`. Renaming its index leaves `index` as it is."""
    manager = SingleBlockManager.from_array(values, index.view())
    series = pd.Series._from_mgr(manager, manager.axes)
    object.__setattr__(series, "_name", name)
    return series
