"""Weighted least squares on the absorbed factors."""

from typing import TYPE_CHECKING

import numpy as np

from glmkit.arrays import Floats
from glmkit.linalg.absorption.factors import Orthogonal, reciprocal
from glmkit.linalg.absorption.schur import Schur
from glmkit.linalg.absorption.solver import Solver

if TYPE_CHECKING:
    from glmkit.linalg.absorption.absorption import Absorption

TOLERANCE = 1e-10  # the error in a column's residuals, as a share of their length
_ROUNDING = 1e-14  # or of the column's own length, if that is more
_REFINEMENTS = 30


class Projection:
    """The projection under one set of weights.

    `converged` turns false, and stays so, if any solve falls short of its tolerance.
    """

    def __init__(
        self, absorption: "Absorption", weights: Floats | None, is_slow: bool = False
    ) -> None:
        self.absorption, self.weights, self.converged = absorption, weights, True
        weights = np.ones(absorption.rows) if weights is None else weights
        pairs = zip(absorption.factors, absorption.levels, strict=True)
        self.bases = [Orthogonal.of(factor, levels, weights) for factor, levels in pairs]
        lead, *others = ordered = [self.bases[place] for place in absorption.order]
        self._parts = [part for basis in ordered for part in basis.parts]
        self._ends = np.cumsum([part.cells for part in self._parts])[:-1]
        self._lead_inverse = reciprocal(lead.squares.ravel())
        self._solver = None
        if others:
            self._solver = Solver(Schur(lead, others, weights, absorption.counts), is_slow)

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
        return self._fit(columns, _ROUNDING)[1]

    def to_effects(self, coefficients: Floats) -> list[Floats]:
        order = self.absorption.order
        ends = np.cumsum([self.bases[place].squares.size for place in order])
        pieces = dict(zip(order, np.split(coefficients, ends[:-1]), strict=True))
        return [basis.to_effects(pieces[place]) for place, basis in enumerate(self.bases)]

    def _fit(self, columns: Floats, tolerance: float) -> tuple[Floats, Floats]:
        """Residuals and coefficients, refined on the rows until they no longer change."""
        each, left = self.absorption.each, np.array(columns, dtype=float, order="C")
        coefficients = np.zeros((len(left), self.absorption.width))
        floor = None
        for _ in range(_REFINEMENTS if len(left) else 0):
            totals, squares = map(np.array, zip(*each(self._totals, left), strict=True))
            floor = _ROUNDING**2 * squares if floor is None else floor
            step = self.solve(totals, np.maximum(tolerance**2 * squares, floor))
            coefficients += step
            changes = np.array(list(each(self._subtract, list(zip(left, step, strict=True)))))
            if (changes <= np.maximum(100**2 * tolerance**2 * squares, 100 * floor)).all():
                break
        else:
            self.converged &= not len(left)
        return left, coefficients

    def _totals(self, column: Floats) -> tuple[Floats, float]:
        """The column's weighted products with the parts, and with itself."""
        weighted = column if self.weights is None else column * self.weights
        return np.concatenate([part.totals(weighted) for part in self._parts]), weighted.dot(column)

    def _subtract(self, task: tuple[Floats, Floats]) -> float:
        column, coefficients = task
        fitted = self.fitted(coefficients)
        column -= fitted
        return fitted.dot(fitted if self.weights is None else fitted * self.weights)

    def fitted(self, coefficients: Floats) -> Floats:
        """The orthogonal parts times their coefficients."""
        pieces = zip(self._parts, np.split(coefficients, self._ends), strict=True)
        terms = (part.times(piece) for part, piece in pieces)
        total = next(terms)
        for term in terms:
            total += term
        return total

    def solve(self, totals: Floats, allowed: Floats) -> Floats:
        """The normal equations for (k, width) totals, each to a squared error of `allowed`."""
        if self._solver is None:
            return totals * self._lead_inverse
        schur = self._solver.schur
        lead, others = map(np.ascontiguousarray, np.split(totals.T, [len(self._lead_inverse)]))
        solution, converged = self._solver.solve(schur.reduced(lead, others), allowed)
        self.converged &= converged
        return np.hstack([schur.lead_solution(lead, solution).T, solution.T])
