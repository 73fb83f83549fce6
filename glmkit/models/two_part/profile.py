"""Profile intervals for a two-part fit."""

from collections.abc import Iterator

import numpy as np

from glmkit.engine.irls import Optimum
from glmkit.engine.profile import Profile
from glmkit.immutable import cached
from glmkit.models.two_part.descent import descend
from glmkit.models.two_part.mixtures import FAR, ZERO
from glmkit.models.two_part.no_excess import plain_fit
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
        has_intercept = self.coefficients.design.sections[ZERO].intercept
        plain = plain_fit(self.problem, self.peak.coef) if has_intercept else None
        return bool(plain and self._root_of(plain.objective - self.peak.objective) < self._quantile)
