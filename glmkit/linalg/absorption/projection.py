"""Weighted least squares on the absorbed factors."""

from functools import reduce
from operator import iadd
from typing import TYPE_CHECKING

import numpy as np

from glmkit.arrays import Floats
from glmkit.linalg.absorption.factors import Orthogonal, reciprocal
from glmkit.linalg.absorption.schur import Schur
from glmkit.linalg.absorption.solver import Solver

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

    def __init__(
        self, absorption: "Absorption", weights: Floats | None, is_slow: bool = False
    ) -> None:
        self.absorption, self.weights, self._is_refined = absorption, weights, True
        weights = np.ones(absorption.rows) if weights is None else weights
        pairs = zip(absorption.factors, absorption.levels, strict=True)
        self.bases = [Orthogonal.of(factor, levels, weights) for factor, levels in pairs]
        lead, *others = ordered = [self.bases[place] for place in absorption.order]
        self._parts = [part for basis in ordered for part in basis.parts]
        self._ends = np.cumsum([part.cells for part in self._parts])[:-1]
        self._inverse = reciprocal(np.concatenate([basis.squares.ravel() for basis in ordered]))
        self._solver = None
        if others:
            self._solver = Solver(Schur(lead, others, weights, absorption.counts), is_slow)

    @property
    def converged(self) -> bool:
        """It turns false, and stays so, if any solve falls short of its tolerance."""
        return self._is_refined and (self._solver is None or self._solver.converged)

    @property
    def is_slow(self) -> bool:
        """Whether the factors have proved poorly connected."""
        return self._solver is not None and self._solver.is_slow

    def residuals(self, columns: Floats, tolerance: float = TOLERANCE) -> Floats:
        """What the factors leave of each of (k, rows) columns, or of one vector.

        Residuals under other weights have the same residuals, so they serve as a warm start.
        """
        return self._fit(np.atleast_2d(columns), tolerance)[0].reshape(columns.shape)

    def effects(self, vector: Floats) -> list[Floats]:
        """Each factor's coefficients in the fit to a vector, as (terms, count).

        After the first factor with intercepts, each has a zero in every connected component.
        """
        return self.absorption.normalised(self.to_effects(self.coefficients(vector[None])[0]))

    def coefficients(self, columns: Floats) -> Floats:
        """For each of (k, rows) columns, its coefficients on the orthogonal parts, widest first."""
        return self._fit(columns, TOLERANCE / 100)[1]

    def to_effects(self, coefficients: Floats) -> list[Floats]:
        order = self.absorption.order
        ends = np.cumsum([self.bases[place].squares.size for place in order])
        pieces = dict(zip(order, np.split(coefficients, ends[:-1]), strict=True))
        return [basis.to_effects(pieces[place]) for place, basis in enumerate(self.bases)]

    def fitted(self, coefficients: Floats) -> Floats:
        """The orthogonal parts times their coefficients."""
        pieces = zip(self._parts, np.split(coefficients, self._ends), strict=True)
        return reduce(iadd, (part.times(piece) for part, piece in pieces))

    def newton_step(self, scores: Floats, tolerance: float, negligible: float) -> Floats:
        """The fit to scores / weights, with an error relative to that fit's own length.

        The ratio is never formed, since a weight can underflow. A squared error that is
        `negligible` is always allowed.
        """
        totals = self._totals(scores)
        allowed = max(tolerance**2 * (totals**2 @ self._inverse), negligible)
        return self.fitted(self._solve(totals[None], np.array([allowed]))[0][0])

    def _fit(self, columns: Floats, tolerance: float) -> tuple[Floats, Floats]:
        """Residuals and coefficients, refined on the rows until they are known to be accurate."""
        each, left = self.absorption.each, np.array(columns, dtype=float, order="C")
        coefficients = np.zeros((len(left), self.absorption.width))
        squares = np.array([self._square(column) for column in left])
        floors, places = _ROUNDING**2 * squares, np.flatnonzero(squares)
        for _ in range(_REFINEMENTS):
            if not (len(places) and self.converged):
                break
            unfinished = [left[place] for place in places]
            totals = np.array(list(each(self._weighted_totals, unfinished)))
            allowed = np.maximum((tolerance / _MARGIN) ** 2 * squares[places], floors[places])
            steps, biases = self._solve(totals, allowed)
            coefficients[places] += steps
            tasks = list(zip(unfinished, steps, strict=True))
            changes, squares[places] = np.array(list(each(self._subtract, tasks))).T
            # The error is what the solver vouches for, or else less than this round's change.
            errors = np.maximum(allowed, np.minimum(biases, changes))
            places = places[errors > np.maximum(tolerance**2 * squares, 100 * floors)[places]]
        self._is_refined &= not len(places) and bool(np.isfinite(squares).all())
        return left, coefficients

    def _weighted(self, column: Floats) -> Floats:
        return column if self.weights is None else column * self.weights

    def _square(self, column: Floats) -> float:
        return column.dot(self._weighted(column))

    def _totals(self, column: Floats) -> Floats:
        return np.concatenate([part.totals(column) for part in self._parts])

    def _weighted_totals(self, column: Floats) -> Floats:
        return self._totals(self._weighted(column))

    def _subtract(self, task: tuple[Floats, Floats]) -> tuple[float, float]:
        """Take a fit from its column, and give the squared lengths of it and of what is left."""
        column, coefficients = task
        fitted = self.fitted(coefficients)
        column -= fitted
        return self._square(fitted), self._square(column)

    def _solve(self, totals: Floats, allowed: Floats) -> tuple[Floats, Floats]:
        """As `Solver.solve`, for the (k, width) totals of all the factors."""
        if self._solver is None:
            return totals * self._inverse, np.zeros(len(totals))
        schur = self._solver.schur
        lead, others = map(np.ascontiguousarray, np.split(totals.T, [len(schur.lead_inverse)]))
        solution, biases = self._solver.solve(schur.reduced(lead, others), allowed)
        return np.hstack([schur.lead_solution(lead, solution).T, solution.T]), biases
