"""A formula's response, variables and terms, as R's terms() finds them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial, reduce, singledispatch
from itertools import accumulate, chain
from operator import and_
from typing import TYPE_CHECKING, NamedTuple

from glmkit.errors import FormulaError, InputTypeError
from glmkit.formula.algebra import DOT, OPERATORS, TermAlgebra, is_bar
from glmkit.formula.deparse import deparse
from glmkit.formula.random_terms import RandomTerm, random_terms
from glmkit.formula.syntax import (
    CONSTANTS,
    Call,
    Name,
    Node,
    Number,
    call,
    is_indicators,
    is_sum,
    member,
    names_in,
    parse,
    precedence,
    sum_of,
    summands,
    walk,
)

if TYPE_CHECKING:
    from glmkit.formula.smooths.terms import Smoother

_ADDITION = precedence("+", 2)

TermKey = frozenset[str]  # a term's variables, so that a:b is b:a


@dataclass(frozen=True, slots=True)
class Term:
    """One main effect or interaction."""

    label: str
    variables: tuple[int, ...]  # positions in Terms.variables, in the order of the label
    contrasted: tuple[bool, ...]  # for each: as a factor it gets contrasts, not every level
    part: str = ""  # its name, in a formula that is split by |
    smoother: "Smoother | None" = None  # of s(), te() or ti(), once a model has learned it


class Product(NamedTuple):
    """The variables that a term multiplies, and the part of the formula that it goes in."""

    variables: tuple[Node, ...]
    part: str = ""


def prefixed(part: str, label: str) -> str:
    """What a term or a column is called in a part of a formula, as in `zero_x`."""
    return f"{part}_{label}" if part else label


@dataclass(frozen=True)
class Terms:
    """What a formula says before any data is read."""

    text: str
    expanded: str  # with `.` written out
    response: Node | None
    variables: tuple[Node, ...]  # of removed terms too, since their missing rows are dropped
    labels: tuple[str, ...]  # of the variables
    terms: tuple[Term, ...]
    intercept: bool  # in every part
    offsets: tuple[Node, ...]  # the whole offset(...) calls
    split: tuple[tuple[str, "Terms"], ...] = ()  # each part's name, and its formula as if alone
    bars: tuple[Node, ...] = ()  # random terms, as they were written. `variables` has theirs.

    @cached_property
    def parts(self) -> dict[str, "Terms"]:
        """By name. A formula that is not split is one part, whose name is empty."""
        return dict(self.split) or {"": self}

    @property
    def has_constant(self) -> bool:
        """Whether a factor's first level is spanned already: by the intercept, or by effects."""
        return self.intercept

    @cached_property
    def random(self) -> tuple[RandomTerm, ...]:
        return tuple(dict.fromkeys(term for bar in self.bars for term in random_terms(bar)))

    @cached_property
    def in_terms(self) -> tuple[int, ...]:
        """The positions of the variables that some term uses."""
        return tuple(sorted({at for term in self.terms for at in term.variables}))

    @cached_property
    def by_key(self) -> dict[TermKey, Term]:
        """In the formula's order."""
        return {self._key(term): term for term in self.terms}

    def _key(self, term: Term) -> TermKey:
        if term.smoother:
            return frozenset([term.label])
        return frozenset(prefixed(term.part, self.labels[at]) for at in term.variables)

    def product(self, key: TermKey) -> Product:
        term = self.by_key[key]
        if term.smoother:
            return Product((term.smoother.call.node,))
        return Product(tuple(self.variables[at] for at in term.variables), term.part)

    def changed(self, added: Iterable[Product] = (), dropped: TermKey | None = None) -> "Terms":
        """With more products of variables, or with a term fewer, as R's `update` orders them."""
        products = [*(self.product(key) for key in self.by_key if key != dropped), *added]
        return joined(
            {
                name: part._of([each.variables for each in products if each.part == name])
                for name, part in self.parts.items()
            }
        )

    def _of(self, products: Sequence[Sequence[Node]]) -> "Terms":
        order = {v: at for at, v in enumerate(dict.fromkeys(chain(self.variables, *products)))}
        parts = [
            sorted(variables, key=order.__getitem__) for variables in sorted(products, key=len)
        ]
        return formula_of(self.response, [*parts, *zip(self.bars + self.offsets)], self.intercept)

    @cached_property
    def main_effects(self) -> dict[str, int]:
        """For each column that is a term as it stands, the position of that term."""
        places = {at: t.variables[0] for at, t in enumerate(self.terms) if len(t.variables) == 1}
        alone = {at: self.variables[place] for at, place in places.items()}
        return {node.name: at for at, node in alone.items() if isinstance(node, Name)}

    @cached_property
    def response_label(self) -> str:
        return "" if self.response is None else deparse(self.response)

    @cached_property
    def members(self) -> list[Call]:
        return members_in([self.response, *self.variables, *self.offsets])


