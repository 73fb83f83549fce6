"""What a function is handed: its evaluated arguments, and the call that they came from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from glmkit.errors import DataError, FormulaError, LimitError
from glmkit.formula.deparse import deparse
from glmkit.formula.diagnosis import check_not_measurements
from glmkit.formula.memory import Moments, Partial
from glmkit.formula.syntax import Call, Node
from glmkit.formula.values import Factor, Numeric, Value, array_of

if TYPE_CHECKING:
    from glmkit.formula.evaluate import Scope

Array = NDArray[np.float64]

MAX_COLUMNS = 1_000  # of a basis
MAX_CELLS = 500_000_000  # of a matrix that a function makes
MAX_LEVELS = 1_000_000  # of a factor that a function makes
MAX_SEQUENCE = 10_000_000


class Strings(Factor):
    """Text that an expression made. Unlike a factor's, its values convert to numbers."""

    __slots__ = ()


def constant_text(text: str | None) -> Strings:
    return Strings(np.array(-1), ()) if text is None else Strings(np.array(0), (text,))


def missing(value: Value) -> NDArray[np.bool_]:
    return np.isnan(value.data) if isinstance(value, Numeric) else value.codes < 0


def logical(truth: Any, unknown: Any = False) -> Numeric:
    data = np.array(truth, dtype=float)
    if np.any(unknown):
        data = np.where(unknown, np.nan, data)
    return Numeric(data, "logical")


@dataclass(slots=True, eq=False)
class Argument:
    """A value and the expression that gave it."""

    value: Value
    node: Node
    per_row: bool  # the shape cannot tell: c(1, 2) looks like a column in a batch of two rows
    keyword: str | None = None

    @property
    def label(self) -> str:
        return deparse(self.node)

    @property
    def kind(self) -> str:
        """A Numeric's kind, or 'text' or 'factor'."""
        if isinstance(self.value, Numeric):
            return self.value.kind
        return "text" if self.value.from_text or isinstance(self.value, Strings) else "factor"

    @property
    def whole(self) -> bool:
        """Whether R would hold these numbers as integers."""
        return isinstance(self.value, Numeric) and (self.value.integer or self.kind == "logical")

    @property
    def names(self) -> tuple[str, ...] | None:
        return self.value.names if isinstance(self.value, Numeric) else None


@dataclass(slots=True)
class Site:
    """One call in a formula: it words the errors, checks arguments and asks the memory."""

    node: Call
    scope: "Scope"

    @property
    def label(self) -> str:
        return deparse(self.node)

    def error(self, problem: str) -> FormulaError:
        return FormulaError(f"In {self.label}: {problem}.")

    def data_error(self, problem: str) -> DataError:
        return DataError(f"In {self.label}: {problem}.")

    def limit(self, size: float, most: int, what: str) -> None:
        if size > most:
            raise LimitError(f"{self.label} would have more than the limit of {most:,} {what}.")

    def matrix(self, rows: int, columns: int) -> Array:
        """An empty matrix whose columns are contiguous."""
        self.limit(rows * columns, MAX_CELLS, "cells")
        return np.empty((rows, columns), order="F")

    def numbers(self, x: Argument) -> Array:
        if isinstance(x.value, Numeric):
            return x.value.data
        if not x.value.levels:  # a column with nothing in it has no telling type
            return np.full(x.value.codes.shape, np.nan)
        if x.value.from_text:
            check_not_measurements(x.value, x.label)
        kind = "text" if x.kind == "text" else "a factor"
        raise self.data_error(f"numbers are needed, but {x.label} is {kind}")

    def vector(self, x: Argument) -> Array:
        """Numbers in one dimension; a one-column matrix such as scale(x) will do."""
        data = self.numbers(x)
        if data.ndim == 2 and data.shape[1] != 1:
            raise self.error(f"a vector is needed, but {x.label} has {data.shape[1]} columns")
        return data.reshape(-1)

    def constant(self, x: Argument, name: str) -> Argument:
        if x.per_row:
            self.scope.take_as_constant(x)
        if x.per_row:
            raise self.error(f"{name} must be the same for all rows, but {x.label} is a column")
        return x

    def check_lengths(self, *arguments: Argument) -> None:
        """Refuse what R would recycle."""
        sized = [(x, len(array)) for x in arguments if (array := array_of(x.value)).ndim]
        for x, length in sized[1:]:
            first, expected = sized[0]
            if length != expected:
                raise self.data_error(
                    f"{first.label} has {expected:,} values but {x.label} has {length:,}"
                )
            memory = self.scope.memory
            if x.per_row != first.per_row and not (memory.has_all_rows or memory.replaying):
                loose = first if x.per_row else x
                raise self.data_error(f"{loose.label} must be a column of data read in batches")

    def aligned(self, arguments: list[Argument], arrays: list[Any]) -> list[Any]:
        """The arguments' arrays, shaped to combine entry by entry."""
        self.check_lengths(*arguments)
        widths = {array.shape[1] for array in arrays if array.ndim == 2}
        if len(widths) > 1:
            raise self.error("the matrices have different numbers of columns")
        return [a[:, None] if a.ndim == 1 else a for a in arrays] if widths else arrays

    def learn(self, what: str, x: Argument, summarise: Callable[[], Partial]) -> Any:
        """A statistic of the training rows of `x`. That of a constant needs no memory."""
        if not x.per_row:
            return summarise().result()
        return self.scope.memory.recall(f"{what} of {x.label}", summarise)

    def learn_whole(self, x: Argument, compute: Callable[[], Any], remedy: str) -> Any:
        """A statistic that cannot be merged from batches; `remedy` says how to do without it."""
        if not x.per_row:
            return compute()
        label = self.label
        refusal = f"{label} needs all rows at once, and the data is read in batches: {remedy}."
        return self.scope.memory.recall_whole(f"statistics of {label}", compute, refusal)

    def needs_all_rows(self, x: Argument) -> None:
        """Refuse new rows and batches, for a function whose value in a row depends on the rest."""
        if x.per_row and not self.scope.memory.has_all_rows:
            raise self.data_error(
                "each value depends on the other rows, so there is none for new rows or for data "
                "read in batches. Make it a column of the data"
            )

    def learned(self, what: str, x: Argument) -> bool:
        return f"{what} of {x.label}" in self.scope.memory.learned

    def finite_range(self, x: Argument) -> tuple[float, float]:
        """The least and greatest finite values of `x` in the training rows."""
        moments = self.learn("finite moments", x, lambda: Moments.of(finite(self.vector(x))))
        if not moments["count"]:
            raise self.data_error(f"{x.label} has no finite values")
        return moments["min"], moments["max"]


def finite(values: Array) -> Array:
    keep = np.isfinite(values)
    return values if keep.all() else values[keep]
