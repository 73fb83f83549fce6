"""R's expressions as trees, and the parser that makes them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeGuard

from glmkit.errors import FormulaError, LimitError
from glmkit.formula.tokens import Token, syntax_error, tokenize

MAX_LENGTH = 500_000  # characters
MAX_NESTING = 100  # brackets, calls and operators inside one another; a run of + and - is one

CONSTANTS = frozenset(
    {"TRUE", "FALSE", "True", "False", "NA", "NaN", "Inf", "NULL"}
    | {"NA_integer_", "NA_real_", "NA_character_"}
)


@dataclass(frozen=True, slots=True)
class Name:
    """A variable, a constant such as TRUE, or (with no letters) the blank index of `X[, 1]`."""

    name: str


@dataclass(frozen=True, slots=True)
class Number:
    """A literal number. It is never negative: as in R, -1 is a call."""

    value: float
    integer: bool = False


@dataclass(frozen=True, slots=True)
class Text:
    """A quoted string."""

    value: str


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Call:
    """A function or operator, with its arguments and their keywords (None where positional).

    `a + b - c` nests to the left, as in R. Such a run may be thousands long, so never recurse
    into its first argument: loop over `summands(node)`, or use `walk(node)`. Everything else is
    at most MAX_NESTING deep, and safe to recurse into.
    """

    function: str
    args: tuple[Node, ...]
    keywords: tuple[str | None, ...]
    depth: int = field(init=False)
    _hash: int = field(init=False)

    def __post_init__(self) -> None:
        depths = [arg.depth if isinstance(arg, Call) else 0 for arg in self.args]
        if is_sum(self) and is_sum(self.args[0]):
            depths[0] -= 1
        object.__setattr__(self, "depth", 1 + max(depths, default=0))
        object.__setattr__(self, "_hash", hash((self.function, self.args, self.keywords)))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        if not isinstance(other, Call) or self._hash != other._hash:
            return False
        return self.__reduce__() == other.__reduce__()

    def __reduce__(self) -> tuple[Any, ...]:
        if is_sum(self):
            return sum_of, (summands(self),)
        return Call, (self.function, self.args, self.keywords)

    def __repr__(self) -> str:
        maker, args = self.__reduce__()
        return f"{maker.__name__}({', '.join(map(repr, args))})"


Node = Name | Number | Text | Call


def call(function: str, *args: Node) -> Call:
    """A call without keywords."""
    return Call(function, args, (None,) * len(args))


def is_indicators(node: Node) -> TypeGuard[Call]:
    return isinstance(node, Call) and node.function in ("i", "fixest::i")


def is_sum(node: Node) -> bool:
    """Whether this is a + or - with two operands."""
    return isinstance(node, Call) and node.function in ("+", "-") and len(node.args) == 2


def summands(node: Node) -> list[tuple[str, Node]]:
    """`a - b + c` as [("+", a), ("-", b), ("+", c)]. Any other node is its own only summand."""
    parts: list[tuple[str, Node]] = []
    while isinstance(node, Call) and is_sum(node):
        parts.append((node.function, node.args[1]))
        node = node.args[0]
    return [("+", node), *reversed(parts)]


def sum_of(parts: Iterable[tuple[str, Node]]) -> Node:
    """The inverse of `summands`."""
    (_, node), *rest = parts
    for sign, operand in rest:
        node = call(sign, node, operand)
    return node


def walk(node: Node) -> Iterator[Node]:
    """Every node of the tree, a call before its arguments, from left to right."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, Call):
            pending.extend(reversed(node.args))


def member(node: Node) -> tuple[str, str] | None:
    """The frame's name and the column's, if this is `d$x`, `d[["x"]]`, `d["x"]` or `d[, "x"]`."""
    if isinstance(node, Call) and node.function in ("$", "[[", "["):
        match node.args:
            case (Name(frame), Text(column)) | (Name(frame), Name(""), Text(column)):
                return frame, column
    return None


