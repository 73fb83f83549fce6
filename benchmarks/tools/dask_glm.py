"""dask-glm's Newton solver, on a matrix that is encoded once and kept on the workers."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from dask_glm.algorithms import newton
from dask_glm.families import Poisson

from tools.shared import encode, on_cluster
from workload import NO_ERRORS, Answer, Model, Way


def _encode_partition(partition: pd.DataFrame, model: Model) -> np.ndarray:
    return encode(partition, model, intercept=True)[0]


def dask_cluster(folder: Path, model: Model) -> Iterator[Way]:
    with on_cluster(folder) as frame:
        names = encode(frame.head(), model, intercept=True)[1]
        lengths = tuple(frame.map_partitions(len).compute())

        def run() -> Answer:
            x = frame.map_partitions(_encode_partition, model, meta=np.empty((0, len(names))))
            x = x.map_blocks(np.asarray, chunks=(lengths, (len(names),))).persist()
            y = frame["y"].to_dask_array(lengths).persist()
            # The tolerance bounds the last step; Newton's error is about its square.
            coefficients = newton(x, y, family=Poisson, tol=1e-3, normalize=False)
            return Answer(coefficients, names=names)

        yield Way(run, note=NO_ERRORS)
