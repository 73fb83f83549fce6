"""What expressions learn from the training rows, so that new rows are treated as those were."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import compress
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from glmkit.arrays import Mask
from glmkit.errors import DataError
from glmkit.formula.collation import sort_levels
from glmkit.formula.orders import Order, joint_order
from glmkit.formula.syntax import Node, walk
from glmkit.formula.values import Factor, Level
from glmkit.immutable import immutable

T = TypeVar("T")

_GROWING_RUNS = slice(2_000), slice(2_000, 20_000), slice(20_000, 200_000), slice(200_000, None)


class Partial(Protocol):
    """A small, picklable summary of some rows."""

    def merge(self, other: Self) -> Self:
        """The summary of the rows of both."""

    def result(self) -> Any:
        """The statistic, as plain numbers, strings, lists and dicts."""


class Unlearned(Exception):
    """An expression needs a statistic that takes another pass over the batches."""


class Memory:
    """Statistics by name. `Memory()` learns them from the rows; `Memory(learned)` replays them."""

    def __init__(self, learned: dict[str, Any] | None = None) -> None:
        self.learned = {} if learned is None else learned
        self.replaying = learned is not None
        self.has_all_rows = learned is None

    def recall(self, key: str, summarise: Callable[[], Partial]) -> Any:
        """A statistic that can be merged from batches."""
        return self.recall_whole(key, lambda: summarise().result(), "")

    def recall_whole(self, key: str, compute: Callable[[], Any], refusal: str) -> Any:
        """A statistic that needs every row at once; `refusal` is the error when that cannot be."""
        if key not in self.learned:
            if self.replaying:
                raise DataError(
                    f"The model did not learn the {key}: "
                    "a column has another type than it had in the training data."
                )
            self.learned[key] = compute()
        return self.learned[key]

    def note(self, key: str, fact: str) -> None:
        """Keep something on which all rows agree."""
        self.learned[key] = fact


class BatchMemory(Memory):
    """For one batch among many: a statistic not yet learned goes to `pending`, to be merged."""

    def __init__(self, learned: dict[str, Any]) -> None:
        super().__init__(learned)
        self.replaying = False
        self.pending: dict[str, Partial] = {}

    def recall(self, key: str, summarise: Callable[[], Partial]) -> Any:
        if key in self.learned:
            return self.learned[key]
        if key not in self.pending:
            self.pending[key] = summarise()
        raise Unlearned(key)

    def recall_whole(self, key: str, compute: Callable[[], Any], refusal: str) -> Any:
        if key not in self.learned:
            raise DataError(refusal)
        return self.learned[key]

    def note(self, key: str, fact: str) -> None:
        if key not in self.learned:
            self.pending[key] = _Fact(fact)


class LenientMemory(Memory):
    """For new rows that may have new levels. A function notes those rows, and does not refuse."""

    def __init__(self, learned: dict[str, Any]) -> None:
        super().__init__(learned)
        # Each call with its rows: those in which a known level stands in for a new one, and those
        # that its levels or breaks leave missing, which the formula may go on to handle itself.
        self.replaced: list[tuple[Node, Mask]] = []
        self.uncovered: list[tuple[Node, Mask]] = []

    def unseen_rows(self, node: Node, missing: Mask) -> Mask:
        """Those in which an expression met a new level, given where its value is missing."""
        parts, found = set(walk(node)), np.zeros(missing.shape, dtype=bool)
        for notes, counted in ((self.replaced, True), (self.uncovered, missing)):
            for call, rows in notes:
                if call in parts and rows.shape == found.shape:
                    found |= rows & counted
        return found


def for_each(function: Callable[[T], Any], items: Iterable[T]) -> list[Any]:
    """`function` of every item. All are tried before `Unlearned` passes on, which saves passes."""
    results, waiting = [], None
    for item in items:
        try:
            results.append(function(item))
        except Unlearned as unlearned:
            waiting = unlearned.args
    if waiting is not None:
        raise Unlearned(*waiting)
    return results


@dataclass(frozen=True, slots=True)
class _Fact:
    value: str

    def merge(self, other: "_Fact") -> "_Fact":
        return self

    def result(self) -> str:
        return self.value


@dataclass(frozen=True, slots=True)
class Moments:
    """Count, sum, sum of squared deviations and range of the values that are not missing."""

    count: int = 0
    # Extended precision, so that `x > mean(x)` does not turn on how the rows were split.
    total: Any = 0.0
    squares: float = 0.0
    least: float = np.inf
    greatest: float = -np.inf

    @classmethod
    def of(cls, values: NDArray[np.float64]) -> Self:
        if values.size and np.isnan(values.min()):
            values = values[~np.isnan(values)]
        if not values.size:
            return cls()
        total = values.sum(dtype=np.longdouble)
        deviations = np.ravel(values - float(total / values.size))
        squares = float(deviations @ deviations)
        return cls(values.size, total, squares, float(values.min()), float(values.max()))

    def merge(self, other: "Moments") -> "Moments":
        if not (self.count and other.count):
            return self if self.count else other
        count = self.count + other.count
        with np.errstate(all="ignore"):
            gap = other.total / other.count - self.total / self.count
            between = float(gap * gap * self.count * other.count / count)
            total = self.total + other.total
        least, greatest = min(self.least, other.least), max(self.greatest, other.greatest)
        return Moments(count, total, self.squares + other.squares + between, least, greatest)

    def result(self) -> dict[str, float]:
        return {
            "count": self.count,
            "sum": float(self.total),
            "mean": float(self.total / self.count) if self.count else np.nan,
            "squares": self.squares,
            "min": self.least,
            "max": self.greatest,
        }


@immutable
class Levels:
    """The levels that occur in some rows: in their declared order, or else sorted."""

    seen: frozenset[Level]
    orders: tuple[Order, ...] = ()  # every declared level, seen or not, as batches list them
    ordered: bool = False

    @classmethod
    def of(
        cls, factor: Factor, used: NDArray[np.bool_] | None = None, *, keep_unused: bool = False
    ) -> Self:
        """The levels in the rows that the mask `used` picks, or in all rows."""
        orders = (factor.levels,) if factor.declared else ()
        if keep_unused and factor.declared:
            return cls(frozenset(factor.levels), orders, factor.ordered)
        # The extra last place takes the missing rows' -1.
        occurs = np.zeros(len(factor.levels) + 1, dtype=bool)
        # The first rows usually show every level, and then the others need no look.
        for rows in _GROWING_RUNS:
            codes = factor.codes.reshape(-1)[rows]
            occurs[(codes if used is None else codes[used[rows]]).astype(np.intp)] = True
            if all(found := occurs.tolist()[:-1]):
                break
        return cls(frozenset(compress(factor.levels, found)), orders, factor.ordered)

    def merge(self, other: "Levels") -> "Levels":
        ordered = self.ordered or other.ordered
        orders = tuple(dict.fromkeys(self.orders + other.orders))
        # An ordered factor's order may be settled only by a later batch.
        if not ordered:
            orders = (joint_order(orders, False, ""),)
        return Levels(self.seen | other.seen, orders, ordered)

    def result(self, name: str = "A factor") -> list[Level]:
        orders = self.orders
        order = orders[0] if len(orders) == 1 else joint_order(orders, self.ordered, name)
        if len(self.seen) == len(order) and self.seen.issuperset(order):
            return list(order)
        declared = [level for level in order if level in self.seen]
        others = self.seen.difference(declared)
        return declared + _sorted(others) if others else declared


def _sorted(levels: Iterable[Level]) -> list[Level]:
    unsorted = list(levels)
    return [unsorted[position] for position in sort_levels(unsorted)]
