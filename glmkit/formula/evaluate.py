"""The value of an R expression over columns, found by walking its tree: nothing is `eval`ed."""

import math
import string
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from glmkit.errors import FormulaError
from glmkit.formula.advice import unknown_function, unknown_variable
from glmkit.formula.columns import to_value
from glmkit.formula.deparse import deparse
from glmkit.formula.diagnosis import unknown_name
from glmkit.formula.frames import Data
from glmkit.formula.functions import FUNCTIONS, add_or_subtract, call_user_function
from glmkit.formula.functions.arguments import Argument, Site, constant_text
from glmkit.formula.functions.conversions import as_periods
from glmkit.formula.functions.indicators import unpacked
from glmkit.formula.functions.levels import as_strings
from glmkit.formula.memory import Memory, for_each
from glmkit.formula.syntax import (
    Call,
    Name,
    Node,
    Number,
    Text,
    call,
    is_sum,
    member,
    summands,
)
from glmkit.formula.times import as_trained, zone_name
from glmkit.formula.values import Factor, Numeric, Value, array_of, taken

_LOGICALS = {
    **dict.fromkeys(["TRUE", "T", "True"], 1.0),
    **dict.fromkeys(["FALSE", "F", "False"], 0.0),
    **dict.fromkeys(["NA", "None"], math.nan),
}
_NUMBERS = {
    **dict.fromkeys(["pi", "np.pi", "math.pi"], math.pi),
    **dict.fromkeys(["np.e", "math.e"], math.e),
    **dict.fromkeys(["Inf", "np.inf", "math.inf"], math.inf),
    **dict.fromkeys(["NaN", "NA_real_", "NA_integer_", "np.nan", "math.nan"], math.nan),
}
_ALPHABETS = {"letters": string.ascii_lowercase, "LETTERS": string.ascii_uppercase}


def _constant(name: str) -> Value | None:
    if name in _LOGICALS:
        return Numeric(np.array(_LOGICALS[name], dtype=float), "logical")
    if name in _NUMBERS:
        return Numeric(np.array(_NUMBERS[name]))
    if name in _ALPHABETS:
        return as_strings(np.arange(26), _ALPHABETS[name])
    if name == "NA_character_":
        return constant_text(None)
    return Numeric(np.empty(0)) if name == "NULL" else None


