"""Rows that carry what their random effects add: to the linear predictor, or to its variance.

Any function of a block, written for a model with no random effects, then gives a mixed model's
predictions, residuals or scores: on the rows used, in batches, or on new data.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from glmkit.arrays import Floats, Mask
from glmkit.errors import FormulaError, UnseenLevelError, listing
from glmkit.formula.evaluate import Scope
from glmkit.formula.frames import Data
from glmkit.formula.groupings import Grouping
from glmkit.formula.memory import LenientMemory
from glmkit.formula.values import Factor
from glmkit.immutable import cached, fields_of, immutable
from glmkit.linalg.layout import Layout
from glmkit.models.mixed.design import Effects
from glmkit.sources.encoding import model_columns
from glmkit.sources.model_data import ModelData
from glmkit.sources.recipe import Recipe
from glmkit.sources.source import AbsentSource, Block, MemorySource, Merge, Source, Totals, add
from glmkit.sources.unseen import Unseen
from glmkit.sources.used_rows import UsedRows, passes_over

Result = TypeVar("Result")


@dataclass(slots=True, eq=False)
class _ShiftedBlock(Block):
    """The shift is no part of the offset, which scores take for an exposure."""

    shift: Floats | float = 0.0

    def linear_predictor(self, layout: Layout, stored: Floats) -> Floats:
        return Block.linear_predictor(self, layout, stored) + self.shift


def term_data(data: ModelData, term: Effects) -> ModelData:
    """What encodes a term's columns for new rows."""
    recipe = Recipe(term.design.terms, "none", context=data.recipe.context)
    source = AbsentSource(data.source.totals)
    return ModelData(recipe, term.design, term.design.layout(), source, data.learned, None, 0)


@immutable
class _NewRows:
    data: ModelData
    frame: Data
    count: int
    complete: Mask | None  # the rows with every value that the fixed terms need; None for all
    unseen: Unseen

    def columns(self, term: Effects) -> Floats:
        """As (columns, rows), and NaN where a row lacks a value."""
        if not term.design.variables:
            return np.ones((1, self.count))
        encoder = term_data(self.data, term)
        return encoder.map_new(self.frame, partial(model_columns, encoder.layout), self.unseen)[0]

    def effects(self, grouping: Grouping, values: Floats) -> Floats:
        """Each row's, from its level's. The average of the effects' distribution is zero."""
        memory = LenientMemory(self.data.learned)
        rows = UsedRows(Scope(self.frame, memory, self.data.recipe.context), None, list)
        try:
            factors = [rows.factor(node) for node in grouping.nodes]
        except FormulaError as error:
            raise FormulaError(f"{error} With random=False, predict needs no groups.") from None
        codes = grouping.codes(factors)
        # A row that has no prediction anyway needs no known group.
        is_missing = np.ones(self.count, dtype=bool)
        is_missing[slice(None) if self.complete is None else self.complete] = False
        for node, factor in zip(grouping.nodes, factors, strict=True):
            is_replaced = memory.unseen_rows(node, factor.codes < 0)
            codes = np.where(is_replaced, -1, codes)
            is_missing |= (factor.codes < 0) & ~is_replaced
        if (is_new := (codes < 0) & ~is_missing).any() and self.unseen == "error":
            raise _unseen(grouping, [] if memory.replaced else factors, is_new)
        found = values[:, codes.clip(0)]
        found[:, is_new] = 0 if self.unseen == "average" else np.nan
        found[:, is_missing] = np.nan
        return found


def _unseen(grouping: Grouping, factors: Sequence[Factor], rows: Any) -> UnseenLevelError:
    names = grouping.named(factors, rows)
    return UnseenLevelError(
        f"{grouping.label} has levels that the fit never saw: "
        f"{listing(map(repr, names)) or f'in {rows.sum():,} rows'}. To predict such rows, give "
        'unseen="average", for random effects of zero, or unseen="nan".'
    )


