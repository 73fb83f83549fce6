"""Noticing that the caller has written to a column which a fit holds but has not read."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from itertools import islice
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glmkit.formula.columns import library_of
from glmkit.formula.pandas_columns import values_of

Getter = Callable[[str], Any]

_CHEAP_CELLS = 100_000  # so many are copied or summed in less time than a small fit takes
_SAMPLED_ROWS, _MOST_COLUMNS = 500, 50
_WIDTH = 1021  # odd, so that flipping every sign changes a row's sum


class Seals:
    """Checksums of the unread columns that are still in the caller's memory."""

    def __init__(self) -> None:
        self._sums: dict[str, tuple[int, int | None]] = {}

    def add(self, name: str, column: Any, step: int = 1) -> None:
        self._sums[name] = step, checksum(column, step)

    def add_columns(
        self, names: Iterable[str], column: Getter, rows: int, is_sampled: bool
    ) -> None:
        """A frame that copies on write changes only through an array that it was made from.

        That is rare, so a large one is checked on evenly spaced rows of its first columns.
        """
        names = list(islice(names, _MOST_COLUMNS if is_sampled else None))
        is_whole = not is_sampled or len(names) * rows <= _CHEAP_CELLS
        for name in names:
            self.add(name, column(name), 1 if is_whole else rows // _SAMPLED_ROWS + 1)

    def is_broken(self, name: str, column: Getter) -> bool:
        if name not in self._sums:
            return False
        step, before = self._sums[name]
        return checksum(column(name), step) != before

    def only_broken(self, column: Getter) -> "Seals":
        """For a pickle, whose columns are private but must stay refused if they have changed."""
        seals = Seals()
        seals._sums = {name: (1, None) for name in self._sums if self.is_broken(name, column)}
        return seals


def is_cheap_to_copy(frame: pd.DataFrame) -> bool:
    """pandas does not copy what Arrow holds, though that may be a NumPy array's memory."""
    is_small = len(frame.columns) * len(frame.index) <= _CHEAP_CELLS
    return is_small and pd.ArrowDtype not in map(type, frame.dtypes.values)


def private_copy(entry: Any) -> tuple[Any, bool]:
    """A mapping's entry, copied if that is cheap; and whether it is now safe from the caller."""
    if callable(entry):
        return entry, True
    if isinstance(entry, list):
        is_nested = bool(entry) and isinstance(entry[0], list | np.ndarray)
        return deepcopy(entry) if is_nested else entry.copy(), True
    if isinstance(entry, pd.DataFrame):
        return entry.copy(deep := is_cheap_to_copy(entry)), deep
    if isinstance(entry, np.ndarray | pd.Series | pd.api.extensions.ExtensionArray):
        if entry.size <= _CHEAP_CELLS and not isinstance(entry.dtype, pd.ArrowDtype):
            return entry.copy(), True
        return entry.copy(deep=False) if isinstance(entry, pd.Series) else entry, False
    is_polars = library_of(entry) == "polars" and hasattr(entry, "clone")
    return entry.clone() if is_polars else entry, False


def checksum(column: Any, step: int = 1) -> int:
    """A number that changes when any `step`-th row of the column does."""
    total = 0
    for array in _memory(column):
        rows = np.ascontiguousarray(array[::step] if step > 1 else array)
        raw = rows.tobytes() if rows.dtype.hasobject else rows.reshape(-1).view(np.uint8).data
        if len(raw) > 8 * 8 * _WIDTH:
            # Sums along and across a grid of the words take a fraction of a CRC's time.
            words = len(raw) // (8 * _WIDTH) * _WIDTH
            grid = np.frombuffer(raw, np.uint64, words).reshape(-1, _WIDTH)
            total = crc32(grid.sum(axis=0).data, crc32(grid.sum(axis=1).data, total))
            raw = raw[8 * words :]
        total = crc32(raw, total)
    return total


def _memory(column: Any) -> list[NDArray[Any]]:
    """Arrays that hold whatever can be written in place. Of objects, they hold the addresses."""
    library = library_of(column)
    if library == "polars" and hasattr(column, "dtype"):
        from glmkit.formula.polars_columns import shared_memory

        return shared_memory(column)
    if isinstance(column, np.ma.MaskedArray):
        return [np.asarray(column.data), np.ma.getmaskarray(column)]
    if isinstance(column, np.ndarray):
        # Text of varying length lies outside the array.
        is_outside = column.dtype.kind == "T"
        return [np.array(list(map(hash, column.flat)))] if is_outside else [np.asarray(column)]
    if isinstance(column, pd.DataFrame):
        return [array for _, series in column.items() for array in _memory(series)]
    if isinstance(column, pd.Series | pd.Index):
        return _memory(values_of(column))
    if isinstance(column, pd.api.extensions.ExtensionArray):
        return _pandas_memory(column)
    if library == "polars" and hasattr(column, "get_columns"):
        return [array for series in column.get_columns() for array in _memory(series)]
    if library == "pyarrow" and hasattr(column, "column_names"):
        return [array for chunks in column.columns for array in _memory(chunks)]
    if library == "pyarrow" and hasattr(column, "null_count"):
        chunks = getattr(column, "chunks", [column])
        return [array for chunk in chunks for array in _arrow_memory(chunk)]
    is_array = hasattr(type(column), "__array_interface__") or library == "xarray"
    return [np.asarray(column)] if is_array else []


def _pandas_memory(array: Any) -> list[NDArray[Any]]:
    if isinstance(array, pd.Categorical):
        return [array.codes]
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return _memory(array.__arrow_array__())
    if isinstance(array, pd.arrays.IntervalArray):
        return _memory(array.left) + _memory(array.right)
    if hasattr(array, "asi8"):
        return [array.asi8]
    if hasattr(array.dtype, "numpy_dtype") and array.dtype.kind in "iufb":
        dtype = array.dtype.numpy_dtype
        return [array.to_numpy(dtype, na_value=dtype.type(0)), array.isna()]
    return [np.asarray(getattr(array, "sp_values", array))]


def _arrow_memory(chunk: Any) -> list[NDArray[Any]]:
    import pyarrow as pa

    dtype = chunk.type
    if pa.types.is_dictionary(dtype):
        return _arrow_memory(chunk.indices)
    if not len(chunk):
        return []
    if pa.types.is_primitive(dtype) and dtype != pa.null() and dtype.bit_width >= 8:
        size = dtype.bit_width // 8
        return [np.frombuffer(chunk.buffers()[1], f"V{size}", len(chunk), chunk.offset * size)]
    return [np.frombuffer(buffer, np.uint8) for buffer in chunk.buffers() if buffer]
