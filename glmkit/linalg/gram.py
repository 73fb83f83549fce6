"""X'WX over a model's columns, with the block of its widest factor kept sparse."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmkit.arrays import NO_INDICES, Floats, Indices, Mask
from glmkit.linalg.matrix import check_cross_products


class Gram(NamedTuple):
    """X'WX over some of the model's columns. But for `ties`, the `lead` block is diagonal."""

    size: int  # of the whole model
    rest: Indices
    square: Floats  # rest x rest
    lead: Indices = NO_INDICES
    cross: Floats = np.empty((0, 0))  # lead x rest
    diagonal: Floats = np.empty(0)
    ties: sparse.csr_array | None = None  # lead x lead, between the columns of nested parts
    stages: Indices = NO_INDICES  # with ties: each lead column's part, counted from the coarsest

    def plus_diagonal(self, addition: Floats) -> "Gram":
        square = self.square + np.diag(addition[self.rest])
        return self._replace(square=square, diagonal=self.diagonal + addition[self.lead])

    def squares(self) -> Floats:
        """Each model column's weighted sum of squares; zero for the columns left out."""
        squares = np.zeros(self.size)
        squares[self.rest], squares[self.lead] = self.square.diagonal(), self.diagonal
        return squares

    def norms(self) -> Floats:
        return np.sqrt(self.squares())

    def untied(self, finest: int) -> "Gram":
        """With only the lead columns of the stage `finest`, and the others written out."""
        if self.ties is None:
            return self
        block = sparse.csr_array(self.ties + sparse.diags_array(self.diagonal))
        return self.demoted(self.stages != finest, block)

    def demoted(self, moved: Mask, block: sparse.csr_array) -> "Gram":
        """With some lead columns among the rest, given a lead block that ties no two others."""
        leaving, staying = np.flatnonzero(moved), np.flatnonzero(~moved)
        rest = np.concatenate([self.rest, self.lead[leaving]])
        check_cross_products(len(rest) + len(staying), len(rest))
        order, strip, edge = np.argsort(rest), block[:, leaving], self.cross[leaving]
        square = np.block([[self.square, edge.T], [edge, strip[leaving].toarray()]])
        cross = np.hstack([self.cross[staying], strip[staying].toarray()])
        return Gram(
            self.size,
            rest[order],
            square[np.ix_(order, order)],
            self.lead[staying],
            cross[:, order],
            self.diagonal[staying],
        )
