"""Conversions between numbers, logicals, text and dates."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from glmkit.formula.arrays import from_periods
from glmkit.formula.functions.arguments import Argument, Array, Site, logical
from glmkit.formula.functions.levels import codes_from_one, is_factor, labels_of, numbers_by_level
from glmkit.formula.functions.table import function
from glmkit.formula.memory import Moments
from glmkit.formula.values import DAY, Factor, Kind, Numeric, Value

_SECONDS = {"secs": 1.0, "mins": 60.0, "hours": 3_600.0, "days": DAY, "weeks": 7 * DAY}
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


@function("as.numeric", "as.double", "unclass", "float")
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


def seconds_of(site: Site, x: Argument, pattern: str | None = None) -> Array:
    """Seconds since 1970 of dates, datetimes or their text, which is read as UTC."""
    if isinstance(x.value, Numeric):
        return x.value.data * DAY if x.kind == "date" else x.value.data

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
        start = 0.0 if origin is None else seconds_of(site, site.constant(origin, "origin")) / DAY
        if np.ndim(start):
            raise site.error("origin must be one date")
        return Numeric(site.numbers(x) + start, "date")
    return Numeric(np.floor(seconds_of(site, x, format) / DAY), "date")


@function("as.POSIXct")
def as_datetime(site: Site, x: Argument, tz: str = "UTC", format: str | None = None) -> Value:
    if tz not in ("UTC", "GMT"):
        raise site.error('tz must be "UTC"')
    return Numeric(seconds_of(site, x, format), "datetime")


def in_time_of(site: Site, arguments: list[Argument]) -> tuple[list[Array], Kind]:
    """The arguments as numbers in one unit. Beside a date or a datetime, text is read as one."""
    kinds = {x.kind for x in arguments}
    for x in arguments:
        if isinstance(x.value, Numeric) and x.value.period:
            arguments = [as_periods(site, other, x.value.period) for other in arguments]
    if "datetime" in kinds:
        return [seconds_of(site, x) for x in arguments], "datetime"
    if "date" not in kinds:
        return [site.numbers(x) for x in arguments], "number"
    return [
        x.value.data if isinstance(x.value, Numeric) else np.floor(seconds_of(site, x) / DAY)
        for x in arguments
    ], "date"


def as_periods(site: Site, x: Argument, frequency: str) -> Argument:
    """Text such as "2020-03" or "2020Q1" as the periods that it names."""
    if isinstance(x.value, Numeric):
        return x
    try:
        starts = from_periods(pd.PeriodIndex(labels_of(x.value), freq=frequency).array, x.label)
    except ValueError:
        raise site.data_error(f"{x.label} does not name a period") from None
    return Argument(starts.holding(numbers_by_level(x.value, starts.data)), x.node, x.per_row)


@function("difftime")
def difftime(site: Site, time1: Argument, time2: Argument, *, units: str = "auto") -> Numeric:
    times = [time1, time2]
    later, earlier = site.aligned(times, [seconds_of(site, x) for x in times])
    seconds = np.asarray(later - earlier)
    if units == "auto":
        # R takes the largest unit, up to days, that the shortest of the differences fills.
        gaps = Argument(Numeric(seconds), site.node, time1.per_row or time2.per_row)
        shortest = site.learn("absolute moments", gaps, lambda: Moments.of(np.abs(seconds)))["min"]
        unit = max((size for size in _SECONDS.values() if size <= min(shortest, DAY)), default=1)
        return Numeric(np.asarray(seconds / unit))
    sizes = [size for name, size in _SECONDS.items() if name.startswith(units)]
    if len(sizes) != 1:
        raise site.error(f"units must be one of {', '.join(_SECONDS)}, not {units!r}")
    return Numeric(np.asarray(seconds / sizes[0]))


def time_difference(site: Site, x: Argument, y: Argument) -> Numeric:
    """`x - y` for dates and datetimes."""
    return difftime(site, x, y, units="auto" if "datetime" in (x.kind, y.kind) else "days")
