"""A column of pandas, polars, Arrow, NumPy or plain Python as a Value, and back to pandas."""

from typing import Any

import numpy as np
import pandas as pd

from glmkit.errors import DataError
from glmkit.formula.arrays import (
    declared_factor,
    from_array,
    short_factor,
    sorted_factor,
    unsupported,
)
from glmkit.formula.values import Factor, Numeric, Value

_SHORT = 1_000  # rows; up to here Python codes strings sooner than polars or pandas can start
_FLOAT = np.dtype(np.float64)
_MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)


def library_of(thing: object) -> str:
    """The package that an object's class comes from, found without importing any."""
    return type(thing).__module__.partition(".")[0]


def to_value(column: Any, name: str) -> Value:
    """Numbers or a factor from a column, a matrix or a constant. `name` is for errors."""
    if type(column) is np.ndarray:
        is_ready = column.dtype is _FLOAT and column.ndim == 1
        return Numeric(column) if is_ready else from_array(column, name)
    if isinstance(column, pd.api.extensions.ExtensionArray):
        return _from_pandas(column, name)
    library = library_of(column)
    if library == "polars" and hasattr(column, "dtype"):
        return _from_polars(column, name)
    if isinstance(column, pd.Series | pd.Index):
        if isinstance(column.dtype, np.dtype):
            return from_array(column.to_numpy(), name)
        return _from_pandas(column.array, name)
    if isinstance(column, np.ma.MaskedArray):
        return from_array(np.asarray(column.data), name, np.ma.getmaskarray(column))
    if isinstance(column, np.ndarray | np.generic):
        return from_array(np.asarray(column), name)
    if isinstance(column, Numeric | Factor):
        return column
    if isinstance(column, pd.DataFrame):
        names = tuple(map(str, column.columns))
        if all(dtype == np.float64 for dtype in column.dtypes):
            return Numeric(column.to_numpy(dtype=np.float64), names=names)
        return _matrix([series for _, series in column.items()], names, name)
    if library == "polars" and hasattr(column, "get_columns"):
        return _matrix(column.get_columns(), tuple(column.columns), name)
    if library == "pyarrow" and hasattr(column, "column_names"):
        return _matrix(column.columns, tuple(column.column_names), name)
    if library == "pyarrow" and hasattr(column, "null_count"):
        return _from_arrow(column, name)
    return _from_python(column, name)


def to_series(column: Any, name: str) -> pd.Series:
    """A copy of a one-dimensional column or Value as a Series, with its type kept where it can."""
    if isinstance(column, Factor):
        categories = pd.Categorical.from_codes(column.codes, list(column.levels), column.ordered)
        column = np.asarray(categories) if column.from_text else categories
    elif isinstance(column, Numeric):
        column = _typed_numbers(column)
    elif library_of(column) == "pyarrow":
        column = column.to_pandas()
    elif library_of(column) == "polars":
        column = _polars_to_pandas(column, name)
    return pd.Series(column, name=name, copy=True)


def _typed_numbers(value: Numeric) -> Any:
    if value.kind in ("date", "datetime"):
        return pd.to_datetime(value.data, unit="D" if value.kind == "date" else "s")
    if value.kind != "logical" and not value.integer:
        return value.data
    nullable = pd.array(value.data).astype("boolean" if value.kind == "logical" else "Int64")
    return nullable if nullable.isna().any() else nullable.to_numpy(nullable.dtype.numpy_dtype)


def _polars_to_pandas(column: Any, name: str) -> Any:
    # polars' own to_pandas needs pyarrow, which its users may not have.
    import polars as pl

    if column.dtype in (pl.Enum, pl.Categorical):
        return to_series(_from_polars(column, name), name)
    if column.dtype.is_nested():
        return column.to_list()
    series = pd.Series(column.to_numpy())
    zone = getattr(column.dtype, "time_zone", None)
    return series.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else series


def _from_python(column: Any, name: str) -> Value:
    types = set(map(type, column if type(column) is list else [column]))
    if types <= {int, float, np.int64, np.float64}:
        return from_array(np.array(column), name)
    if types == {str} and type(column) is list and len(column) <= _SHORT:
        return short_factor(column, from_text=True)
    if isinstance(column, list | tuple | range) or pd.api.types.is_scalar(column):
        try:
            return from_array(np.array(column, dtype=object), name)
        except DataError:
            raise
        except ValueError:
            raise DataError(f"The rows of {name} differ in shape.") from None
    if library_of(column) == "scipy" and hasattr(column, "toarray"):
        raise DataError(f"{name} is a sparse matrix: pass {name}.toarray(), or use a factor.")
    if hasattr(column, "__array__") and not isinstance(column, type):
        return from_array(np.asarray(column), name)
    raise DataError(f"{name} is a {type(column).__name__}, not a column, a matrix or a constant.")


