"""A column of Arrow as a Value or as a column of pandas. Only Arrow's users load this."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from glmkit.errors import DataError
from glmkit.formula.arrays import from_array, from_decimals, from_fields, in_zone, unsupported
from glmkit.formula.categories import declared_factor, joined_factor, short_factor, sorted_factor
from glmkit.formula.pandas_columns import STORED_TYPES, from_pandas, nullable, restored
from glmkit.formula.values import Value

_NAME, _OPTIONS = b"ARROW:extension:name", b"ARROW:extension:metadata"
_FAILURES = (pa.ArrowException, ValueError, OverflowError, KeyError, NotImplementedError)


def column_at(table: Any, position: int) -> Any:
    """A table's column. Until pandas has registered its types, only the field tells of them."""
    column, notes = table.column(position), table.field(position).metadata or {}
    if (kind := notes.get(_NAME, b"").decode()) in STORED_TYPES:
        return _restored(_plain(column), kind, notes[_OPTIONS])
    return column


def stored_index(table: Any) -> list[str]:
    """The columns in which pandas stored a frame's index."""
    entries = (table.schema.pandas_metadata or {}).get("index_columns", [])
    return [entry for entry in entries if isinstance(entry, str)]


def from_arrow(column: Any, name: str) -> Value:
    """Numbers or a factor from an array, in one chunk or many."""
    try:
        return _from_plain(_plain(column), name)
    except DataError:
        raise
    except _FAILURES as error:
        raise DataError(f"{name} has type {column.type} and cannot be read: {error}") from None


def arrow_to_pandas(column: Any) -> Any:
    """The same values, in one of pandas' ordinary types if one holds them exactly."""
    try:
        column = _plain(column)
        if not isinstance(column, pa.ChunkedArray):
            return column
        dtype = column.type
        if types.is_integer(dtype) and column.null_count:
            return nullable(*_filled(column))
        if types.is_dictionary(dtype) and not types.is_nested(dtype.value_type):
            return _categorical(column)
        if not types.is_nested(dtype):  # in lists, Arrow's own conversion rounds integers
            return column.to_pandas()
        return pd.Series(column.to_pylist(), dtype=object)
    except NotImplementedError:
        return pd.Series(column.to_pylist(), dtype=object)
    except _FAILURES:
        return pd.arrays.ArrowExtensionArray(column)


def is_encoded(dtype: Any) -> bool:
    """Whether Arrow can hold this type, but may not be able to pick or compare its rows."""
    checks = (
        types.is_run_end_encoded,
        types.is_string_view,
        types.is_binary_view,
        types.is_dictionary,
    )
    return isinstance(dtype, pa.BaseExtensionType) or any(check(dtype) for check in checks)


def _plain(column: Any) -> Any:
    """The column in chunks, without runs, views or known extensions; pandas' types as its own."""
    dtype = column.type
    if isinstance(column, pa.Array):
        column = pa.chunked_array([column])
    if types.is_float16(dtype):
        return column.cast(pa.float32())
    if types.is_string_view(dtype):
        return column.cast(pa.large_string())
    if types.is_binary_view(dtype):
        return column.cast(pa.large_binary())
    if types.is_run_end_encoded(dtype):
        values = pa.chunked_array([chunk.values for chunk in column.chunks], dtype.value_type)
        return _plain(values).take(_runs(column))
    if not isinstance(dtype, pa.BaseExtensionType):
        return column
    storage = _plain(pa.chunked_array([c.storage for c in column.chunks], dtype.storage_type))
    if dtype.extension_name in STORED_TYPES:
        return _restored(storage, dtype.extension_name, dtype.__arrow_ext_serialize__())
    if dtype.extension_name == "arrow.bool8":
        return storage.cast(pa.bool_())
    is_vector = dtype.extension_name == "arrow.fixed_shape_tensor" and len(dtype.shape) == 1
    return storage if is_vector or dtype.extension_name == "arrow.json" else column