def names_in(node: Node) -> tuple[str, ...]:
    """The names that may be variables, in order of first appearance.

    T, F and pi are among them, since a column may be called so; TRUE, NA and Inf are not.
    `d$x` is read from a variable called "d$x" or "x".
    """
    names: dict[str, None] = {}
    pending = [node]
    while pending:
        node = pending.pop()
        if isinstance(node, Name):
            names[node.name] = None
        elif isinstance(node, Call):
            if node.function == "i":  # in which i.g is g as a factor
                marked = (arg.name for arg in node.args[1:] if isinstance(arg, Name))
                pending += [Name(name[2:]) for name in marked if name.startswith("i.")]
            if parts := member(node):
                names |= dict.fromkeys(["$".join(parts), parts[1]])
            # In X[, "x"], X may be a matrix.
            if not parts or len(node.args) == 3:
                pending.extend(reversed(node.args))
    return tuple(name for name in names if name and name not in CONSTANTS)


_COMPARISON = 5
_BINARY = {"~": 1, "|": 2, "||": 2, "&": 3, "&&": 3, "+": 6, "-": 6, "*": 7, "/": 7, "%%": 8}
_BINARY |= {":": 9, "^": 11} | dict.fromkeys(["==", "!=", "<", "<=", ">", ">="], _COMPARISON)
_UNARY = {"~": 1, "!": 4, "+": 10, "-": 10}

_COLUMN_HINT = 'A frame\'s column is picked by its name, as in d$x or d[["x"]].'
_HINTS = {
    "$": "A name that holds it needs `backticks`.",
    "=": "The sides of a formula are parted by ~, and equality is ==.",
    "{": "Arithmetic goes inside I().",
    "%": "The remainder is %%, and whole division is %/%.",
    "/": "Whole division is %/%.",
    "and": "Write & for 'and', inside I().",
    "or": "Write | for 'or', inside I().",
    "if": "Write ifelse(test, yes, no).",
    "in": "Write %in%, as in I(x %in% c(1, 2)).",
}


def precedence(function: str, arity: int) -> int:
    """How tightly an operator binds; 0 for anything that is not one."""
    if arity == 1:
        return _UNARY.get(function, 0)
    special = len(function) > 1 and function[0] == function[-1] == "%"
    return _BINARY.get("%%" if special else function, 0) if arity == 2 else 0


@lru_cache(maxsize=256)
def parse(text: str) -> Node:
    """The tree of one R expression."""
    if len(text) > MAX_LENGTH:
        raise LimitError(
            f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}. "
            "Use . or a matrix variable for many columns."
        )
    return _Parser(text).whole()


