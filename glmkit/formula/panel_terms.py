"""fixest's formula: y ~ x | a + b^c + d[z] | endogenous ~ instruments."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache, partial, reduce
from itertools import compress, starmap
from typing import Any, NamedTuple, TypeGuard

from glmkit.errors import FormulaError
from glmkit.formula.algebra import DOT, OPERATORS
from glmkit.formula.deparse import deparse
from glmkit.formula.syntax import Call, Name, Node, Number, call, names_in, parse, sum_of, summands
from glmkit.formula.terms import (
    Term,
    TermKey,
    Terms,
    _part,
    _sides,
    check_is_text,
    updated,
)

_SHAPE = "y ~ x | absorbed effects | endogenous ~ instruments"


class AbsorbedTerm(NamedTuple):
    """An intercept, some slopes or both, for each combination of some variables' values."""

    groups: tuple[Node, ...]
    slopes: tuple[Node, ...] = ()
    intercept: bool = True

    @property
    def label(self) -> str:
        return "^".join(map(deparse, self.groups))

    @property
    def labels(self) -> list[str]:
        """Of each set of effects, as fixest names them."""
        slopes = (f"{self.label}[[{deparse(slope)}]]" for slope in self.slopes)
        return [*[self.label] * self.intercept, *slopes]


def _is_formula(node: Node) -> TypeGuard[Call]:
    return isinstance(node, Call) and node.function == "~"


class Sides(NamedTuple):
    """The parts of a formula as they were written."""

    response: Node | None
    exogenous: Node
    absorbed: Node | None = None
    endogenous: Node | None = None
    instruments: Node | None = None

    @staticmethod
    def of(tree: Node) -> "Sides":
        instruments = None
        if _is_formula(tree) and len(tree.args) == 2 and _is_formula(tree.args[0]):
            tree, instruments = tree.args
        if not _is_formula(tree):
            raise FormulaError(f"A formula needs a ~, as in 'y ~ x'; {deparse(tree)!r} has none.")
        *left, side = tree.args
        parts = [side]
        while isinstance(parts[0], Call) and parts[0].function == "|":
            parts[:1] = parts[0].args
        endogenous = parts.pop() if instruments else None
        if not 1 <= len(parts) <= 2 or any(map(_is_formula, left)):
            raise FormulaError(
                f"The parts of {deparse(tree)} are not those of {_SHAPE}. Either of the last two "
                "may be left out, and 1 stands for no x."
            )
        absorbed = parts[1] if parts[1:] and not isinstance(parts[1], Number) else None
        return Sides(left[0] if left else None, parts[0], absorbed, endogenous, instruments)

    @property
    def tree(self) -> Node:
        side = reduce(partial(call, "|"), filter(None, self[1:4]))
        tree = call("~", *filter(None, [self.response]), side)
        return call("~", tree, self.instruments) if self.instruments else tree


@dataclass(frozen=True)
class PanelTerms(Terms):
    """The terms are the regressors, the endogenous ones first. `variables` has every part's."""

    sides: Sides = field(kw_only=True)
    absorbed: tuple[AbsorbedTerm, ...] = ()
    endogenous: frozenset[TermKey] = frozenset()
    instruments: frozenset[TermKey] = frozenset()

    @property
    def has_constant(self) -> bool:
        return self.intercept or any(term.intercept for term in self.absorbed)

    @property
    def absorbed_variables(self) -> list[Node]:
        return _variables(self.absorbed)

    def first_stage(self, response: Node | None, also: Iterable[Node] = ()) -> "PanelTerms":
        """On the instruments. A row is left out if it lacks any of the variables in `also`."""
        sides = self.sides
        assert sides.instruments
        unwanted = [("+", node) for node in (Number(1), *self.offsets)]
        written = sides.instruments, sides.exogenous
        kept = ([part for part in summands(side) if part not in unwanted] for side in written)
        parts = list(map(sum_of, filter(None, kept)))
        # With no constant the first factor has every level, and the regressors must keep theirs.
        side = reduce(_sum, parts if self.has_constant else parts[::-1])
        whole = _of_sides(Sides(response, side, sides.absorbed), tuple(also))
        own = (_part(None, part, ()) for part in (sides.exogenous, sides.instruments))
        return replace(whole, terms=_coded_apart(whole, *own))


