"""Sums of the rows' scores by cluster. The columns of factors stay sparse."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.linalg.matrix import Matrix


class ClusterSums(NamedTuple):
    """One row for each cluster that has been met."""

    keys: Indices
    dense: Floats
    coded: sparse.csr_array

    @staticmethod
    def of(keys: Indices, x: Matrix, scores: Floats) -> "ClusterSums":
        coded = (
            Matrix(x.dense[:0], x.coded).to_sparse() if x.coded else sparse.csr_array((x.rows, 0))
        )
        return ClusterSums(keys, x.dense.T, coded).by(keys, scores)

    def by(self, keys: Indices, factors: Floats | None = None) -> "ClusterSums":
        """The sums of the rows that have the same key, each times its factor."""
        codes, distinct = pd.factorize(keys)
        rows = len(keys)
        entries = (np.ones(rows) if factors is None else factors, codes, np.arange(rows + 1))
        members = sparse.csc_array(entries, shape=(len(distinct), rows))
        return ClusterSums(distinct, members @ self.dense, members.tocsr() @ self.coded)

    def take(self, rows: Indices | slice) -> "ClusterSums":
        return ClusterSums(self.keys[rows], self.dense[rows], self.coded[rows])


def joined(parts: Sequence[ClusterSums]) -> ClusterSums:
    """The sums over all the parts."""
    if len(parts) == 1:
        return parts[0]
    keys, dense, coded = zip(*parts, strict=True)
    stacked = ClusterSums(
        np.concatenate(keys), np.concatenate(dense), sparse.vstack(coded, format="csr")
    )
    return stacked if pd.Index(stacked.keys).is_unique else stacked.by(stacked.keys)


def merge(first: list[ClusterSums], second: list[ClusterSums]) -> list[ClusterSums]:
    """Parts are joined only once they far outgrow the first, which keeps the work linear."""
    parts = first + second
    is_due = sum(len(part.keys) for part in parts) > 8 * len(parts[0].keys) + 200_000
    return [joined(parts)] if is_due else parts


def gram(columns: sparse.csr_array) -> Floats:
    """The cross-products of sparse columns, by BLAS if they are full enough."""
    if columns.shape[0] * columns.shape[1] > 10 * columns.nnz:
        return (columns.T @ columns).toarray()
    filled = columns.toarray()
    return filled.T @ filled


def pooled(pieces: Iterable[Floats]) -> Floats:
    """Orthogonal rows, as few as can be, that have the cross-products of all the pieces' rows.

    What is zero but for rounding goes, so that a singular covariance is seen to be so.
    """
    pieces, held, count = iter(pieces), [], 0
    for piece in pieces:
        held.append(piece)
        if (count := count + len(piece)) > piece.shape[1]:
            values, vectors = np.linalg.eigh(sum(rows.T @ rows for rows in chain(held, pieces)))
            kept = values > 1e-14 * values.max(initial=0)
            return (vectors[:, kept] * np.sqrt(values[kept])).T
    rows = np.vstack(held)
    values, vectors = np.linalg.eigh(rows @ rows.T)
    return vectors[:, values > 1e-14 * values.max(initial=0)].T @ rows
