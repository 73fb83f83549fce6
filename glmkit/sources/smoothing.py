"""Learning a formula's smooths from the rows that count, in memory or in batches."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from glmkit.arrays import Floats
from glmkit.errors import InputTypeError, OptionError, suggestion
from glmkit.formula.deparse import deparse
from glmkit.formula.evaluate import Scope
from glmkit.formula.frames import Data
from glmkit.formula.functions.arguments import Site
from glmkit.formula.memory import Memory
from glmkit.formula.smooths.calls import Plan, plan_of
from glmkit.formula.smooths.drafts import Draft, Seen
from glmkit.formula.smooths.terms import smooth_calls, with_smooth_terms
from glmkit.formula.terms import Terms
from glmkit.formula.values import Value, array_of
from glmkit.sources import response
from glmkit.sources.batches import Batches
from glmkit.sources.learning import LearningTask, learn, merged, used_context
from glmkit.sources.model_data import check_some_rows
from glmkit.sources.model_frame import ModelFrame, training_frame
from glmkit.sources.recipe import Recipe
from glmkit.sources.source import BLOCK_ROWS
from glmkit.sources.survey import columns_read, prepare_batches
from glmkit.sources.threads import blas_for, in_parallel

# For each smooth, a function from its variables in some rows to a summary that merges.
Summarisers = Sequence[Callable[[Sequence[Value]], Any]]


def learn_smooths(recipe: Recipe, table: Data, batches: Batches | None, knots: Any) -> Recipe:
    """With terms in which each smooth has learned its basis, in one or two passes."""
    scope = Scope(table, Memory(), recipe.context)
    plans = [plan_of(Site(node, scope)) for node in smooth_calls(recipe.terms)]
    knots, terms = _checked(knots, plans), with_smooth_terms(recipe.terms, plans)
    # An option such as k may be a constant that came with the data, which a fold would lack.
    constants = {name: v for name, v in scope.borrowed.items() if name in table}
    recipe = replace(recipe, terms=terms, context={**recipe.context, **constants})
    if not plans:
        return recipe
    response.check_sides(recipe)
    _keep_freed_memory()
    if batches:
        look = partial(_over_batches, recipe, batches, table)
    else:
        frame = _frame(recipe, scope)
        check_some_rows(frame.count, frame.rows, frame.gaps)
        look = partial(_summaries, terms, frame)
    seen = look([partial(Seen.of, plan, knots) for plan in plans])
    with blas_for(0 if batches else frame.count, len(plans)):
        drafts = [Draft.of(plan, found, knots) for plan, found in zip(plans, seen, strict=True)]
        sums = [None] * len(drafts)
        if any(draft.needs_rows for draft in drafts):
            sums = look([draft.sums for draft in drafts])
        smoothers = list(map(Draft.smoother, drafts, sums))
    ordinary, smooth = terms.terms[: -len(plans)], terms.terms[-len(plans) :]
    learned = (replace(term, smoother=s) for term, s in zip(smooth, smoothers, strict=True))
    return replace(recipe, terms=replace(terms, terms=(*ordinary, *learned)))


def _keep_freed_memory() -> None:
    """Spare the passes, which build and drop a basis for each block, from faulting it in each time.

    glibc hands memory back once it holds twice the largest array yet freed, of those under 32 MiB.
    This one is never touched, so it costs nothing.
    """
    np.empty(32_000_000, dtype=np.uint8)


def _checked(knots: Any, plans: Sequence[Plan]) -> dict[str, Floats]:
    if knots is None:
        return {}
    if not isinstance(knots, Mapping):
        raise InputTypeError('knots must be a dict by variable, such as {"hour": [0, 24]}.')
    known = [deparse(node) for plan in plans if plan.margins for node in plan.call.variables]
    for name, values in knots.items():
        if name not in known:
            hint = suggestion(str(name), known)
            raise OptionError(f"knots names {name!r}, which no spline has as a variable.{hint}")
        array = np.asarray(values)
        if array.ndim != 1 or array.dtype.kind not in "iuf" or not np.isfinite(array).all():
            raise OptionError(f"The knots of {name} must be a list of finite numbers.")
    return {name: np.array(values, dtype=float) for name, values in knots.items()}


def _frame(recipe: Recipe, scope: Scope) -> ModelFrame:
    frame = training_frame(recipe, scope)
    if frame.count:
        response.settle_response(recipe, frame, scope.data)
    return frame


def _summaries(terms: Terms, frame: ModelFrame, summarisers: Summarisers) -> list[Any]:
    places = frame.places

    def summary(at: int) -> Any:
        values = [frame.predictors[position] for position in terms.terms[at].variables]
        if places is not None:
            values = [value.holding(array_of(value)[places]) for value in values]
        return summarisers[at](values)

    # The smooths are the last terms.
    smooths = range(-len(summarisers), 0)
    return list((in_parallel if frame.count > BLOCK_ROWS else map)(summary, smooths))


def _over_batches(
    recipe: Recipe, batches: Batches, header: Data, summarisers: Summarisers
) -> list[Any]:
    context = used_context(recipe.context, recipe.expressions, header)
    task = LearningTask(recipe.expressions, context, columns_read(recipe.expressions, header))
    work = partial(_of_batch, replace(recipe, context=context), summarisers)
    found = learn(batches, task, work, _merge)[0]
    if found is None:
        prepare_batches(recipe, batches, header)  # It says what took the rows.
    assert found
    return found


def _of_batch(recipe: Recipe, summarisers: Summarisers, scope: Scope) -> Any:
    frame = _frame(recipe, scope)
    return _summaries(recipe.terms, frame, summarisers) if frame.count else None


def _merge(first: list[Any], second: list[Any]) -> list[Any]:
    return list(map(merged, first, second))
