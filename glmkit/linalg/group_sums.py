"""Sums of a matrix's columns within groups of its rows, such as classes or levels."""

from typing import Any

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.linalg.matrix import Matrix

FEW_CELLS = 16  # up to here a product with indicators is quicker than counting by codes
_RUN = 4096  # rows whose spelled-out columns stay in the cache


def group_sums(x: Matrix, codes: Indices, weights: Floats | None, count: int) -> Floats:
    """Each stored column's weighted sum in each of `count` groups, as (groups, columns)."""

    def weighted(values: Floats, rows: slice = slice(None)) -> Floats:
        return values[..., rows] if weights is None else values[..., rows] * weights[rows]

    sums: list[Any]
    if count <= FEW_CELLS:
        sums = [np.zeros((len(x.dense), count))]
        for run in runs(x.rows, len(x.dense)):
            sums[0] += weighted(x.dense, run) @ (1.0 * (codes[run] == np.arange(count)[:, None])).T
    else:
        sums = [np.bincount(codes, weighted(column), count)[None] for column in x.dense]
    for part in x.coded:
        values = part.values if weights is None else part.scaled(weights)
        cells = np.bincount(part.codes * count + codes, values, part.cells * count)
        sums.append(cells.reshape(part.cells, count))
    return np.concatenate([np.empty((0, count)), *sums]).T


def transposed_times(x: Matrix, vectors: Floats) -> Floats:
    """X' times each row of a matrix."""
    coded = [np.array([part.totals(vector) for vector in vectors]) for part in x.coded]
    return np.hstack([vectors @ x.dense.T, *coded])


def runs(rows: int, width: int) -> list[slice]:
    length = max(_RUN, 16 * width)
    return [slice(start, start + length) for start in range(0, max(rows, 1), length)]
