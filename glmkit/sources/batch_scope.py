"""Evaluating expressions a batch at a time, so that no value depends on where batches end."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from glmkit.errors import DataError
from glmkit.formula.deparse import deparse
from glmkit.formula.evaluate import Scope
from glmkit.formula.frames import Data
from glmkit.formula.memory import BatchMemory
from glmkit.formula.syntax import Call, Node, names_in, walk
from glmkit.formula.values import Factor, Value, array_of
from glmkit.sources.sampling import rows_of


class BatchScope(Scope):
    """Refuses those of the `variables` whose value in a row is not settled by that row."""

    memory: BatchMemory

    def __init__(
        self,
        data: Data,
        learned: dict[str, Any],
        context: Mapping[str, Any],
        variables: Sequence[Node],
    ) -> None:
        super().__init__(data, BatchMemory(learned), context)
        self._variables = variables

    def evaluate(self, node: Node) -> Value:
        if node not in self._variables:
            return super().evaluate(node)
        with np.errstate(all="ignore"):
            found = self.variable(node)
        if not found.per_row and array_of(found.value).ndim:
            raise DataError(
                f"{deparse(node)} goes by the order of the rows, which data read in batches does "
                "not keep. Make it a column of the data, or a condition on its columns."
            )
        for part in walk(node):
            if isinstance(part, Call) and callable(self.context.get(part.function)):
                self._check_row_by_row(part)
        return found.value

    def _check_row_by_row(self, call: Call) -> None:
        """A user's function must give each half of the batch what it gives them together."""
        count, whole = self.data.rows or 0, self.argument(call)
        if count < 2 or not whole.per_row or len(array_of(whole.value)) != count:
            return
        names = [name for name in names_in(call) if name in self.data]
        for rows in np.array_split(np.arange(count), 2):
            half = Data({name: rows_of(self.data.read(name), rows) for name in names})
            half.rows = len(rows)
            alone = Scope(half, self.memory, self.context).evaluate(call)
            if not _agree(alone, rows_of(whole.value, rows)):
                raise DataError(
                    f"In {deparse(call)}: a row's value depends on the other rows, and the data is "
                    "read in batches. Pass the function what it needs, as in f(x, mean(x)), or "
                    "make it a column of the data."
                )


def _agree(first: Value, second: Value) -> bool:
    if isinstance(first, Factor) or isinstance(second, Factor):
        return np.array_equal(_labels(first), _labels(second))
    if first.data.shape != second.data.shape:
        return False
    rounding = 1e-9 * np.abs(second.data[np.isfinite(second.data)]).max(initial=0)
    return np.allclose(first.data, second.data, rtol=0, atol=rounding, equal_nan=True)


def _labels(value: Value) -> np.ndarray:
    if isinstance(value, Factor):
        return np.array([*value.levels, None], dtype=object)[value.codes]
    return np.where(np.isnan(value.data), np.array(None), value.data)
