"""Conjugate gradients, with a factorisation as preconditioner once the diagonal proves slow."""

from collections.abc import Callable

import numpy as np

from glmkit.arrays import Floats
from glmkit.linalg.absorption.elimination import approximate_inverse
from glmkit.linalg.absorption.factors import reciprocal
from glmkit.linalg.absorption.schur import Schur

_QUICK = 60  # steps in which a well-connected design is solved
_MOST = 20_000


class Solver:
    """Solves S x = b. How it does so changes the time, and never the answer."""

    def __init__(self, schur: Schur, is_slow: bool = False) -> None:
        self.schur = schur
        self.is_slow = is_slow  # whether the diagonal has failed as a preconditioner
        self._inverse: Callable[[Floats], Floats] | None = None

    def solve(self, sides: Floats, allowed: Floats) -> tuple[Floats, bool]:
        """The solutions for (size, k), and whether each squared error is within `allowed`."""
        solution, left = np.zeros(sides.shape), sides.copy()
        if not self.is_slow:
            inverse = reciprocal(self.schur.diagonal)[:, None]
            if self._descend(solution, left, allowed, lambda vectors: inverse * vectors, _QUICK):
                return solution, True
            self.is_slow = True
        self._inverse = self._inverse or approximate_inverse(self.schur.written_out())
        return solution, self._descend(solution, left, allowed, self._inverse, _MOST)

    def _descend(
        self,
        solution: Floats,
        left: Floats,
        allowed: Floats,
        precondition: Callable[[Floats], Floats],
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
