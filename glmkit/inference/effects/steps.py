"""Where a model's variables step or jump with a column, so that a slope does not tell it all."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.errors import DataError
from glmkit.formula.columns import to_series
from glmkit.formula.functions.splines import SMOOTHED
from glmkit.formula.syntax import Call, Node, is_sum, summands, walk
from glmkit.formula.values import Numeric, array_of
from glmkit.inference.effects.inputs import (
    ROUNDING,
    Changes,
    Inputs,
    Key,
    function_of,
    rows_of,
    spread,
)

MAX_JUMPS = 12
_CONTINUOUS = frozenset(
    {"(", "I", "+", "-", "*", "/", "^", "**", "power", "square", "sqrt", "exp", "log", "log2"}
    | {"log10", "log1p", "sin", "cos", "scale", "poly", "ns", "c", "cbind", "mean", "sd"}
    | {"abs", "pmin", "pmax", "bs", SMOOTHED}
)


class Breaks(NamedTuple):
    """How one of the model's variables is discontinuous in a column."""

    has_slope: bool = True
    steps: tuple[Node, ...] = ()  # the parts of it whose effects are given in their own right
    jumps: tuple[tuple[float, float], ...] = ()  # the column's values on each side of a jump
    held: tuple[Node, ...] = ()  # the parts that must stand still while a slope is taken


def is_continuous(node: Node) -> bool:
    """Whether an expression is sure to have no step, whatever its columns hold."""
    return all(function_of(part) in _CONTINUOUS for part in walk(node) if isinstance(part, Call))


def breaks(inputs: Inputs, node: Node, name: str) -> Breaks:
    """Found from the values, since a user's function can hide a step."""
    if is_continuous(node):
        return Breaks()
    steps = tuple(_steps(inputs, node, name))
    has_slope = not _is_flat(inputs, node, name, steps)
    # A threshold that is another column has no one place.
    if steps and (not has_slope or any(len(inputs.read_by(step)) > 1 for step in steps)):
        return Breaks(has_slope, steps, held=steps)
    jumps = _jumps(inputs, node, name)
    if steps and len(jumps) > MAX_JUMPS:
        return Breaks(has_slope, steps, held=steps)
    if not (has_slope or jumps):  # as ave(x, g) is, which holds what it learned
        is_term = _is_column(inputs, node) and len(distinct_values(inputs, node)) > 1
        return Breaks(False, (node,)) if is_term else Breaks()
    # A hinge such as (x - 3) * (x > 3) has a step in it, and yet does not jump.
    return Breaks(has_slope, (), jumps, steps if jumps else ())


def named_jumps(
    found: Iterable[Breaks], column: Numeric, name: str
) -> dict[str, tuple[float, float]]:
    """The two sides of each jump by its place, in order. Those at one place are one jump."""
    if not (sides := sorted(jump for some in found for jump in some.jumps)):
        return {}
    decimals = 8 - int(np.log10(np.nanstd(column.data)))
    places = np.round([high for _, high in sides], decimals) + 0.0
    if column.kind == "number":
        labels = [f"{place:.7g}" for place in places]
    else:
        labels = to_series(replace(column, data=places), name).dt.round("s").astype(str).tolist()
    named: dict[str, tuple[float, float]] = {}
    for label, (low, high) in zip(labels, sides, strict=True):
        named[label] = named.get(label, (low, high))[0], high
    return named


def distinct_values(inputs: Inputs, step: Node) -> Floats:
    values = inputs.used(np.ravel(array_of(inputs.value(step))))
    return np.unique(values[~np.isnan(values)])


def is_logical(inputs: Inputs, step: Node) -> bool:
    value = inputs.value(step)
    return isinstance(value, Numeric) and value.kind == "logical"


def _steps(inputs: Inputs, node: Node, name: str) -> list[Node]:
    """The parts of an expression that are step functions of a column."""
    if not isinstance(node, Call) or name not in (names := inputs.read_by(node)):
        return []
    if node.function == "(":
        return _steps(inputs, node.args[0], name)
    parts = [part for _, part in summands(node)] if is_sum(node) else node.args
    inner = list(dict.fromkeys(step for part in parts for step in _steps(inputs, part, name)))
    if not _is_column(inputs, node):
        return inner
    if function_of(node) in ROUNDING or _mixes_rows(inputs, node, name, inner):
        is_step = True
    elif is_logical(inputs, node):
        is_step = not inner or len(names) == 1
    else:
        is_step = all(
            not inputs.is_categorical(n) and _is_flat(inputs, node, n, inner) for n in names
        )
        # The step in log(round(x)) is round(x), which other terms may share.
        if is_step and len(inner) == 1 and len(distinct_values(inputs, inner[0])) > 2:
            is_step = _is_flat(inputs, node, inner[0], ())
    return [node] if is_step and len(distinct_values(inputs, node)) > 1 else inner


