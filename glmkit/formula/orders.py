"""One order for the levels of a column whose chunks or batches each declare their own."""

import re
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import chain, pairwise

from glmkit.errors import DataError, listing
from glmkit.formula.collation import sort_levels
from glmkit.formula.values import Level

Order = tuple[Level, ...]

# As pandas and polars print an interval. R's `cut` leaves out the space.
_BAND = re.compile(r"[(\[](-?(?:inf|\d)[^,]*), (-?(?:inf|\d)[^,]*)[)\]]")
_DIGITS = re.compile(r"^-\d+|\d+")


def are_bands(levels: Sequence[Level]) -> bool:
    """Whether the levels are intervals, such as `pd.cut` makes."""
    return bool(levels) and all(isinstance(x, str) and _BAND.fullmatch(x) for x in levels)


def by_bounds(bands: Iterable[Level]) -> Order:
    """Intervals from the lowest to the highest."""
    return tuple(sorted(bands, key=lambda band: list(map(_size, str(band)[1:-1].split(", ")))))


def _size(bound: str) -> list[float]:
    try:
        return [float(bound)]
    except ValueError:  # a date or a duration, whose largest unit comes first
        return list(map(float, _DIGITS.findall(bound)))


def joint_order(orders: Iterable[Order], ordered: bool, name: str) -> Order:
    """Unordered levels go by first appearance, as when Arrow or Dask joins the pieces."""
    distinct = list(filter(None, dict.fromkeys(orders)))
    if len(distinct) < 2:
        return distinct[0] if distinct else ()
    union = tuple(dict.fromkeys(chain.from_iterable(distinct)))
    if are_bands(union):
        return by_bounds(union)
    if not ordered:
        return union
    steps = {step for order in distinct for step in pairwise(order)}
    graph: TopologicalSorter[Level] = TopologicalSorter(dict.fromkeys(union, ()))
    for lower, higher in steps:
        graph.add(higher, lower)
    try:
        merged = tuple(graph.static_order())
    except CycleError:
        raise _unsettled(name, "disagree on", distinct) from None
    if steps.issuperset(pairwise(merged)):
        return merged
    if all(sort_levels(order) == list(range(len(order))) for order in distinct):
        return tuple(union[at] for at in sort_levels(union))
    raise _unsettled(name, "do not settle", distinct)


def _unsettled(name: str, fault: str, orders: list[Order]) -> DataError:
    shown = "; ".join(map(listing, orders[:3]))
    return DataError(
        f"{name} is ordered, but its pieces {fault} the order: {shown}. "
        "Give every piece the same categories."
    )