def _runs(column: Any) -> Any:
    """For each row, the place of its run among those of all the chunks."""
    places, start = [np.empty(0, dtype=np.intp)], 0
    for chunk in column.chunks:
        rows = np.arange(chunk.offset, chunk.offset + len(chunk))
        places.append(start + np.searchsorted(chunk.run_ends.to_numpy(), rows, "right"))
        start += len(chunk.values)
    return np.concatenate(places)


def _restored(storage: Any, kind: str, options: bytes) -> Any:
    parts = storage.flatten() if types.is_struct(storage.type) else [storage]
    return restored(kind, json.loads(options), [arrow_to_pandas(part) for part in parts])


def _from_plain(column: Any, name: str) -> Value:
    if not isinstance(column, pa.ChunkedArray):
        return from_pandas(column, name)
    dtype = column.type
    if types.is_floating(dtype) or types.is_null(dtype):
        wide = column if types.is_float64(dtype) else column.cast(pa.float64())
        return from_array(wide.to_numpy(), name)
    if types.is_integer(dtype) or types.is_boolean(dtype):
        values, missing = _filled(column) if column.null_count else (column.to_numpy(), None)
        return from_array(values, name, missing)
    if types.is_string(dtype) or types.is_large_string(dtype):
        if not len(column):
            return short_factor([], from_text=True)  # pyarrow 17 cannot encode an empty large one
        encoded = column.dictionary_encode().combine_chunks()
        return sorted_factor(_codes(encoded), encoded.dictionary.to_pylist(), from_text=True)
    if types.is_dictionary(dtype):
        parts = [declared_factor(*part, dtype.ordered) for part in _dictionaries(column)]
        return joined_factor(parts, name)
    if types.is_decimal(dtype):
        return from_decimals(
            column.cast(pa.float64()).to_numpy(),
            dtype.scale,
            lambda: column.cast(pa.large_string()).cast(pa.float64()).to_numpy(),
            column.to_pylist,
            name,
        )
    if types.is_date(dtype):
        return from_array(column.to_numpy().astype("M8[D]", copy=False), name)
    if types.is_timestamp(dtype) or types.is_duration(dtype):
        return in_zone(from_array(column.to_numpy(), name), getattr(dtype, "tz", None))
    if types.is_fixed_size_list(dtype):
        return from_fields([from_arrow(part, name) for part in _elements(column)], name)
    raise unsupported(name, dtype, [entry for entry in column[:100].to_pylist() if entry])


def _filled(column: Any) -> tuple[Any, Any]:
    """The values with zero for null, and where those are."""
    return column.fill_null(pa.scalar(0).cast(column.type)).to_numpy(), column.is_null().to_numpy()


def _codes(encoded: Any) -> Any:
    codes = encoded.indices
    return (codes.cast(pa.int64()).fill_null(-1) if codes.null_count else codes).to_numpy()


def _dictionaries(column: Any) -> Iterator[tuple[Any, list[Any]]]:
    """Codes and categories, for each run of chunks that share a dictionary."""
    # Arrow's own joining fails on nulls, on most types, and when the levels outgrow the codes.
    chunks = [chunk for chunk in column.chunks if len(chunk)] or column.chunks[:1]
    runs: list[list[Any]] = []
    for chunk in chunks:
        if not runs or not chunk.dictionary.equals(runs[-1][0].dictionary):
            runs.append([])
        runs[-1].append(chunk)
    for run in runs:
        plain = _plain(run[0].dictionary)
        categories = plain.to_pylist() if isinstance(plain, pa.ChunkedArray) else list(plain)
        yield np.concatenate(list(map(_codes, run))), categories


def _categorical(column: Any) -> pd.Categorical:
    places: dict[Any, int] = {}
    joined = [np.empty(0, dtype=np.intp)]
    for codes, categories in _dictionaries(column):
        found = [-1 if pd.isna(c) else places.setdefault(c, len(places)) for c in categories]
        joined.append(np.array([*found, -1])[codes.astype(np.intp)])
    is_simple = all(isinstance(category, str | int | float) for category in places)
    index = pd.Index(list(places), None if is_simple else object)
    return pd.Categorical.from_codes(np.concatenate(joined), index, column.type.ordered)


def _elements(column: Any) -> list[Any]:
    return [pc.list_element(column, at) for at in range(column.type.list_size)]
