"""What says which rows and columns a model has, apart from the data."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Any, Literal

import numpy as np

from glmkit.arrays import Floats
from glmkit.formula.syntax import Name, Node, names_in
from glmkit.formula.terms import Terms
from glmkit.formula.values import Numeric
from glmkit.immutable import cached, immutable

ResponseKind = Literal["numbers", "proportions", "classes", "ordered", "none"]


@immutable
class Recipe:
    """A formula, and the options that choose rows and columns."""

    terms: Terms
    response: ResponseKind = "numbers"
    weights: Node | Numeric | None = None
    offset: Node | Numeric | None = None
    subset: Node | Numeric | None = None  # an array is a condition, or positions from 0
    contrasts: Mapping[str, Any] | None = None
    context: Mapping[str, Any] = field(default_factory=dict)
    # A penalty would shrink the other levels towards the one that contrasts leave out.
    every_level: bool | frozenset[str] = False  # all factors, or these, get a column for each level
    wide: bool = False  # the model selects among its columns, so it can take far more
    new_weights: Node | Numeric | None = None  # of new rows, for a prediction interval
    new_offset: Node | Numeric | None = None  # of new rows, in place of the first part's own

    @property
    def offsets(self) -> list[Node | Numeric]:
        """Those of each part of the formula in turn. The options are for the first."""
        first = self.terms.split[0][1].offsets if self.terms.split else self.terms.offsets
        later = self.terms.offsets[len(first) :]
        if self.new_offset is not None:
            return [self.new_offset, *later]
        return [*first, *([] if self.offset is None else [self.offset]), *later]

    def total_offset(self, values: Sequence[Floats]) -> Floats:
        """From a value for each of `offsets`. Each part of a split formula has its own sum."""
        if not self.terms.split:
            return sum(values[1:], values[0])
        later = [at for at, (_, part) in enumerate(self.terms.split) if at for _ in part.offsets]
        owners = [0] * (len(values) - len(later)) + later
        totals = np.zeros((len(self.terms.split), *np.broadcast_shapes(*map(np.shape, values))))
        for at, value in zip(owners, values, strict=True):
            totals[at] += value
        return totals

    @cached
    def inputs(self) -> list[Node]:
        """All that is evaluated to predict."""
        nodes = [self.terms.variables[at] for at in self.terms.in_terms]
        nodes += [node for term in self.terms.random for node in term.variables]
        return nodes + [n for n in (*self.offsets, self.new_weights) if isinstance(n, Node)]

    @cached
    def input_names(self) -> list[str]:
        """The columns that new data may supply, and not the constants that it may bring again."""
        constants = {name for name, v in self.context.items() if not isinstance(v, Name)}
        return [name for node in self.inputs for name in names_in(node) if name not in constants]

    @property
    def expressions(self) -> list[Node]:
        """All that is evaluated on the training data."""
        parts = [self.terms.response, *self.terms.variables, self.weights, self.subset]
        return [part for part in parts + self.offsets if not isinstance(part, Numeric | None)]

    @property
    def beside_terms(self) -> list[Node]:
        """The response, the weights and the offsets."""
        parts = [self.terms.response, self.weights, *self.offsets]
        return [part for part in parts if not isinstance(part, Numeric | None)]
