"""A formula's variables evaluated on one frame, and which of the rows can be used."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import nan
from typing import Any

import numpy as np

from glmkit.arrays import Floats, Indices, Mask, least
from glmkit.errors import DataError, FormulaError, UnseenLevelError, listing
from glmkit.formula.deparse import deparse
from glmkit.formula.design import MAX_COLUMNS, too_many_levels
from glmkit.formula.diagnosis import check_not_measurements
from glmkit.formula.evaluate import Scope
from glmkit.formula.frames import Data
from glmkit.formula.memory import LenientMemory
from glmkit.formula.syntax import Name, Node, names_in, walk
from glmkit.formula.values import Factor, Numeric, Value, array_of
from glmkit.formula.variables import as_factor
from glmkit.sources.recipe import Recipe
from glmkit.sources.source import BLOCK_ROWS, block_slices
from glmkit.sources.subset import numbered_positions
from glmkit.sources.threads import blas_for, in_parallel

Squares = float | Floats

_LARGEST = 1e150
_MANY_VARIABLES = 40
_NAMES_OF_NA = {Name(name) for name in ("NA", "NA_real_", "NA_integer_", "NA_character_", "None")}


class Entry:
    """An evaluated expression, or an array that was given in place of one."""

    def __init__(self, label: str, node: Node | None, value: Value) -> None:
        self.label, self.node, self.value = label, node, value
        self.array: Any = array_of(value)
        self.squares: Any = None  # once it has been checked for gaps


@dataclass(eq=False)
class ModelFrame:
    """Whole columns; `used` marks the rows that count, and is None when all do."""

    rows: int
    predictors: dict[int, Value]  # the variables that some term uses; logicals are factors
    offset: Floats | None
    used: Mask | None
    response: Value | None = None
    weights: Floats | None = None
    incomplete: int = 0  # rows left out for a missing value
    gaps: dict[str, int] = field(default_factory=dict)  # how many each variable is missing in
    picks: Indices | None = None  # the subset's positions, if they repeat or are out of order
    # For new rows, by label: those with an unseen level, and the position of each averaged factor.
    unseen: dict[str, Mask] = field(default_factory=dict)
    averaged: dict[str, int] = field(default_factory=dict)
    squares: dict[int, Squares] = field(default_factory=dict)  # the predictors', over all rows

    @property
    def places(self) -> Indices | None:
        """The positions of the model's rows, in its order; None if it has all, as they come."""
        if self.used is None:
            return None
        if self.picks is None:
            return np.flatnonzero(self.used)
        return self.picks[self.used[self.picks]]

    @property
    def count(self) -> int:
        return self.rows if self.used is None else self.count_of(self.used)

    def count_of(self, rows: Mask) -> int:
        """How many rows a mask marks, each as often as the subset repeats it."""
        return int(np.count_nonzero(rows if self.picks is None else rows[self.picks]))


def training_frame(recipe: Recipe, scope: Scope, squares: Mapping[Any, Squares] = {}) -> ModelFrame:
    """Evaluate on all rows, as R does, then leave out those not chosen, weightless or missing.

    `squares` are those of any columns that have been read already, by their nodes.
    """
    terms = recipe.terms
    if not squares:
        _read_ahead(scope.data, lambda: recipe.expressions, len(terms.variables))
    values = map(scope.evaluate, terms.variables)
    predictors = list(map(Entry, terms.labels, terms.variables, values))
    left = terms.response
    response = [] if left is None else [Entry(terms.response_label, left, scope.evaluate(left))]
    weights = [] if recipe.weights is None else [_numbers(scope, recipe.weights, "weights")]
    entries = response + predictors + weights
    rows = _common_length(entries, scope.data.rows)
    offsets = [_offset(scope, offset, rows) for offset in recipe.offsets]

    wanted, picks = (None, None) if recipe.subset is None else _subset(scope, recipe.subset, rows)
    prior = weights[0].array if weights else None
    if prior is not None:
        wanted = _both(wanted, _positive(prior, wanted, weights[0].label, scope.data))
    frame = ModelFrame(rows, {}, _summed(recipe, offsets), wanted, None, prior, picks=picks)
    for entry in entries if squares else ():
        entry.squares = squares.get(entry.node)
    _leave_out_missing(frame, entries + offsets, scope)
    frame.response = response[0].value if response else None
    if isinstance(frame.response, Factor) and recipe.response != "numbers":
        _refuse_id(frame.response, terms.response_label, frame, scope)
    for at in terms.in_terms:
        value = predictors[at].value
        if isinstance(value, Factor):
            if not recipe.wide:
                _refuse_id(value, terms.labels[at], frame, scope)
        elif value.kind == "logical" and value.data.ndim == 1:
            value = as_factor(value, terms.labels[at])
        frame.predictors[at], frame.squares[at] = value, predictors[at].squares
    return frame


