"""Sandwiches with fixest's allowances for small samples."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations
from math import inf, sqrt
from typing import Any, NamedTuple

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.errors import DataError, LimitError, OptionError
from glmkit.formula.panel_terms import combined_groups
from glmkit.formula.syntax import Node
from glmkit.formula.values import Value
from glmkit.inference.robust import sandwich
from glmkit.inference.robust.newey_west import newey_west
from glmkit.linalg.absorption import Absorbed
from glmkit.linalg.matrix import Coded, Matrix
from glmkit.models.panels.estimate import PanelEstimate, counted_effects
from glmkit.models.panels.groups import Coding, clusters_of
from glmkit.results.coefficients import Coefficients, Robust
from glmkit.results.scores import Meat, Scores
from glmkit.sources.source import Block
from glmkit.toolbox.clustering import periods_of
from glmkit.toolbox.covariances import CovarianceRequest

_FIRST_ROWS = 2000  # usually enough to show that a factor is not nested


class Clusters(NamedTuple):
    label: str
    codes: Indices
    size: int

    @staticmethod
    def of(found: PanelEstimate, label: str, column: Node | Value) -> Clusters:
        """An absorbed factor has its codes already."""
        groups = set(combined_groups(column)) if isinstance(column, Node) else None
        pairs = zip(found.groupings, _factors(found), strict=True)
        known = (factor[:2] for grouping, factor in pairs if set(grouping.term.groups) == groups)
        codes, count = next(known, None) or clusters_of(found.data, column)
        sandwich.check_clusters(label, count)
        return Clusters(label, codes, count)

    def hold(self, factor: Absorbed) -> bool:
        """Whether each of a factor's levels lies within one cluster."""
        if self.codes is factor.codes:
            return True
        homes = np.empty(factor.count, dtype=self.codes.dtype)
        for rows in (slice(_FIRST_ROWS), slice(None)):
            homes[factor.codes[rows]] = self.codes[rows]
            if (homes.take(factor.codes[rows]) != self.codes[rows]).any():
                return False
        return True

    def totals(self, x: Floats, factors: Floats) -> Floats:
        """Of (columns, rows) times a factor for each row, as (clusters, columns)."""
        members = Coded(self.codes, self.size, factors)
        return np.array([members.totals(column) for column in x]).reshape(len(x), self.size).T


def _factors(found: PanelEstimate) -> Sequence[Absorbed]:
    absorption = found.solution.panel.absorption
    return absorption.factors if absorption else ()


def scores_of(found: PanelEstimate) -> Scores:
    within = found.solution.within
    root, factors = within.root, within.weighted(within.residuals)

    def rows(block: Block) -> tuple[Matrix, Floats]:
        run = slice(block.start, block.start + len(block.y))
        return Matrix(root.whitener @ within.x[:, run]), factors[run]

    return Scores(found.data, root, rows, found.pearson, within.fitted.problem.scales.size)


def robust_coefficients(found: PanelEstimate, asked: CovarianceRequest) -> Coefficients:
    """With a sandwich. In "HAC", the one way of `asked` is the panel's units."""
    type, scores, rows = str(asked.type), scores_of(found), found.data.rows
    if type not in ("HC0", "HC1", "HAC"):
        raise OptionError(
            f'"{type}" needs leverages, which this model does not find. Use "HC1", or for few '
            "clusters wild_bootstrap()."
        )
    ways = [Clusters.of(found, *way) for way in asked.ways]
    counted = _counted(found, [] if type == "HAC" else ways)
    if counted >= rows:
        raise DataError("The fit has no residual degrees of freedom to estimate errors from.")
    scale = 1.0 if type == "HC0" else (rows - 1) / (rows - counted)
    if type == "HAC":
        new = _serial(found, scores, asked, ways, scale)
    elif ways:
        new = _clustered(found, scores, ways, scale)
    else:
        new = sandwich.heteroskedastic(scores, found.coefficients, "HC0")
        new = _scaled(new, 1.0 if type == "HC0" else rows / (rows - counted), label=type)
    # Where the dispersion is known, fixest's tests are normal however few the clusters.
    return new if found.known_dispersion is None else _scaled(new, 1.0, df=inf)


