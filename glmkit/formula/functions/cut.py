"""cut(): numbers sorted into intervals, with R's breaks and labels."""

import itertools

import numpy as np

from glmkit.formula.collation import level_label
from glmkit.formula.functions.arguments import Argument, Array, Site
from glmkit.formula.functions.calendar import period_starts
from glmkit.formula.functions.levels import clock_seconds, entries, from_labels, recode
from glmkit.formula.functions.table import function
from glmkit.formula.memory import LenientMemory
from glmkit.formula.syntax import call
from glmkit.formula.values import DAY, Factor, Numeric, Value

MAX_INTERVALS = 10_000


@function("cut")
def cut(
    site: Site,
    x: Argument,
    breaks: Argument,
    labels: Argument | None = None,
    include_lowest: bool = False,
    right: bool | None = None,
    dig_lab: int = 3,
    ordered_result: bool = False,
) -> Value:
    is_dated = x.kind in ("date", "datetime") or isinstance(breaks.value, Factor)
    is_dated |= breaks.kind in ("date", "datetime")
    right = not is_dated if right is None else right
    data, edges = (_days if is_dated else _numbers)(site, x, site.constant(breaks, "breaks"))
    count = len(edges) - 1
    site.limit(count, MAX_INTERVALS, "intervals")
    if count < 1 or (edges[1:] <= edges[:-1]).any():
        raise site.data_error("the breaks must be two or more different numbers")
    places = np.searchsorted(edges, data, side="left" if right else "right")
    if include_lowest:
        places[data == edges[0 if right else -1]] = 1 if right else count
    codes = recode(places, [-1, *range(count), -1])
    if isinstance(memory := site.scope.memory, LenientMemory):
        memory.uncovered.append((site.node, (codes < 0) & ~np.isnan(data)))
    if labels is None and is_dated:
        names = np.datetime_as_string(edges[:-1].astype("M8[D]")).tolist()
    elif labels is None:
        names = _interval_names(edges, right, include_lowest, min(max(dig_lab, 1), 22))
    else:
        given = entries(site, labels, "labels")
        if labels.kind == "logical" and given == [False]:
            return Numeric(np.where(codes < 0, np.nan, codes + 1.0), integer=True)
        names = ["NA" if label is None else level_label(label) for label in given]
        if len(names) != count:
            raise site.error(f"there are {len(names)} labels for {count} intervals")
    made = from_labels(codes, names, sort=False)
    made.ordered, made.ranked = ordered_result, True
    return made


@function("findInterval")
def find_interval(site: Site, x: Argument, vec: Array) -> Value:
    if not (np.diff(vec) >= 0).all():
        raise site.error("vec must be sorted")
    data = site.vector(x)
    places = np.searchsorted(vec, data, side="right")
    return Numeric(np.where(np.isnan(data), np.nan, places), integer=True)


def _numbers(site: Site, x: Argument, breaks: Argument) -> tuple[Array, Array]:
    given = site.vector(breaks)
    edges = _even_edges(site, x, given[0]) if len(given) == 1 else np.sort(given[~np.isnan(given)])
    return site.vector(x), edges


def _days(site: Site, x: Argument, breaks: Argument) -> tuple[Array, Array]:
    days = clock_seconds(site, x) / DAY
    if breaks.kind in ("date", "datetime"):
        return days, np.sort(clock_seconds(site, breaks) / DAY)
    period = entries(site, breaks, "breaks")
    if len(period) != 1 or not isinstance(period[0], str):
        raise site.error('the breaks for dates are dates, or a period such as "month"')
    whole = Argument(Numeric(np.floor(days)), call("as.Date", x.node), x.per_row)
    return days, period_starts(site, whole, period[0])


def _even_edges(site: Site, x: Argument, count: float) -> Array:
    if not count >= 2:
        raise site.error("breaks must be the cut points, or a number of intervals from 2 up")
    site.limit(count, MAX_INTERVALS, "intervals")
    least, greatest = site.finite_range(x)
    margin = (greatest - least or abs(least) or 1) / 1000
    if least == greatest:
        return np.linspace(least - margin, greatest + margin, int(count) + 1)
    edges = np.linspace(least, greatest, int(count) + 1)
    edges[[0, -1]] = least - margin, greatest + margin
    return edges


def _interval_names(edges: Array, right: bool, closed: bool, fewest_digits: int) -> list[str]:
    # R pads Inf to the width of -Inf when it has both.
    infinity = " Inf" if edges[0] == -np.inf else "Inf"
    special = {np.inf: infinity, -np.inf: "-Inf"}
    for digits in range(fewest_digits, max(12, fewest_digits) + 1):
        texts = [special.get(edge) or f"{edge + 0.0:.{digits}g}" for edge in edges.tolist()]
        if len(set(texts)) == len(texts):
            break
    else:
        return [f"Range_{number}" for number in range(1, len(edges))]
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in itertools.pairwise(texts)]
    if closed and right:
        names[0] = f"[{names[0][1:]}"
    elif closed:
        names[-1] = f"{names[-1][:-1]}]"
    return names
