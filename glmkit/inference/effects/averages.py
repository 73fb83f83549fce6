"""Predictions and their slopes, averaged over the rows used with some variables changed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial, reduce
from math import nan
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.families.links import Link
from glmkit.formula.parts import Subdesign
from glmkit.inference.effects.derivatives import link_derivatives
from glmkit.inference.effects.inputs import Inputs
from glmkit.linalg.matrix import Matrix
from glmkit.progress import progress
from glmkit.results.predictive import LinearPredictive, Predictive
from glmkit.sources.source import Block, add

# Their inverses are analytic well away from the real line, so interpolation converges quickly.
_SMOOTH_LINKS = ("identity", "log", "logit", "probit", "cloglog", "cauchit")

Arrays = Mapping[int, Any]  # some of the model's variables, as `Design.encode` takes them
Scenario = tuple[Arrays, Any] | None  # those and a shift of the offset; None if it is impossible
Sums = tuple[Floats, Floats, Floats]  # one scenario's share of each field of `Averages`


class Averages(NamedTuple):
    """For each of some scenarios, and for each outcome within it."""

    values: Floats  # (scenarios, outcomes)
    gradients: sparse.csr_array  # a row for each value
    on_link_scale: sparse.csr_array  # for each scenario, the mean of the columns of X that it moves

    @staticmethod
    def of(sums: Sums) -> "Averages":
        values, gradients, means = sums
        rows = gradients.reshape(len(values), -1), means[None]
        return Averages(values[None], *map(sparse.csr_array, rows))

    @staticmethod
    def stacked(some: Iterable["Averages"]) -> "Averages":
        values, *rows = zip(*some, strict=True)
        return Averages(np.vstack(values), *(sparse.vstack(r, format="csr") for r in rows))

    def against_first(self) -> "Averages":
        count, outcomes = self.values.shape
        first = np.tile(np.arange(outcomes), count - 1)
        return Averages(
            self.values[1:] - self.values[0],
            self.gradients[outcomes:] - self.gradients[first],
            self.on_link_scale[1:] - self.on_link_scale[first[::outcomes]],
        )


def averager(model: Predictive | LinearPredictive, inputs: Inputs) -> "Averager":
    if isinstance(model, Predictive):
        return _ByPrediction(model, inputs)
    if model.family:
        return _OneLink(model, inputs, model.family.link)
    return _ByJacobian(model, inputs)


class Averager(ABC):
    """Averages under the rows' weights. Every array's last axis is the rows used."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.design, self.source = inputs, inputs.data.design, inputs.data.source
        shares = self.source.gather(lambda block: block.weighted(np.ones(block.x.rows)))
        self.shares = shares / self.source.totals.weight

    @abstractmethod
    def slope(self, derivatives: Arrays, offset: Floats) -> Averages:
        """The mean slope in a column, given those of the offset and of some variables."""

    @abstractmethod
    def _means(self, positions: Iterable[int]) -> Callable[[Arrays, Any], Sums]:
        """From a scenario of these variables to the mean prediction."""

    def means(
        self, positions: Iterable[int], scenarios: Iterator[Scenario], count: int
    ) -> Averages:
        """The mean prediction under each of `count` scenarios of some variables."""
        mean = self._means(positions)

        def average(scenario: Scenario) -> Averages:
            if scenario:
                return Averages.of(mean(*scenario))
            values, gradients, columns = mean({}, 0.0)
            return Averages.of((values * nan, gradients * 0, columns * 0))

        return Averages.stacked(map(average, progress(scenarios, "levels", count)))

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


