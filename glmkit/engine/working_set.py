"""Of many rows, few lie near enough to the boundary to bind. A search can hold just those."""

from collections.abc import Sequence
from dataclasses import field, replace
from functools import partial
from math import inf
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Mask
from glmkit.engine.objective import Evaluation, Objective
from glmkit.engine.problem import Problem, RowLikelihood, RowWeights, Sums
from glmkit.engine.scales import Scales
from glmkit.immutable import cached, immutable
from glmkit.linalg.curvature import Curvature
from glmkit.linalg.gram import ties_of
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import CrossProducts
from glmkit.linalg.root import Rows, stack_triangles
from glmkit.sources.source import Block, MemorySource, add

_LEAST_ROWS, _ROWS_PER_COLUMN = 1000, 20
_LARGEST_SHARE = 1 / 8
_LARGEST_IN_MEMORY = 1 / 50  # where passes are cheap, and a barrier needs many steps


def held_share(problem: Objective) -> float:
    """The share of the rows to take at a time, or zero if there are too few to gain by it."""
    share = max(_LEAST_ROWS, _ROWS_PER_COLUMN * len(problem.free)) / problem.source.totals.rows
    return share if problem.large and share <= _LARGEST_SHARE else 0.0


def suits_working_sets(problem: Problem) -> bool:
    """Whether passes over the rows cost more than several whole searches on a few of them."""
    largest = _LARGEST_IN_MEMORY if problem.source.in_memory else _LARGEST_SHARE
    return problem.family.bounded and 0 < held_share(problem) <= largest


def lowest(values: Floats, share: float) -> Mask:
    """The places along the last axis that are among the lowest in any row of `values`."""
    chosen = np.zeros(values.shape[-1], dtype=bool)
    if count := int(np.ceil(share * len(chosen))):
        chosen[np.argpartition(values, count - 1)[..., :count]] = True
    return chosen


def depths(rowwise: RowLikelihood, stored: Floats, block: Block) -> Floats:
    """How far each row's eta lies inside its range."""
    eta, (low, high) = rowwise.eta(stored, block), rowwise.family.eta_range
    return np.minimum(eta - low, high - eta)


class _Quadratic(NamedTuple):
    """Some rows' deviance to the second order around a point, in the stored columns."""

    stored: Floats
    sums: Sums
    curvature: sparse.csr_array

    def at(self, stored: Floats) -> Sums:
        sums, move = self.sums, stored - self.stored
        gradient = sums.gradient - self.curvature @ move
        deviance = sums.deviance - float(move @ (sums.gradient + gradient))
        return sums._replace(deviance=deviance, gradient=gradient)


@immutable
class WorkingSet(Problem):
    """A problem's rows that are nearest to the boundary, and a quadratic for all the others."""

    whole: Problem = field(kw_only=True)
    others: _Quadratic = field(kw_only=True)

    @classmethod
    def around(cls, whole: Problem, coef: Floats, tried: Sequence[Floats]) -> Self:
        """In one pass. It agrees with the whole at `coef`, and holds the nearest at each tried."""
        layout, rowwise, share = whole.layout, whole.rowwise, held_share(whole)
        stored = layout.expand(np.array([coef, *tried]))
        blocks, sums = whole.source.reduce(partial(_split, rowwise, stored, share))
        assert sums.products
        others = _Quadratic(stored[0], sums, _as_matrix(layout, sums.products))
        source = MemorySource.of(Block.concatenate(blocks))
        model = whole.free, whole.penalty, whole.intercept, whole.fixed, whole.tolerance
        return cls(source, replace(rowwise, excluded=None), *model, whole=whole, others=others)

    @cached
    def scales(self) -> Scales:
        return self.whole.scales

    def distance(self, coef: Floats) -> float:
        """The second-order term of the quadratic: a move's squared length in errors."""
        move = self.layout.expand(coef) - self.others.stored
        return float(move @ (self.others.curvature @ move))

    def _point(self, coef: Floats, sums: Sums, weigh: RowWeights) -> Evaluation:
        return super()._point(coef, add(sums, self.others.at(self.layout.expand(coef))), weigh)

    def _curvature(self, products: CrossProducts, weigh: RowWeights) -> Curvature:
        held = super()._curvature(products, weigh)
        return replace(held, rows=lambda: _AllRows(held.rows(), self))


def _as_matrix(layout: Layout, products: CrossProducts) -> sparse.csr_array:
    square, cross, diagonal, ties = products
    lead = sparse.diags_array(diagonal, shape=(len(diagonal),) * 2)
    lead = lead + ties_of(layout, products) if len(ties) else lead
    edge = sparse.csr_array(cross.reshape(len(diagonal), len(square)))
    return sparse.block_array([[square, edge.T], [edge, lead]], format="csr")


def _split(
    rowwise: RowLikelihood, stored: Floats, share: float, block: Block
) -> tuple[list[Block], Sums]:
    gaps = depths(rowwise, stored[1:], block)
    out = rowwise.excluded(block) if rowwise.excluded else np.zeros(len(block.y), dtype=bool)
    gaps[:, out] = inf
    held = lowest(gaps, share) & ~out
    others = replace(rowwise, excluded=lambda _: held | out)
    return [block.take(np.flatnonzero(held))], others.sums(stored[0], True, block)


@immutable
class _AllRows:
    """The held rows, whose weights span many digits, above a root of the others' curvature."""

    held: Rows
    problem: WorkingSet

    def triangle(self, combinations: Floats) -> Floats:
        stored = self.problem.layout.expand(combinations)
        square = stored @ (self.problem.others.curvature @ stored.T)
        lengths = np.sqrt(square.diagonal().clip(1e-300))
        sizes, axes = np.linalg.eigh(square / lengths / lengths[:, None])
        root = (axes * np.sqrt(sizes.clip(0))).T * lengths
        return stack_triangles(self.held.triangle(combinations), root)

    def tolerances(self, norms: Floats) -> Floats:
        return self.held.tolerances(norms)