class Scope:
    """Where an expression finds its names: in the data, then the context, then R's constants."""

    def __init__(self, data: Data, memory: Memory, context: Mapping[str, Any]) -> None:
        self.data = data
        self.memory = memory
        self.context = context
        self.columns: dict[str, Value] = {}  # those read from the data, in order
        self.borrowed: dict[str, Any] = {}  # the entries of the context that were used

    def evaluate(self, node: Node) -> Value:
        """The expression's value. NaN and infinity that it makes are for the caller to judge."""
        if isinstance(node, Name) and (column := self._column(node.name)) is not None:
            self.columns[node.name] = column
            return column
        with np.errstate(all="ignore"):
            return self.variable(node).value

    def argument(self, node: Node, keyword: str | None = None) -> Argument:
        """As `variable`, for a function. Only a design reads the columns of `i()` packed."""
        found = self.variable(node, keyword)
        if isinstance(node, Call) and isinstance(found.value, Numeric) and found.value.is_packed:
            found.value = unpacked(Site(node, self), found.value)
        return found

    def variable(self, node: Node, keyword: str | None = None) -> Argument:
        """The expression's value, and whether it has an entry for each row."""
        value: Value
        if is_sum(node):
            value, per_row = self._sum(node)
        elif isinstance(node, Call):
            value, per_row = self._call(node)
        elif isinstance(node, Name):
            value, per_row = self._look_up(node.name)
        elif isinstance(node, Number):
            value, per_row = Numeric(np.array(float(node.value)), integer=node.integer), False
        else:
            value, per_row = constant_text(node.value), False
        if not per_row and array_of(value).shape == (1,):
            value = taken(value, np.array(0))  # R has no scalars, so this serves as one
        return Argument(value, node, per_row, keyword)

    def knows(self, name: str) -> bool:
        """Whether the data or the context has this name."""
        return name in self.data or name in self.context

    def take_as_constant(self, x: Argument) -> None:
        """A mapping may hold knots or breaks beside its columns. New rows come without them."""
        if self.data.rows is None and isinstance(x.node, Name):
            self.columns.pop(x.node.name, None)
            self.borrowed[x.node.name] = _plain(x.value)
            x.per_row = False

    def _sum(self, node: Node) -> tuple[Value, bool]:
        """A run of + and -, which may be too long to recurse into."""
        parts = summands(node)
        total, *rest = for_each(lambda part: self.argument(part[1]), parts)
        for (sign, _), y in zip(parts[1:], rest, strict=True):
            site = Site(call(sign, total.node, y.node), self)
            total = Argument(add_or_subtract(site, total, y), site.node, total.per_row or y.per_row)
        return total.value, total.per_row

    def _column(self, name: str) -> Value | None:
        """A column. New rows may bring as text, dates or datetimes what was another of those."""
        value = self.data.get(name)
        if value is None or (isinstance(value, Numeric) and value.kind == "number"):
            return value
        kind = value.kind if isinstance(value, Numeric) else "text"
        memory = self.memory
        if memory.replaying:
            trained = memory.learned.get(f"kind of {name}")
            if trained and kind != "logical":
                site, x = Site(call("as.Date", Name(name)), self), Argument(value, Name(name), True)
                if kind == "text" and (period := memory.learned.get(f"period of {name}")):
                    return as_periods(site, x, period).value
                return as_trained(site, x, trained, memory.learned.get(f"zone of {name}"))
        elif isinstance(value, Numeric) and kind != "logical":
            memory.note(f"kind of {name}", kind)
            memory.note(f"zone of {name}", zone_name(value.zone))
            if value.period:
                memory.note(f"period of {name}", value.period)
        return value

    def _look_up(self, name: str) -> tuple[Value, bool]:
        if (column := self._column(name)) is not None:
            if array_of(column).ndim:
                self.columns[name] = column
                return column, True
            self.borrowed[name] = _plain(column)
            return column, False
        if name in self.context and not callable(self.context[name]):
            self.borrowed[name] = self.context[name]
            return to_value(self.context[name], name), False
        if not name:
            raise FormulaError("An argument is empty: look for a stray comma.")
        value = _constant(name)
        if value is None:
            raise (unknown_name if self.memory.replaying else unknown_variable)(name, self.data)
        return value, False

    def _call(self, node: Call) -> tuple[Value, bool]:
        name = node.function
        if name == "Q" and len(node.args) == 1 and isinstance(node.args[0], Text):
            return self._look_up(node.args[0].value)
        if (parts := member(node)) and (column := self._column_of(node, *parts)):
            return self._look_up(column)
        site = Site(node, self)
        if name == "[[":
            raise site.error('a column is picked by its name, as in d$x or d[["x"]]')
        if name in self.context and callable(self.context[name]):
            self.borrowed[name] = self.context[name]
            self.data.snapshot()  # the function may reach the frame, and change it
            pairs = zip(node.args, node.keywords, strict=True)
            arguments = for_each(lambda pair: self.argument(*pair), pairs)
            return call_user_function(site, self.context[name], arguments)
        package, _, bare = name.rpartition("::")
        function = FUNCTIONS.get(bare if package in ("base", "stats", "splines", "MASS") else name)
        if function is None:
            raise unknown_function(node, self.data, self.context)
        return function.call(site)

    def _column_of(self, node: Call, frame: str, column: str) -> str | None:
        """The name under which the data holds `d$x`; None if this is a matrix's column."""
        key = f"{frame}${column}"
        if key in self.data:
            return key
        if len(node.args) == 3 and frame in self.data and self.data.rows is None:
            return None
        if isinstance(self.context.get(key), Name):  # the fit found that `d` is its data
            if column not in self.data:
                raise unknown_name(column, self.data)
            return column
        if len(node.args) == 3 and self.knows(frame):
            return None
        if self.memory.replaying:
            raise FormulaError(
                f"The new data needs a column {key!r}: {column!r} alone could be another variable."
            )
        raise FormulaError(
            f"{deparse(node)} cannot be read here. Name the data's column alone: "
            f"{deparse(Name(column))}."
        )


def _plain(value: Value) -> Any:
    """A copy of a constant in Python's own types."""
    if isinstance(value, Factor):
        return np.array([*value.levels, None], dtype=object)[value.codes, ...].tolist()
    if value.kind in ("date", "datetime"):
        return replace(value, data=value.data.copy())
    return value.data.astype(bool).tolist() if value.kind == "logical" else value.data.tolist()
