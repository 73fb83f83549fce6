"""The data's columns behind a model's terms, and the terms' columns at other values of them."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.errors import OptionError, listing, suggestion
from glmkit.formula.evaluate import Scope
from glmkit.formula.frames import Data
from glmkit.formula.functions.arguments import Argument
from glmkit.formula.syntax import Call, Name, Node, member, names_in, walk
from glmkit.formula.values import Factor, Numeric, Value, array_of
from glmkit.formula.variables import as_factor
from glmkit.immutable import cached, immutable
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block

# These give each value of a column of numbers a level of its own.
_MAKE_LEVELS = (
    *("factor", "as.factor", "ordered", "as.ordered", "pd.Categorical", "C", "interaction"),
    *("as.character", "as.logical", "paste", "paste0", "reorder", "addNA", "i"),
)
ROUNDING = ("round", "signif", "floor", "ceiling", "ceil", "trunc", "as.integer", "int")

Key = str | Node  # a column's name, or a part of an expression
Changes = Mapping[Any, Value]  # by `Key`


def function_of(node: Call) -> str:
    """R's name for the function, without any package."""
    name = node.function.rpartition("::")[2].removeprefix("np.").removeprefix("math.")
    return "a" + name[3:] if name.startswith("arc") else name


def rows_of(value: Value, rows: Any) -> Value:
    """Some rows of a column."""
    if isinstance(value, Factor):
        return replace(value, codes=value.codes[rows])
    return replace(value, data=value.data[rows])


def spread(x: Floats) -> Any:
    """The deviation along the last axis, as a scale for steps; for a constant, its size or one."""
    deviation, size = np.nanstd(x, axis=-1), np.fmax.reduce(np.abs(x), axis=-1)
    return np.where(deviation > 1e-14 * size, deviation, np.where(size, size, 1))


class _ScopeWithParts(Scope):
    """Gives some parts of an expression their values, in place of working them out."""

    parts: Changes

    def variable(self, node: Node, keyword: str | None = None) -> Argument:
        if node in self.parts:
            return Argument(self.parts[node], node, True, keyword)
        return super().variable(node, keyword)


@immutable
class Inputs:
    """The columns that the terms and offsets read, on all the frame's rows."""

    data: ModelData
    values: dict[str, Value]
    origin: "Inputs | None" = None  # the rows that these stand in for

    @staticmethod
    def of(data: ModelData, node: Node | None = None, table: Data | None = None) -> "Inputs":
        """With a `node`, the columns that it reads instead. They are read from any `table`."""
        table, terms = data.table if table is None else table, data.design.terms
        nodes = [*(terms.variables[at] for at in sorted(data.design.variables)), *offsets_of(data)]
        nodes = nodes if node is None else [node]
        names = dict.fromkeys(name for node in nodes for name in names_in(node) if name in table)
        rows = data.frame_rows
        values = {name: table.read(name) for name in names}
        return Inputs(data, {n: v for n, v in values.items() if array_of(v).shape[:1] == (rows,)})

    @property
    def rows(self) -> int:
        return self.data.frame_rows

    @property
    def usual(self) -> "Inputs":
        """The rows that show how the columns vary, which a few new ones may not."""
        return self.origin or self

    def read_by(self, node: Node) -> list[str]:
        return [name for name in names_in(node) if name in self.values]

    @cached
    def readers(self) -> dict[str, list[int]]:
        """For each column in some term, the positions of the model's variables that read it."""
        readers: dict[str, list[int]] = {}
        for at in sorted(self.data.design.variables):
            for name in self.read_by(self.data.design.terms.variables[at]):
                readers.setdefault(name, []).append(at)
        return readers

    def is_categorical(self, name: str) -> bool:
        """Whether a column is a factor or a logical, or the formula makes it one."""
        value, nodes = self.values[name], self.data.design.terms.variables
        if isinstance(value, Factor) or (value.kind == "logical" and value.data.ndim == 1):
            return True
        return any(
            isinstance(node, Call)
            and node.function.rpartition("::")[2] in _MAKE_LEVELS
            and any(
                (isinstance(arg, Name) or member(arg)) and name in names_in(arg)
                for arg in (node.args if node.function == "interaction" else node.args[:1])
            )
            for at in self.readers.get(name, ())
            for node in walk(nodes[at])
        )

    def levels(self, name: str) -> tuple[list[Any], Indices]:
        """A column's values in the rows used, in the model's order, and a row that has each."""
        factor, used = as_factor(self.values[name], name), self.data.mask
        rows = np.arange(len(factor.codes)) if used is None else np.flatnonzero(used)
        # The spare last place takes the rows that a term such as addNA(x) keeps though missing.
        examples = np.full(len(factor.levels) + 1, -1)
        examples[factor.codes[rows]] = rows
        codes = np.flatnonzero(examples[:-1] >= 0)
        design, nodes = self.data.design, self.data.design.terms.variables
        for at in self.readers.get(name, ())[:1]:
            # As relevel() or factor(levels=) may have reordered them.
            if hasattr(design.variables[at], "levels") and self.read_by(nodes[at]) == [name]:
                order = self.variable(at, {})[examples[codes]]
                if len(np.unique(order)) == len(order):
                    codes = codes[np.argsort(order)]
        if examples[-1] >= 0 and self.is_categorical(name):
            codes = np.append(codes, -1)
        return [factor.levels[code] if code >= 0 else "NA" for code in codes], examples[codes]

    def used(self, array: Any) -> Any:
        """The rows used, of an array whose last axis is the frame's rows."""
        return array if self.data.used is None else array[..., self.data.used]

    def evaluate(self, node: Node, changes: Changes) -> Value:
        """An expression, with some of the columns or of its own parts replaced."""
        columns = {name: changes.get(name, self.values[name]) for name in self.read_by(node)}
        scope = self.data.scope(Data(columns))
        if parts := {key: value for key, value in changes.items() if isinstance(key, Call)}:
            scope = _ScopeWithParts(scope.data, scope.memory, scope.context)
            scope.parts = parts
        return scope.evaluate(node)

    def value(self, key: Key) -> Value:
        """A column or an expression, as it was in the fit."""
        return self.values[key] if isinstance(key, str) else self.evaluate(key, {})

    def holds(self, node: Node, key: Key) -> bool:
        """Whether an expression reads a column, or has a part."""
        return key in (self.read_by(node) if isinstance(key, str) else walk(node))

    def variable(self, at: int, changes: Changes) -> Any:
        """One of the model's variables on all the frame's rows, as `Design.encode` takes it."""
        value = self.evaluate(self.data.design.terms.variables[at], changes)
        return self.data.design.variables[at].conform(value, self.data.mask)


def check_variable(name: str, known: Collection[str], aliases: Collection[str] = ()) -> None:
    """Refuse a name that is neither one of the model's variables nor another word for one."""
    if name not in known and name not in aliases:
        raise OptionError(
            f"{name!r} is not among the model's variables: {listing(known, 12) or 'none'}."
            + suggestion(str(name), [*known, *aliases])
        )


def row_weights(data: ModelData) -> Floats:
    """The prior weight of each row used."""
    return data.source.gather(Block.prior_weights)


def offsets_of(data: ModelData) -> list[Node]:
    """The offsets that are expressions."""
    return [offset for offset in data.recipe.offsets if not isinstance(offset, Numeric)]
