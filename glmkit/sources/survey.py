"""The first passes over batches, which learn from all the rows what the design needs."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from glmkit.errors import DataError
from glmkit.formula.design import MAX_COLUMNS, too_many_levels
from glmkit.formula.evaluate import Scope
from glmkit.formula.frames import Data
from glmkit.formula.memory import Levels
from glmkit.formula.syntax import names_in
from glmkit.formula.terms import Terms
from glmkit.formula.values import Factor, Level, Numeric, Value
from glmkit.sources import response
from glmkit.sources.batches import Batches
from glmkit.sources.learning import LearningTask, learn, merged, merged_by_key, used_context
from glmkit.sources.model_data import (
    RESPONSE,
    ModelData,
    check_some_rows,
    learn_design,
    measured,
    used_levels,
)
from glmkit.sources.model_frame import ModelFrame, training_frame
from glmkit.sources.recipe import Recipe
from glmkit.sources.sampling import Sample
from glmkit.sources.source import Block, MemorySource, Totals
from glmkit.sources.streaming import BatchSource, Reader

_STAND_IN_ROWS = 64


@dataclass(eq=False)
class _Survey:
    """What some batches hold. But for the sample, its size does not depend on their rows."""

    counts: Counter[str] = field(default_factory=Counter)  # rows, used and incomplete
    gaps: Counter[str] = field(default_factory=Counter)
    levels: dict[int, Levels] = field(default_factory=dict)
    outlines: dict[int, Value] = field(default_factory=dict)  # numbers: their least and greatest
    totals: Totals | None = None
    sample: Sample | None = None


def _outline(value: Value, frame: ModelFrame) -> Value:
    if isinstance(value, Factor):
        return replace(value, codes=np.empty(0, dtype=np.intp))
    data = value.data if frame.used is None else value.data[frame.used]
    return replace(value, data=np.array([data.min(axis=0), data.max(axis=0)]), exact=None)


def _survey_batch(recipe: Recipe, columns: list[str], local: bool, scope: Scope) -> _Survey:
    survey, frame, data = _Survey(), training_frame(recipe, scope), scope.data
    if frame.count:
        response.settle_response(recipe, frame, data)
    survey.counts.update(rows=frame.rows, used=frame.count, incomplete=frame.incomplete)
    survey.gaps.update(frame.gaps)
    # A batch that has no used row still declares levels, and so bears on their order.
    survey.levels = used_levels(frame)
    if not frame.count:
        return survey
    values = {RESPONSE: frame.response, **frame.predictors}
    survey.outlines = {at: _outline(v, frame) for at, v in values.items() if v is not None}
    if not isinstance(frame.response, Factor):
        y, weights, offset, *_ = response.coded_response(recipe, frame, None)
        rows = slice(None) if frame.used is None else frame.used
        survey.totals = Totals.of(
            y[rows], *(v if v is None else v[..., rows] for v in (weights, offset))
        )
    if local:
        survey.sample = Sample.of(data, columns)
    return survey


def _label(recipe: Recipe, at: int) -> str:
    return recipe.terms.response_label if at == RESPONSE else recipe.terms.labels[at]


def _merge(recipe: Recipe, first: _Survey, second: _Survey) -> _Survey:
    both = _Survey(
        first.counts + second.counts,
        first.gaps + second.gaps,
        merged_by_key(first.levels, second.levels),
        {**second.outlines, **first.outlines},
        merged(first.totals, second.totals),
        merged(first.sample, second.sample),
    )
    for at in first.outlines.keys() & second.outlines.keys():
        label = _label(recipe, at)
        one, other = first.outlines[at], second.outlines[at]
        if isinstance(one, Numeric) and isinstance(other, Numeric):
            ends = np.concatenate([one.data, other.data])
            both.outlines[at] = replace(one, data=np.array([ends.min(axis=0), ends.max(axis=0)]))
        elif isinstance(one, Numeric) or isinstance(other, Numeric):
            raise DataError(f"{label} holds numbers in some batches, and not in others.")
        elif (count := len(both.levels[at].seen)) > MAX_COLUMNS and not recipe.wide:
            raise too_many_levels(label, count, both.counts["used"])
    return both


def _stand_in(terms: Terms, survey: _Survey, levels: Mapping[int, tuple[Level, ...]]) -> ModelFrame:
    """Made-up rows that span each variable's range, from which to measure the columns."""
    generator = np.random.default_rng(0)
    draw, smoothed = generator.integers, {t.variables[0] for t in terms.terms if t.smoother}
    predictors: dict[int, Value] = {}
    for at, outline in survey.outlines.items():
        if isinstance(outline, Numeric) and at in smoothed:
            # A spline's columns may be small at both ends.
            spaced = np.linspace(outline.data[0], outline.data[1], _STAND_IN_ROWS)
            predictors[at] = replace(outline, data=generator.permuted(spaced, axis=0))
        elif isinstance(outline, Numeric):
            predictors[at] = replace(outline, data=outline.data[draw(2, size=_STAND_IN_ROWS)])
        else:
            known = outline.levels if outline.levels[0] is False else levels[at]
            predictors[at] = replace(
                outline, codes=draw(len(known), size=_STAND_IN_ROWS), levels=known
            )
    predictors.pop(RESPONSE, None)
    return ModelFrame(_STAND_IN_ROWS, predictors, None, None)


def columns_read(nodes: list[Any], header: Data) -> list[str]:
    """The columns that the expressions name; or any one, to count the rows by."""
    names = dict.fromkeys(name for node in nodes for name in names_in(node) if name in header)
    return list(names) or header.names[:1]


def prepare_batches(recipe: Recipe, batches: Batches, header: Data) -> ModelData:
    """Learn the design in one pass, and one more for each level of nested statistics."""
    response.check_sides(recipe)
    columns = columns_read(recipe.expressions, header)
    context = used_context(recipe.context, recipe.expressions, header)
    task = LearningTask(recipe.expressions, context, columns)
    light = replace(recipe, context=context)
    recipe = replace(recipe, context={**recipe.context, **context})
    work = partial(_survey_batch, light, columns, batches.is_local)
    found, learned, fingerprint = learn(batches, task, work, partial(_merge, light))
    survey = found or _Survey()
    rows = survey.counts["used"]
    check_some_rows(rows, survey.counts["rows"], survey.gaps)
    levels = {
        at: tuple(found.result(_label(recipe, at)))
        for at, found in survey.levels.items()
        if isinstance(survey.outlines[at], Factor)
    }
    stand_in = _stand_in(recipe.terms, survey, levels)
    design, classes = learn_design(recipe, stand_in, levels, rows)
    space = np.empty((design.floats_per_row, stand_in.rows))
    x = design.encode(design.conform(stand_in.predictors, None), slice(None), space)
    layout = measured(design, design.layout(), x)
    reader = Reader(light, learned, design, layout, classes, tuple(columns), batches.roundings)
    blocks = reader.map(lambda block: block, survey.sample.data()) if survey.sample else []
    sample = MemorySource.of(Block.concatenate(blocks)) if blocks else None
    source = BatchSource(batches, reader, recipe.context, fingerprint, survey.totals, sample)
    return ModelData(recipe, design, layout, source, learned, classes, survey.counts["incomplete"])
