"""A source that reads and encodes its rows again on every pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from glmkit.arrays import Mask
from glmkit.errors import DataError
from glmkit.formula.design import Design
from glmkit.formula.evaluate import Scope
from glmkit.formula.frames import Data
from glmkit.formula.memory import Levels, Memory
from glmkit.formula.syntax import Node, names_in
from glmkit.formula.values import Factor, Level, Value
from glmkit.formula.variables import recoded
from glmkit.linalg.layout import Layout
from glmkit.sources import response
from glmkit.sources.batches import Batches
from glmkit.sources.encoding import Encoder
from glmkit.sources.groups import group_codes
from glmkit.sources.model_frame import ModelFrame, Recipe, training_frame
from glmkit.sources.source import Block, MemorySource, Source, Totals, add

Result = TypeVar("Result")

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_NAN_BITS = np.array([np.nan]).view(np.uint64)
_LOOSE_BITS = np.uint64(20)  # a query's sums may round differently from one run to the next
_CHANGED = "The data changed between two passes over it"


def fingerprint(data: Data, columns: Sequence[str]) -> int:
    """A sum of the rows' hashes, which their order and the batches' bounds do not change."""
    hashes = np.ones(data.rows or 0, dtype=np.uint64)
    for name in columns:
        hashes *= _MIXER
        hashes += _bits(data.read(name))
    return int((hashes * (hashes >> np.uint64(29))).sum())


def _bits(value: Value) -> Any:
    if isinstance(value, Factor):
        levels = pd.util.hash_array(np.array([str(level) for level in value.levels], dtype=object))
        return (np.concatenate([levels, _NAN_BITS]) >> _LOOSE_BITS).take(value.codes)
    bits = value.data.view(np.uint64) >> _LOOSE_BITS
    return bits if bits.ndim == 1 else bits.sum(axis=1)


def check_unchanged(found: int, expected: int) -> None:
    if (found - expected) % 2**64:
        raise DataError(
            f"{_CHANGED}. A fit reads its data several times, so files must stay as they are and "
            "a query must give the same rows each time."
        )


@dataclass(frozen=True, eq=False)
class Reader:
    """Turns a batch into blocks. It holds no rows, so it is cheap to send to a worker."""

    recipe: Recipe
    learned: dict[str, Any]
    design: Design
    layout: Layout
    classes: tuple[Level, ...] | None
    columns: tuple[str, ...]
    groups: tuple[tuple[Node, tuple[Level, ...]], ...] = ()

    def frame(self, data: Data) -> ModelFrame:
        frame = training_frame(self.recipe, Scope(data, Memory(self.learned), self.recipe.context))
        if frame.count:
            response.settle_response(self.recipe, frame, data)
        return frame

    def group(self, data: Data, node: Node, used: Mask | None, rows: int) -> Factor:
        return group_codes(Scope(data, Memory({}), self.recipe.context), node, used, rows)

    def map(self, function: Callable[[Block], Result], data: Data) -> list[Result]:
        """The function of each of the batch's blocks."""
        if not data.rows or not (frame := self.frame(data)).count:
            return []
        codes = [
            recoded(self.group(data, node, frame.used, frame.count), levels, "cluster", None).codes
            for node, levels in self.groups
        ]

        def grouped(block: Block) -> Result:
            rows = slice(block.start, block.start + len(block.y))
            block.groups = tuple(column[rows].astype(np.intp) for column in codes)
            return function(block)

        vectors = response.coded_response(self.recipe, frame, self.classes)
        return Encoder(self.design, self.layout, frame, vectors).map(grouped)


class _Partial(NamedTuple):
    results: list[Any]  # one, or none if there were no rows
    fingerprint: int


def _merge_partials(
    merge: Callable[[Any, Any], Any], first: _Partial, second: _Partial
) -> _Partial:
    results = first.results + second.results
    return _Partial([reduce(merge, results)] if results else [], first[1] + second[1])


def _reduce_batch(
    reader: Reader, function: Callable[[Block], Any], merge: Any, data: Data
) -> _Partial:
    try:
        results = reader.map(function, data)
    except DataError as error:
        # The survey accepted every row, so only other rows can be refused.
        raise DataError(f"{_CHANGED}: {error}") from None
    return _Partial([reduce(merge, results)] if results else [], fingerprint(data, reader.columns))


def _group_levels(reader: Reader, nodes: Sequence[Node], data: Data) -> list[Levels]:
    if not data.rows or not (frame := reader.frame(data)).count:
        return [Levels(frozenset())] * len(nodes)
    factors = (reader.group(data, node, frame.used, frame.count) for node in nodes)
    return [Levels.of(replace(factor, declared=False)) for factor in factors]


def _merge_levels(first: list[Levels], second: list[Levels]) -> list[Levels]:
    return [a.merge(b) for a, b in zip(first, second, strict=True)]


@dataclass(eq=False)
class BatchSource(Source):
    """Memory holds a few batches and a sample, however many rows there are."""

    batches: Batches
    reader: Reader
    fingerprint: int
    known_totals: Totals | None = None
    known_sample: MemorySource | None = None

    @cached_property
    def totals(self) -> Totals:
        return self.known_totals or self.reduce(Totals.of_block, Totals.merge)

    @property
    def sample(self) -> MemorySource | None:
        return self.known_sample

    def reduce(
        self,
        function: Callable[[Block], Result],
        merge: Callable[[Result, Result], Result] = add,
    ) -> Result:
        columns = self._with_columns_of([node for node, _ in self.reader.groups])
        work = partial(_reduce_batch, self.reader, function, merge)
        results, found = self.batches.reduce(columns, work, partial(_merge_partials, merge))
        check_unchanged(found, self.fingerprint)
        return results[0]

    def map(self, function: Callable[[Block], Result]) -> list[Result]:
        raise self.absence()

    def grouped(self, nodes: Sequence[Node]) -> tuple["BatchSource", list[int]]:
        """This source with codes in its blocks' `groups`, and how many codes each has."""
        work = partial(_group_levels, self.reader, nodes)
        found = self.batches.reduce(self._with_columns_of(nodes), work, _merge_levels)
        levels = [tuple(group.result()) for group in found]
        reader = replace(self.reader, groups=tuple(zip(nodes, levels, strict=True)))
        return replace(self, reader=reader, known_totals=self.totals), list(map(len, levels))

    def _with_columns_of(self, nodes: Sequence[Node]) -> list[str]:
        header = Data(self.batches.header()) if nodes else ()
        more = (name for node in nodes for name in names_in(node) if name in header)
        return list(dict.fromkeys([*self.reader.columns, *more]))
