"""X'WX on a working set of columns, and Newton's step on any of them."""

from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg import blas, cho_factor, cho_solve

from glmkit.arrays import Floats, Indices, Mask
from glmkit.linalg.gram import Gram, gram_of
from glmkit.linalg.layout import MANY_CELLS, Layout
from glmkit.linalg.matrix import CrossProducts, Matrix
from glmkit.models.lasso.cholesky import ActiveCholesky
from glmkit.sources.source import add
from glmkit.sources.threads import in_parallel

_WIDE = 500  # columns, from which their cross-products are work enough for two threads
_MOST_WORK = 1e9  # in eliminating the widest factor; beyond this, iterating is the quicker
_SLIGHT = 1e-6  # of a column's squares: dividing by a smaller ridge would lose too many digits


class BlockHessian:
    """Its vectors follow `columns`, which end with the levels of any wide factor."""

    def __init__(self, gram: Gram) -> None:
        gram = gram.written_out() if len(gram.lead) < MANY_CELLS else gram
        self.columns = np.append(gram.rest, gram.lead)
        self._square, self._diagonal = gram.square, gram.diagonal
        self._cross = np.ascontiguousarray(gram.cross.T)  # the other columns with the levels
        # The Schur complement of the levels' block, under these inverses of its diagonal.
        self._complement = ActiveCholesky(gram.square, gram.square.diagonal())
        self._inverses = np.zeros(len(gram.lead))

    def times(self, vector: Floats) -> Floats:
        if not len(self._diagonal):
            return blas.dsymv(1.0, self._square.T, vector)
        others, levels = vector[: len(self._square)], vector[len(self._square) :]
        upper = self._square.dot(others) + self._cross.dot(levels)
        return np.concatenate([upper, others.dot(self._cross) + self._diagonal * levels])

    def solve(self, is_active: Mask, ridge: Floats, gradient: Floats, coef: Floats) -> Floats:
        """With `ridge` on the diagonal, and zero where not active. Levels are eliminated first."""
        if not len(self._diagonal):
            return self._complement.solve(is_active, ridge, gradient, coef)
        others, levels = slice(len(self._square)), slice(len(self._square), None)
        self._eliminate(is_active[levels] / (self._diagonal + ridge[levels]))
        target = gradient[others] - self._cross.dot(gradient[levels] * self._inverses)
        step = self._complement.solve(is_active[others], ridge[others], target, coef[others])
        return np.append(step, (gradient[levels] - step.dot(self._cross)) * self._inverses)

    def _eliminate(self, inverses: Floats) -> None:
        """Few levels enter or leave between two solves, so the complement is only updated."""
        changed = (inverses != self._inverses).nonzero()[0]
        cross, changes = self._cross.take(changed, 1), (inverses - self._inverses)[changed]
        if len(changed):
            complement = self._complement.square - (cross * changes).dot(cross.T)
            self._complement = ActiveCholesky(complement, self._square.diagonal())
        self._inverses = inverses