def members_in(nodes: Iterable[object]) -> list[Call]:
    """The parts of any expressions that pick a frame's column, as `d$x` does."""
    parts = (part for node in nodes if isinstance(node, Call) for part in walk(node))
    return [part for part in parts if isinstance(part, Call) and member(part)]


def terms_of(
    formula: str, columns: Callable[[], Sequence[str]], parts: Iterable[str] = ("",)
) -> Terms:
    """The terms of a formula. `columns` is asked for the data's names only if there is a `.`.

    `parts` name the right-hand sides, for a model that splits them by |.
    """
    check_is_text(formula)
    return _terms(formula, tuple(columns()) if _has_dot(formula) else (), tuple(parts))


def joined(parts: dict[str, Terms]) -> Terms:
    """Formulas of one response as the parts of one, which has each of their variables once."""
    first, *others = each = list(parts.values())
    if not others:
        return first
    labels = {v: label for p in each for v, label in zip(p.variables, p.labels, strict=True)}
    places = {variable: at for at, variable in enumerate(labels)}
    terms = tuple(
        replace(
            term,
            label=prefixed(name, term.label),
            variables=tuple(places[part.variables[at]] for at in term.variables),
            part=name,
        )
        for name, part in parts.items()
        for term in part.terms
    )
    return Terms(
        _joined_text([part.text for part in each]),
        _joined_text([part.expanded for part in each]),
        first.response,
        tuple(labels),
        tuple(labels.values()),
        terms,
        all(part.intercept for part in each),
        tuple(offset for part in each for offset in part.offsets),
        tuple(parts.items()),
        tuple(bar for part in each for bar in part.bars),
    )


def _joined_text(formulas: Sequence[str]) -> str:
    """Parts that are all alike are written once."""
    if len(set(formulas)) == 1:
        return formulas[0]
    return " | ".join([formulas[0], *(deparse(_sides(each)[1]) for each in formulas[1:])])


@lru_cache(maxsize=256)
def terms_of_side(side: Node) -> Terms:
    """Of a right-hand side alone."""
    text = deparse(call("~", side))
    return _assemble(text, text, None, TermAlgebra(side, ()))


def formula_of(response: Node | None, products: Iterable[Sequence[Node]], intercept: bool) -> Terms:
    """The terms of a sum of products of variables."""
    operands = ([_bracketed(v, precedence("^", 2)) for v in variables] for variables in products)
    parts = [("+", reduce(partial(call, ":"), each)) for each in operands] or [("+", Number(1))]
    side = sum_of([*parts, *[("-", Number(1))] * (not intercept)])
    text = deparse(call("~", *filter(None, [response]), side))
    return _assemble(text, text, response, TermAlgebra(side, ()))


@singledispatch
def updated(old: Terms, new: str) -> Terms:
    """The formula `new`, simplified, with each `.` standing for that side or part of `old`."""
    check_is_text(new)
    response, side = _sides(new)
    if response is None:
        response = old.response
    elif old.response is not None:
        response = _replace_dots(response, old.response, in_functions=True)
    sides = _split(side, tuple(old.parts))
    return joined({name: _updated(part, response, sides[name]) for name, part in old.parts.items()})


def _updated(old: Terms, response: Node | None, side: Node) -> Terms:
    old_side = _replace_dots(_sides(old.expanded)[1], Name("NULL"))
    terms = _assemble("", "", response, TermAlgebra(side, old_side))
    products = [
        *(terms.product(key).variables for key in terms.by_key),
        *zip(terms.bars + terms.offsets),
    ]
    filled = [[_replace_dots(v, old_side, in_functions=True) for v in each] for each in products]
    return formula_of(response, filled, terms.intercept)


def check_is_text(formula: object) -> None:
    if not isinstance(formula, str):
        kind = type(formula).__name__
        raise InputTypeError(
            f"The formula must be a string such as 'y ~ x', not a {kind}. "
            "The formula comes first, and then the data."
        )


def _sides(formula: str) -> tuple[Node | None, Node]:
    tree = parse(formula)
    if not isinstance(tree, Call) or tree.function != "~":
        raise FormulaError(f"A formula needs a ~, as in 'y ~ x'; {formula[:80]!r} has none.")
    response = tree.args[0] if len(tree.args) == 2 else None
    if isinstance(response, Call) and response.function == "~":
        raise FormulaError("A formula has only one ~. For instruments, use feols().")
    return response, tree.args[-1]


def _split(side: Node, names: tuple[str, ...]) -> dict[str, Node]:
    """Each part's right-hand side. One that has no | serves for them all."""
    sides = [side]
    while len(names) > 1 and isinstance(sides[0], Call) and sides[0].function == "|":
        sides[:1] = sides[0].args
    if len(sides) not in (1, len(names)):
        raise FormulaError(
            f"The formula has {len(sides)} parts, and this model takes {len(names)}, as in "
            f"y ~ {' | '.join(f'{name} terms' for name in names)}. A logical 'or' goes inside I()."
        )
    return dict(zip(names, sides * len(names), strict=False))


