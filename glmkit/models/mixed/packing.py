"""The terms' covariance matrices as one vector, and the least of a quadratic among valid ones.

The effects are standardised: a variance of one is as large as the noise in a level's own estimate.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from glmkit.arrays import Floats, Mask

_ZERO = 1e-8  # a variance below this changes no fit
_STEPS = 100


@cache
def units(width: int) -> Floats:
    """The symmetric matrix that each packed number multiplies."""
    rows, columns = np.tril_indices(width)
    found = np.zeros((len(rows), width, width))
    found[np.arange(len(rows)), rows, columns] = found[np.arange(len(rows)), columns, rows] = 1
    return found


@cache
def identity(width: int) -> Floats:
    return np.eye(width)


def eigen(matrix: Floats) -> tuple[Floats, Floats]:
    """As `np.linalg.eigh`, whose checks cost several times a tiny matrix's own work."""
    return lapack.dsyevd(matrix, lower=1)[:2]


@cache
def lower(width: int) -> Mask:
    return np.tri(width, dtype=bool)


class Spectrum(NamedTuple):
    """A covariance as variances along axes, from the largest down. What is all but zero is zero."""

    variances: Floats
    axes: Floats

    @staticmethod
    def of(matrix: Floats) -> "Spectrum":
        variances, axes = eigen(matrix)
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
        return np.concatenate([matrix[lower(len(matrix))] for matrix in matrices])

    def unpack(self, packed: Floats) -> Iterator[Floats]:
        return (each.T @ packed[span] for each, span in zip(self.units, self.spans, strict=True))

    def spectra(self, packed: Floats) -> list[Spectrum]:
        return list(map(Spectrum.of, self.unpack(packed)))

    def is_valid(self, packed: Floats) -> bool:
        return all(eigen(matrix)[0][0] >= 0 for matrix in self.unpack(packed))

    def best_step(self, packed: Floats, gradient: Floats, curvature: Floats) -> Floats:
        """The step to the least of a convex quadratic where every matrix is positive semidefinite.

        Each is the square of a symmetric root, which is free. Newton's method finds the roots, and
        takes any negative curvature as positive so that it leaves a saddle.
        """

        # The quadratic is well conditioned where each variance is measured against its own size.
        spectra = self.spectra(packed)
        sizes = [each.root(1.0) for each in spectra]
        change = self._diagonal(
            (size @ each @ size.T)[:, lower(len(size))].T
            for size, each in zip(sizes, self.units, strict=True)
        )
        gradient, curvature = gradient @ change, change.T @ curvature @ change
        packed = self.pack([np.diag(each.variances / (each.variances + 1)) for each in spectra])

        def at(roots: Floats) -> tuple[Floats, float]:
            step = self.pack([root @ root for root in self.unpack(roots)]) - packed
            return step, float(step @ (gradient + curvature @ step / 2))

        roots = np.sqrt(packed + 0.01 * self.pack([identity(len(size)) for size in sizes]))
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
        return change @ step

    def _diagonal(self, blocks: Iterable[Floats]) -> Floats:
        matrix = np.zeros((self.size, self.size))
        for span, block in zip(self.spans, blocks, strict=True):
            matrix[span, span] = block
        return matrix

    def _derivatives(self, roots: Floats, slope: Floats) -> tuple[Floats, Floats]:
        """Of the squares in the roots: the first, and the second under the weights `slope`."""
        jacobians, bends = [], []
        for each, root, span in zip(self.units, self.unpack(roots), self.spans, strict=True):
            moved = each @ root
            jacobians.append((moved + moved.mT)[:, lower(len(root))].T)
            weights = each.T @ (slope[span] / each.sum(axis=(1, 2)))
            bends.append(2 * np.einsum("iab,jab->ij", weights @ each, each))
        return self._diagonal(jacobians), self._diagonal(bends)


def descent_solve(hessian: Floats, gradient: Floats) -> Floats:
    """With the Hessian's eigenvalues made positive, on each parameter's own scale."""
    if not len(gradient):
        return gradient
    factor, solved, failed = lapack.dposv(hessian, gradient, lower=1)
    if not failed and (factor.diagonal() ** 2 > 1e-8 * hessian.diagonal()).all():
        return solved
    sizes = np.sqrt(np.abs(hessian.diagonal())) + 1e-150
    values, vectors = eigen(hessian / sizes / sizes[:, None])
    return vectors @ (gradient / sizes @ vectors / (np.abs(values) + 1e-12)) / sizes
