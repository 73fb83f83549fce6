"""The calendar's names and periods for dates, each read in its own time zone."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from glmkit.formula.functions.arguments import Argument, Array, Site
from glmkit.formula.functions.levels import as_strings, clock_seconds
from glmkit.formula.functions.table import function
from glmkit.formula.values import Value

_PERIOD = re.compile(r"(?:([1-9]\d{0,5}) )?(day|week|month|quarter|year)s?")
# Each period as NumPy's unit, a count of those, and how far into one 1970-01-01 falls.
_PERIODS = {
    "day": ("D", 1, 0),
    "week": ("D", 7, 3),
    "month": ("M", 1, 0),
    "quarter": ("M", 3, 0),
    "year": ("M", 12, 0),
}


def _named(site: Site, x: Argument, name: Callable[[pd.DatetimeIndex], Iterable[str]]) -> Value:
    """The text that `name` gives each distinct moment."""
    codes, seconds = pd.factorize(clock_seconds(site, x))
    return as_strings(codes, list(name(pd.DatetimeIndex(np.floor(seconds).astype("M8[s]")))))


@function("months")
def months(site: Site, x: Argument, abbreviate: bool = False) -> Value:
    return _named(site, x, lambda times: times.month_name().str[: 3 if abbreviate else None])


@function("weekdays")
def weekdays(site: Site, x: Argument, abbreviate: bool = False) -> Value:
    return _named(site, x, lambda times: times.day_name().str[: 3 if abbreviate else None])


@function("quarters")
def quarters(site: Site, x: Argument) -> Value:
    return _named(site, x, lambda times: [f"Q{quarter}" for quarter in times.quarter])


@function("format", "strftime")
def format_date(site: Site, x: Argument, format: str) -> Value:
    if not re.fullmatch(r"(?:[ -$&-~]|%[aAbBdFGHIjmMpSTuUVwWyY%]){1,40}", format):
        raise site.error('the format must be made of codes such as "%Y", "%m", "%d" and "%H"')
    return _named(site, x, lambda times: times.strftime(format))


def period_starts(site: Site, days: Argument, period: str) -> Array:
    """The first days of periods, such as "month" or "2 weeks", that span the training days."""
    match = _PERIOD.fullmatch(period)
    if not match:
        raise site.error(f"the period must be one of {', '.join(_PERIODS)}, not {period!r}")
    unit, size, phase = _PERIODS[match[2]]
    span = np.array(site.finite_range(days)).astype("M8[D]")
    first, last = span.astype(f"M8[{unit}]").astype(int)
    step = size * int(match[1] or 1)
    starts = np.arange(first - (first + phase) % size, last + step + 1, step)
    return starts.astype(f"M8[{unit}]").astype("M8[D]").astype(float)
