"""Coded columns in which a row may be the mean of several cells, and still takes one code."""

from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass
from functools import reduce
from itertools import product

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.linalg.matrix import Coded, Matrix


def cell_shares(levels: dict[int, int], averaged: Collection[int]) -> sparse.csr_array:
    """As codes x cells, when each `averaged` factor has one more code, for the mean of its levels.

    `levels` counts those of each factor, by its position. The first varies fastest.
    """

    def of_factor(at: int) -> sparse.csr_array:
        own = sparse.eye_array(count := levels[at], format="csr")
        return sparse.vstack([own, np.full((1, count), 1 / count)]) if at in averaged else own

    return sparse.csr_array(reduce(sparse.kron, map(of_factor, reversed(levels))))


@dataclass(eq=False)
class AveragedCodes(Coded):
    """Each code picks a row of `shares`, in place of one cell."""

    _: KW_ONLY
    shares: sparse.csr_array

    @property
    def transposed(self) -> sparse.csc_array:
        return self.shares.T @ Coded(self.codes, self.shares.shape[0], self.values).transposed

    def holding(self, codes: Indices, values: Floats | None) -> Coded:
        return AveragedCodes(codes, self.cells, values, shares=self.shares)

    def times(self, factors: Floats) -> Floats:
        return super().times((self.shares @ factors.T).T)

    def squares_times(self, factors: Floats) -> Floats:
        return super().squares_times(self.shares.power(2) @ factors)


def squared_lengths(x: Matrix, factor: sparse.csr_array, weights: Floats) -> Floats:
    """Of each row of x times `factor`, with a weight for each square.

    The cells of x's last part lie within those of the rest.
    """
    parts = [part for part in x.coded if isinstance(part, AveragedCodes)]
    if not parts:
        return (x.to_sparse() @ factor).power(2) @ weights
    # An averaged row has an entry for each level, so each distinct one is multiplied only once.
    _, firsts, kinds = np.unique(parts[-1].codes, return_index=True, return_inverse=True)
    ends = np.cumsum([part.cells for part in parts])
    products = [
        (part, part.shares[part.codes[firsts]] @ factor[end - part.cells : end])
        for part, end in zip(parts, ends, strict=True)
    ]
    lengths = np.zeros(x.rows)
    for (one, left), (other, right) in product(products, repeat=2):
        lengths += one.scaled(other.scaled(((left * right) @ weights)[kinds]))
    return lengths
