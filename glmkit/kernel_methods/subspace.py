"""The few hundred functions of a kernel that matter most to one fit, found by products with K."""

import numpy as np
from scipy.linalg import solve_triangular

from glmkit.arrays import Floats
from glmkit.immutable import immutable
from glmkit.kernel_methods.features import pivoted_root
from glmkit.sources.threads import in_parallel

_STRIP = 400  # rows of K, which is symmetric, that one thread takes at a time


@immutable
class Subspace:
    """Functions K a of the training rows that are orthonormal in the kernel's norm."""

    gram: Floats
    duals: Floats  # each function's a, as (functions, rows)
    values: Floats  # each function's K a

    @staticmethod
    def spanned(gram: Floats, duals: Floats) -> "Subspace":
        strips = np.array_split(gram, len(gram) // _STRIP + 1)
        values = np.hstack(list(in_parallel(lambda strip: duals @ strip.T, strips)))
        root, pivots = pivoted_root(values @ duals.T)
        inverse = solve_triangular(root[pivots], np.eye(len(pivots)), lower=True)
        return Subspace(gram, inverse @ duals[pivots], inverse @ values[pivots])

    def widened(self, dual: Floats, weights: Floats, count: int, least: float) -> "Subspace":
        """With the Krylov sequence of K W from a function, while its new parts exceed `least`."""
        duals, values, size = self.duals, self.values, len(self.duals)
        duals, values = (np.pad(each, ((0, count), (0, 0))) for each in (duals, values))
        for _ in range(count):
            for _ in range(2):  # once leaves the rounding of what it took away
                dual = dual - (values @ dual) @ duals
            value = self.gram @ dual
            if not (norm := np.sqrt(dual @ value)) > least:
                break
            duals[size], values[size] = dual / norm, value / norm
            dual, size = weights * value, size + 1
        return Subspace(self.gram, duals[:size], values[:size])
