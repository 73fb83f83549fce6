"""Conjugate gradients, with a stronger preconditioner once the diagonal proves slow."""

from functools import partial

import numpy as np

from glmkit.arrays import Floats
from glmkit.linalg.absorption.factors import reciprocal
from glmkit.linalg.absorption.preconditioner import Operator, approximate_inverse
from glmkit.linalg.absorption.schur import Schur

_QUICK = 60  # steps in which a well-connected design is solved
_MOST = 20_000


class Solver:
    """Solves S x = b. How it does so changes the time, and never the answer."""

    def __init__(self, schur: Schur, is_slow: bool = False) -> None:
        self.schur = schur
        self.is_slow = is_slow  # whether the diagonal has failed as a preconditioner
        self.converged = True
        self._inverse: Operator | None = None

    def solve(self, sides: Floats, allowed: Floats) -> tuple[Floats, Floats]:
        """The solutions for (size, k), each to a squared error of `allowed` but for the ridge.

        With them comes the squared error that the ridge adds, which is infinite if it is not known.
        """
        solution, left = np.zeros(sides.shape), sides.copy()
        if not self.is_slow:
            inverse = reciprocal(self.schur.diagonal)
            if self._descend(
                solution, left, allowed, partial(np.multiply, inverse[:, None]), _QUICK
            ):
                return solution, (self.schur.ridge**2 * inverse) @ solution**2
            self.is_slow = True
        self._inverse = self._inverse or approximate_inverse(self.schur.written_out())
        self.converged = self.converged and self._descend(
            solution, left, allowed, self._inverse, _MOST
        )
        return solution, np.full(len(allowed), np.inf)

    def _descend(
        self,
        solution: Floats,
        left: Floats,
        allowed: Floats,
        precondition: Operator,
        limit: int,
    ) -> bool:
        """Improve `solution` and its residuals `left` in place."""
        direction, before = np.zeros(left.shape), np.zeros(len(allowed))
        for _ in range(limit):
            gradient = precondition(left)
            size = _dots(gradient, left)
            is_open = size > allowed
            if not is_open.any():
                return bool(np.isfinite(size).all())
            direction *= size * reciprocal(before)
            direction += gradient
            image = self.schur.times(direction)
            length = is_open * size * reciprocal(_dots(direction, image))
            solution += length * direction
            left -= length * image
            before = size * is_open
        return False


def _dots(first: Floats, second: Floats) -> Floats:
    return np.einsum("ij,ij->j", first, second)
