"""Arithmetic, comparison and logic, entry by entry, with R's rules for missing values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from glmkit.errors import listing
from glmkit.formula.collation import level_label
from glmkit.formula.diagnosis import check_not_measurements
from glmkit.formula.functions.arguments import Argument, Array, Site, logical, missing
from glmkit.formula.functions.conversions import in_time_of, time_difference
from glmkit.formula.functions.levels import (
    entries,
    from_labels,
    is_factor,
    labels_of,
    numbers_by_level,
    positions,
    to_factor,
    with_learned_levels,
)
from glmkit.formula.functions.table import function
from glmkit.formula.values import Factor, Numeric, Value

_TIMES = ("date", "datetime")
Operation = Callable[..., Any]


def _power(base: Array, exponent: Array) -> Array:
    # Multiplying is many times faster than pow, and R does it too.
    if exponent.ndim == 0 and float(exponent) in (2, 3, 4):
        square = base * base
        return square if exponent == 2 else square * (base if exponent == 3 else square)
    return np.power(base, exponent)


def _combine(site: Site, operation: Operation, x: Argument, y: Argument) -> Numeric:
    if operation is np.subtract and x.kind in _TIMES and y.kind in (*_TIMES, "text"):
        return time_difference(site, x, y)
    a, b = site.aligned([x, y], [site.numbers(x), site.numbers(y)])
    result = Numeric(np.asarray(operation(a, b)), names=x.names or y.names)
    result.integer = x.whole and y.whole and operation not in (np.divide, _power)
    times = [z.value for z in (x, y) if isinstance(z.value, Numeric) and z.kind in _TIMES]
    if len(times) == 1 and operation in (np.add, np.subtract):
        result.kind, result.zone = times[0].kind, times[0].zone
    return result


def _enter_arithmetic(operation: Operation, *names: str) -> None:
    @function(*names)
    def arithmetic(site: Site, x: Argument, y: Argument) -> Value:
        return _combine(site, operation, x, y)


_enter_arithmetic(np.add, "np.add")
_enter_arithmetic(np.subtract, "np.subtract")
_enter_arithmetic(np.multiply, "*", "np.multiply")
_enter_arithmetic(np.divide, "/", "np.divide")
_enter_arithmetic(_power, "^", "**", "np.power", "np.pow", "math.pow", "pow")
_enter_arithmetic(np.mod, "%%", "np.mod")
_enter_arithmetic(np.floor_divide, "%/%", "np.floor_divide")


def add_or_subtract(site: Site, x: Argument, y: Argument) -> Value:
    return _combine(site, np.add if site.node.function == "+" else np.subtract, x, y)


@function("+", "-")
def signed(site: Site, x: Argument) -> Value:
    data = site.numbers(x)
    return Numeric(-data if site.node.function == "-" else data, names=x.names, integer=x.whole)


@function("(", "I", "offset", "identity", "as.matrix")
def identity(site: Site, x: Argument) -> Value:
    return x.value


def _equality_keys(site: Site, x: Argument, y: Argument) -> list[Array]:
    """Numbers that are equal just where the two sides' labels are."""
    for side, other in ((x, y), (y, x)):
        if isinstance(side.value, Factor) and side.value.from_text and other.kind == "number":
            check_not_measurements(side.value, side.label)
    a, b = to_factor(site, x), to_factor(site, y)
    return [
        numbers_by_level(a, np.arange(len(a.levels), dtype=float)),
        numbers_by_level(b, positions(b.levels, a.levels)),
    ]


def _ranks_in(site: Site, ordered: Argument, other: Argument) -> list[Array]:
    scale = with_learned_levels(site, ordered, "order", keep_unused=True)
    if not (scale.ordered or site.scope.memory.replaying):
        raise site.data_error(f"{ordered.label} is a factor without an order; see ordered()")
    factor = to_factor(site, other)
    ranks = numbers_by_level(factor, positions(factor.levels, scale.levels))
    if (ranks < 0).any():
        level = level_label(factor.levels[factor.codes[ranks < 0][0]])
        raise site.data_error(
            f"{level!r} is not among the levels of {ordered.label}: {listing(labels_of(scale))}"
        )
    return [numbers_by_level(scale, np.arange(len(scale.levels), dtype=float)), ranks]


