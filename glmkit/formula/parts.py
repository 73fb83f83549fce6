"""Some of a design's terms, encoded alone."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.formula.design import Design
from glmkit.formula.pieces import Columns
from glmkit.immutable import immutable
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import Matrix


@immutable
class Subdesign:
    """Some of a model's terms, encoded alone and without centring."""

    design: Design
    layout: Layout
    columns: Indices  # their places in the whole model

    @staticmethod
    def of(whole: Design, terms: Iterable[Columns]) -> "Subdesign":
        moved, columns = [], list[int]()
        for term in terms:
            moved.append(replace(term, span=range(len(columns), len(columns) + len(term.span))))
            columns += term.span
        variables = {piece.position: piece.variable for term in moved for piece in term.pieces}
        design = Design(whole.terms, variables, tuple(moved), np.ones(len(columns)), ())
        return Subdesign(design, design.layout(), np.array(columns, dtype=np.intp))

    @staticmethod
    def reading(whole: Design, positions: Iterable[int]) -> "Subdesign":
        """The terms that hold any of these variables."""
        wanted = set(positions)
        terms = (t for t in whole.columns if any(piece.position in wanted for piece in t.pieces))
        return Subdesign.of(whole, terms)

    def encode(self, arrays: Mapping[int, Any], rows: slice) -> Matrix:
        space = np.empty((self.design.floats_per_row, rows.stop - rows.start))
        return self.design.encode({at: arrays[at] for at in self.design.variables}, rows, space)

    def times(self, x: Matrix, coef: Floats) -> Floats:
        """Its share of each linear predictor, given the whole model's coefficients."""
        return x.times(self.layout.expand(coef[..., self.columns]))

    def spelled_out(self, x: Matrix) -> sparse.csr_array:
        """Its columns of the model matrix."""
        return sparse.csr_array(x.to_sparse() @ self.layout.to_sparse())