def _matrix(columns: list[Any], names: tuple[str, ...], name: str) -> Numeric:
    vectors = []
    for column, heading in zip(columns, names, strict=True):
        value = to_value(column, f"Column {heading} of {name}")
        if isinstance(value, Factor) or value.data.ndim != 1:
            raise DataError(f"{name} is a matrix, so its column {heading} must hold numbers.")
        vectors.append(value.data)
    if not vectors:
        raise DataError(f"{name} has no columns.")
    return Numeric(np.array(vectors).T, names=names)


def _in_zone(value: Value, zone: Any) -> Value:
    if isinstance(value, Numeric):
        value.zone = zone
    return value


def _from_pandas(array: Any, name: str) -> Value:
    dtype = array.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return declared_factor(array.codes, _listed(dtype.categories), bool(dtype.ordered))
    if isinstance(array, pd.arrays.ArrowStringArray) and len(array) <= _SHORT:
        return short_factor(_listed(array), from_text=True)
    if isinstance(dtype, pd.StringDtype):
        codes, levels = array.factorize()
        return sorted_factor(codes, _listed(levels), from_text=True)
    if isinstance(dtype, pd.ArrowDtype):
        return _from_arrow(array.__arrow_array__(), name)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return _in_zone(from_array(array.tz_convert(None).to_numpy(), name), dtype.tz)
    if isinstance(array, _MASKED):
        filled = array.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        missing = array.isna()
        return from_array(filled, name, missing if missing.any() else None)
    return from_array(np.asarray(array), name)


def _listed(levels: Any) -> list[Any]:
    array = levels.array if isinstance(levels, pd.Index) else levels
    if isinstance(array, pd.arrays.ArrowStringArray):
        return array.__arrow_array__().to_pylist()  # pandas' own way goes through NumPy
    return levels.tolist()


def _from_polars(column: Any, name: str) -> Value:
    import polars as pl

    dtype = column.dtype
    if dtype.is_float():
        return from_array(column.to_numpy(), name)
    if dtype == pl.Enum:
        return declared_factor(_polars_codes(column), dtype.categories.to_list())
    if len(column) <= _SHORT and dtype in (pl.String, pl.Categorical):
        return short_factor(column.to_list(), from_text=dtype == pl.String)
    if dtype == pl.String:
        levels = column.unique().drop_nulls()
        return sorted_factor(_polars_codes(column.cast(pl.Enum(levels))), levels.to_list(), True)
    if dtype == pl.Categorical:
        # Its codes number every category that the process has met, in any column.
        levels = column.unique().drop_nulls()
        numbers = levels.to_physical().to_numpy()
        places = np.full(int(numbers.max(initial=0)) + 2, -1)
        places[numbers] = np.arange(len(numbers))
        return sorted_factor(places.take(_polars_codes(column)), levels.to_list(), False)
    if dtype.is_decimal() or dtype == pl.Int128 or dtype == pl.Null:
        column = column.cast(pl.Float64)
    elif (dtype.is_integer() or dtype == pl.Boolean) and column.null_count():
        filled = column.fill_null(strategy="zero")
        return from_array(filled.to_numpy(), name, column.is_null().to_numpy())
    elif dtype in (pl.List, pl.Struct, pl.Binary, pl.Time):
        raise unsupported(name, dtype, column.drop_nulls().head(1).to_list())
    return _in_zone(from_array(column.to_numpy(), name), getattr(dtype, "time_zone", None))


def _polars_codes(column: Any) -> Any:
    codes = column.to_physical()
    return (codes.cast(int).fill_null(-1) if codes.null_count() else codes).to_numpy()


def _from_arrow(column: Any, name: str) -> Value:
    import pyarrow as pa

    types, dtype = pa.types, column.type
    if isinstance(column, pa.Array):
        column = pa.chunked_array([column])
    if types.is_string_view(dtype):
        column = column.cast(dtype := pa.large_string())
    is_text = types.is_string(dtype) or types.is_large_string(dtype)
    if is_text and not len(column):
        return short_factor([], from_text=True)  # pyarrow 17 cannot encode an empty large string
    if is_text or types.is_dictionary(dtype):
        encoded = column.dictionary_encode().combine_chunks()
        codes, levels = encoded.indices, encoded.dictionary.to_pylist()
        codes = (codes.cast(pa.int64()).fill_null(-1) if codes.null_count else codes).to_numpy()
        return sorted_factor(codes, levels, True) if is_text else declared_factor(codes, levels)
    if types.is_decimal(dtype) or types.is_null(dtype):
        column = column.cast(pa.float64())
    elif types.is_date(dtype):
        return from_array(column.to_numpy().astype("M8[D]", copy=False), name)
    elif (types.is_integer(dtype) or types.is_boolean(dtype)) and column.null_count:
        filled = column.fill_null(pa.scalar(0).cast(dtype))
        return from_array(filled.to_numpy(), name, column.is_null().to_numpy())
    elif types.is_nested(dtype) or types.is_time(dtype) or types.is_interval(dtype):
        raise unsupported(name, dtype, column.drop_null()[:1].to_pylist())
    return _in_zone(from_array(column.to_numpy(), name), getattr(dtype, "tz", None))
