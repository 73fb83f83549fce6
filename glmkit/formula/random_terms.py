"""lme4's notation, as in (x | g): effects that vary between the levels of a grouping."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from glmkit.errors import FormulaError
from glmkit.formula.algebra import DOT, TermAlgebra
from glmkit.formula.deparse import deparse
from glmkit.formula.syntax import Call, Node, Number, call, sum_of


class RandomTerm(NamedTuple):
    """Effects that are correlated with each other, and with no others."""

    effects: Node  # the right-hand side of a formula
    groups: tuple[Node, ...]  # each combination of their values is a level

    @property
    def grouping(self) -> str:
        return ":".join(map(deparse, self.groups))

    @property
    def node(self) -> Call:
        """As it is written, but for its brackets."""
        return call("|", self.effects, product_of(self.groups))

    @property
    def variables(self) -> list[Node]:
        return [*TermAlgebra(self.effects, ()).variables, *self.groups]


def random_terms(bar: Node) -> Iterator[RandomTerm]:
    """What a bar stands for, once any nesting and any double bar are written out."""
    assert isinstance(bar, Call)
    effects, groups = (TermAlgebra(side, (DOT,)) for side in bar.args)
    for node in (*effects.variables, *groups.variables):
        if node == DOT or getattr(node, "function", None) in ("|", "||", "offset"):
            raise FormulaError(f"{deparse(node)} cannot stand inside ({deparse(bar)}).")
    if not groups.terms:
        raise FormulaError(f"({deparse(bar)}) needs a column of groups after the bar.")
    if not (effects.terms or effects.intercept):
        raise FormulaError(
            f"({deparse(bar)}) has no effect before the bar. Write 1 for an intercept."
        )
    sides = [bar.args[0]]
    if bar.function == "||":
        slopes = (
            sum_of([("+", Number(0)), ("+", product_of(each))]) for each in _products(effects)
        )
        sides = [*[Number(1)] * effects.intercept, *slopes]
    is_nested = isinstance(bar.args[1], Call) and bar.args[1].function == "/"
    # As in lme4, a/b is b:a and then a.
    order = slice(None, None, -1 if is_nested else 1)
    for factors in _products(groups)[order]:
        yield from (RandomTerm(side, factors[order]) for side in sides)


def refuse_bars(model: str, bars: Sequence[Node]) -> None:
    """For a model that has no random effects."""
    if bars:
        raise FormulaError(
            f"({deparse(bars[0])}) is a random term, which {model} cannot fit. Use lmer(), or "
            "glmer() or glmer_nb() for other families; gam() takes "
            """s(group, bs = "re"). A logical 'or' goes inside I()."""
        )


def _products(algebra: TermAlgebra) -> list[tuple[Node, ...]]:
    variables = list(algebra.variables)
    return [tuple(variables[at] for at in term) for term in algebra.terms]


def product_of(factors: Sequence[Node]) -> Node:
    return factors[0] if len(factors) == 1 else call(":", product_of(factors[:-1]), factors[-1])