class _ByPrediction(Averager):
    """A slope costs two predictions of every row, and a level one. There are no gradients."""

    def __init__(self, model: Predictive, inputs: Inputs) -> None:
        super().__init__(inputs)
        self.model, self.arrays = model, self._arrays(self.design.variables)

    def slope(self, derivatives: Arrays, offset: Floats) -> Averages:
        rates = np.abs(offset) / max(np.ptp(self.source.totals.offset_range), 1)
        for at, slopes in derivatives.items():
            spread = self.arrays[at].std(axis=1, keepdims=True)
            rates = np.maximum(rates, (np.abs(slopes) / np.where(spread, spread, 1)).max(axis=0))
        # No variable moves far beside its spread, and a power of two is added without rounding.
        step = np.exp2(np.round(np.log2(2e-5 / np.where(rates, rates, 1))))

        def moved(by: Floats) -> Floats:
            changed = {at: self.arrays[at] + by * slopes for at, slopes in derivatives.items()}
            return self._predictions(changed, by * offset)

        slopes = (moved(step) - moved(-step)) / (2 * step)
        if self.model.is_aliased:  # A short step would pass for the rounding of a relation.
            slopes[np.isnan(moved(1e6 * step))] = nan
        return Averages.of(self._averaged(slopes))

    def _means(self, positions: Iterable[int]) -> Callable[[Arrays, Any], Sums]:
        return lambda changed, shift: self._averaged(self._predictions(changed, shift))

    def _averaged(self, values: Floats) -> Sums:
        return values @ self.shares, np.empty(0), np.empty(0)

    def _predictions(self, changed: Arrays, shift: Any) -> Floats:
        arrays, shift = {**self.arrays, **changed}, np.broadcast_to(shift, len(self.shares))

        def predict(block: Block) -> Floats:
            rows, space = _rows(block), np.empty((self.design.floats_per_row, block.x.rows))
            x = self.model.data.layout.subtract_centre(self.design.encode(arrays, rows, space))
            offset = None if block.offset is None else block.offset + shift[rows]
            # With no response these are new rows, which a rank-deficient fit may not know.
            return self.model.means(replace(block, x=x, y=None, offset=offset))  # type: ignore[arg-type]

        return self.source.gather(predict)


class _ByJacobian(Averager):
    """The chain rule gives gradients. Only the terms that a change touches are encoded again."""

    def __init__(self, model: LinearPredictive, inputs: Inputs) -> None:
        super().__init__(inputs)
        self.model, self.eta = model, self.source.gather(model.eta)
        self.coef = model.by_predictor(model.coefficients.multipliers)
        self.shape = (len(model.outcomes) or 1, *self.coef.shape)  # of a gradient

    def slope(self, derivatives: Arrays, offset: Floats) -> Averages:
        # By the product rule, each variable in turn is replaced by its derivative.
        parts = []
        for at, slopes in derivatives.items():
            part = Subdesign.reading(self.design, [at])
            parts.append((part, self._arrays(part.design.variables.keys() - {at}) | {at: slopes}))

        def sums(stored: Matrix, rows: slice) -> Sums:
            slope, first = np.atleast_2d(offset[rows]), self._weighted_jacobian(rows)
            gradient, change = np.zeros(self.shape), np.zeros(self.design.size)
            for part, arrays in parts:
                x = part.encode(arrays, rows)
                slope = slope + part.times(x, self.coef)
                gradient[..., part.columns] += _each(part.sums, x, first)
                change[part.columns] += part.sums(x, self.shares[rows])
            if (second := self._weighted_curvature(rows, slope)) is not None:
                gradient += _each(self.model.coefficients.layout.sums, stored, second)
            return np.vecdot(first, slope).sum(axis=1), gradient, change

        return Averages.of(self._reduce(sums))

    def _weighted_jacobian(self, rows: slice) -> Floats:
        return self.shares[rows] * self.model.jacobian(self.eta[:, rows])

    def _weighted_curvature(self, rows: slice, slope: Floats) -> Floats | None:
        """The Jacobian's derivative as the linear predictors move at this slope; None if zero."""
        eta, jacobian = self.eta[:, rows], self.model.jacobian
        size = np.abs(slope).max(axis=0)
        step = 1e-5 * slope / np.where(size, size, 1)
        return (jacobian(eta + step) - jacobian(eta - step)) * (self.shares[rows] * size / 2e-5)

    def _means(self, positions: Iterable[int]) -> Callable[[Arrays, Any], Sums]:
        model, part = self.model, Subdesign.reading(self.design, positions)
        arrays = self._arrays(part.design.variables)

        def sums(changed: Arrays, eta: Floats, stored: Matrix, rows: slice) -> Sums:
            old, new = part.encode(arrays, rows), part.encode({**arrays, **changed}, rows)
            moved = eta[:, rows] + (part.times(new, self.coef) - part.times(old, self.coef))
            shares, means = self.shares[rows], np.zeros(self.design.size)
            slopes = shares * model.jacobian(moved)
            gradient = _each(model.coefficients.layout.sums, stored, slopes)
            gradient[..., part.columns] = _each(part.sums, new, slopes)
            means[part.columns] = part.sums(new, shares)
            return np.vecdot(model.inverse_link(moved), shares), gradient, means

        return lambda changed, shift: self._reduce(partial(sums, changed, self.eta + shift))

    def _reduce(self, sums: Callable[[Matrix, slice], Any]) -> Any:
        """In runs of rows that are short enough to hold their Jacobians."""

        def total(block: Block) -> Any:
            runs = block.x.slices(self.shape[0] * self.shape[1])
            rows = range(block.start, block.start + block.x.rows)
            found = (sums(block.x.take(r), slice(rows[r].start, rows[r].stop)) for r in runs)
            return reduce(add, found)

        return self.source.reduce(total)


