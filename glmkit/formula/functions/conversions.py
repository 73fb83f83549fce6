"""Conversions between numbers, logicals, text and dates."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from glmkit.formula.functions.arguments import MAX_LEVELS, Argument, Array, Site, logical
from glmkit.formula.functions.levels import (
    as_strings,
    codes_from_one,
    is_factor,
    labels_of,
    numbers_by_level,
    to_factor,
)
from glmkit.formula.functions.table import function
from glmkit.formula.memory import Moments
from glmkit.formula.values import Factor, Kind, Numeric, Value

_DAY = 86_400.0
_SECONDS = {"secs": 1.0, "mins": 60.0, "hours": 3_600.0, "days": _DAY, "weeks": 7 * _DAY}
_TRUTHS = {
    **dict.fromkeys(["TRUE", "True", "true", "T"], 1.0),
    **dict.fromkeys(["FALSE", "False", "false", "F"], 0.0),
}
_ISO_TIME = re.compile(
    r"\s*(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[ T](\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?)?\s*"
)


def _read(factor: Factor, read_one: Callable[[str], float]) -> Array:
    return numbers_by_level(factor, [read_one(label) for label in labels_of(factor)])


def _number(text: str) -> float:
    try:
        return math.nan if "_" in text else float(text)
    except ValueError:
        return math.nan


@function("as.numeric", "as.double", "float")
def as_numeric(site: Site, x: Argument) -> Numeric:
    if is_factor(site, x, "codes"):
        return Numeric(codes_from_one(site, x).data)
    if isinstance(x.value, Numeric):
        return Numeric(site.vector(x) if x.value.data.ndim == 2 else x.value.data)
    data = _read(x.value, _number)
    if site.scope.memory.has_all_rows and x.value.levels and np.isnan(data).all():
        raise site.data_error(
            f"{x.label} is text, such as {x.value.levels[0]!r}, and none of it reads as a number; "
            f"as.numeric(factor({x.label})) would number its levels"
        )
    return Numeric(data)


@function("as.integer", "int")
def as_integer(site: Site, x: Argument) -> Value:
    data = as_numeric(site, x).data
    return Numeric(np.where(np.isfinite(data), np.trunc(data), np.nan), integer=True)


@function("as.vector", "drop")
def as_vector(site: Site, x: Argument) -> Value:
    if isinstance(x.value, Numeric) and x.value.data.ndim == 2:
        return Numeric(site.vector(x), x.value.kind)
    return x.value


@function("as.logical")
def as_logical(site: Site, x: Argument) -> Value:
    if isinstance(x.value, Factor):
        return Numeric(_read(x.value, lambda text: _TRUTHS.get(text, math.nan)), "logical")
    return logical(x.value.data != 0, np.isnan(x.value.data))


@function("as.character")
def as_character(site: Site, x: Argument) -> Factor:
    factor = to_factor(site, x)
    return as_strings(factor.codes, labels_of(factor))


@function("paste")
def paste(site: Site, x: Argument, *more: Argument, sep: str = " ") -> Value:
    site.check_lengths(x, *more)
    codes, labels = np.array(0), [""]
    for position, part in enumerate([x, *more]):
        factor = to_factor(site, part)
        endings = [(sep if position else "") + label for label in ["NA", *labels_of(factor)]]
        pairs = codes * len(endings) + factor.codes.astype(np.intp) + 1
        codes, seen = pd.factorize(np.reshape(pairs, -1))
        codes = codes.reshape(np.shape(pairs))
        site.limit(len(seen), MAX_LEVELS, "levels")
        labels = [labels[i // len(endings)] + endings[i % len(endings)] for i in seen.tolist()]
    return as_strings(codes, labels)


@function("paste0")
def paste0(site: Site, x: Argument, *more: Argument) -> Value:
    return paste(site, x, *more, sep="")


def _seconds(site: Site, x: Argument, pattern: str | None = None) -> Array:
    """Seconds since 1970 of dates, datetimes or their text, which is read as UTC."""
    if isinstance(x.value, Numeric):
        return x.value.data * _DAY if x.kind == "date" else x.value.data

    def read_one(text: str) -> float:
        try:
            if pattern is not None:
                moment = datetime.strptime(text, pattern)
                return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
            if match := _ISO_TIME.fullmatch(text):
                year, month, day, hour, minute = (int(part or 0) for part in match.groups()[:5])
                start = datetime(year, month, day, hour, minute, tzinfo=UTC)
                return start.timestamp() + float(match[6] or 0)
        except (ValueError, re.error):
            pass
        raise site.data_error(f"{text!r} is not a date in the form {pattern or '2020-12-31'}")

    return _read(x.value, read_one)


@function("as.Date")
def as_date(
    site: Site, x: Argument, format: str | None = None, origin: Argument | None = None
) -> Value:
    if x.kind in ("number", "logical"):
        start = 0.0 if origin is None else _seconds(site, site.constant(origin, "origin")) / _DAY
        if np.ndim(start):
            raise site.error("origin must be one date")
        return Numeric(site.numbers(x) + start, "date")
    return Numeric(np.floor(_seconds(site, x, format) / _DAY), "date")


@function("as.POSIXct")
def as_datetime(site: Site, x: Argument, tz: str = "UTC", format: str | None = None) -> Value:
    if tz not in ("UTC", "GMT"):
        raise site.error('tz must be "UTC"')
    return Numeric(_seconds(site, x, format), "datetime")


def in_time_of(site: Site, arguments: list[Argument]) -> tuple[list[Array], Kind]:
    """The arguments as numbers in one unit. Beside a date or a datetime, text is read as one."""
    kinds = {x.kind for x in arguments}
    if "datetime" in kinds:
        return [_seconds(site, x) for x in arguments], "datetime"
    if "date" not in kinds:
        return [site.numbers(x) for x in arguments], "number"
    return [
        x.value.data if isinstance(x.value, Numeric) else np.floor(_seconds(site, x) / _DAY)
        for x in arguments
    ], "date"


@function("difftime")
def difftime(site: Site, time1: Argument, time2: Argument, *, units: str = "auto") -> Numeric:
    later, earlier = site.aligned([time1, time2], [_seconds(site, time1), _seconds(site, time2)])
    seconds = np.asarray(later - earlier)
    if units == "auto":
        # R takes the largest unit, up to days, that the shortest of the differences fills.
        gaps = Argument(Numeric(seconds), site.node, time1.per_row or time2.per_row)
        shortest = site.learn("absolute moments", gaps, lambda: Moments.of(np.abs(seconds)))["min"]
        unit = max((size for size in _SECONDS.values() if size <= min(shortest, _DAY)), default=1)
        return Numeric(np.asarray(seconds / unit))
    sizes = [size for name, size in _SECONDS.items() if name.startswith(units)]
    if len(sizes) != 1:
        raise site.error(f"units must be one of {', '.join(_SECONDS)}, not {units!r}")
    return Numeric(np.asarray(seconds / sizes[0]))


def time_difference(site: Site, x: Argument, y: Argument) -> Numeric:
    """`x - y` for dates and datetimes."""
    return difftime(site, x, y, units="auto" if "datetime" in (x.kind, y.kind) else "days")