@lru_cache(maxsize=256)
def _has_dot(formula: str) -> bool:
    return DOT.name in names_in(_sides(formula)[1])


@lru_cache(maxsize=256)
def _terms(formula: str, columns: tuple[str, ...], parts: tuple[str, ...]) -> Terms:
    response, side = _sides(formula)
    sides = _split(side, parts)
    return joined({name: _part(response, side, columns) for name, side in sides.items()})


def _part(response: Node | None, side: Node, columns: tuple[str, ...]) -> Terms:
    left = () if response is None else (response,)
    taken = {name for node in left for name in names_in(node)}
    others = tuple(Name(name) for name in dict.fromkeys(columns) if name not in taken)
    for column in others:
        if not column.name or column.name in CONSTANTS:
            raise FormulaError(f"The . takes in a column named {column.name!r}: rename or drop it.")
    algebra = TermAlgebra(side, others)
    text = expanded = deparse(call("~", *left, side))
    if others:
        written_out = _replace_dots(side, sum_of(("+", column) for column in others))
        expanded = deparse(call("~", *left, written_out))
    return _assemble(text, expanded, response, algebra)


def _assemble(text: str, expanded: str, response: Node | None, algebra: TermAlgebra) -> Terms:
    found = list(algebra.variables)
    if response and is_indicators(response) and response.args[1:]:
        raise FormulaError(f"As a response, {deparse(response)} goes inside cbind().")
    if response in found:
        place = found.index(response)
        if any(place in term for term in algebra.terms):
            raise FormulaError(f"The response {deparse(found[place])} is on both sides of the ~.")
    kept = [i for i, node in enumerate(found) if _is_variable(node) and node != response]
    position = {old: new for new, old in enumerate(kept)}
    labels = tuple(deparse(found[i]) for i in kept)
    by_order = sorted(algebra.terms, key=len)
    members = [tuple(position[i] for i in t) for t in by_order if all(i in position for i in t)]
    coded = zip(members, _codings(members, len(kept)), strict=True)
    terms = tuple(Term(":".join(labels[i] for i in t), t, contrasted) for t, contrasted in coded)
    variables, offsets = tuple(found[i] for i in kept), tuple(filter(_is_offset, found))
    bars = _bars(found, algebra)
    inside = (v for bar in bars for term in random_terms(bar) for v in term.variables)
    more = tuple(dict.fromkeys(v for v in inside if v not in variables))
    columns = variables + more, labels + tuple(map(deparse, more))
    return Terms(text, expanded, response, *columns, terms, algebra.intercept, offsets, bars=bars)


def _bars(found: Sequence[Node], algebra: TermAlgebra) -> tuple[Node, ...]:
    held = [term for term in algebra.terms if any(is_bar(found[at]) for at in term)]
    for term in held:
        if len(term) > 1:
            bar = deparse(next(filter(is_bar, (found[at] for at in term))))
            raise FormulaError(f"({bar}) cannot be in an interaction. Add it with +.")
    return tuple(found[at] for (at,) in held)


def _is_variable(node: Node) -> bool:
    return not (_is_offset(node) or is_bar(node))


def _is_offset(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "offset"


def _codings(terms: list[tuple[int, ...]], variables: int) -> Iterator[tuple[bool, ...]]:
    """A variable is contrasted when the rest of its term is empty or within an earlier term."""
    holders = [0] * variables  # for each variable, a bit for each earlier term that holds it
    for number, term in enumerate(terms):
        masks = [holders[i] for i in term]
        before = accumulate(masks[:-1], and_, initial=-1)
        after = list(accumulate(masks[:0:-1], and_, initial=-1))[::-1]
        yield tuple(bool(a & b) for a, b in zip(before, after, strict=True))
        for i in term:
            holders[i] |= 1 << number


def _replace_dots(node: Node, value: Node, in_functions: bool = False, binding: int = 0) -> Node:
    """The tree with `value` for each `.`, in brackets where its place binds tighter."""
    if node == DOT:
        return _bracketed(value, binding)
    if not isinstance(node, Call) or not (in_functions or node.function in OPERATORS):
        return node
    if is_sum(node):
        parts = summands(node)
        bindings = [_ADDITION + (parts[1][0] == "-"), *[_ADDITION + 1] * (len(parts) - 1)]
        return sum_of(
            (sign, _replace_dots(part, value, in_functions, binding))
            for (sign, part), binding in zip(parts, bindings, strict=True)
        )
    binding = precedence(node.function, len(node.args))
    args = tuple(_replace_dots(arg, value, in_functions, binding + 1) for arg in node.args)
    return Call(node.function, args, node.keywords)


def _bracketed(node: Node, binding: int) -> Node:
    loose = isinstance(node, Call) and 0 < precedence(node.function, len(node.args)) < binding
    return call("(", node) if loose else node
