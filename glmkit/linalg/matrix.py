"""A block of rows of a model matrix, with its factors kept as codes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.errors import LimitError
from glmkit.linalg.long_products import LONG, square

MAX_CROSS_PRODUCTS = 150_000_000

_NOTHING: Floats = np.empty(0)
_NARROW = 12  # dense columns; up to here syrk saves no time over a plain product


@lru_cache(maxsize=8)
def _one_to_a_row(rows: int) -> tuple[Floats, Indices]:
    return np.ones(rows), np.arange(rows + 1, dtype=np.int32)


@dataclass(eq=False)
class Coded:
    """`cells` columns with one entry to a row: `values`, or 1, in column `codes`."""

    codes: Indices
    cells: int
    values: Floats | None = None
    _transposed: sparse.csc_array | None = field(default=None, init=False, repr=False)
    _pair: "Pair | None" = field(default=None, init=False, repr=False)

    @property
    def transposed(self) -> sparse.csc_array:
        """As (cells, rows). SciPy's products beat `bincount`, and let other threads run."""
        if self._transposed is None:
            ones, starts = _one_to_a_row(len(self.codes))
            entries = (ones if self.values is None else self.values, self.codes, starts)
            self._transposed = sparse.csc_array(entries, shape=(self.cells, len(self.codes)))
        return self._transposed

    def holding(self, codes: Indices, values: Floats | None) -> "Coded":
        """Other rows of the same columns."""
        return Coded(codes, self.cells, values)

    def scaled(self, row_values: Floats) -> Floats:
        return row_values if self.values is None else row_values * self.values

    def times(self, factors: Floats) -> Floats:
        """These columns times a vector, or times each row of a matrix."""
        # The codes are known to be in range, and checking them costs as much as the gather.
        return self.scaled(factors.take(self.codes, axis=-1, mode="clip"))

    def squares_times(self, factors: Floats) -> Floats:
        """The squares of these columns times a vector."""
        return self.scaled(self.scaled(factors[self.codes]))

    def totals(self, row_values: Floats) -> Floats:
        """The transpose of these columns times a vector, or times a (rows, k) matrix."""
        return self.transposed @ row_values

    def paired(self, other: "Coded") -> "Pair | None":
        """With the next part, if both are plain factors that have few cells together."""
        is_plain = type(self) is type(other) is Coded and self.values is other.values is None
        if not is_plain or self.cells * other.cells > len(self.codes) // 4:
            return None
        if self._pair is None or self._pair.second is not other:
            codes = self.codes * np.int32(other.cells) + other.codes
            self._pair = Pair(self.cells, other, Coded(codes, self.cells * other.cells))
        return self._pair


class Pair(NamedTuple):
    """Two factors under one code, so that one pass over the rows does for both."""

    first: int  # its cells
    second: Coded
    joint: Coded

    @property
    def cells(self) -> int:
        return self.first + self.second.cells

    def times(self, factors: Floats) -> Floats:
        sums = factors[..., : self.first, None] + factors[..., None, self.first :]
        return self.joint.times(sums.reshape(*factors.shape[:-1], self.joint.cells))

    def totals(self, row_values: Floats) -> Floats:
        table = self.joint.totals(row_values)
        table = table.reshape(self.first, self.second.cells, *row_values.shape[1:])
        # `sum` is slow along a middle axis.
        return np.concatenate([np.einsum("ij...->i...", table), table.sum(axis=0)])


class CrossProducts(NamedTuple):
    """X'WX, cut before the last coded parts, whose own block is sparse and may be huge."""

    square: Floats  # the other columns with each other
    cross: Floats  # the last parts' columns with the others
    diagonal: Floats
    ties: Floats = _NOTHING  # for each pair of last parts, the finer's cells with those they lie in


def check_cross_products(rows: int, columns: int) -> None:
    """Refuse to write out a block of X'WX that is too large to factorise."""
    if rows * columns > MAX_CROSS_PRODUCTS:
        raise LimitError(
            f"This needs the cross-products of {rows:,} x {columns:,} columns written out, and the "
            f"limit is {MAX_CROSS_PRODUCTS:,}. One factor of thousands of levels can do without "
            "them, but not a second, nor contrasts on it. feols and feglm absorb any number."
        )


