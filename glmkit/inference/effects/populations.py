"""The rows that effects are averaged over: the fit's or new ones, at set values and in groups."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from glmkit.errors import DataError, listing
from glmkit.formula.columns import to_series
from glmkit.formula.deparse import deparse
from glmkit.formula.evaluate import Scope
from glmkit.formula.frames import Data
from glmkit.formula.memory import Levels, Memory
from glmkit.formula.syntax import Call, Name, Node, parse, sum_of
from glmkit.formula.values import Factor, Numeric, Value, array_of
from glmkit.formula.variables import as_factor, recoded
from glmkit.inference.effects.inputs import Changes, Inputs, rows_of
from glmkit.inference.effects.settings import Labels, Settings, shown
from glmkit.linalg.tallies import Groups
from glmkit.progress import progress
from glmkit.sources.encoding import Encoder
from glmkit.sources.model_data import ModelData
from glmkit.sources.model_frame import prediction_frame
from glmkit.sources.new_weights import can_evaluate
from glmkit.sources.source import Block, MemorySource
from glmkit.sources.text import TextData


def new_rows(data: ModelData, new: Data) -> tuple[Inputs, str]:
    """Other rows in place of the fit's, and a note of which they are and how they are weighted."""
    weights = _weights(data, new)
    frame = prediction_frame(replace(data.recipe, new_weights=weights), data.scope(new))
    used = np.ones(frame.rows, dtype=bool) if frame.used is None else frame.used
    if frame.weights is not None:
        used = used & (frame.weights > 0)
    if isinstance(data, TextData):  # Its strings may be missing too.
        used = used & np.isfinite(data.map_new(new, lambda block: np.zeros(block.x.rows))[0])
    if not used.any():
        raise DataError(f"None of the {frame.rows:,} rows of newdata is complete and has weight.")
    frame.used = None if used.all() else used
    vectors = np.zeros(frame.rows), frame.weights, frame.offset
    source = MemorySource(Encoder(data.design, data.layout, frame, vectors).blocks())
    rows = frame.incomplete, new, frame.used, frame.rows
    found = ModelData(data.recipe, data.design, data.layout, source, data.learned, None, *rows)
    found = TextData.of(found, data.text) if isinstance(data, TextData) else found

    note = f"Averaged over {frame.count:,} row{'s' * (frame.count > 1)} of newdata"
    note += f", weighted by {deparse(weights)}." if weights else ", with equal weights."
    if left_out := frame.rows - frame.count:
        note += f" Left out for a missing value or no weight: {left_out:,}."
    return Inputs.of(found, table=new), note


def _weights(data: ModelData, new: Data) -> Node | None:
    """The fit's weights times its trials, so far as the new rows have their columns."""
    response = data.design.terms.response
    factors = [data.recipe.weights] if isinstance(data.recipe.weights, Node) else []
    if isinstance(response, Call) and response.function == "cbind":
        factors.append(Call("(", (sum_of(("+", count) for count in response.args),), (None,)))
    known = [node for node in factors if can_evaluate(data, new, node)]
    return Call("*", tuple(known), (None, None)) if len(known) > 1 else next(iter(known), None)


def at_each(inputs: Inputs, at: Mapping[str, Settings]) -> Iterator[Inputs]:
    """The same rows at each combination of some columns' values; the last varies fastest."""
    sizes = [len(settings.levels) for settings in at.values()]
    for places in progress(np.ndindex(*sizes), "values", prod(sizes)):
        chosen = zip(at, places, strict=True)
        changes = {name: repeated(at[name].values, place, inputs.rows) for name, place in chosen}
        yield _changed(inputs, changes) if changes else inputs


def _changed(inputs: Inputs, changes: dict[str, Value]) -> Inputs:
    data = inputs.data
    arrays = {at: inputs.used(inputs.variable(at, changes)) for at in data.design.variables}
    shift = offset_shift(inputs, changes)
    labelled = [(data.design.variables[at].label, array) for at, array in arrays.items()]
    for label, array in [*labelled, ("The offset", shift)]:
        if not is_defined(array):
            raise DataError(f"{label} is undefined at the values of {listing(changes)} in at=.")
    source = MemorySource(data.source.map(encoded_again(data, arrays, shift)))
    return Inputs(replace(data, source=source), inputs.values | changes, inputs.usual)


