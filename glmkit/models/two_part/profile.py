"""Profile intervals for a two-part fit."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from glmkit.engine.irls import Optimum
from glmkit.engine.profile import Profile
from glmkit.immutable import cached
from glmkit.models.two_part.descent import descend
from glmkit.models.two_part.mixtures import FAR, ZERO
from glmkit.models.two_part.objective import TwoPart


class TwoPartProfile(Profile):
    problem: TwoPart

    @property
    def _has_one_peak(self) -> bool:
        return False

    def _refits(self, column: int, value: float) -> Iterator[Optimum]:
        # Centring moves an intercept, so that can be held only in the user's own columns.
        problem, start = self.problem.uncentred().holding(column), self._values.copy()
        start[column] = value
        yield descend(problem, start)
        if self.recession:
            # Infinite coefficients are too far out to find their way back.
            start[np.flatnonzero(self._infinite)], start[column] = 0, value
            yield descend(problem, start)

    def _farthest(self, column: int) -> float:
        error = 0 if self._infinite[column] else self._errors[column]
        return max(FAR / self.problem.magnitudes[column], 20 * error)

    def _is_unbounded(self, column: int, side: int) -> bool:
        """Once the intercept leaves no excess zeros, any slopes will do."""
        span = self.problem.rowwise.columns.spans[ZERO]
        is_free = column in span and (column > span.start or side < 0)
        return (is_free and self._may_have_no_excess) or super()._is_unbounded(column, side)

    @cached
    def _may_have_no_excess(self) -> bool:
        problem, (_, span, has_intercept) = self.problem, self.coefficients.design.sections[ZERO]
        if problem.rowwise.kind.no_zeros > 0 or not has_intercept:
            return False
        start = self.peak.coef.copy()
        start[span], start[span.start] = 0, -2 * FAR
        simpler = descend(replace(problem, free=np.setdiff1d(problem.free, span)), start)
        return self._root_of(simpler.objective - self.peak.objective) < self._quantile
