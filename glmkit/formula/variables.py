"""What is remembered of each variable, so that new data is read as the training data was."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glmkit.arrays import Floats, Indices, Mask, least
from glmkit.errors import DataError, UnseenLevelError, listing
from glmkit.formula.collation import level_label
from glmkit.formula.diagnosis import check_not_measurements
from glmkit.formula.values import DAY, Factor, Kind, Level, Numeric, Value
from glmkit.immutable import immutable

Codes = NDArray[np.signedinteger[Any]]

UNSEEN = -2  # in place of a code, beside the -1 of a missing value
_COUNTING_SPAN = 1 << 16  # whole numbers this close, and four more to a row, are not hashed
_MOMENTS = ("date", "datetime")
_SECONDS_PER_DAY = {("datetime", "date"): 86400.0, ("date", "datetime"): 1 / 86400}


@immutable
class NumericVariable:
    """A vector of numbers, or a matrix with a name suffix for each column."""

    label: str
    kind: Kind
    suffixes: tuple[str, ...]

    @staticmethod
    def of(label: str, value: Numeric) -> "NumericVariable":
        """As in R, a single column has no suffix."""
        if value.data.ndim == 1 or value.data.shape[1] <= 1:
            return NumericVariable(label, value.kind, ("",))
        suffixes = value.names or tuple(map(str, range(1, value.data.shape[1] + 1)))
        return NumericVariable(label, value.kind, suffixes)

    def conform(self, value: Value, used: Mask | None) -> Floats:
        """The numbers as (columns, rows)."""
        if isinstance(value, Factor):
            if (value.codes >= 0).any():
                if value.from_text:
                    check_not_measurements(value, self.label, needs_numbers=True)
                example = value.levels[value.codes.max()]
                held = repr(example) if isinstance(example, str) else f"the category {example!r}"
                raise DataError(f"{self.label} was numeric in the fit, but here holds {held}.")
            return np.full((len(self.suffixes), len(value.codes)), np.nan)
        if value.data.ndim == 1 and value.kind == self.kind and self.suffixes == ("",):
            return value.data[None]
        if self.kind == "number" and value.kind in _MOMENTS and not np.isnan(value.data).all():
            raise DataError(f"{self.label} held numbers in the fit, but here holds dates.")
        columns = value.data[None] if value.data.ndim == 1 else value.data.T
        if len(columns) != len(self.suffixes):
            raise DataError(
                f"{self.label} had {len(self.suffixes)} columns in the fit, and has {len(columns)}."
            )
        if value.names and value.names != self.suffixes and {*value.names} == {*self.suffixes}:
            columns = columns[[value.names.index(name) for name in self.suffixes]]
        unit = _SECONDS_PER_DAY.get((self.kind, value.kind))
        return columns * unit if unit else columns

    # A smooth's columns are not its conformed array, but functions of it.

    def columns(self, array: Floats) -> Floats:
        return array

    def slopes(self, array: Floats, derivatives: Floats) -> Any:
        """The columns' derivatives, from the array's. They are encoded in place of the array."""
        return derivatives

    @property
    def is_costly(self) -> bool:
        """Whether the columns are better kept than worked out again in each pass."""
        return False


@immutable
class IndicatorVariable(NumericVariable):
    """The columns of `i()`, of which a row is in at most one.

    It is packed as two: the row's number, and that times its column's place. So a difference or a
    derivative of the two is that of the whole, packed.
    """

    def conform(self, value: Value, used: Mask | None) -> Floats:
        assert isinstance(value, Numeric)
        return value.data.T

    def places(self, array: Floats) -> Codes:
        """Each row's column, which is any if its number is zero."""
        ratios = np.divide(array[1], array[0], out=np.zeros(array.shape[1]), where=array[0] != 0)
        return np.rint(np.fmax(ratios, 0).clip(max=len(self.suffixes) - 1)).astype(np.int32)

    def columns(self, array: Floats) -> Floats:
        return (self.places(array) == np.arange(len(self.suffixes))[:, None]) * array[0]


@immutable
class FactorVariable:
    """The levels that the fit saw, and their contrasts."""

    label: str
    levels: tuple[Level, ...]
    contrasts: Any  # levels x columns, dense or sparse; None drops the first level
    suffixes: tuple[str, ...]
    every_level: bool = False  # it has no contrasts, but a column for each level in every term

    def conform(self, value: Value, used: Mask | None) -> Indices:
        """Positions in the fit's levels."""
        return recoded(as_factor(value, self.label), self.levels, self.label, used).codes


