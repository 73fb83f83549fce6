"""The entries of `context` that a formula uses: constants by value, and the rest by name."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from glmkit.errors import MissingCodeError, listing
from glmkit.formula.columns import to_value
from glmkit.formula.syntax import Call, Name, Node, member, walk
from glmkit.formula.times import zone_name
from glmkit.formula.values import Factor, Numeric, Value, array_of
from glmkit.sources.model_data import ModelData
from glmkit.sources.streaming import BatchSource
from glmkit.storage.record import Facts, Record

KINDS = ("number", "logical", "date", "datetime")
_LIST_KEYWORDS = ("knots", "Boundary.knots", "breaks", "levels", "labels")
_LIST_TAKERS = ("cut", "factor", "ordered", "%in%", "C")


def context_facts(data: ModelData) -> Facts:
    context = data.recipe.context
    smooths = [term.smoother.call.node for term in data.recipe.terms.terms if term.smoother]
    expressions = [*data.recipe.expressions, *smooths]
    nodes = [node for whole in expressions for node in walk(whole)]
    called = {node.function for node in nodes if isinstance(node, Call)}
    named = {name for whole in expressions for name in _names(whole, context)}
    lists, constants, columns = set(_lists(nodes)), [], []
    for name in sorted(name for name in named & context.keys() if not callable(context[name])):
        if name not in lists and _is_column(data, name):
            continue
        value = to_value(context[name], name)
        if name not in lists and _has_every_row(data, value):
            columns.append(name)
        else:
            constants.append({"name": name, **_value_facts(value)})
    functions = sorted(name for name in called & context.keys() if callable(context[name]))
    facts = {"constants": constants, "functions": functions, "columns": columns}
    members = sorted({parts for node in nodes if (parts := member(node))})
    members = [parts for parts in members if "$".join(parts) in context]
    return facts | {"members": members} if members else facts


def _names(expression: Node, context: Mapping[str, Any]) -> set[str]:
    """The names that the context may stand for. The frame in `d$x` is not one."""
    nodes = list(walk(expression))
    frames = {parts[0] for node in nodes if (parts := member(node)) and "$".join(parts) in context}
    return {node.name for node in nodes if isinstance(node, Name)} - frames


def _lists(nodes: list[Node]) -> Iterator[str]:
    """The names of knots, breaks and levels, which may be as many as the rows by chance."""
    for node in nodes:
        if isinstance(node, Call):
            for argument, keyword in zip(node.args[1:], node.keywords[1:], strict=True):
                is_list = keyword in _LIST_KEYWORDS or node.function in _LIST_TAKERS
                if is_list and isinstance(argument, Name):
                    yield argument.name


def _is_column(data: ModelData, name: str) -> bool:
    """Whether a column of the data hid the context's entry."""
    if isinstance(data.source, BatchSource):
        return name in data.source.reader.columns
    table = data.data
    return table is not None and name in table and _has_every_row(data, data.table.read(name))


def _has_every_row(data: ModelData, value: Value) -> bool:
    return data.frame_rows > 1 and array_of(value).shape[:1] == (data.frame_rows,)


def _value_facts(value: Value) -> Facts:
    if isinstance(value, Numeric):
        numbers = np.asarray(value.data, dtype=float)
        exact = None if value.exact is None else value.exact.tolist()
        optional = {
            "zone": None if value.zone is None else zone_name(value.zone),
            "period": value.period,
            "exact": exact,
        }
        facts = {
            "type": value.kind,
            "values": numbers,
            "names": value.names,
            "integer": value.integer,
        }
        return facts | {key: fact for key, fact in optional.items() if fact is not None}
    return {
        "type": "text" if value.from_text else "factor",
        "values": np.asarray(value.codes.astype(np.int64) + 1),
        "levels": value.levels,
        "ordered": value.ordered,
        "declared": value.declared,
    }


def read_context(record: Record, given: Mapping[str, Any]) -> dict[str, Any]:
    """Only what the file asks for is taken from `given`, so nothing else can change the model."""
    functions = record["functions"].texts()
    if missing := [name for name in functions if not callable(given.get(name))]:
        raise MissingCodeError(
            f"The formula calls {listing(missing, 20)}, and a saved fit holds no code. Give each "
            f"function again, as in load(path, context={{{missing[0]!r}: ...}})."
        )
    taken = {name: given[name] for name in functions + record["columns"].texts() if name in given}
    for entry in record.get("members").maybe(Record.each) or ():
        frame, column = entry.texts(2)
        taken[f"{frame}${column}"] = Name(column)
    return taken | {entry["name"].text(): _value(entry) for entry in record["constants"].each()}


def _value(record: Record) -> Value:
    kind, values = record["type"].choice((*KINDS, "text", "factor")), record["values"]
    shape = np.shape(values.value)[:2]
    if kind in KINDS:
        names = record["names"].maybe(Record.texts)
        zone, period = (record.get(key).maybe(Record.text) for key in ("zone", "period"))
        exact = record.get("exact").maybe(lambda entry: np.array(entry.levels(), dtype=object))
        integer = record["integer"].flag()
        return Numeric(values.floats(*shape), kind, names, integer, zone, period, exact)
    levels = record["levels"].levels()
    codes = Record(np.ravel(values.value), values.place).positions(len(levels) + 1) - 1
    ordered, declared = record["ordered"].flag(), record["declared"].flag()
    return Factor(codes.reshape(shape[:1]), levels, ordered, declared, from_text=kind == "text")
