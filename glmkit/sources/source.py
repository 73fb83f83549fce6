"""Blocks of encoded rows, and the interface through which every model reads them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from glmkit.arrays import Floats, Indices, greatest, least
from glmkit.errors import DataError
from glmkit.immutable import cached, immutable
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import Matrix
from glmkit.sources.threads import alone, in_parallel

Result = TypeVar("Result")
Merge = Callable[[Result, Result], Result]

SAMPLE_SHARE = 16  # a sample holds one row in this many
_SAMPLE_RUN = 8  # neighbours that share a cache line come free


@dataclass(slots=True, eq=False)
class Block:
    """Some rows, complete and with positive weights."""

    x: Matrix
    y: Floats
    weights: Floats | None = None  # prior weights, times the trials of a cbind() response
    offset: Floats | None = None  # as (parts, rows) if the formula is split
    trials: Floats | None = None  # of counts by class, or of a cbind() pair that has weights
    shares: Floats | None = None  # of counts by class, as (classes, rows); y is then the commonest
    start: int = 0  # in memory: how many used rows come before these
    groups: tuple[Indices, ...] = ()  # codes of the columns asked for with `ModelData.grouped`

    @property
    def places(self) -> slice:
        """In memory: where its rows are among all those used."""
        return slice(self.start, self.start + self.x.rows)

    def take(self, rows: Indices | slice) -> "Block":
        vectors = (self.weights, self.offset, self.trials, self.shares)
        weights, offset, trials, shares = (None if v is None else v[..., rows] for v in vectors)
        return Block(self.x.take(rows), self.y[rows], weights, offset, trials, shares)

    def linear_predictor(self, layout: Layout, stored: Floats) -> Floats:
        """With the offset, for coefficients that the layout has expanded."""
        eta = layout.view(self.x).times(stored)
        if self.offset is not None:
            eta += self.offset
        return eta

    def weighted(self, values: Floats) -> Floats:
        """Row values times the prior weights."""
        return values if self.weights is None else values * self.weights

    def prior_weights(self) -> Floats:
        """As a new array, which holds ones if there are none."""
        return self.weighted(np.ones(self.x.rows))

    def total(self, values: Floats) -> float:
        """The sum of row values under the prior weights."""
        return float(values.sum() if self.weights is None else values.dot(self.weights))

    @staticmethod
    def concatenate(blocks: Sequence["Block"]) -> "Block":
        def joined(name: str) -> Any:
            vectors = [getattr(block, name) for block in blocks]
            return None if vectors[0] is None else np.concatenate(vectors, axis=-1)

        x = Matrix.concatenate([block.x for block in blocks])
        return Block(x, *map(joined, ("y", "weights", "offset", "trials", "shares")))


class Totals(NamedTuple):
    """What is known of the response before any fit."""

    rows: int
    weight: float
    sum_y: float  # weighted, as are the next two
    sum_y_squared: float
    sum_offset: float
    fractions: int  # responses that are not whole
    y_range: tuple[float, float]
    offset_range: tuple[float, float]

    @staticmethod
    def of(y: Floats, weights: Floats | None, offset: Floats | None) -> "Totals":
        weighted = y if weights is None else y * weights
        return Totals(
            len(y),
            len(y) if weights is None else float(weights.sum()),
            float(weighted.sum()),
            float(weighted.dot(y)),
            0.0
            if offset is None
            else float((offset if weights is None else offset @ weights).sum()),
            int(np.count_nonzero(y != np.rint(y))),
            extent(y),
            (0.0, 0.0) if offset is None else extent(offset),
        )

    @staticmethod
    def of_block(block: Block) -> "Totals":
        return Totals.of(block.y, block.weights, block.offset)

    def merge(self, other: "Totals") -> "Totals":
        ranges = widest(self.y_range, other.y_range), widest(self.offset_range, other.offset_range)
        return Totals._make((*add(self[:6], other[:6]), *ranges))

    @property
    def mean(self) -> float:
        return self.sum_y / self.weight


def extent(values: Floats) -> tuple[float, float]:
    """The least and the greatest value."""
    return least(values), greatest(values)


def widest(first: tuple[float, float], second: tuple[float, float]) -> tuple[float, float]:
    """The extent of two extents."""
    return min(first[0], second[0]), max(first[1], second[1])


def add(first: Any, second: Any) -> Any:
    """The sum of two numbers or arrays, or of tuples of them place by place."""
    if isinstance(first, tuple):
        sums = map(add, first, second)
        return first._make(sums) if hasattr(first, "_make") else tuple(sums)
    return None if first is None else first + second


class Source(ABC):
    """Encoded rows. A function given to it must pickle, and must not change its block."""

    in_memory = False

    @property
    @abstractmethod
    def totals(self) -> Totals:
        """The count of rows and the response's sums and range."""

    @property
    @abstractmethod
    def sample(self) -> "Source | None":
        """Rows from all over the data, for a first guess. Nothing may depend on which they are."""

    @abstractmethod
    def reduce(self, function: Callable[[Block], Result], merge: Merge[Result] = add) -> Result:
        """The function of each block, merged in a fixed order."""

    @abstractmethod
    def map(self, function: Callable[[Block], Result]) -> list[Result]:
        """The function of each block, for results that grow with the rows. Needs memory."""

    @property
    def responses(self) -> "Source":
        """The same rows, for a pass that reads no column but the intercept."""
        return self

    def just_read(self) -> AbstractContextManager[None]:
        """For the call that read the rows, during which its caller cannot change them."""
        return nullcontext()

    def absence(self) -> DataError:
        """The error for work that needs the rows in memory, when they are not."""
        return DataError(
            "This needs all the rows in memory, and the fit read them in batches. For a value per "
            "row, call predict() on the lazy frame; otherwise fit to a sample that fits in memory."
        )

    def whole(self) -> Block:
        """All the rows, which must be in memory."""
        return Block.concatenate(self.map(lambda block: block))

    def gather(self, function: Callable[[Block], Any]) -> Any:
        """One array, whose last axis is the rows, from the function's array for each block."""
        pieces = self.map(function)
        return np.concatenate(pieces, axis=-1)


