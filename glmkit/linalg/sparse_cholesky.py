"""The root of a sparse matrix that ends in a dense block, and the inverse on the same pattern.

Columns that do not touch each other are eliminated together, in one round. The
inverse follows from the rounds in reverse, by the recurrence of Takahashi, Fagan and Chen (1973).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from glmkit.arrays import NO_INDICES, Floats, Indices
from glmkit.immutable import immutable
from glmkit.linalg.elimination import Elimination
from glmkit.linalg.matrix import check_cross_products

_BLAS_GAIN = 100  # about how many entries of a dense product cost as much as one scattered update
_MANY_PAIRS = 2**21  # past which their memory is worth spending only for a tenfold gain


class _Round(NamedTuple):
    """Some pivots, and the entries beside them as a compressed matrix with a row for each."""

    nodes: Indices | slice
    pivots: Indices  # their slots
    entries: Indices  # their slots
    owners: Indices  # each entry's row
    columns: Indices
    starts: Indices
    # Each entry, with itself and each later one in its row, updates one slot.
    partners: Indices
    targets: Indices
    partner_starts: Indices
    # The entries whose pairs are so many that one dense product makes their updates instead.
    bulk: Indices


@immutable
class SparsePattern:
    """Where each entry of the upper triangle is kept, in one vector of slots."""

    size: int
    first_dense: int
    keys: Indices  # row * size + column, ascending, for the rows before the dense block
    rounds: list[_Round]

    @staticmethod
    def of(rows: Indices, columns: Indices, size: int, first_dense: int) -> "SparsePattern":
        """From the places of a matrix's entries, in either triangle. Its order is kept."""
        check_cross_products(size - first_dense, size - first_dense)
        if not first_dense:
            return SparsePattern(size, 0, NO_INDICES, [])
        upper, stages = _filled(rows, columns, size, first_dense)
        keys = np.repeat(np.arange(first_dense) * size, np.diff(upper.indptr)) + upper.indices
        pattern = SparsePattern(size, first_dense, keys, [])
        pattern.rounds.extend(pattern._round(upper, nodes) for nodes in stages)
        return pattern

    @property
    def dense_size(self) -> int:
        return self.size - self.first_dense

    @property
    def slot_count(self) -> int:
        return len(self.keys) + self.dense_size**2

    def slots(self, rows: Indices, columns: Indices) -> Indices:
        low, high = np.minimum(rows, columns).astype(np.intp), np.maximum(rows, columns)
        found = (low - self.first_dense) * self.dense_size + high
        found += len(self.keys) - self.first_dense
        if self.first_dense:
            is_sparse = low < self.first_dense
            found[is_sparse] = self.keys.searchsorted(low[is_sparse] * self.size + high[is_sparse])
        return found

    def dense_block(self, values: Floats) -> Floats:
        """A view whose lower triangle is in use, in the order that LAPACK works on in place."""
        return values[len(self.keys) :].reshape(self.dense_size, self.dense_size).T

    def _round(self, upper: sparse.csr_array, nodes: Indices) -> _Round:
        pivots = upper.indptr[nodes].astype(np.intp)
        counts = upper.indptr[nodes + 1] - pivots - 1
        entries, starts = _runs(pivots + 1, counts)
        owners, columns = np.repeat(np.arange(len(nodes)), counts), upper.indices[entries]
        pairs = starts[owners + 1] - np.arange(len(entries))
        bulk = np.flatnonzero(columns >= self.first_dense)
        scattered = pairs[bulk].sum()
        cost = _BLAS_GAIN * scattered * (10 if scattered > _MANY_PAIRS else 1)
        if cost < len(nodes) * self.dense_size**2:
            bulk = NO_INDICES
        pairs[bulk] = 0
        check_cross_products(int(pairs.sum()), 1)
        partners, partner_starts = _runs(np.arange(len(entries)), pairs)
        targets = self.slots(np.repeat(columns, pairs), columns[partners])
        updates = partners, targets, partner_starts
        is_run = nodes[-1] - nodes[0] < len(nodes)
        held = slice(nodes[0], nodes[-1] + 1) if is_run else nodes
        return _Round(held, pivots, entries, owners, columns, starts, *updates, bulk)


def _runs(firsts: Indices, counts: Indices) -> tuple[Indices, Indices]:
    """Runs of consecutive numbers end to end, and where each starts and the last ends."""
    starts = np.concatenate([[0], np.cumsum(counts)])
    return np.repeat(firsts - starts[:-1], counts) + np.arange(starts[-1]), starts


