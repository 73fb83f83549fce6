"""Many refits, each of which may go wrong, and the account that is given of those that do."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from time import perf_counter
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from glmkit import errors
from glmkit.errors import DataError, GlmkitError, GlmkitWarning, collected_warnings, warn
from glmkit.progress import progress
from glmkit.sources.threads import in_parallel, single_threaded_blas

Item = TypeVar("Item")
Result = TypeVar("Result")

# Seconds. Quicker work is mostly Python calls, and threads would only contend for the interpreter.
_WORTH_THREADS = 0.005

_KINDS: dict[type[GlmkitWarning], str | None] = {
    errors.SeparationWarning: "separation",
    errors.ConvergenceWarning: "non-convergence",
    errors.BoundaryWarning: "boundary",
    # These are of the data, and the fit itself has given them.
    errors.NonIntegerWarning: None,
    errors.LookalikeWarning: None,
}
_CATEGORIES = {kind: category for category, kind in _KINDS.items()}


class Problem(NamedTuple):
    kind: str
    message: str


class Attempt(NamedTuple, Generic[Result]):
    result: Result | None  # None if it failed
    problems: list[Problem]


def attempt(work: Callable[[Item], Result], item: Item) -> Attempt[Result]:
    """The work's warnings, and any error that its rows can cause, become problems."""
    with collected_warnings() as heard, np.errstate(all="ignore"):
        try:
            result = work(item)
        except (GlmkitError, ValueError, ArithmeticError) as error:
            return Attempt(None, [Problem("failure", str(error))])
    kinds = ((_KINDS.get(category, "warning"), message) for message, category in heard)
    return Attempt(result, [Problem(kind, message) for kind, message in kinds if kind])


def each(
    work: Callable[[Item], Result], items: Iterable[Item], what: str, count: int
) -> Iterable[Result]:
    """In order, and with the same digits on any number of threads."""
    return progress(_results(work, iter(items)), what, count)


def _results(work: Callable[[Item], Result], items: Iterator[Item]) -> Iterator[Result]:
    """An iterator keeps few items under way, which matters since each holds a copy of the rows."""
    with single_threaded_blas():
        began, first = perf_counter(), work(next(items))
        mapped = in_parallel if perf_counter() - began > _WORTH_THREADS else map
        yield from chain([first], mapped(work, items))


def account(
    attempts: Sequence[Attempt[Any]], labels: Sequence[Any], unit: str
) -> tuple[pd.DataFrame, list[str]]:
    """A row for each problem and a note for each kind, which is also given as a warning."""
    if attempts and all(one.result is None for one in attempts):
        raise DataError(f"Every {unit} failed. The first said: {attempts[0].problems[-1].message}")
    pairs = zip(labels, attempts, strict=True)
    rows = [(label, *problem) for label, one in pairs for problem in one.problems]
    notes = []
    for kind in dict.fromkeys(row[1] for row in rows):
        messages = {label: message for label, other, message in rows if other == kind}
        note = f"{kind.capitalize()} in {len(messages):,} of the {len(attempts):,} {unit}s."
        if kind not in _CATEGORIES:
            note += f" The first: {next(iter(messages.values()))}"
        warn(f"{note} See .problems of the result.", _CATEGORIES.get(kind, GlmkitWarning))
        notes.append(note)
    return pd.DataFrame(rows, columns=[unit, *Problem._fields]), notes