@immutable
class Addition(ABC):
    """A number for each row. It holds no rows, so it is cheap to send to a worker."""

    terms: Sequence[Effects]

    @abstractmethod
    def of_used(self, rows: UsedRows) -> Floats: ...

    @abstractmethod
    def of_new(self, rows: _NewRows) -> Floats:
        """NaN where a row has none."""

    @abstractmethod
    def added(self, values: Floats, block: Block) -> Block:
        """`values` are those of the block's rows."""

    def to_block(self, values: Floats, block: Block) -> Block:
        return self.added(values[block.places], block)


@immutable
class Shifts(Addition):
    """Zb, which makes predictions conditional on the random effects."""

    effects: Sequence[Floats]  # for each term, as (columns, levels)

    def of_used(self, rows: UsedRows) -> Floats:
        total: Any = 0
        for term, effects in zip(self.terms, self.effects, strict=True):
            codes = term.codes(rows)
            total += (term.user_columns(rows, len(codes)) * effects[:, codes]).sum(axis=0)
        return total

    def of_new(self, rows: _NewRows) -> Floats:
        total: Any = 0
        for term, effects in zip(self.terms, self.effects, strict=True):
            total += (rows.columns(term) * rows.effects(term.grouping, effects)).sum(axis=0)
        return total

    def added(self, values: Floats, block: Block) -> Block:
        return _ShiftedBlock(**fields_of(block), shift=values)


@immutable
class Spreads(Addition):
    """The variance that new groups would add to a row, as a loss of its weight."""

    roots: Sequence[Floats]  # of each term's covariance, over the residual variance

    def _variances(self, columns: Callable[[Effects], Floats]) -> Any:
        pairs = zip(self.terms, self.roots, strict=True)
        # Unlike its root, a covariance of zero passes on the NaN of a missing value.
        forms = ((z := columns(term)) * (root @ root.T @ z) for term, root in pairs)
        return sum(form.sum(axis=0) for form in forms)

    def of_used(self, rows: UsedRows) -> Floats:
        return self._variances(lambda term: term.user_columns(rows, len(rows.block.y)))

    def of_new(self, rows: _NewRows) -> Floats:
        return self._variances(rows.columns)

    def added(self, values: Floats, block: Block) -> Block:
        own = 1 if block.weights is None else 1 / block.weights
        return replace(block, weights=1 / (own + values))


@immutable
class _AddingSource(Source):
    data: ModelData
    addition: Addition

    def __post_init__(self) -> None:
        self.in_memory = self.data.source.in_memory

    @property
    def totals(self) -> Totals:
        return self.data.source.totals

    @property
    def sample(self) -> None:
        return None

    @cached
    def _held(self) -> MemorySource:
        blocks = self.data.source.map(lambda block: block)
        values = passes_over(self.data)(self.addition.of_used, add)
        return MemorySource([self.addition.to_block(values, block) for block in blocks])

    def reduce(self, function: Callable[[Block], Result], merge: Merge[Result] = add) -> Result:
        if self.in_memory:
            return self._held.reduce(function, merge)
        return passes_over(self.data)(partial(_of_batch, self.addition, function), merge)

    def map(self, function: Callable[[Block], Result]) -> list[Result]:
        return self._held.map(function)

    def absence(self) -> Any:
        return self.data.source.absence()


def _of_batch(addition: Addition, function: Callable[[Block], Result], rows: UsedRows) -> Result:
    return function(addition.added(addition.of_used(rows), rows.block))


@immutable
class GroupedData(ModelData):
    """Each of its blocks, old or new, has been through `addition`."""

    _: KW_ONLY
    addition: Addition

    @staticmethod
    def of(data: ModelData, addition: Addition) -> "GroupedData":
        grouped = GroupedData(**fields_of(data), addition=addition)
        return replace(grouped, source=_AddingSource(data, addition))

    def map_new(
        self, data: Data, function: Callable[[Block], Floats], unseen: Unseen = "error"
    ) -> tuple[Floats, pd.Index]:
        frame = self.new_frame(data, unseen)
        values = self.addition.of_new(_NewRows(self, data, frame.rows, frame.used, unseen))
        kept = np.nan_to_num(values if frame.used is None else values[frame.used])
        found, index = super().map_new(
            data, lambda block: function(self.addition.to_block(kept, block)), unseen
        )
        found[..., np.isnan(values)] = np.nan
        return found, index
