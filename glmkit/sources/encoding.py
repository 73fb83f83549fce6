"""A model frame's used rows as blocks."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.formula.design import Design
from glmkit.formula.pieces import Columns
from glmkit.immutable import cached
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import Coded
from glmkit.sources.model_frame import ModelFrame
from glmkit.sources.source import (
    Block,
    MemorySource,
    Merge,
    Result,
    Source,
    Totals,
    add,
    block_slices,
    sample_places,
)
from glmkit.sources.strips import in_strips, is_plain
from glmkit.sources.threads import in_parallel, single_threaded_blas

_LONG_RUN = 2**17  # rows; on fewer, threads that sum one vector only wait for each other


class Encoder:
    """Copies runs of the used rows into blocks that share no memory with the caller's data."""

    def __init__(
        self, design: Design, layout: Layout, frame: ModelFrame, vectors: Sequence[Floats | None]
    ) -> None:
        """`vectors` are whole columns for a Block's y, weights, offset, trials and shares."""
        self.design, self.layout, self._vectors = design, layout, vectors
        self._arrays = design.conform(frame.predictors, frame.used)
        self._places = frame.places
        self._flat = len([vector for vector in vectors if vector is not None and vector.ndim == 1])
        table_size = layout.width * layout.others if layout.cells else 0
        self.runs = block_slices(frame.count, design.floats_per_row + self._flat, table_size)

    @property
    def has_every_row(self) -> bool:
        return self._places is None

    @property
    def dense_terms(self) -> list[Columns]:
        return [term for term in self.design.columns if not term.cells]

    def _rows(self, chosen: Indices | slice) -> Indices | slice:
        return chosen if self._places is None else self._places[chosen]

    def block(self, run: slice, space: Floats | None = None) -> Block:
        """One run of the used rows."""
        is_whole = self._places is None and len(self.runs) == 1
        block = self._encoded(None if is_whole else self._rows(run), run.stop - run.start, space)
        block.start = run.start
        return block

    def picked(self, positions: Indices) -> Block:
        """The used rows at these positions."""
        return self._encoded(self._rows(positions), len(positions), None)

    def picked_blocks(self, positions: Indices) -> list[Block]:
        """As `picked`, in blocks of a good size."""

        def block(run: slice, space: Floats) -> Block:
            rows = self._rows(positions[run])
            return replace(self._encoded(rows, run.stop - run.start, space), start=run.start)

        return self._side_by_side(block, block_slices(len(positions), self.design.floats_per_row))

    def extremes(self, columns: Sequence[Floats]) -> Indices:
        """The positions of the used rows in which some whole columns are least or greatest."""

        def ends(column: Floats) -> tuple[np.intp, np.intp]:
            used = np.ascontiguousarray(column[self._rows(slice(None))])
            return used.argmin(), used.argmax()

        return np.unique(list(in_parallel(ends, columns)))

    def _encoded(self, rows: Indices | slice | None, count: int, space: Floats | None) -> Block:
        line = self.design.floats_per_row
        shape = (line + self._flat, count)
        space = np.empty(shape) if space is None else space.reshape(shape)
        x = self.layout.subtract_centre(self.design.encode(self._arrays, rows, space[:line]))
        rows = slice(None) if rows is None else rows
        copies: list[Any] = []
        for vector in self._vectors:
            if vector is None:
                copies.append(None)
            elif vector.ndim == 2:
                copies.append(vector[:, rows].copy())
            else:
                space[line] = vector[rows]
                copies.append(space[line])
                line += 1
        return Block(x, *copies)

    def blocks(self) -> list[Block]:
        """All the blocks."""
        if len(self.runs) == 1:
            return [self.block(self.runs[0])]
        return self._side_by_side(self.block, self.runs)

    def _side_by_side(
        self, block: Callable[[slice, Floats], Block], runs: Sequence[slice]
    ) -> list[Block]:
        # One allocation gets huge pages; many small ones spend longer in page faults than copying.
        width = self.design.floats_per_row + self._flat
        space = np.empty(runs[-1].stop * width)

        def placed(run: slice) -> Block:
            return block(run, space[run.start * width : run.stop * width])

        return list(in_parallel(placed, runs))

    def map(self, function: Callable[[Block], Any]) -> list[Any]:
        """The function of each block, without holding them all."""
        if len(self.runs) == 1:
            return [function(self.block(self.runs[0]))]
        return list(self.each(function))

    def each(self, function: Callable[[Block], Result]) -> Iterator[Result]:
        """As `map`, without holding all the results either."""
        return in_parallel(lambda run: function(self.block(run)), self.runs)

    def coded_parts(self) -> list[tuple[Coded, ...]]:
        """Those of each block."""
        if not (terms := [term for term in self.design.columns if term.cells]):
            return [()] * len(self.runs)
        return self.of_terms(terms).map(lambda block: block.x.coded)

    def vectors(self, run: slice) -> list[Any]:
        """A block's, but not copied."""
        rows = self._rows(run)
        return [None if vector is None else vector[..., rows] for vector in self._vectors]

    def totals(self) -> Totals:
        """Those of the response, with no column encoded."""
        runs = [slice(at, at + _LONG_RUN) for at in range(0, self.runs[-1].stop, _LONG_RUN)]
        each = in_parallel(lambda run: Totals.of(*self.vectors(run)[:3]), runs)
        with single_threaded_blas():  # for a single run too
            return reduce(Totals.merge, each)

    def of_terms(self, terms: Sequence[Columns]) -> "Encoder":
        """For any intercept and some terms, among which are all the dense ones or none."""
        other = copy(self)
        other.design = replace(self.design, columns=tuple(terms))
        other._arrays = {p.position: self._arrays[p.position] for t in terms for p in t.pieces}
        if other.design.floats_per_row < self.design.floats_per_row:
            other.layout = replace(self.layout, centre=None)
        return other

    def join_strips(self) -> None:
        """Go on copying columns that lie side by side in memory as one."""
        terms, self._arrays = in_strips(self.design.columns, self._arrays)
        self.design = replace(self.design, columns=terms)

    def only_strip(self) -> Floats | None:
        """The dense columns after the intercept, if they are one array that needs no change."""
        terms, is_as_given = self.dense_terms, self.has_every_row and self.layout.centre is None
        if not (
            is_as_given and self.design.intercepts == [0] and len(terms) == 1 and is_plain(terms[0])
        ):
            return None
        return self._arrays[terms[0].pieces[0].position]

    def isolate(self) -> None:
        """Go on with private copies of the variables."""
        self._arrays, self._vectors = deepcopy((self._arrays, self._vectors))


class OnDemandSource(Source):
    """Encodes its blocks afresh in each pass, for columns far wider than their variables."""

    in_memory = True

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder

    @cached
    def totals(self) -> Totals:
        return self._encoder.totals()

    @cached
    def sample(self) -> MemorySource:
        encoder = self._encoder
        sizes = encoder.runs[-1].stop, encoder.layout.dense
        places = [run.start + sample_places(run.stop - run.start, *sizes) for run in encoder.runs]
        return MemorySource(encoder.picked_blocks(np.concatenate(places)))

    def _each(self, function: Callable[[Block], Result]) -> Iterator[Result]:
        return self._encoder.each(function)

    def reduce(self, function: Callable[[Block], Result], merge: Merge[Result] = add) -> Result:
        return reduce(merge, self._each(function))

    def map(self, function: Callable[[Block], Result]) -> list[Result]:
        return list(self._each(function))


def model_columns(layout: Layout, block: Block) -> Floats:
    """A block as the user's model matrix, transposed."""
    return layout.spelled_out(block.x).T
