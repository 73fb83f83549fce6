"""pandas objects read and made without its checks, which cost as much as a small fit.

This is the only code that uses pandas' private names.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas._libs.internals import BlockPlacement
from pandas.core.internals.blocks import NumpyBlock
from pandas.core.internals.managers import BlockManager, SingleBlockManager

from glmkit.arrays import Floats


def values_of(frame: pd.DataFrame, name: str) -> Any:
    """The frame's own array for a name that is not repeated, or None if it has no such column."""
    try:
        return frame._mgr.iget_values(frame.columns.get_loc(name))
    except KeyError:
        return None


def holds_arrow(frame: pd.DataFrame) -> bool:
    """Whether any column has an `ArrowDtype`."""
    return pd.ArrowDtype in [type(block.values.dtype) for block in frame._mgr.blocks]


def has_copy_on_write() -> bool:
    """Whether pandas keeps a shallow copy apart from later writes to the frame."""
    return not pd.__version__.startswith("2.") or pd.options.mode.copy_on_write is True


def copy_of(frame: pd.DataFrame, deep: bool) -> pd.DataFrame:
    """`frame.copy(deep)`."""
    if type(frame) is not pd.DataFrame or frame.attrs:
        return frame.copy(deep)
    blocks = tuple([block.copy(deep=deep) for block in frame._mgr.blocks])
    axes = [frame.columns.view(), frame.index.view()]
    manager = BlockManager(blocks, axes, verify_integrity=False)
    return pd.DataFrame._from_mgr(manager, axes)


def index_of(names: Sequence[str]) -> pd.Index:
    """`pd.Index(names, dtype=object)`."""
    return pd.Index._simple_new(np.array(names, dtype=object))


def series_of(values: Floats, index: pd.Index, name: Hashable = None) -> pd.Series:
    """A Series that takes over `values`. Renaming its index leaves `index` as it is."""
    block = NumpyBlock(values, BlockPlacement(slice(0, len(values))), 1)
    manager = SingleBlockManager(block, index.view())
    series = pd.Series._from_mgr(manager, manager.axes)
    object.__setattr__(series, "_name", name)
    return series
