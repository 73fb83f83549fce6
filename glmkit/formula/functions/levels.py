"""Making and rearranging the levels of factors, for the functions that need to."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from glmkit.errors import UnseenLevelError, listing
from glmkit.formula.collation import WORTH_SORTING, level_label, sort_levels
from glmkit.formula.functions.arguments import Argument, Array, Site, Strings
from glmkit.formula.memory import LenientMemory, Levels
from glmkit.formula.values import DAY, Factor, Level, Numeric
from glmkit.formula.variables import Codes, distinct, originals_at, recode

MAX_FRACTIONS = 100_000  # distinct fractional values that can become levels
_DATES = {"date": "D", "datetime": "us"}
_YEARS_1_TO_9999 = (-719_162 * DAY, 2_932_897 * DAY)


def from_labels(codes: Codes, labels: Sequence[Level], sort: bool = True) -> Factor:
    """The factor whose rows are `labels[code]`, in which equal labels are one level."""
    levels = list(dict.fromkeys(labels))
    if sort:
        levels = [levels[position] for position in sort_levels(levels)]
    place = {level: position for position, level in enumerate(levels)}
    return Factor(recode(codes, [place[x] for x in labels]), tuple(levels), declared=not sort)


def as_strings(codes: Codes, labels: Sequence[str]) -> Strings:
    factor = from_labels(codes, labels, sort=len(labels) <= WORTH_SORTING)
    return Strings(factor.codes, factor.levels)


def to_factor(site: Site, x: Argument) -> Factor:
    """A factor as it is, and numbers as a factor with their sorted values for levels."""
    if isinstance(x.value, Factor):
        return x.value
    codes, values = distinct(clock_seconds(site, x) if x.kind in _DATES else site.vector(x))
    codes = codes if x.value.data.ndim else codes.reshape(())
    if x.value.period or x.value.exact is not None:
        numbers = values / DAY if x.kind == "date" else values
        return from_labels(codes, originals_at(x.value, numbers))
    if x.kind in _DATES:
        return from_labels(codes, _date_labels(values, _DATES[x.kind]))
    if x.kind == "logical":
        return Factor(codes, tuple(values.astype(bool).tolist()))
    if x.value.integer and np.isfinite(values).all():
        return Factor(codes, tuple(map(int, values.tolist())))
    if (values == np.trunc(values)).all():
        return Factor(codes, tuple((values + 0.0).tolist()))
    # R tells numbers apart by their 15 digits, so 0.1 + 0.2 and 0.3 are one level.
    site.limit(len(values), MAX_FRACTIONS, "levels made from fractions")
    return from_labels(codes, [float(f"{value + 0.0:.15g}") for value in values.tolist()])


def clock_seconds(site: Site, x: Argument) -> Array:
    """Seconds since 1970 on the clock of the column's own time zone."""
    data = site.vector(x)
    if x.kind not in _DATES and not np.isnan(data).all():
        raise site.data_error(f"{x.label} must be dates")
    seconds = data * DAY if x.kind == "date" else data
    if ((seconds < _YEARS_1_TO_9999[0]) | (seconds >= _YEARS_1_TO_9999[1])).any():
        raise site.data_error("a date is out of range")
    if isinstance(x.value, Numeric) and x.value.zone is not None:
        utc = pd.DatetimeIndex(np.floor(seconds).astype("M8[s]"))
        try:
            local = utc.tz_localize("UTC").tz_convert(x.value.zone).tz_localize(None)
        except KeyError:
            raise site.data_error(
                f"the time zone of {x.label}, {x.value.zone}, is unknown"
            ) from None
        return seconds + (local - utc).total_seconds().to_numpy()
    return seconds


def _date_labels(seconds: Array, unit: str) -> list[str]:
    moments = np.round(seconds * 1e6).astype("M8[us]").astype(f"M8[{unit}]").astype("M8[us]")
    texts = (text.rstrip("0").rstrip(".") for text in np.datetime_as_string(moments).tolist())
    return [text.removesuffix("T00:00:00").replace("T", " ") for text in texts]


def labels_of(factor: Factor) -> list[str]:
    return [level_label(level) for level in factor.levels]


def entries(site: Site, x: Argument, name: str) -> list[Level | None]:
    """A constant vector's entries as levels, with None where one is missing."""
    factor = to_factor(site, site.constant(x, name))
    choices = [*factor.levels, None]
    return [choices[code] for code in factor.codes.reshape(-1).tolist()]


def positions(levels: Sequence[Level], among: Sequence[Level]) -> list[int]:
    """Where each level is `among` others, or -1. As in R, the number 6 matches the text "6"."""
    place: dict[Level, int] = {level: position for position, level in enumerate(among)}
    if all(level in place for level in levels):
        return [place[level] for level in levels]
    by_label = {level_label(level): position for position, level in enumerate(among)}
    return [place[x] if x in place else by_label.get(level_label(x), -1) for x in levels]


def with_learned_levels(
    site: Site, x: Argument, what: str = "levels", keep_unused: bool = False
) -> Factor:
    """`x` as a factor whose levels are those of all the training rows."""
    factor = to_factor(site, x)
    if not keep_unused:
        what = f"used {what}"
    levels = site.learn(what, x, lambda: Levels.of(factor, keep_unused=keep_unused))
    targets = positions(factor.levels, levels)
    codes = recode(factor.codes, targets)
    if -1 in targets and isinstance(memory := site.scope.memory, LenientMemory):
        memory.replaced.append((site.node, unseen := (codes < 0) & (factor.codes >= 0)))
        codes[unseen] = 0
    elif -1 in targets:
        seen = Levels.of(factor).seen
        pairs = zip(factor.levels, targets, strict=True)
        if new := [repr(level_label(level)) for level, to in pairs if to < 0 and level in seen]:
            raise UnseenLevelError(
                f"In {site.label}: {x.label} has levels that the training data did not have: "
                f"{listing(new)}."
            )
    return Factor(codes, tuple(levels), factor.ordered, declared=True)


def numbers_by_level(factor: Factor, values: Sequence[float] | Array) -> Array:
    """One number for each level, spread over the rows."""
    return np.asarray(np.append(np.asarray(values, dtype=float), np.nan).take(factor.codes))


def is_factor(site: Site, x: Argument, what: str) -> bool:
    """Whether `x` was a factor in training: new rows may bring it as plain text or numbers."""
    if site.scope.memory.replaying and x.per_row:
        return site.learned(what, x)
    return isinstance(x.value, Factor) and x.kind == "factor" and bool(x.value.levels)


def codes_from_one(site: Site, x: Argument) -> Numeric:
    """R's integer codes of a factor."""
    factor = with_learned_levels(site, x, "codes", keep_unused=True)
    return Numeric(numbers_by_level(factor, np.arange(1.0, len(factor.levels) + 1)), integer=True)
