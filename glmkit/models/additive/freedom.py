"""How many degrees of freedom penalised coefficients use, by each of three counts.

V is the inverse of X'WX + S, for a diagonal penalty S. It is held as Z'Z plus a sparse B, so
nothing here takes the square of a wide factor's levels.
"""

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.formula.smooths.penalties import Smooth
from glmkit.immutable import cached
from glmkit.linalg.root import Root
from glmkit.linalg.variance import Covariance

# The precision of a prior that bounds the variance of a log smoothing parameter. The tests'
# reference script solves for it from the corrected covariance that mgcv returns.
_VAGUE = 0.1
_MOST_LEVELS = 500  # of factors whose columns join the triangular root
_ROUNDING = 1e-14


class Freedom:
    """Of a fit with the influence matrix F = I - VS."""

    def __init__(self, root: Root, penalty: Floats) -> None:
        self._inverse = Covariance.of(root)
        inverse = self._inverse.with_sparse_basis()
        self._factor, self._blocks = inverse.factor, inverse.blocks()
        self.penalty, self.variances = penalty, root.variances

    def inverse(self, rows: Indices, columns: Indices) -> Floats:
        """A block of V."""
        dense = self._factor[:, rows].T @ self._factor[:, columns]
        return dense + self._blocks[rows][:, columns].toarray()

    @cached
    def effective(self) -> Floats:
        """The diagonal of F."""
        return self._counted(self.penalty * self.variances)

    @cached
    def reference(self) -> Floats:
        """The diagonal of 2F - FF, which allows for the bias of smoothing, and so suits tests."""
        factor, blocks, penalty = self._factor, self._blocks, self.penalty
        weighted = factor * penalty
        mixed = weighted @ factor.T @ factor + 2 * weighted @ blocks
        return self._counted(penalty * (np.vecdot(mixed.T, factor.T) + blocks**2 @ penalty))

    def _counted(self, shrunk: Floats) -> Floats:
        """A coefficient that was left out has no variance, and counts for nothing."""
        return np.where((self.variances > 0) & (shrunk < 1 - _ROUNDING), 1 - shrunk, 0)

    def corrected(
        self, shares: Floats, information: Floats, moves: Floats, smooths: list[Smooth]
    ) -> float:
        """The total for the AIC, with smoothing parameters that are themselves estimates.

        This is the correction of Wood, Pya and Säfken (2016). `shares` holds each parameter's part
        of S, and `information` is on their logs. With J the coefficients' slopes in those,
        `moves` is J'X'WXJ over the dispersion.
        """
        (factor, diagonal), total = self._triangular(smooths), self.effective.sum()
        unshrunk = np.eye(len(factor)) - factor * self.penalty @ factor.T
        sizes, axes = np.linalg.eigh(information)
        for size, axis in zip(sizes[sizes > 0], axes.T[sizes > 0], strict=True):
            # Along each axis the coefficients move, and so does the triangular root of V.
            total += axis @ moves @ axis / size
            change = axis @ shares
            slope = np.tril(factor * change @ factor.T)
            slope[np.diag_indices_from(slope)] /= 2
            levels = (change * diagonal / 2) ** 2 @ (1 - self.penalty * diagonal)
            total += (np.vdot(slope @ unshrunk, slope) + levels) / (size + _VAGUE)
        return float(min(total, self.reference.sum()))

    def _triangular(self, smooths: list[Smooth]) -> tuple[Floats, Floats]:
        """The Z that is triangular in the smooths' textbook bases, and the diagonal of B.

        How a triangular root moves depends on the basis, and so does a small part of the AIC.
        """
        factor, diagonal = self._factor, self._blocks.diagonal()
        if np.count_nonzero(diagonal) <= _MOST_LEVELS:
            factor, diagonal = self._inverse.written_out(self.variances > 0).factor, 0 * diagonal
        textbook = factor.copy()
        for smooth in smooths:
            if (mixture := smooth.smoother.mixture) is not None:
                textbook[:, smooth.span] = factor[:, smooth.span] @ mixture.T
        is_used = textbook.any(axis=0) & (diagonal == 0)
        turn = np.linalg.qr(textbook[:, is_used][:, ::-1])[0][:, ::-1]
        return turn.T @ factor, diagonal
