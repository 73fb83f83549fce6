"""The right-hand side of a formula multiplied out into terms, on formulaic's algebra."""

from collections.abc import Callable, Collection
from functools import cache
from typing import Any

from glmkit.errors import FormulaError, LimitError
from glmkit.formula.deparse import deparse
from glmkit.formula.library import from_formulaic
from glmkit.formula.syntax import CONSTANTS, Call, Name, Node, Number, Text, is_sum, summands, walk

MAX_TERMS = 100_000  # a lasso on a gene panel has tens of thousands
# Variables handled in multiplying out, repeats included. It bounds the time for any formula.
MAX_EXPANSION = 1_000_000

DOT = Name(".")
OPERATORS = frozenset({"+", "-", "(", ":", "*", "/", "%in%", "^"})

_INTERCEPT = {"TRUE": 1.0, "True": 1.0, "FALSE": 0.0, "False": 0.0}
_TERM_OVERHEAD = 4  # making a term costs about as much as handling this many variables

# Terms in order and without repeats. Each is the ascending positions of its variables.
TermSet = Collection[tuple[int, ...]]


class TermAlgebra:
    """Multiplies out one right-hand side, noting its variables and intercept on the way.

    `dot` is what `.` stands for: columns, or another right-hand side.
    """

    def __init__(self, side: Node, dot: tuple[Name, ...] | Node) -> None:
        self.variables: dict[Node, int] = {}  # with their positions, in order of first appearance
        self.intercept = True
        self._dot = dot
        self._work = 0
        self.terms = list(self._expand(side, adding=True))

    def _expand(self, node: Node, adding: bool) -> TermSet:
        if node == DOT:
            if not isinstance(self._dot, tuple):
                return self._expand(self._dot, adding)
            self._check_count(len(self._dot), node)
            self._spend(len(self._dot) * _TERM_OVERHEAD, node)
            return [self._variable(column) for column in self._dot]
        if not isinstance(node, Call):
            return self._leaf(node, adding)
        if node.function == "~":
            raise FormulaError("A formula has only one ~.")
        if is_bar(node):
            raise _grouping(node)
        if node.function == "(" and is_bar(node.args[0]):
            return [self._variable(node.args[0])]
        if node.function not in OPERATORS:
            return [self._variable(node)]
        if is_sum(node):
            return self._sum(node, adding)
        if node.function == "-":
            self._expand(node.args[0], not adding)
            return []
        if len(node.args) == 1:
            return self._expand(node.args[0], adding)
        return self._power(node, adding) if node.function == "^" else self._cross(node, adding)

    def _leaf(self, node: Name | Number | Text, adding: bool) -> TermSet:
        if isinstance(node, Text):
            raise FormulaError(
                f"The text {_brief(node)} is not a term. Write a column's name without quotes, "
                "in `backticks` if it has spaces."
            )
        if node == Name("NULL"):
            return []
        if isinstance(node, Name) and node.name not in CONSTANTS:
            return [self._variable(node)]
        value = node.value if isinstance(node, Number) else _INTERCEPT.get(node.name)
        if value not in (0, 1):
            raise FormulaError(
                f"{deparse(node)} is not a term: only 1 and 0, for the intercept, stand alone. "
                "Arithmetic goes inside I(), and a column named by a number in `backticks`."
            )
        self.intercept = bool(value) == adding
        return []

    def _variable(self, node: Node) -> tuple[int, ...]:
        return (self.variables.setdefault(node, len(self.variables)),)

    def _sum(self, node: Call, adding: bool) -> TermSet:
        # formulaic's + and - copy the left side each time, which is quadratic in a long sum.
        total: dict[tuple[int, ...], None] = {}
        for sign, part in summands(node):
            terms = self._expand(part, adding == (sign == "+"))
            self._spend(len(terms), node)
            if sign == "+":
                total.update(dict.fromkeys(terms))
                self._check_count(len(total), node)
            else:
                for term in terms:
                    total.pop(term, None)
        return total

    def _cross(self, node: Call, adding: bool) -> TermSet:
        left, right = (self._expand(arg, adding) for arg in node.args)
        vanishes = not left or (not right and node.function == ":")
        if vanishes and any(isinstance(arg, Number) for arg in node.args):
            raise _needs_protection(node)
        if vanishes or not right:
            return [] if vanishes else left
        if node.function == "%in%":
            return self._product(":", left, self._merged(right, node), node)
        if node.function == "/":
            nested = self._product(":", self._merged(left, node), right, node)
            return self._product("+", left, nested, node)
        return self._product(node.function, left, right, node)

    def _power(self, node: Call, adding: bool) -> TermSet:
        base, power = self._expand(node.args[0], adding), node.args[1]
        if not isinstance(power, Number) or (len(base) < 2 and DOT not in walk(node.args[0])):
            raise _needs_protection(node)
        if power.value < 2 or not power.value.is_integer():
            raise FormulaError(
                f"In {_brief(node)} the power is the order of the interactions, so it must be a "
                "whole number from 2 up. Arithmetic goes inside I()."
            )
        terms = base
        for _ in range(int(power.value) - 1):
            terms, previous = self._product(":", base, terms, node), terms
            if list(terms) == list(previous):
                break
        return terms

    def _merged(self, terms: TermSet, node: Node) -> TermSet:
        """The one term that holds every variable of these."""
        self._spend(_size(terms), node)
        return [tuple(sorted({at for term in terms for at in term}))]

    def _product(self, symbol: str, left: TermSet, right: TermSet, node: Node) -> TermSet:
        if symbol != "+":
            pairs = len(left) * len(right)
            sizes = _size(left) * len(right) + _size(right) * len(left)
            self._spend(sizes + pairs * _TERM_OVERHEAD, node)
        terms = _combined(symbol, left, right)
        self._check_count(len(terms), node)
        return terms

    def _spend(self, work: int, node: Node) -> None:
        self._work += work
        if self._work > MAX_EXPANSION:
            raise LimitError(
                f"{_brief(node)} has too many terms to multiply out: the limits are {MAX_TERMS:,} "
                f"terms, and {MAX_EXPANSION:,} steps on the way to them."
            )

    def _check_count(self, count: int, node: Node) -> None:
        if count > MAX_TERMS:
            raise LimitError(
                f"{_brief(node)} makes {count:,} terms or more; the limit is {MAX_TERMS:,}."
            )


