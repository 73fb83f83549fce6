"""Weighted least squares on the absorbed factors."""

from functools import partial, reduce
from operator import iadd
from typing import TYPE_CHECKING

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.linalg.absorption.factors import Orthogonal
from glmkit.linalg.absorption.schur import Schur
from glmkit.linalg.absorption.solver import Solver
from glmkit.linalg.elimination import reciprocal
from glmkit.linalg.matrix import Coded

if TYPE_CHECKING:
    from glmkit.linalg.absorption.absorption import Absorption

TOLERANCE = 1e-8  # the error in a column's residuals, as a share of their length
_ROUNDING = 1e-14  # or of the column's own length, if that is more
_MARGIN = (
    30  # each solve aims this far below the tolerance, since residuals are shorter than columns
)
_REFINEMENTS = 50


class Projection:
    """The projection under one set of weights."""

    def __init__(self, absorption: "Absorption", weights: Floats | None, stage: int = 0) -> None:
        self.absorption, self.weights, self._is_refined = absorption, weights, True
        weights = absorption.ones if weights is None else weights
        pairs = list(zip(absorption.factors, absorption.levels, strict=True))
        self.bases = list(
            absorption.each(lambda pair: Orthogonal.of(pair[0], pair[1], weights), pairs)
        )
        ordered = [self.bases[place] for place in absorption.order]
        self._parts = [part for basis in ordered for part in basis.parts]
        self._ends = np.cumsum([part.cells for part in self._parts])[:-1]
        self._inverse = reciprocal(np.concatenate([basis.squares.ravel() for basis in ordered]))
        self._solver = None
        if len(ordered) > 1:
            self._solver = Solver(Schur(absorption, ordered, weights), stage)

    @property
    def converged(self) -> bool:
        """It turns false, and stays so, if any solve falls short of its tolerance."""
        return self._is_refined and (self._solver is None or self._solver.converged)

    @property
    def stage(self) -> int:
        """How many preconditioners have proved too weak: none if the factors are well connected."""
        return self._solver.stage if self._solver else 0

    def residuals(
        self, columns: Floats, tolerance: float = TOLERANCE, overwrite: bool = False
    ) -> Floats:
        """What the factors leave of each of (k, rows) columns, or of one vector.

        Residuals under other weights have the same residuals, so they serve as a warm start.
        """
        left = columns if overwrite else np.empty(columns.shape)
        self._fit(np.atleast_2d(columns), np.atleast_2d(left), tolerance)
        return left

    def effects(self, vector: Floats) -> list[Floats]:
        """Each factor's coefficients in the fit to a vector, as (terms, count).

        After the first factor with intercepts, each is zero in the first row of every connected
        component, as in fixest.
        """
        return self.absorption.normalised(self.to_effects(self.coefficients(vector[None])[0]))

    def coefficients(self, columns: Floats) -> Floats:
        """For each of (k, rows) columns, its coefficients on the orthogonal parts, widest first."""
        return self._fit(columns, np.empty(columns.shape), TOLERANCE / 100)

    def to_effects(self, coefficients: Floats) -> list[Floats]:
        order = self.absorption.order
        ends = np.cumsum([self.bases[place].squares.size for place in order])
        pieces = dict(zip(order, np.split(coefficients, ends[:-1]), strict=True))
        return [basis.to_effects(pieces[place]) for place, basis in enumerate(self.bases)]

    def fitted(self, coefficients: Floats) -> Floats:
        """The orthogonal parts times each row of (k, width) coefficients."""
        fitted, pieces = (
            np.empty((len(coefficients), self.absorption.rows)),
            self._pieces(coefficients),
        )

        def fill(block: slice) -> None:
            fitted[:, block] = self._fitted(pieces, block)

        list(self.absorption.each(fill, self.absorption.blocks))
        return fitted

    def newton_step(self, scores: Floats, tolerance: float, negligible: float) -> Floats:
        """The fit to scores / weights, with an error relative to that fit's own length.

        The ratio is never formed, since a weight can underflow. A squared error that is
        `negligible` is always allowed.
        """
        totals = self._totals(scores)
        allowed = max(tolerance**2 * (totals**2 @ self._inverse), negligible)
        return self.fitted(self._solve(totals[None], np.array([allowed]))[0])[0]

    def _fit(self, columns: Floats, left: Floats, tolerance: float) -> Floats:
        """The coefficients, refined on the rows until the residuals in `left` are accurate."""
        each = self.absorption.each
        coefficients = np.zeros((len(left), self.absorption.width))
        places, floors = np.arange(len(left)), None
        for refinement in range(_REFINEMENTS):
            if not len(places):
                break
            sums = each(self._sums, [columns[place] for place in places])
            totals, squares = map(np.array, zip(*sums, strict=True))
            floors = _ROUNDING**2 * squares if floors is None else floors
            allowed = np.maximum((tolerance / _MARGIN) ** 2 * squares, floors[places])
            steps, biases = self._solve(totals, allowed)
            if refinement:
                coefficients[places] += steps
            else:
                coefficients = steps
            subtract = partial(self._subtract, columns, left, places, self._pieces(steps))
            changes, squares = np.sum(list(each(subtract, self.absorption.blocks)), axis=0)
            # The error is what the solver vouches for, or else less than this round's change.
            errors = np.maximum(allowed, np.minimum(biases, changes))
            places = places[errors > np.maximum(tolerance**2 * squares, 100 * floors[places])]
            columns, self._is_refined = left, self._is_refined and bool(np.isfinite(squares).all())
            if not self.converged:
                break
        self._is_refined &= not len(places)
        return coefficients

    def _totals(self, column: Floats) -> Floats:
        return np.concatenate([part.totals(column) for part in self._parts])

    def _sums(self, column: Floats) -> tuple[Floats, float]:
        """The column's weighted products with the parts, and with itself."""
        weighted = column if self.weights is None else column * self.weights
        return self._totals(weighted), weighted.dot(column)

    def _pieces(self, coefficients: Floats) -> list[Floats]:
        return [np.ascontiguousarray(piece) for piece in np.split(coefficients, self._ends, axis=1)]

    def _fitted(self, pieces: list[Floats], block: slice) -> Floats:
        parts = (
            part.holding(part.codes[block], None if part.values is None else part.values[block])
            for part in self._parts
        )
        return reduce(iadd, map(Coded.times, parts, pieces))

    def _subtract(
        self, columns: Floats, left: Floats, places: Indices, pieces: list[Floats], block: slice
    ) -> Floats:
        """Put some columns less their fits in `left`, and give the squared lengths of both."""
        weights = None if self.weights is None else self.weights[block]
        squares = []
        for place, fitted in zip(places, self._fitted(pieces, block), strict=True):
            pair = fitted, np.subtract(columns[place, block], fitted, out=left[place, block])
            squares.append([each.dot(each if weights is None else each * weights) for each in pair])
        return np.transpose(squares)

    def _solve(self, totals: Floats, allowed: Floats) -> tuple[Floats, Floats]:
        """As `Solver.solve`, for all the factors' (k, width) totals, which it may overwrite."""
        if self._solver is None:
            return totals * self._inverse, np.zeros(len(totals))
        schur = self._solver.schur
        solution, biases = self._solver.solve(schur.reduced(totals), allowed)
        return schur.completed(totals, solution), biases
