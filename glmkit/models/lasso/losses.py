"""The deviance of each member of a team, with its gradient and its Hessian."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from typing import Any, NamedTuple

import numpy as np

from glmkit.arrays import Floats, Mask
from glmkit.engine.penalty import Moments
from glmkit.families.family import Family
from glmkit.immutable import cached, immutable
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import Matrix, check_cross_products
from glmkit.models.lasso.folds import Team
from glmkit.models.lasso.hessian import Hessian, LowRankHessian, Products, WorkingSet
from glmkit.sources.source import Block, Source, add
from glmkit.sources.threads import in_parallel

_STRIP = 1280  # columns
_GATHERED = 200  # columns, whose copy stays in a core's cache
_LONG = 20_000  # coefficients, from which each member has work enough for a thread
_SUREST = 1e-5  # as in glmnet, a held-out probability is kept this far from 0 and 1


class Point(NamedTuple):
    coef: Floats
    deviance: float  # of the member's own rows; infinite where the means are not valid
    held_out: float  # that of the fold which it lacks
    gradient: Floats  # of -deviance / 2


class Sample(NamedTuple):
    """What is known of a member's rows before any fit."""

    columns: Moments
    response: Moments  # less any offset, if the model is linear
    sums: tuple[Floats, Products] | None  # X'W(y - level) and X'WX, if they are wanted

    @staticmethod
    def of(
        layout: Layout, is_linear: bool, working: WorkingSet | None, level: float, block: Block
    ) -> "Sample":
        y = block.y - block.offset if is_linear and block.offset is not None else block.y
        sums = working and (
            block.x.transposed_times(block.weighted(y - level)),
            working.products(block.x, block.weights),
        )
        response = Moments.of(_ONE_COLUMN, Block(Matrix(y[None]), y, block.weights))
        return Sample(Moments.of(layout, block), response, sums)

    def merge(self, other: "Sample") -> "Sample":
        moments = self.columns.merge(other.columns), self.response.merge(other.response)
        return Sample(*moments, add(self.sums, other.sums))


_ONE_COLUMN = Layout.plain(1)


class SquaredError:
    """Least squares from each member's cross-products, with no further pass over the rows."""

    is_quadratic = True

    def __init__(
        self, layout: Layout, working: WorkingSet, samples: Sequence[Sample], origin: Floats
    ) -> None:
        """The sums are of the residuals at `origin`, where only an intercept is not zero."""
        self._origin, self._members = origin, []
        self.each = in_parallel if layout.size > _LONG else map
        for _, response, sums in samples:
            assert sums
            squares = response.squares[0] + response.weight * (response.means[0] - origin[0]) ** 2
            hessian = working.hessian(sums[1])
            self._members.append((squares, layout.contract(sums[0])[hessian.columns], hessian))

    def evaluate(self, members: Sequence[int], coefs: Sequence[Floats]) -> list[Point]:
        return list(self.each(self._point, list(zip(members, coefs, strict=True))))

    def _point(self, trial: tuple[int, Floats]) -> Point:
        member, coef = trial
        columns, gradient = self._members[0][2].columns, np.empty(len(coef))
        move = (coef - self._origin)[columns]
        deviance, gradient[columns] = self._at(member, move)
        return Point(coef, deviance, member and self._at(0, move)[0] - deviance, gradient)

    def _at(self, member: int, move: Floats) -> tuple[float, Floats]:
        squares, start, hessian = self._members[member]
        gradient = start - hessian.times(move)
        return max(squares - move.dot(start + gradient), 0.0), gradient

    def hessian(self, member: int, coef: Floats, wanted: Mask) -> Hessian:
        return self._members[member][2]