class MemorySource(Source):
    """Blocks held in memory and worked on by threads."""

    in_memory = True

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = blocks

    @staticmethod
    def of(block: Block) -> "MemorySource":
        """One block of any length, cut into blocks of a good size."""
        width = len(block.x.dense) + len(block.x.coded)
        blocks = []
        for rows in block_slices(len(block.y), width):
            blocks.append(block.take(rows))
            blocks[-1].start = rows.start
        return MemorySource(blocks)

    @cached
    def totals(self) -> Totals:
        if len(self.blocks) == 1:
            return Totals.of_block(self.blocks[0])
        # On sums this short, threads would only wait for each other.
        return alone(self.reduce, Totals.of_block, Totals.merge)

    @cached
    def sample(self) -> "MemorySource":
        rows, dense = self.totals.rows, len(self.blocks[0].x.dense)
        pieces = self.map(lambda block: block.take(sample_places(len(block.y), rows, dense)))
        return MemorySource.of(Block.concatenate(pieces))

    def reduce(self, function: Callable[[Block], Result], merge: Merge[Result] = add) -> Result:
        if len(self.blocks) == 1:
            return function(self.blocks[0])
        return reduce(merge, in_parallel(function, self.blocks))

    def map(self, function: Callable[[Block], Result]) -> list[Result]:
        return list(in_parallel(function, self.blocks))


class Remainder(MemorySource):
    """A fit's rows but for some, from which a model may work out a quicker refit."""

    def __init__(self, blocks: Sequence[Block], left_out: Source) -> None:
        super().__init__(blocks)
        self.left_out = left_out


@immutable
class ChangedSource(Source):
    """Another source's blocks, each changed as it is read. The totals stay as they were."""

    source: Source
    change: Callable[[Block], Block]

    def __post_init__(self) -> None:
        self.in_memory = self.source.in_memory

    @property
    def totals(self) -> Totals:
        return self.source.totals

    @property
    def sample(self) -> None:
        return None

    def reduce(self, function: Callable[[Block], Result], merge: Merge[Result] = add) -> Result:
        return self.source.reduce(partial(_of_changed, self.change, function), merge)

    def map(self, function: Callable[[Block], Result]) -> list[Result]:
        return self.source.map(partial(_of_changed, self.change, function))


def with_groups(source: Source, codes: Sequence[Indices]) -> Source:
    """Rows in memory, whose blocks' `groups` are their share of each of the codes."""
    return ChangedSource(source, partial(_grouped, codes))


def _grouped(codes: Sequence[Indices], block: Block) -> Block:
    return replace(block, groups=tuple(each[block.places] for each in codes))


def _of_changed(
    change: Callable[[Block], Block], function: Callable[[Block], Result], block: Block
) -> Result:
    return function(change(block))


@immutable
class AbsentSource(Source):
    """Stands for the training rows in a fit that has none, such as one loaded from a file."""

    known_totals: Totals

    @property
    def totals(self) -> Totals:
        return self.known_totals

    @property
    def sample(self) -> None:
        return None

    def reduce(self, function: Callable[[Block], Result], merge: Merge[Result] = add) -> Result:
        raise self.absence()

    def map(self, function: Callable[[Block], Result]) -> list[Result]:
        raise self.absence()

    def absence(self) -> DataError:
        return DataError(
            "This needs the training rows, and a saved fit does not hold them. It can predict for "
            "new data and print its summary; for the rest, fit it to the data again."
        )


def sample_places(length: int, rows: int, dense: int) -> Indices:
    """A sample's positions among `length` of a model's `rows`, if it has `dense` columns."""
    wanted = max(rows // SAMPLE_SHARE, 25 * dense, 2000)
    gap = _SAMPLE_RUN * max(rows // wanted, 4)
    places = (np.arange(0, length, gap)[:, None] + np.arange(_SAMPLE_RUN)).ravel()
    return places[places < length]


BLOCK_ROWS = 32_768


def block_slices(rows: int, width: int, table_size: int = 0) -> list[slice]:
    """Equal runs of rows: long enough to outweigh a call and a table, short enough for the cache.

    They do not depend on the number of threads, so neither does any result.
    """
    # Threads wait less for the GIL on longer runs, but many cores need many of them.
    longest = min(max(rows // 16 + 1, BLOCK_ROWS), 2 * BLOCK_ROWS)
    length = max(min(longest, 2**20 // max(width, 1)), BLOCK_ROWS // 8, table_size // 2)
    if rows < BLOCK_ROWS // 2 and rows <= length:
        return [slice(0, rows)]
    count = 2 * -(-rows // (2 * length))
    return [slice(rows * i // count, rows * (i + 1) // count) for i in range(count)]