def panel_terms_of(formula: str, columns: Callable[[], Sequence[str]]) -> PanelTerms:
    """A `.` among the regressors stands for the columns that no other part names."""
    check_is_text(formula)
    sides = Sides.of(parse(formula))
    if DOT.name in names_in(sides.exogenous):
        taken = {name for part in sides[2:] if part for name in names_in(part)}
        others = tuple(name for name in columns() if name not in taken)
        expanded = _part(sides.response, sides.exogenous, others).expanded
        sides = sides._replace(exogenous=_sides(expanded)[1])
    return _of_sides(sides)


def panel_terms_in(tree: Node) -> PanelTerms:
    return _of_sides(Sides.of(tree))


@lru_cache(maxsize=256)
def _of_sides(sides: Sides, also: tuple[Node, ...] = ()) -> PanelTerms:
    if any(DOT.name in names_in(part) for part in sides[2:] if part):
        raise FormulaError("A . can stand only among the regressors, before the first |.")
    regressors = _part(sides.response, sides.exogenous, ())
    absorbed = _absorbed_terms(sides.absorbed) if sides.absorbed else ()
    others, endogenous, instruments = [*_variables(absorbed), *also], set(), set()
    if sides.endogenous and sides.instruments:
        inner, outer = (_part(sides.response, side, ()) for side in sides[3:] if side)
        _check_roles(regressors, inner, outer)
        endogenous, instruments = set(inner.by_key), set(outer.by_key)
        whole = _part(sides.response, _sum(sides.endogenous, sides.exogenous), ())
        regressors = replace(whole, terms=_coded_apart(whole, regressors, inner))
        others += outer.variables
    variables = tuple(dict.fromkeys([*regressors.variables, *others]))
    given: dict[str, Any] = {each.name: getattr(regressors, each.name) for each in fields(Terms)}
    given |= dict.fromkeys(["text", "expanded"], deparse(sides.tree))
    given |= {"variables": variables, "labels": tuple(map(deparse, variables))}
    inner_terms = [regressors.by_key[key] for key in endogenous]
    given["terms"] = tuple(sorted(regressors.terms, key=lambda term: term not in inner_terms))
    given["intercept"] &= not any(term.intercept for term in absorbed)
    given |= {"endogenous": frozenset(endogenous), "instruments": frozenset(instruments)}
    return PanelTerms(**given, sides=sides, absorbed=absorbed)


def _sum(first: Node, second: Node) -> Node:
    """Brackets keep the second part from removing a term of the first."""
    parts = summands(second)
    if any(sign == "-" and not isinstance(node, Number) for sign, node in parts):
        parts = [("+", call("(", second))]
    return first if second == Number(1) else sum_of([*summands(first), *parts])


def _coded_apart(whole: Terms, exogenous: Terms, other: Terms) -> tuple[Term, ...]:
    """The terms of two parts, whose factors have contrasts as they would in their own part.

    In one formula, R's rule would take e:x to hold the x of x:f, which would then lose a column.
    An exogenous term is in both stages, so it alone can be the margin of a term in another part.
    """

    def coded(key: TermKey, term: Term) -> Term:
        part = exogenous if key in exogenous.by_key else other
        own = part.by_key[key]
        held = {part.labels[at] for at in compress(own.variables, own.contrasted)}
        if part is other:
            held |= {label for label in key if key - {label} in exogenous.by_key}
        return replace(term, contrasted=tuple(whole.labels[at] in held for at in term.variables))

    return tuple(starmap(coded, whole.by_key.items()))


def _variables(terms: Iterable[AbsorbedTerm]) -> list[Node]:
    return list(dict.fromkeys(node for term in terms for node in (*term.groups, *term.slopes)))


