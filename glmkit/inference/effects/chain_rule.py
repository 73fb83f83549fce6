"""Averaged predictions and slopes with their gradients, for a model with linear predictors."""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import sparse
from scipy.linalg import block_diag

from glmkit.arrays import Floats, Indices
from glmkit.families.links import Link
from glmkit.formula.parts import Subdesign
from glmkit.inference.effects.averages import Arrays, Averager, Averages, Lines
from glmkit.inference.effects.derivatives import curvature, link_derivatives
from glmkit.inference.effects.inputs import Inputs
from glmkit.linalg.matrix import Matrix
from glmkit.linalg.tallies import AnyTally, Groups, tally
from glmkit.results.predictive import LinearPredictive
from glmkit.sources.source import Block

# Their inverses are analytic well away from the real line, so interpolation converges quickly.
_SMOOTH_LINKS = ("identity", "log", "logit", "probit", "cloglog", "cauchit")
_WIDEST = 8  # of one polynomial, whose rounding follows its largest mean and swamps small ones


class ByJacobian(Averager):
    """The chain rule gives gradients. Only the terms that a change touches are encoded again."""

    def __init__(self, model: LinearPredictive, inputs: Inputs, groups: Groups | None) -> None:
        self.model, self.layout = model, model.coefficients.layout
        self.coef = model.by_predictor(model.coefficients.multipliers)
        super().__init__(inputs, groups, (len(model.outcomes) or 1, *self.coef.shape))
        self.eta = self.source.gather(model.eta)
        places = self.at_gradients.reshape(self.shape)
        if model.reads is not None:
            places = np.take_along_axis(places, model.reads[..., None], axis=1)
        self.at_gradients = places.reshape(-1, self.design.size)

    def _slope(self, derivatives: Arrays, offset: Floats) -> Lines:
        # By the product rule, each variable in turn is replaced by its derivative.
        parts, offset = [], self.model.aligned(offset)
        for at, slopes in derivatives.items():
            part = Subdesign.reading(self.design, [at])
            parts.append((part, self._arrays(part.design.variables.keys() - {at}) | {at: slopes}))

        def add(found: AnyTally, stored: Matrix, rows: slice) -> None:
            slope, first = np.atleast_2d(offset[..., rows]), self._weighted_jacobian(rows)
            for part, arrays in parts:
                x = part.encode(arrays, rows)
                slope = slope + part.times(x, self.coef)
                self._add_part(found, part, x, first, rows)
            found.add(self.at_values, (first * self.model.as_read(slope)).sum(axis=1))
            if (second := self._weighted_curvature(rows, slope)) is not None:
                self._add_stored(found, self.at_gradients, stored, second, rows)

        return self._tallied(add, self.width)

    def _weighted_jacobian(self, rows: slice) -> Floats:
        return self.shares[rows] * self.model.jacobian(self.eta[:, rows])

    def _weighted_curvature(self, rows: slice, slope: Floats) -> Floats | None:
        """None if it is zero."""
        return self.shares[rows] * curvature(self.model.jacobian, self.eta[:, rows], slope)

    def _means(self, positions: Iterable[int]) -> Callable[[Arrays, Any], Lines]:
        model, part = self.model, Subdesign.reading(self.design, positions)
        arrays, others = self._arrays(part.design.variables), self.at_gradients.copy()
        others[:, part.columns] = -1

        def add(changed: Arrays, eta: Floats, found: AnyTally, stored: Matrix, rows: slice) -> None:
            old, new = part.encode(arrays, rows), part.encode({**arrays, **changed}, rows)
            moved = eta[:, rows] + (part.times(new, self.coef) - part.times(old, self.coef))
            slopes = self.shares[rows] * model.jacobian(moved)
            found.add(self.at_values, self.shares[rows] * model.inverse_link(moved))
            self._add_stored(found, others, stored, slopes, rows)
            self._add_part(found, part, new, slopes, rows)

        return lambda changed, shift: self._tallied(
            partial(add, changed, self.eta + model.aligned(shift)), self.width
        )

    def by_level(self, levels: Arrays, count: int) -> Averages:
        """Without interactions a level shifts every row alike, so a few shifts tell of them all."""
        model, part = self.model, Subdesign.reading(self.design, levels)
        link = model.family.link.name if model.family else None
        if part.design.variables.keys() != levels.keys() or (link and link not in _SMOOTH_LINKS):
            return super().by_level(levels, count)
        arrays, x = self._arrays(levels), part.encode(levels, slice(0, count))
        if not (grid := _interpolation(part.times(x, self.coef), link == "identity")):
            return super().by_level(levels, count)
        # For each node: the Jacobian, the means, and the gradients. The part's own columns, which
        # may be as many as the levels, are added sparsely below.
        (nodes, mix), entries = grid, len(self.at_gradients)
        targets = np.concatenate([self.at_values, self.at_gradients.ravel()])
        places = np.arange(len(nodes) * (entries + len(targets))).reshape(len(nodes), -1)
        heads, tails = np.hsplit(places, [entries + len(self.at_values)])
        tails = tails.reshape(len(nodes), entries, -1)
        tails[..., part.columns] = -1

        def add(found: AnyTally, stored: Matrix, rows: slice) -> None:
            bare = self.eta[:, rows] - part.times(part.encode(arrays, rows), self.coef)
            for head, tail, node in zip(heads, tails, nodes, strict=True):
                moved = bare + node[:, None]
                slopes = self.shares[rows] * model.jacobian(moved).reshape(entries, -1)
                found.add(head[:entries], slopes)
                found.add(head[entries:], self.shares[rows] * model.inverse_link(moved))
                for some, factors in zip(tail, slopes, strict=True):
                    found.add_columns(some, self.layout, stored, factors)

        found = _mixed(self._tallied(add, places.size), mix)
        own = part.spelled_out(x)[np.repeat(np.arange(count), found.shape[0] // count)]
        lines = _placed(found[:, entries:], targets, self.width)
        for some, slopes in zip(self.at_gradients, found[:, :entries].toarray().T, strict=True):
            lines += _placed(sparse.diags_array(slopes) @ own, some[part.columns], self.width)
        return self._averages(lines + _placed(own, self.at_columns[part.columns], self.width))

    def _add_stored(
        self, found: AnyTally, places: Indices, x: Matrix, jacobian: Floats, rows: slice
    ) -> None:
        for some, factors in zip(places, jacobian.reshape(-1, x.rows), strict=True):
            found.add_columns(some, self.layout, x, factors)

    def _add_part(
        self, found: AnyTally, part: Subdesign, x: Matrix, jacobian: Floats, rows: slice
    ) -> None:
        for some, factors in zip(self.at_gradients, jacobian.reshape(-1, x.rows), strict=True):
            found.add_columns(some[part.columns], part.layout, x, factors)
        found.add_columns(self.at_columns[part.columns], part.layout, x, self.shares[rows])

    def _runs(self, x: Matrix) -> Iterable[tuple[Matrix, slice]]:
        """Runs of rows that are short enough to hold their Jacobians."""
        return ((x.take(run), run) for run in x.slices(len(self.at_gradients)))

    def _tallied(self, add: Callable[[AnyTally, Matrix, slice], None], width: int) -> Lines:
        def of_run(start: int, x: Matrix) -> Any:
            rows = slice(start, start + x.rows)
            add(found := tally(width, self.groups, rows), x, rows)
            return found

        def of_block(block: Block) -> Any:
            runs = self._runs(block.x)
            return reduce(_merged, (of_run(block.start + run.start, x) for x, run in runs))

        return self.source.reduce(of_block, _merged).lines()


class OneLink(ByJacobian):
    """The short cuts that one linear predictor allows."""

    def __init__(self, model: LinearPredictive, inputs: Inputs, groups: Groups | None) -> None:
        super().__init__(model, inputs, groups)
        assert model.family
        self.link: Link = model.family.link
        self.first, self.second = self.shares * link_derivatives(self.link, self.eta[0])

    def _weighted_jacobian(self, rows: slice) -> Floats:
        return self.first[None, None, rows]

    def _weighted_curvature(self, rows: slice, slope: Floats) -> Floats | None:
        return None if self.link.name == "identity" else (self.second[rows] * slope)[None]

    def _runs(self, x: Matrix) -> Iterable[tuple[Matrix, slice]]:
        return [(x, slice(0, x.rows))]


class RowByRow(OneLink):
    """Each gradient goes on past the coefficients, with one in each row's linear predictor."""

    def __init__(self, model: LinearPredictive, inputs: Inputs, groups: Groups | None) -> None:
        super().__init__(model, inputs, groups)
        self._by_row: list[Floats] = []  # for each scenario so far

    def by_level(self, levels: Arrays, count: int) -> Averages:
        return Averager.by_level(self, levels, count)

    def _tallied(self, add: Callable[[AnyTally, Matrix, slice], None], width: int) -> Lines:
        self._by_row.append(np.zeros(len(self.shares)))
        return super()._tallied(add, width)

    def _add_stored(
        self, found: AnyTally, places: Indices, x: Matrix, jacobian: Floats, rows: slice
    ) -> None:
        super()._add_stored(found, places, x, jacobian, rows)
        self._by_row[-1][rows] = jacobian.ravel()

    def _averages(self, lines: Lines) -> Averages:
        found, rows = super()._averages(lines), np.arange(len(self.shares), dtype=np.int32)
        places = self.groups.codes if self.groups else 0 * rows, rows
        by_row = sparse.vstack([sparse.csr_array((each, places)) for each in self._by_row])
        self._by_row.clear()
        return found._replace(gradients=sparse.hstack([found.gradients, by_row], format="csr"))


def _merged(first: Any, second: Any) -> Any:
    return first.merge(second)


def _interpolation(shifts: Floats, is_linear: bool) -> tuple[Floats, Floats] | None:
    """Nodes, as (nodes, predictors), and the mixture of them that gives each level's averages.

    There are none unless the shifts, as (predictors, levels), lie on one line.
    """
    along = shifts[np.ptp(shifts, axis=1).argmax()]
    if len(along) <= _points_for(along, is_linear):
        return shifts.T, np.eye(len(along))
    low, high = shifts[:, along.argmin()], shifts[:, along.argmax()]
    distances, direction = along - along.min(), (high - low) / (np.ptp(along) or 1)
    if not np.allclose(low + np.outer(distances, direction), shifts.T, 0, 1e-13 * abs(along).max()):
        return None
    nodes, mix = _piecewise(distances, is_linear)
    return low + np.outer(nodes, direction), mix


def _points_for(along: Floats, is_linear: bool) -> int:
    return 2 if is_linear else int(14 + 8 * np.ptp(along))


def _piecewise(along: Floats, is_linear: bool) -> tuple[Floats, Floats]:
    """Chebyshev nodes on a line, and the weights that interpolate from them to each place."""
    points, half_width = _points_for(along, is_linear), np.ptp(along) / 2
    if len(along) <= points:
        return along, np.eye(len(along))
    centre = along.min() + half_width
    if 2 * half_width > _WIDEST and not is_linear:
        sides = np.flatnonzero(along < centre), np.flatnonzero(along >= centre)
        nodes, mixes = zip(*(_piecewise(along[side], is_linear) for side in sides), strict=True)
        return np.concatenate(nodes), block_diag(*mixes)[np.concatenate(sides).argsort()]
    steps, roots = (along - centre) / (half_width or 1), chebyshev.chebpts1(points)
    series = chebyshev.chebfit(roots, np.eye(points), points - 1)
    return centre + half_width * roots, chebyshev.chebvander(steps, points - 1) @ series


def _mixed(lines: Lines, mix: Floats) -> Lines:
    """From lines that hold several nodes side by side, the lines of each mixture of those."""
    (count, nodes), found = mix.shape, lines.tocoo()
    groups, width = lines.shape[0], lines.shape[1] // nodes
    node, column = np.divmod(found.col, width)
    kept, places = np.unique(found.row * np.intp(width) + column, return_inverse=True)
    table = np.zeros((nodes, len(kept)))
    table[node, places] = found.data
    rows = (np.arange(count)[:, None] * groups + kept // width).ravel()
    entries = (mix @ table).ravel(), (rows, np.tile(kept % width, count))
    return sparse.csr_array(entries, (count * groups, width))


def _placed(rows: sparse.csr_array, columns: Indices, size: int) -> sparse.csr_array:
    return sparse.csr_array((rows.data, columns[rows.indices], rows.indptr), (rows.shape[0], size))
