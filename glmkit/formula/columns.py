"""A column of pandas, polars, Arrow, NumPy or plain Python as a Value, and back to pandas."""

from typing import Any

import numpy as np
import pandas as pd

from glmkit.errors import DataError
from glmkit.formula.arrays import from_array, in_native_order, is_long
from glmkit.formula.categories import short_factor
from glmkit.formula.pandas_columns import SHORT, from_pandas, nullable, values_of
from glmkit.formula.values import Factor, Numeric, Value
from glmkit.formula.variables import originals_at, periods_at

_FLOAT = np.dtype(np.float64)


def library_of(thing: object) -> str:
    """The package that an object's class comes from, found without importing any."""
    return type(thing).__module__.partition(".")[0]


def to_value(column: Any, name: str) -> Value:
    """Numbers or a factor from a column, a matrix or a constant. `name` is for errors."""
    if type(column) is np.ndarray:
        is_ready = column.dtype is _FLOAT and column.ndim == 1
        return Numeric(column) if is_ready else from_array(column, name)
    if isinstance(column, pd.api.extensions.ExtensionArray):
        if isinstance(column.dtype, pd.ArrowDtype):
            return to_value(column.__arrow_array__(), name)
        return from_pandas(column, name)
    library = library_of(column)
    if library == "polars" and hasattr(column, "dtype"):
        from glmkit.formula.polars_columns import from_polars

        return from_polars(column, name)
    if isinstance(column, pd.Series | pd.Index):
        return to_value(values_of(column), name)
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
        from glmkit.formula.arrow_columns import from_arrow

        return from_arrow(column, name)
    return _from_python(column, name)


def to_series(column: Any, name: str) -> pd.Series:
    """A copy of a one-dimensional column or Value as a Series, with its type kept where it can."""
    if isinstance(column, Factor):
        categories = pd.Categorical.from_codes(column.codes, list(column.levels), column.ordered)
        column = np.asarray(categories) if column.from_text else categories
    elif isinstance(column, Numeric):
        column = _typed_numbers(column)
    elif library_of(column) == "pyarrow":
        from glmkit.formula.arrow_columns import arrow_to_pandas

        column = arrow_to_pandas(column)
    elif library_of(column) == "polars":
        from glmkit.formula.polars_columns import polars_to_pandas

        column = polars_to_pandas(column)
    elif isinstance(getattr(column, "dtype", None), pd.ArrowDtype):
        from glmkit.formula.arrow_columns import arrow_to_pandas, is_encoded

        if is_encoded(column.dtype.pyarrow_dtype):
            column = arrow_to_pandas(pd.array(column).__arrow_array__())
    elif isinstance(column, list | tuple):
        column = _exact_integers(column)
    elif isinstance(column, np.ndarray):
        column = _numpy_to_pandas(column, name)
    series = pd.Series(column, name=name, copy=True)
    return series.astype(np.float32) if series.dtype == np.float16 else series  # as an Index needs


def _exact_integers(column: Any) -> Any:
    """Beside a gap, pandas would round them to floats."""
    if set(map(type, column)) != {int, type(None)}:
        return column
    fits = all(abs(entry) < 2**63 for entry in column if entry)
    return pd.array(column, "Int64") if fits else np.array(column, object)


def _numpy_to_pandas(column: Any, name: str) -> Any:
    column, kind = in_native_order(column), column.dtype.kind
    if kind in "iu" and np.ma.is_masked(column):
        return nullable(np.asarray(column.data), np.ma.getmaskarray(column))
    if kind == "S":
        return to_series(to_value(column, name), name)
    if kind in "Mm":
        unit = np.datetime_data(column.dtype)[0]
        if kind == "m" and unit in ("ps", "fs", "as"):  # finer than pandas can hold
            return to_series(to_value(column, name), name)
        return column.astype(f"{kind}8[{unit}]")
    return column


def _typed_numbers(value: Numeric) -> Any:
    if value.period:
        return periods_at(value, value.data)
    if value.exact is not None:
        return pd.Series(originals_at(value, value.data), dtype=object)
    if value.kind in ("date", "datetime"):
        moments = pd.to_datetime(value.data, unit="D" if value.kind == "date" else "s")
        return moments.tz_localize("UTC").tz_convert(value.zone) if value.zone else moments
    if value.kind != "logical" and not value.integer:
        return value.data
    nullable = pd.array(value.data).astype("boolean" if value.kind == "logical" else "Int64")
    return nullable if nullable.isna().any() else nullable.to_numpy(nullable.dtype.numpy_dtype)


def _from_python(column: Any, name: str) -> Value:
    types = set(map(type, column if type(column) is list else [column]))
    if types <= {int, float, np.int64, np.float64}:
        array = np.array(column)
        # NumPy may have rounded long integers, to give them one type with the rest.
        if array.dtype != _FLOAT or types.isdisjoint((int, np.int64)) or not is_long(array):
            return from_array(array, name)
    if types == {str} and type(column) is list and len(column) <= SHORT:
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
