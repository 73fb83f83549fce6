"""A column of polars as a Value or as a column of pandas. Only polars' users load this."""

import json
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from glmkit.formula.arrays import (
    from_array,
    from_decimals,
    from_fields,
    in_zone,
    unsupported,
    with_exact,
)
from glmkit.formula.categories import declared_factor, short_factor, sorted_factor
from glmkit.formula.orders import are_bands, by_bounds
from glmkit.formula.pandas_columns import SHORT, STORED_TYPES, from_pandas, nullable, restored
from glmkit.formula.values import Factor, Numeric, Value
from glmkit.formula.variables import recoded

_WIDE = (pl.Int128, pl.UInt128)  # which NumPy lacks
_FROM_NUMPY = {pl.Float16, pl.Float32, pl.Float64, pl.Date, pl.Datetime, pl.Duration}
_FROM_NUMPY |= {pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}


def from_polars(column: Any, name: str) -> Value:
    """Numbers or a factor from a Series."""
    dtype = column.dtype
    if dtype.is_float():
        return from_array(column.to_numpy(), name)
    if dtype == pl.Enum:
        factor = declared_factor(_codes(column), dtype.categories.to_list())
        factor.ranked = True
        return factor
    if dtype == pl.String:
        if len(column) <= SHORT:
            return short_factor(column.to_list(), from_text=True)
        levels = column.unique().drop_nulls()
        return sorted_factor(_codes(column.cast(pl.Enum(levels))), levels.to_list(), True)
    if dtype == pl.Categorical:
        factor = _from_categorical(column)
        if are_bands(factor.levels):  # from `qcut`, which gives them no order
            factor = recoded(factor, by_bounds(factor.levels), name, None)
            factor.declared = factor.ranked = True
        return factor
    if type(dtype) in _WIDE:
        numbers = Numeric(column.cast(pl.Float64).to_numpy(), integer=True)
        return with_exact(numbers, column.to_list, name)
    if dtype.is_integer() or dtype == pl.Boolean:
        values, missing = _filled(column) if column.null_count() else (column.to_numpy(), None)
        return from_array(values, name, missing)
    if dtype.is_decimal():
        return from_decimals(
            column.cast(pl.Float64).to_numpy(),
            dtype.scale,
            lambda: column.cast(pl.String).cast(pl.Float64).to_numpy(),
            column.to_list,
            name,
        )
    if dtype in (pl.Date, pl.Datetime, pl.Duration, pl.Object):
        value = from_array(column.to_numpy(), name)
        return in_zone(value, dtype.time_zone) if dtype == pl.Datetime else value
    if dtype == pl.Null:
        return Numeric(np.full(len(column), np.nan))
    if dtype == pl.Array:
        return from_fields([from_polars(column.arr.get(i), name) for i in range(dtype.size)], name)
    if _is_from_pandas(dtype):
        return from_pandas(polars_to_pandas(column), name)
    raise unsupported(name, dtype, _storage(column).drop_nulls().head(1).to_list())


def polars_to_pandas(column: Any) -> Any:
    """The same values. polars' own `to_pandas` needs pyarrow, which its users may not have."""
    dtype, column = column.dtype, _storage(column)
    if _is_from_pandas(dtype):
        parts = column.struct.unnest().get_columns() if column.dtype == pl.Struct else [column]
        options = json.loads(dtype.ext_metadata())
        return restored(dtype.ext_name(), options, list(map(polars_to_pandas, parts)))
    dtype = column.dtype
    if dtype in (pl.Enum, pl.Categorical):
        factor = from_polars(column, column.name)
        assert isinstance(factor, Factor)
        return pd.Categorical.from_codes(factor.codes, list(factor.levels))
    if dtype.is_nested() or dtype in _WIDE:
        return pd.Series(column.to_list(), dtype=object)
    if dtype.is_integer() and column.null_count():
        return nullable(*_filled(column))
    series = pd.Series(column.to_numpy())
    zone = getattr(dtype, "time_zone", None)
    return series.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else series


def _is_from_pandas(dtype: Any) -> bool:
    return isinstance(dtype, pl.BaseExtension) and dtype.ext_name() in STORED_TYPES


def _storage(column: Any) -> Any:
    return column.ext.storage() if isinstance(column.dtype, pl.BaseExtension) else column


def _filled(column: Any) -> tuple[Any, Any]:
    """The values with zero for null, and where those are."""
    return column.fill_null(strategy="zero").to_numpy(), column.is_null().to_numpy()


def _codes(column: Any) -> Any:
    codes = column.to_physical()
    return (codes.cast(int).fill_null(-1) if codes.null_count() else codes).to_numpy()


def _from_categorical(column: Any) -> Factor:
    if len(column) <= SHORT:
        return short_factor(column.to_list(), from_text=False)
    # Its codes number every category that the process has met, in any column.
    levels = column.unique().drop_nulls()
    numbers = levels.to_physical().to_numpy()
    places = np.full(int(numbers.max(initial=0)) + 2, -1)
    places[numbers] = np.arange(len(numbers))
    return sorted_factor(places.take(_codes(column)), levels.to_list(), False)


def shared_memory(column: Any) -> list[Any]:
    """The column's chunks, if it is of a type that polars takes from NumPy without a copy."""
    dtype = column.dtype
    while isinstance(dtype, pl.Array):
        dtype = dtype.inner
    if type(dtype) in _FROM_NUMPY:
        chunks = [column] if column.n_chunks() == 1 else column.get_chunks()
        return [chunk.to_numpy() for chunk in chunks]
    return []
