"""What a formula takes from the code that called it: variables, and the frames in `d$x`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from glmkit.errors import FormulaError, GlmkitError, InputTypeError
from glmkit.formula.callers import visible_variables
from glmkit.formula.deparse import deparse
from glmkit.formula.frames import Data
from glmkit.formula.syntax import Call, Name, Node, member, walk
from glmkit.formula.terms import members_in
from glmkit.formula.values import array_of


def callers_variables(nodes: Iterable[Any], context: Mapping[str, Any]) -> dict[str, Any]:
    """The variables that the expressions name, and each `d$x` under that name.

    Functions still come from `context` alone.
    """
    nodes = [node for node in nodes if isinstance(node, Node)]
    visible, hidden = visible_variables()
    members = _parts(members_in(nodes))
    names = {part.name for node in nodes for part in walk(node) if isinstance(part, Name)}
    for name in sorted(hidden.intersection(names).difference(context)):
        raise FormulaError(
            f"It cannot be told which variable {name} is: the call is in a nested function, "
            "lambda or generator that runs after, or apart from, the function around it. "
            f"Pass data=, such as {{{name!r}: {name}}}."
        )
    names -= {frame for frame, _ in members} - _plain_names(nodes)
    if names.difference(visible, context, [""]):
        # The error for the unknown name will look among these for the one that was meant.
        names |= {name for name, v in visible.items() if hasattr(v, "shape") or isinstance(v, list)}
    found = {n: v for n, v in visible.items() if n in names and n not in context}
    for frame, column in members:
        if isinstance(context.get(key := f"{frame}${column}"), Name | None):
            found[key] = _column(context.get(frame, visible.get(frame)), frame, column)
    return found


def with_members(
    context: Mapping[str, Any], nodes: Sequence[Any], data: Any, table: Data
) -> dict[str, Any]:
    """The context, with the entry "d$x": Name("x") wherever `d$x` is to be read from a column x.

    No other `d$x` is evaluated, so it is never taken from the wrong frame.
    """
    context, calls = dict(context), members_in(nodes)
    members = _parts(calls)
    uses = Counter([*_plain_names(nodes), *(column for _, column in members)])
    known = {key.partition("$")[0] for key, entry in context.items() if isinstance(entry, Name)}
    visible = visible_variables()[0] | context
    for (frame, column), node in members.items():
        key = f"{frame}${column}"
        if key in table:
            # With data left out, new rows can bring x for d$x unless there is another x.
            context.pop(key, None)
            if uses[column] == 1:
                context[key] = Name(column)
        elif len(node.args) == 3 and (frame in context or (table.rows is None and frame in table)):
            continue  # a matrix's column
        elif frame in known or _is_data(visible.get(frame), data, table, column):
            context[key] = Name(column)
        else:
            raise FormulaError(
                f"In {deparse(node)}, {frame} is not the frame that was given as data. Put the "
                f"column that you mean in the data, and name it alone: {deparse(Name(column))}."
            )
    return context


def _parts(calls: Iterable[Call]) -> dict[tuple[str, str], Call]:
    return {parts: node for node in calls if (parts := member(node))}


def _plain_names(nodes: Iterable[Any]) -> set[str]:
    """The names that stand as variables, and not as the frame in `d$x`."""
    parts = [part for node in nodes if isinstance(node, Node) for part in walk(node)]
    names = Counter(part.name for part in parts if isinstance(part, Name))
    return set(names - Counter(pair[0] for part in parts if (pair := member(part))))


def _column(source: Any, frame: str, column: str) -> Any:
    if source is None:
        raise FormulaError(f"There is no frame {frame!r}, to take the column {column!r} from.")
    try:
        table = Data(source)
    except InputTypeError:
        raise FormulaError(
            f"{frame} is a {type(source).__name__}, and {frame}${column} needs a frame in memory "
            "or a mapping. A lazy frame can be passed as data."
        ) from None
    value = table.read(column)
    # A Series keeps its labels, by which the columns of several frames are aligned.
    return value if table.index is None or array_of(value).ndim != 1 else table.column(column)


def _is_data(source: Any, data: Any, table: Data, column: str) -> bool:
    """Whether a frame is the data or, since a fit keeps only a snapshot, has the same column."""
    if source is data:
        return True
    try:
        own, other = table.column(column), Data(source).column(column)
    except GlmkitError:
        return False
    return own.equals(other)