def is_bar(node: Node) -> bool:
    """Whether it is a random term, once it stands in brackets."""
    return isinstance(node, Call) and node.function in ("|", "||")


def _size(terms: TermSet) -> int:
    return sum(map(len, terms))


def _brief(node: Node) -> str:
    text = deparse(node)
    return text if len(text) <= 80 else f"{text[:50]} ... {text[-25:]}"


def _grouping(node: Call) -> FormulaError:
    return FormulaError(
        f"Cannot fit {_brief(node)}. A random term goes in brackets, as in y ~ x + (1 | g), and is "
        "for lmer() or glmer(). feols() and feglm() absorb the effects in y ~ x | a + b, and "
        "zeroinfl() and hurdle() take y ~ count terms | zero terms. A logical 'or' goes inside I()."
    )


def _needs_protection(node: Call) -> FormulaError:
    text = _brief(node)
    if node.function in (":", "%in%"):
        return FormulaError(f"In a formula {node.function} joins variables; {text} has a number.")
    return FormulaError(
        f"In a formula {node.function} combines terms, so {text} does no arithmetic. "
        f"Write I({text})."
    )


def _combined(symbol: str, *sides: TermSet) -> TermSet:
    types = from_formulaic("parser.types")
    factors = {
        at: types.Factor(str(at)) for at in {at for side in sides for term in side for at in term}
    }
    operands = (
        types.OrderedSet(types.Term(map(factors.get, term)) for term in side) for side in sides
    )
    terms = _operators()[symbol](*operands)
    return [tuple(sorted(int(factor.expr) for factor in term.factors)) for term in terms]


@cache
def _operators() -> dict[str, Callable[..., Any]]:
    operators = from_formulaic("parser").DefaultOperatorResolver().operators
    return {operator.symbol: operator.to_terms for operator in operators if operator.arity == 2}
