"""Average marginal effects on the response scale, with delta-method errors where there can be."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glmkit.errors import DataError, OptionError, listing, suggestion
from glmkit.formula.collation import level_label
from glmkit.formula.deparse import deparse
from glmkit.formula.syntax import Name, Node, names_in
from glmkit.formula.values import Numeric, Value
from glmkit.formula.variables import FactorVariable, NumericVariable
from glmkit.inference.effects.averages import Averager, Averages, Scenario, averager
from glmkit.inference.effects.derivatives import derivative
from glmkit.inference.effects.inputs import Changes, Inputs, Key, array_of, offsets_of, taken
from glmkit.inference.effects.steps import (
    MAX_JUMPS,
    breaks,
    distinct_values,
    is_logical,
    named_jumps,
)
from glmkit.linalg.aliasing import generic_weights
from glmkit.progress import progress
from glmkit.results.predictive import LinearPredictive, Predictive
from glmkit.sources.text import TextData

_Effects = tuple[list[str], Averages]  # a label for each
_COLUMNS = ["estimate", "std_error", "conf_low", "conf_high", "statistic", "p_value"]


def margins(
    model: Predictive | LinearPredictive, variables: Sequence[str], level: float
) -> tuple[pd.DataFrame, list[str]]:
    """The table, and what must be said beside it.

    Each outcome has a row for each numeric column, each step in one, and each later factor level.
    """
    inputs = Inputs.of(model.data)
    names, notes = _chosen(inputs, variables)
    finder = _EffectFinder(inputs, averager(model, inputs))
    found = [effects for name in progress(names, "margins") for effects in finder.effects(name)]
    index = pd.Index([label for labels, _ in found for label in labels])
    effects = Averages.stacked(averages for _, averages in found)
    if model.outcomes:
        response = model.data.response_label
        index = pd.MultiIndex.from_product([index, model.outcomes], names=["term", response])
    if isinstance(model, LinearPredictive):
        return _with_errors(model, effects, level).set_axis(index), notes
    notes.append("There are no errors or tests, because the fit's estimates have no covariance.")
    frame = pd.DataFrame({"estimate": effects.values.ravel()}, index)
    return frame.reindex(columns=_COLUMNS), notes


def _chosen(inputs: Inputs, variables: Sequence[str]) -> tuple[list[str], list[str]]:
    """The columns whose effects are wanted, and a note of any that must be left out."""
    text = list(names_in(inputs.data.text)) if isinstance(inputs.data, TextData) else []
    known = [name for name in inputs.readers if name not in text]
    reason = (
        f"{listing(text)} is text for a string kernel, so it has no slope or levels to compare."
    )
    if text and (not known or set(text) & set(variables)):
        raise DataError(f"{reason} Give predict() the strings that interest you.")
    if not known:
        raise DataError("The model has no predictors, and so no marginal effects.")
    for name in variables:
        if name not in known:
            raise OptionError(
                f"{name!r} is not among the model's variables: {listing(known, 12)}."
                + suggestion(name, known)
            )
    return list(dict.fromkeys(variables or known)), [reason] if text and not variables else []


def _with_errors(model: LinearPredictive, effects: Averages, level: float) -> pd.DataFrame:
    changes, (count, outcomes) = effects.on_link_scale, effects.values.shape
    if predictors := len(model.coefficients.predictors):
        # Every outcome depends on every linear predictor, and these weights let none cancel.
        changes = sparse.kron(generic_weights(predictors)[None], changes, format="csr")
        changes = changes[np.repeat(np.arange(count), outcomes)]
    found = model.coefficients.combine(*map(model.by_coefficient, (effects.gradients, changes)))
    return found.valued(effects.values.ravel()).table(level)


class _EffectFinder:
    """Decides which slopes and differences tell a column's effect."""

    def __init__(self, inputs: Inputs, averager: Averager) -> None:
        self.inputs, self.design, self.averager = inputs, inputs.data.design, averager
        self.stepped: set[int | Node] = set()

    def effects(self, name: str) -> Iterator[_Effects]:
        readers, value = self.inputs.readers[name], self.inputs.values[name]
        if self.inputs.is_categorical(name):
            yield self._by_level(name)
            return
        assert isinstance(value, Numeric)
        nodes = self.design.terms.variables
        found = {at: breaks(self.inputs, nodes[at], name) for at in self._numeric(readers)}
        jumps = named_jumps(found.values(), value, name)
        is_listed = len(jumps) <= MAX_JUMPS
        if sloped := [at for at in found if found[at].has_slope]:
            held = {step: self.inputs.value(step) for at in sloped for step in found[at].held}
            for column, suffix in enumerate(NumericVariable.of(name, value).suffixes):
                label = name + suffix + ("" if is_listed else ": between jumps")
                yield self._slope(name, column, label, sloped, held)
        elif not is_listed:
            raise DataError(
                f"{name} has no slope, and the fit jumps at more than {MAX_JUMPS} of its values. "
                "Make its groups a factor, or name the other variables."
            )
        for place, sides in jumps.items() if is_listed else ():
            yield self._change(name, f"{name}: jump at {place}", sides)
        yield from self._steps([step for some in found.values() for step in some.steps])
        # cut(x, ...) and x > 3 have no slope; their levels are compared instead.
        for at in readers:
            variable = self.design.variables[at]
            if isinstance(variable, FactorVariable) and at not in self.stepped:
                self.stepped.add(at)
                labels = [variable.label + level_label(level) for level in variable.levels]
                means = self.averager.by_level({at: np.arange(len(labels))}, len(labels))
                yield labels[1:], means.against_first()

    def _numeric(self, positions: Iterable[int]) -> list[int]:
        return [at for at in positions if isinstance(self.design.variables[at], NumericVariable)]

    def _readers(self, key: Key) -> list[int]:
        nodes = self.design.terms.variables
        return [at for at in self.design.variables if self.inputs.holds(nodes[at], key)]

    def _steps(self, steps: Sequence[Node]) -> Iterator[_Effects]:
        """A step with two values is a difference; any other is a variable with its own slope."""
        values = {step: distinct_values(self.inputs, step) for step in steps}
        switches = [step for step in values if len(values[step]) == 2]
        for step in values:
            is_covered = any(s != step and self.inputs.holds(step, s) for s in switches)
            if is_covered or step in self.stepped:
                continue
            self.stepped.add(step)
            if step in switches:
                low, high = (f"{value:z.7g}" for value in values[step])
                low, high = ("FALSE", "TRUE") if is_logical(self.inputs, step) else (low, high)
                yield self._change(step, f"{deparse(step)}: {high} vs {low}", values[step])
            else:
                readers = self._numeric(self._readers(step))
                yield self._slope(step, 0, f"{deparse(step)}: per unit", readers, {})

    def _offsets(self, key: Key) -> list[Node]:
        return [node for node in offsets_of(self.inputs.data) if self.inputs.holds(node, key)]

    def _offset(self, key: Key, changes: Changes) -> Any:
        """The part of the offset that depends on a column."""
        values = (self.inputs.evaluate(node, changes) for node in self._offsets(key))
        return sum(np.ravel(array_of(value)) for value in values)

    def _slope(
        self, key: Key, column: int, label: str, readers: Sequence[int], held: Changes
    ) -> _Effects:
        inputs, slopes, rows = self.inputs, {}, self.inputs.data.rows
        for at in readers:
            variable = self.design.variables[at]
            if isinstance(self.design.terms.variables[at], Name):
                unit = np.arange(len(variable.suffixes)) == column
                slopes[at] = np.broadcast_to(unit[:, None].astype(float), (len(unit), rows))
            else:
                slopes[at] = derivative(partial(inputs.variable, at), inputs, key, column, held)
        offset = np.zeros(rows)
        if self._offsets(key):
            offset = derivative(partial(self._offset, key), inputs, key, column, held)
        return [label], self.averager.slope(slopes, offset)

    def _by_level(self, name: str) -> _Effects:
        inputs, nodes = self.inputs, self.design.terms.variables
        levels, examples = inputs.levels(name)
        labels, readers = [name + level_label(level) for level in levels], inputs.readers[name]
        if all(inputs.read_by(nodes[at]) == [name] for at in readers) and not self._offsets(name):
            values = {at: inputs.variable(at, {})[..., examples] for at in readers}
            return labels[1:], self.averager.by_level(values, len(labels)).against_first()
        columns = (taken(inputs.values[name], np.full(inputs.rows, row)) for row in examples)
        return self._compared(name, labels, columns)

    def _change(self, key: Key, label: str, ends: Iterable[float]) -> _Effects:
        """The difference between giving every row one number and giving it another."""
        value = self.inputs.value(key)
        assert isinstance(value, Numeric)
        columns = (replace(value, data=np.full_like(value.data, end)) for end in ends)
        return self._compared(key, ["", label], columns)

    def _compared(self, key: Key, labels: list[str], columns: Iterable[Value]) -> _Effects:
        inputs, readers, offset = self.inputs, self._readers(key), self._offset(key, {})

        def scenario(column: Value) -> Scenario:
            changes = {key: column}
            try:
                changed = {at: inputs.used(inputs.variable(at, changes)) for at in readers}
            except DataError:  # a combination of levels that the fit never saw
                return None
            shift = inputs.used(self._offset(key, changes) - offset) if np.ndim(offset) else 0.0
            return changed, shift

        means = self.averager.means(readers, map(scenario, columns), len(labels))
        return labels[1:], means.against_first()