def _is_column(inputs: Inputs, node: Node) -> bool:
    value = inputs.value(node)
    return isinstance(value, Numeric) and value.data.shape in ((inputs.rows,), (inputs.rows, 1))


def _mixes_rows(inputs: Inputs, node: Call, name: str, inner: Sequence[Node]) -> bool:
    """Whether a user's function reads other rows, so that moving them all would mislead."""
    value = inputs.values[name]
    if inner or node.function not in inputs.data.recipe.context or not isinstance(value, Numeric):
        return False
    moved = value.data.copy()
    moved[::2] += _nudge(inputs, value)[::2]
    before, after = inputs.value(node), inputs.evaluate(node, {name: replace(value, data=moved)})
    return not np.array_equal(array_of(before)[1::2], array_of(after)[1::2], equal_nan=True)


def _nudge(inputs: Inputs, value: Numeric) -> Floats:
    return 1e-6 * spread(inputs.used(value.data.T).ravel()) + 1e-14 * np.abs(value.data)


def _is_flat(inputs: Inputs, node: Node, key: Key, held: Iterable[Node]) -> bool:
    """Whether in every row it is constant just above the column's value, or just below."""
    value, fixed = inputs.value(key), {step: inputs.value(step) for step in held}
    assert isinstance(value, Numeric)
    nudge = _nudge(inputs, value)

    def at(times: int) -> Floats:
        changes: Changes = {**fixed, key: replace(value, data=value.data + times * nudge)}
        return inputs.used(array_of(inputs.evaluate(node, changes)).T)

    is_flat = at(1) == at(2)
    return bool(is_flat.all() or (is_flat | (at(-1) == at(-2))).all())


def _jumps(inputs: Inputs, node: Node, name: str) -> tuple[tuple[float, float], ...]:
    """Between the column's values, keep the quarter whose change is unlike the rest, and repeat."""
    value, names = inputs.values[name], inputs.read_by(node)
    assert isinstance(value, Numeric)
    if value.data.ndim > 1:
        return ()
    rows = inputs.used(np.arange(inputs.rows))
    edges = np.unique(np.nanquantile(value.data[rows], np.linspace(0, 1, 257), method="nearest"))
    # Another column may hide the jump in some rows, as a zero that multiplies it does.
    low, high = (np.tile(ends, 1 if len(names) == 1 else 16) for ends in (edges[:-1], edges[1:]))
    if not len(low):
        return ()
    each, picks = np.arange(len(low)), np.random.default_rng(0).choice(rows, len(low))
    others = {other: rows_of(inputs.values[other], np.repeat(picks, 5)) for other in names}
    sizes = []
    for _ in range(20):
        points = np.linspace(low, high, 5, axis=1)
        try:
            found = inputs.evaluate(node, {**others, name: replace(value, data=points.ravel())})
        except DataError:  # It is defined on the training rows alone.
            return ()
        if array_of(found).shape[:1] != (points.size,):
            return ()
        heights = np.nan_to_num(array_of(found), posinf=0, neginf=0).reshape(len(low), 5, -1)
        changes = np.diff(heights, axis=1)
        odd = np.abs(changes - np.median(changes, axis=1, keepdims=True)).max(axis=2)
        quarter = odd.argmax(axis=1)
        low, high = points[each, quarter], points[each, quarter + 1]
        sizes.append(odd[each, quarter])
        if (high - low < 1e-13 * np.abs(high)).any() and len(sizes) > 4:
            break
    # However steep a continuous function is, its change shrinks with the interval.
    extent = np.ptp(inputs.used(array_of(inputs.value(node)).T))
    is_jump = (sizes[-1] > 1e-4 * extent) & np.isclose(sizes[-1], sizes[-4], 0.01, 0)
    return tuple(sorted(set(zip(low[is_jump].tolist(), high[is_jump].tolist(), strict=True))))
