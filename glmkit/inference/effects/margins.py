"""Average marginal effects on the response scale, with delta-method errors."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.polynomial import chebyshev
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.errors import DataError, OptionError, listing, suggestion
from glmkit.formula.collation import level_label
from glmkit.formula.deparse import deparse
from glmkit.formula.parts import Part
from glmkit.formula.syntax import Name, Node
from glmkit.formula.values import Numeric, Value
from glmkit.formula.variables import FactorVariable, NumericVariable
from glmkit.inference.effects.derivatives import derivative, link_derivatives
from glmkit.inference.effects.inputs import Changes, Inputs, Key, array_of, offsets_of, taken
from glmkit.inference.effects.steps import (
    MAX_JUMPS,
    breaks,
    distinct_values,
    is_logical,
    named_jumps,
)
from glmkit.progress import progress
from glmkit.results.predictive import LinearPredictive
from glmkit.sources.source import Block

# Their inverses are analytic well away from the real line, so interpolation converges quickly.
_SMOOTH_LINKS = ("identity", "log", "logit", "probit", "cloglog", "cauchit")


class _Effects(NamedTuple):
    labels: list[str]
    estimates: Floats
    gradients: sparse.csr_array
    on_link_scale: sparse.csr_array  # the mean change in the rows of X


def margins(model: LinearPredictive, variables: Sequence[str] | None, level: float) -> pd.DataFrame:
    """One row for each numeric column, each step in one, and each factor level but the first."""
    inputs = Inputs.of(model.data)
    if not inputs.readers:
        raise DataError("The model has no predictors, and so no marginal effects.")
    for name in variables or ():
        if name not in inputs.readers:
            raise OptionError(
                f"{name!r} is not among the model's variables: {listing(inputs.readers, 12)}."
                + suggestion(name, inputs.readers)
            )
    rows = _Rows(model, inputs)
    names = list(dict.fromkeys(variables or inputs.readers))
    found = [effects for name in progress(names, "margins") for effects in rows.effects(name)]
    labels, estimates, gradients, changes = zip(*found, strict=True)
    stacked = (sparse.vstack(parts, format="csr") for parts in (gradients, changes))
    linear, errors = model.coefficients.combine(*stacked)
    index = pd.Index([label for some in labels for label in some])
    values = np.where(np.isnan(linear), nan, np.concatenate(estimates))
    errors[np.isnan(values)] = nan
    return model.coefficients.table(values, errors, level).set_axis(index)


class _Rows:
    """Averages over the rows used. Only the terms that a change touches are encoded again."""

    def __init__(self, model: LinearPredictive, inputs: Inputs) -> None:
        self.inputs, self.design, self.source = inputs, inputs.data.design, inputs.data.source
        self.model, self.link, self.coef = model, model.family.link, model.coefficients.multipliers
        self.eta = self.source.gather(model.eta)
        shares = self.source.gather(lambda block: block.weighted(np.ones(len(block.y))))
        self.shares = shares / self.source.totals.weight
        self.first, self.second = self.shares * link_derivatives(self.link, self.eta)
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
                yield self._differences(labels, {at: np.arange(len(labels))})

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

    def _arrays(self, part: Part) -> dict[int, Any]:
        return {at: self.inputs.used(self.inputs.variable(at, {})) for at in part.design.variables}

    def _offsets(self, key: Key) -> list[Node]:
        return [node for node in offsets_of(self.inputs.data) if self.inputs.holds(node, key)]

    def _offset(self, key: Key, changes: Changes) -> Any:
        """The part of the offset that depends on a column."""
        values = (self.inputs.evaluate(node, changes) for node in self._offsets(key))
        return sum(np.ravel(array_of(value)) for value in values)

    def _slope(
        self, key: Key, column: int, label: str, readers: Sequence[int], held: Changes
    ) -> _Effects:
        inputs, parts = self.inputs, []
        # By the product rule, each variable in turn is replaced by its derivative.
        for at in readers:
            part = Part.reading(self.design, [at])
            arrays = self._arrays(part)
            if isinstance(self.design.terms.variables[at], Name):
                unit = np.arange(len(arrays[at])) == column
                arrays[at] = np.broadcast_to(unit[:, None].astype(float), arrays[at].shape)
            else:
                arrays[at] = derivative(partial(inputs.variable, at), inputs, key, column, held)
            parts.append((part, arrays))
        offset = np.zeros(len(self.eta))
        if self._offsets(key):
            offset = derivative(partial(self._offset, key), inputs, key, column, held)

        def sums(block: Block) -> tuple[float, Floats, Floats]:
            rows, slope = _run(block), offset[_run(block)]
            gradient, change = np.zeros((2, self.design.size))
            for part, arrays in parts:
                x = part.encode(arrays, rows)
                slope = slope + part.times(x, self.coef)
                gradient[part.columns] += part.sums(x, self.first[rows])
                change[part.columns] += part.sums(x, self.shares[rows])
            if self.link.name != "identity":
                gradient += self.model.sums(block, self.second[rows] * slope)
            return slope @ self.first[rows], gradient, change

        estimate, gradient, change = self.source.reduce(sums)
        return _Effects([label], np.array([estimate]), _as_rows(gradient), _as_rows(change))

    def _by_level(self, name: str) -> _Effects:
        inputs, nodes = self.inputs, self.design.terms.variables
        levels, examples = inputs.levels(name)
        labels, readers = [name + level_label(level) for level in levels], inputs.readers[name]
        if all(inputs.read_by(nodes[at]) == [name] for at in readers) and not self._offsets(name):
            settings = {at: inputs.variable(at, {})[..., examples] for at in readers}
            return self._differences(labels, settings)
        columns = (taken(inputs.values[name], np.full(inputs.rows, row)) for row in examples)
        return self._compared(name, labels, columns)

    def _change(self, key: Key, label: str, ends: Iterable[float]) -> _Effects:
        """The difference between giving every row one number and giving it another."""
        value = self.inputs.value(key)
        assert isinstance(value, Numeric)
        columns = (replace(value, data=np.full_like(value.data, end)) for end in ends)
        return self._compared(key, ["", label], columns)

    def _compared(self, key: Key, labels: list[str], columns: Iterable[Value]) -> _Effects:
        inputs, readers = self.inputs, self._readers(key)
        part = Part.reading(self.design, readers)
        arrays, offset = self._arrays(part), self._offset(key, {})

        def average(column: Value) -> tuple[float, Floats, Floats]:
            changes = {key: column}
            try:
                changed = {at: inputs.used(inputs.variable(at, changes)) for at in readers}
            except DataError:  # a combination of levels that the fit never saw
                return nan, np.zeros(self.design.size), np.zeros(self.design.size)
            shift = inputs.used(self._offset(key, changes) - offset) if np.ndim(offset) else 0.0
            return self._average(part, arrays, changed, self.eta + shift)

        return _against_first(labels, map(average, columns))

    def _differences(self, labels: list[str], settings: Mapping[int, Any]) -> _Effects:
        """`settings` give some of the model's variables a value for each level."""
        part = Part.reading(self.design, settings)
        arrays = self._arrays(part)
        if part.design.variables.keys() == settings.keys() and self.link.name in _SMOOTH_LINKS:
            return self._shifts(labels, part, arrays, settings)

        def average(level: int) -> tuple[float, Floats, Floats]:
            changed = {
                at: np.broadcast_to(values[..., level, None], arrays[at].shape)
                for at, values in settings.items()
            }
            return self._average(part, arrays, changed, self.eta)

        return _against_first(labels, map(average, range(len(labels))))

    def _average(
        self, part: Part, arrays: dict[int, Any], changed: dict[int, Any], eta: Floats
    ) -> tuple[float, Floats, Floats]:
        """The mean prediction with some variables changed, its gradient, and the part's mean."""

        def sums(block: Block) -> tuple[float, Floats, Floats]:
            rows, shares = _run(block), self.shares[_run(block)]
            old, new = part.encode(arrays, rows), part.encode(arrays | changed, rows)
            moved = eta[rows] + (part.times(new, self.coef) - part.times(old, self.coef))
            slopes = shares * self.link.derivative(moved)
            gradient, means = self.model.sums(block, slopes), np.zeros(self.design.size)
            gradient[part.columns] = part.sums(new, slopes)
            means[part.columns] = part.sums(new, shares)
            return shares @ self.link.inverse(moved), gradient, means

        return self.source.reduce(sums)

    def _shifts(
        self, labels: list[str], part: Part, arrays: dict[int, Any], settings: Mapping[int, Any]
    ) -> _Effects:
        """Without interactions a level shifts every row alike, so a few shifts tell of them all."""
        x = part.encode(settings, slice(0, len(labels)))
        shifts = part.times(x, self.coef)
        centre, half_width = (shifts.max() + shifts.min()) / 2, np.ptp(shifts) / 2 or 1.0
        count = 2 if self.link.name == "identity" else int(14 + 16 * half_width)
        nodes = shifts if len(labels) <= count else centre + half_width * chebyshev.chebpts1(count)

        def sums(block: Block) -> Floats:
            rows, shares = _run(block), self.shares[_run(block)]
            bare = self.eta[rows] - part.times(part.encode(arrays, rows), self.coef)
            found = np.empty((len(nodes), 2 + self.design.size))
            for line, node in zip(found, nodes, strict=True):
                slopes = shares * self.link.derivative(bare + node)
                line[:2] = shares @ self.link.inverse(bare + node), slopes.sum()
                line[2:] = self.model.sums(block, slopes)
            return found

        found = self.source.reduce(sums)
        # The part's own columns, which may be as many as the levels, are added sparsely below.
        found[:, 2 + part.columns] = 0
        kept = np.flatnonzero(found.any(axis=0) | (np.arange(found.shape[1]) < 2))
        found = found[:, kept]
        if nodes is not shifts:
            series = chebyshev.chebfit((nodes - centre) / half_width, found, count - 1)
            found = chebyshev.chebvander((shifts - centre) / half_width, count - 1) @ series
        own = _placed(part.spelled_out(x), part.columns, self.design.size)
        others = _placed(found[:, 2:], kept[2:] - 2, self.design.size)
        return _contrasted(labels, found[:, 0], others + sparse.diags_array(found[:, 1]) @ own, own)


def _run(block: Block) -> slice:
    return slice(block.start, block.start + len(block.y))


def _as_rows(vector: Floats) -> sparse.csr_array:
    return sparse.csr_array(vector[None])


def _placed(rows: Any, columns: Indices, size: int) -> sparse.csr_array:
    rows = sparse.csr_array(rows)
    return sparse.csr_array((rows.data, columns[rows.indices], rows.indptr), (rows.shape[0], size))


def _against_first(labels: list[str], averages: Iterator[tuple[float, Floats, Floats]]) -> _Effects:
    found = [(a, _as_rows(b), _as_rows(c)) for a, b, c in progress(averages, "levels", len(labels))]
    means, gradients, changes = zip(*found, strict=True)
    stacked = (sparse.vstack(rows, format="csr") for rows in (gradients, changes))
    return _contrasted(labels, np.array(means), *stacked)


def _contrasted(
    labels: list[str], means: Floats, gradients: sparse.csr_array, changes: sparse.csr_array
) -> _Effects:
    first = np.zeros(len(labels) - 1, dtype=np.intp)
    differences = (rows[1:] - rows[first] for rows in (gradients, changes))
    return _Effects(labels[1:], means[1:] - means[0], *differences)
