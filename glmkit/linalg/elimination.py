"""The step that takes a wide factor out of a system of normal equations.

Its levels share no rows, so its block D of [[D, C], [C', B]] is diagonal, and the other columns are
left with the Schur complement B - C' D^-1 C. Regressions factorise that, panels iterate on it, and
mixed models take the same step again. Slopes are first made orthogonal within each level.
"""

from typing import Any

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats
from glmkit.immutable import cached, immutable


def reciprocal(values: Floats) -> Floats:
    """One over each positive value, and zero for the others."""
    return np.divide(1.0, values, out=np.zeros(values.shape), where=values > 0)


@immutable
class Elimination:
    """Of the lead columns. Its methods take a vector, or a matrix with a column for each."""

    pivots: Floats  # the diagonal of D; a column whose pivot is zero is left out
    scales: Floats  # of D^-1/2
    ties: Any  # D^-1/2 C, dense or in compressed rows

    @staticmethod
    def of(pivots: Floats, cross: Floats | sparse.csr_array) -> "Elimination":
        """From D and C. A sparse C is overwritten."""
        scales = np.sqrt(reciprocal(pivots))
        if isinstance(cross, np.ndarray):
            return Elimination(pivots, scales, cross * scales[:, None])
        cross.data *= np.repeat(scales, np.diff(cross.indptr))
        return Elimination(pivots, scales, cross)

    @cached
    def _transposed(self) -> Any:
        return self.ties.T

    @property
    def log_determinant(self) -> float:
        return float(np.log(self.pivots).sum())

    def taken(self) -> Any:
        """C' D^-1 C, which the complement lacks. Dense ties go to syrk, at half the work."""
        return self._transposed @ self.ties

    def taken_diagonal(self) -> Floats:
        """Its diagonal, for sparse ties."""
        return np.bincount(self.ties.indices, self.ties.data**2, self.ties.shape[1])

    def taken_times(self, rest: Floats) -> Floats:
        """It times some vectors, without writing it out."""
        return self._transposed @ (self.ties @ rest)

    def whitened(self, lead: Floats) -> Floats:
        """D^-1/2 times the lead columns' sides."""
        return (lead.T * self.scales).T

    def passed_on(self, lead: Floats) -> Floats:
        """C' D^-1 times the lead columns' sides: what the other columns' sides lose."""
        return self._transposed @ self.whitened(lead)

    def alone(self, lead: Floats) -> Floats:
        """D^-1 times the lead columns' sides: their solution, were there no others."""
        return (lead.T * self.scales**2).T

    def explained(self, rest: Floats) -> Floats:
        """D^-1 C times the other columns' solution: what the lead columns' solution loses."""
        found = self.ties @ rest
        np.multiply(found.T, self.scales, out=found.T)
        return found