def _counted(found: PanelEstimate, ways: Sequence[Clusters]) -> int:
    """The parameters, but for the levels that are nested in the clusters."""
    factors = _factors(found)
    nested = [f for f in factors if f.intercept and any(way.hold(f) for way in ways)]
    return found.rank + min(counted_effects(factors, nested), found.effects_rank)


def _scaled(found: Coefficients, scale: float, **changes: Any) -> Coefficients:
    assert found.robust
    covariance = replace(found.covariance, factor=found.covariance.factor * sqrt(scale))
    return found.with_covariance(covariance, found.robust._replace(**changes))


def _clustered(
    found: PanelEstimate, scores: Scores, ways: Sequence[Clusters], scale: float
) -> Coefficients:
    """Every meat has the allowance of the way with the fewest clusters."""
    if len(ways) > sandwich.MAX_WAYS:
        raise LimitError(f"Clustering is limited to {sandwich.MAX_WAYS} ways, not {len(ways)}.")
    fewest, meats = min(way.size for way in ways), []
    for sign, clusters in _intersections(ways):
        sums = _whitened_totals(found, clusters)
        meats.append((sign * scale * fewest / (fewest - 1), _meat(sums.T @ sums)))
    covariance = scores.covariance(meats, scores.drift(sums.sum(axis=0)))
    label = "clustered by " + " and ".join(f"{w.label} ({w.size:,} clusters)" for w in ways)
    caveats = tuple(sandwich.lacking(found.slopes, covariance, sandwich.CANCELLED))
    robust = Robust(label, caveats, fewest - 1, allows_dependence=True)
    return found.slopes.with_covariance(covariance, robust)


def _intersections(ways: Sequence[Clusters]) -> Iterator[tuple[int, Clusters]]:
    for size in range(1, len(ways) + 1):
        for chosen in combinations(ways, size):
            cells = reduce(Coding.crossed, (Coding(w.codes, range(w.size)) for w in chosen))
            yield (-1) ** (size + 1), Clusters("", cells.codes, len(cells.values))


def _whitened_totals(found: PanelEstimate, clusters: Clusters) -> Floats:
    within = found.solution.within
    return clusters.totals(within.x, within.weighted(within.residuals)) @ within.root.whitener.T


def _meat(inner: Floats) -> Meat:
    return Meat(inner, np.empty((0, len(inner))), np.empty(0), np.empty((0, 0)))


def _serial(
    found: PanelEstimate,
    scores: Scores,
    asked: CovarianceRequest,
    units: Sequence[Clusters],
    scale: float,
) -> Coefficients:
    """Newey and West's within each unit; with no units, Driscoll and Kraay's or a series' own."""
    data, lags = found.data, asked.lags
    label, periods = None, np.arange(data.rows)
    if asked.order:
        label = " and ".join(name for name, _ in asked.order)
        periods = periods_of(data, asked.order)
    count = int(periods.max()) + 1
    lags = int(count**0.25) if lags is None and count < data.rows else lags
    scale *= count / max(count - 1, 1)
    if not units:
        new = newey_west(scores, found.slopes, lags, periods, label)
        return _scaled(new, scale, df=count - 1)
    (unit,), lags = units, lags or 0
    if not lags < count > 1:
        raise OptionError(f"lags must be less than the {count:,} periods, not {lags:,}.")
    # A gap between the units keeps any lag from reaching the next one.
    cells = Coding.of(unit.codes.astype(np.intp) * (count + lags) + periods)
    sums = _whitened_totals(found, Clusters("", cells.codes, len(cells.values)))
    inner = sums.T @ sums
    for step in range(1, lags + 1):
        weights = np.maximum(1 - (cells.values[step:] - cells.values[:-step]) / (lags + 1), 0)
        products = (sums[step:].T * weights) @ sums[:-step]
        inner += products + products.T
    covariance = scores.covariance([(scale, _meat(inner))], scores.drift(sums.sum(axis=0)))
    name = f"Newey-West with {lags:,} lag{'s' * (lags != 1)}, over {label} within {unit.label}"
    caveats = tuple(sandwich.lacking(found.slopes, covariance, sandwich.CANCELLED))
    robust = Robust(name, caveats, count - 1, allows_dependence=True)
    return found.slopes.with_covariance(covariance, robust)
