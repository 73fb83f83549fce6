"""X'WX over a model's columns, with the block of its widest factor kept sparse."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmkit.arrays import NO_INDICES, Floats, Indices, Mask
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import CrossProducts, check_cross_products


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
        return self if self.ties is None else self.demoted(self.stages != finest, self.lead_block())

    def written_out(self) -> "Gram":
        """With no lead: one matrix over all the columns, in increasing order."""
        assert self.ties is None
        if not len(self.lead):
            return self
        columns = np.concatenate([self.rest, self.lead])
        check_cross_products(len(columns), len(columns))
        order = np.argsort(columns)
        square = np.block([[self.square, self.cross.T], [self.cross, np.diag(self.diagonal)]])
        return Gram(self.size, columns[order], square[order][:, order])

    def lead_block(self) -> sparse.csr_array:
        block = sparse.diags_array(self.diagonal, shape=(len(self.lead),) * 2, format="csr")
        return block if self.ties is None else block + self.ties

    def demoted(self, moved: Mask, block: sparse.csr_array) -> "Gram":
        """With some lead columns among the rest, given a lead block that ties no two others."""
        leaving, staying = np.flatnonzero(moved), np.flatnonzero(~moved)
        rest = np.concatenate([self.rest, self.lead[leaving]])
        check_cross_products(len(rest) + len(staying), len(rest))
        order, strip, edge = np.argsort(rest), block[:, leaving], self.cross[leaving]
        square = np.block([[self.square, edge.T], [edge, strip[leaving].toarray()]])
        cross = np.hstack([self.cross[staying], strip[staying].toarray()])
        lead_parts = self.lead[staying], cross[:, order], self.diagonal[staying]
        return Gram(self.size, rest[order], square[np.ix_(order, order)], *lead_parts)


def gram_of(layout: Layout, products: CrossProducts, columns: Indices) -> Gram:
    """X'WX for some model columns."""
    square, cross, diagonal, ties = products
    if layout.is_plain and len(columns) == layout.size:
        return Gram(layout.size, columns, square)
    edge, picks = len(square), layout.picks[columns]
    leads = picks >= edge
    lead, rest, cells = columns[leads], columns[~leads], picks[leads] - edge
    check_cross_products(len(columns), len(rest))
    cross = cross.reshape(len(diagonal), edge)
    if layout.mix is None:
        others = picks[~leads]
        square, cross = _block(square, others, others), _block(cross, cells, others)
    else:
        upper, lower = layout.mix[:edge, rest], layout.mix[edge:, rest]
        cross, square = cross @ upper, upper.T @ (square @ upper)
        if lower.nnz:
            both = lower.T @ cross
            square += both + both.T + (lower.T @ sparse.diags_array(diagonal) @ lower).toarray()
        cross = cross[cells]
    gram = Gram(layout.size, rest, square, lead, cross, diagonal[cells])
    if not len(ties):
        return gram
    stages = np.repeat(np.arange(layout.nested), layout.cells[-layout.nested :])
    return gram._replace(ties=ties_of(layout, products)[cells][:, cells], stages=stages[cells])


def ties_of(layout: Layout, products: CrossProducts) -> sparse.csr_array:
    """The block of the nested parts' stored columns, but for its diagonal."""
    starts, rows, columns = np.cumsum([0, *layout.cells[-layout.nested :]]), [], []
    shapes = layout.shapes[-layout.nested :]
    for coarse, fine in combinations(range(layout.nested), 2):
        rows.append(np.arange(starts[fine], starts[fine + 1]))
        columns.append(starts[coarse] + shapes[fine].cells_within(shapes[coarse]))
    places = np.concatenate(rows), np.concatenate(columns)
    half = sparse.csr_array((products.ties, places), shape=(starts[-1], starts[-1]))
    return half + half.T


def levels_of(layout: Layout) -> Indices:
    """For each stored column of the nested parts, the cell of the coarsest that holds it."""
    shapes = layout.shapes[-layout.nested :]
    return np.concatenate([shape.cells_within(shapes[0]) for shape in shapes])


def _block(matrix: Floats, rows: Indices, columns: Indices) -> Floats:
    is_run = len(rows) and (np.diff(rows) == 1).all()  # then a view saves one copy
    return matrix[slice(rows[0], rows[-1] + 1) if is_run else rows].take(columns, axis=1)


def whole_square(layout: Layout, products: CrossProducts, columns: Indices) -> Floats:
    """X'WX for some model columns, in increasing order, as one matrix."""
    return gram_of(layout, products, columns).written_out().square
