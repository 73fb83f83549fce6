"""Products of a few columns that have many rows, in the form that BLAS is quickest at.

Each matrix is (columns, rows), and may be a view of a frame's memory.
"""

from functools import cache

import numpy as np
from threadpoolctl import threadpool_info

from glmkit.arrays import Floats

LONG = 8000  # rows, beside which a few more calls cost nothing
_LONG_RESULT = 500  # values; for fewer, `@` does not let other threads run
# With AVX-512, OpenBLAS multiplies small matrices where they lie, without packing them first.
_HAVE_SMALL_KERNELS = {"SkylakeX", "Cooperlake", "SapphireRapids"}
_SMALL_PRODUCT, _SMALL_SIDE = 1_000_000, 32  # multiplications, and columns


@cache
def _has_small_kernel() -> bool:
    return any(found.get("architecture") in _HAVE_SMALL_KERNELS for found in threadpool_info())


def product(first: Floats, second: Floats, least_pieces: int = 1) -> Floats:
    """The first times the transpose of the second, as a sum over pieces of the rows.

    `dot` would copy a view.
    """
    count = max(_LONG_RESULT // (len(first) * len(second)) + 1, least_pieces)
    if count == 1:
        return first @ second.T
    odd = first.shape[1] % count
    left, right = (each[:, odd:].reshape(len(each), count, -1) for each in (first, second))
    pieces = left.transpose(1, 0, 2) @ right.transpose(1, 2, 0)
    return pieces.sum(axis=0) + first[:, :odd] @ second[:, :odd].T


def square(columns: Floats) -> Floats:
    """A matrix times its own transpose, which NumPy gives to syrk at half the work."""
    count, rows = columns.shape
    if rows >= LONG and 2 < count <= _SMALL_SIDE and _has_small_kernel():
        return _square_by_halves(columns)
    if not columns.flags.forc:
        return product(columns, columns)
    # syrk's kernels take four columns at a time, and one or two more cost less on their own.
    if rows < LONG or (odd := count % 4) in (0, 3):
        return columns.dot(columns.T)
    found = np.empty((count, count))
    found[odd:, odd:] = columns[odd:].dot(columns[odd:].T)
    for at in range(odd):
        found[at, at:] = found[at:, at] = columns[at:].dot(columns[at])
    return found


def _square_by_halves(columns: Floats) -> Floats:
    """syrk has no small kernel, so each product here is of two different matrices."""
    count, half = len(columns), len(columns) // 8 * 4 or len(columns) // 2
    pieces = (count - half + 1) * columns.size // _SMALL_PRODUCT + 1
    found = np.empty((count, count))
    found[half:, half - 1 :] = product(columns[half:], columns[half - 1 :], pieces)
    found[:half] = product(columns[:half], columns, pieces)
    found[half:, :half] = found[:half, half:].T
    return found
