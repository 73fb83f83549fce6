"""NumPy arrays and dictionary-encoded columns as Values: what every library's columns come to."""

import datetime as dt
import numbers
from collections import Counter
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glmkit.arrays import Floats, greatest, least
from glmkit.errors import DataError
from glmkit.formula.categories import from_intervals, sorted_factor
from glmkit.formula.values import DAY, Factor, Numeric, Value

_EXACT_INTEGERS = 2**53
_EXACT_POWERS = range(23)  # of ten, in a float
_TICKS_PER_SECOND = {
    unit: 1000**n for n, unit in enumerate(["ms", "us", "ns", "ps", "fs", "as"], 1)
}
_SECONDS_PER_TICK = {"W": 7 * DAY, "D": DAY, "h": 3600.0, "m": 60.0, "s": 1.0, "generic": 1.0}
_PARTS_OF_A_DAY = (
    *(pd.offsets.Hour, pd.offsets.Minute, pd.offsets.Second),
    *(pd.offsets.Milli, pd.offsets.Micro, pd.offsets.Nano),
)
# In order: a bool is an int, a datetime is a date, and NumPy's duration is an integer.
_OBJECT_KINDS: tuple[tuple[str, Any], ...] = (
    ("text", str),
    ("booleans", bool | np.bool_),
    ("durations", dt.timedelta | np.timedelta64),
    ("numbers", numbers.Real | Decimal),
    ("datetimes", dt.datetime | np.datetime64),
    ("dates", dt.date),
    ("periods", pd.Period),
    ("intervals", pd.Interval),
    ("UUIDs", UUID),
)


def from_array(values: NDArray[Any], name: str, missing: NDArray[np.bool_] | None = None) -> Value:
    """A constant, vector or matrix of any dtype, whose entries at `missing` mean nothing."""
    if values.ndim > 2:
        raise DataError(f"{name} has {values.ndim} dimensions; a variable has one or two.")
    kind, values = values.dtype.kind, in_native_order(values)
    if kind in "OUST":
        decoded = np.char.decode(values, "utf-8", "backslashreplace") if kind == "S" else values
        objects = decoded.astype(object, copy=missing is not None)
        if missing is not None:
            objects[missing] = None
        return _from_objects(objects, name)
    if kind in "fb":
        value = Numeric(
            values.astype(np.float64, copy=False), "number" if kind == "f" else "logical"
        )
    elif kind in "iu":
        value = _from_integers(values if missing is None else np.where(missing, 0, values), name)
    elif kind in "Mm":
        value = _from_times(values, name)
    else:
        raise unsupported(name, values.dtype, values.ravel()[:1].tolist())
    if missing is not None:
        value.data = np.where(missing, np.nan, value.data)
    return value


def in_native_order(values: NDArray[Any]) -> NDArray[Any]:
    """The array with this machine's byte order, which views and pandas' own code assume."""
    return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("="))


def in_zone(value: Value, zone: Any) -> Value:
    """Datetimes, to be read in the calendar of a time zone."""
    if isinstance(value, Numeric):
        value.zone = zone
    return value


def from_fields(fields: Sequence[Value], name: str) -> Numeric:
    """A matrix from the elements of a column of lists that all have one length."""
    vectors = [x.data for x in fields if isinstance(x, Numeric) and x.data.ndim == 1]
    if not fields or len(vectors) < len(fields):
        raise DataError(f"{name} is a matrix, so each of its entries must be one number.")
    return Numeric(np.array(vectors).T)


def from_decimals(
    rough: Floats,
    scale: int,
    parsed: Callable[[], Floats],
    originals: Callable[[], Sequence[Any]],
    name: str,
) -> Numeric:
    """The floats nearest to decimals, as a number in a formula is to its digits.

    `rough` is a library's cast, which may miss by a bit. `parsed` goes by way of text, slowly.
    """
    if scale in _EXACT_POWERS and _largest(rough) * 10**scale < _EXACT_INTEGERS / 64:
        return Numeric(np.rint(rough * float(10**scale)) / float(10**scale))
    return with_exact(Numeric(parsed()), originals, name)


def is_long(values: Floats) -> bool:
    """Whether any number is so large that a float may have dropped its last digits."""
    return _largest(values) >= _EXACT_INTEGERS


def with_exact(value: Numeric, originals: Callable[[], Any], name: str) -> Numeric:
    """Keep the whole numbers that floats have rounded, since they may be codes."""
    if not is_long(value.data):
        return value
    flat = value.data.ravel()
    rounded = np.isfinite(flat) & (np.abs(flat) >= _EXACT_INTEGERS)
    given = originals()
    exact = pd.unique(np.ravel(np.array(given, object) if type(given) is list else given)[rounded])
    if exact.dtype == object:
        if any(number != int(number) for number in exact):
            return value
        exact = np.array(list(map(int, exact)), dtype=object)
    if len(pd.unique(flat[rounded])) < len(exact):
        raise DataError(
            f"{name} holds integers such as {exact[0]} that are too long to tell apart as floats. "
            "Convert it to text if they are codes; if they are amounts, subtract a constant or "
            "convert it to float."
        )
    value.exact = exact
    return value


def from_periods(periods: Any, name: str) -> Numeric:
    """Each period as its first day or, if it is shorter than a day, its first moment."""
    if isinstance(periods.freq, _PARTS_OF_A_DAY):
        ticks = periods.asi8.view(f"M8[{periods.freq.rule_code.replace('min', 'm')}]")
    else:
        ticks = periods.asfreq("D", "start").asi8.view("M8[D]")
    value = _from_times(ticks, name)
    value.period = periods.freqstr
    return value


