"""A penalised spline, and the changes of basis that it goes through on its way into a term."""

from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.formula.smooths.piecewise import Piecewise
from glmkit.formula.smooths.radial import Radial

Functions = Piecewise | Radial

_SHRINKAGE = 0.1  # the penalty on what had none, as a share of the least other
_MAX_CONDITION = 2e10


def complement(columns: Floats) -> Floats:
    """Orthonormal columns that are orthogonal to these."""
    return np.linalg.qr(columns, mode="complete")[0][:, columns.shape[1] :]


class Margin(NamedTuple):
    """One factor of a tensor product, or the whole of an s()."""

    functions: Functions
    penalty: Floats
    # The coefficients of the polynomials that go unpenalised, from the constant on. They are
    # carried along, since the penalty's eigenvectors would give them less exactly.
    null: Floats

    def mixed(self, mixture: Floats, null: Floats) -> "Margin":
        return Margin(self.functions.mixed(mixture), mixture.T @ self.penalty @ mixture, null)

    def centred(self, means: Floats) -> "Margin":
        """The functions whose mean is zero, given each one's mean now."""
        mixture, null = complement(means[:, None]), self.null
        if null.size:
            null = null[:, 1:] - np.outer(null[:, 0], means @ null[:, 1:] / (means @ null[:, 0]))
        return self.mixed(mixture, mixture.T @ null)

    def by_values(self, low: float, high: float) -> "Margin":
        """With its values at evenly spaced points as the coefficients, if those determine it."""
        values = self.functions(np.linspace(low, high, len(self.penalty))[None]).T
        if np.linalg.cond(values) > _MAX_CONDITION:
            return self
        return self.mixed(np.linalg.inv(values), values @ self.null)

    def shrunk(self) -> "Margin":
        """With a small penalty on the polynomials too, so that the term can vanish."""
        values, vectors = self.spectrum()
        values[values == 0] = _SHRINKAGE * values[0]
        return Margin(self.functions, (vectors * values) @ vectors.T, self.null[:, :0])

    def spectrum(self) -> tuple[Floats, Floats]:
        """The penalty's eigenpairs: from smooth to rough, then the polynomials, constant last."""
        count = self.null.shape[1]
        null, rest = np.hsplit(np.linalg.qr(self.null, mode="complete")[0], [count])
        values, vectors = np.linalg.eigh(rest.T @ self.penalty @ rest)
        values = np.maximum(values, np.finfo(float).eps * values[-1])
        vectors = np.hstack([rest @ vectors, null[:, ::-1]])
        # LAPACK's signs turn on rounding, and so on the number of threads. Symmetric knots would
        # leave a plain sum at zero, so the weights are uneven.
        vectors *= np.copysign(1, np.sqrt(np.arange(1, len(vectors) + 1)) @ vectors)
        return np.append(values, np.zeros(count)), vectors
