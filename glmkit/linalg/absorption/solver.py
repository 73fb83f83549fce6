"""Conjugate gradients, with a stronger preconditioner once the diagonal proves slow."""

from functools import partial

import numpy as np

from glmkit.arrays import Floats
from glmkit.linalg.absorption.preconditioner import Operator, approximate_inverse
from glmkit.linalg.absorption.schur import Schur
from glmkit.linalg.elimination import reciprocal

_QUICK = 100  # steps under the diagonal, which cost about as much as a stronger preconditioner
# Each later stage allows so many steps, and a factorisation that costs about as much as those.
_STAGES = (500, 4_000, 30_000)
_FREE_ENTRIES = 60_000  # multiplications that take as long as the calls in one step
_STRIDES = 10  # times in a stage that the pace is measured


class Solver:
    """Solves S x = b. How it does so changes the time, and never the answer."""

    def __init__(self, schur: Schur, stage: int = 0) -> None:
        self.schur, self.converged = schur, True
        self.stage = stage  # how many preconditioners have proved too weak
        self._inverse: Operator | None = None

    def solve(self, sides: Floats, allowed: Floats) -> tuple[Floats, Floats]:
        """The solutions for (size, k), each to a squared error of `allowed` but for the ridge.

        With them comes the squared error that the ridge adds, which is infinite if it is not known.
        """
        solution, left = np.zeros(sides.shape), sides.copy()
        if not self.stage:
            inverse = reciprocal(self.schur.diagonal)
            scaled = partial(np.multiply, inverse[:, None])
            if self._descend(solution, left, allowed, scaled, _QUICK):
                return solution, (self.schur.ridge**2 * inverse) @ solution**2
            self.stage = 1
        while self.converged:
            steps = _STAGES[self.stage - 1]
            self._inverse = self._inverse or self._preconditioner(steps)
            if self._descend(solution, left, allowed, self._inverse, steps):
                break
            if self.stage == len(_STAGES):
                self.converged = False
            else:
                self.stage, self._inverse = self.stage + 1, None
        return solution, np.full(len(allowed), np.inf)

    def _preconditioner(self, steps: int) -> Operator:
        schur = self.schur
        terms = np.repeat(np.arange(len(schur.cells)), schur.cells)
        work = steps * (schur.entries + _FREE_ENTRIES)
        return approximate_inverse(schur.written_out(apart=self.stage == 1), terms, work)

    def _descend(
        self, solution: Floats, left: Floats, allowed: Floats, precondition: Operator, limit: int
    ) -> bool:
        """Improve `solution` and its residuals `left` in place, while the pace promises an end."""
        direction, before = np.zeros(left.shape), np.zeros(len(allowed))
        stride, excess = limit // _STRIDES, np.inf
        for step in range(limit):
            gradient = precondition(left)
            size = _dots(gradient, left)
            is_open = size > allowed
            if not is_open.any():
                return True
            if step % stride == 0:
                earlier, excess = excess, np.log(size[is_open] / allowed[is_open]).max()
                if excess * stride > (earlier - excess) * (limit - step):
                    break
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
