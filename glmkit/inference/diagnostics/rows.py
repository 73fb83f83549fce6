"""A fit's rows under other weights, in another order, or read as one series."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import (
    Block,
    ChangedSource,
    MemorySource,
    Source,
)

Weigh = Callable[[Block], Floats]
Sums = tuple[Any, ...]


def reordered(data: ModelData, order: Indices) -> ModelData:
    """For sums over the rows alone: the labels and the frame keep their order."""
    return replace(data, source=MemorySource.of(data.source.whole().take(order)))


def reweighted(data: ModelData, weigh: Weigh | None) -> ModelData:
    """With these weights in place of the prior ones, or with none."""
    return replace(data, source=ChangedSource(data.source, partial(_with_weights, weigh)))


def _with_weights(weigh: Weigh | None, block: Block) -> Block:
    return replace(block, weights=weigh(block) if weigh else None)


def series_sums(source: Source, function: Callable[[Block], Sums], reach: int) -> Sums:
    """The function of all the rows as one block, found a block at a time.

    It must be a sum of terms, none of which joins rows that are more than `reach` apart.
    """
    if not reach:
        return source.reduce(function)
    return source.reduce(partial(_run, function, reach), partial(_joined, function, reach)).sums


class _Run(NamedTuple):
    """Consecutive rows: their sums, and those at each end."""

    sums: Sums
    head: Block
    tail: Block


def _ends(block: Block, reach: int) -> tuple[Block, Block]:
    rows = np.arange(len(block.y))
    return block.take(rows[:reach]), block.take(rows[-reach:])


def _run(function: Callable[[Block], Sums], reach: int, block: Block) -> _Run:
    return _Run(function(block), *_ends(block, reach))


def _joined(function: Callable[[Block], Sums], reach: int, first: _Run, second: _Run) -> _Run:
    """The terms that cross the seam are what the two ends have together and lack apart."""
    seam = Block.concatenate([first.tail, second.head])
    at_seam = map(function, (seam, first.tail, second.head))
    parts = zip(first.sums, second.sums, *at_seam, strict=True)
    sums = tuple(one + (other + (both - left - right)) for one, other, both, left, right in parts)
    head = _ends(Block.concatenate([first.head, second.head]), reach)[0]
    return _Run(sums, head, _ends(Block.concatenate([first.tail, second.tail]), reach)[1])
