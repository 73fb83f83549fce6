"""A curvature that need not be positive, changed so that Newton's step still goes downhill."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from glmkit.arrays import Floats, Indices
from glmkit.immutable import immutable
from glmkit.linalg.curvature import Curvature
from glmkit.linalg.elimination import Elimination, reciprocal
from glmkit.linalg.gram import Gram
from glmkit.linalg.root import stack_triangles

_ROUNDING = 1e-10  # in an eigenvalue, on the columns' own scales


@immutable
class IndefiniteCurvature(Curvature):
    """Negative curvature is taken as positive. At a peak there is none, so nothing changes."""

    floors: Floats  # the least pivot of each column of a wide factor, which limits its step

    def _gram(self, columns: Indices) -> Gram:
        gram = super()._gram(columns)
        if not len(gram.lead):
            return gram._replace(square=gram.square + _reflection(gram.square, gram.square))
        diagonal, remainder = _eliminated(gram, self.floors[gram.lead])
        square = gram.square + _reflection(remainder, gram.square)
        return gram._replace(square=square, diagonal=diagonal)


def _eliminated(gram: Gram, floors: Floats) -> tuple[Floats, Floats]:
    """A lead diagonal whose pivots are all positive, and the others' Schur complement under it."""
    block, cross, remainder, diagonal = gram.lead_block(), gram.cross, gram.square, gram.diagonal
    stages = np.zeros(len(diagonal), dtype=np.intp) if gram.ties is None else gram.stages
    for stage in range(stages.max(), -1, -1):
        pivots = block.diagonal()
        wanted = np.where(stages == stage, np.maximum(np.abs(pivots), floors), 0)
        diagonal = diagonal + np.where(wanted > 0, wanted - pivots, 0)
        remainder = remainder - Elimination.of(wanted, cross).taken()
        if stage:
            slopes = block @ sparse.diags_array(reciprocal(wanted))
            block, cross = block - slopes @ block, cross - slopes @ cross
    return diagonal, remainder


def _reflection(square: Floats, whole: Floats) -> Floats | float:
    """What turns a matrix's negative eigenvalues positive, on the scales of another's columns."""
    if not (len(square) and lapack.dpotrf(square)[1]):
        return 0.0
    sizes = np.sqrt(np.maximum(np.abs(square.diagonal()), np.abs(whole.diagonal())))
    divisors = np.where(sizes > 0, sizes, 1)
    values, vectors = np.linalg.eigh(square / divisors / divisors[:, None])
    axes = vectors[:, values < -_ROUNDING] * sizes[:, None]
    return (axes * -2 * values[values < -_ROUNDING]) @ axes.T


def refined_triangle(rough: Floats, square_along: Callable[[Floats], Floats]) -> Floats:
    """The triangular root of a curvature, from that of a positive one of about its size.

    `square_along` gives the curvature along some combinations. Those that the rough root whitens
    are so well conditioned that their cross-products lose no digits.
    """
    norms = np.linalg.norm(rough, axis=0)
    norms[norms == 0] = 1
    _, lengths, axes = np.linalg.svd(rough / norms)
    lengths, axes = lengths[lengths > 1e-14, None], axes[lengths > 1e-14]
    values, vectors = np.linalg.eigh(square_along(axes / lengths / norms))
    return stack_triangles((vectors * np.sqrt(np.abs(values))).T @ (lengths * axes * norms))
