"""The table of functions, and R's rules for matching arguments to their parameters.

An entry is a Python function of a `Site` and R's parameters, with underscores for R's dots. A
parameter's annotation says what it is handed: an `Argument`, an unevaluated `Node`, a constant
`Array`, or a single `bool`, `int`, `float` or `str`. NULL and None mean the default.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from glmkit.errors import FormulaError, suggestion
from glmkit.formula.functions.arguments import Argument, Array, Site
from glmkit.formula.memory import for_each
from glmkit.formula.syntax import Name, Node
from glmkit.formula.values import Factor, Numeric, Value, array_of
from glmkit.immutable import cached

Body = TypeVar("Body", bound=Callable[..., Value])
Parameter = inspect.Parameter
Given = tuple[Parameter, Node, str | None]

FUNCTIONS: dict[str, "Function"] = {}


def function(*names: str, summary: bool = False, tags: bool = False) -> Callable[[Body], Body]:
    """Enter a function under these names.

    A `summary` gives the same value for every row. With `tags`, its `*dots` may have names.
    """

    def enter(body: Body) -> Body:
        FUNCTIONS.update(dict.fromkeys(names, Function(body, summary, tags)))
        return body

    return enter


def _array(site: Site, x: Argument, name: str) -> Array:
    return site.numbers(site.constant(x, name)).reshape(-1)


def _number(site: Site, x: Argument, name: str) -> float:
    value = site.constant(x, name).value
    if isinstance(value, Factor) or value.data.size != 1 or np.isnan(value.data).any():
        raise site.error(f"{name} must be one number, not {x.label}")
    return float(value.data.item())


def _whole_number(site: Site, x: Argument, name: str) -> int:
    number = _number(site, x, name)
    if not number.is_integer():
        raise site.error(f"{name} must be a whole number, not {x.label}")
    return int(number)


def _flag(site: Site, x: Argument, name: str) -> bool:
    if x.per_row or isinstance(x.value, Factor) or x.value.data.tolist() not in (0, 1):
        raise site.error(f"{name} must be TRUE or FALSE, not {x.label}")
    return bool(x.value.data)


def _text(site: Site, x: Argument, name: str) -> str:
    value = site.constant(x, name).value
    if isinstance(value, Numeric) or value.codes.ndim or value.codes < 0:
        raise site.error(f"{name} must be one string, not {x.label}")
    return str(value.levels[int(value.codes)])


_PLAIN: dict[Any, Any] = {
    Array: _array,
    float: _number,
    int: _whole_number,
    bool: _flag,
    str: _text,
}
_CONVERTERS = _PLAIN | {kind | None: convert for kind, convert in _PLAIN.items()}
_UNEVALUATED = (Node, Node | None)
_NOTHING = (Name("NULL"), Name("None"), Name(""))


@dataclass
class Function:
    body: Callable[..., Value]
    summary: bool
    tags: bool

    @cached
    def parameters(self) -> list[Parameter]:
        return list(inspect.signature(self.body).parameters.values())[1:]

    @cached
    def by_name(self) -> dict[str, Parameter]:
        return {p.name: p for p in self.parameters if p.kind != p.VAR_POSITIONAL}

    @cached
    def dots(self) -> Parameter | None:
        return next((p for p in self.parameters if p.kind == p.VAR_POSITIONAL), None)

    def call(self, site: Site) -> tuple[Value, bool]:
        """The call's value, and whether it has an entry for each row."""
        given = self._match(site)
        arguments = for_each(lambda entry: _evaluate(site, *entry), given)
        values = {name: parameter.default for name, parameter in self.by_name.items()}
        dots = []
        for (parameter, _, _), argument in zip(given, arguments, strict=True):
            if parameter is self.dots:
                dots.append(argument)
            elif convert := _CONVERTERS.get(parameter.annotation):
                values[parameter.name] = convert(site, argument, _r_name(parameter.name))
            else:
                values[parameter.name] = argument
        for name, value in values.items():
            if value is Parameter.empty:
                raise site.error(f"the argument {_r_name(name)} is missing")
        leading = [values.pop(p.name) for p in self.parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
        result = self.body(site, *leading, *dots, **values)
        # Arithmetic on arrays without dimensions gives numpy scalars.
        if isinstance(result, Numeric):
            if not isinstance(result.data, np.ndarray):
                result.data = np.asarray(result.data)
        elif not isinstance(result.codes, np.ndarray):
            result.codes = np.asarray(result.codes)
        per_row = any(isinstance(x, Argument) and x.per_row for x in arguments)
        return result, per_row and not self.summary and array_of(result).ndim > 0

    def _match(self, site: Site) -> list[Given]:
        """Names first, whole or shortened; then positions, and `*dots` takes the rest."""
        keywords = site.node.keywords
        free = dict(self.by_name)
        matched: list[Parameter | None] = [None] * len(keywords)
        named = [(i, word.replace(".", "_").lower()) for i, word in enumerate(keywords) if word]
        for position, word in sorted(named, key=lambda pair: pair[1] not in self.by_name):
            matched[position] = self._named(site, word, str(keywords[position]), free)
        places = (p for p in free.values() if p.kind == p.POSITIONAL_OR_KEYWORD)
        given = []
        for parameter, node, keyword in zip(matched, site.node.args, keywords, strict=True):
            parameter = parameter or next(places, self.dots)
            if parameter is None:
                raise site.error("there are too many arguments")
            optional = parameter.default is not Parameter.empty
            if not (optional and isinstance(node, Name) and node in _NOTHING):
                given.append((parameter, node, keyword))
        return given

    def _named(self, site: Site, word: str, keyword: str, free: dict[str, Parameter]) -> Parameter:
        if word in free:
            return free.pop(word)
        if word in self.by_name:
            raise site.error(f"{keyword} is given twice")
        if self.tags and self.dots:
            return self.dots
        starting = [name for name in free if name.startswith(word)]
        if len(starting) == 1:
            return free.pop(starting[0])
        if starting:
            raise site.error(f"{keyword} could be {' or '.join(map(_r_name, starting))}")
        hint = suggestion(keyword, map(_r_name, self.by_name))
        raise FormulaError(f"In {site.label}: there is no argument {keyword!r}.{hint}")


def _evaluate(site: Site, parameter: Parameter, node: Node, keyword: str | None) -> Any:
    return node if parameter.annotation in _UNEVALUATED else site.scope.argument(node, keyword)


def _r_name(name: str) -> str:
    return name.replace("_", ".").replace("boundary", "Boundary").replace(".result", "_result")
