"""X'WX on a working set of columns, and Newton's step on any of them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from glmkit.arrays import Floats, Indices, Mask
from glmkit.linalg.gram import Gram, gram_of
from glmkit.linalg.layout import MANY_CELLS, Layout
from glmkit.linalg.matrix import CrossProducts, Matrix

_DAMPING = 1e-13  # of the diagonal: outweighs rounding, and shortens steps without moving their end


class BlockHessian:
    """Its vectors follow `columns`, which end with the levels of any wide factor."""

    def __init__(self, gram: Gram) -> None:
        gram = gram.written_out() if len(gram.lead) < MANY_CELLS else gram
        self.columns = np.append(gram.rest, gram.lead)
        self._square, self._diagonal = gram.square, gram.diagonal
        self._cross = np.ascontiguousarray(gram.cross.T)  # the other columns with the levels
        # The Schur complement of the levels' block, under these inverses of its diagonal.
        self._complement, self._inverses = gram.square, np.zeros(len(gram.lead))

    def times(self, vector: Floats) -> Floats:
        if not len(self._diagonal):
            return self._square.dot(vector)
        others, levels = vector[: len(self._square)], vector[len(self._square) :]
        upper = self._square.dot(others) + self._cross.dot(levels)
        return np.concatenate([upper, others.dot(self._cross) + self._diagonal * levels])

    def solve(self, is_active: Mask, ridge: Floats, gradient: Floats) -> Floats:
        """With `ridge` on the diagonal, and zero where not active. Levels are eliminated first."""
        edge, step = len(self._square), np.zeros(len(gradient))
        others, target = is_active[:edge].nonzero()[0], gradient[:edge]
        if len(self._diagonal):
            self._eliminate(is_active[edge:] / (self._diagonal + ridge[edge:]))
            target = target - self._cross.dot(gradient[edge:] * self._inverses)
        if len(others):
            square = self._complement.take(others, 0).take(others, 1)
            square.flat[:: len(others) + 1] += (_DAMPING * self._square.diagonal() + ridge[:edge])[
                others
            ]
            step[others] = _solved(square, target[others])
        if len(self._diagonal):
            step[edge:] = (gradient[edge:] - step[:edge].dot(self._cross)) * self._inverses
        return step

    def _eliminate(self, inverses: Floats) -> None:
        """Few levels enter or leave between two solves, so the complement is only updated."""
        changed = (inverses != self._inverses).nonzero()[0]
        cross, changes = self._cross.take(changed, 1), (inverses - self._inverses)[changed]
        self._complement = self._complement - (cross * changes).dot(cross.T)
        self._inverses = inverses


class LowRankHessian(NamedTuple):
    """For an elastic net that keeps far more columns than there are rows."""

    columns: Indices
    factor: Floats  # (columns, rows), which times its transpose is the Hessian

    def times(self, vector: Floats) -> Floats:
        return self.factor.dot(vector.dot(self.factor))

    def solve(self, is_active: Mask, ridge: Floats, gradient: Floats) -> Floats:
        """By Woodbury's identity. That divides by the ridge, so an intercept is damped instead."""
        active = is_active.nonzero()[0]
        factor, step = self.factor[active], np.zeros(len(gradient))
        roots = np.sqrt(np.maximum(ridge[active], 1e-9 * np.einsum("ij,ij->i", factor, factor)))
        factor /= roots[:, None]
        square, target = factor.T.dot(factor) + np.eye(factor.shape[1]), gradient[active] / roots
        step[active] = (target - factor.dot(_solved(square, target.dot(factor)))) / roots
        return step


Hessian = BlockHessian | LowRankHessian


def _solved(square: Floats, target: Floats) -> Floats:
    """NaN if `square`, which is overwritten, is not positive definite."""
    _, solution, failure = lapack.dposv(square.T, target, lower=True, overwrite_a=True)
    return solution * np.nan if failure else solution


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

    def hessian(self, products: CrossProducts) -> BlockHessian:
        return BlockHessian(gram_of(self.layout, products, self.columns))

    def factor(self, x: Matrix, weights: Floats) -> Floats:
        """A block's share of a `LowRankHessian`."""
        stored = np.vstack([x.dense[self.dense], *(part.transposed.toarray() for part in x.coded)])
        return (self.layout.to_sparse()[:, self.columns].T @ stored) * np.sqrt(weights)
