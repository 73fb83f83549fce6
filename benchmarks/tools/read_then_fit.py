"""glmkit on files read whole into memory: the yardstick for streaming them."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
import pyarrow.dataset as ds

from tools.glmkit import estimates, fitted
from workload import Model, Way


def polars_scan(folder: Path, model: Model) -> Iterator[Way]:
    yield Way(lambda: estimates(fitted(pl.read_parquet(folder / "*.parquet"), model)))


def arrow_dataset(folder: Path, model: Model) -> Iterator[Way]:
    yield Way(lambda: estimates(fitted(ds.dataset(folder).to_table(), model)))
