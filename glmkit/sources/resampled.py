"""Some of a fit's rows: as they were encoded, or as columns for a formula to learn from anew."""

from dataclasses import replace

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.errors import DataError
from glmkit.formula.columns import to_value
from glmkit.formula.frames import Data
from glmkit.formula.syntax import Name
from glmkit.formula.values import Numeric, Value, array_of
from glmkit.immutable import immutable
from glmkit.sources.model_data import ModelData
from glmkit.sources.observed import class_weights
from glmkit.sources.source import Block, MemorySource, Remainder, Source


class LostClassError(DataError):
    """Some rows lack one of the response's classes."""


def frame_places(data: ModelData) -> Indices:
    """Where in the frame each row used is."""
    places = np.arange(data.frame_rows)
    return places if data.used is None else places[data.used]


def encoded_rows(data: ModelData, rows: Indices, repeats: Floats | None = None) -> ModelData:
    """The same design on some of the rows used, which ascend. `repeats` multiply their weights."""
    return _holding(data, rows, MemorySource(_blocks(data, rows, repeats)))


def split_rows(data: ModelData, rows: Indices) -> tuple[ModelData, Source]:
    """The same design on all but these rows, and the rows themselves."""
    others = np.delete(np.arange(data.rows), rows)
    left_out = MemorySource.of(Block.concatenate(_blocks(data, rows)))
    return _holding(data, others, Remainder(_blocks(data, others), left_out)), left_out


def _blocks(data: ModelData, rows: Indices, repeats: Floats | None = None) -> list[Block]:
    def chosen(block: Block) -> Block:
        start, stop = np.searchsorted(rows, [block.start, block.start + len(block.y)])
        part = block.take(rows[start:stop] - block.start)
        part.start = int(start)
        if repeats is not None:
            part.weights = part.weighted(repeats[start:stop])
        return part

    return [block for block in data.source.map(chosen) if len(block.y)]


def _holding(data: ModelData, rows: Indices, source: Source) -> ModelData:
    if data.classes and not class_weights(source, len(data.classes)).all():
        raise LostClassError(f"A class of {data.response_label} has no rows.")
    used = rows if data.used is None else frame_places(data)[rows]
    recipe = replace(data.recipe, subset=Numeric(used.astype(float)))
    return replace(data, recipe=recipe, source=source, used=used, incomplete=0)


@immutable
class RowColumns:
    """All that a fit read that has a value for each of the frame's rows, wherever it came from."""

    values: dict[str, Value]
    options: dict[str, Name]  # the columns that stand for arrays of weights and offsets

    @staticmethod
    def of(data: ModelData) -> "RowColumns":
        recipe, scope = replace(data.recipe, subset=None), data.scope(data.table)
        for node in recipe.expressions:
            scope.evaluate(node)
        borrowed = {n: to_value(v, n) for n, v in scope.borrowed.items() if not callable(v)}
        values, options = borrowed | scope.columns, {}
        for option in ("weights", "offset"):
            if isinstance(given := getattr(recipe, option), Numeric):
                options[option] = Name(f"({option})")
                values[f"({option})"] = Numeric(np.broadcast_to(given.data, data.frame_rows))
        by_row = {n: v for n, v in values.items() if array_of(v).shape[:1] == (data.frame_rows,)}
        return RowColumns(by_row, options)

    def at(self, places: Indices) -> Data:
        data = Data({name: v.holding(array_of(v)[places]) for name, v in self.values.items()})
        data.rows = len(places)
        return data
