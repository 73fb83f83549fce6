"""NumPy arrays and dictionary-encoded columns as Values: what every library's columns come to."""

import datetime as dt
import numbers
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glmkit.arrays import greatest, least
from glmkit.errors import DataError
from glmkit.formula.collation import WORTH_SORTING, level_label, sort_levels
from glmkit.formula.values import Factor, Level, Numeric, Value

_EXACT_INTEGERS = 2**53
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# In order: a bool is an int, a datetime is a date, and NumPy's duration is an integer.
_OBJECT_KINDS: tuple[tuple[str, Any], ...] = (
    ("text", str),
    ("booleans", bool | np.bool_),
    ("durations", dt.timedelta | np.timedelta64),
    ("numbers", numbers.Real | Decimal),
    ("datetimes", dt.datetime | np.datetime64),
    ("dates", dt.date),
)


def from_array(values: NDArray[Any], name: str, missing: NDArray[np.bool_] | None = None) -> Value:
    """A constant, vector or matrix of any dtype, whose entries at `missing` mean nothing."""
    if values.ndim > 2:
        raise DataError(f"{name} has {values.ndim} dimensions; a variable has one or two.")
    kind = values.dtype.kind
    if kind in "OUST":
        decoded = np.char.decode(values, "utf-8", "replace") if kind == "S" else values
        objects = decoded.astype(object, copy=missing is not None)
        if missing is not None:
            objects[missing] = None
        return _from_objects(objects, name)
    if kind in "fb":
        value = Numeric(
            values.astype(np.float64, copy=False), "number" if kind == "f" else "logical"
        )
    elif kind in "iu":
        value = _from_integers(values, name)
    elif kind in "Mm":
        value = _from_times(values, name)
    else:
        raise unsupported(name, values.dtype, values.ravel()[:1].tolist())
    if missing is not None:
        value.data = np.where(missing, np.nan, value.data)
    return value


def sorted_factor(codes: NDArray[Any], levels: Sequence[Level], from_text: bool) -> Factor:
    """A factor from codes (-1 where missing) into distinct levels that are in no order yet."""
    if len(levels) > WORTH_SORTING:
        return Factor(codes.astype(np.int32), tuple(levels), from_text=from_text)
    order = sort_levels(levels)
    recode = np.full(len(order) + 1, -1, dtype=_code_type(len(order)))
    recode[order] = np.arange(len(order))
    return Factor(recode.take(codes), tuple([levels[i] for i in order]), from_text=from_text)


def short_factor(texts: list[Any], from_text: bool) -> Factor:
    """A factor from a short list of strings, with None where one is missing."""
    found = list(set(texts).difference([None]))
    levels = tuple([found[at] for at in sort_levels(found)])
    places = {level: at for at, level in enumerate(levels)} | {None: -1}
    codes = np.array(list(map(places.__getitem__, texts)), _code_type(len(levels)))
    return Factor(codes, levels, from_text=from_text)


def declared_factor(codes: NDArray[Any], categories: list[Any], ordered: bool = False) -> Factor:
    """A factor from codes into categories of any type, which keep their order."""
    types = set(map(type, categories))
    if len(types) > 1 or not types <= {str, int, float, bool}:
        categories = [_category_label(category) for category in categories]
    present = categories if types == {str} else [c for c in categories if c is not None and c == c]
    levels = tuple(dict.fromkeys(present))
    if len(levels) < len(categories):
        position = {level: i for i, level in enumerate(levels)}
        codes = np.array([*(position.get(c, -1) for c in categories), -1]).take(codes)
    codes = codes.astype(_code_type(len(levels)), copy=False)
    return Factor(codes, levels, ordered=ordered, declared=True)


def unsupported(name: str, dtype: object, examples: Sequence[object]) -> DataError:
    """The error for a column of a type that no model can use."""
    example = f", such as {repr(examples[0])[:60]}" if len(examples) else ""
    return DataError(
        f"{name} holds values of type {dtype}{example}. A variable must hold numbers, booleans, "
        "text, categories, dates or durations."
    )


def _code_type(levels: int) -> type[np.signedinteger[Any]]:
    return np.int8 if levels < 2**7 else np.int16 if levels < 2**15 else np.int32


def _category_label(category: object) -> str | None:
    if category is None or category != category:
        return None
    if isinstance(category, str | numbers.Real):
        return str(level_label(category))  # type: ignore[arg-type]
    return str(category).removesuffix(" 00:00:00")


def _from_integers(values: NDArray[Any], name: str) -> Numeric:
    data = values.astype(np.float64)
    flat = data.ravel(order="K")
    large = values.itemsize == 8 and max(greatest(flat), -least(flat)) >= _EXACT_INTEGERS
    if large and len(pd.unique(flat)) < len(pd.unique(values.ravel())):
        raise DataError(
            f"{name} holds integers such as {values.ravel()[np.abs(data).argmax()]} that are too "
            "long to tell apart as floats. Convert it to text if they are codes; if they are "
            "amounts, subtract a constant or convert it to float."
        )
    return Numeric(data, integer=True)


def _from_times(values: NDArray[Any], name: str) -> Numeric:
    unit, step = np.datetime_data(values.dtype)
    instant = values.dtype.kind == "M"
    if instant and unit in ("Y", "M", "W", "D"):
        days = values.astype("M8[D]", copy=False).view(np.int64)
        return Numeric(np.where(np.isnat(values), np.nan, days), "date")
    if unit in ("Y", "M"):
        raise DataError(f"{name} holds durations in months or years, which have no fixed length.")
    if unit not in _TICKS_PER_SECOND or step != 1:
        unit = "s" if unit in ("W", "D", "h", "m", "s", "generic") else "ns"
        values = values.astype(f"{values.dtype.kind}8[{unit}]")
    # A count of nanoseconds does not fit a float, so the whole seconds are split off first.
    seconds, ticks = np.divmod(values.view(np.int64), _TICKS_PER_SECOND[unit])
    data = np.where(np.isnat(values), np.nan, seconds + ticks / _TICKS_PER_SECOND[unit])
    return Numeric(data, "datetime" if instant else "number")


def _from_objects(values: NDArray[Any], name: str) -> Value:
    flat = values.ravel()
    if pd.api.types.infer_dtype(flat, skipna=True) == "string":
        return _from_text(values, name)
    missing = pd.isna(flat)
    present = flat[~missing]
    types = set(map(type, present))
    kind = _common_kind(present, types, name)
    if kind == "text":
        return _from_text(values, name)
    try:
        known = from_array(_typed(present, kind, types), name)
    except (OverflowError, ValueError) as error:
        raise DataError(f"{name} holds {kind} that cannot be used: {error}") from None
    assert isinstance(known, Numeric)
    data = np.full(flat.shape, np.nan)
    data[~missing] = known.data
    return Numeric(data.reshape(values.shape), known.kind, integer=known.integer)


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


def _typed(present: NDArray[Any], kind: str, types: set[type]) -> NDArray[Any]:
    if kind == "datetimes":
        return pd.to_datetime(present, utc=True).tz_localize(None).to_numpy()
    if kind == "durations":
        return pd.to_timedelta(present).to_numpy()
    if kind == "numbers":
        whole = types and all(issubclass(each, numbers.Integral) for each in types)
        fits = whole and present.min() >= -(2**63) and present.max() < 2**63
        return present.astype(np.int64 if fits else np.float64)
    return present.astype("M8[D]" if kind == "dates" else bool)
