"""A formula and a frame, turned into the design and the blocks that every model is fitted to."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse

from glmkit.arrays import Floats, Indices, Mask, greatest, least
from glmkit.errors import DataError, UnseenLevelError, listing
from glmkit.formula.design import Design
from glmkit.formula.diagnosis import warn_of_lookalikes
from glmkit.formula.evaluate import Scope
from glmkit.formula.frames import Data
from glmkit.formula.memory import LenientMemory, Levels, Memory
from glmkit.formula.syntax import Name, Node
from glmkit.formula.values import Factor, Level, Numeric, Value
from glmkit.immutable import cached, immutable
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import Matrix
from glmkit.sources import response
from glmkit.sources.batches import Batches
from glmkit.sources.borrowing import BorrowedSource, borrow, most_passes
from glmkit.sources.encoding import Encoder, OnDemandSource
from glmkit.sources.groups import group_codes
from glmkit.sources.isolation import isolate
from glmkit.sources.model_frame import ModelFrame, prediction_frame, training_frame
from glmkit.sources.recipe import Recipe
from glmkit.sources.source import AbsentSource, Block, MemorySource, Source, with_groups
from glmkit.sources.streaming import BatchSource
from glmkit.sources.strips import is_plain
from glmkit.sources.unseen import AveragingDesign, Unseen, settle_levels, warn_of_no_average

# The square of a column's size must be a float, with room for the weights and the rows.
_SIZES = (1e-100, 1e100)
_MEASURED_ROWS = 2000


@immutable
class ModelData:
    """The encoded training rows, and all that is needed to encode others alike."""

    recipe: Recipe
    design: Design
    layout: Layout
    source: Source
    learned: dict[str, Any]  # what the formula's functions learned from the training rows
    classes: tuple[Level, ...] | None  # the response's labels; a Block's y holds positions
    incomplete: int  # rows left out for a missing value
    data: Data | None = None  # the frame, if it is in memory
    # Its rows that the source holds, to index a column with: a mask, or their positions if they
    # repeat or are out of order. None if all.
    used: Mask | Indices | None = None
    length: int | None = None  # of the frame's columns

    @property
    def rows(self) -> int:
        return self.source.totals.rows

    @property
    def frame_rows(self) -> int:
        """The rows of the frame, used or not."""
        return self.rows if self.length is None else self.length

    @cached
    def mask(self) -> Mask | None:
        """Which of the frame's rows are used at all; None if all are."""
        if self.used is None or self.used.dtype == bool:
            return cast(Mask | None, self.used)
        return np.bincount(self.used, minlength=self.frame_rows) > 0

    @property
    def response_label(self) -> str:
        return self.recipe.terms.response_label

    @cached
    def index(self) -> pd.Index:
        """The labels of the rows used."""
        if not self.source.in_memory:
            raise self.source.absence()
        index = row_labels(self.data, self.frame_rows)
        return index if self.used is None else index[self.used]

    @property
    def table(self) -> Data:
        """The whole frame, for reading further columns or fitting again."""
        if self.data is None:
            raise self.source.absence()
        return self.data.fork()

    @property
    def origin(self) -> Data | Batches:
        """The data as `read` takes it, to fit another model to."""
        return self.source.batches if isinstance(self.source, BatchSource) else self.table

    def without_rows(self) -> "ModelData":
        """Only what is needed to encode new rows."""
        recipe = self.recipe
        # An array's values are training rows; that there was one still matters.
        emptied: dict[str, Any] = {
            name: Numeric(np.empty(0))
            for name in ("weights", "offset", "subset")
            if isinstance(getattr(recipe, name), Numeric)
        }
        source = AbsentSource(self.source.totals)
        recipe = replace(recipe, **emptied)
        return replace(self, recipe=recipe, source=source, data=None, used=None, length=None)

    def mixed(self, change: sparse.csc_array) -> "ModelData":
        """With other columns, each a mixture of the design's. No row is read again."""
        return replace(self, layout=self.layout.mixed(change))

    def frame(self) -> pd.DataFrame:
        """A copy of the data's used rows."""
        frame = self.table.to_pandas()
        if len(frame) != self.frame_rows:
            return pd.DataFrame(index=self.index)  # the formula cut its variables, as in y[-1]
        return frame if self.used is None else frame.iloc[self.used]

    def groups(self, column: Node | Value) -> Factor:
        """An expression, or a value for each of the frame's rows, as a factor over those used."""
        scope = Scope(self.table, Memory(), self.recipe.context)
        if self.used is None or self.mask is None or self.used is self.mask:
            return group_codes(scope, column, self.mask, self.rows)
        distinct = np.flatnonzero(self.mask)
        factor = group_codes(scope, column, self.mask, len(distinct))
        return factor.holding(factor.codes[np.searchsorted(distinct, self.used)])

    def grouped(self, columns: Sequence[Node | Value]) -> tuple[Source, list[int]]:
        """The source with each column's codes in its blocks' `groups`, and a bound on the codes."""
        if isinstance(self.source, BatchSource):
            nodes = [column for column in columns if isinstance(column, Node)]
            if len(nodes) < len(columns):
                raise DataError("With data read in batches, a cluster must name a column.")
            return self.source.grouped(nodes)
        factors = list(map(self.groups, columns))
        source = with_groups(self.source, [factor.codes for factor in factors])
        return source, [len(factor.levels) for factor in factors]

    def scope(self, data: Data) -> Scope:
        """Evaluates expressions on other data with what was learned from the training rows."""
        return Scope(data, Memory(self.learned), self.recipe.context)

    def new_frame(self, data: Data, unseen: Unseen) -> ModelFrame:
        """New rows' variables, with each factor on the fit's levels."""
        memory = Memory(self.learned) if unseen == "error" else LenientMemory(self.learned)
        try:
            frame = prediction_frame(self.recipe, Scope(data, memory, self.recipe.context))
            settle_levels(frame, self.design, unseen)
        except UnseenLevelError as error:
            raise UnseenLevelError(
                f'{error} To predict such rows, give unseen="average" or unseen="nan".'
            ) from None
        return frame

    def map_new(
        self, data: Data, function: Callable[[Block], Floats], unseen: Unseen = "error"
    ) -> tuple[Floats, pd.Index]:
        """A function of new rows, along the last axis with NaN for incomplete rows; and labels.

        The blocks have no response. With `unseen="average"`, a row that has an unseen level is the
        mean of the rows with each known one. A model that is not linear in its columns must then
        go through `mean_over_levels`.
        """
        frame, design = self.new_frame(data, unseen), self.design
        if frame.averaged:
            design = AveragingDesign.over(design, self.layout, frame.averaged.values())
        encoder = Encoder(design, self.layout, frame, (None, frame.weights, frame.offset))
        values = np.concatenate(encoder.map(function), axis=-1)
        if frame.used is not None:
            complete, values = values, np.full((*values.shape[:-1], frame.rows), np.nan)
            values[..., frame.used] = complete
        if unseen == "average" and frame.unseen:
            warn_of_no_average(frame, values)
        return values, row_labels(data, frame.rows)


