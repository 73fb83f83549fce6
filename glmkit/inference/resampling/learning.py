"""Whether a formula learned anything that changes what an unpenalised fit predicts."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from glmkit.formula.evaluate import Scope
from glmkit.formula.memory import Memory
from glmkit.formula.syntax import Call, Name, Node
from glmkit.formula.terms import Terms
from glmkit.formula.variables import FactorVariable
from glmkit.sources.model_data import ModelData

# With a constant beside them, their columns have the same span whatever they learn.
_SAME_SPAN = ("poly", "scale", "center", "standardize")


class _Recorder(Memory):
    def __init__(self, learned: dict[str, Any]) -> None:
        super().__init__(learned)
        self.recalled: list[str] = []

    def recall_whole(self, key: str, compute: Callable[[], Any], refusal: str) -> Any:
        self.recalled.append(key)
        return super().recall_whole(key, compute, refusal)


def learns_from_rows(data: ModelData) -> bool:
    """If not, a refit of some of the encoded rows predicts as a refit of the formula would."""
    recipe, terms = data.recipe, data.recipe.terms
    if any(term.smoother and term.smoother.basis for term in terms.terms):
        return True
    others = replace(recipe, terms=replace(terms, variables=()), subset=None).expressions
    if any(_learns(data, node) for node in others):
        return True
    for at, variable in data.design.variables.items():
        node = terms.variables[at]
        nodes = [node]
        margins = (_has_margins(part, variable.label) for part in terms.parts.values())
        if isinstance(node, Call) and node.function in _SAME_SPAN and all(margins):
            nodes = [
                arg for arg, key in zip(node.args, node.keywords, strict=True) if key != "coefs"
            ]
        if any(_learns(data, part, isinstance(variable, FactorVariable)) for part in nodes):
            return True
    return False


def _learns(data: ModelData, node: Node, is_factor: bool = False) -> bool:
    """A factor's levels do not count: one that is lost leaves a column that cannot be estimated."""
    if isinstance(node, Name):
        return False
    scope = Scope(data.table, memory := _Recorder(data.learned), data.recipe.context)
    scope.evaluate(node)
    statistics = [key for key in memory.recalled if not (is_factor and "levels of " in key)]
    # What the user's own function does with the other rows cannot be seen.
    return bool(statistics) or any(map(callable, scope.borrowed.values()))


def _has_margins(terms: Terms, label: str) -> bool:
    """Whether each term with this variable is also in the model without it."""
    present = {*terms.by_key, *([frozenset()] if terms.intercept else [])}
    return all(key - {label} in present for key in terms.by_key)