def prediction_frame(recipe: Recipe, scope: Scope) -> ModelFrame:
    """Only what the linear predictor needs."""
    terms = recipe.terms
    if isinstance(recipe.offset, Numeric) and recipe.new_offset is None:
        raise DataError(
            "The offset was given as an array, so new data has none. Fit with it as an expression, "
            'such as offset="log(exposure)". Only predict() can be given the new rows\' offset=.'
        )
    if scope.data.rows is None:
        scope.data.spread([name for name in recipe.input_names if name in scope.data])
    _read_ahead(scope.data, lambda: recipe.inputs, len(terms.variables))
    entries, predictors = [], {}
    for at in terms.in_terms:
        predictors[at] = scope.evaluate(terms.variables[at])
        entries.append(Entry(terms.labels[at], terms.variables[at], predictors[at]))
    sized = entries or [e for o in recipe.offsets if (e := _entry(scope, o, "offset")).array.ndim]
    if not sized and scope.data.rows is None:  # A mapping may hold only the groups.
        sized = [Entry(n, None, scope.data.read(n)) for n in recipe.input_names if n in scope.data]
    rows = _common_length(sized, scope.data.rows)
    offsets = [_offset(scope, offset, rows) for offset in recipe.offsets]
    frame = ModelFrame(rows, predictors, _summed(recipe, offsets), None)
    entries += offsets
    read = list(entries)
    if recipe.new_weights is not None:
        weights = _for_each_row(_numbers(scope, recipe.new_weights, "weights"), rows)
        _positive(weights.array, None, weights.label, scope.data)
        frame.weights = weights.array
        read.append(weights)
    if isinstance(memory := scope.memory, LenientMemory) and (memory.replaced or memory.uncovered):
        met = {e.label: memory.unseen_rows(e.node, _is_missing(e.value)) for e in read if e.node}
        frame.unseen = {label: flags for label, flags in met.items() if flags.any()}
    _leave_out_missing(frame, entries, scope)
    return frame


def _read_ahead(data: Data, nodes: Callable[[], Iterable[Node]], variables: int) -> None:
    """Threads can share the coding of long text, and short columns are quicker read together."""
    rows = data.rows or 0
    if rows > 4 * BLOCK_ROWS:
        list(in_parallel(data.read, data.columns_in(nodes())))
    elif variables > _MANY_VARIABLES and rows < BLOCK_ROWS // 8:
        data.read_floats([node.name for node in nodes() if isinstance(node, Name)])


def _entry(scope: Scope, given: Node | Numeric, role: str) -> Entry:
    if isinstance(given, Numeric):
        return Entry(role, None, given)
    label = f"{role} = {deparse(given)}" if role else deparse(given)
    return Entry(label, given, scope.evaluate(given))


def _numbers(scope: Scope, given: Node | Numeric, role: str) -> Entry:
    return _as_numbers(_entry(scope, given, role))


def _as_numbers(entry: Entry) -> Entry:
    if isinstance(entry.value, Factor):
        check_not_measurements(entry.value, entry.label)
        raise DataError(f"{entry.label} must be numbers, not text or categories.")
    if entry.array.ndim == 2 and entry.array.shape[1] != 1:
        raise DataError(f"{entry.label} must be one column, not {entry.array.shape[1]}.")
    flat = entry.array[:, 0] if entry.array.ndim == 2 else entry.array
    return Entry(entry.label, entry.node, Numeric(flat, entry.value.kind))


