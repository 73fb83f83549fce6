"""A model frame's used rows as blocks."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import reduce
from typing import Any

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.formula.design import Design
from glmkit.immutable import cached
from glmkit.linalg.layout import Layout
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
from glmkit.sources.threads import in_parallel


class Encoder:
    """Copies runs of the used rows into blocks that share no memory with the caller's data."""

    def __init__(
        self, design: Design, layout: Layout, frame: ModelFrame, vectors: Sequence[Floats | None]
    ) -> None:
        """`vectors` are whole columns for a Block's y, weights, offset, trials and shares."""
        self._design, self.layout, self._vectors = design, layout, vectors
        self._arrays = design.conform(frame.predictors, frame.used)
        self._places = frame.places
        self._width = design.floats_per_row + len(
            [vector for vector in vectors if vector is not None and vector.ndim == 1]
        )
        table_size = layout.width * layout.others if layout.cells else 0
        self.runs = block_slices(frame.count, self._width, table_size)

    def block(self, run: slice, space: Floats | None = None) -> Block:
        """One run of the used rows."""
        rows = run if self._places is None else self._places[run]
        is_whole = self._places is None and len(self.runs) == 1
        block = self._encoded(None if is_whole else rows, run.stop - run.start, space)
        block.start = run.start
        return block

    def picked(self, positions: Indices) -> Block:
        """The used rows at these positions."""
        rows = positions if self._places is None else self._places[positions]
        return self._encoded(rows, len(positions), None)

    def _encoded(self, rows: Indices | slice | None, count: int, space: Floats | None) -> Block:
        shape = (self._width, count)
        space = np.empty(shape) if space is None else space.reshape(shape)
        line = self._design.floats_per_row
        x = self.layout.subtract_centre(self._design.encode(self._arrays, rows, space[:line]))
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

    def isolate(self) -> None:
        """Go on with private copies of the variables."""
        self._arrays, self._vectors = deepcopy((self._arrays, self._vectors))

    def blocks(self) -> list[Block]:
        """All the blocks."""
        if len(self.runs) == 1:
            return [self.block(self.runs[0])]
        # One allocation gets huge pages; many small ones spend longer in page faults than copying.
        space, width = np.empty(self.runs[-1].stop * self._width), self._width

        def placed(run: slice) -> Block:
            return self.block(run, space[run.start * width : run.stop * width])

        return list(in_parallel(placed, self.runs))

    def map(self, function: Callable[[Block], Any]) -> list[Any]:
        """The function of each block, without holding them all."""
        if len(self.runs) == 1:
            return [function(self.block(self.runs[0]))]
        return list(self.each(function))

    def each(self, function: Callable[[Block], Result]) -> Iterator[Result]:
        """As `map`, without holding all the results either."""
        return in_parallel(lambda run: function(self.block(run)), self.runs)

    def totals(self) -> Totals:
        """Those of the response, with no column encoded."""
        rows = slice(None) if self._places is None else self._places
        vectors: list[Any] = [None if v is None else v[..., rows] for v in self._vectors[:3]]
        return Totals.of(*vectors)


class OnDemandSource(Source):
    """Encodes its blocks afresh in each pass, for columns far wider than their variables."""

    in_memory = True

    def __init__(self, encoder: Encoder) -> None:
        encoder.isolate()
        self._encoder = encoder

    @cached
    def totals(self) -> Totals:
        return self._encoder.totals()

    @cached
    def sample(self) -> MemorySource:
        rows, dense = self.totals.rows, self._encoder.layout.dense
        return MemorySource.of(self._encoder.picked(sample_places(rows, rows, dense)))

    def reduce(self, function: Callable[[Block], Result], merge: Merge[Result] = add) -> Result:
        return reduce(merge, self._encoder.each(function))

    def map(self, function: Callable[[Block], Result]) -> list[Result]:
        return self._encoder.map(function)


def model_columns(layout: Layout, block: Block) -> Floats:
    """A block as the user's model matrix, transposed."""
    return layout.spelled_out(block.x).T