def _check_roles(exogenous: Terms, endogenous: Terms, instruments: Terms) -> None:
    for terms in (endogenous, instruments):
        if not terms.terms or terms.offsets or not terms.intercept:
            raise FormulaError(
                "Each side of endogenous ~ instruments needs a term, and takes no offset, 0 or -1."
            )
    roles = {"exogenous": exogenous, "endogenous": endogenous, "an instrument": instruments}
    seen: dict[TermKey, str] = {}
    for role, terms in roles.items():
        for key, term in terms.by_key.items():
            if seen.setdefault(key, role) != role:
                raise FormulaError(
                    f"{term.label} is both {seen[key]} and {role}. Write it once: the exogenous "
                    "regressors are instruments already."
                )


def _absorbed_terms(side: Node) -> tuple[AbsorbedTerm, ...]:
    """Terms with the same groups are one."""
    found: dict[frozenset[Node], AbsorbedTerm] = {}
    for sign, node in summands(side):
        term = _absorbed_term(node if sign == "+" else call("-", node))
        old = found.get(key := frozenset(term.groups), term)
        slopes = tuple(dict.fromkeys(old.slopes + term.slopes))
        found[key] = AbsorbedTerm(old.groups, slopes, old.intercept or term.intercept)
    return tuple(found.values())


def _absorbed_term(node: Node) -> AbsorbedTerm:
    match node:
        case Call("(", (inner,)):
            return _absorbed_term(inner)
        case Call("^", (left, right)):
            first, last = _absorbed_term(left), _absorbed_term(right)
            if not first.slopes:
                return last._replace(groups=first.groups + last.groups)
        case Call("[" | "[[" as bracket, (groups, *inside)):
            parts = [part for slope in inside for part in summands(slope)]
            if parts and all(sign == "+" and _is_variable(slope) for sign, slope in parts):
                slopes = tuple(slope for _, slope in parts)
                return AbsorbedTerm(_absorbed_term(groups).groups, slopes, bracket == "[")
        case _ if _is_variable(node):
            return AbsorbedTerm((node,))
    raise FormulaError(
        f"{deparse(node)} cannot be absorbed. Write a for a factor, a^b for the combinations of "
        "two, a[x] for a factor with slopes in x, or a[[x]] for the slopes alone."
    )


def _is_variable(node: Node) -> bool:
    if isinstance(node, Call):
        return node.function not in (*OPERATORS, "|", "~", "offset")
    return isinstance(node, Name) and bool(node.name)


def combined_groups(node: Node) -> tuple[Node, ...]:
    """The variables of a^b, where that names clusters."""
    is_power = isinstance(node, Call) and node.function == "^"
    return _absorbed_term(node).groups if is_power else (node,)


@updated.register
def _(old: PanelTerms, new: str) -> Terms:
    """A part that the new formula lacks stays. `| 0` takes the absorbed effects away."""
    check_is_text(new)
    before, given = old.sides, Sides.of(tree := parse(new))
    plain = _part(before.response, before.exogenous, ())
    plain = updated(plain, deparse(Sides(given.response, given.exogenous).tree))
    has_effects = deparse(given._replace(absorbed=None).tree) != deparse(tree)
    absorbed = _updated_sum(before.absorbed, given.absorbed) if has_effects else before.absorbed
    pairs = zip(before[3:], given[3:], strict=True)
    stages = [_updated_sum(kept, side) if side else kept for kept, side in pairs]
    stages = stages if stages[0] else [None, None]
    if stages[0] and not stages[1]:
        raise FormulaError(f"{deparse(stages[0])} is endogenous, and has no instrument left.")
    return _of_sides(Sides(plain.response, _sides(plain.expanded)[1], absorbed, *stages))


def _updated_sum(old: Node | None, new: Node | None) -> Node | None:
    kept: dict[Node, None] = {}
    for sign, node in summands(new) if new else ():
        for _, part in (summands(old) if old else ()) if node == DOT else [("+", node)]:
            if sign == "+":
                kept[part] = None
            else:
                kept.pop(part, None)
    return sum_of(("+", node) for node in kept) if kept else None
