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
    # In place, since on a Dask worker each new array costs more in page faults than in arithmetic.
    hashes, bits = np.ones((2, data.rows or 0), dtype=np.uint64)
    for name in columns:
        hashes *= _MIXER
        _write_bits(data.read(name), bits)
        hashes += bits
    return int(np.dot(hashes, np.right_shift(hashes, np.uint64(29), out=bits)))


def _write_bits(value: Value, out: Any) -> None:
    if isinstance(value, Factor):
        levels = pd.util.hash_array(np.array([str(level) for level in value.levels], dtype=object))
        table = np.concatenate([levels, _NAN_BITS]) >> _LOOSE_BITS
        table.take(value.codes, out=out, mode="wrap")
    elif value.data.ndim == 1:
        np.right_shift(value.data.view(np.uint64), _LOOSE_BITS, out=out)
    else:
        (value.data.view(np.uint64) >> _LOOSE_BITS).sum(axis=1, out=out)


def check_unchanged(found: int, expected: int) -> None:
    if (found - expected) % 2**64:
        raise DataError(
            f"{CHANGED}. A fit reads its data several times, so files must stay as they are and "
            "a query must give the same rows each time."
        )
