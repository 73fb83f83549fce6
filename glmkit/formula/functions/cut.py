"""cut(): numbers sorted into intervals, with R's breaks and labels."""

import itertools

import numpy as np

from glmkit.formula.collation import level_label
from glmkit.formula.functions.arguments import Argument, Array, Site
from glmkit.formula.functions.levels import entries, from_labels, recode
from glmkit.formula.functions.table import function
from glmkit.formula.values import Numeric, Value

MAX_INTERVALS = 10_000


@function("cut")
def cut(
    site: Site,
    x: Argument,
    breaks: Array,
    labels: Argument | None = None,
    include_lowest: bool = False,
    right: bool = True,
    dig_lab: int = 3,
    ordered_result: bool = False,
) -> Value:
    if x.kind in ("date", "datetime"):
        raise site.error(f"dates cannot be cut: write as.numeric({x.label})")
    data = site.vector(x)
    edges = (
        _even_edges(site, x, breaks[0]) if len(breaks) == 1 else np.sort(breaks[~np.isnan(breaks)])
    )
    count = len(edges) - 1
    site.limit(count, MAX_INTERVALS, "intervals")
    if count < 1 or (edges[1:] <= edges[:-1]).any():
        raise site.data_error("the breaks must be two or more different numbers")
    places = np.searchsorted(edges, data, side="left" if right else "right")
    if include_lowest:
        places[data == edges[0 if right else -1]] = 1 if right else count
    codes = recode(places, [-1, *range(count), -1])
    if labels is None:
        names = _interval_names(edges, right, include_lowest, min(max(dig_lab, 1), 22))
    else:
        given = entries(site, labels, "labels")
        if labels.kind == "logical" and given == [False]:
            return Numeric(np.where(codes < 0, np.nan, codes + 1.0), integer=True)
        names = ["NA" if label is None else level_label(label) for label in given]
        if len(names) != count:
            raise site.error(f"there are {len(names)} labels for {count} intervals")
    made = from_labels(codes, names, sort=False)
    made.ordered = ordered_result
    return made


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