def _filled(
    rows: Indices, columns: Indices, size: int, count: int
) -> tuple[sparse.csr_array, list[Indices]]:
    """The first `count` rows of the factor's pattern, and the nodes of each round."""
    low, high, diagonal = np.minimum(rows, columns), np.maximum(rows, columns), np.arange(count)
    places = (np.concatenate([diagonal, each[low < count]]) for each in (low, high))
    upper = sparse.csr_array(
        (np.ones(count + np.sum(low < count), bool), tuple(places)), (count, size)
    )
    waiting, stages = diagonal, []
    while len(waiting):
        # A node waits for every earlier neighbour, and its own row counts it once.
        is_ready = np.bincount(upper[waiting].indices, minlength=size)[waiting] == 1
        stages.append(waiting[is_ready])
        waiting = waiting[~is_ready]
        if len(waiting):
            beside = upper[stages[-1]]
            upper = upper + sparse.triu(beside[:, :count].T @ beside, format="csr")
    upper.sort_indices()
    return upper, stages


class SparseCholesky:
    """Of a positive definite matrix, whose slots it overwrites."""

    def __init__(self, pattern: SparsePattern, values: Floats) -> None:
        self._pattern, dense = pattern, pattern.dense_block(values)
        self._rounds: list[tuple[_Round, Elimination]] = []
        for stage in pattern.rounds:
            pivots = values[stage.pivots]
            if not len(stage.entries):
                self._rounds.append((stage, Elimination.of(pivots, np.empty((len(pivots), 0)))))
                continue
            entries = values[stage.entries], stage.columns, stage.starts
            step = Elimination.of(pivots, sparse.csr_array(entries, (len(pivots), pattern.size)))
            self._rounds.append((stage, step))
            ties = step.ties.data
            updates = np.repeat(ties, np.diff(stage.partner_starts))
            updates *= ties[stage.partners]
            np.subtract.at(values, stage.targets, updates)
            if len(stage.bulk):
                dense -= replace(step, ties=self._spread(stage, ties)[0]).taken().T
        self._dense, failed = lapack.dpotrf(dense, lower=1, clean=0, overwrite_a=1)
        logs = sum(step.log_determinant for _, step in self._rounds)
        logs += 2 * np.log(self._dense.diagonal()).sum()
        self.log_determinant = np.nan if failed else float(logs)

    def _spread(self, stage: _Round, values: Floats) -> tuple[Floats, tuple[Indices, Indices]]:
        """The bulk entries as (nodes, dense columns), and their places there."""
        places = stage.owners[stage.bulk], stage.columns[stage.bulk] - self._pattern.first_dense
        spread = np.zeros((len(stage.pivots), self._pattern.dense_size))
        spread[places] = values[stage.bulk]
        return spread, places

    def _forward(self, right: Floats) -> Floats:
        """Each column's sides, once the sparse columns before it have been eliminated."""
        x = right.copy()
        for stage, step in self._rounds:
            if len(stage.entries):
                x -= step.passed_on(x[stage.nodes])
        return x

    def solve(self, right: Floats) -> Floats:
        """For a vector, or for each column of a matrix."""
        if not (edge := self._pattern.first_dense):
            return lapack.dpotrs(self._dense, right, lower=1)[0]
        x = self._forward(right)
        if edge < len(x):
            x[edge:] = lapack.dpotrs(self._dense, x[edge:], lower=1)[0]
        for stage, step in reversed(self._rounds):
            x[stage.nodes] = step.alone(x[stage.nodes])
            if len(stage.entries):
                x[stage.nodes] -= step.explained(x)
        return x

    def quadratic(self, right: Floats) -> Floats:
        """R' A^-1 R for a matrix R, at half the cost of a solve."""
        edge, x = self._pattern.first_dense, self._forward(right)
        for stage, step in self._rounds:
            x[stage.nodes] = step.whitened(x[stage.nodes])
        if x[edge:].size:
            x[edge:] = blas.dtrsm(1.0, self._dense, x[edge:], lower=1)
        return x.T @ x

    def inverse(self) -> Floats:
        """The inverse's entries in the slots."""
        pattern = self._pattern
        values = np.empty(pattern.slot_count)
        if (dense := pattern.dense_block(values)).size:
            dense[:] = self._dense
            lapack.dpotri(dense, lower=1, overwrite_c=1)
        for stage, step in reversed(self._rounds):
            values[stage.pivots] = 1 / step.pivots
            if not len(stage.entries):
                continue
            ratios = step.ties.data * step.scales[stage.owners]
            sums = _paired_sums(stage, values[stage.targets], ratios)
            if len(stage.bulk):
                spread, places = self._spread(stage, ratios)
                sums[stage.bulk] += blas.dsymm(1.0, dense, spread.T, lower=1).T[places]
            values[stage.entries] = -sums
            values[stage.pivots] += np.bincount(stage.owners, ratios * sums, len(stage.pivots))
        return values


def _paired_sums(stage: _Round, known: Floats, ratios: Floats) -> Floats:
    """For each entry, the sum over its row's entries of their ratios times the pair's inverse."""
    if not len(known):
        return np.zeros(len(ratios))
    starts = stage.partner_starts
    known[starts[:-1][np.diff(starts) > 0]] /= 2  # An entry meets itself in both triangles.
    triangle = sparse.csr_array((known, stage.partners, starts), (len(ratios),) * 2)
    return triangle @ ratios + triangle.T @ ratios
