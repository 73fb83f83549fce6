"""Noticing that data has changed between two passes over it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.errors import DataError
from glmkit.formula.frames import Data
from glmkit.formula.values import Factor, Numeric, Value
from glmkit.immutable import immutable

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_NAN_BITS = np.array([np.nan]).view(np.uint64)
_LOOSE_BITS = np.uint64(20)  # dropped, so that a whole number's bits lie low enough to be mixed
_BITS_OF_ONE = np.array([1.0]).view(np.uint64)
_LARGEST = 1e100  # of the numbers that are summed
_SUMMING = 1e-11  # the share of a sum that the order of its terms may change
CHANGED = "The data changed between two passes over it"


@immutable
class Fingerprint:
    """Sums over the rows, which neither their order nor the batches' bounds change.

    A query's floats may round differently on each run, and any hash would change with them. They
    go into sums of products instead, which need agree only to within that rounding.
    """

    rows: int
    hashed: int
    # For each such column, its products with itself, the rows' hashes and the columns before it.
    products: Floats
    roundings: Floats

    def __add__(self, other: "Fingerprint") -> "Fingerprint":
        hashed, products = (self.hashed + other.hashed) % 2**64, self.products + other.products
        return Fingerprint(self.rows + other.rows, hashed, products, self.roundings)

    def matches(self, other: "Fingerprint") -> bool:
        if (self.rows, self.hashed) != (other.rows, other.hashed):
            return False
        # By Cauchy and Schwarz, a sum of products is bounded by the lengths of its two columns.
        lengths, hashes = np.sqrt(self.products[:, 0]), 2 * np.sqrt(self.rows)
        partners = [lengths, np.full(len(lengths), hashes), np.cumsum(lengths) - lengths]
        bounds = lengths[:, None] * np.array(partners).T
        # The roundings of different rows mostly cancel.
        shares = _SUMMING + np.maximum.accumulate(self.roundings) / np.sqrt(max(self.rows, 1))
        return bool((abs(self.products - other.products) <= shares[:, None] * bounds).all())


def fingerprint(data: Data, columns: Sequence[str], roundings: Mapping[str, float]) -> Fingerprint:
    """`roundings` has the columns that may differ between runs, and by what share of a value."""
    # In place, since on a Dask worker each new array costs more in page faults than in arithmetic.
    hashes, bits = np.ones((2, data.rows or 0), dtype=np.uint64)
    loose = [name for name in columns if name in roundings]
    for name in columns:
        if name not in roundings:
            hashes *= _MIXER
            _write_bits(data.read(name), bits)
            hashes += bits
    products = np.zeros((len(loose), 3))
    if loose:
        np.multiply(hashes, _MIXER, out=bits)
        bits >>= np.uint64(12)
        bits |= _BITS_OF_ONE  # as floats, from 1 to 2
        before = np.zeros(len(bits))
        for place, name in enumerate(loose):
            values, squares = _summable(data.read(name), place, hashes)
            products[place] = squares, values @ bits.view(float), values @ before
            before += values
    hashed = int(np.dot(hashes, np.right_shift(hashes, np.uint64(29), out=bits)))
    return Fingerprint(len(hashes), hashed, products, np.array([roundings[n] for n in loose]))


def _summable(value: Value, place: int, hashes: Any) -> tuple[Floats, float]:
    """The numbers and their sum of squares. Those missing or huge go into the hashes instead."""
    values = value.data if isinstance(value, Numeric) else np.full(len(hashes), np.nan)
    with np.errstate(all="ignore"):
        if (squares := float(values @ values)) < _LARGEST**2:
            return values, squares
    odd = ~(np.abs(values) < _LARGEST)
    marks = np.where(np.isnan(values[odd]), np.nan, values[odd]).view(np.uint64) >> _LOOSE_BITS
    hashes[odd] = (hashes[odd] + marks + np.uint64(place)) * _MIXER
    values = np.where(odd, 0.0, values)
    return values, float(values @ values)


def _write_bits(value: Value, out: Any) -> None:
    if isinstance(value, Factor):
        levels = pd.util.hash_array(np.array([str(level) for level in value.levels], dtype=object))
        table = np.concatenate([levels, _NAN_BITS]) >> _LOOSE_BITS
        table.take(value.codes, out=out, mode="wrap")
    elif value.data.ndim == 1:
        np.right_shift(value.data.view(np.uint64), _LOOSE_BITS, out=out)
    else:
        (value.data.view(np.uint64) >> _LOOSE_BITS).sum(axis=1, out=out)


def check_unchanged(found: Fingerprint | None, expected: Fingerprint) -> None:
    if found is None or not expected.matches(found):
        raise DataError(
            f"{CHANGED}. A fit reads its data several times, so files must stay as they are and "
            "a query must give the same rows each time."
        )
