"""Columns that lie evenly spaced in one array, as a pandas frame's do, read as one matrix.

Copying hundreds of short columns one by one is slow, and the threads take turns at it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from glmkit.arrays import Floats
from glmkit.formula.pieces import Columns
from glmkit.formula.variables import NumericVariable
from glmkit.immutable import cached
from glmkit.linalg.long_products import product, square
from glmkit.linalg.matrix import Coded, Matrix


def in_strips(
    terms: Sequence[Columns], arrays: Mapping[int, Any]
) -> tuple[tuple[Columns, ...], dict[int, Any]]:
    """Terms and arrays that encode alike, with one term for each run of such columns."""
    runs: list[tuple[Columns, list[Floats]]] = []
    for term in terms:
        column, is_single = arrays[term.pieces[0].position], is_plain(term) and len(term.span) == 1
        if is_single and runs and _continues(term, column, *runs[-1]):
            runs[-1][1].append(column)
        else:
            runs.append((term, [column] if is_single else []))
    joined: list[Columns] = []
    strips = dict(arrays)
    for term, columns in runs:
        if len(columns) > 1:
            first, position = columns[0], -1 - len(joined)  # which no variable has
            strides = _gap(*columns[:2]), first.strides[1]
            strips[position] = as_strided(first, (len(columns), first.size), strides, False, False)
            span = range(term.span.start, term.span.start + len(columns))
            term = replace(term, pieces=(replace(term.pieces[0], position=position),), span=span)
        joined.append(term)
    return tuple(joined), {p.position: strips[p.position] for t in joined for p in t.pieces}


def is_plain(term: Columns) -> bool:
    """Whether its columns are a variable's numbers as they are."""
    first, *others = term.pieces
    return not (others or term.cells) and type(first.variable) is NumericVariable


def _continues(term: Columns, column: Floats, first: Columns, run: Sequence[Floats]) -> bool:
    if not run or term.span.start != first.span.start + len(run):
        return False
    last = run[-1]
    if column.base is None or column.base is not last.base or column.strides[1] != last.strides[1]:
        return False
    return len(run) == 1 or _gap(last, column) == _gap(*run[:2])


def _gap(first: Floats, second: Floats) -> int:
    return second.ctypes.data - first.ctypes.data


class StripMatrix(Matrix):
    """An intercept, and dense columns that stay in the frame's memory until `dense` is read."""

    def __init__(self, strip: Floats, coded: tuple[Coded, ...]) -> None:
        self.coded, self._strip, self._rest = coded, strip, Matrix(strip, coded)

    @cached
    def dense(self) -> Floats:
        return np.concatenate([np.ones((1, self.rows)), self._strip])

    @property
    def rows(self) -> int:
        return self._rest.rows

    @property
    def width(self) -> int:
        return 1 + self._rest.width

    def times(self, factors: Floats) -> Floats:
        if not factors[..., 1:].any():
            return factors[..., :1].repeat(self.rows, axis=-1)
        values = self._rest.times(factors[..., 1:])
        values += factors[..., :1]
        return values

    def transposed_times(self, vector: Floats) -> Floats:
        own = product(self._strip, vector[None])[:, 0]
        return np.concatenate([[vector.sum()], own, *self._coded_totals(vector)])

    def _dense_square(self, weights: Floats | None) -> Floats:
        roots = np.ones(self.rows) if weights is None else np.sqrt(weights)
        rooted = self._strip if weights is None else self._strip * roots
        found = np.empty((1 + len(rooted),) * 2)
        found[0] = found[:, 0] = np.append(roots.dot(roots), product(rooted, roots[None]))
        found[1:, 1:] = square(rooted)
        return found
