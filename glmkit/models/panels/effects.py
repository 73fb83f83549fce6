"""The absorbed effects themselves, and their part in predictions for new rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.errors import GlmkitWarning, warn
from glmkit.formula.frames import Data
from glmkit.formula.panel_terms import PanelTerms, combined_groups
from glmkit.formula.syntax import Node
from glmkit.formula.values import Factor, Value
from glmkit.formula.variables import UNSEEN
from glmkit.immutable import cached, immutable
from glmkit.linalg.absorption import Absorbed, identified, sum_of_effects
from glmkit.linalg.layout import Layout
from glmkit.models.panels.groups import Groups, clusters_of
from glmkit.models.panels.rows import Panel, recast, vector_of
from glmkit.results.coefficients import Coefficients
from glmkit.sources.model_data import ModelData
from glmkit.sources.model_frame import ModelFrame
from glmkit.sources.recipe import Recipe
from glmkit.sources.source import Block, ChangedSource, Source, Totals
from glmkit.sources.unseen import Unseen

if TYPE_CHECKING:
    from glmkit.models.panels.estimate import PanelEstimate

Values = list[Floats]  # for each grouping, as (its intercept and slopes, levels)

_ROUNDING = 1e-6  # of a relation among the columns, as a share of its terms


class Relation(NamedTuple):
    """A generic mix of the aliased columns, and the effects that equal it in the training rows."""

    mix: Floats
    values: Values


class Effects(NamedTuple):
    groupings: list[Groups]
    values: Values
    null_vectors: list[Values]  # generic changes to them that move no training row
    relation: Relation | None

    def series(self) -> dict[str, pd.Series]:
        return {
            label: grouping.labelled(row, label)
            for grouping, values in zip(self.groupings, self.values, strict=True)
            for label, row in zip(grouping.term.labels, values, strict=True)
        }


def solved_effects(panel: Panel, eta: Floats, slopes: Coefficients) -> Effects:
    # The sums lie among the effects exactly, so no weights are needed to find those.
    if not (panel.absorption and (projection := panel.projection(None))):
        return Effects([], [], [], None)
    relation, sums = None, panel.data.source.gather(partial(_beyond_columns, eta, slopes))
    offset = vector_of(panel.data, "offset")
    sums = sums if offset is None else sums - offset
    if slopes.aliasing:
        mix = slopes.aliasing.generic_direction(slopes.magnitudes)
        moved = panel.data.source.gather(partial(_moved, slopes.layout, mix))[0]
        relation = Relation(mix, projection.effects(moved))
    return Effects(
        panel.groupings, projection.effects(sums), panel.absorption.null_vectors, relation
    )


def _beyond_columns(eta: Floats, slopes: Coefficients, block: Block) -> Floats:
    """The offset and the effects."""
    stored = slopes.layout.expand(slopes.centred)
    return eta[block.places] - block.x.times(stored)


def _with_effects(eta: Floats, slopes: Coefficients, block: Block) -> Block:
    return replace(block, offset=_beyond_columns(eta, slopes, block))


class _Shifted(ChangedSource):
    """Its totals are of the new offsets."""

    @cached
    def totals(self) -> Totals:
        return self.reduce(Totals.of_block, Totals.merge)


def source_beside(found: "PanelEstimate", slopes: Coefficients) -> Source:
    """The rows, with offsets that hold all of the linear predictor that these slopes do not."""
    return _Shifted(found.data.source, partial(_with_effects, found.solution.eta, slopes))


def _moved(layout: Layout, mix: Floats, block: Block) -> Floats:
    """A mix of the columns, and the size of its terms."""
    stored = layout.expand(mix)
    return np.array([block.x.times(stored), block.x.absolute().times(np.abs(stored))])


@immutable
class _Recipe(Recipe):
    @cached
    def inputs(self) -> list[Node]:
        assert isinstance(self.terms, PanelTerms)
        return super().inputs + self.terms.absorbed_variables


@immutable
class PanelData(ModelData):
    """Each row's sum of effects is in its block's offset, whether the row is new or not."""

    found: "PanelEstimate | None" = None
    known: Effects | None = None  # in place of that, where there are no rows

    @staticmethod
    def of(found: "PanelEstimate") -> ModelData:
        data = found.data
        if not found.groupings:
            return recast(PanelData, data, found=found)
        if data.source.in_memory:
            data = replace(data, source=source_beside(found, found.slopes))
        return recast(PanelData, data, recipe=recast(_Recipe, data.recipe), found=found)

    @property
    def effects(self) -> Effects:
        if self.known:
            return self.known
        assert self.found
        return self.found.effects

    def without_rows(self) -> ModelData:
        return recast(PanelData, super().without_rows(), found=None, known=self.effects)

    def groups(self, column: Node | Value) -> Factor:
        if isinstance(column, Node) and len(combined_groups(column)) > 1:
            codes, count = clusters_of(self, column)
            return Factor(codes, tuple(range(count)))
        return super().groups(column)

    def new_frame(self, data: Data, unseen: Unseen) -> ModelFrame:
        frame, effects = super().new_frame(data, unseen), self.effects
        if not effects.groupings:
            return frame
        complete = np.ones(frame.rows, dtype=bool) if frame.used is None else frame.used
        scope = self.scope(data)
        factors = [g.on(scope, complete if unseen == "error" else None) for g in effects.groupings]
        values, null_vectors = effects.values, effects.null_vectors
        if unseen == "average":
            factors = list(map(_with_average, factors))
            values, *null_vectors = map(_with_means, [values, *null_vectors])
        sums = sum_of_effects(factors, values)
        is_open = complete & np.isfinite(sums) & ~identified(factors, null_vectors)
        if count := np.count_nonzero(is_open):
            warn(
                f"The prediction is NaN for {count:,} of the rows, because the training rows do "
                "not determine their sum of effects: nothing links their levels.",
                GlmkitWarning,
            )
        used = complete & np.isfinite(sums) & ~is_open
        offset = sums if frame.offset is None else sums + frame.offset
        return replace(frame, offset=offset, used=None if used.all() else used)

    def map_new(
        self, data: Data, function: Callable[[Block], Floats], unseen: Unseen = "error"
    ) -> tuple[Floats, pd.Index]:
        """NaN too where a row breaks the relation that an aliased column had to the effects."""
        values, index = super().map_new(data, function, unseen)
        if relation := self.effects.relation:
            moved = partial(_moved, self.layout, relation.mix)
            parts = self.recipe, self.design, self.layout, self.source, self.learned
            plain = ModelData(*parts, classes=None, incomplete=0)
            mixes, sizes = plain.map_new(data, moved, unseen)[0]
            factors = [g.on(self.scope(data), None) for g in self.effects.groupings]
            is_new = np.any([factor.codes == UNSEEN for factor in factors], axis=0)
            sums = sum_of_effects(list(map(_with_average, factors)), _with_means(relation.values))
            is_broken = np.abs(mixes - sums) > _ROUNDING * (1 + sizes)
            values[..., is_broken] = np.nan
            if unseen == "average" and (count := np.count_nonzero(is_broken & is_new)):
                warn(
                    f"The prediction is NaN for {count:,} of the rows with an unseen level. Their "
                    "average depends on a coefficient that was removed for collinearity: take "
                    "that variable out of the formula.",
                    GlmkitWarning,
                )
        return values, index


def _with_average(factor: Absorbed) -> Absorbed:
    """Unseen levels become one more, which is for the means of `_with_means`."""
    codes = np.where(factor.codes == UNSEEN, factor.count, factor.codes)
    return factor._replace(codes=codes, count=factor.count + 1)


def _with_means(values: Sequence[Floats]) -> Values:
    return [np.column_stack([each, each.mean(axis=1)]) for each in values]
