"""The absorbed factors of a model, and all that is true of them under any weights."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from glmkit.arrays import Floats, Mask
from glmkit.linalg.absorption.components import Components
from glmkit.linalg.absorption.factors import Absorbed, Effects, sum_of_effects
from glmkit.linalg.absorption.nullity import Rank, null_vectors, rank_of
from glmkit.linalg.absorption.projection import Projection
from glmkit.linalg.matrix import Coded

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

_BLOCK = 32_768  # rows, which stay in the cache
_PARALLEL_ROWS = 100_000


class Absorption:
    """One or more factors on the same rows."""

    def __init__(self, factors: Sequence[Absorbed], each: Map) -> None:
        self.factors, self.each = tuple(factors), each
        self.rows = len(factors[0].codes)
        self.width = sum(factor.width for factor in factors)
        self.levels = [Coded(factor.codes, factor.count) for factor in factors]
        self.blocks = [slice(start, start + _BLOCK) for start in range(0, self.rows, _BLOCK)]
        self.order = sorted(range(len(factors)), key=lambda place: -factors[place].width)

    @classmethod
    def of(cls, factors: Sequence[Absorbed], each: Map = map) -> "Absorption":
        """`each` maps a function over columns or blocks of rows, and may use threads to do so."""
        compact = [f._replace(codes=np.ascontiguousarray(f.codes, np.int32)) for f in factors]
        return cls(compact, each if len(compact[0].codes) >= _PARALLEL_ROWS else map)

    def take(self, rows: Mask) -> "Absorption":
        """Some of the rows, with the same levels."""
        return Absorption([factor.take(rows) for factor in self.factors], self.each)

    def weighted(self, weights: Floats | None, like: Projection | None = None) -> Projection:
        """The projection under positive weights. It starts with the solver that `like` came to."""
        if weights is None:
            return self._unweighted
        return Projection(self, weights, like.stage if like else 0)

    @cached_property
    def _unweighted(self) -> Projection:
        return Projection(self, None)

    @cached_property
    def counts(self) -> Floats:
        """The rows in each column of the factors after the widest."""
        places = self.order[1:]
        return np.concatenate([self.sizes[p] for p in places for _ in self.factors[p].terms])

    @cached_property
    def sizes(self) -> list[Floats]:
        """For each factor, the rows in each level."""
        return [levels.totals(self.ones) for levels in self.levels]

    @property
    def ones(self) -> Floats:
        """Unit weights. The dummies hold these already."""
        return self.levels[0].transposed.data

    @cached_property
    def rank(self) -> Rank:
        """The rank of all the dummies: `value`, which is an upper bound unless `is_exact`."""
        return rank_of(self)

    @cached_property
    def null_vectors(self) -> list[list[Floats]]:
        """Generic effects whose sum is zero in every row: all that `identified` needs."""
        return null_vectors(self, 2)

    def normalised(self, effects: list[Floats]) -> list[Floats]:
        """The same sums, with the constants moved into the first factor that has intercepts."""
        places = [place for place, factor in enumerate(self.factors) if factor.intercept]
        for place in places[1:]:
            components = Components.of(self.factors[places[0]], self.factors[place])
            components.shift(effects[places[0]][0], effects[place][0])
        return effects


def identified(factors: Sequence[Absorbed], null_vectors: Sequence[Effects]) -> Mask:
    """The rows whose sum of effects no null vector moves. A negative code is a level never seen."""
    sizes = [factor._replace(slopes=[np.abs(x) for x in factor.slopes]) for factor in factors]
    is_still = np.ones(len(factors[0].codes), dtype=bool)
    for vector in null_vectors:
        rounding = 1e-13 * sum_of_effects(sizes, [np.abs(effects) for effects in vector])
        is_still &= np.abs(sum_of_effects(factors, vector)) < 1e-5 + rounding
    return is_still
