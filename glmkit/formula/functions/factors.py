"""Functions that make factors and rearrange their levels."""

import itertools
import math
from dataclasses import replace

import numpy as np

from glmkit.errors import listing
from glmkit.formula.collation import level_label
from glmkit.formula.functions.arguments import MAX_LEVELS, Argument, Site
from glmkit.formula.functions.levels import (
    entries,
    from_labels,
    labels_of,
    positions,
    recode,
    to_factor,
    with_learned_levels,
)
from glmkit.formula.functions.table import function
from glmkit.formula.memory import LenientMemory, Moments, for_each
from glmkit.formula.values import Factor, Level, Value


@function("as.factor")
def as_factor(site: Site, x: Argument) -> Factor:
    made = to_factor(site, x)
    return Factor(made.codes, made.levels, made.ordered, made.declared, made.contrast)


@function("factor", "pd.Categorical")
def factor(
    site: Site,
    x: Argument,
    levels: Argument | None = None,
    labels: Argument | None = None,
    exclude: Argument | None = None,
    ordered: bool | None = None,
) -> Factor:
    if levels is not None:
        given = entries(site, levels, "levels")
        made = with_levels(site, to_factor(site, x), [z for z in given if z is not None])
    elif labels is not None or _has_declared_levels(site, x):
        made = with_learned_levels(site, x)
    else:
        made = as_factor(site, x)
    made = Factor(made.codes, made.levels, made.ordered, made.declared)
    excluded = [None] if exclude is None else entries(site, exclude, "exclude")
    if unwanted := [level for level in excluded if level is not None]:
        places = positions(made.levels, unwanted)
        kept = [level for level, place in zip(made.levels, places, strict=True) if place < 0]
        made = replace(with_levels(site, made, kept), declared=made.declared)
    if labels is not None:
        made = replace(_relabelled(site, made, labels), ordered=made.ordered)
    if None not in excluded or ("exclude" in site.node.keywords and exclude is None):
        made = _with_missing_level(site, x, made, ifany=True)
    made.ranked = levels is not None or labels is not None
    return made if ordered is None else replace(made, ordered=ordered)


def _has_declared_levels(site: Site, x: Argument) -> bool:
    if site.scope.memory.replaying and x.per_row:
        return site.learned("used levels", x)
    return isinstance(x.value, Factor) and x.value.declared


def with_levels(site: Site, source: Factor, levels: list[Level]) -> Factor:
    if len(set(levels)) < len(levels):
        raise site.error("a level is given twice")
    codes = recode(source.codes, positions(source.levels, levels))
    if isinstance(memory := site.scope.memory, LenientMemory):
        memory.uncovered.append((site.node, (codes < 0) & (source.codes >= 0)))
    return Factor(codes, tuple(levels), source.ordered, declared=True)


def _relabelled(site: Site, source: Factor, labels: Argument) -> Factor:
    given = ["NA" if z is None else level_label(z) for z in entries(site, labels, "labels")]
    count = len(source.levels)
    if len(given) == 1 and count != 1:
        given = [f"{given[0]}{number + 1}" for number in range(count)]
    if len(given) != count:
        raise site.data_error(
            f"there are {len(given)} labels for {count} levels: {listing(labels_of(source))}"
        )
    return from_labels(source.codes, given, sort=False)


def _with_missing_level(site: Site, x: Argument, made: Factor, ifany: bool) -> Factor:
    """Rows where `x` is missing get a last level of their own."""
    absent = to_factor(site, x).codes < 0
    if ifany and not site.learn("gaps", x, lambda: Moments(int(absent.sum())))["count"]:
        return made
    if not made.declared:
        made = with_learned_levels(site, Argument(made, site.node, x.per_row), "present levels")
    if "NA" in made.levels:
        raise site.data_error(f"{x.label} already has a level called 'NA'")
    codes = np.where(absent, np.intp(len(made.levels)), made.codes)
    return replace(from_labels(codes, [*labels_of(made), "NA"], sort=False), ordered=made.ordered)


@function("addNA")
def add_missing_level(site: Site, x: Argument, ifany: bool = False) -> Value:
    return _with_missing_level(site, x, with_learned_levels(site, x, keep_unused=True), ifany)


@function("ordered")
def ordered(
    site: Site, x: Argument, levels: Argument | None = None, labels: Argument | None = None
) -> Value:
    return factor(site, x, levels, labels, ordered=True)


@function("as.ordered")
def as_ordered(site: Site, x: Argument) -> Value:
    return factor(site, x, ordered=True)


@function("droplevels")
def drop_levels(site: Site, x: Argument) -> Value:
    return with_learned_levels(site, x)


def place_of(site: Site, x: Argument, made: Factor, choice: Argument) -> int:
    """The position of the level that `choice` names, or numbers from 1."""
    chosen = entries(site, choice, "the reference level")
    if len(chosen) != 1 or chosen[0] is None:
        raise site.error(f"the reference level must be one value, not {choice.label}")
    if choice.kind == "number":
        place = int(chosen[0]) - 1 if chosen[0] in range(1, len(made.levels) + 1) else -1
    else:
        place = positions([chosen[0]], made.levels)[0]
    if place < 0:
        raise site.data_error(
            f"{choice.label} is neither the name, in quotes, nor the position of a level of "
            f"{x.label}: {listing(labels_of(made))}"
        )
    return place


@function("relevel")
def relevel(site: Site, x: Argument, ref: Argument) -> Value:
    if (
        x.kind == "number"
        and not site.scope.memory.replaying
        and not np.isnan(site.numbers(x)).all()
    ):
        raise site.data_error(f"{x.label} is not a factor: write factor({x.label})")
    made = with_learned_levels(site, x, keep_unused=True)
    if made.ordered and not site.scope.memory.replaying:
        raise site.data_error(f"{x.label} is ordered, so it has no reference level")
    levels = list(made.levels)
    levels.insert(0, levels.pop(place_of(site, x, made, ref)))
    return with_levels(site, made, levels)


@function("interaction")
def interaction(
    site: Site,
    x: Argument,
    *more: Argument,
    drop: bool = False,
    sep: str = ".",
    lex_order: bool = False,
) -> Factor:
    site.check_lengths(x, *more)
    if not site.scope.memory.replaying:
        # Text may have a level for each row: refuse it before they are sorted.
        sizes = [len(to_factor(site, z).levels) for z in (x, *more)]
        site.limit(math.prod(sizes), MAX_LEVELS, "levels")
    parts = for_each(lambda z: with_learned_levels(site, z, keep_unused=True), [x, *more])
    site.limit(math.prod(len(part.levels) for part in parts), MAX_LEVELS, "levels")
    step = 1 if lex_order else -1
    slowest_first = parts[::step]
    codes = np.array(0)
    for part in slowest_first:
        codes = np.where((codes < 0) | (part.codes < 0), -1, codes * len(part.levels) + part.codes)
    cells = itertools.product(*map(labels_of, slowest_first))
    labels = [sep.join(cell[::step]) for cell in cells]
    if len(set(labels)) < len(labels):
        raise site.data_error("different combinations get the same label: choose another sep=")
    made = from_labels(codes, labels, sort=False)
    per_row = any(z.per_row for z in (x, *more))
    return with_learned_levels(site, Argument(made, site.node, per_row)) if drop else made
