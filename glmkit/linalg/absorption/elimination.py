"""As much of a sparse factorisation as can be had without ruinous fill."""

from collections.abc import Callable

from scipy import sparse
from scipy.sparse.linalg import splu

from glmkit.arrays import Floats


def approximate_inverse(matrix: sparse.csr_array) -> Callable[[Floats], Floats]:
    """A positive definite operator near the inverse of a matrix whose empty rows are ignored."""
    matrix = matrix + sparse.diags_array((matrix.diagonal() <= 0) * 1.0)
    options = {"SymmetricMode": True}
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).solve
