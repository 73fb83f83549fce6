"""The restricted wild cluster bootstrap's tests, and the intervals that invert them."""

from collections.abc import Callable
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmkit.arrays import Floats, Indices
from glmkit.errors import LimitError, check_count, random_generator
from glmkit.models.panels.covariances import Clusters
from glmkit.models.panels.estimate import PanelEstimate
from glmkit.models.panels.instruments import Stages
from glmkit.models.panels.regression import Regression
from glmkit.models.panels.wild_draws import Draws, Signs
from glmkit.progress import progress
from glmkit.report.table import Table

MAX_CLUSTERS, MAX_CLUSTERS_INSTRUMENTED = 1_000, 100
_MAX_SIGNS = 100_000_000
_FEW_CLUSTERS = 12  # below this, signs alone give too few different draws
_WEBB = np.sqrt([0.5, 1, 1.5])
_COLUMNS = ["estimate", "conf_low", "conf_high", "p_value"]


class _Test(NamedTuple):
    draws: Draws
    error: float  # of the estimate, on the same footing as the draws

    def p_value(self, gap: float) -> float:
        """The fit counts as one of the draws. So does any that merely repeats it."""
        larger = self.draws(gap) >= (1 - 1e-9) * (gap / self.error) ** 2
        return (1 + np.count_nonzero(larger)) / (1 + len(larger))

    def limit(self, side: int, level: float) -> float:
        """The gap on one side at which the null is first rejected."""
        step = side * self.error
        return step * _edge(lambda t: self.p_value(t * step) > 1 - level + 1e-12)


def _edge(is_inside: Callable[[float], bool]) -> float:
    low, high = 0.0, 1.0
    while is_inside(high):
        if (high := 2 * (low := high)) > 1e6:
            return inf
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if is_inside(middle) else (low, middle)
    return low


def wild_bootstrap(
    found: PanelEstimate,
    stages: Stages | None,
    clusters: Clusters,
    places: Indices,
    null: float,
    n: int,
    seed: Any,
    level: float,
) -> Table:
    if clusters.size > (most := MAX_CLUSTERS_INSTRUMENTED if stages else MAX_CLUSTERS):
        raise LimitError(
            f"This wild bootstrap is limited to {most:,} clusters, and {clusters.label} has "
            f"{clusters.size:,}. With so many, robust(cluster=) is accurate."
        )
    count = check_count("n", n, 19, _MAX_SIGNS // clusters.size)
    kind, sizes = ("Webb", _WEBB) if clusters.size < _FEW_CLUSTERS else ("Rademacher", np.ones(1))
    signs = random_generator(seed).choice(np.append(sizes, -sizes), (clusters.size, count))
    (panel, within, _), slopes, rows = found.solution, found.slopes, []
    is_nested = not panel.absorption or all(map(clusters.hold, panel.absorption.factors))
    drawn = Signs(within, clusters, signs, None if is_nested else panel.projection(within.weights))
    mixes = slopes.centring.to_user(within.root.whitener).T
    for at in progress(places.tolist(), "coefficients"):
        value, mix = slopes.values[at], mixes[at]
        if np.isnan(value) or not (error := _error(within, clusters, mix)):
            rows.append([value, nan, nan, nan])
            continue
        test = _Test(drawn.instrumented(stages, mix) if stages else drawn.plain(mix), error)
        limits = (value - test.limit(side, level) for side in (1, -1))
        rows.append([value, *limits, test.p_value(value - null)])
    frame = pd.DataFrame(rows, [slopes.names[at] for at in places], _COLUMNS)
    heading = f"Wild cluster bootstrap, with {100 * level:g}% intervals"
    note = (
        f"{count:,} draws of {kind}'s weights for the {clusters.size:,} clusters of "
        f"{clusters.label}, under the null. The p-values are against {null:g}."
    )
    return Table(frame, heading=heading, notes=[note], digits=4)


def _error(within: Regression, clusters: Clusters, mix: Floats) -> float:
    """Zero if the coefficient's scores cancel in every cluster."""
    influence = mix @ within.root.whitener @ within.x
    error = float(np.linalg.norm(clusters.totals(influence[None], within.scores)))
    return error if error > 1e-8 * np.linalg.norm(influence * within.scores) else 0.0
