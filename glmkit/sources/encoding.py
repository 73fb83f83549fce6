"""A model frame's used rows as blocks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glmkit.arrays import Floats
from glmkit.formula.design import Design
from glmkit.linalg.layout import Layout
from glmkit.sources.model_frame import ModelFrame
from glmkit.sources.source import Block, block_slices
from glmkit.sources.threads import in_parallel


class Encoder:
    """Copies runs of the used rows into blocks that share no memory with the caller's data."""

    def __init__(
        self, design: Design, layout: Layout, frame: ModelFrame, vectors: Sequence[Floats | None]
    ) -> None:
        """`vectors` are whole columns for a Block's y, weights, offset, trials and shares."""
        self._design, self._layout, self._vectors = design, layout, vectors
        self._arrays = design.conform(frame.predictors, frame.used)
        self._places = frame.places
        self._width = design.floats_per_row + len(
            [vector for vector in vectors if vector is not None and vector.ndim == 1]
        )
        table_size = layout.width * layout.others if layout.cells else 0
        self._runs = block_slices(frame.count, self._width, table_size)

    def _block(self, run: slice, space: Floats | None = None) -> Block:
        shape = (self._width, run.stop - run.start)
        space = np.empty(shape) if space is None else space.reshape(shape)
        rows = run if self._places is None else self._places[run]
        line = self._design.floats_per_row
        is_whole = self._places is None and len(self._runs) == 1
        x = self._design.encode(self._arrays, None if is_whole else rows, space[:line])
        x = self._layout.subtract_centre(x)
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
        block = Block(x, *copies)
        block.start = run.start
        return block

    def blocks(self) -> list[Block]:
        """All the blocks."""
        if len(self._runs) == 1:
            return [self._block(self._runs[0])]
        # One allocation gets huge pages; many small ones spend longer in page faults than copying.
        space, width = np.empty(self._runs[-1].stop * self._width), self._width

        def placed(run: slice) -> Block:
            return self._block(run, space[run.start * width : run.stop * width])

        return list(in_parallel(placed, self._runs))

    def map(self, function: Callable[[Block], Any]) -> list[Any]:
        """The function of each block, without holding them all."""
        if len(self._runs) == 1:
            return [function(self._block(self._runs[0]))]
        return list(in_parallel(lambda run: function(self._block(run)), self._runs))


def model_columns(layout: Layout, block: Block) -> Floats:
    """A block as the user's model matrix, transposed."""
    return layout.spelled_out(block.x).T