def _order_keys(site: Site, x: Argument, y: Argument) -> list[Array]:
    """Numbers that sort as the two sides do."""
    if is_factor(site, x, "order"):
        return _ranks_in(site, x, y)
    if is_factor(site, y, "order"):
        return _ranks_in(site, y, x)[::-1]
    if {x.kind, y.kind} & {"text", "factor"} and any(missing(z.value).all() for z in (x, y)):
        return [np.full(missing(z.value).shape, np.nan) for z in (x, y)]
    if isinstance(x.value, Numeric) or isinstance(y.value, Numeric):
        # R would compare text with a number as text, in which "10" < "9".
        return [site.numbers(x), site.numbers(y)]
    labels = labels_of(x.value) + labels_of(y.value)
    ranks = from_labels(np.arange(len(labels)), labels).codes.astype(float)
    split = len(x.value.levels)
    return [numbers_by_level(x.value, ranks[:split]), numbers_by_level(y.value, ranks[split:])]


def _enter_comparison(name: str, operation: Operation) -> None:
    @function(name)
    def compare(site: Site, x: Argument, y: Argument) -> Value:
        if x.kind in _TIMES or y.kind in _TIMES:
            keys = in_time_of(site, [x, y])[0]
        elif name not in ("==", "!="):
            keys = _order_keys(site, x, y)
        elif isinstance(x.value, Numeric) and isinstance(y.value, Numeric):
            keys = [x.value.data, y.value.data]
        else:
            keys = _equality_keys(site, x, y)
        a, b = site.aligned([x, y], keys)
        result = logical(operation(a, b), np.isnan(a) | np.isnan(b))
        result.names = x.names or y.names
        return result


_enter_comparison("==", np.equal)
_enter_comparison("!=", np.not_equal)
_enter_comparison("<", np.less)
_enter_comparison("<=", np.less_equal)
_enter_comparison(">", np.greater)
_enter_comparison(">=", np.greater_equal)


@function("!", "np.logical_not")
def negation(site: Site, x: Argument) -> Value:
    data = site.numbers(x)
    return logical(data == 0, np.isnan(data))


@function("&", "np.logical_and")
def both(site: Site, x: Argument, y: Argument) -> Value:
    a, b = site.aligned([x, y], [site.numbers(x), site.numbers(y)])
    false = (a == 0) | (b == 0)
    return logical(~false, ~false & (np.isnan(a) | np.isnan(b)))


@function("|", "np.logical_or")
def either(site: Site, x: Argument, y: Argument) -> Value:
    a, b = site.aligned([x, y], [site.numbers(x), site.numbers(y)])
    true = (np.abs(a) > 0) | (np.abs(b) > 0)
    return logical(true, ~true & (np.isnan(a) | np.isnan(b)))


@function("xor", "np.logical_xor")
def just_one(site: Site, x: Argument, y: Argument) -> Value:
    a, b = site.aligned([x, y], [site.numbers(x), site.numbers(y)])
    return logical((a == 0) != (b == 0), np.isnan(a) | np.isnan(b))


@function("%in%", "is.element", "np.isin")
def among(site: Site, x: Argument, table: Argument) -> Value:
    site.constant(table, "the set of values")
    if isinstance(x.value, Numeric) and isinstance(table.value, Numeric):
        found = np.isin(x.value.data, table.value.data)
    else:
        factor = to_factor(site, x)
        wanted = [entry for entry in entries(site, table, "table") if entry is not None]
        found = numbers_by_level(factor, positions(factor.levels, wanted)) >= 0
    if missing(table.value).any():
        found = found | missing(x.value).reshape(found.shape)
    return logical(found)


@function("is.na", "is.nan", "np.isnan", "pd.isna", "pd.isnull")
def is_missing(site: Site, x: Argument) -> Value:
    return logical(missing(x.value))


@function("complete.cases")
def is_complete(site: Site, x: Argument, *more: Argument) -> Value:
    site.check_lengths(x, *more)
    gaps = [missing(z.value) for z in (x, *more)]
    return logical(sum(gap.any(axis=1) if gap.ndim == 2 else gap for gap in gaps) == 0)


@function("is.finite", "np.isfinite")
def is_finite(site: Site, x: Argument) -> Value:
    return logical(np.isfinite(site.numbers(x)))
