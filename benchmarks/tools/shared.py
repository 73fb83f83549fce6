"""What several tools need: a model matrix, a tolerance, a cluster, a new process."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from workload import Answer, Model, Way

COMPARED_ROWS = 1_000


def encode(
    frame: pd.DataFrame, model: Model, *, intercept: bool = False, sparse: bool = False
) -> tuple[Any, list[str]]:
    """The model matrix and its column names, built straight from the factors' codes."""
    names = ["Intercept"] * intercept + list(model.numbers)
    numbers = frame[list(model.numbers)].to_numpy()
    if not model.factors and not intercept:
        return numbers, names
    dense_width, rows, factors = len(names), len(frame), []
    for name in model.factors:
        factor = frame[name].astype("category").array
        factors.append((len(names) - 1, factor.codes.astype(np.int32)))
        names += [name + level for level in factor.categories[1:]]

    if sparse:
        from scipy.sparse import csr_array

        # Every row gets the same number of entries; a baseline level's is a zero, dropped below.
        values = np.column_stack(
            [np.ones((rows, int(intercept))), numbers, *(codes > 0 for _, codes in factors)]
        )
        places = np.empty(values.shape, np.int32)
        places[:, :dense_width] = np.arange(dense_width)
        for column, (start, codes) in enumerate(factors, dense_width):
            places[:, column] = start + codes
        starts = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
        matrix = csr_array((values.ravel(), places.ravel(), starts), shape=(rows, len(names)))
        matrix.eliminate_zeros()
        return matrix, names

    matrix = np.zeros((rows, len(names)))
    matrix[:, : int(intercept)] = 1
    matrix[:, int(intercept) : dense_width] = numbers
    for start, codes in factors:
        present = np.flatnonzero(codes)
        matrix[present, start + codes[present]] = 1
    return matrix, names


def level_counts(frame: pd.DataFrame, model: Model) -> list[int]:
    return [frame[name].nunique() for name in model.factors]


def gradient_tolerance(frame: pd.DataFrame, model: Model) -> float:
    """A loose bound on the mean gradient that still passes the agreement check."""
    return 0.03 / (len(frame) * max(level_counts(frame, model), default=1)) ** 0.5


def first_rows(values: Any) -> Answer:
    return Answer(np.asarray(values)[:COMPARED_ROWS])


def nothing(_: object) -> Answer:
    return Answer()


@contextmanager
def on_cluster(folder: Path) -> Iterator[Any]:
    """The Parquet files as a Dask DataFrame held by two worker processes on loopback."""
    import dask.dataframe as dd
    from distributed import Client, LocalCluster, wait

    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster),
    ):
        frame = dd.read_parquet(folder).persist()
        wait(frame)
        yield frame


def in_new_process(frame: pd.DataFrame, code: str) -> Iterator[Way]:
    """Run `code` in a new interpreter that has read `frame` from a CSV file."""
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        frame.to_csv(file.name, index=False)
        script = f"import pandas; frame = pandas.read_csv({file.name!r}); {code}"
        yield Way(lambda: subprocess.run([sys.executable, "-c", script], check=True), nothing)
