"""A source that reads and encodes its rows again on every pass."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from glmkit.errors import DataError
from glmkit.formula.deparse import deparse
from glmkit.formula.design import Design
from glmkit.formula.evaluate import Scope
from glmkit.formula.frames import Data
from glmkit.formula.memory import Levels, Memory
from glmkit.formula.syntax import Node, names_in
from glmkit.formula.values import Level
from glmkit.formula.variables import recoded
from glmkit.immutable import cached, immutable
from glmkit.linalg.layout import Layout
from glmkit.sources import response
from glmkit.sources.batches import Batches
from glmkit.sources.encoding import Encoder
from glmkit.sources.fingerprint import CHANGED, Fingerprint, check_unchanged, fingerprint
from glmkit.sources.groups import check_none_missing, group_codes, group_factor
from glmkit.sources.learning import LearningTask, learn, used_context
from glmkit.sources.model_frame import ModelFrame, training_frame
from glmkit.sources.recipe import Recipe
from glmkit.sources.sampling import MAX_SAMPLE_CELLS
from glmkit.sources.source import SAMPLE_SHARE, Block, MemorySource, Merge, Source, Totals, add

Result = TypeVar("Result")


@immutable
class Reader:
    """Turns a batch into blocks. It holds no rows, so it is cheap to send to a worker."""

    recipe: Recipe
    learned: dict[str, Any]
    design: Design
    layout: Layout
    classes: tuple[Level, ...] | None
    columns: tuple[str, ...]
    roundings: Mapping[str, float]  # as `fingerprint` takes them
    groups: tuple[tuple[Node, tuple[Level, ...]], ...] = ()

    def fingerprint(self, data: Data) -> Fingerprint:
        return fingerprint(data, self.columns, self.roundings)

    def frame(self, data: Data) -> ModelFrame:
        frame = training_frame(self.recipe, Scope(data, Memory(self.learned), self.recipe.context))
        if frame.count:
            response.settle_response(self.recipe, frame, data)
        return frame

    def map(self, function: Callable[[Block], Result], data: Data) -> list[Result]:
        """The function of each of the batch's blocks."""
        if not data.rows or not (frame := self.frame(data)).count:
            return []
        scope, codes = Scope(data, Memory(self.learned), self.recipe.context), []
        for node, levels in self.groups:
            factor = group_codes(scope, node, frame.used, frame.count)
            codes.append(recoded(factor, levels, deparse(node), None).codes)

        def grouped(block: Block) -> Result:
            block.groups = tuple(column[block.places].astype(np.intp) for column in codes)
            return function(block)

        vectors = response.coded_response(self.recipe, frame, self.classes)
        return list(map(grouped, Encoder(self.design, self.layout, frame, vectors).blocks()))


class _Partial(NamedTuple):
    results: list[Any]  # one, or none if there were no rows
    fingerprint: Fingerprint


def _merge_partials(
    merge: Callable[[Any, Any], Any], first: _Partial, second: _Partial
) -> _Partial:
    results = first.results + second.results
    return _Partial([reduce(merge, results)] if results else [], first[1] + second[1])


def _of_blocks(function: Callable[[Block], Any], reader: Reader, data: Data) -> list[Any]:
    return reader.map(function, data)


def _reduce_batch(
    reader: Reader, function: Callable[[Reader, Data], list[Any]], merge: Any, data: Data
) -> _Partial:
    try:
        results = function(reader, data)
    except DataError as error:
        # The survey accepted every row, so only other rows can be refused.
        raise DataError(f"{CHANGED}: {error}") from None
    return _Partial([reduce(merge, results)] if results else [], reader.fingerprint(data))


class _Groups(NamedTuple):
    """For each column of groups: its levels in the used rows, and how many of those lack one."""

    levels: list[Levels]
    missing: np.ndarray
    fingerprint: Fingerprint  # of the model's own columns

    @staticmethod
    def of(reader: Reader, nodes: Sequence[Node], scope: Scope) -> "_Groups":
        frame = reader.frame(scope.data)
        factors = [group_factor(scope, node, frame.used, frame.count) for node in nodes]
        return _Groups(
            [Levels.of(replace(factor, declared=False, ordered=False)) for factor in factors],
            np.array([np.count_nonzero(factor.codes < 0) for factor in factors]),
            reader.fingerprint(scope.data),
        )

    def merge(self, other: "_Groups") -> "_Groups":
        levels = list(map(Levels.merge, self.levels, other.levels))
        return _Groups(levels, self.missing + other.missing, self.fingerprint + other.fingerprint)


@dataclass(eq=False)
class BatchSource(Source):
    """Memory holds a few batches and a sample, however many rows there are."""

    batches: Batches
    reader: Reader
    context: Mapping[str, Any]  # all of it; the reader has only the entries that it uses
    fingerprint: Fingerprint
    known_totals: Totals | None = None
    known_sample: MemorySource | None = None

    @cached
    def totals(self) -> Totals:
        return self.known_totals or self.reduce(Totals.of_block, Totals.merge)

    @property
    def sample(self) -> Source | None:
        columns = self.reader.columns
        gap = max(SAMPLE_SHARE, self.totals.rows * len(columns) // MAX_SAMPLE_CELLS)
        if not (thinned := self.batches.thinned(columns, gap)):
            return self.known_sample
        work = partial(
            _reduce_batch, self.reader, partial(_of_blocks, Totals.of_block), Totals.merge
        )
        totals, found = thinned.reduce(columns, work, partial(_merge_partials, Totals.merge))
        return BatchSource(thinned, self.reader, self.context, found, *totals) if totals else None

    def reduce(self, function: Callable[[Block], Result], merge: Merge[Result] = add) -> Result:
        return self.reduce_batches(partial(_of_blocks, function), merge)

    def reduce_batches(
        self, function: Callable[[Reader, Data], list[Result]], merge: Merge[Result]
    ) -> Result:
        """As `reduce`, for a function that gives any number of results for a whole batch."""
        work = partial(_reduce_batch, self.reader, function, merge)
        results, found = self.batches.reduce(
            self.reader.columns, work, partial(_merge_partials, merge)
        )
        check_unchanged(found, self.fingerprint)
        return results[0]

    def map(self, function: Callable[[Block], Result]) -> list[Result]:
        raise self.absence()

    def grouped(self, nodes: Sequence[Node]) -> tuple["BatchSource", list[int]]:
        """This source with codes in its blocks' `groups`, and how many codes each has."""
        reader, header = self.reader, Data(self.batches.header())
        more = (name for node in nodes for name in names_in(node) if name in header)
        columns = tuple(dict.fromkeys([*reader.columns, *more]))
        context = {**used_context(self.context, nodes, header), **reader.recipe.context}
        task = LearningTask(nodes, context, columns)
        work = partial(_Groups.of, reader, nodes)
        found, learned, wider = learn(self.batches, task, work, _Groups.merge)
        check_unchanged(found.fingerprint if found else None, self.fingerprint)
        assert found
        for node, missing in zip(nodes, found.missing, strict=True):
            check_none_missing(deparse(node), missing)
        levels = [tuple(group.result()) for group in found.levels]
        reader = replace(
            reader,
            recipe=replace(reader.recipe, context=context),
            learned=learned | reader.learned,
            columns=columns,
            groups=tuple(zip(nodes, levels, strict=True)),
        )
        source = BatchSource(self.batches, reader, self.context, wider, self.totals)
        return source, list(map(len, levels))