def _offset(scope: Scope, given: Node | Numeric, rows: int) -> Entry:
    is_term = getattr(given, "function", "").endswith("offset")
    return _for_each_row(_numbers(scope, given, "" if is_term else "offset"), rows)


def _for_each_row(entry: Entry, rows: int) -> Entry:
    if not entry.array.ndim:
        return Entry(entry.label, entry.node, Numeric(np.full(rows, entry.array)))
    _common_length([entry], rows)
    return entry


def _summed(recipe: Recipe, offsets: Sequence[Entry]) -> Floats | None:
    return recipe.total_offset([entry.array for entry in offsets]) if offsets else None


def _refuse_id(value: Factor, label: str, frame: ModelFrame, scope: Scope) -> None:
    """Ahead of the design's own check, since sorting a million levels takes seconds."""
    if len(value.levels) > MAX_COLUMNS and scope.memory.has_all_rows:
        codes = value.codes if frame.used is None else value.codes[frame.used]
        if (count := np.count_nonzero(np.bincount(codes))) > MAX_COLUMNS:
            if value.from_text:
                check_not_measurements(value, label)
            raise too_many_levels(label, int(count), frame.count)


def _common_length(entries: Sequence[Entry], rows: int | None) -> int:
    owner = "the data"
    for entry in entries:
        shape = entry.array.shape
        if not shape:
            raise FormulaError(f"{entry.label} is a single value, not one for each row.")
        if rows is None:
            rows, owner = shape[0], entry.label
        if shape[0] != rows:
            raise DataError(
                f"{entry.label} has {shape[0]:,} values, but {owner} has {rows:,} rows."
            )
    if rows is None:
        raise DataError("The formula names no column, so the number of rows is unknown.")
    return rows


def _both(first: Mask | None, second: Mask | None) -> Mask | None:
    if first is None or second is None:
        return second if first is None else first
    return first & second


def _subset(scope: Scope, given: Node | Numeric, rows: int) -> tuple[Mask, Indices | None]:
    """The rows that are chosen, and their positions if they repeat or are out of order."""
    entry = _entry(scope, given, "subset")
    if isinstance(entry.value, Factor):
        raise DataError(
            f"{entry.label} is text, not a condition. Pass row labels as a list or an Index, "
            "and not as an R expression."
        )
    entry = _as_numbers(entry)
    if getattr(entry.value, "kind", None) == "logical":
        _common_length([entry], rows)
        return entry.array == 1, None
    if not scope.memory.has_all_rows:
        raise DataError(f"With data read in batches, {entry.label} must be a condition.")
    numbers = np.atleast_1d(entry.array)
    if isinstance(given, Numeric):
        if numbers.max(initial=0) >= rows:
            raise DataError(f"subset picks rows past the last of the data's {rows:,}.")
        picks = numbers.astype(np.intp)
    elif len(numbers) == rows > len(np.unique(numbers)) and scope.argument(given).per_row:
        raise DataError(
            f"{entry.label} is a column of numbers, not a condition. Compare it with a value, as "
            'in "x == 1"; or, to repeat rows, pass their positions from 0 as an array.'
        )
    else:
        picks = numbered_positions(numbers, rows, entry.label)
    chosen = np.zeros(rows, dtype=bool)
    chosen[picks] = True
    return chosen, None if (np.diff(picks) > 0).all() else picks


def _positive(weights: Floats, wanted: Mask | None, label: str, data: Data) -> Mask | None:
    if least(weights) > 0:
        return None
    negative = weights < 0 if wanted is None else (weights < 0) & wanted
    if negative.any():
        raise DataError(
            f"{label} has negative values, such as {weights[negative][0]:g}, in "
            f"{describe_rows(negative, data)}; a weight must be zero or more."
        )
    return weights != 0


def describe_rows(rows: Mask, data: Data) -> str:
    """Rows by their labels, or else by their positions from zero."""
    places = np.flatnonzero(rows)
    shown = places[:5].tolist() if data.index is None else data.index[places[:5]].tolist()
    more = f" and {len(places) - 5:,} more" if len(places) > 5 else ""
    return f"row{'s' * (len(places) > 1)} {listing(map(repr, shown))}{more}"


