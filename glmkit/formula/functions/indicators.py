"""fixest's `i()`: an indicator for each level of a factor, alone or times another variable."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Indices
from glmkit.errors import listing
from glmkit.formula.collation import level_label
from glmkit.formula.deparse import deparse
from glmkit.formula.design import MAX_COLUMNS
from glmkit.formula.functions.arguments import MAX_CELLS, Argument, Site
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
from glmkit.formula.memory import Levels, for_each
from glmkit.formula.syntax import Call, Name, Node
from glmkit.formula.values import Factor, Level, Numeric, Value
from glmkit.formula.variables import IndicatorVariable

_AS_FACTOR = "i."  # before the name of the second variable


class _Indicators(NamedTuple):
    names: list[str]
    places: Indices  # each row's column; -1 if its level has none
    missing: np.ndarray


@function("i", "fixest::i")
def indicators(
    site: Site,
    factor_var: Argument,
    var: Node | None = None,
    ref: Argument | None = None,
    keep: Argument | None = None,
    *,
    bin: Node | None = None,
    ref2: Argument | None = None,
    keep2: Argument | None = None,
    bin2: Node | None = None,
) -> Value:
    if var is None and (ref2 or keep2 or bin2):
        raise site.error("ref2, keep2 and bin2 are for a second factor")
    if var is None and not (ref or keep):
        if getattr(factor_var.node, "function", None) in ("^", "*", "/"):
            raise site.error(f"arithmetic goes inside a capital I, as in I({factor_var.label})")
        # As a factor, it loses its first level only where the model has a constant.
        factor = _binned(site, factor_var, bin) if bin else to_factor(site, factor_var)
        return Factor(factor.codes, factor.levels, declared=factor.declared)
    second, is_factor = (None, False) if var is None else _second(site, var)
    if second:
        site.check_lengths(factor_var, second)
    if second and (is_factor or ref2 or keep2 or bin2):
        both = [(factor_var, ref, keep, bin), (second, ref2, keep2, bin2)]
        found = _crossed(site, *for_each(lambda given: _chosen(site, *given), both))
        return _columns(site, found if ref or keep or ref2 or keep2 else _without_first(found), 1.0)
    found = _chosen(site, factor_var, ref, keep, bin)
    if not second:
        return _columns(site, found, 1.0)
    names = [f"{name}:{second.label}" for name in found.names]
    return _columns(site, found._replace(names=names), site.vector(second))


def references_key(label: str) -> str:
    """Under which a fit remembers the reference levels of a call of `i`."""
    return f"references of {label}"


def _second(site: Site, node: Node) -> tuple[Argument, bool]:
    """The second variable, and whether it is a factor. New rows may bring it as another type."""
    name = node.name if isinstance(node, Name) else ""
    if name.startswith(_AS_FACTOR) and not site.scope.knows(name):
        return site.scope.argument(Name(name.removeprefix(_AS_FACTOR))), True
    x, memory, key = site.scope.argument(node), site.scope.memory, f"factors of {site.label}"
    if isinstance(x.value, Factor) and not memory.replaying:
        memory.note(key, "two")
        return x, True
    return x, key in memory.learned


def _chosen(
    site: Site, x: Argument, ref: Argument | None, keep: Argument | None, bins: Node | None
) -> _Indicators:
    if not x.per_row:
        raise site.error(f"{x.label} must be a column")
    site.limit(len(to_factor(site, x).levels), 2 * MAX_COLUMNS, "levels")
    factor = _binned(site, x, bins) if bins else with_learned_levels(site, x)
    kept = range(len(factor.levels)) if keep is None else sorted(_places(site, x, factor, keep))
    references = set() if ref is None else _places(site, x, factor, ref)
    if not (kept := [at for at in kept if at not in references]):
        raise site.data_error(f"no level of {x.label} is left")
    if references:
        levels = Levels(frozenset(factor.levels[at] for at in references))
        site.scope.memory.recall(references_key(site.label), lambda: levels)
    targets, labels = np.full(len(factor.levels), -1), labels_of(factor)
    targets[kept] = np.arange(len(kept))
    names = [f"{x.label}::{labels[at]}" for at in kept]
    return _Indicators(names, recode(factor.codes, targets).astype(np.intp), factor.codes < 0)


def _binned(site: Site, x: Argument, bins: Node) -> Factor:
    """With some levels merged under a name, or else under the first of them."""
    factor = with_learned_levels(site, x)
    parts: list[tuple[Node, str | None]] = [(bins, None)]
    if isinstance(bins, Call) and bins.function in ("list", "."):
        parts = list(zip(bins.args, bins.keywords, strict=True))
    are_numbers = not any(isinstance(level, str | bool) for level in factor.levels)
    merged: dict[int, Level] = {}
    for node, name in parts:
        given = entries(site, site.scope.argument(node), "a bin")
        places = [
            at for at in positions([v for v in given if v is not None], factor.levels) if at >= 0
        ]
        if not places:
            raise site.data_error(
                f"{x.label} has no level in {deparse(node)}. List them, as in bin = list(low = 1:3)"
            )
        if merged.keys() & places:
            raise site.error(f"a level in {deparse(node)} is in another bin too")
        label = factor.levels[places[0]] if name is None else _level_named(name, are_numbers)
        merged |= dict.fromkeys(places, label)
    labels = [merged.get(at, level) for at, level in enumerate(factor.levels)]
    # As in fixest, numbers and text are sorted again, and a factor keeps its order.
    is_sorted = not any(isinstance(v, str) for v in labels) if are_numbers else x.kind == "text"
    return replace(from_labels(factor.codes, labels, is_sorted), declared=True)


def _level_named(name: str, is_number: bool) -> Level:
    return float(name) if is_number and re.fullmatch(r"-?\d+(\.\d+)?", name) else name


def _places(site: Site, x: Argument, factor: Factor, chosen: Argument) -> set[int]:
    """Of levels that are given by their values. TRUE is the first, unless it is a level."""
    if chosen.node == Name("TRUE") and not isinstance(factor.levels[0], bool):
        return {0}
    given = ["NA" if level is None else level for level in entries(site, chosen, "a level")]
    places = positions(given, factor.levels)
    if -1 in places:
        absent, known = level_label(given[places.index(-1)]), listing(labels_of(factor))
        raise site.data_error(f"{x.label} has no level {absent}. Its levels are {known}")
    return set(places)


def _crossed(site: Site, first: _Indicators, second: _Indicators) -> _Indicators:
    site.limit(len(first.names) * len(second.names), MAX_COLUMNS, "columns")
    places = first.places * len(second.names) + second.places
    return _Indicators(
        [f"{one}:{other}" for one in first.names for other in second.names],
        np.where((first.places < 0) | (second.places < 0), -1, places),
        first.missing | second.missing,
    )


def _without_first(found: _Indicators) -> _Indicators:
    return _Indicators(found.names[1:], found.places - 1, found.missing)


def _columns(site: Site, found: _Indicators, values: np.ndarray | float) -> Numeric:
    """Packed, as an `IndicatorVariable` reads them."""
    packed = site.matrix(len(found.places), 2)
    packed[:, 0] = np.where(found.missing, np.nan, values * (found.places >= 0))
    packed[:, 1] = packed[:, 0] * found.places
    return Numeric(packed, names=tuple(found.names), is_packed=True)


def unpacked(site: Site, packed: Numeric) -> Numeric:
    """With a column for each name, as another function expects."""
    variable = IndicatorVariable(site.label, packed.kind, packed.names or ())
    site.limit(len(packed.data) * len(variable.suffixes), MAX_CELLS, "cells")
    return Numeric(variable.columns(packed.data.T).T, names=packed.names)
