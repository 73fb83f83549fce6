"""Functions that make factors and rearrange their levels."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from glmkit.errors import listing
from glmkit.formula.collation import level_label
from glmkit.formula.contrasts import Contrast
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
from glmkit.formula.memory import Moments, for_each
from glmkit.formula.syntax import Call, Name, Node, Text
from glmkit.formula.values import Factor, Level, Numeric, Value

_CONTRASTS = ("treatment", "sum", "helmert", "poly", "SAS")
_CONTRAST_NAMES = {
    spelling: f"contr.{name}"
    for name in _CONTRASTS
    for spelling in (name, name.capitalize(), f"contr.{name}", f"stats::contr.{name}")
}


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
        made = _with_levels(site, to_factor(site, x), [z for z in given if z is not None])
    elif labels is not None or _has_declared_levels(site, x):
        made = with_learned_levels(site, x)
    else:
        made = as_factor(site, x)
    made = Factor(made.codes, made.levels, made.ordered, made.declared)
    excluded = [None] if exclude is None else entries(site, exclude, "exclude")
    if unwanted := [level for level in excluded if level is not None]:
        places = positions(made.levels, unwanted)
        kept = [level for level, place in zip(made.levels, places, strict=True) if place < 0]
        made = replace(_with_levels(site, made, kept), declared=made.declared)
    if labels is not None:
        made = replace(_relabelled(site, made, labels), ordered=made.ordered)
    if None not in excluded or ("exclude" in site.node.keywords and exclude is None):
        made = _with_missing_level(site, x, made, ifany=True)
    return made if ordered is None else replace(made, ordered=ordered)


def _has_declared_levels(site: Site, x: Argument) -> bool:
    if site.scope.memory.replaying and x.per_row:
        return site.learned("used levels", x)
    return isinstance(x.value, Factor) and x.value.declared


def _with_levels(site: Site, source: Factor, levels: list[Level]) -> Factor:
    if len(set(levels)) < len(levels):
        raise site.error("a level is given twice")
    codes = recode(source.codes, positions(source.levels, levels))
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


def _place(site: Site, x: Argument, made: Factor, choice: Argument, by_value: bool = False) -> int:
    """The position of the level that `choice` names, or numbers from 1."""
    chosen = entries(site, choice, "the reference level")
    if len(chosen) != 1 or chosen[0] is None:
        raise site.error(f"the reference level must be one value, not {choice.label}")
    if choice.kind == "number" and not by_value:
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
    levels.insert(0, levels.pop(_place(site, x, made, ref)))
    return _with_levels(site, made, levels)


@dataclass(frozen=True, slots=True)
class _GroupMeans:
    totals: np.ndarray  # for each level, the sum and the count

    def merge(self, other: "_GroupMeans") -> "_GroupMeans":
        return _GroupMeans(self.totals + other.totals)

    def result(self) -> list[int]:
        """The levels' positions, from the least mean to the greatest."""
        with np.errstate(all="ignore"):
            return np.argsort(self.totals[0] / self.totals[1], kind="stable").tolist()


@function("reorder")
def reorder(site: Site, x: Argument, by: Argument, fun: Node | None = None) -> Value:
    if fun not in (None, Name("mean")):
        raise site.error("levels can be reordered by the mean only")
    made, values = with_learned_levels(site, x, keep_unused=True), site.vector(by)
    if made.codes.shape != values.shape:
        raise site.data_error(f"{x.label} and {by.label} must have the same length")

    def summarise() -> _GroupMeans:
        keep = (made.codes >= 0) & ~np.isnan(values)
        codes, count = made.codes[keep], len(made.levels)
        return _GroupMeans(np.array([np.bincount(codes, w, count) for w in (values[keep], None)]))

    order = site.learn(f"order by {by.label}", x, summarise)
    return _with_levels(site, made, [made.levels[position] for position in order])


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


@function("C")
def with_contrast(
    site: Site,
    object: Argument,
    contr: Node | None = None,
    *,
    base: Argument | None = None,
    levels: Argument | None = None,
) -> Value:
    made = as_factor(site, object) if levels is None else factor(site, object, levels)
    name, by_value = "contr.poly" if made.ordered else "contr.treatment", False
    if contr is None and base is None:
        return made
    if contr is not None:
        spelling = _spelling(contr)
        if spelling not in _CONTRAST_NAMES:
            return replace(made, contrast=_contrast_matrix(site, contr, spelling))
        name = _CONTRAST_NAMES[spelling]
        if isinstance(contr, Call):
            # patsy's Treatment(4) names a level; R's contr.treatment(3, 2) counts them first.
            by_value = spelling == "Treatment"
            base = _base_in(site, contr, 1 if "contr." in spelling else 0) or base
    if base is None:
        return replace(made, contrast=name)
    if name != "contr.treatment":
        raise site.error("only treatment contrasts have a base level")
    if levels is None:
        made = with_learned_levels(site, object, keep_unused=True)
    if by_value and base.kind == "number" and positions(_present(site, base), made.levels) == [-1]:
        # To patsy, a number that is no level is a position, from 0.
        base, by_value = replace(base, value=Numeric(np.asarray(site.numbers(base) + 1))), False
    label = level_label(made.levels[_place(site, object, made, base, by_value)])
    return replace(made, contrast=Contrast(name, base=label))


def _present(site: Site, x: Argument) -> list[Level]:
    return [entry for entry in entries(site, x, "the reference level") if entry is not None]


def _spelling(node: Node) -> str:
    if isinstance(node, Call):
        return node.function
    if isinstance(node, Name):
        return node.name
    return node.value if isinstance(node, Text) else ""


def _base_in(site: Site, contrast: Call, sizes: int) -> Argument | None:
    pairs = list(zip(contrast.args, contrast.keywords, strict=True))
    given = [node for node, keyword in pairs if keyword is None][
        0 if "n" in contrast.keywords else sizes :
    ]
    given += [node for node, keyword in pairs if keyword in ("base", "reference")]
    if len(given) > 1 or set(contrast.keywords) - {None, "n", "base", "reference"}:
        raise site.error(f"{contrast.function} takes only a base level here")
    return site.scope.argument(given[0]) if given else None


def _contrast_matrix(site: Site, contr: Node, spelling: str) -> np.ndarray:
    if spelling in ("c", "cbind") or site.scope.knows(spelling):
        value = site.constant(site.scope.argument(contr), "the contrasts").value
        if isinstance(value, Numeric) and value.data.ndim:
            return value.data if value.data.ndim == 2 else value.data[:, None]
    known = ", ".join(f"contr.{name}" for name in _CONTRASTS)
    raise site.error(f"the contrasts must be a matrix or one of {known}")
