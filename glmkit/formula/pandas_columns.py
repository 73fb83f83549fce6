"""The columns of a pandas frame, and the arrays of its own types as Values."""

from typing import Any

import numpy as np
import pandas as pd

from glmkit.formula.arrays import from_array, from_periods, in_zone
from glmkit.formula.categories import declared_factor, from_intervals, short_factor, sorted_factor
from glmkit.formula.values import Value

SHORT = 1_000  # rows; up to here Python codes strings sooner than polars or pandas can start
STORED_TYPES = ("pandas.period", "pandas.interval")  # their names in Arrow and in Parquet files
_MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)


def values_of(column: pd.Series | pd.Index) -> Any:
    """Its NumPy or extension array, with no copy."""
    return column.values if isinstance(column.dtype, np.dtype) else column.array


def from_pandas(array: Any, name: str) -> Value:
    """Numbers or a factor from an extension array."""
    dtype = array.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return declared_factor(array.codes, _listed(dtype.categories), bool(dtype.ordered))
    if isinstance(array, pd.arrays.ArrowStringArray) and len(array) <= SHORT:
        return short_factor(_listed(array), from_text=True)
    if isinstance(dtype, pd.StringDtype):
        codes, levels = array.factorize()
        return sorted_factor(codes, _listed(levels), from_text=True)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return in_zone(from_array(array.tz_convert(None).to_numpy(), name), dtype.tz)
    if isinstance(array, _MASKED):
        filled = array.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        missing = array.isna()
        return from_array(filled, name, missing if missing.any() else None)
    if isinstance(dtype, pd.PeriodDtype):
        return from_periods(array, name)
    if isinstance(dtype, pd.IntervalDtype):
        return from_intervals(array)
    if isinstance(dtype, pd.SparseDtype) and pd.isna(dtype.fill_value):
        # Made dense as it is, integers would be rounded and booleans would become numbers.
        values, missing = np.zeros(len(array), array.sp_values.dtype), np.ones(len(array), bool)
        stored = array.sp_index.indices
        values[stored], missing[stored] = array.sp_values, False
        return from_array(values, name, missing)
    return from_array(np.asarray(array), name)


def _listed(levels: Any) -> list[Any]:
    array = levels.array if isinstance(levels, pd.Index) else levels
    if isinstance(array, pd.arrays.ArrowStringArray):
        return array.__arrow_array__().to_pylist()  # pandas' own way goes through NumPy
    return levels.tolist()


def nullable(integers: Any, missing: Any) -> Any:
    """Integers with gaps, which floats would round."""
    return pd.arrays.IntegerArray(integers, missing, copy=True)


def restored(kind: str, options: dict[str, str], parts: list[Any]) -> Any:
    """Periods from the ordinals that pandas stores, or intervals from their two ends."""
    if kind == "pandas.period":
        ordinals = pd.Series(parts[0], dtype="Int64").to_numpy(np.int64, na_value=pd.NaT.value)
        return pd.PeriodIndex.from_ordinals(ordinals, freq=options["freq"]).array
    return pd.arrays.IntervalArray.from_arrays(*parts, closed=options["closed"])
