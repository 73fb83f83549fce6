"""Data that is read a piece at a time: a polars LazyFrame, a pyarrow Dataset, a Dask DataFrame."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, TypeAlias, TypeVar

import pandas as pd

from glmkit.errors import DataError, InputTypeError, MissingPackageError
from glmkit.formula.columns import library_of
from glmkit.formula.frames import Data
from glmkit.immutable import cached
from glmkit.progress import Passes
from glmkit.sources.source import Merge
from glmkit.sources.threads import alone, in_parallel

Result = TypeVar("Result")
Labelled: TypeAlias = pd.Series | pd.DataFrame

BATCH_ROWS = 131_072
# By the bytes in a float: the share of it that a query may round differently from run to run.
_ROUNDINGS = {2: 1e-2, 4: 1e-5, 8: 1e-13}
_BRANCHES = 8  # of the tree in which Dask merges results


class Batches(ABC):
    """A frame that can be read any number of times, but not all at once."""

    is_local = True  # its rows come to this process

    def __init__(self, native: Any) -> None:
        self.native = native
        self._passes = Passes()

    @abstractmethod
    def header(self) -> Any:
        """An eager frame with every column and no rows."""

    @abstractmethod
    def reduce(
        self, columns: Sequence[str], function: Callable[[Data], Result], merge: Merge[Result]
    ) -> Result:
        """One pass: the function of each batch, merged in order."""

    @cached
    def roundings(self) -> dict[str, float]:
        """The columns of floats that a query may compute, with the rounding that each may have."""
        return {name: _ROUNDINGS.get(size, 0.0) for name, size in self._float_sizes().items()}

    def _float_sizes(self) -> dict[str, int]:
        return {}

    def thinned(self, columns: Sequence[str], gap: int) -> "Batches | None":
        """Every `gap`-th row, held where the rows are, if that is not this process."""
        return None

    @abstractmethod
    def lazily(
        self, columns: Sequence[str], function: Callable[[Data], Labelled], like: Labelled
    ) -> Any:
        """The function's rows for each batch, computed when the user reads them.

        `like` has the result's columns and types, and a row if any of them is not float.
        """


class _Streamed(Batches):
    @abstractmethod
    def _read(self, columns: Sequence[str]) -> Iterable[Any]: ...

    def reduce(
        self, columns: Sequence[str], function: Callable[[Data], Result], merge: Merge[Result]
    ) -> Result:
        def numbered() -> Iterator[tuple[Any, int]]:
            start = 0
            try:
                for frame in self._passes.steps(self._read(columns), "reading batches"):
                    yield frame, start
                    start += len(frame)
            except Exception as error:
                raise DataError(
                    f"The data could not be read after {start:,} rows; if it changed between two "
                    f"passes, open it again. The reader said: {error}"
                ) from error
            if not start:
                yield self.header(), 0

        def work(batch: tuple[Any, int]) -> Result:
            (frame, start), data = batch, Data(batch[0])
            data.index = pd.RangeIndex(start, start + len(frame))  # for messages that name rows
            return function(data)

        return reduce(merge, in_parallel(work, numbered()))


class _Polars(_Streamed):
    def header(self) -> Any:
        return self.native.collect_schema().to_frame()

    def _float_sizes(self) -> dict[str, int]:
        import polars as pl

        sizes = {pl.Float16: 2, pl.Float32: 4, pl.Float64: 8}
        schema = self.native.collect_schema()
        return {name: sizes[type(dtype)] for name, dtype in schema.items() if dtype.is_float()}

    def _read(self, columns: Sequence[str]) -> Iterable[Any]:
        import polars as pl

        if tuple(map(int, pl.__version__.split(".")[:2])) < (1, 37):
            raise MissingPackageError(
                "A LazyFrame needs polars 1.37 or later: earlier releases end a pass without a "
                "word when a file cannot be read. Run pip install --upgrade polars."
            )
        return self._selected(columns).collect_batches(chunk_size=BATCH_ROWS)

    def _selected(self, columns: Sequence[str]) -> Any:
        import polars as pl

        # By place, since polars reads a name such as "^a$" as a pattern. In the file's order,
        # since reordering adds a stage to the query that buffers many row groups.
        names = self.native.collect_schema().names()
        return self.native.select(pl.nth(sorted(map(names.index, columns))))

    def lazily(
        self, columns: Sequence[str], function: Callable[[Data], Labelled], like: Labelled
    ) -> Any:
        import polars as pl

        def batch(frame: Any) -> Any:
            return pl.DataFrame(_columns_of(_on_partition(function, frame)), schema)

        schema = pl.DataFrame(_columns_of(like)).schema
        return self._selected(columns).map_batches(
            batch,
            schema=schema,
            streamable=True,
            predicate_pushdown=False,
            projection_pushdown=False,
        )


class _Arrow(_Streamed):
    def header(self) -> Any:
        import pyarrow as pa

        return pa.Table.from_batches([], self.native.schema)

    def _read(self, columns: Sequence[str]) -> Iterable[Any]:
        import pyarrow as pa
        import pyarrow.dataset as ds

        options = {}
        if isinstance(getattr(self.native, "format", None), ds.ParquetFileFormat):
            # Left on, it fetches a whole file ahead of the batches.
            options["fragment_scan_options"] = ds.ParquetFragmentScanOptions(pre_buffer=False)
        batches = self.native.to_batches(
            columns={name: ds.field(name) for name in columns},
            batch_size=BATCH_ROWS,
            batch_readahead=2,
            fragment_readahead=1,
            **options,
        )
        # The reader drops the fields' notes, which may be all that marks pandas' periods.
        schema = pa.schema(map(self.native.schema.field, columns))
        return (pa.Table.from_arrays(batch.columns, schema=schema) for batch in batches)

    def lazily(
        self, columns: Sequence[str], function: Callable[[Data], Labelled], like: Labelled
    ) -> Any:
        import pyarrow as pa

        def batches() -> Iterator[Any]:
            for table in self._read(columns):
                yield pa.record_batch(_columns_of(function(Data(table))), schema)

        schema = pa.record_batch(_columns_of(like)).schema
        return pa.RecordBatchReader.from_batches(schema, batches())


class _Dask(Batches):
    is_local = False
    _thinned: tuple[Any, "_Dask"] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_thinned": None}

    def thinned(self, columns: Sequence[str], gap: int) -> "_Dask":
        from dask.base import get_scheduler

        # What a Client holds is gone once it closes, and the fit may outlive it.
        key = (get_scheduler(), tuple(columns), gap)
        if self._thinned is None or self._thinned[0] != key:
            rows = self._selected(columns).map_partitions(_every, gap)
            self._thinned = key, _Dask(rows.repartition(npartitions=1).persist())
        return self._thinned[1]

    def header(self) -> Any:
        from dask.dataframe.utils import make_meta

        return make_meta(self.native)

    def _float_sizes(self) -> dict[str, int]:
        dtypes = self.native.dtypes.items()
        return {
            str(key): getattr(dtype, "itemsize", 8) for key, dtype in dtypes if dtype.kind == "f"
        }

    def _selected(self, columns: Sequence[str]) -> Any:
        return self.native[[key for key in self.native.columns if str(key) in columns]]

    def reduce(
        self, columns: Sequence[str], function: Callable[[Data], Result], merge: Merge[Result]
    ) -> Result:
        import dask

        # As a node of the graph, the function is sent once and not with every partition.
        shared = dask.delayed(function, traverse=False)
        partitions = self._selected(columns).to_delayed()
        level = [dask.delayed(_on_partition)(shared, partition) for partition in partitions]
        while len(level) > 1:
            groups = (level[at : at + _BRANCHES] for at in range(0, len(level), _BRANCHES))
            level = [dask.delayed(partial(_merged, merge))(*group) for group in groups]
        with self._passes.clock("waiting for Dask"):
            return level[0].compute()

    def lazily(
        self, columns: Sequence[str], function: Callable[[Data], Labelled], like: Labelled
    ) -> Any:
        meta = like.iloc[:0].set_axis(self.header().index)
        return self._selected(columns).map_partitions(partial(_on_partition, function), meta=meta)


def _on_partition(function: Callable[[Data], Result], frame: Any) -> Result:
    return alone(function, Data(frame))


def _every(frame: pd.DataFrame, gap: int) -> pd.DataFrame:
    return frame.iloc[::gap].copy()


def _merged(merge: Merge[Result], *results: Result) -> Result:
    return reduce(merge, results)


def _columns_of(result: Labelled) -> dict[str, Any]:
    """Floats as they are; other types as lists, in which polars and Arrow read None as null."""
    return {
        str(name): column.to_numpy()
        if column.dtype == float
        else column.to_numpy(dtype=object, na_value=None).tolist()
        for name, column in pd.DataFrame(result).items()
    }


def as_batches(data: Any) -> Batches | None:
    """The data as batches, or None if it is not of a kind that is read in pieces."""
    if data is None or isinstance(data, pd.DataFrame | dict):
        return None
    if isinstance(data, Batches):
        return data
    library = library_of(data)
    if library == "polars" and hasattr(data, "collect_schema"):
        return _Polars(data) if hasattr(data, "sink_parquet") else None
    if library == "pyarrow" and hasattr(data, "get_fragments"):
        return _Arrow(data)
    if library == "dask" and hasattr(data, "columns"):
        return _Dask(data)
    if library == "pyarrow" and type(data).__name__ in ("Scanner", "ParquetDataset"):
        raise InputTypeError(
            f"Give a pyarrow Dataset in place of a {type(data).__name__}: "
            "pyarrow.dataset.dataset(path), with .filter(condition) to choose rows."
        )
    if isinstance(data, Iterator) or hasattr(data, "read_next_batch"):
        raise InputTypeError(
            f"A {type(data).__name__} can be read only once, and a fit takes several passes. Give "
            "a polars LazyFrame, such as pl.scan_csv(path), a pyarrow Dataset or a Dask DataFrame."
        )
    return None