class LowRankHessian:
    """For an elastic net that keeps more columns than there are rows."""

    def __init__(self, columns: Indices, factor: Floats) -> None:
        """`factor` is (columns, rows), and times its transpose is the Hessian."""
        self.columns, self._factor = columns, factor
        self._squares = np.einsum("ij,ij->i", factor, factor)
        # The sum of each column's outer product with itself, times its inverse ridge.
        self._kernel, self._inverses = np.zeros((factor.shape[1],) * 2), np.zeros(len(factor))

    def times(self, vector: Floats) -> Floats:
        return self._factor.dot(vector.dot(self._factor))

    def solve(self, is_active: Mask, ridge: Floats, gradient: Floats, coef: Floats) -> Floats:
        """Woodbury's identity divides by the ridge, so it eliminates the columns that have one."""
        is_ridged = is_active & (ridge > _SLIGHT * self._squares)
        self._eliminate(np.where(is_ridged, 1 / ridge, 0))
        others = (is_active & ~is_ridged).nonzero()[0]
        inner = cho_factor(self._kernel + np.eye(len(self._kernel)), check_finite=False)
        factor, pull = self._factor[others], (gradient * self._inverses).dot(self._factor)
        shrunk = cho_solve(inner, factor.T, check_finite=False)
        rest = ActiveCholesky(factor.dot(shrunk), self._squares[others]).solve(
            is_active[others], ridge[others], gradient[others] - pull.dot(shrunk), coef[others]
        )
        fitted = cho_solve(inner, pull, check_finite=False) + shrunk.dot(rest)
        step = (gradient - self._factor.dot(fitted)) * self._inverses
        step[others] = rest
        return step

    def _eliminate(self, inverses: Floats) -> None:
        """A new penalty scales most ridges alike, so the kernel is only scaled and updated."""
        ratios = (inverses / self._inverses)[inverses * self._inverses > 0]
        scale = np.median(ratios) if len(ratios) else 0.0
        changes = inverses - scale * self._inverses
        changed = (np.abs(changes) > 1e-8 * inverses).nonzero()[0]
        factor = self._factor[changed]
        self._kernel = scale * self._kernel + (factor.T * changes[changed]).dot(factor)
        self._inverses *= scale
        self._inverses[changed] = inverses[changed]


class SparseHessian:
    """For several wide factors, whose table with each other is mostly empty."""

    def __init__(self, columns: Indices, stored: sparse.csr_array, mix: sparse.csc_array) -> None:
        """`stored` has the stored columns' cross-products, and `mix` makes `columns` of them."""
        self.columns, self._stored, self._mix, self._unmix = columns, stored, mix, mix.T
        self._squares = stored.diagonal() @ mix.power(2)

    def times(self, vector: Floats) -> Floats:
        return self._unmix @ (self._stored @ (self._mix @ vector))

    def solve(self, is_active: Mask, ridge: Floats, gradient: Floats, coef: Floats) -> Floats:
        """Roughly, by conjugate gradients. Any such step goes downhill, and the next refines it."""
        from scipy.sparse.linalg import LinearOperator, cg

        scales = np.where(is_active, (self._squares + ridge) ** -0.5, 0)

        def times(scaled: Floats) -> Floats:
            return scales * (self.times(scales * scaled) + ridge * scales * scaled)

        operator = LinearOperator((len(scales),) * 2, times, dtype=float)
        return scales * cg(operator, scales * gradient, rtol=1e-2, maxiter=200)[0]


Hessian = BlockHessian | LowRankHessian | SparseHessian
Products: TypeAlias = CrossProducts | sparse.csr_array


def is_sparse(layout: Layout) -> bool:
    """Whether there are too many levels outside the widest factor to factorise their block."""
    return sum(layout.cells[:-1]) ** 2 * sum(layout.cells) > _MOST_WORK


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

    def products(self, x: Matrix, weights: Floats | None) -> Products:
        x = Matrix(x.dense if len(self.dense) == len(x.dense) else x.dense[self.dense], x.coded)
        if weights is not None and len(self.dense) > _WIDE and not x.coded:
            # Wide data is often a single block, so the threads share out its rows.
            halves = np.array_split(weights.nonzero()[0], 2)
            return add(*in_parallel(lambda at: x.take(at).cross_products(weights[at]), halves))
        if not is_sparse(self.layout):
            return x.cross_products(weights)
        rows = x.to_sparse()
        return rows.T.tocsr() @ (rows if weights is None else sparse.diags_array(weights) @ rows)

    def hessian(self, products: Products) -> Hessian:
        if isinstance(products, CrossProducts):
            return BlockHessian(gram_of(self.layout, products, self.columns))
        return SparseHessian(self.columns, products, self.layout.to_sparse()[:, self.columns])

    def factor(self, x: Matrix, weights: Floats) -> Floats:
        """A block's share of a `LowRankHessian`."""
        stored = np.vstack([x.dense[self.dense], *(part.transposed.toarray() for part in x.coded)])
        return (self.layout.to_sparse()[:, self.columns].T @ stored) * np.sqrt(weights)
