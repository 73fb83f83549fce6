"""Which slopes and comparisons tell a column's effect, and their averages over some rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from glmkit.errors import DataError
from glmkit.formula.collation import level_label
from glmkit.formula.deparse import deparse
from glmkit.formula.syntax import Name, Node
from glmkit.formula.values import Factor, Numeric, Value
from glmkit.formula.variables import FactorVariable, NumericVariable
from glmkit.inference.effects.averages import Arrays, Averager, Averages, Scenario
from glmkit.inference.effects.derivatives import derivative
from glmkit.inference.effects.inputs import Inputs, Key
from glmkit.inference.effects.populations import is_defined, offset_of, offset_shift, repeated
from glmkit.inference.effects.settings import Settings
from glmkit.inference.effects.steps import (
    MAX_JUMPS,
    breaks,
    distinct_values,
    is_continuous,
    is_logical,
    named_jumps,
)


class Slope(NamedTuple):
    """In one column of a variable or of a step."""

    labels: list[str]
    key: Key
    column: int
    readers: Sequence[int]  # the model's variables that it moves
    held: Sequence[Node] = ()

    def averages(self, averager: Averager) -> Averages:
        inputs, design, key, slopes = averager.inputs, averager.design, self.key, {}
        held, rows = {step: inputs.value(step) for step in self.held}, inputs.data.rows
        slope = partial(derivative, inputs=inputs, key=key, column=self.column, held=held)
        for at in self.readers:
            if isinstance(design.terms.variables[at], Name):
                unit = np.arange(len(design.variables[at].suffixes)) == self.column
                slopes[at] = np.broadcast_to(unit[:, None].astype(float), (len(unit), rows))
            else:
                slopes[at] = slope(partial(inputs.variable, at))
        offset = partial(offset_of, inputs, [key])
        return averager.slope(slopes, slope(offset) if np.ndim(offset({})) else np.zeros(rows))


class LevelsOf(NamedTuple):
    """Every row is given each level in turn of some variables that nothing else depends on."""

    labels: list[str]  # of each level but the first
    arrays: Arrays

    def averages(self, averager: Averager) -> Averages:
        return averager.by_level(self.arrays, len(self.labels) + 1)


class ValuesOf(NamedTuple):
    """Every row is given each value in turn of a column or a step."""

    labels: list[str]  # of each value but the first
    key: Key
    values: Value

    def averages(self, averager: Averager) -> Averages:
        count = len(self.labels) + 1
        columns = (repeated(self.values, place, averager.inputs.rows) for place in range(count))
        return _means_with(averager, self.key, columns, count)


class UnitRise(NamedTuple):
    """The rows as they are, and with one added to a column."""

    labels: list[str]
    key: str
    column: int

    def averages(self, averager: Averager) -> Averages:
        value = averager.inputs.values[self.key]
        assert isinstance(value, Numeric)
        unit = np.eye(value.data.shape[1])[self.column] if value.data.ndim == 2 else 1
        return _means_with(averager, self.key, [value, replace(value, data=value.data + unit)], 2)


Effect = Slope | LevelsOf | ValuesOf | UnitRise


def _readers(inputs: Inputs, key: Key) -> list[int]:
    design = inputs.data.design
    return [at for at in design.variables if inputs.holds(design.terms.variables[at], key)]


def _means_with(averager: Averager, key: Key, columns: Iterable[Value], count: int) -> Averages:
    inputs = averager.inputs
    readers = _readers(inputs, key)

    def scenario(column: Value) -> Scenario:
        try:
            changed = {at: inputs.used(inputs.variable(at, {key: column})) for at in readers}
        except DataError:  # a combination of levels that the fit never saw
            return None
        if not all(map(is_defined, changed.values())):
            return None
        return changed, offset_shift(inputs, {key: column})

    return averager.means(readers, map(scenario, columns), count)


class EffectFinder:
    """Reads the fit's rows or, if it holds none, new ones; then its factors give the levels."""

    def __init__(self, inputs: Inputs, are_new: bool) -> None:
        self.inputs, self.design, self._are_new = inputs, inputs.data.design, are_new
        self._stepped: set[int | Node] = set()
        self.is_guessing = False  # whether it took steps or levels from new rows

    def settings(self, name: str) -> Settings:
        """A categorical column's levels."""
        found = self._known_levels(name) if self._are_new else None
        self.is_guessing |= self._are_new and not found
        return found or Settings.occurring(self.inputs, name)

    def _known_levels(self, name: str) -> Settings | None:
        """Those of a factor in the model that has the column's own values as its levels."""
        inputs, value = self.inputs, self.inputs.values[name]
        if isinstance(value, Numeric) and value.kind == "logical":
            return Settings([False, True], value.holding(np.arange(2.0)))
        for at in inputs.readers.get(name, ()):
            variable, node = self.design.variables[at], self.design.terms.variables[at]
            if not isinstance(variable, FactorVariable) or inputs.read_by(node) != [name]:
                continue
            codes, levels = np.arange(len(variable.levels)), variable.levels
            try:
                values: Value = Factor(codes, levels)
                if isinstance(value, Numeric):
                    values = value.holding(np.array(levels, dtype=float))
                found = variable.conform(inputs.evaluate(node, {name: values}), None)
            except ValueError:
                continue
            if np.array_equal(found, codes):
                return Settings(list(levels), values)
        return None

    def differences(self, name: str) -> Iterator[Effect]:
        """A slope for each numeric column, and an effect for each step and factor made from it."""
        inputs, readers, value = self.inputs, self.inputs.readers[name], self.inputs.values[name]
        if inputs.is_categorical(name):
            yield self._levels(name)
            return
        assert isinstance(value, Numeric)
        nodes = self.design.terms.variables
        found = {at: breaks(inputs, nodes[at], name) for at in self._numeric(readers)}
        self.is_guessing |= self._are_new and not all(is_continuous(nodes[at]) for at in found)
        jumps = named_jumps(found.values(), value, name)
        is_listed = len(jumps) <= MAX_JUMPS
        if sloped := [at for at in found if found[at].has_slope]:
            held = [step for at in sloped for step in found[at].held]
            for column, suffix in enumerate(NumericVariable.of(name, value).suffixes):
                label = name + suffix + ("" if is_listed else ": between jumps")
                yield Slope([label], name, column, sloped, held)
        elif not is_listed:
            raise DataError(
                f"{name} has no slope, and the fit jumps at more than {MAX_JUMPS} of its values. "
                "Make its groups a factor, or name the other variables."
            )
        for place, sides in jumps.items() if is_listed else ():
            yield self._change(name, f"{name}: jump at {place}", sides)
        yield from self._steps([step for some in found.values() for step in some.steps])
        yield from self._factors(readers)

    def ratios(self, name: str) -> Iterator[Effect]:
        """A slope has no ratio, so a number rises by one, or goes from 0 to 1 if it is a switch."""
        inputs, readers, value = self.inputs, self.inputs.readers[name], self.inputs.values[name]
        if inputs.is_categorical(name):
            yield self._levels(name)
        elif not self._numeric(readers):
            yield from self._factors(readers)
        else:
            assert isinstance(value, Numeric)
            x = inputs.used(value.data.T)
            if x.ndim == 1 and np.isin(x[~np.isnan(x)], (0, 1)).all():
                yield self._change(name, f"{name}: 1 vs 0", (0, 1))
                return
            for column, suffix in enumerate(NumericVariable.of(name, value).suffixes):
                yield UnitRise([f"{name}{suffix}: +1"], name, column)

    def _numeric(self, positions: Iterable[int]) -> list[int]:
        return [at for at in positions if isinstance(self.design.variables[at], NumericVariable)]

    def _factors(self, positions: Iterable[int]) -> Iterator[Effect]:
        """cut(x, ...) and x > 3 have no slope; their levels are compared instead."""
        for at in positions:
            variable = self.design.variables[at]
            if isinstance(variable, FactorVariable) and at not in self._stepped:
                self._stepped.add(at)
                labels = [variable.label + level_label(level) for level in variable.levels]
                yield LevelsOf(labels[1:], {at: np.arange(len(labels))})

    def _steps(self, steps: Sequence[Node]) -> Iterator[Effect]:
        """A step with two values is a difference; any other is a variable with its own slope."""
        values = {step: distinct_values(self.inputs, step) for step in steps}
        switches = [step for step in values if len(values[step]) == 2]
        for step in values:
            is_covered = any(s != step and self.inputs.holds(step, s) for s in switches)
            if is_covered or step in self._stepped:
                continue
            self._stepped.add(step)
            if step in switches:
                low, high = (f"{value:z.7g}" for value in values[step])
                low, high = ("FALSE", "TRUE") if is_logical(self.inputs, step) else (low, high)
                yield self._change(step, f"{deparse(step)}: {high} vs {low}", values[step])
            else:
                readers = self._numeric(_readers(self.inputs, step))
                yield Slope([f"{deparse(step)}: per unit"], step, 0, readers)

    def _levels(self, name: str) -> Effect:
        inputs, nodes, readers = self.inputs, self.design.terms.variables, self.inputs.readers[name]
        levels, values = self.settings(name)
        if len(levels) < 2 and self._are_new:
            raise DataError(f"newdata has one level of {name}, and the fit does not list the rest.")
        labels = [name + level_label(level) for level in levels[1:]]
        is_alone = all(inputs.read_by(nodes[at]) == [name] for at in readers)
        if not is_alone or np.ndim(offset_of(inputs, [name], {})):
            return ValuesOf(labels, name, values)
        if not self._are_new:
            examples = inputs.levels(name)[1]
            return LevelsOf(labels, {at: inputs.variable(at, {})[..., examples] for at in readers})
        found = {at: inputs.evaluate(nodes[at], {name: values}) for at in readers}
        variables = self.design.variables
        return LevelsOf(labels, {at: variables[at].conform(found[at], None) for at in readers})

    def _change(self, key: Key, label: str, ends: Iterable[float]) -> Effect:
        """From giving every row one number to giving it another."""
        value = self.inputs.value(key)
        assert isinstance(value, Numeric)
        data = np.array([np.full(value.data.shape[1:], end, dtype=float) for end in ends])
        return ValuesOf([label], key, replace(value, data=data))