def _sum_squares(entries: Sequence[Entry], rows: int) -> None:
    if rows > 4 * BLOCK_ROWS and entries:
        # By runs of rows, so that columns which lie side by side in memory are fetched once.
        runs = block_slices(rows, len(entries) // 4)
        found = in_parallel(lambda run: [squares_of(e.array[run]) for e in entries], runs)
        for entry, pieces in zip(entries, zip(*found, strict=True), strict=True):
            entry.squares = sum(pieces)
        return
    with blas_for(rows * len(entries), 1):
        for entry in entries:
            entry.squares = squares_of(entry.array)


def squares_of(array: Any) -> Squares:
    """Each column's sum of squares, or zero for a factor's codes. A missing value makes it NaN."""
    if array.dtype.kind == "i":
        return 0.0 if least(array) >= 0 else nan
    return array.dot(array) if array.ndim == 1 else np.einsum("ij,ij->j", array, array)


def _is_clean(squares: Any) -> bool:
    """Whether they are surely of known levels, or of numbers that are not too large to square."""
    return bool((squares if isinstance(squares, float) else squares.sum()) < _LARGEST**2)


def _by_row(flags: Mask) -> Mask:
    return np.asarray(flags.any(axis=1)) if flags.ndim == 2 else flags


def _is_missing(value: Value) -> Mask:
    return value.codes < 0 if isinstance(value, Factor) else _by_row(np.isnan(value.data))


def _leave_out_missing(frame: ModelFrame, entries: Sequence[Entry], scope: Scope) -> None:
    """A missing input leaves its row out. NaN or infinity from present inputs is an error."""
    _sum_squares([entry for entry in entries if entry.squares is None], frame.rows)
    suspects = [entry for entry in entries if not _is_clean(entry.squares)]
    if not suspects:
        return
    wanted = np.ones(frame.rows, dtype=bool) if frame.used is None else frame.used
    used, faults = wanted.copy(), []
    for entry in suspects:
        undefined = _is_missing(entry.value)
        missing = undefined & _missing_inputs(entry, scope, frame.rows)
        used &= ~missing
        if count := frame.count_of(missing & wanted):
            frame.gaps[entry.label] = count
        faults += [
            (entry, undefined, "not a number"),
            (entry, _by_row(np.isinf(entry.array)), "infinite"),
        ]
    for entry, rows, fault in faults:
        if (rows := rows & used & ~frame.unseen.get(entry.label, np.False_)).any():
            cause = "" if isinstance(entry.node, Name | None) else ", though its inputs are present"
            cure, error = "Correct the values", DataError
            if isinstance(entry.value, Factor):
                fault, cure = "missing", "Give levels or breaks that cover them"
            if not scope.memory.replaying:
                cure += ", or leave the rows out with a condition in subset="
            elif isinstance(entry.value, Factor):
                cure = "The fit's levels or breaks do not cover them"
                error = DataError if isinstance(scope.memory, LenientMemory) else UnseenLevelError
            raise error(
                f"{entry.label} is {fault} in {describe_rows(rows, scope.data)}{cause}. {cure}."
            )
    for entry in suspects:
        if (rows := _by_row(np.abs(entry.array) > _LARGEST) & used).any():
            raise DataError(
                f"{entry.label} is over {_LARGEST:.0e} in {describe_rows(rows, scope.data)}, too "
                "large to square. Change its unit, or mark such values as missing."
            )
    frame.used, frame.incomplete = used, frame.count_of(wanted & ~used)


def _missing_inputs(entry: Entry, scope: Scope, rows: int) -> Mask:
    """The rows where the entry may be missing without fault."""
    if isinstance(entry.node, Name | None) or _NAMES_OF_NA.intersection(walk(entry.node)):
        return np.ones(rows, dtype=bool)
    missing = np.zeros(rows, dtype=bool)
    for name in names_in(entry.node):
        if name in scope.data or np.ndim(scope.context.get(name, 0)):
            flags = _is_missing(scope.evaluate(Name(name)))
            missing |= flags if flags.shape == missing.shape else False
    return missing
