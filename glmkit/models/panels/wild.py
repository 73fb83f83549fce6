"""The restricted wild cluster bootstrap, with no refits (Roodman and others, 2019).

Each draw gives every cluster's residuals under the null a random sign. Its t statistic is a ratio
of sums over the clusters, and those are linear in the null value, so an interval costs little more.
"""

from collections.abc import Callable
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmkit.arrays import Floats, Indices
from glmkit.errors import LimitError, check_count, random_generator
from glmkit.models.panels.covariances import Clusters
from glmkit.models.panels.estimate import PanelEstimate
from glmkit.progress import progress
from glmkit.report.table import Table

MAX_CLUSTERS = 1_000
_MAX_SIGNS = 100_000_000
_FEW_CLUSTERS = 12  # below this, signs alone give too few different draws
_WEBB = np.sqrt([0.5, 1, 1.5])
_COLUMNS = ["estimate", "conf_low", "conf_high", "p_value"]


class _Draws(NamedTuple):
    """At a gap d between the estimate and the null, t is (n . [1, d]) / sqrt(q . [1, d, d^2])."""

    numerators: Floats  # (2, draws)
    squares: Floats  # (3, draws)
    error: float  # of the estimate, on the same footing

    def p_value(self, gap: float) -> float:
        """The fit counts as one of the draws. So does any that merely repeats it."""
        powers = gap ** np.arange(3)
        drawn = (powers[:2] @ self.numerators) ** 2 * self.error**2
        larger = drawn >= (1 - 1e-9) * gap**2 * (powers @ self.squares)
        return (1 + np.count_nonzero(larger)) / (1 + len(larger))

    def limit(self, side: int, level: float) -> float:
        """The gap on one side at which the null is first rejected."""
        return (
            side
            * self.error
            * _edge(lambda t: self.p_value(side * t * self.error) > 1 - level + 1e-12)
        )


def _edge(is_inside: Callable[[float], bool]) -> float:
    low, high = 0.0, 1.0
    while is_inside(high):
        if (high := 2 * (low := high)) > 1e6:
            return inf
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if is_inside(middle) else (low, middle)
    return low


def wild_bootstrap(
    found: PanelEstimate,
    clusters: Clusters,
    places: Indices,
    null: float,
    n: int,
    seed: Any,
    level: float,
) -> Table:
    if clusters.size > MAX_CLUSTERS:
        raise LimitError(
            f"The wild bootstrap is limited to {MAX_CLUSTERS:,} clusters, and {clusters.label} has "
            f"{clusters.size:,}. With so many, robust(cluster=) is accurate."
        )
    count = check_count("n", n, 19, _MAX_SIGNS // clusters.size)
    kind, sizes = ("Webb", _WEBB) if clusters.size < _FEW_CLUSTERS else ("Rademacher", np.ones(1))
    signs = random_generator(seed).choice(np.append(sizes, -sizes), (clusters.size, count))
    slopes, rows = found.slopes, []
    for at in progress(places.tolist(), "coefficients"):
        value = slopes.values[at]
        draws = None if np.isnan(value) else _draws(found, clusters, at, signs)
        if draws is None:
            rows.append([value, nan, nan, nan])
        else:
            limits = (value - draws.limit(side, level) for side in (1, -1))
            rows.append([value, *limits, draws.p_value(value - null)])
    frame = pd.DataFrame(rows, [slopes.names[at] for at in places], _COLUMNS)
    heading = f"Wild cluster bootstrap, with {100 * level:g}% intervals"
    note = (
        f"{count:,} draws of {kind}'s weights for the {clusters.size:,} clusters of "
        f"{clusters.label}, under the null. The p-values are against {null:g}."
    )
    return Table(frame, heading=heading, notes=[note], digits=4)


def _draws(found: PanelEstimate, clusters: Clusters, at: int, signs: Floats) -> _Draws | None:
    """None if the coefficient's scores cancel in every cluster."""
    within = found.solution.within
    x, whitener = within.x, within.root.whitener
    mix = found.slopes.centring.to_user(whitener)[:, at]
    # The estimate is the weighted sum of these times the response.
    influence = mix @ whitener @ x
    # The residuals under the null are the first plus the gap times the second.
    parts = np.array([within.residuals, influence / (mix @ mix)])
    scores = clusters.totals(parts, within.weighted(influence)).T
    if not (error := np.linalg.norm(scores[0])) > 1e-8 * np.linalg.norm(
        within.weighted(influence) * within.residuals
    ):
        return None
    left, *rights = (
        clusters.totals(x, within.weighted(each)) @ whitener.T for each in (influence, *parts)
    )
    kept = _past_effects(found, clusters, influence, parts, scores)
    first, second = (
        (own - left @ right.T) @ signs for own, right in zip(kept, rights, strict=True)
    )
    squares = [(first**2).sum(axis=0), 2 * (first * second).sum(axis=0), (second**2).sum(axis=0)]
    return _Draws(scores @ signs, np.array(squares), float(error))


def _past_effects(
    found: PanelEstimate, clusters: Clusters, influence: Floats, parts: Floats, scores: Floats
) -> Floats:
    """For each part, what one cluster's sign (a column) adds to another's score (a row).

    Only effects that cut across the clusters carry anything from one to another.
    """
    within, absorption = found.solution.within, found.solution.panel.absorption
    if not (absorption and within.projection) or all(map(clusters.hold, absorption.factors)):
        return scores[:, :, None] * np.eye(clusters.size)
    carried = np.empty((2, clusters.size, clusters.size))
    for cluster in progress(range(clusters.size), "clusters"):
        left = within.projection.residuals(influence * (clusters.codes == cluster))
        carried[:, cluster] = clusters.totals(parts, within.weighted(left)).T
    return carried
