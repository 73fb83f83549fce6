"""The rows that a fit keeps: as blocks for the toolbox, and as whole columns to project."""

from collections.abc import Iterable
from dataclasses import fields, replace
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np

from glmkit.arrays import Floats, Indices, Mask
from glmkit.errors import DataError, LimitError
from glmkit.formula.design import Design
from glmkit.formula.functions.arguments import MAX_CELLS
from glmkit.formula.panel_terms import PanelTerms
from glmkit.immutable import cached, immutable
from glmkit.linalg.absorption import Absorption, Projection
from glmkit.models.panels.groups import Groups, absorbed_on
from glmkit.sources.model_data import ModelData
from glmkit.sources.resampled import encoded_rows
from glmkit.sources.source import Block, MemorySource
from glmkit.sources.threads import in_parallel

T = TypeVar("T")


class Omissions(NamedTuple):
    """Counts of the complete rows that were left out, since they say nothing of the slopes."""

    singletons: int = 0
    constant: int = 0  # in groups whose responses are all zero, or all one
    separated: int = 0


@immutable
class _InstrumentedDesign(Design):
    @cached
    def names(self) -> list[str]:
        """As in fixest, an endogenous column's begins with `fit_`."""
        pairs = zip(super().names, endogenous_columns(self), strict=True)
        return ["fit_" * bool(is_endogenous) + name for name, is_endogenous in pairs]


def endogenous_columns(design: Design) -> Mask:
    terms, found = design.terms, np.ones(design.size, dtype=bool)
    assert isinstance(terms, PanelTerms)
    found[design.columns_of(terms.by_key.keys() - terms.endogenous)] = False
    return found


def recast(kind: type[T], parts: Any, **changes: Any) -> T:
    """The fields of a dataclass, in one that extends it."""
    return kind(**{each.name: getattr(parts, each.name) for each in fields(parts)} | changes)


def with_fixest_names(data: ModelData) -> ModelData:
    return replace(data, design=recast(_InstrumentedDesign, data.design))


def kept_rows(data: ModelData, rows: Indices) -> ModelData:
    """Some of the rows used, with the call and the count of incomplete rows as they were."""
    if len(rows) == data.rows:
        return data
    return replace(encoded_rows(data, rows), recipe=data.recipe, incomplete=data.incomplete)


def with_vectors(data: ModelData, **vectors: Floats | None) -> ModelData:
    """With other responses or offsets."""

    def changed(block: Block) -> Block:
        own: Any = {name: v if v is None else v[block.places] for name, v in vectors.items()}
        return replace(block, **own)

    return replace(data, source=MemorySource(data.source.map(changed)))


def vector_of(data: ModelData, name: str) -> Any:
    """The blocks' "y", "weights" or "offset" as one; None if they have none."""
    pieces = data.source.responses.map(attrgetter(name))
    return None if pieces[0] is None else np.concatenate(pieces)


def columns_of(data: ModelData, with_response: bool = False) -> Floats:
    """The layout's centred columns as (columns, rows), and last any response less its offset."""
    layout, size = data.layout, data.design.size
    if size * data.rows > MAX_CELLS:
        widest = max(data.design.columns, key=lambda term: len(term.span))
        raise LimitError(
            f"{size:,} columns in {data.rows:,} rows are more than the limit of {MAX_CELLS:,} "
            f"cells. Absorb {widest.label}, by writing it after the |."
        )
    columns = np.empty((size + with_response, data.rows))
    units = None if layout.is_plain else layout.expand(np.eye(size))

    def fill(block: Block) -> None:
        rows = block.places
        columns[:size, rows] = block.x.dense if units is None else block.x.times(units)
        if with_response:
            columns[size, rows] = block.y if block.offset is None else block.y - block.offset

    data.source.map(fill)
    return columns


@immutable
class Panel:
    """Encoded rows with their absorbed factors."""

    data: ModelData
    groupings: list[Groups]
    absorption: Absorption | None
    places: Indices | None = None  # among the complete rows, if some were left out
    omissions: Omissions = Omissions()

    @staticmethod
    def of(data: ModelData) -> "Panel":
        terms = data.recipe.terms
        assert isinstance(terms, PanelTerms)
        groupings, factors = absorbed_on(data.scope(data.table), terms.absorbed, data.used)
        return Panel(data, groupings, Absorption.of(factors, in_parallel) if factors else None)

    def without(self, **dropped: Mask) -> "Panel":
        """Less the rows that are marked, under their reasons. Levels with none left go too."""
        counts = {reason: int(np.count_nonzero(rows)) for reason, rows in dropped.items()}
        if not any(counts.values()):
            return self
        totals = Omissions(*map(sum, zip(self.omissions, Omissions(**counts), strict=True)))
        if not len(rows := np.flatnonzero(~_any(dropped.values()))):
            raise DataError(
                f"No row is left to fit: {totals.singletons:,} are alone in a level of an absorbed "
                f"factor, and {totals.constant + totals.separated:,} more are fitted exactly. "
                "Absorb fewer or coarser factors."
            )
        places = rows if self.places is None else self.places[rows]
        return replace(Panel.of(kept_rows(self.data, rows)), places=places, omissions=totals)

    def projection(self, weights: Floats | None) -> Projection | None:
        """It is as large as several columns, so it is made anew and the fit holds no part of it."""
        if not self.absorption:
            return None
        return Projection(Absorption.of(self.absorption.factors, in_parallel), weights)

    def beside(self, data: ModelData) -> ModelData:
        """Other columns for the same complete rows, cut to those that are kept."""
        return data if self.places is None else kept_rows(data, self.places)


def _any(masks: Iterable[Mask]) -> Mask:
    return np.logical_or.reduce(list(masks))
