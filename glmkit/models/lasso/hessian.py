"""X'WX on a working set of columns, and Newton's step on any of them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from glmkit.arrays import Floats, Indices, Mask
from glmkit.linalg.gram import gram_of
from glmkit.linalg.layout import MANY_CELLS, Layout
from glmkit.linalg.matrix import CrossProducts, Matrix

_DAMPING = 1e-13  # of the diagonal: outweighs rounding, and shortens steps without moving their end


class Hessian(NamedTuple):
    """Its vectors follow `columns`, which end with the levels of any wide factor."""

    columns: Indices
    square: Floats  # the other columns with each other
    cross: Floats  # the levels with the other columns
    diagonal: Floats  # the levels with themselves

    @staticmethod
    def of(layout: Layout, products: CrossProducts, columns: Indices) -> "Hessian":
        gram = gram_of(layout, products, columns)
        gram = gram.written_out() if len(gram.lead) < MANY_CELLS else gram
        return Hessian(np.append(gram.rest, gram.lead), gram.square, gram.cross, gram.diagonal)

    def times(self, vector: Floats) -> Floats:
        if not len(self.diagonal):
            return self.square.dot(vector)
        others, levels = vector[: len(self.square)], vector[len(self.square) :]
        upper = self.square.dot(others) + levels.dot(self.cross)
        return np.concatenate([upper, self.cross.dot(others) + self.diagonal * levels])

    def solve(self, active: Indices, ridge: Floats, gradient: Floats) -> Floats:
        """With `ridge` on the diagonal, and zero but at `active`. The levels are eliminated first."""
        edge, step = len(self.square), np.zeros(len(gradient))
        cut = active.searchsorted(edge)
        others, levels = active[:cut], active[cut:]
        square, target = self.square.take(others, 0).take(others, 1), gradient[others]
        diagonal = square.reshape(-1)[:: cut + 1]
        diagonal += _DAMPING * diagonal + ridge[others]
        if len(levels):
            roots = np.sqrt(self.diagonal[levels - edge] + ridge[levels])
            cross, alone = self.cross.take(levels - edge, 0), gradient[levels] / roots
            cross /= roots[:, None]
            square -= cross.T.dot(cross)[np.ix_(others, others)]
            target -= alone.dot(cross)[others]
        if cut:
            _, solution, failure = lapack.dposv(square.T, target, lower=True, overwrite_a=True)
            step[others] = np.nan if failure else solution
        if len(levels):
            step[levels] = (alone - cross.dot(step[:edge])) / roots
        return step


class WorkingSet(NamedTuple):
    """Some dense columns and all the coded ones, whose cross-products cost little."""

    columns: Indices
    dense: Indices  # the stored columns that are kept
    layout: Layout

    @staticmethod
    def of(layout: Layout, wanted: Mask) -> "WorkingSet":
        is_dense = (layout.picks >= 0) & (layout.picks < layout.dense)
        dense = layout.picks[wanted & is_dense]
        stored = np.append(dense, np.arange(layout.dense, layout.width))
        # A mixture picks the spare last place.
        places = np.full(layout.width + 1, -1)
        places[stored] = np.arange(len(stored))
        mix = None if layout.mix is None else layout.mix[stored]
        narrowed = replace(layout, dense=len(dense), picks=places[layout.picks], mix=mix, shapes=())
        return WorkingSet(np.flatnonzero(wanted | ~is_dense), dense, narrowed)

    def products(self, x: Matrix, weights: Floats | None) -> CrossProducts:
        dense = x.dense if len(self.dense) == len(x.dense) else x.dense[self.dense]
        return Matrix(dense, x.coded).cross_products(weights)

    def hessian(self, products: CrossProducts) -> Hessian:
        return Hessian.of(self.layout, products, self.columns)