@immutable
class _Rowwise:
    """The arithmetic on one block. It holds no rows, so it is cheap to send to a worker."""

    family: Family
    team: Team

    def sums(self, members: Sequence[int], stored: Floats, block: Block) -> tuple[Floats, Floats]:
        """For each member, the deviances of its own rows and of the others; and its gradient."""
        x, lacked_by = block.x, self.team.lacked_by(block)
        scores, deviances = _linear_predictors(stored, block), np.empty((len(members), 2))
        for row, (member, eta) in enumerate(zip(members, scores, strict=True)):
            held = (lacked_by == (member or -1)).nonzero()[0]
            if self.family.counts_trials:
                eta[held] = eta[held].clip(*self._surest)
            deviance, score = self._terms(block, eta)
            losses = deviance[held]
            deviance[held], score[held] = 0, 0
            losses = losses if block.weights is None else losses * block.weights[held]
            deviances[row], scores[row] = (
                (block.total(deviance), losses.sum()),
                block.weighted(score),
            )
        # Wide data is often a single block, so the threads share out its columns.
        strips = [x.dense[at : at + _STRIP].T for at in range(0, len(x.dense), _STRIP)]
        coded = ([part.totals(score) for score in scores] for part in x.coded)
        return deviances, np.concatenate([*in_parallel(scores.dot, strips), *coded], axis=1)

    def _terms(self, block: Block, eta: Floats) -> tuple[Floats, Floats]:
        deviance, score, _ = self.family.terms(block.y, eta)
        if self.family.clips_zeros:
            deviance = deviance + self.family.clipped(block.y, eta)
        if self.family.bounded:
            low, high = self.family.eta_range
            deviance = np.where((low < eta) & (eta < high), deviance, inf)
        return deviance, score

    @cached
    def _surest(self) -> list[float]:
        """Otherwise one confident mistake could settle the choice of the penalty."""
        return sorted(self.family.link.link(np.array([_SUREST, 1 - _SUREST])))

    def weighted(
        self, function: Callable[[Matrix, Floats], Any], member: int, stored: Floats, block: Block
    ) -> Any:
        """A function of the columns and of a member's working weights."""
        weights = np.ones(len(block.y))
        if not self.family.linear:
            eta = _linear_predictors(stored[None], block)[0]
            weights = self.family.observed_weight(block.y, eta, self.family.terms(block.y, eta))
        is_held = self.team.lacked_by(block) == (member or -1)
        return function(block.x, np.where(is_held, 0, block.weighted(weights)))


def _linear_predictors(stored: Floats, block: Block) -> Floats:
    """One for each row of `stored`. Most columns of a wide model play no part."""
    x = block.x
    used = np.flatnonzero(stored[:, : len(x.dense)].any(axis=0))
    if len(used) < len(x.dense) / 4:
        parts = [used[at : at + _GATHERED] for at in range(0, len(used), _GATHERED)]
        coded = Matrix(x.dense[:0], x.coded).times(stored[:, len(x.dense) :])
        eta = sum(in_parallel(lambda part: stored[:, part].dot(x.dense[part]), parts), coded)
    else:
        eta = x.times(stored)
    return eta if block.offset is None else eta + block.offset


class Deviance:
    """Any family's, from one pass over the rows for all the members."""

    def __init__(self, source: Source, layout: Layout, family: Family, team: Team) -> None:
        self._source, self._layout, self._rowwise = source, layout, _Rowwise(family, team)
        self.is_quadratic = family.linear
        self.each = in_parallel if layout.size > _LONG and source.in_memory else map

    def evaluate(self, members: Sequence[int], coefs: Sequence[Floats]) -> list[Point]:
        stored = self._layout.expand(np.array(coefs))
        deviances, sums = self._source.reduce(partial(self._rowwise.sums, members, stored))
        return list(map(Point, coefs, *deviances.T.tolist(), self._layout.contract(sums)))

    def hessian(self, member: int, coef: Floats, wanted: Mask) -> Hessian:
        working, stored = WorkingSet.of(self._layout, wanted), self._layout.expand(coef)
        rows = self._source.totals.rows
        used = np.count_nonzero(stored[working.dense])
        if self._source.in_memory and used > max(rows, 200):
            check_cross_products(len(working.columns), rows)
            factor = partial(self._rowwise.weighted, working.factor, member, stored)
            return LowRankHessian(working.columns, self._source.gather(factor))
        products = partial(self._rowwise.weighted, working.products, member, stored)
        return working.hessian(self._source.reduce(products))


Loss = SquaredError | Deviance
