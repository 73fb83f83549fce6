"""Noticing that data has changed between two passes over it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmkit.errors import DataError
from glmkit.formula.frames import Data
from glmkit.formula.values import Factor, Value

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_NAN_BITS = np.array([np.nan]).view(np.uint64)
_LOOSE_BITS = np.uint64(20)  # a query's sums may round differently from one run to the next
CHANGED = "The data changed between two passes over it"


def fingerprint(data: Data, columns: Sequence[str]) -> int:
    """A sum of the rows' hashes, which their order and the batches' bounds do not change."""
    hashes = np.ones(data.rows or 0, dtype=np.uint64)
    for name in columns:
        hashes *= _MIXER
        hashes += _bits(data.read(name))
    return int((hashes * (hashes >> np.uint64(29))).sum())


def _bits(value: Value) -> Any:
    if isinstance(value, Factor):
        levels = pd.util.hash_array(np.array([str(level) for level in value.levels], dtype=object))
        return (np.concatenate([levels, _NAN_BITS]) >> _LOOSE_BITS).take(value.codes)
    bits = value.data.view(np.uint64) >> _LOOSE_BITS
    return bits if bits.ndim == 1 else bits.sum(axis=1)


def check_unchanged(found: int, expected: int) -> None:
    if (found - expected) % 2**64:
        raise DataError(
            f"{CHANGED}. A fit reads its data several times, so files must stay as they are and "
            "a query must give the same rows each time."
        )