@dataclass(slots=True, eq=False)
class Matrix:
    """The stored columns: the dense ones, then each coded part's, the widest part last.

    A `Layout` turns stored columns into the model's columns. Products with a small result use
    `dot`, because `@` would hold the GIL for them and the threads would take turns.
    """

    dense: Floats  # (columns, rows), so that a column is contiguous
    coded: tuple[Coded, ...] = ()

    @property
    def rows(self) -> int:
        return self.dense.shape[1]

    @property
    def width(self) -> int:
        return len(self.dense) + sum(part.cells for part in self.coded)

    def _placed(self) -> Iterator[tuple[Coded, slice]]:
        start = len(self.dense)
        for part in self.coded:
            yield part, slice(start, start + part.cells)
            start += part.cells

    def _in_pairs(self) -> Iterator[Coded | Pair]:
        at = 0
        while at < len(self.coded):
            part, *others = self.coded[at : at + 2]
            pair = part.paired(*others) if others else None
            yield pair or part
            at += 2 if pair else 1

    def _coded_totals(self, row_values: Floats) -> list[Floats]:
        return [part.totals(row_values) for part in self._in_pairs()]

    def times(self, factors: Floats) -> Floats:
        """X times a vector, or times each row of a matrix. The result's last axis is X's rows."""
        if self.rows > LONG and len(self.dense) and not factors[..., 1:].any():
            return factors[..., :1] * self.dense[0]  # as at a start from the intercept alone
        if not self.coded:
            return factors @ self.dense
        start = len(self.dense)
        product = factors[..., :start] @ self.dense
        for part in self._in_pairs():
            product += part.times(factors[..., start : start + part.cells])
            start += part.cells
        return product

    def transposed_times(self, vector: Floats) -> Floats:
        """X' times a vector."""
        product = self.dense.dot(vector)
        if not self.coded:
            return product
        return np.concatenate([product, *self._coded_totals(vector)])

    def cross_products(self, weights: Floats | None, nested: int = 1) -> CrossProducts:
        """X'WX for weights that are not negative.

        Among the last `nested` parts, each cell of a later part must lie in one of an earlier part.
        """
        if not self.coded:
            return CrossProducts(self._dense_square(weights), _NOTHING, _NOTHING)
        last, first = self.coded[-nested:], len(self.coded) - nested
        width = self.width - sum(part.cells for part in last)
        check_cross_products(self.width, width)
        weights = np.ones(self.rows) if weights is None else weights
        weighted = np.empty(self.dense.shape[::-1])
        np.multiply(self.dense, weights, out=weighted.T)
        is_narrow = len(self.dense) <= _NARROW
        corner = self.dense.dot(weighted) if is_narrow else self._dense_square(weights)
        products, diagonals = np.zeros((self.width, width)), []
        products[: len(corner), : len(corner)] = corner
        np.concatenate(self._coded_totals(weighted), out=products[len(corner) :, : len(corner)])
        has_ones = len(corner) and (self.dense[0] == 1).all()
        placed = list(self._placed())
        for position, (part, place) in enumerate(placed):
            for other, other_place in placed[: min(position, first)]:
                add_table(products, place.start, other_place.start, part, other, weights)
            is_known = has_ones and part.values is None
            diagonals.append(products[place, 0] if is_known else part.totals(part.scaled(weights)))
            if position < first:
                products[: place.start, place] = products[place, : place.start].T
                np.fill_diagonal(products[place, place], diagonals.pop())
        ties = [fine.totals(coarse.scaled(weights)) for coarse, fine in combinations(last, 2)]
        diagonal, tied = np.concatenate(diagonals), np.concatenate([_NOTHING, *ties])
        return CrossProducts(products[:width], products[width:], diagonal, tied)

    def _dense_square(self, weights: Floats | None) -> Floats:
        columns = len(self.dense)
        if weights is not None and columns <= _NARROW and columns * self.dense.size < 1e6:
            return (self.dense * weights).dot(self.dense.T)  # BLAS has a kernel for small cases
        return square(self.dense if weights is None else self.dense * np.sqrt(weights))

    def take(self, rows: Indices | slice) -> "Matrix":
        """Some of the rows."""
        codes = {id(part.codes): part.codes[rows] for part in self.coded}
        coded = (
            part.holding(codes[id(part.codes)], None if part.values is None else part.values[rows])
            for part in self.coded
        )
        dense = self.dense[:, rows] if isinstance(rows, slice) else self.dense.take(rows, axis=1)
        return Matrix(dense, tuple(coded))

    def slices(self, width: int, shortest: int = 256) -> Iterator[slice]:
        """Runs of rows short enough to be spelled out in `width` dense columns."""
        length = max(2**19 // max(width, 1), shortest)
        return (slice(start, start + length) for start in range(0, max(self.rows, 1), length))

    def absolute(self) -> "Matrix":
        """The size of each entry."""
        coded = (
            part if part.values is None else replace(part, values=np.abs(part.values))
            for part in self.coded
        )
        return Matrix(np.abs(self.dense), tuple(coded))

    def sizes(self) -> Floats:
        """The largest size in each dense column, and in each coded part for all its columns."""
        parts = [
            np.full(part.cells, 1.0 if part.values is None else np.abs(part.values).max(initial=0))
            for part in self.coded
        ]
        return np.concatenate([np.abs(self.dense).max(axis=1, initial=0), *parts])

    def to_sparse(self) -> sparse.csr_array:
        """The stored columns as (rows, width)."""
        parts = [part.transposed.T for part in self.coded]
        return sparse.hstack([sparse.csr_array(self.dense.T), *parts], format="csr")

    @staticmethod
    def concatenate(matrices: Sequence["Matrix"]) -> "Matrix":
        """The rows of each in turn."""
        codes: dict[int, Indices] = {}
        coded = []
        for parts in zip(*(matrix.coded for matrix in matrices), strict=True):
            joined = codes.setdefault(id(parts[0].codes), np.concatenate([p.codes for p in parts]))
            values = [part.values for part in parts if part.values is not None]
            coded.append(Coded(joined, parts[0].cells, np.concatenate(values) if values else None))
        return Matrix(np.concatenate([matrix.dense for matrix in matrices], axis=1), tuple(coded))


def add_table(
    products: Floats, row: int, column: int, first: Coded, second: Coded, weights: Floats
) -> None:
    """Add the weighted cross-products of two coded parts to a matrix, from this corner on."""
    pairs = np.multiply(first.codes, products.shape[1], dtype=np.intp)
    pairs += second.codes
    corner = products.reshape(-1)[row * products.shape[1] + column :]
    np.add.at(corner, pairs, first.scaled(second.scaled(weights)))
