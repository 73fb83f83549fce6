"""The square root of X'WX: by Cholesky where that is accurate, else by QR of the rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol, Self

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, solve_triangular

from glmkit.arrays import NO_INDICES, Floats, Indices, greatest, least
from glmkit.immutable import cached, immutable
from glmkit.linalg.basis import Basis
from glmkit.linalg.elimination import Elimination
from glmkit.linalg.gram import Gram

# Cholesky loses as many digits as the largest variance inflation has; eight must remain.
MOST_INFLATION = 1e8

_NO_LEAD = np.empty(0)


class Rows(Protocol):
    """A second look at the weighted rows, for when their cross-products are not enough."""

    def triangle(self, combinations: Floats) -> Floats:
        """The R of a QR of sqrt(W) X C', for combinations C of the model's columns."""

    def tolerances(self, norms: Floats) -> Floats:
        """Per column, the length of what is new in it below which it counts as aliased."""


@immutable
class Root:
    """A factorisation of H = X'WX that gives a generalised inverse when H is singular.

    The lead columns are eliminated first. If slopes or contrasts would fill their block, `kept`,
    `inverse` and `elimination` are for the columns of a `basis` in which it is diagonal.
    """

    size: int
    inflation: float  # the largest variance inflation: about the condition number
    empty: Indices  # columns of zeros
    dependent: Indices
    relations: Floats | None  # dependent x size: each row r has X r = 0
    norms: Floats | None  # with relations: each column's weighted length, if known
    kept: Indices  # the other columns that are independent
    inverse: Floats  # of the triangular root of their Schur complement
    lead: Indices
    elimination: Elimination  # of the lead columns from the kept ones
    basis: Basis | None = None

    def rebased(self, basis: Basis, squares: Floats) -> Self:
        """The model's root, if this is for a basis's columns. `squares` is the diagonal of H."""
        relations = None if self.relations is None else basis.to_model(self.relations)
        root = replace(self, basis=basis, relations=relations, norms=np.sqrt(squares))
        return replace(root, inflation=max(greatest(root.variances * squares), 1.0))

    @property
    def rank(self) -> int:
        return len(self.kept) + len(self.lead)

    @property
    def dropped(self) -> Indices:
        return np.concatenate([self.empty, self.dependent])

    @property
    def singular(self) -> bool:
        return bool(len(self.empty) or len(self.dependent))

    @property
    def is_in_order(self) -> bool:
        """Whether each dependent column is the latest in its relation, as R would find it."""
        return not (len(self.lead) or self.basis)

    def dropping(self, empty: Indices, dependent: Indices, relations: Floats | None) -> Self:
        """The same factorisation, with another account of the columns that it leaves out."""
        return replace(self, empty=empty, dependent=dependent, relations=relations, norms=None)

    def null_space(self) -> sparse.csr_array:
        """One row r with X r = 0 for each of `dropped`, which is 1 there and 0 at the others."""
        count = len(self.empty)
        units = sparse.csr_array(
            (np.ones(count), (np.arange(count), self.empty)), (count, self.size)
        )
        if self.relations is None:
            return units
        return sparse.vstack([units, sparse.csr_array(self.relations)], format="csr")

    @property
    def log_determinant(self) -> float:
        logs = self.elimination.log_determinant - 2 * np.log(np.abs(self.inverse.diagonal())).sum()
        return float(logs - 2 * self.basis.log_determinant if self.basis else logs)

    def solve(self, vector: Floats) -> Floats:
        """H^-1 times a vector, zero at the columns left out."""
        if len(self.kept) == self.size and not self.basis:
            return self.inverse.dot(vector.dot(self.inverse))
        sides, solution = self.basis.to_new(vector) if self.basis else vector, np.zeros(self.size)
        reduced = sides[self.kept] - self.elimination.passed_on(lead := sides[self.lead])
        solution[self.kept] = rest = self.inverse @ (reduced @ self.inverse)
        solution[self.lead] = self.elimination.alone(lead) - self.elimination.explained(rest)
        return self.to_model(solution)

    def to_model(self, coefficients: Floats) -> Floats:
        """T times the coefficients of the basis's columns, along the last axis."""
        return self.basis.to_model(coefficients) if self.basis else coefficients

    @cached
    def whitener(self) -> Floats:
        """Z, kept x size, such that H^-1 = Z'Z + T diag(`lead_variances`) T'."""
        if len(self.kept) == self.size and not self.basis:
            return self.inverse.T
        whitener = np.zeros((self.size, len(self.kept)))
        whitener[self.kept] = self.inverse
        whitener[self.lead] = self.elimination.explained(-self.inverse)
        return self.to_model(whitener.T)

    @property
    def lead_variances(self) -> Floats:
        variances = np.zeros(self.size)
        if len(self.lead):
            variances[self.lead] = 1 / self.elimination.pivots
        return variances

    @cached
    def lead_change(self) -> sparse.csr_array | None:
        """T among the lead columns, if they have been made orthogonal within each level."""
        if self.basis is None or self.basis.recoded or not len(self.lead):
            return None
        return self.basis.matrix[self.lead][:, self.lead]

    @property
    def variances(self) -> Floats:
        """The diagonal of H^-1."""
        lead = self.basis.variances(self.lead_variances) if self.basis else self.lead_variances
        return np.vecdot(self.whitener.T, self.whitener.T) + lead