class _Parser:
    """Precedence climbing over the tokens of one text."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.pending = tokenize(text)[::-1]
        self.nesting = 0

    def whole(self) -> Node:
        node = self.expression()
        if self.pending[-1].kind != "end":
            raise self.unexpected(self.pending[-1], after_operand=True)
        return node

    def expression(self, floor: int = 0) -> Node:
        """Operands joined by every operator that binds tighter than `floor`."""
        self.nesting += 1
        self.check_depth(self.nesting)
        node, previous = self.operand(), 0
        while True:
            self.check_depth(node.depth if isinstance(node, Call) else 0)
            token = self.pending[-1]
            if self.take("["):
                node = self.index(node, token)
                continue
            if self.take("$"):
                node = self.column(node, token)
                continue
            binding = precedence(token.value, 2) if token.kind == "symbol" else 0
            if binding <= floor:
                break
            if binding == previous == _COMPARISON:
                raise self.error(token, "Comparisons cannot be chained: join them with &.")
            self.pending.pop()
            right = self.expression(binding - 1 if token.value == "^" else binding)
            node, previous = call(token.value, node, right), binding
        self.nesting -= 1
        return node

    def operand(self) -> Node:
        token = self.pending.pop()
        if token.kind == "number":
            return _number(token.value)
        if token.kind == "text":
            return Text(token.value)
        if token.kind == "name":
            opening = self.pending[-1]
            return self.function(token, opening) if self.take("(") else Name(token.value)
        if token.value in _UNARY:
            return call(token.value, self.expression(_UNARY[token.value]))
        if token.value == "(":
            inner = self.expression()
            self.close(token, ")")
            return call("(", inner)
        if token.value == "[":
            return Call("c", *self.arguments(token, "]"))
        raise self.unexpected(token)

    def function(self, token: Token, opening: Token) -> Node:
        name = token.value
        if name in ("(", "[", "[[", "$", "!") or precedence(name, 2):
            raise self.error(token, f"Write {name} as an operator, not as a function.")
        args, keywords = self.arguments(opening, ")")
        if name == "Q" and len(args) == 1 and isinstance(args[0], Text) and args[0].value:
            return Name(args[0].value)  # patsy's way to quote a name
        return Call(name, args, keywords)

    def index(self, target: Node, opening: Token) -> Node:
        if self.pending[-1][:2] == ("symbol", ":"):
            raise self.error(
                self.pending[-1],
                "Index as in R: X[, 1] is the first column, and subset= picks rows.",
            )
        doubled = self.take("[")
        args, keywords = self.arguments(opening, "]", blanks=True)
        node = Call("[[" if doubled else "[", (target, *args), (None, *keywords))
        if doubled:
            self.close(opening, "]")
            # With no constant inside, it may be fixest's varying slopes.
            is_slopes = args and all(isinstance(arg, Call) or names_in(arg) for arg in args)
            if not is_slopes and (len(args) > 1 or not member(node)):
                raise self.error(opening, _COLUMN_HINT)
        return node

    def column(self, frame: Node, dollar: Token) -> Node:
        token = self.pending.pop()
        if not isinstance(frame, Name) or token.kind not in ("name", "text"):
            raise self.error(dollar, f"{_COLUMN_HINT} {_HINTS['$']}")
        if self.pending[-1][:2] == ("symbol", "("):
            raise self.error(token, "A formula has no methods. Make it a column of the data.")
        return call("$", frame, Text(token.value))

    def arguments(
        self, opening: Token, closing: str, blanks: bool = False
    ) -> tuple[tuple[Node, ...], tuple[str | None, ...]]:
        args: list[Node] = []
        keywords: list[str | None] = []
        while blanks or self.pending[-1][:2] != ("symbol", closing):
            token, keyword = self.pending[-1], None
            if token.kind in ("name", "text") and self.pending[-2][:2] == ("symbol", "="):
                keyword = token.value
                del self.pending[-2:]
            blank = token.kind == "symbol" and token.value in (",", closing if blanks else ",")
            args.append(Name("") if blank else self.expression())
            keywords.append(keyword)
            if not self.take(","):
                break
        self.close(opening, closing)
        return tuple(args), tuple(keywords)

    def take(self, symbol: str) -> bool:
        token = self.pending[-1]
        found = token.value == symbol and token.kind == "symbol"
        if found:
            self.pending.pop()
        return found

    def close(self, opening: Token, closing: str) -> None:
        if self.pending[-1].kind == "end":
            raise self.error(opening, f"This {opening.value} is never closed.")
        if not self.take(closing):
            raise self.unexpected(self.pending[-1], after_operand=True)

    def check_depth(self, depth: int) -> None:
        if depth > MAX_NESTING:
            raise LimitError(
                f"The formula nests brackets and operators more than {MAX_NESTING} deep, "
                f"which is the limit, at character {self.pending[-1].start + 1:,}."
            )

    def unexpected(self, token: Token, after_operand: bool = False) -> FormulaError:
        if token.kind == "end":
            return self.error(token, "The formula ends where a name or number should follow.")
        hint = _HINTS.get(token.value, "")
        if after_operand and token.kind == "name" and token.value.startswith("."):
            hint = "A formula has no methods. Make it a column of the data."
        elif not hint and after_operand and token.kind != "symbol":
            hint = "Put an operator before it, or `backticks` around a name with spaces."
        return self.error(token, f"Unexpected {token.value[:40]!r}. {hint}".strip())

    def error(self, token: Token, problem: str) -> FormulaError:
        return syntax_error(self.text, token.start, problem)


def _number(literal: str) -> Node:
    digits = literal.removesuffix("L")
    value = float.fromhex(digits) if digits[:2] in ("0x", "0X") else float(digits)
    if value == float("inf"):
        return Name("Inf")
    return Number(value, digits != literal and value.is_integer() and value < 2**31)
