"""The variable in which marginal means have their slopes taken."""

from dataclasses import replace

import numpy as np

from glmkit.arrays import Floats
from glmkit.errors import DataError, OptionError
from glmkit.formula.deparse import deparse
from glmkit.formula.syntax import Call, Name, Node, parse
from glmkit.formula.values import Numeric, array_of
from glmkit.formula.variables import NumericVariable
from glmkit.inference.effects.derivatives import change_over, step_at
from glmkit.inference.effects.inputs import Changes, Inputs, Key, check_variable, offsets_of
from glmkit.inference.effects.steps import breaks


class Trend:
    """A numeric column, or a function of one that the formula has, such as log(price)."""

    def __init__(self, inputs: Inputs, label: str) -> None:
        self._inputs, self.label, design = inputs, label, inputs.data.design
        self.name, self.key = _column_and_key(inputs, label)
        value, nodes = inputs.value(self.key), design.terms.variables
        if not isinstance(value, Numeric) or value.data.size != inputs.rows:
            raise OptionError(f"trend must be one column of numbers, and {label} is not.")
        self._sample, readers = inputs.used(value.data.ravel()), inputs.readers[self.name]
        if not all(inputs.holds(nodes[at], self.key) for at in readers):
            raise OptionError(
                f"{self.name} is also in the model outside {label}. Use trend={self.name!r}."
            )
        numeric = [at for at in readers if isinstance(design.variables[at], NumericVariable)]
        found = {at: breaks(inputs, nodes[at], self.name) for at in numeric}
        self.readers = [at for at in found if found[at].has_slope or self.key != self.name]
        if not self.readers or inputs.is_categorical(self.name):
            raise OptionError(
                f"The model has {label} only as levels or steps, so it has no slope. "
                "Compare its values with at= and contrast=."
            )
        self.has_steps = self.key == self.name and (
            len(numeric) < len(readers) or any(b.steps or b.jumps for b in found.values())
        )
        self.is_in_offset = any(inputs.holds(node, self.key) for node in offsets_of(inputs.data))

    def slope(self, node: Node, columns: Changes) -> Floats:
        """An expression's derivative as (its columns, rows), in rows with these columns."""
        key, inputs = self.key, self._inputs
        value = columns[key] if isinstance(key, str) else inputs.evaluate(key, columns)
        assert isinstance(value, Numeric)
        x = value.data.ravel()
        if node in (key, Name(self.name)):
            return np.ones((1, len(x)))

        def at(shift: Floats) -> Floats:
            moved = replace(value, data=(x + shift).reshape(value.data.shape))
            return np.atleast_2d(array_of(inputs.evaluate(node, {**columns, key: moved})).T)

        step = step_at(x, self._sample)
        if not np.isfinite(slopes := change_over(step, at) / step).all():
            raise DataError(f"{deparse(node)} has no slope on the grid. Choose values with at=.")
        return slopes


def _column_and_key(inputs: Inputs, label: str) -> tuple[str, Key]:
    node = Name(label) if label in inputs.values else parse(label)
    if isinstance(node, Call) and len(names := inputs.read_by(node)) == 1:
        nodes = inputs.data.design.terms.variables
        if any(inputs.holds(nodes[at], node) for at in inputs.readers.get(names[0], ())):
            return names[0], node
    name = node.name if isinstance(node, Name) else label
    check_variable(name, inputs.readers)
    return name, name
