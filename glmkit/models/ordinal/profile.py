"""Profile intervals for the slopes and thresholds."""

from collections.abc import Iterator
from dataclasses import replace

from glmkit.engine.irls import Optimum
from glmkit.engine.profile import Profile
from glmkit.models.ordinal.objective import Cumulative
from glmkit.models.ordinal.search import descend


class OrdinalProfile(Profile):
    problem: Cumulative

    def _refits(self, column: int, value: float) -> Iterator[Optimum]:
        problem, first = self.problem, self.problem.first_threshold
        held = replace(problem, free=problem.free[problem.free != column])
        if column >= first:
            # Centring moves the thresholds, so one can be held only in the user's own columns.
            held = held.varied(layout=problem.layout.uncentred())
        # The others follow as they would if the likelihood were quadratic.
        trace = problem.centring.to_user(self.peak.root.solve(self._contrast(column)))
        near = self._values + trace * (value - self._values[column]) / trace[column]
        # Infinite coefficients are too far out to find their way back, so those start afresh.
        for start in (held.centring.from_user(near), held.origin):
            # The thresholds move together, which keeps them in order.
            start[column if column < first else slice(first, None)] += value - start[column]
            if found := descend(held, start):
                yield found
