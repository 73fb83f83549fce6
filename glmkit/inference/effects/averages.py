"""Predictions and their slopes, averaged over the rows used with some variables changed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from math import nan
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.inference.effects.inputs import Inputs, row_weights, spread
from glmkit.inference.effects.populations import encoded_again
from glmkit.linalg.tallies import Groups, tally
from glmkit.progress import progress
from glmkit.results.predictive import Predictive

Arrays = Mapping[int, Any]  # some of the model's variables, as `Design.encode` takes them
Scenario = tuple[Arrays, Any] | None  # those and a shift of the offset; None if it is impossible
# A line for each group in each of some scenarios. It holds each outcome's average, the gradient of
# each in turn, and the average of the columns of X that the scenario moves.
Lines: TypeAlias = sparse.csr_array


class Averages(NamedTuple):
    """A row for each outcome, within each group, within each of some scenarios."""

    values: Floats
    gradients: sparse.csr_array  # in each linear predictor's columns in turn
    on_link_scale: sparse.csr_array  # the average of the columns of X that the scenario moves

    @staticmethod
    def stacked(some: Iterable["Averages"]) -> "Averages":
        values, *rows = zip(*some, strict=True)
        return Averages(np.concatenate(values), *(sparse.vstack(r, format="csr") for r in rows))

    def take(self, rows: Indices) -> "Averages":
        return Averages._make(each[rows] for each in self)

    def against_first(self, scenarios: int, as_log_ratio: bool) -> "Averages":
        """The later scenarios less the first, or the logarithms of their ratios to it."""
        count = len(self.values) // scenarios
        first, later = np.tile(np.arange(count), scenarios - 1), slice(count, None)
        values, gradients, columns = self
        found = values[later] - values[first]
        if as_log_ratio:
            found = np.log(values[later] / values[first])
            found[np.isinf(found)] = nan
            gradients = sparse.diags_array(1 / values) @ gradients
        return Averages(found, gradients[later] - gradients[first], columns[later] - columns[first])


class Averager(ABC):
    """Averages under the rows' weights, within any groups. Arrays have the rows used last."""

    def __init__(self, inputs: Inputs, groups: Groups | None, shape: tuple[int, ...]) -> None:
        """`shape` is that of a gradient: (outcomes, linear predictors, columns)."""
        self.inputs, self.design, self.source = inputs, inputs.data.design, inputs.data.source
        self.groups, self.shape, weights = groups, shape, row_weights(inputs.data)
        totals = np.bincount(groups.codes, weights)[groups.codes] if groups else weights.sum()
        self.shares = weights / totals
        # Where each part of a line lies.
        self.width = shape[0] + (shape[0] * shape[1] + 1) * shape[2]
        self.at_values, self.at_gradients, self.at_columns = np.split(
            np.arange(self.width), [shape[0], self.width - shape[2]]
        )

    def slope(self, derivatives: Arrays, offset: Floats) -> Averages:
        """The mean slope in a column, given those of the offset and of some variables."""
        return self._averages(self._slope(self._of_columns(derivatives), offset))

    def _of_columns(self, derivatives: Arrays) -> Arrays:
        """The derivatives of the variables' columns, which differ from theirs in a smooth."""
        variables: Any = self.design.variables
        arrays = self._arrays(derivatives)
        return {at: variables[at].slopes(arrays[at], derivatives[at]) for at in derivatives}

    @abstractmethod
    def _slope(self, derivatives: Arrays, offset: Floats) -> Lines: ...

    @abstractmethod
    def _means(self, positions: Iterable[int]) -> Callable[[Arrays, Any], Lines]:
        """From a scenario of these variables to the mean prediction."""

    def means(
        self, positions: Iterable[int], scenarios: Iterator[Scenario], count: int
    ) -> Averages:
        """The mean prediction under each of `count` scenarios of some variables."""
        mean = self._means(positions)
        lines = [
            mean(*s) if s else mean({}, 0.0) * nan for s in progress(scenarios, "levels", count)
        ]
        return self._averages(sparse.vstack(lines, format="csr"))

    def by_level(self, levels: Arrays, count: int) -> Averages:
        """The same, for scenarios that give all the rows one value: the last axis of `levels`."""
        scenarios = (
            ({at: self._repeated(values[..., level]) for at, values in levels.items()}, 0.0)
            for level in range(count)
        )
        return self.means(levels, scenarios, count)

    def _repeated(self, value: Any) -> Any:
        return np.broadcast_to(value[..., None], (*value.shape, len(self.shares)))

    def _arrays(self, positions: Iterable[int]) -> dict[int, Any]:
        return {at: self.inputs.used(self.inputs.variable(at, {})) for at in positions}

    def _averages(self, lines: Lines) -> Averages:
        (outcomes, predictors, size), count = self.shape, lines.shape[0]
        gradients, columns = lines[:, outcomes : self.width - size], lines[:, self.width - size :]
        if outcomes > 1:
            shape = count * outcomes, predictors * size
            gradients = sparse.csr_array(gradients.reshape(shape) if size else shape)
            columns = columns[np.repeat(np.arange(count), outcomes)]
        return Averages(lines[:, :outcomes].toarray().ravel(), gradients, columns)


class ByPrediction(Averager):
    """A slope costs two predictions of every row, and a level one. There are no gradients."""

    def __init__(self, model: Predictive, inputs: Inputs, groups: Groups | None) -> None:
        super().__init__(inputs, groups, (len(model.outcomes) or 1, 0, 0))
        self.model, self.arrays = model, self._arrays(self.design.variables)

    def _of_columns(self, derivatives: Arrays) -> Arrays:
        return derivatives  # It moves the variables themselves.

    def _slope(self, derivatives: Arrays, offset: Floats) -> Lines:
        usual = self.inputs.usual
        rates = np.abs(offset) / max(np.ptp(usual.data.source.totals.offset_range), 1)
        for at, slopes in derivatives.items():
            spreads = spread(usual.used(usual.variable(at, {})))[:, None]
            rates = np.maximum(rates, (np.abs(slopes) / spreads).max(axis=0))
        # No variable moves far beside its spread, and a power of two is added without rounding.
        step = np.exp2(np.round(np.log2(2e-5 / np.where(rates, rates, 1))))

        def moved(by: Floats) -> Floats:
            changed = {at: self.arrays[at] + by * slopes for at, slopes in derivatives.items()}
            return self._predictions(changed, by * offset)

        slopes = (moved(step) - moved(-step)) / (2 * step)
        if self.model.is_aliased:  # A short step would pass for the rounding of a relation.
            slopes[np.isnan(moved(1e6 * step))] = nan
        return self._averaged(slopes)

    def _means(self, positions: Iterable[int]) -> Callable[[Arrays, Any], Lines]:
        return lambda changed, shift: self._averaged(self._predictions(changed, shift))

    def _averaged(self, values: Floats) -> Lines:
        found = tally(self.width, self.groups, slice(None))
        found.add(self.at_values, values * self.shares)
        return found.lines()

    def _predictions(self, changed: Arrays, shift: Any) -> Floats:
        encode = encoded_again(self.inputs.data, {**self.arrays, **changed}, shift)
        # With no response these are new rows, which a rank-deficient fit may not know.
        return self.source.gather(lambda block: self.model.means(replace(encode(block), y=None)))  # type: ignore[arg-type]
