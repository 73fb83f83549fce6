"""What is learned of the random terms: their groups' levels, and the columns of their effects."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmkit.arrays import Floats, Indices
from glmkit.errors import LimitError
from glmkit.formula.deparse import deparse
from glmkit.formula.design import Design
from glmkit.formula.diagnosis import warn_of_lookalikes
from glmkit.formula.groupings import Grouping
from glmkit.formula.memory import Levels
from glmkit.formula.random_terms import RandomTerm
from glmkit.formula.syntax import Node
from glmkit.formula.terms import Terms, terms_of_side
from glmkit.formula.values import Factor, Level, Value
from glmkit.formula.variables import as_factor
from glmkit.immutable import immutable
from glmkit.sources.learning import merged_by_key
from glmkit.sources.used_rows import Pass, UsedRows

MAX_EFFECTS = 20  # in one term, which then has 210 variances and covariances
_EXAMPLE_ROWS = 1000


@immutable
class Effects:
    """One random term: some columns, whose coefficients vary over the levels of a grouping."""

    grouping: Grouping
    design: Design
    centre: Floats  # taken from the columns, so that their sums of squares keep their digits

    @property
    def width(self) -> int:
        return self.design.size

    @property
    def to_user(self) -> Floats:
        """The matrix that gives the user's effects from those of the centred columns."""
        change = np.eye(self.width)
        change[0] -= self.centre
        return change

    def codes(self, rows: UsedRows) -> Indices:
        """Each row's level; negative for one that the fit never saw."""
        return self.grouping.codes(list(map(rows.factor, self.grouping.nodes)))

    def columns(self, rows: UsedRows, count: int) -> Floats:
        """Centred, as (columns, rows)."""
        return self.user_columns(rows, count) - self.centre[:, None]

    def user_columns(self, rows: UsedRows, count: int) -> Floats:
        nodes = self.design.terms.variables
        values = {at: rows.value(nodes[at]) for at in self.design.variables}
        return _encoded(self.design, values, count)


def _encoded(design: Design, values: Mapping[int, Value], count: int) -> Floats:
    x = design.encode(design.conform(values, None), None, np.empty((design.floats_per_row, count)))
    return design.layout().spelled_out(x).T if x.coded else x.dense


class _Survey(NamedTuple):
    levels: dict[Node, Levels]  # of the groups, and of the factors among the effects
    examples: dict[Node, Value]  # the effects' variables in a few rows
    from_text: frozenset[Node]

    @staticmethod
    def of(groups: Sequence[Node], variables: Sequence[Node], rows: UsedRows) -> "_Survey":
        factors = {node: rows.factor(node) for node in groups}
        examples: dict[Node, Value] = {}
        for node in variables:
            value = rows.value(node)
            if isinstance(value, Factor) or (value.kind == "logical" and value.data.ndim == 1):
                factors[node] = factor = as_factor(value, deparse(node))
                examples[node] = factor.holding(factor.codes[:1])
            else:
                examples[node] = value.holding(value.data[:_EXAMPLE_ROWS])
        levels = {node: Levels.of(factor) for node, factor in factors.items()}
        return _Survey(levels, examples, frozenset(n for n in factors if factors[n].from_text))

    def merge(self, other: "_Survey") -> "_Survey":
        return self._replace(levels=merged_by_key(self.levels, other.levels))


def learn_effects(terms: Sequence[RandomTerm], over_rows: Pass) -> list[Effects]:
    """In lme4's order, which is from the most levels to the fewest."""
    sides = [terms_of_side(term.effects) for term in terms]
    groups = list(dict.fromkeys(node for term in terms for node in term.groups))
    variables = list(dict.fromkeys(side.variables[at] for side in sides for at in side.in_terms))
    survey = over_rows(partial(_Survey.of, groups, variables), _Survey.merge)
    levels = {node: tuple(found.result(deparse(node))) for node, found in survey.levels.items()}
    for node in filter(survey.from_text.__contains__, groups):
        warn_of_lookalikes(Factor(np.zeros(1, np.intp), levels[node]), deparse(node))
    distinct = dict.fromkeys(term.groups for term in terms)
    groupings = {nodes: _grouping(nodes, levels, over_rows) for nodes in distinct}
    found = [
        _effects(groupings[term.groups], side, survey.examples, levels)
        for term, side in zip(terms, sides, strict=True)
    ]
    counts = [effects.grouping.count for effects in found]
    if counts == sorted(counts, reverse=True):
        return found
    return sorted(found, key=lambda effects: effects.grouping.count)[::-1]


def _grouping(
    nodes: tuple[Node, ...], levels: Mapping[Node, tuple[Level, ...]], over_rows: Pass
) -> Grouping:
    known = tuple(levels[node] for node in nodes)
    shape = tuple(map(len, known))
    grouping = Grouping(nodes, known, np.arange(shape[0])[None])
    if len(nodes) == 1:
        return grouping
    if prod(shape) >= 2**63:
        raise LimitError(f"The levels of {grouping.label} have more than 2^63 combinations.")
    keys = over_rows(partial(_keys, grouping, shape), np.union1d)
    return replace(grouping, cells=np.array(np.unravel_index(keys, shape)))


def _keys(grouping: Grouping, shape: tuple[int, ...], rows: UsedRows) -> Indices:
    """The places of those that occur among all the combinations."""
    places = grouping.places(list(map(rows.factor, grouping.nodes)))
    return np.sort(pd.unique(np.ravel_multi_index(places, shape)))


def _effects(
    grouping: Grouping,
    side: Terms,
    examples: Mapping[Node, Value],
    levels: Mapping[Node, tuple[Level, ...]],
) -> Effects:
    values = {at: examples[side.variables[at]] for at in side.in_terms}
    count = max((len(v.data) for v in values.values() if not isinstance(v, Factor)), default=1)
    for at, value in values.items():
        if isinstance(value, Factor):
            known = levels[side.variables[at]]
            values[at] = replace(value, codes=np.arange(count) % len(known), levels=known)
    design = Design.learn(side, values, None, count)
    if design.size > MAX_EFFECTS:
        raise LimitError(
            f"The term for {grouping.label} has {design.size:,} correlated effects, and the limit "
            f"is {MAX_EFFECTS}. For a factor f with many levels, write (1 | {grouping.label}) + "
            f"(1 | {grouping.label}:f), which has two variances."
        )
    centre = np.zeros(design.size)
    if side.intercept and design.size > 1:
        centre[1:] = _encoded(design, values, count)[1:].mean(axis=1)
    return Effects(grouping, design, centre)