def repeated(values: Value, place: int, rows: int) -> Value:
    """A column that has one of some values in every row."""
    return rows_of(values, np.full(rows, place))


def is_defined(array: Any) -> bool:
    """Whether none of a variable's numbers or codes is missing or infinite."""
    array = np.asarray(array)
    return bool((np.isfinite(array) if array.dtype.kind == "f" else array >= 0).all())


def offset_of(inputs: Inputs, keys: Sequence[Any], changes: Changes) -> Any:
    """The part of the offset that depends on some columns or expressions; zero if none does."""
    recipe = inputs.data.recipe
    values: list[Any] = [
        np.ravel(array_of(inputs.evaluate(offset, changes)))
        if not isinstance(offset, Numeric) and any(inputs.holds(offset, key) for key in keys)
        else 0.0
        for offset in recipe.offsets
    ]
    return recipe.total_offset(values) if any(map(np.ndim, values)) else 0.0


def offset_shift(inputs: Inputs, changes: Changes) -> Any:
    """How much some changes move the offset, in each row used or in all alike."""
    shift = offset_of(inputs, list(changes), changes) - offset_of(inputs, list(changes), {})
    return inputs.used(shift) if np.ndim(shift) else shift


def encoded_again(
    data: ModelData, arrays: Mapping[int, Any], shift: Any
) -> Callable[[Block], Block]:
    """From a block to the same rows with these variables, and with the offset shifted."""
    shifts = np.broadcast_to(shift, (*np.shape(shift)[:-1], data.rows))

    def encode(block: Block) -> Block:
        space = np.empty((data.design.floats_per_row, block.x.rows))
        x = data.layout.subtract_centre(data.design.encode(arrays, block.places, space))
        offset = None if block.offset is None else block.offset + shifts[..., block.places]
        return replace(block, x=x, offset=offset)

    return encode


def grouped(inputs: Inputs, table: Data, by: Sequence[str]) -> tuple[Groups, list[Labels]]:
    """The combinations of some columns that occur, in order, and their labels."""
    scope = Scope(table, Memory(), inputs.data.recipe.context)
    nodes = {name: Name(name) if name in table else parse(name) for name in by}
    columns = [_row_labels(inputs, name, scope.evaluate(node)) for name, node in nodes.items()]
    codes = np.zeros(inputs.data.rows, dtype=np.intp)
    for column in columns:
        codes = pd.factorize(codes * len(column.levels) + column.places, sort=True)[0]
    examples = np.empty(codes.max() + 1, dtype=np.intp)
    examples[codes] = np.arange(len(codes))
    return Groups(codes, len(examples)), [c._replace(places=c.places[examples]) for c in columns]


def _row_labels(inputs: Inputs, name: str, value: Value) -> Labels:
    """The rows in which the column is missing have a level of their own, the last."""
    if array_of(value).shape != (inputs.rows,):
        raise DataError(f"by={name!r} must have one value for each row.")
    factor, used = as_factor(value, name), inputs.data.mask
    if isinstance(value, Factor):
        factor = recoded(value, tuple(Levels.of(value, used).result()), name, used)
    levels, codes = labels_of(list(factor.levels), value), inputs.used(factor.codes).astype(np.intp)
    if (codes < 0).any():
        levels = levels.astype(object).insert(len(levels), "NA")
    return Labels(name, levels, codes % len(levels))


def labels_of(levels: list[Any], column: Value) -> pd.Index:
    """Some of a column's values for an index, with dates as dates."""
    if isinstance(column, Numeric) and column.kind in ("date", "datetime") and not column.period:
        return pd.Index(to_series(column.holding(np.array(levels, dtype=float)), ""))
    return shown(levels)