def row_labels(data: Data | None, rows: int) -> pd.Index:
    index = None if data is None else data.index
    return index if index is not None and len(index) == rows else pd.RangeIndex(rows)


def prepare(recipe: Recipe, data: Data, passes: int | None = None) -> ModelData:
    """Encode a frame that is in memory. A model that expects few `passes` may need no copy."""
    response.check_sides(recipe)
    memory = Memory()
    scope = Scope(data, memory, recipe.context)
    columns = borrow(recipe, data) if passes else {}
    frame = training_frame(recipe, scope, {Name(n): c.squares for n, c in columns.items()})
    response.settle_response(recipe, frame, data)
    check_some_rows(frame.count, frame.rows, frame.gaps)
    levels = {at: tuple(found.result()) for at, found in used_levels(frame).items()}
    design, classes = learn_design(recipe, frame, levels, frame.count)
    layout = design.layout()
    vectors = response.coded_response(recipe, frame, classes)
    encoder = Encoder(design, layout, frame, vectors)
    if is_long := len(encoder.runs) > 1:
        encoder.join_strips()
        encoder.layout = _measured_in_part(design, encoder, frame)
    can_borrow = is_long and columns and columns.keys() == scope.columns.keys()
    if can_borrow and passes and passes <= most_passes(encoder, columns):
        source: Source = BorrowedSource(encoder, recipe, columns)
        data.detach(columns)
    else:
        source = _copied(design, encoder)
        # Columns can be read back from blocks that hold each row once, in the frame's order.
        is_readable = isinstance(source, MemorySource) and frame.picks is None
        isolate(scope, design, encoder.layout, source if is_readable else None, frame.used)
    if recipe.context or scope.borrowed:
        constants = {name: v if callable(v) else deepcopy(v) for name, v in scope.borrowed.items()}
        recipe = replace(recipe, context={**recipe.context, **constants})
    rows = frame.incomplete, data, frame.used if frame.picks is None else frame.places, frame.rows
    return ModelData(recipe, design, encoder.layout, source, memory.learned, classes, *rows)