def factorise(
    gram: Gram, rows: Callable[[], Rows], is_centred: bool = False, pivoted: bool = False
) -> Root:
    """Factorise X'WX, dropping each column that depends on the lead or on earlier ones.

    Centring can leave a column nothing but its rounding, which looks well conditioned.
    If `pivoted`, the columns that are kept are the best conditioned and not the earliest.
    """
    rest, square, lead, diagonal = gram.rest, gram.square, gram.lead, gram.diagonal
    squares, empty = square.diagonal(), NO_INDICES
    cross = gram.cross if len(lead) else np.empty((0, len(rest)))
    if least(squares) == 0 or least(diagonal) == 0:
        filled, lead_filled = squares > 0, diagonal > 0
        empty = np.concatenate([rest[~filled], lead[~lead_filled]])
        rest, squares, square = rest[filled], squares[filled], square[filled][:, filled]
        lead, diagonal = lead[lead_filled], diagonal[lead_filled]
        cross = cross[lead_filled][:, filled]
    if len(lead):
        elimination = Elimination.of(diagonal, cross)
        square = square - elimination.taken()
    else:
        elimination = Elimination(_NO_LEAD, _NO_LEAD, cross)

    triangle, failed = lapack.dpotrf(square) if len(rest) else (square, 0)
    if not failed:
        inverse, inflation = _inverted(triangle, squares)
        is_sound = inflation < MOST_INFLATION
        if is_sound and is_centred:
            is_sound = bool((triangle.diagonal() > rows().tolerances(gram.norms())[rest]).all())
        if is_sound:
            left_out = empty, NO_INDICES, None, None
            return Root(gram.size, inflation, *left_out, rest, inverse, lead, elimination)

    if pivoted:
        order = lapack.dpstrf(square / np.sqrt(np.outer(squares, squares)))[1] - 1
        rest, squares, square = rest[order], squares[order], square[np.ix_(order, order)]
        elimination = replace(elimination, ties=elimination.ties[:, order])
    # Each of the other columns, less its regression on the lead ones.
    residuals = np.zeros((len(rest), gram.size))
    residuals[np.arange(len(rest)), rest] = 1
    residuals[:, lead] = -elimination.whitened(elimination.ties).T
    norms, source = gram.norms(), rows()
    tolerances = source.tolerances(norms)[rest]

    def assembled(kept: Indices, dropped: Indices, triangle: Floats, shared: Floats) -> Root:
        inverse, inflation = _inverted(triangle, squares[kept])
        relations = residuals[dropped] - (inverse @ shared).T @ residuals[kept]
        left_out = empty, rest[dropped], relations if len(dropped) else None, norms
        from_kept = replace(elimination, ties=elimination.ties[:, kept])
        return Root(gram.size, inflation, *left_out, rest[kept], inverse, lead, from_kept)

    floors = np.maximum(squares / MOST_INFLATION, tolerances**2)
    kept, dropped = _independent(square, floors, _cholesky_step)
    triangle, failed = lapack.dpotrf(square[kept][:, kept]) if len(kept) else (square[:0, :0], 0)
    if len(dropped) and not failed:
        shared = _inverted(triangle, squares[kept])[0].T @ square[kept][:, dropped]
        root = assembled(kept, dropped, triangle, shared)
        # Cross-products cannot tell aliased from nearly aliased. One mixture of the suspected
        # relations, applied to the rows, can: it spares exact aliasing the cost of a QR.
        mixture = generic_weights(len(dropped)) / tolerances[dropped]
        assert root.relations is not None
        probe = (mixture @ root.relations)[None]
        if root.inflation < MOST_INFLATION and abs(source.triangle(probe)[0, 0]) < 1:
            return root

    triangle = source.triangle(residuals)
    kept, dropped = _independent(triangle, tolerances**2, _qr_step)
    triangle = stack_triangles(triangle[:, np.concatenate([kept, dropped])])[: len(kept)]
    return assembled(kept, dropped, triangle[:, : len(kept)], triangle[:, len(kept) :])