Variable = NumericVariable | FactorVariable


def recode(codes: Codes, targets: Sequence[int] | Codes) -> Codes:
    """`targets[code]` for each code, with missing kept missing, in a type no larger than needed."""
    table = np.append(np.asarray(targets, dtype=np.intp), -1)
    return np.asarray(table.astype(np.min_scalar_type(-2 - table.max())).take(codes))


def distinct(data: Floats | Codes) -> tuple[Codes, Any]:
    """Codes and sorted distinct values, without sorting the rows."""
    least, greatest = (data.min(), data.max()) if data.size else (np.nan, np.nan)
    span = float(greatest) - float(least)
    if span < _COUNTING_SPAN + 4 * data.size and max(-float(least), greatest) < 2**31:
        whole = data.astype(np.intp)
        if data.dtype.kind == "i" or (whole == data).all():
            whole -= int(least)
            occurs = np.zeros(int(span) + 1, dtype=bool)
            occurs[whole] = True
            return recode(whole, np.cumsum(occurs) - 1), np.flatnonzero(occurs) + least
    codes, values = pd.factorize(data)
    order = np.argsort(values)
    return recode(codes, np.argsort(order)), values[order]


def as_factor(value: Value, label: str) -> Factor:
    """A logical as the factor FALSE, TRUE; other numbers with a level for each value."""
    if isinstance(value, Factor):
        return value
    if value.data.ndim != 1:
        raise DataError(f"{label} is a matrix, and cannot be used as a factor.")
    if value.kind == "logical":
        return Factor(np.fmax(value.data, -1).astype(np.int8), (False, True), declared=True)
    codes, levels = distinct(value.data)
    return Factor(codes, tuple(originals_at(value, levels)))


def originals_at(value: Numeric, numbers: Floats) -> list[Any]:
    """What some of a column's numbers stand for: a period's name, a long integer, or themselves."""
    if value.period:
        return list(map(str, periods_at(value, numbers)))
    if value.exact is None:
        return numbers.tolist()
    exact = dict(zip(value.exact.astype(float).tolist(), value.exact.tolist(), strict=True))
    return [exact.get(x, int(x) if x.is_integer() else x) for x in numbers.tolist()]


def periods_at(value: Numeric, numbers: Floats) -> pd.PeriodIndex:
    """The periods of a column's frequency that start at these days or seconds."""
    microseconds = np.round(numbers * (DAY if value.kind == "date" else 1) * 1e6)
    return pd.DatetimeIndex(microseconds.astype("M8[us]")).to_period(
        pd.PeriodDtype(value.period).freq
    )


def level_places(factor: Factor, levels: tuple[Level, ...]) -> Indices:
    """Each row's position in other levels, or UNSEEN."""
    places = {level: place for place, level in enumerate(levels)}
    found = [places.get(level, UNSEEN) for level in factor.levels]
    if UNSEEN in found and (floats := {x: at for x, at in places.items() if isinstance(x, float)}):
        # A fit that saw long integers only as floats can match them in no other way.
        pairs = zip(factor.levels, found, strict=True)
        found = [floats.get(float(x), at) if type(x) is int and at < 0 else at for x, at in pairs]
    if UNSEEN in found and not all(isinstance(level, str) for level in levels + factor.levels):
        # The level 4 may come back as the text "4".
        places = {level_label(level): place for place, level in enumerate(levels)}
        pairs = zip(factor.levels, found, strict=True)
        found = [places.get(level_label(old), UNSEEN) if at < 0 else at for old, at in pairs]
    return np.array([*found, -1], dtype=np.min_scalar_type(-len(levels) - 2))[factor.codes]


def recoded(factor: Factor, levels: tuple[Level, ...], label: str, used: Mask | None) -> Factor:
    """The factor on other levels. A `used` row with a level that is not among them is an error."""
    if factor.levels == levels:
        return factor
    codes = level_places(factor, levels)
    if least(codes.reshape(-1)) == UNSEEN:
        unseen = codes == UNSEEN
        if (strangers := factor.codes[unseen if used is None else unseen & used]).size:
            names = [repr(level_label(factor.levels[code])) for code in np.unique(strangers)]
            raise UnseenLevelError(
                f"{label} has levels that the fit never saw: {listing(names)}. "
                f"It knows {listing(repr(level_label(level)) for level in levels)}."
            )
        codes[unseen] = -1
    return Factor(codes, levels, factor.ordered, factor.declared, factor.contrast, factor.from_text)
