"""The leading eigenpairs of a symmetric matrix whose eigenvalues fall away quickly."""

from collections.abc import Callable

import numpy as np

from glmkit.arrays import Floats

_TOLERANCE = 1e-9  # of each residual, beside its own eigenvalue
_ROUNDING = 1e-15  # and beside the largest


def leading_eigenpairs(
    times: Callable[[Floats], Floats], size: int, count: int
) -> tuple[Floats, Floats]:
    """Those largest in size, in descending order, given the matrix's product with a vector.

    About two steps for each are enough, and ARPACK's set-up and restarts would double the time.
    """
    vector = np.random.default_rng(0).standard_normal(size)
    basis, diagonal, lengths = np.empty((0, size)), list[float](), [np.sqrt(vector @ vector)]
    while True:
        first = len(basis)
        more = min(count // 4 + 2 if first else 2 * count, size - first)
        basis = np.concatenate([basis, np.empty((more, size))])
        for step in range(first, len(basis)):
            basis[step] = vector / lengths[-1]
            vector, known = times(basis[step]), basis[: step + 1]
            diagonal.append(vector @ basis[step])
            for _ in range(2):  # Once would leave too much of what cancelled.
                vector -= known @ vector @ known
            lengths.append(np.sqrt(vector @ vector))
        values, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(lengths[1:-1], -1))
        kept = np.sort(np.argsort(-np.abs(values))[:count])[::-1]
        allowed = _TOLERANCE * np.abs(values[kept]) + _ROUNDING * np.abs(values).max()
        if len(basis) == size or (lengths[-1] * np.abs(vectors[-1, kept]) <= allowed).all():
            # LAPACK's signs vary by machine, so each is turned towards the start.
            return values[kept], basis.T @ (vectors[:, kept] * np.copysign(1, vectors[0, kept]))