def unsupported(name: str, dtype: object, examples: Sequence[object]) -> DataError:
    """The error for a column of a type that no model can use."""
    example = f", such as {repr(examples[0])[:60]}" if len(examples) else ""
    return DataError(
        f"{name} holds values of type {dtype}{example}. A variable must hold numbers, booleans, "
        "text, categories, dates or durations."
    )


def _largest(values: Floats) -> float:
    """The greatest size among those that are not missing."""
    flat = values.ravel(order="K")
    size = max(greatest(flat, 0), -least(flat, 0))
    return size if size == size else float(np.fmax.reduce(np.abs(flat), initial=0))


def _from_integers(values: NDArray[Any], name: str) -> Numeric:
    value = Numeric(values.astype(np.float64), integer=True)
    return with_exact(value, lambda: values, name) if values.itemsize == 8 else value


def _from_times(values: NDArray[Any], name: str) -> Numeric:
    unit, step = np.datetime_data(values.dtype)
    instant = values.dtype.kind == "M"
    if instant and unit in ("Y", "M", "W", "D"):
        days = values.astype("M8[D]", copy=False).view(np.int64)
        return Numeric(np.where(np.isnat(values), np.nan, days), "date")
    if unit in ("Y", "M"):
        raise DataError(f"{name} holds durations in months or years, which have no fixed length.")
    ticks = values.view(np.int64)
    if unit in _SECONDS_PER_TICK:
        seconds = ticks * (_SECONDS_PER_TICK[unit] * step)
    elif instant and step == 1:
        # A count of nanoseconds does not fit a float, so the whole seconds are split off first.
        whole, rest = np.divmod(ticks, _TICKS_PER_SECOND[unit])
        seconds = whole + rest / _TICKS_PER_SECOND[unit]
    else:
        seconds = ticks * float(step) / _TICKS_PER_SECOND[unit]
    return Numeric(np.where(np.isnat(values), np.nan, seconds), "datetime" if instant else "number")


def _from_objects(values: NDArray[Any], name: str) -> Value:
    flat = values.ravel()
    if pd.api.types.infer_dtype(flat, skipna=True) == "string":
        return _from_text(values, name)
    try:
        missing = pd.isna(flat)
        present = flat[~missing]
        types = set(map(type, present))
        kind = _common_kind(present, types, name)
        if kind == "text":
            return _from_text(values, name)
        known = _from_one_kind(present, kind, types, name)
    except DataError:
        raise
    except (ArithmeticError, TypeError, ValueError) as error:
        raise DataError(f"{name} holds values that cannot be used: {error}") from None
    if isinstance(known, Factor):
        codes = np.full(flat.shape, -1, known.codes.dtype)
        codes[~missing] = known.codes
        return known.holding(codes.reshape(values.shape[:1]))
    data = np.full(flat.shape, np.nan)
    data[~missing] = known.data
    return known.holding(data.reshape(values.shape))


def _from_text(values: NDArray[Any], name: str) -> Factor:
    if values.ndim == 2:
        raise DataError(f"{name} is a matrix, so it must hold numbers, not {values.flat[0]!r}.")
    codes, levels = pd.factorize(values.ravel())
    factor = sorted_factor(codes, list(map(str.__str__, levels)), from_text=True)
    factor.codes = factor.codes.reshape(values.shape)
    return factor


def _common_kind(present: NDArray[Any], types: set[type], name: str) -> str:
    kinds = {
        each: next((kind for kind, base in _OBJECT_KINDS if issubclass(each, base)), "")
        for each in types
    }
    distinct = set(kinds.values())
    if "" in distinct:
        example = next(item for item in present if not kinds[type(item)])
        raise unsupported(name, type(example).__name__, [example])
    if distinct == {"dates", "datetimes"}:
        return "datetimes"
    if len(distinct) > 1:
        (usual, _), *_, (rare, _) = Counter(kinds[type(item)] for item in present).most_common()
        example = next(item for item in present if kinds[type(item)] == rare)
        raise DataError(
            f"{name} mixes {usual} with {rare} such as {repr(example)[:60]}. "
            "Convert it to one type, with None where a value is missing."
        )
    return distinct.pop() if distinct else "numbers"


def _from_one_kind(present: NDArray[Any], kind: str, types: set[type], name: str) -> Value:
    if kind == "datetimes":
        zones = {str(zone := getattr(x, "tzinfo", None)): zone for x in present}
        moments = from_array(pd.to_datetime(present, utc=True).tz_localize(None).to_numpy(), name)
        return in_zone(moments, zones.popitem()[1] if len(zones) == 1 else None)
    if kind == "durations":
        return from_array(pd.to_timedelta(present).to_numpy(), name)
    if kind == "periods":
        return from_periods(pd.PeriodIndex(present).array, name)
    if kind == "intervals":
        return from_intervals(pd.arrays.IntervalArray(present))
    if kind == "UUIDs":
        return _from_text(np.array(list(map(str, present)), object), name)
    if kind == "numbers":
        whole = bool(types) and all(issubclass(each, numbers.Integral) for each in types)
        return with_exact(Numeric(present.astype(np.float64), integer=whole), lambda: present, name)
    return from_array(present.astype("M8[D]" if kind == "dates" else bool), name)