RESPONSE = -1  # its place beside the positions of the predictors


def used_levels(frame: ModelFrame) -> dict[int, Levels]:
    """The levels that each factor, and the response if it is one, has in the used rows."""
    values = {RESPONSE: frame.response, **frame.predictors}
    return {at: Levels.of(v, frame.used) for at, v in values.items() if isinstance(v, Factor)}


def learn_design(
    recipe: Recipe, frame: ModelFrame, levels: Mapping[int, tuple[Level, ...]], rows: int
) -> tuple[Design, tuple[Level, ...] | None]:
    """The design and the response's classes, from a frame and the levels used in all the data."""
    if RESPONSE in levels:
        response.check_classes(recipe, levels[RESPONSE])
    factors = {}
    for at, used in levels.items():
        if isinstance(factor := frame.predictors.get(at), Factor):
            # R keeps both levels of a logical, even if one never occurs.
            is_whole = factor.levels == used or _is_logical(factor)
            factors[at] = factor if is_whole else replace(factor, levels=used)
    values = frame.predictors | factors
    design = Design.learn(
        recipe.terms, values, recipe.contrasts, rows, recipe.every_level, recipe.wide
    )
    for at, factor in factors.items():
        if factor.from_text:
            warn_of_lookalikes(factor, recipe.terms.labels[at])
    return design, levels.get(RESPONSE)


def _is_logical(factor: Factor) -> bool:
    return len(factor.levels) == 2 and factor.levels[0] is False


def measured(design: Design, layout: Layout, sample: Matrix) -> Layout:
    """The layout with the columns' centres and sizes, from some rows that are not yet centred."""
    layout = layout.measured(sample, (part.span[1:] for part in design.sections if part.intercept))
    check_sizes(design, layout)
    return layout


def _measured_in_part(design: Design, encoder: Encoder, frame: ModelFrame) -> Layout:
    """From evenly spaced rows, and the extremes of any variable that they may understate.

    A fit would not see that a wild value, such as a code for "unknown", has yet to settle.
    """
    rows = np.arange(0, frame.count, frame.count // _MEASURED_ROWS + 1)
    layout = measured(design, encoder.layout, encoder.picked(rows).x)
    bounds = frame.rows * layout.magnitudes**2
    spans = {term.pieces[0].position: term.span for term in design.columns if is_plain(term)}
    doubtful: list[Floats] = []
    for at, value in frame.predictors.items():
        if isinstance(value, Numeric):
            bound = bounds[span.start : span.stop] if (span := spans.get(at)) else 0.0
            is_within = np.atleast_1d(frame.squares[at] <= bound).tolist()
            if not all(is_within):
                columns = zip(np.atleast_2d(value.data.T), is_within, strict=True)
                doubtful += [column for column, within in columns if not within]
    if not doubtful:
        return layout
    rows = np.union1d(rows, encoder.extremes(doubtful))
    return measured(design, encoder.layout, encoder.picked(rows).x)


def check_sizes(design: Design, layout: Layout) -> None:
    """Refuse a column whose squares would overflow or vanish."""
    if not (_SIZES[0] < least(layout.magnitudes) and greatest(layout.magnitudes) < _SIZES[1]):
        column = int(np.abs(np.log(layout.magnitudes)).argmax())
        raise DataError(
            f"{design.names[column]} has values of about {layout.magnitudes[column]:.0e}, outside "
            f"the {_SIZES[0]:.0e} to {_SIZES[1]:.0e} that can be fitted. Change its unit."
        )


def _copied(design: Design, encoder: Encoder) -> Source:
    """Rows that share no memory with the caller's. One block is centred once it is encoded."""
    if len(encoder.runs) == 1:
        blocks = encoder.blocks()
        encoder.layout = measured(design, encoder.layout, blocks[0].x)
        encoder.layout.subtract_centre(blocks[0].x)
        return MemorySource(blocks)
    if design.on_demand:
        encoder.isolate()
        return OnDemandSource(encoder)
    return MemorySource(encoder.blocks())


def check_some_rows(used: int, rows: int, gaps: Mapping[str, int]) -> None:
    """Refuse data with nothing left to fit, and say what took the rows."""
    if used:
        return
    if not rows:
        raise DataError("The data has no rows.")
    worst = sorted(gaps.items(), key=lambda gap: -gap[1])
    cause = listing(f"{label} is missing in {count:,}" for label, count in worst)
    raise DataError(
        f"None of the {rows:,} rows can be used: "
        f"{cause or 'the subset, zero weights or zero trials leave them all out'}."
    )