def stack_triangles(*blocks: Floats) -> Floats:
    """The square R of a QR of the blocks, one above another."""
    stacked = blocks[0] if len(blocks) == 1 else np.vstack(blocks)
    triangle = np.linalg.qr(stacked, mode="r")
    return np.pad(triangle, ((0, stacked.shape[1] - len(triangle)), (0, 0)))


def generic_weights(count: int) -> Floats:
    """Fixed numbers between 1 and 2 with no simple relation, so that mixtures do not cancel."""
    return np.random.default_rng(0).uniform(1, 2, count)


def _inverted(triangle: Floats, squares: Floats) -> tuple[Floats, float]:
    if not len(triangle):
        return triangle, 1.0
    inverse = lapack.dtrtri(triangle)[0]
    return inverse, greatest(np.vecdot(inverse, inverse) * squares)


# Takes a matrix and the least squared pivots. Gives how many leading columns exceed theirs, the
# same kind of matrix for what is new in the later columns, and the squared lengths of that.
_Step = Callable[[Floats, Floats], tuple[int, Floats, Floats]]


def _independent(matrix: Floats, floors: Floats, step: _Step) -> tuple[Indices, Indices]:
    """Split the columns, in order, into those that add something new and those that do not."""
    everything = np.arange(len(floors))
    left, kept = everything, [NO_INDICES]
    while len(left):
        sound, matrix, squares = step(matrix, floors[left])
        kept.append(left[:sound])
        alive = squares > floors[left[sound:]]
        alive[:1] = False
        left = left[sound:][alive]
        matrix = matrix[alive][:, alive] if step is _cholesky_step else matrix[:, alive]
    chosen = np.concatenate(kept)
    return chosen, np.setdiff1d(everything, chosen)


def _leading(pivots: Floats, floors: Floats) -> int:
    return int(np.argmin(np.append(pivots**2 > floors[: len(pivots)], False)))


def _cholesky_step(square: Floats, floors: Floats) -> tuple[int, Floats, Floats]:
    triangle, failed = lapack.dpotrf(square)
    sound = _leading(triangle.diagonal()[: failed - 1 if failed else None], floors)
    remainder = square[sound:, sound:]
    if sound and len(remainder):
        shared = solve_triangular(triangle[:sound, :sound], square[:sound, sound:], trans="T")
        remainder = remainder - shared.T @ shared
    return sound, remainder, remainder.diagonal()


def _qr_step(columns: Floats, floors: Floats) -> tuple[int, Floats, Floats]:
    triangle = stack_triangles(columns)
    sound = _leading(triangle.diagonal(), floors)
    remainder = triangle[sound:, sound:]
    return sound, remainder, (remainder * remainder).sum(axis=0)
