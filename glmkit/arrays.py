"""Names for the array types used throughout, and extremes that are quick on short vectors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]  # float64; NumPy's own annotations lose that in bincount and the like
Indices = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]

NO_INDICES: Indices = np.empty(0, dtype=np.intp)

_SHORT = 2000  # `argmin` starts in a quarter of `min`'s time, but may copy its vector


def least(vector: NDArray[Any], if_empty: float = np.inf) -> float:
    """The least value; NaN if any value is NaN."""
    if vector.size > _SHORT:
        return vector.min().item()
    return vector.item(vector.argmin()) if vector.size else if_empty


def greatest(vector: NDArray[Any], if_empty: float = -np.inf) -> float:
    """The greatest value; NaN if any value is NaN."""
    if vector.size > _SHORT:
        return vector.max().item()
    return vector.item(vector.argmax()) if vector.size else if_empty