class _OneLink(_ByJacobian):
    """The short cuts that one linear predictor allows."""

    def __init__(self, model: LinearPredictive, inputs: Inputs, link: Link) -> None:
        super().__init__(model, inputs)
        self.link = link
        self.first, self.second = self.shares * link_derivatives(link, self.eta[0])

    def _weighted_jacobian(self, rows: slice) -> Floats:
        return self.first[None, None, rows]

    def _weighted_curvature(self, rows: slice, slope: Floats) -> Floats | None:
        return None if self.link.name == "identity" else (self.second[rows] * slope)[None]

    def _reduce(self, sums: Callable[[Matrix, slice], Any]) -> Any:
        return self.source.reduce(lambda block: sums(block.x, _rows(block)))

    def by_level(self, levels: Arrays, count: int) -> Averages:
        """Without interactions a level shifts every row alike, so a few shifts tell of them all."""
        part, link, size = Subdesign.reading(self.design, levels), self.link, self.design.size
        if part.design.variables.keys() != levels.keys() or link.name not in _SMOOTH_LINKS:
            return super().by_level(levels, count)
        arrays, x = self._arrays(levels), part.encode(levels, slice(0, count))
        shifts = part.times(x, self.coef[0])
        centre, half_width = (shifts.max() + shifts.min()) / 2, np.ptp(shifts) / 2 or 1.0
        points = 2 if link.name == "identity" else int(14 + 16 * half_width)
        nodes = shifts if count <= points else centre + half_width * chebyshev.chebpts1(points)

        def sums(stored: Matrix, rows: slice) -> Floats:
            bare = self.eta[0, rows] - part.times(part.encode(arrays, rows), self.coef[0])
            shares, found = self.shares[rows], np.empty((len(nodes), 2 + size))
            for line, node in zip(found, nodes, strict=True):
                slopes = shares * link.derivative(bare + node)
                line[:2] = shares @ link.inverse(bare + node), slopes.sum()
                line[2:] = self.model.coefficients.layout.sums(stored, slopes)
            return found

        found = self._reduce(sums)
        # The part's own columns, which may be as many as the levels, are added sparsely below.
        found[:, 2 + part.columns] = 0
        kept = np.flatnonzero(found.any(axis=0) | (np.arange(found.shape[1]) < 2))
        found = found[:, kept]
        if nodes is not shifts:
            series = chebyshev.chebfit((nodes - centre) / half_width, found, points - 1)
            found = chebyshev.chebvander((shifts - centre) / half_width, points - 1) @ series
        own = _placed(part.spelled_out(x), part.columns, size)
        others = _placed(found[:, 2:], kept[2:] - 2, size)
        return Averages(found[:, :1], others + sparse.diags_array(found[:, 1]) @ own, own)


def _rows(block: Block) -> slice:
    return slice(block.start, block.start + block.x.rows)


def _each(sums: Callable[[Matrix, Floats], Floats], x: Matrix, jacobian: Floats) -> Floats:
    """X' times each of the (outcomes, predictors) vectors."""
    return np.array([[sums(x, vector) for vector in vectors] for vectors in jacobian])


def _placed(rows: Any, columns: Indices, size: int) -> sparse.csr_array:
    rows = sparse.csr_array(rows)
    return sparse.csr_array((rows.data, columns[rows.indices], rows.indptr), (rows.shape[0], size))
