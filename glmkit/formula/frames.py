"""The user's frame or mapping, read one column at a time."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmkit.errors import DataError
from glmkit.formula.columns import library_of, to_series, to_value
from glmkit.formula.containers import (
    aligned,
    holds_scalars,
    in_memory,
    is_column,
    make_selectable,
    other_frame,
)
from glmkit.formula.diagnosis import unknown_name
from glmkit.formula.pandas_columns import values_of
from glmkit.formula.seals import Seals, is_cheap_to_copy, private_copy
from glmkit.formula.syntax import Node, names_in
from glmkit.formula.values import Factor, Numeric, Value, array_of, taken
from glmkit.immutable import cached
from glmkit.labelled import has_copy_on_write

_LABELLED = (pd.Series, pd.DataFrame)
_PREVIEW_ROWS, _PREVIEW_COLUMNS = 8, 50
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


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
        self._read: dict[str, pd.Series] = {}  # from a frame with such a header
        self._seals: Seals | None = None  # once detached
        if isinstance(source, pd.DataFrame):
            self._source, self.index, header = source, source.index, source.columns
            self.rows = len(self.index)
            if header.inferred_type == "string" and header.is_unique:
                self._plain_header = header
        elif isinstance(source, Mapping):
            self._source = dict(source)
        elif isinstance(source, np.ndarray) and source.dtype.names:
            self._source = {name: source[name] for name in source.dtype.names}
        elif library_of(source := in_memory(source)) == "pyarrow" and hasattr(
            source, "column_names"
        ):
            # Not through narwhals, which refuses a table in which any name is repeated.
            self._source, self.rows = source, len(source)
        else:
            self._source = other_frame(source)
            self.rows = len(self._source)

    @cached
    def names(self) -> list[str]:
        """The names of the columns, as text. An index that pandas stored is not one of them."""
        if isinstance(self._source, dict):
            return self._headings
        index = []
        if library_of(self._source) == "pyarrow":
            from glmkit.formula.arrow_columns import stored_index

            index = stored_index(self._source)
        return [n for n in self._headings if n not in index and not _UNNAMED_INDEX.fullmatch(n)]

    @property
    def is_steady(self) -> bool:
        """Whether the frame's own methods leave the memory of a snapshot's columns as it is."""
        if isinstance(self._source, pd.DataFrame):
            return has_copy_on_write()
        return not isinstance(self._source, dict)

    def __contains__(self, name: object) -> bool:
        if self._plain_header is not None:
            return name in self._plain_header or name in self._pins
        if isinstance(self._source, dict) and name in self._source:
            return True
        return name in self._positions or name in self._pins

    def columns_in(self, nodes: Iterable[Node]) -> list[str]:
        """The columns that some expressions name, each once."""
        return list(dict.fromkeys(n for node in nodes for n in names_in(node) if n in self))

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
            if name not in self._plain_header:
                return None
            series = self._read[name] = self._source[name]
            column = values_of(series)
            if self._seals is not None:
                self._check_seal(name)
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

    def read_floats(self, names: Sequence[str]) -> None:
        """Read these columns at once, if they are a pandas frame's floats. It copies them."""
        if self._plain_header is not None and self._seals is None:
            is_float = (self._source.dtypes == np.float64).tolist()
            names = [n for n in names if n in self._positions and is_float[self._positions[n]]]
            floats = self._source.take([self._positions[name] for name in names], axis=1)
            columns = map(Numeric, np.ascontiguousarray(floats.to_numpy().T))
            self._cache = dict(zip(names, columns, strict=True)) | self._cache

    def vector(self, obj: Any, what: str) -> Value:
        """An option with a value for each row, such as weights. Read a mapping's columns first."""
        if isinstance(obj, _LABELLED) and self.index is not None:
            obj = aligned(obj, self.index, what)
        value = to_value(obj, what)
        if isinstance(value, Numeric) and value.data.ndim == 2:
            if value.data.shape[1] != 1:
                raise DataError(f"{what} must be one column, not {value.data.shape[1]}.")
            value = replace(value, data=value.data[:, 0], names=None)
        length = _length(value)
        if self.rows is not None and length not in (None, self.rows):
            raise DataError(f"{what} has {length:,} values, but the data has {self.rows:,} rows.")
        return value

    def snapshot(self) -> None:
        """Go on with a shallow copy, so that the user's frame may be reshaped or sorted."""
        if isinstance(self._source, pd.DataFrame):
            frame = self._source = self._source.copy(deep=False)
            if not has_copy_on_write():  # or else the copy would share their names
                frame.index, frame.columns = frame.index.view(), frame.columns.view()
            self.index = frame.index
        elif hasattr(self._source, "clone"):
            self._source = self._source.clone()
        elif self.index is not None:
            self.index = self.index.view()

    def detach(self, pins: Mapping[str, Callable[[], Value]]) -> None:
        """Take a snapshot, and from now on these columns from `pins` and not the user's memory."""
        self._pins.update(pins)
        self._cache = {}
        if self._seals is not None:
            return
        source, seals = self._source, Seals()
        self._seals = seals
        is_pandas = isinstance(source, pd.DataFrame)
        is_all_pinned = len(source.columns if is_pandas else self._keys) <= len(pins)
        if (
            is_all_pinned
            and self._read
            and self._read.keys() == pins.keys()
            and has_copy_on_write()
        ):
            # The columns that were read are a snapshot already, which spares a small fit a copy.
            self.index = source.index.view()
            del self._source
            return
        self._read = {}
        if is_all_pinned:
            self.snapshot()
        elif isinstance(source, dict):
            self.snapshot()
            self._source = dict(source)
            for key, entry in source.items():
                if str(key) not in pins:
                    self._source[key], is_private = private_copy(entry)
                    if not is_private:
                        seals.add(str(key), self._source[key])
        elif is_pandas and is_cheap_to_copy(source):
            self._source = source.copy()
            self.index = self._source.index
        else:
            self.snapshot()
            seals.add_columns(self._unread(), self._stored, self.rows or 0, self.is_steady)

    def spread(self, names: Sequence[str]) -> None:
        """Repeat a mapping's single values down its rows, as R's data.frame() does."""
        values = {name: self.read(name) for name in names}
        lengths = [length for name in names if (length := self._lengths[name]) is not None]
        if not names:
            self.rows = next((len(v) for v in self._source.values() if is_column(v)), 1)
        for name, value in values.items():
            if self._lengths[name] is None:
                self._cache[name] = taken(value, np.zeros(lengths[0] if lengths else 1, dtype=int))

    def fork(self) -> "Data":
        """The same data, for another fit to read and pin."""
        fork = object.__new__(Data)
        for name, value in vars(self).items():
            setattr(fork, name, value)
        fork._cache, fork._pins, fork._lengths = {}, dict(self._pins), dict(self._lengths)
        fork._read = dict(self._read)
        return fork

    def column(self, name: str) -> pd.Series:
        """A copy of one column as a Series."""
        column = self._current(name)
        if array_of(to_value(column, name)).ndim != 1:
            raise DataError(f"{name} is not a single column.")
        return self._series(column, name)

    def to_pandas(self) -> pd.DataFrame:
        """A copy of the data. Of a mapping, it has what is as long as the columns read."""
        if self.rows is not None:
            for name in self._unread():
                self._check_seal(name)
        if isinstance(self._source, pd.DataFrame):
            frame = self._source.copy()
            for name in filter(self._positions.__contains__, self._pins):
                if isinstance(column := self._current(name), Numeric | Factor):
                    frame.isetitem(self._positions[name], to_series(column, name).array)
            make_selectable(frame)
            return frame
        columns: list[pd.Series] = []
        if self.rows is None:
            named = [(name, self._current(name)) for name in self._row_wise()]
        else:
            named = [
                (name, self._current(name) if name in self._pins else self._at(position))
                for position, name in enumerate(self._headings)
            ]
        for name, column in named:
            value = _usable(column, name) if self.rows is None or name in self._pins else None
            if isinstance(value, Numeric) and value.data.ndim == 2:
                suffixes = value.names or range(1, value.data.shape[1] + 1)
                parts = zip(value.data.T, suffixes, strict=True)
                columns += [self._series(part, f"{name}{suffix}") for part, suffix in parts]
            else:
                columns.append(self._series(column, name))
        return pd.concat(columns, axis=1) if columns else pd.DataFrame(index=self.index)

    def first_cells(self) -> list[str]:
        """The text in a frame's top rows and index, where a misread header ends up."""
        if isinstance(self._source, dict):
            return []
        cells: list[Any] = []
        for position in range(min(len(self._keys), _PREVIEW_COLUMNS)):
            column = self._at(position)
            top = (column.iloc if isinstance(column, pd.Series) else column)[:_PREVIEW_ROWS]
            if isinstance(value := _usable(top, ""), Factor):
                cells += value.levels
            elif isinstance(top, pd.Series) and top.dtype == object:
                cells += top.to_list()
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
        shape["_seals"] = self._seals and self._seals.only_broken(self._stored)
        return shape | {"_source": source, "_pins": pins, "_cache": {}, "_read": {}}

    @cached
    def _source(self) -> Any:
        """The frame put together again, if `detach` kept only its columns."""
        header: Any = self._plain_header
        return pd.concat([self._read[name] for name in header], axis=1, keys=header)

    @cached
    def _keys(self) -> list[Any]:
        source = self._source
        if isinstance(source, pd.DataFrame):
            return source.columns.tolist()
        if isinstance(source, dict):
            return list(source)
        return source.column_names if library_of(source) == "pyarrow" else source.columns

    @cached
    def _headings(self) -> list[str]:
        return list(map(str, self._keys))

    @cached
    def _positions(self) -> dict[str, int]:
        return dict(zip(self._headings, range(len(self._keys)), strict=True))

    @cached
    def _repeats(self) -> dict[str, int]:
        if len(self._positions) == len(self._keys):
            return {}
        return {name: count for name, count in Counter(self._headings).items() if count > 1}

    def _at(self, position: int) -> Any:
        source, key = self._source, self._keys[position]
        if isinstance(source, pd.DataFrame):
            by_name = isinstance(key, str) and key not in self._repeats
            return source[key] if by_name else source.iloc[:, position]
        if isinstance(source, dict):
            return source[key]
        if library_of(source) != "pyarrow":
            return source[key]
        from glmkit.formula.arrow_columns import column_at

        return column_at(source, position)

    def _unread(self) -> Iterator[str]:
        return (name for name in map(str, self._keys) if name not in self._pins)

    def _stored(self, name: str) -> Any:
        if self._plain_header is not None:
            return self._source[name]
        return self._at(self._positions[name])

    def _has_changed(self, name: str) -> bool:
        return self._seals is not None and self._seals.is_broken(name, self._stored)

    def _check_seal(self, name: str) -> None:
        if self._has_changed(name):
            raise DataError(
                f"{name} has been changed in place since the fit, which did not use it and kept "
                "no copy. Fit the model again, or give it a copy of the data to begin with."
            )

    def _raw(self, name: str) -> Any:
        self._check_seal(name)
        if self._plain_header is not None and name in self._plain_header:
            return self._source[name]
        if name not in self._positions:
            raise unknown_name(name, self)
        if name in self._repeats:
            raise DataError(f"The data has {self._repeats[name]} columns named {name!r}.")
        column = self._at(self._positions[name])
        if self.rows is None and self.index is not None and isinstance(column, _LABELLED):
            # One of another length is not a column of the rows; it may be a spline's knots.
            return aligned(column, self.index, name) if len(column) == len(self.index) else column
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
        lengths = {name: len(entry) for name, entry in entries.items() if is_column(entry)}
        rows = next(filter(None, [*self._lengths.values(), *lengths.values()]), 0)
        found = []
        for name, length in (lengths | self._lengths).items():
            if length != rows:
                continue
            if name not in self._pins and self._has_changed(name):
                found.append(name)  # so that reading it is an error, and not a silent gap
                continue
            with suppress(ValueError, TypeError):
                column = self._current(name)
                value = _usable(column, name)
                if _length(value) == rows if value else holds_scalars(column, name):
                    found.append(name)
        return found


def _usable(column: Any, name: str) -> Value | None:
    try:
        return to_value(column, name)
    except DataError:
        return None


def _length(value: Value) -> int | None:
    shape = array_of(value).shape
    return shape[0] if shape else None


def _same(one: Value, other: Value) -> bool:
    levels = [value.levels if isinstance(value, Factor) else None for value in (one, other)]
    if isinstance(one, Numeric) and isinstance(other, Numeric):
        levels = [None if v.exact is None else tuple(v.exact) for v in (one, other)]
    return levels[0] == levels[1] and np.array_equal(array_of(one), array_of(other), equal_nan=True)
