"""Class and row labels, in the types that they had in the data."""

import datetime
import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from glmkit.storage.record import Facts, Record

# The only names that are handed to pandas. Any other type is inferred from the values.
_TYPES = re.compile(
    r"object|string|boolean|(U?Int|Float)\d+"
    r"|(bool|(u?int|float)\d+|float|double)(\[pyarrow\])?"
    r"|(datetime|timedelta)64\[\w+(, [A-Z][\w/+:-]*)?\]"
)
# The types that are written as text, and how each is read.
_PARSERS: dict[str, tuple[type, Callable[[str], Any]]] = {
    "decimal": (Decimal, Decimal),
    "fraction": (Fraction, Fraction),
    "complex": (complex, complex),
    "uuid": (UUID, UUID),
    "time": (datetime.time, datetime.time.fromisoformat),
}


def label_facts(labels: pd.Index) -> Facts:
    facts: Facts = {
        "values": [_plain(label) for label in labels.tolist()],
        "type": name if _TYPES.fullmatch(name := str(labels.dtype)) else None,
        "names": [_plain(name) for name in labels.names],
        "categories": None,
        "ordered": False,
    }
    if not all(map(_is_in_version_1, facts["values"])):
        facts["since"] = 2
    if isinstance(labels, pd.CategoricalIndex):
        facts |= {"categories": label_facts(labels.categories), "ordered": bool(labels.ordered)}
    return facts


def _is_in_version_1(value: Any) -> bool:
    if not isinstance(value, list):
        return True
    kinds = ("tuple", "datetime", "date", "interval", "period", "decimal")
    return value[0] in kinds and all(map(_is_in_version_1, value))


def read_labels(record: Record, length: int | None = None) -> pd.Index:
    values: Any = [_label(entry) for entry in record["values"].each(length)]
    names = [_label(entry) for entry in record["names"].each()]
    if len(names) > 1:
        return pd.MultiIndex.from_tuples(values, names=names)
    dtype: Any = record["type"].maybe(Record.text)
    if dtype is not None and not _TYPES.fullmatch(dtype):
        raise record["type"].wrong("a known type")
    if (categories := record["categories"].maybe(read_labels)) is not None:
        dtype = pd.CategoricalDtype(categories, record["ordered"].flag())
    own = str(dtype if categories is None else categories.dtype)
    if own.startswith("timedelta64"):  # pandas 2 would go through nanoseconds, and overflow
        values = np.array([None if x is None else pd.Timedelta(x).asm8 for x in values], own)
    (name,) = names
    return pd.Index(values, dtype, name=name, tupleize_cols=False)


def _plain(label: Any) -> Any:
    if label is None or label is pd.NA or label is pd.NaT:
        return None
    if isinstance(label, np.datetime64 | np.timedelta64):
        return [label.dtype.kind + "8", np.datetime_data(label.dtype)[0], int(label.view("i8"))]
    if isinstance(label, str | int | float | np.integer | np.floating | np.bool_):
        return label
    if isinstance(label, tuple):
        return ["tuple", *map(_plain, label)]
    if isinstance(label, pd.Timestamp) and not datetime.MINYEAR <= label.year <= datetime.MAXYEAR:
        return _plain(label.asm8)
    if isinstance(label, datetime.date):
        return ["datetime" if isinstance(label, datetime.datetime) else "date", label.isoformat()]
    if isinstance(label, datetime.timedelta):
        return _plain(pd.Timedelta(label).asm8)
    if isinstance(label, pd.Interval):
        return ["interval", _plain(label.left), _plain(label.right), label.closed]
    if isinstance(label, pd.Period):
        return ["period", label.ordinal, label.freqstr]
    if isinstance(label, bytes):
        return ["bytes", label.hex()]
    # An object of any other class would need its code, so it is kept as its text.
    kinds = (name for name, (kind, _) in _PARSERS.items() if isinstance(label, kind))
    return [name, str(label)] if (name := next(kinds, None)) else str(label)


def _label(record: Record) -> Any:
    if isinstance(record.value, str | int | float | None):
        return record.value
    match [_label(part) for part in record.each()]:
        case ["tuple", *parts]:
            return tuple(parts)
        case ["datetime", str(text)]:
            return pd.Timestamp(text)
        case ["date", str(text)]:
            return datetime.date.fromisoformat(text)
        case ["duration", int(nanoseconds)]:
            return pd.Timedelta(nanoseconds)
        case ["interval", left, right, str(closed)]:
            return pd.Interval(left, right, closed)
        case ["period", int(ordinal), str(frequency)]:
            return pd.Period(ordinal=ordinal, freq=frequency)
        case ["M8" | "m8" as kind, str(unit), int(ticks)]:
            time = np.int64(ticks).view(f"{kind}[{unit}]")
            return pd.Timestamp(time) if kind == "M8" else pd.Timedelta(time)
        case ["bytes", str(digits)]:
            return bytes.fromhex(digits)
        case [str(kind), str(text)] if kind in _PARSERS:
            return _PARSERS[kind][1](text)
    raise record.wrong("a label")
