"""The terms' covariance matrices as one vector, and the least of a quadratic among valid ones.

The effects are standardised: a variance of one is as large as the noise in a level's own estimate.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from glmkit.arrays import Floats

_ZERO = 1e-8  # a variance below this changes no fit
_STEPS = 100


@cache
def units(width: int) -> Floats:
    """The symmetric matrix that each packed number multiplies."""
    rows, columns = np.tril_indices(width)
    found = np.zeros((len(rows), width, width))
    found[np.arange(len(rows)), rows, columns] = found[np.arange(len(rows)), columns, rows] = 1
    return found


class Spectrum(NamedTuple):
    """A covariance as variances along axes, from the largest down. What is all but zero is zero."""

    variances: Floats
    axes: Floats

    @staticmethod
    def of(matrix: Floats) -> "Spectrum":
        variances, axes = np.linalg.eigh(matrix)
        variances[variances < _ZERO + 1e-14 * variances[-1]] = 0
        return Spectrum(variances[::-1], axes[:, ::-1])

    def root(self, ridge: float = 0.0) -> Floats:
        return self.axes * np.sqrt(self.variances + ridge)


class Packing:
    """Each matrix's lower triangle in turn."""

    def __init__(self, widths: Sequence[int]) -> None:
        self.units = [units(width) for width in widths]
        self.spans = [
            slice(*ends) for ends in pairwise(accumulate(map(len, self.units), initial=0))
        ]
        self.size = self.spans[-1].stop

    def pack(self, matrices: Sequence[Floats]) -> Floats:
        return np.concatenate([matrix[np.tri(len(matrix), dtype=bool)] for matrix in matrices])

    def unpack(self, packed: Floats) -> Iterator[Floats]:
        return (each.T @ packed[span] for each, span in zip(self.units, self.spans, strict=True))

    def spectra(self, packed: Floats) -> list[Spectrum]:
        return list(map(Spectrum.of, self.unpack(packed)))

    def is_valid(self, packed: Floats) -> bool:
        return all(np.linalg.eigvalsh(matrix)[0] >= 0 for matrix in self.unpack(packed))

    def best_step(self, packed: Floats, gradient: Floats, curvature: Floats) -> Floats:
        """The step to the least of a convex quadratic where every matrix is positive semidefinite.

        Each is the square of a symmetric root, which is free. Newton's method finds the roots, and
        takes any negative curvature as positive so that it leaves a saddle.
        """

        def at(roots: Floats) -> tuple[Floats, float]:
            step = self.pack([root @ root for root in self.unpack(roots)]) - packed
            return step, float(step @ (gradient + curvature @ step / 2))

        roots = self.pack([each.root(0.01) @ each.axes.T for each in self.spectra(packed)])
        step, value = at(roots)
        for _ in range(_STEPS):
            jacobian, bend = self._derivatives(roots, slope := gradient + curvature @ step)
            slope, hessian = slope @ jacobian, jacobian.T @ curvature @ jacobian + bend
            move = -descent_solve(hessian, slope)
            while (trial := at(roots + move))[1] > value + 1e-14 * abs(value):
                move /= 2
            roots, (step, value) = roots + move, trial
            if -(slope @ move) < 1e-14 + 1e-12 * abs(value):
                break
        return step

    def _derivatives(self, roots: Floats, slope: Floats) -> tuple[Floats, Floats]:
        """Of the squares in the roots: the first, and the second under the weights `slope`."""
        jacobians, bends = [], []
        for each, root, span in zip(self.units, self.unpack(roots), self.spans, strict=True):
            moved = each @ root
            jacobians.append((moved + moved.mT)[:, np.tri(len(root), dtype=bool)].T)
            weights = each.T @ (slope[span] / each.sum(axis=(1, 2)))
            bends.append(2 * np.einsum("iab,jab->ij", weights @ each, each))
        return block_diag(*jacobians), block_diag(*bends)


def descent_solve(hessian: Floats, gradient: Floats) -> Floats:
    """With the Hessian's eigenvalues made positive, on each parameter's own scale."""
    sizes = np.sqrt(np.abs(hessian.diagonal())) + 1e-150
    values, vectors = np.linalg.eigh(hessian / sizes / sizes[:, None])
    return vectors @ (gradient / sizes @ vectors / (np.abs(values) + 1e-12)) / sizes
