"""A smooth as a term: a product of ordinary variables, none of which has contrasts.

One variable holds what is smoothed, and expands to the basis; `by` is another. A random effect is
the product of its arguments. So smooths are stored, averaged and differentiated as any term is.
"""

from collections.abc import Sequence
from dataclasses import replace

from glmkit.arrays import Floats
from glmkit.errors import FormulaError
from glmkit.formula.collation import level_label
from glmkit.formula.deparse import deparse
from glmkit.formula.functions.splines import SMOOTHED
from glmkit.formula.pieces import Piece
from glmkit.formula.smooths.basis import Basis, SmoothVariable
from glmkit.formula.smooths.calls import Plan, SmoothCall, is_smooth
from glmkit.formula.syntax import Call, Node, Text, call
from glmkit.formula.terms import Term, Terms
from glmkit.formula.values import Level
from glmkit.formula.variables import FactorVariable
from glmkit.immutable import immutable


@immutable
class Smoother:
    """All that a smooth term learned from the training rows."""

    call: SmoothCall
    basis: Basis | None  # a random effect has none
    shapes: Floats  # (penalties, columns), diagonal; a random effect's one column serves for all
    sp: tuple[float, ...]  # for each penalty; NaN if it is to be estimated
    by_ordered: bool  # then the first level has no smooth
    # The columns in the textbook's basis, whose penalty is not diagonal. It is not saved.
    mixture: Floats | None = None

    def settled(self, plain: Sequence[Piece]) -> list[Piece]:
        """The term's pieces, from those that its variables would have in any other term."""
        pieces = list(plain)
        if self.basis:
            suffixes = tuple(f".{at + 1}" for at in range(self.basis.size))
            variable = SmoothVariable(self.call.label, "number", suffixes, self.basis)
            pieces[0] = replace(pieces[0], variable=variable)
        if self.by_ordered and isinstance(by := pieces[-1].variable, FactorVariable):
            suffixes = tuple(map(level_label, by.levels[1:]))
            treated = replace(by, contrasts=None, suffixes=suffixes)
            pieces[-1] = replace(pieces[-1], variable=treated, contrasted=True)
        return pieces

    def levels(self, pieces: Sequence[Piece]) -> dict[str, Level | None]:
        """By its label, the level of `by` that each of the term's smooths is for."""
        by, label = pieces[-1].variable, self.call.label
        if self.call.by is None or not isinstance(by, FactorVariable):
            return {label: None}
        return {label + level_label(level): level for level in by.levels[self.by_ordered :]}

    def names(self, pieces: Sequence[Piece], count: int) -> list[str]:
        labels = self.levels(pieces)
        return [f"{label}.{at + 1}" for label in labels for at in range(count // len(labels))]


def smooth_calls(terms: Terms) -> list[Call]:
    """Those that are terms, in the formula's order."""
    calls: dict[str, Call] = {}
    for key, term in terms.by_key.items():
        variables = terms.product(key).variables
        for node in filter(is_smooth, variables):
            if len(variables) > 1:
                raise FormulaError(
                    f"{term.label} has a smooth in an interaction. For a curve in each group, or "
                    "one that multiplies a number, write s(x, by = z); for a surface, te(x, z)."
                )
            if calls.setdefault(label := SmoothCall(node).label, node) != node:
                raise FormulaError(f"The formula has two smooths that are both {label}. Keep one.")
    return list(calls.values())


def with_smooth_terms(terms: Terms, plans: Sequence[Plan]) -> Terms:
    """The ordinary terms and then the planned ones, whose smoothers are yet to be learned."""
    ordinary = [
        term
        for key, term in terms.by_key.items()
        if not any(map(is_smooth, terms.product(key).variables))
    ]
    labels = {v: n for v, n in zip(terms.variables, terms.labels, strict=True) if not is_smooth(v)}
    factors = list(map(_factors, plans))
    for each in factors:
        labels |= each
    places = {node: at for at, node in enumerate(labels)}
    moved = [
        replace(term, variables=tuple(places[terms.variables[at]] for at in term.variables))
        for term in ordinary
    ]
    smooth = [
        Term(deparse(plan.call.node), tuple(map(places.__getitem__, each)), (False,) * len(each))
        for plan, each in zip(plans, factors, strict=True)
    ]
    return replace(
        terms, variables=tuple(labels), labels=tuple(labels.values()), terms=(*moved, *smooth)
    )


def _factors(plan: Plan) -> dict[Node, str]:
    """The variables that a term multiplies, with their labels."""
    smooth = plan.call
    own: dict[Node, str] = {node: deparse(node) for node in smooth.variables}
    if plan.margins:
        own = {call(SMOOTHED, Text(smooth.label), *smooth.variables): smooth.label}
    return own if smooth.by is None else own | {smooth.by: deparse(smooth.by)}
