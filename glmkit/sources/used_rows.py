"""Passes over the used rows that can read a formula's other variables beside the blocks."""

from collections.abc import Callable
from functools import partial
from typing import Any

from glmkit.arrays import Indices, Mask
from glmkit.formula.deparse import deparse
from glmkit.formula.evaluate import Scope
from glmkit.formula.frames import Data
from glmkit.formula.memory import Memory
from glmkit.formula.syntax import Node, call
from glmkit.formula.values import Factor, Numeric, Value
from glmkit.formula.variables import as_factor
from glmkit.immutable import cached
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block
from glmkit.sources.streaming import BatchSource, Reader

# A function of rows, which must pickle, merged over all of them in a fixed order.
Pass = Callable[[Callable[["UsedRows"], Any], Callable[[Any, Any], Any]], Any]


class UsedRows:
    """Those of a frame in memory, or of one batch."""

    def __init__(
        self, scope: Scope, used: Mask | Indices | None, blocks: Callable[[], list[Block]]
    ) -> None:
        self._scope, self._used, self._blocks = scope, used, blocks
        self._factors: dict[Node, Factor] = {}

    def value(self, node: Node) -> Value:
        value = self._scope.evaluate(node)
        if self._used is None:
            return value
        if isinstance(value, Factor):
            return value.holding(value.codes[self._used])
        return value.holding(value.data[self._used])

    def factor(self, node: Node) -> Factor:
        """The value with a level for each distinct number or date."""
        if node not in self._factors:
            value = self.value(node)
            if isinstance(value, Numeric) and value.kind in ("date", "datetime"):
                value = self.value(call("as.character", node))
            self._factors[node] = as_factor(value, deparse(node))
        return self._factors[node]

    @cached
    def block(self) -> Block:
        """All of them as one."""
        blocks = self._blocks()
        return blocks[0] if len(blocks) == 1 else Block.concatenate(blocks)


def passes_over(data: ModelData) -> Pass:
    source = data.source
    if isinstance(source, BatchSource):
        return lambda function, merge: source.reduce_batches(partial(_of_batch, function), merge)
    rows = rows_in_memory(data)
    return lambda function, merge: function(rows)


def rows_in_memory(data: ModelData) -> UsedRows:
    return UsedRows(data.scope(data.table), data.used, partial(data.source.map, _itself))


def _of_batch(function: Callable[[UsedRows], Any], reader: Reader, data: Data) -> list[Any]:
    if not data.rows or not (frame := reader.frame(data)).count:
        return []
    scope = Scope(data, Memory(reader.learned), reader.recipe.context)
    return [function(UsedRows(scope, frame.used, partial(reader.map, _itself, data)))]


def _itself(block: Block) -> Block:
    return block
