"""How many degrees of freedom penalised coefficients use, by each of three counts.

V is the inverse of X'WX + S, for a diagonal penalty S. It is held as Z'Z plus a diagonal, so
nothing here takes the square of a wide factor's levels.
"""

import numpy as np

from glmkit.arrays import Floats
from glmkit.immutable import cached, immutable
from glmkit.linalg.variance import Covariance

_VAGUE = 0.1  # the precision of a prior that bounds the variance of a log smoothing parameter
_ROUNDING = 1e-14


@immutable
class Freedom:
    """Of a fit with the influence matrix F = I - VS."""

    inverse: Covariance  # V, with no basis
    penalty: Floats  # the diagonal of S

    def __post_init__(self) -> None:
        factor = self.inverse.factor
        self._squares = np.vecdot(factor.T, factor.T)
        self.variances = self._squares + self.inverse.diagonal

    @cached
    def effective(self) -> Floats:
        """The diagonal of F."""
        return self._counted(self.penalty * self.variances)

    @cached
    def reference(self) -> Floats:
        """The diagonal of 2F - FF, which allows for the bias of smoothing, and so suits tests."""
        factor, diagonal = self.inverse.factor, self.inverse.diagonal
        twice = np.vecdot((self._shrinkage @ factor).T, factor.T)
        twice += self.penalty * diagonal * (self._squares + self.variances)
        return self._counted(self.penalty * twice)

    def _counted(self, shrunk: Floats) -> Floats:
        """A coefficient that was left out has no variance, and counts for nothing."""
        return np.where((self.variances > 0) & (shrunk < 1 - _ROUNDING), 1 - shrunk, 0)

    @cached
    def _shrinkage(self) -> Floats:
        return self.inverse.factor * self.penalty @ self.inverse.factor.T

    def corrected(
        self, coef: Floats, shares: Floats, information: Floats, dispersion: float
    ) -> float:
        """The total for the AIC, with smoothing parameters that are themselves estimates.

        This is the correction of Wood, Pya and Säfken (2016). `shares` holds each one's part of
        S, and `information` is on their logs.
        """
        factor, diagonal = self.inverse.factor, self.inverse.diagonal
        sizes, axes = np.linalg.eigh(information)
        is_estimated = sizes > 0
        unshrunk, total = np.eye(len(factor)) - self._shrinkage, self.effective.sum()
        for size, change in zip(sizes[is_estimated], axes.T[is_estimated] @ shares, strict=True):
            # Along each axis the coefficients move, and so does the triangular root of V.
            pull = change * coef
            move = factor @ pull @ factor + diagonal * pull
            total += (pull - self.penalty * move) @ move / (dispersion * size)
            slope = np.tril(factor * change @ factor.T)
            slope[np.diag_indices_from(slope)] /= 2
            lead = (change * diagonal / 2) ** 2 @ (1 - self.penalty * diagonal)
            total += (np.vdot(slope @ unshrunk, slope) + lead) / (size + _VAGUE)
        return float(min(total, self.reference.sum()))
