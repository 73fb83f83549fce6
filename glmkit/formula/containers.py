"""Which objects are frames and which are columns, and a Series put in a frame's row order."""

from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from glmkit.errors import DataError, InputTypeError, MissingPackageError, listing
from glmkit.formula.arrays import in_native_order
from glmkit.formula.columns import library_of, to_series

_HINTS = {
    str: " The formula comes first, and a file must be read into a frame.",
    pd.Series: " For one row pass dict(row); for one column, its .to_frame().",
    np.ndarray: ' Give it the name that the formula uses, as in {"X": array}.',
    list: " For a list of rows pass pandas.DataFrame(rows).",
}


def in_memory(source: Any) -> Any:
    """The rows of a DuckDB relation, which may come in another order each time it is run."""
    if library_of(source).lstrip("_") != "duckdb" or not hasattr(source, "columns"):
        return source
    if find_spec("pyarrow") is None:
        raise MissingPackageError("A DuckDB relation is read through Arrow: pip install pyarrow")
    try:
        return source.to_arrow_table()
    except Exception as error:
        raise DataError(f"The relation could not be read. DuckDB said: {error}") from error


def other_frame(source: Any) -> Any:
    import narwhals as nw

    if nw.dependencies.is_polars_dataframe(source):
        return source
    frame = nw.from_native(source, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        if any(hasattr(source, name) for name in ("sink_parquet", "get_fragments", "npartitions")):
            raise InputTypeError(
                "data must be in memory for this, and it is lazy. If it fits, call its "
                "collect(), to_table() or compute(); otherwise take a sample."
            )
        raise InputTypeError(
            "data must be a pandas, polars or pyarrow frame, a DuckDB relation, or a mapping of "
            f"columns, not a {type(source).__name__}.{_HINTS.get(type(source), '')}"
        )
    return frame.to_native() if frame.implementation.is_polars() else frame.to_pandas()


def is_column(entry: object) -> bool:
    if isinstance(entry, np.ndarray):
        return entry.ndim > 0
    if library_of(entry) in ("polars", "pyarrow") and not isinstance(entry, type):
        return hasattr(entry, "is_null") and hasattr(entry, "__len__")
    return isinstance(entry, list | tuple | range | pd.Series | pd.api.extensions.ExtensionArray)


def holds_scalars(column: Any, name: str) -> bool:
    return all(map(pd.api.types.is_scalar, to_series(column, name)))


def make_selectable(frame: pd.DataFrame) -> None:
    """Convert, in a private frame, the columns from which pandas cannot pick rows."""
    for position, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, np.dtype) and not dtype.isnative:
            frame.isetitem(position, in_native_order(frame.iloc[:, position].to_numpy()))
        elif isinstance(dtype, pd.ArrowDtype):
            frame.isetitem(position, _selectable(frame.iloc[:, position].array))


def _selectable(array: Any) -> Any:
    """Arrow cannot pick rows from runs or views, so those come in an ordinary type."""
    try:
        array[np.arange(len(array)) % 2 == 0]
    except NotImplementedError:
        return to_series(array, "").array
    return array


def aligned(labelled: Any, index: pd.Index, what: str) -> Any:
    """The rows of a Series or DataFrame in the order of the data's index."""
    own = labelled.index
    if own.equals(index):
        return labelled
    sizes = f"{what} has {len(own):,} values and the data has {len(index):,} rows"
    remedy = "Give it the data's index, or pass its .to_numpy() to go by position."
    if not own.is_unique or (not index.is_unique and len(own) == len(index)):
        raise DataError(f"{sizes}, with indexes that differ and repeat labels. {remedy}")
    positions = own.get_indexer(index) if own.nlevels == index.nlevels else np.full(len(index), -1)
    if (positions < 0).any():
        lacking = listing(index[positions < 0][:3])
        raise DataError(f"{sizes}, but its index lacks labels such as {lacking}. {remedy}")
    return labelled.iloc[positions]
