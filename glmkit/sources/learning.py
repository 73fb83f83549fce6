"""Passes that repeat until expressions have learned their statistics from all the batches."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple, TypeVar

from glmkit.errors import DataError
from glmkit.formula.evaluate import Scope
from glmkit.formula.frames import Data
from glmkit.formula.memory import BatchMemory, Partial, Unlearned, for_each
from glmkit.formula.syntax import Call, Node, names_in, walk
from glmkit.sources.batch_scope import BatchScope
from glmkit.sources.batches import Batches
from glmkit.sources.fingerprint import Fingerprint, check_unchanged, fingerprint
from glmkit.sources.source import Merge

Result = TypeVar("Result")


class LearningTask(NamedTuple):
    """The expressions to learn, and what they may use."""

    nodes: Sequence[Node]
    context: Mapping[str, Any]
    columns: Sequence[str]


class _Found(NamedTuple):
    fingerprint: Fingerprint
    pending: dict[str, Partial]
    is_waiting: bool = False  # for a statistic that takes another pass
    result: Any = None


def used_context(context: Mapping[str, Any], nodes: Sequence[Node], header: Data) -> dict[str, Any]:
    """The entries that the expressions use, with constants copied. No other goes to a worker."""
    called = {part.function for node in nodes for part in walk(node) if isinstance(part, Call)}
    named = {name for node in nodes for name in names_in(node) if name not in header}
    return {
        name: entry if callable(entry) else deepcopy(entry)
        for name, entry in context.items()
        if name in (called if callable(entry) else named)
    }


def learn(
    batches: Batches, task: LearningTask, function: Callable[[Scope], Result], merge: Merge[Result]
) -> tuple[Result | None, dict[str, Any], Fingerprint]:
    """The function merged over the batches that have rows, the statistics, and the fingerprint.

    It takes one pass, and one more for each level of nested statistics.
    """
    _check_names(task, Data(batches.header()))
    learned: dict[str, Any] = {}
    first = None
    while True:
        work = partial(_on_batch, task, batches.roundings, dict(learned), function)
        found = batches.reduce(task.columns, work, partial(_merge, merge))
        first = found.fingerprint if first is None else first
        check_unchanged(found.fingerprint, first)
        learned.update({key: statistic.result() for key, statistic in found.pending.items()})
        if not found.is_waiting:
            return found.result, learned, first


def _check_names(task: LearningTask, header: Data) -> None:
    """Fail before any pass, and with the whole header to suggest a name from."""
    for node in task.nodes:
        with suppress(Unlearned, DataError):
            Scope(header, BatchMemory({}), task.context).evaluate(node)


def _on_batch(
    task: LearningTask,
    roundings: Mapping[str, float],
    learned: dict[str, Any],
    function: Callable[[Scope], Any],
    data: Data,
) -> _Found:
    scope = BatchScope(data, learned, task.context, task.nodes)
    found = _Found(fingerprint(data, task.columns, roundings), scope.memory.pending)
    try:
        return found._replace(result=function(scope)) if data.rows else found
    except Unlearned:
        with suppress(Unlearned):
            for_each(scope.evaluate, task.nodes)
        return found._replace(is_waiting=True)


def _merge(merge: Callable[[Any, Any], Any], first: _Found, second: _Found) -> _Found:
    return _Found(
        first.fingerprint + second.fingerprint,
        merged_by_key(first.pending, second.pending),
        first.is_waiting or second.is_waiting,
        merged(first.result, second.result, merge),
    )


def merged(first: Any, second: Any, merge: Callable[[Any, Any], Any] | None = None) -> Any:
    """Two summaries as one, by their own `merge` unless one is given. None stands for no rows."""
    if first is None or second is None:
        return second if first is None else first
    return merge(first, second) if merge else first.merge(second)


def merged_by_key(first: Mapping[Any, Any], second: Mapping[Any, Any]) -> dict[Any, Any]:
    return {key: merged(first.get(key), second.get(key)) for key in {**first, **second}}
