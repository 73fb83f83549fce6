"""What a column or an R expression evaluates to: numbers or a factor."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Kind = Literal["number", "logical", "date", "datetime"]
Level = str | float | bool

DAY = 86_400.0  # seconds


@dataclass(slots=True, eq=False)
class Numeric:
    """Numbers as float64, NaN where missing. `data` may be the caller's memory: never write to it.

    Logicals are 0 and 1, dates are days since 1970 and datetimes are seconds, as in R.
    """

    data: NDArray[np.float64]  # a constant (), a vector (rows,) or a matrix (rows, columns)
    kind: Kind = "number"
    names: tuple[str, ...] | None = None  # of a matrix's columns, as R appends them to the label
    integer: bool = False  # R labels the integer 100000 in full, and the double as 1e+05
    zone: Any = None  # of datetimes: the time zone whose calendar they are read in
    period: str | None = None  # of the first moments of pandas' periods: their frequency
    exact: NDArray[Any] | None = None  # of integers too long for a float: the distinct originals
    is_packed: bool = False  # two columns stand for the many of `i()`

    def holding(self, data: NDArray[np.float64]) -> "Numeric":
        """Other numbers of the same kind."""
        origin = self.zone, self.period, self.exact
        return Numeric(data, self.kind, self.names, self.integer, *origin, self.is_packed)


@dataclass(slots=True, eq=False)
class Factor:
    """Text or categories as positions in `levels`, -1 where missing."""

    codes: NDArray[np.signedinteger[Any]]  # a constant () or a vector (rows,)
    levels: tuple[Level, ...]  # distinct; some may be unused. `Levels` puts them in final order
    ordered: bool = False
    declared: bool = False  # the order of the levels was given, not found by sorting
    contrast: Any = None  # set by C(): whatever `contrasts=` takes for one variable
    from_text: bool = False  # read from text and not passed through factor() or its kin
    ranked: bool = False  # its levels are known to ascend, though it has no ordered contrasts

    def holding(self, codes: NDArray[np.signedinteger[Any]]) -> "Factor":
        """Other rows of the same factor."""
        traits = self.ordered, self.declared, self.contrast, self.from_text, self.ranked
        return Factor(codes, self.levels, *traits)


Value = Numeric | Factor


def array_of(value: Value) -> NDArray[Any]:
    return value.data if isinstance(value, Numeric) else value.codes


def taken(value: Value, picks: NDArray[Any]) -> Value:
    """The entries at some positions."""
    if isinstance(value, Factor):
        return value.holding(value.codes.reshape(-1)[picks, ...])
    return replace(value, data=value.data.ravel(order="F")[picks, ...], names=None)
