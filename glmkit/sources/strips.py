"""Columns that lie evenly spaced in one array, as a pandas frame's do, read as one matrix.

Copying hundreds of short columns one by one is slow, and the threads take turns at it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from numpy.lib.stride_tricks import as_strided

from glmkit.arrays import Floats
from glmkit.formula.pieces import Columns
from glmkit.formula.variables import NumericVariable


def in_strips(
    terms: Sequence[Columns], arrays: Mapping[int, Any]
) -> tuple[tuple[Columns, ...], dict[int, Any]]:
    """Terms and arrays that encode alike, with one term for each run of such columns."""
    runs: list[tuple[Columns, list[Floats]]] = []
    for term in terms:
        piece, *others = term.pieces
        is_plain = not others and type(piece.variable) is NumericVariable and len(term.span) == 1
        if is_plain and runs and _continues(term, arrays[piece.position], *runs[-1]):
            runs[-1][1].append(arrays[piece.position])
        else:
            runs.append((term, [arrays[piece.position]] if is_plain else []))
    joined, strips = [], dict(arrays)
    for term, columns in runs:
        if len(columns) > 1:
            first, position = columns[0], -1 - len(joined)  # which no variable has
            strides = _gap(*columns[:2]), first.strides[1]
            strips[position] = as_strided(first, (len(columns), first.size), strides, False, False)
            span = range(term.span.start, term.span.start + len(columns))
            term = replace(term, pieces=(replace(term.pieces[0], position=position),), span=span)
        joined.append(term)
    return tuple(joined), {p.position: strips[p.position] for t in joined for p in t.pieces}


def _continues(term: Columns, column: Floats, first: Columns, run: Sequence[Floats]) -> bool:
    if not run or term.span.start != first.span.start + len(run) or term.cells:
        return False
    last = run[-1]
    if column.base is None or column.base is not last.base or column.strides[1] != last.strides[1]:
        return False
    return len(run) == 1 or _gap(last, column) == _gap(*run[:2])


def _gap(first: Floats, second: Floats) -> int:
    return second.ctypes.data - first.ctypes.data
