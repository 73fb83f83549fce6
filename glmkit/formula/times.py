"""Dates and times in new rows, read in the unit and the time zone of the training column."""

import re
from dataclasses import replace
from datetime import timezone
from typing import Any

import numpy as np
import pandas as pd

from glmkit.errors import DataError
from glmkit.formula.functions.arguments import Argument, Array, Site
from glmkit.formula.functions.conversions import seconds_of
from glmkit.formula.functions.levels import clock_seconds, labels_of, numbers_by_level
from glmkit.formula.values import DAY, Factor, Kind, Numeric

_OFFSET = re.compile(r":\d\d(?:\.\d+)? ?(?:Z|[-+]\d\d(?::?\d\d)?)\s*$")


def zone_name(zone: Any) -> str:
    """The text by which pandas finds the zone again; empty if there is none."""
    if zone is None or isinstance(zone, str):
        return zone or ""
    if (offset := zone.utcoffset(None)) is not None:
        return str(timezone(offset))
    file = re.fullmatch(r"tzfile\('(?:.*zoneinfo/)?(.*)'\)", str(zone))
    return f"dateutil/{file[1]}" if file else str(zone)


def as_trained(site: Site, x: Argument, kind: Kind, zone: str | None) -> Numeric:
    """`zone` is the training column's `zone_name`, or None if the fit did not keep it."""
    value = x.value
    if zone is None:
        if isinstance(value, Numeric) and value.kind == kind:
            return value
        return Numeric(np.asarray(seconds_of(site, x) / (DAY if kind == "date" else 1)), kind)
    if isinstance(value, Factor) and value.levels and all(map(_OFFSET.search, labels_of(value))):
        value = Numeric(_instants(value, x.label), "datetime", zone="UTC")
    if isinstance(value, Numeric) and value.kind == "datetime":
        if kind == "date":
            return Numeric(clock_seconds(site, x).reshape(value.data.shape) / DAY, kind)
        if bool(zone) != (value.zone is not None) and not np.isnan(value.data).all():
            raise _other_clock(x.label, zone)
        return replace(value, zone=zone or None)
    if not zone:
        return as_trained(site, x, kind, None)
    return Numeric(_localised(np.asarray(seconds_of(site, x)), zone, x.label), kind, zone=zone)


def _instants(text: Factor, label: str) -> Array:
    """Seconds since 1970 of text that gives its offset from UTC."""
    times = pd.to_datetime(labels_of(text), utc=True, format="ISO8601", errors="coerce")
    if times.hasnans:
        raise DataError(f"{label} holds {text.levels[times.isna().argmax()]!r}, which is no time.")
    return numbers_by_level(text, (times - pd.Timestamp(0, tz="UTC")).total_seconds().to_numpy())


def _localised(seconds: Array, zone: str, label: str) -> Array:
    """The instants at which the zone's clocks show these times."""
    clock = pd.DatetimeIndex(np.floor(seconds.ravel()).astype("M8[s]"))
    local = clock.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    if (unclear := local.isna() & clock.notna()).any():
        raise DataError(
            f"{label} holds {clock[unclear][0]}, which the clocks of {zone} skip or show twice. "
            "Give it with its offset from UTC."
        )
    shift = (local.tz_convert(None) - clock).total_seconds().to_numpy()
    return np.asarray(seconds + shift.reshape(seconds.shape))


def _other_clock(label: str, zone: str) -> DataError:
    """A time without a zone may be local or UTC, and either guess would shift some users' rows."""
    if zone:
        return DataError(
            f"{label} was in the time zone {zone} in the fit, and here has none. Say which it is "
            f"in: with pandas, .dt.tz_localize({zone!r}) for local times, or 'UTC'."
        )
    return DataError(
        f"{label} had no time zone in the fit, and here has one. Put it on the training data's "
        "clock: with pandas, .dt.tz_localize(None) for its local times, or .dt.tz_convert(None) "
        "for UTC."
    )
