"""Class and row labels, in the types that they had in the data."""

import datetime
import re
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from glmkit.storage.record import Facts, Record

# The only names that are handed to pandas. Any other type is inferred from the values.
_TYPES = re.compile(
    r"object|string|boolean|(U?Int|Float)\d+"
    r"|(bool|(u?int|float)\d+|float|double)(\[pyarrow\])?"
    r"|(datetime|timedelta)64\[\w+(, [A-Z][\w/+:-]*)?\]"
)


def label_facts(labels: pd.Index) -> Facts:
    facts: Facts = {
        "values": [_plain(label) for label in labels.tolist()],
        "type": name if _TYPES.fullmatch(name := str(labels.dtype)) else None,
        "names": [_plain(name) for name in labels.names],
        "categories": None,
        "ordered": False,
    }
    if isinstance(labels, pd.CategoricalIndex):
        facts |= {"categories": label_facts(labels.categories), "ordered": bool(labels.ordered)}
    return facts


def read_labels(record: Record, length: int | None = None) -> pd.Index:
    values = [_label(entry) for entry in record["values"].each(length)]
    names = [_label(entry) for entry in record["names"].each()]
    if len(names) > 1:
        return pd.MultiIndex.from_tuples(values, names=names)
    dtype: Any = record["type"].maybe(Record.text)
    if dtype is not None and not _TYPES.fullmatch(dtype):
        raise record["type"].wrong("a known type")
    if (categories := record["categories"].maybe(read_labels)) is not None:
        dtype = pd.CategoricalDtype(categories, record["ordered"].flag())
    return pd.Index(values, dtype, tupleize_cols=False).set_names(names)


def _plain(label: Any) -> Any:
    if label is None or label is pd.NA or label is pd.NaT:
        return None
    if isinstance(label, str | int | float | np.number | np.bool_):
        return label
    if isinstance(label, tuple):
        return ["tuple", *map(_plain, label)]
    if isinstance(label, datetime.date):
        return ["datetime" if isinstance(label, datetime.datetime) else "date", label.isoformat()]
    if isinstance(label, datetime.timedelta):
        return ["duration", pd.Timedelta(label).value]
    if isinstance(label, pd.Interval):
        return ["interval", _plain(label.left), _plain(label.right), label.closed]
    if isinstance(label, pd.Period):
        return ["period", label.ordinal, label.freqstr]
    return ["decimal", str(label)] if isinstance(label, Decimal) else str(label)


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
        case ["decimal", str(text)]:
            return Decimal(text)
    raise record.wrong("a label")
