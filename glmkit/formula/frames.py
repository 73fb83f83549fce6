"""The user's frame or mapping, read one column at a time."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmkit.errors import DataError, InputTypeError, listing
from glmkit.formula.columns import library_of, to_series, to_value
from glmkit.formula.diagnosis import unknown_name
from glmkit.formula.values import Factor, Numeric, Value, array_of, taken
from glmkit.immutable import cached
from glmkit.labelled import shallow_copy, values_of

_LABELLED = (pd.Series, pd.DataFrame)
_PREVIEW_ROWS, _PREVIEW_COLUMNS = 8, 50
_HINTS = {
    str: " The formula comes first, and a file must be read into a frame.",
    pd.Series: " For one row pass dict(row); for one column, its .to_frame().",
    np.ndarray: ' Give it the name that the formula uses, as in {"X": array}.',
    list: " For a list of rows pass pandas.DataFrame(rows).",
}


class Data:
    """A frame or mapping, whose columns are read only when asked for."""

    def __init__(self, source: Any) -> None:
        self.rows: int | None = None  # a mapping's columns may differ in length
        self.index: pd.Index | None = None  # of a mapping: that of the first Series read
        self._cache: dict[str, Value] = {}
        self._pins: dict[str, Callable[[], Value]] = {}
        self._lengths: dict[str, int | None] = {}  # of a mapping's entries; None for a constant
        # A pandas frame's names, if all are distinct text: then they need not be listed.
        self._plain_header: pd.Index | None = None
        self._source: Any
        if isinstance(source, pd.DataFrame):
            self._source, self.index, header = source, source.index, source.columns
            self.rows = len(self.index)
            if header.inferred_type == "string" and header.is_unique:
                self._plain_header = header
        elif isinstance(source, Mapping):
            self._source = dict(source)
        elif isinstance(source, np.ndarray) and source.dtype.names:
            self._source = {name: source[name] for name in source.dtype.names}
        elif library_of(source) == "pyarrow" and hasattr(source, "column_names"):
            # Not through narwhals, which refuses a table in which any name is repeated.
            self._source, self.rows = source, len(source)
        else:
            self._source = _other_frame(source)
            self.rows = len(self._source)

    @cached
    def names(self) -> list[str]:
        """The names of the columns, as text."""
        return list(map(str, self._keys))

    def __contains__(self, name: object) -> bool:
        if self._plain_header is not None:
            return name in self._plain_header or name in self._pins
        if isinstance(self._source, dict) and name in self._source:
            return True
        return name in self._positions or name in self._pins

    def read(self, name: str) -> Value:
        """A column, matrix or constant as numbers or a factor."""
        value = self.get(name)
        if value is None:
            raise unknown_name(name, self)
        return value

    def get(self, name: str) -> Value | None:
        """As `read`, but None if the data has no such name."""
        if name in self._cache:
            return self._cache[name]
        if name in self._pins:
            column = self._pins[name]()
        elif self._plain_header is not None:
            if (column := values_of(self._source, name)) is None:
                return None
        elif name in self._positions:
            column = self._raw(name)
        else:
            return None
        value = self._cache[name] = to_value(column, name)
        if self.rows is None:
            self._lengths[name] = _length(value)
            if self.index is None and isinstance(column, _LABELLED):
                self.index = column.index
        return value

    def vector(self, obj: Any, what: str) -> Value:
        """An option with a value for each row, such as weights. Read a mapping's columns first."""
        if isinstance(obj, _LABELLED) and self.index is not None:
            obj = _aligned(obj, self.index, what)
        value = to_value(obj, what)
        if isinstance(value, Numeric) and value.data.ndim == 2:
            if value.data.shape[1] != 1:
                raise DataError(f"{what} must be one column, not {value.data.shape[1]}.")
            value = Numeric(value.data[:, 0], value.kind, integer=value.integer)
        length = _length(value)
        if self.rows is not None and length not in (None, self.rows):
            raise DataError(f"{what} has {length:,} values, but the data has {self.rows:,} rows.")
        return value

    def snapshot(self) -> None:
        """Go on with a shallow copy, so that the user's frame may be reshaped or sorted."""
        if isinstance(self._source, pd.DataFrame):
            self._source = shallow_copy(self._source)
            self.index = self._source.index
        elif hasattr(self._source, "clone"):
            self._source = self._source.clone()
        elif self.index is not None:
            self.index = self.index.view()

    def detach(self, pins: Mapping[str, Callable[[], Value]]) -> None:
        """Take a snapshot, and from now on these columns from `pins` and not the user's memory."""
        self._pins.update(pins)
        self._cache = {}
        self.snapshot()

    def spread(self, names: Sequence[str]) -> None:
        """Repeat a mapping's single values down its rows, as R's data.frame() does."""
        values = {name: self.read(name) for name in names}
        lengths = [length for name in names if (length := self._lengths[name]) is not None]
        if not names:
            self.rows = next((len(v) for v in self._source.values() if _is_column(v)), 1)
        for name, value in values.items():
            if self._lengths[name] is None:
                self._cache[name] = taken(value, np.zeros(lengths[0] if lengths else 1, dtype=int))

    def fork(self) -> "Data":
        """The same data, for another fit to read and pin."""
        fork = object.__new__(Data)
        vars(fork).update(
            vars(self), _cache={}, _pins=dict(self._pins), _lengths=dict(self._lengths)
        )
        return fork

    def column(self, name: str) -> pd.Series:
        """A copy of one column as a Series."""
        column = self._current(name)
        if np.ndim(array_of(column) if isinstance(column, Numeric | Factor) else column) != 1:
            raise DataError(f"{name} is not a single column.")
        return self._series(column, name)

    def to_pandas(self) -> pd.DataFrame:
        """A copy of the data. Of a mapping, it has what is as long as the columns read."""
        if isinstance(self._source, pd.DataFrame):
            frame = self._source.copy()
            for name in filter(self._positions.__contains__, self._pins):
                frame.isetitem(self._positions[name], self.column(name).array)
            return frame
        columns: list[pd.Series] = []
        if self.rows is None:
            named = [(name, self._current(name)) for name in self._row_wise()]
        else:
            named = [
                (name, self._current(name) if name in self._pins else self._at(position))
                for position, name in enumerate(self.names)
            ]
        for name, column in named:
            value = to_value(column, name) if self.rows is None or name in self._pins else None
            if isinstance(value, Numeric) and value.data.ndim == 2:
                suffixes = value.names or range(1, value.data.shape[1] + 1)
                parts = zip(value.data.T, suffixes, strict=True)
                columns += [self._series(part, f"{name}{suffix}") for part, suffix in parts]
            else:
                columns.append(self._series(column, name))
        return pd.concat(columns, axis=1) if columns else pd.DataFrame(index=self.index)

    def first_cells(self) -> list[str]:
        """The text in a frame's top rows and index, where a misread header ends up."""
        cells: list[Any] = []
        for position in range(min(len(self.names), _PREVIEW_COLUMNS)):
            column = self._at(position)
            top = (column.iloc if isinstance(column, pd.Series) else column)[:_PREVIEW_ROWS]
            cells += top.to_pylist() if library_of(top) == "pyarrow" else top.to_list()
        for label in [] if self.index is None else self.index[:_PREVIEW_ROWS]:
            cells += label if isinstance(label, tuple) else [label]
        return [cell for cell in cells if isinstance(cell, str)]

    def __getstate__(self) -> dict[str, Any]:
        # A mapping may be all the caller's variables: the unrelated ones must stay behind.
        source = self._source
        if self.rows is None:
            kept = {*self._row_wise(), *self._lengths}
            source = {key: entry for key, entry in source.items() if str(key) in kept}
        pins = {name: partial(to_value, getter(), name) for name, getter in self._pins.items()}
        shape = {"rows": self.rows, "index": self.index, "_lengths": self._lengths}
        shape["_plain_header"] = self._plain_header
        return shape | {"_source": source, "_pins": pins, "_cache": {}}

    @cached
    def _keys(self) -> list[Any]:
        source = self._source
        if isinstance(source, pd.DataFrame):
            return source.columns.tolist()
        if isinstance(source, dict):
            return list(source)
        return source.column_names if library_of(source) == "pyarrow" else source.columns

    @cached
    def _positions(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    @cached
    def _repeats(self) -> dict[str, int]:
        if len(self._positions) == len(self.names):
            return {}
        return {name: count for name, count in Counter(self.names).items() if count > 1}

    def _at(self, position: int) -> Any:
        source, key = self._source, self._keys[position]
        if isinstance(source, pd.DataFrame):
            by_name = isinstance(key, str) and key not in self._repeats
            return source[key] if by_name else source.iloc[:, position]
        if isinstance(source, dict):
            return source[key]
        return source.column(position) if library_of(source) == "pyarrow" else source[key]

    def _raw(self, name: str) -> Any:
        if self._plain_header is not None and name in self._plain_header:
            return self._source[name]
        if name not in self._positions:
            raise unknown_name(name, self)
        if name in self._repeats:
            raise DataError(f"The data has {self._repeats[name]} columns named {name!r}.")
        column = self._at(self._positions[name])
        if self.rows is None and self.index is not None and isinstance(column, _LABELLED):
            # One of another length is not a column of the rows; it may be a spline's knots.
            return _aligned(column, self.index, name) if len(column) == len(self.index) else column
        return column

    def _current(self, name: str) -> Any:
        """The user's own column, which has its dtype, unless it has changed since it was pinned."""
        if name not in self._pins:
            return self._raw(name)
        pinned = self._pins[name]()
        try:
            column = self._raw(name)
            return column if _same(to_value(column, name), pinned) else pinned
        except ValueError:
            return pinned

    def _series(self, column: Any, name: str) -> pd.Series:
        series = to_series(column, name)
        if self.index is not None and len(series) == len(self.index):
            return series.set_axis(self.index)
        return series.reset_index(drop=True)

    def _row_wise(self) -> list[str]:
        """The names in a mapping that hold a usable value for each row."""
        entries = dict(zip(self.names, self._source.values(), strict=True))
        lengths = {name: len(entry) for name, entry in entries.items() if _is_column(entry)}
        rows = next(filter(None, [*self._lengths.values(), *lengths.values()]), 0)
        found = []
        for name, length in (lengths | self._lengths).items():
            with suppress(ValueError):
                if length == rows == _length(to_value(self._current(name), name)):
                    found.append(name)
        return found


def _is_column(entry: object) -> bool:
    if isinstance(entry, np.ndarray):
        return entry.ndim > 0
    if library_of(entry) in ("polars", "pyarrow"):
        return hasattr(entry, "is_null") and hasattr(entry, "__len__")
    return isinstance(entry, list | tuple | range | pd.Series | pd.api.extensions.ExtensionArray)


def _other_frame(source: Any) -> Any:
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
            "data must be a pandas, polars or pyarrow frame, or a mapping of columns, "
            f"not a {type(source).__name__}.{_HINTS.get(type(source), '')}"
        )
    return frame.to_native() if frame.implementation.is_polars() else frame.to_pandas()


def _length(value: Value) -> int | None:
    shape = array_of(value).shape
    return shape[0] if shape else None


def _same(one: Value, other: Value) -> bool:
    levels = [value.levels if isinstance(value, Factor) else None for value in (one, other)]
    return levels[0] == levels[1] and np.array_equal(array_of(one), array_of(other), equal_nan=True)


def _aligned(labelled: Any, index: pd.Index, what: str) -> Any:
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
