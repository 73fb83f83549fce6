"""The levels of an absorbed term, which may be millions, and each row's code among them."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmkit.arrays import Floats, Indices, Mask
from glmkit.errors import DataError, UnseenLevelError, listing
from glmkit.formula.deparse import deparse
from glmkit.formula.diagnosis import check_not_measurements
from glmkit.formula.evaluate import Scope
from glmkit.formula.groupings import Grouping
from glmkit.formula.memory import Memory
from glmkit.formula.panel_terms import AbsorbedTerm, combined_groups
from glmkit.formula.syntax import Node, call
from glmkit.formula.values import Factor, Numeric, Value, array_of
from glmkit.formula.variables import UNSEEN, distinct
from glmkit.linalg.absorption import Absorbed
from glmkit.sources.groups import check_none_missing
from glmkit.sources.model_data import ModelData

Rows = Mask | Indices | None  # of a frame; None is all


class Coding(NamedTuple):
    """The values that occur in some rows, in ascending order."""

    codes: Indices
    values: Any

    @staticmethod
    def of(keys: Indices) -> "Coding":
        return Coding(*distinct(keys))

    def crossed(self, other: "Coding") -> "Coding":
        return Coding.of(self.codes.astype(np.intp) * len(other.values) + other.codes)


def coding_of(scope: Scope, node: Node, rows: Rows) -> Coding:
    """Of one variable. Whole numbers stay an array, since a million objects are slow to make."""
    value, picks = scope.evaluate(node), slice(None) if rows is None else rows
    if not array_of(value).ndim:
        raise DataError(f"{deparse(node)} is a single value, not one for each row.")
    if isinstance(value, Numeric) and _are_plain(value):
        codes, numbers = distinct(value.data[picks])
        with np.errstate(invalid="ignore"):
            whole = numbers.astype(np.intp)
        if (whole == numbers).all() and codes.min() >= 0:
            return Coding(codes, whole)
    factor = value if isinstance(value, Factor) else _as_factor(scope, node)
    found = Coding.of(factor.codes[picks])
    check_none_missing(deparse(node), int((found.codes == 0).sum()) if found.values[0] < 0 else 0)
    return Coding(found.codes, np.array(factor.levels, dtype=object)[found.values])


def _are_plain(value: Numeric) -> bool:
    return value.kind == "number" and value.data.ndim == 1 and value.exact is None


def _as_factor(scope: Scope, node: Node) -> Factor:
    factor = scope.evaluate(call("as.factor", node))
    assert isinstance(factor, Factor)
    return factor


def slope_of(scope: Scope, node: Node) -> Floats:
    value, label = scope.evaluate(node), deparse(node)
    if isinstance(value, Factor):
        check_not_measurements(value, label)
        raise DataError(f"{label} is a factor, and has no slope. Combine it with ^ instead.")
    if value.data.shape[1:] not in ((), (1,)):
        raise DataError(f"{label} has several columns, and a varying slope takes one.")
    return value.data.reshape(-1)


class Groups(NamedTuple):
    """An absorbed term, with the levels that have effects."""

    term: AbsorbedTerm
    grouping: Grouping

    @staticmethod
    def of(term: AbsorbedTerm, levels: Sequence[Any], cells: Indices) -> "Groups":
        return Groups(term, Grouping(term.groups, tuple(levels), cells, "^"))

    @property
    def size(self) -> int:
        return self.grouping.count

    def labelled(self, values: Floats, name: str) -> pd.Series:
        """A value for each level, in the levels' order, with a part of the index for a variable."""
        pairs = zip(self.grouping.levels, self.grouping.cells, strict=True)
        arrays = [pd.Index(levels.tolist()).take(places) for levels, places in pairs]
        index = pd.MultiIndex.from_arrays(arrays) if arrays[1:] else arrays[0]
        index = index.set_names(list(map(deparse, self.term.groups)))
        return pd.Series(values, index, name=name, copy=True)

    def on(self, scope: Scope, strict: Mask | None) -> Absorbed:
        """New rows. A code is -1 if it is missing, and UNSEEN is an error in the `strict` rows."""
        factors = [_as_factor(scope, node) for node in self.term.groups]
        codes = self.grouping.codes(factors)
        if strict is not None and len(rows := np.flatnonzero(strict & (codes == UNSEEN))):
            raise UnseenLevelError(
                f"{self.term.label} has levels with no effect in the fit, which never saw them or "
                f"left their rows out: {listing(self.grouping.named(factors, rows))}. To predict "
                'such rows, give unseen="average" or unseen="nan".'
            )
        slopes = [slope_of(scope, node) for node in self.term.slopes]
        return Absorbed(codes, self.size, slopes, self.term.intercept)


def _combined(codings: Sequence[Coding]) -> tuple[Indices, Indices]:
    """Each row's combination, and each combination's place in every coding."""
    whole, cells = codings[0], np.arange(len(codings[0].values))[None]
    for coding in codings[1:]:
        whole = whole.crossed(coding)
        before, last = np.divmod(whole.values, len(coding.values))
        cells = np.vstack([cells[:, before], last])
    return whole.codes, cells


def absorbed_on(
    scope: Scope, terms: Sequence[AbsorbedTerm], rows: Rows
) -> tuple[list[Groups], list[Absorbed]]:
    """The terms' levels in some rows that are complete, and those rows' codes and slopes."""
    nodes = dict.fromkeys(node for term in terms for node in term.groups)
    codings = {node: coding_of(scope, node, rows) for node in nodes}
    groupings, factors = [], []
    for term in terms:
        codes, cells = _combined([codings[node] for node in term.groups])
        slopes = [slope_of(scope, node) for node in term.slopes]
        # The fit keeps these, and a large one reads them from the frame's own memory.
        slopes = [slope.copy() if rows is None else slope[rows] for slope in slopes]
        groupings.append(Groups.of(term, [codings[node].values for node in term.groups], cells))
        factors.append(Absorbed(codes, cells.shape[1], slopes, term.intercept))
    return groupings, factors


def clusters_of(data: ModelData, column: Node | Value) -> tuple[Indices, int]:
    """Each used row's cluster, and the count. As among the effects, a^b is a combination."""
    if isinstance(column, Node):
        scope, nodes = Scope(data.table, Memory(), data.recipe.context), combined_groups(column)
        coding = reduce(Coding.crossed, (coding_of(scope, node, data.used) for node in nodes))
    else:
        coding = Coding.of(data.groups(column).codes)
    return coding.codes, len(coding.values)
