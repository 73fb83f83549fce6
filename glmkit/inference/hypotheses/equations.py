"""Reading R expressions and equations in which coefficients go by their printed names."""

import re
from collections.abc import Mapping, Sequence

from glmkit.errors import FormulaError, LimitError, listing, suggestion
from glmkit.formula.deparse import deparse
from glmkit.formula.design import INTERCEPT
from glmkit.formula.syntax import Call, Name, Node, call, parse, precedence, walk
from glmkit.formula.tokens import syntax_error, tokenize

MAX_LENGTH = 100_000  # characters

_WORD = re.compile(r"[\w.]")
_QUOTED = re.compile(r"`(?:[^`\\]|\\.)*+`?")
_CALL = r"[\w.]++\((?:[^()]|\([^()]*+\))*+\)"
_PART = rf"(?:{_CALL}[\w.]*+|[\w.]++)"
# As a:b or poly(x, 2)1. These can only be meant as names, even if none is spelled so.
_COMPOUND = re.compile(rf"{_PART}(?::{_PART})++|{_CALL}[\w.]++")
_AMBIGUOUS = -1


class CoefficientNames:
    """Finds a coefficient by its name, with or without backticks."""

    def __init__(self, names: Sequence[str], terms: Mapping[str, Sequence[int]]) -> None:
        """`terms` gives the places of each term's coefficients."""
        self._names, self._terms = names, terms
        self._exact, self._loose = _places(names), _places(list(map(_loose, names)))
        self._lengths = sorted({len(name) for name in names}, reverse=True)

    def parsed(self, text: str) -> Node:
        """The expression, or an equation's left side minus its right."""
        if len(text) > MAX_LENGTH:
            raise LimitError(f"A hypothesis is limited to {MAX_LENGTH:,} characters.")
        text, depth, signs = self._quoted(text), 0, []
        for token in (token for token in tokenize(text) if token.kind == "symbol"):
            depth += (token.value == "(") - (token.value == ")")
            if token.value in ("<", ">", "<=", ">=", "!="):
                problem = "Tests are of equalities: write =. For one side, halve the p-value."
                raise syntax_error(text, token.start, problem)
            if token.value in ("=", "==") and not depth:
                signs.append(token)
        if len(signs) > 1:
            raise syntax_error(text, signs[1].start, "Give several equations as a list.")
        if not signs:
            return parse(text)
        sides = text[: signs[0].start], text[signs[0].start + len(signs[0].value) :]
        if not all(side.strip() for side in sides):
            raise syntax_error(text, signs[0].start, "An equation needs two sides.")
        return call("-", *(call("(", parse(side)) for side in sides))

    def _quoted(self, text: str) -> str:
        """With backticks around each name; the longest, where several begin at one place."""
        pieces, at = [], 0
        while at < len(text):
            name = "" if at and _WORD.match(text, at - 1) else self._name_at(text, at)
            kept = _QUOTED.match(text, at)
            pieces.append(deparse(Name(name)) if name else kept[0] if kept else text[at])
            at += len(name or pieces[-1])
        return "".join(pieces)

    def _name_at(self, text: str, at: int) -> str:
        compound = _COMPOUND.match(text, at)
        found = compound[0] if compound else ""
        for length in self._lengths:
            name = text[at : at + length]
            if (
                len(name) > len(found)
                and name in self._exact
                and not _WORD.match(text, at + length)
            ):
                return name
        return found

    def place(self, node: Node) -> int | None:
        """Of the coefficient that a node is, if it is one."""
        is_operator = isinstance(node, Call) and precedence(node.function, len(node.args))
        if is_operator or not isinstance(node, Name | Call):
            return None
        spellings = [node.name, deparse(node)] if isinstance(node, Name) else [deparse(node)]
        found = [
            *(self._exact.get(name) for name in spellings),
            *(self._loose.get(_loose(name)) for name in spellings),
            self._exact.get(INTERCEPT) if spellings[0] == "Intercept" else None,
        ]
        place = next((place for place in found if place is not None), None)
        if place == _AMBIGUOUS:
            raise FormulaError(
                f"Several coefficients are called {spellings[0]!r}. Rename a column."
            )
        return place

    def are_in(self, node: Node) -> bool:
        return any(self.place(part) is not None for part in walk(node))

    def unknown(self, name: str) -> FormulaError:
        if name in self._terms:
            return FormulaError(
                f"{name} is a term, which drop1() tests as a whole. Its coefficients are "
                f"{listing(self._names[at] for at in self._terms[name])}."
            )
        inner = name.partition("(")[2].removesuffix(")")
        hint = suggestion(name, self._names) or suggestion(inner, self._names)
        hint = hint or f" It has {listing(self._names)}."
        return FormulaError(f"The fit has no coefficient {name!r}.{hint}")


def _places(names: Sequence[str]) -> dict[str, int]:
    places: dict[str, int] = {}
    for at, name in enumerate(names):
        places[name] = _AMBIGUOUS if name in places else at
    return places


def _loose(name: str) -> str:
    """The same whatever the spaces, and the order of an interaction's variables."""
    return ":".join(sorted("".join(name.split()).split(":")))
