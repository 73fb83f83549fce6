"""Sandwiches with fixest's allowances for small samples."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import combinations
from math import inf
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.errors import DataError, LimitError, OptionError
from glmkit.formula.panel_terms import combined_groups
from glmkit.formula.syntax import Node
from glmkit.formula.values import Value
from glmkit.inference.robust import sandwich
from glmkit.inference.robust.newey_west import chosen_lags, count_periods
from glmkit.inference.robust.understated import noting_lone_codes
from glmkit.linalg.absorption import Absorbed
from glmkit.linalg.loadings import Centring
from glmkit.linalg.matrix import Coded, Matrix
from glmkit.linalg.variance import Covariance
from glmkit.models.panels.estimate import PanelEstimate, counted_effects
from glmkit.models.panels.groups import Coding, clusters_of
from glmkit.results.coefficients import Coefficients, Robust
from glmkit.results.scores import Meat, Scores
from glmkit.sources.source import Block
from glmkit.toolbox.clustering import periods_of
from glmkit.toolbox.covariances import CovarianceRequest

_FIRST_ROWS = 2000  # usually enough to show that a factor is not nested
_CAUSE = "the scores cancel within every cluster or period, or the rows are fitted exactly"
_ADJUSTED = (
    "Multi-way clustering gave a covariance with negative eigenvalues, which are set to zero. This "
    "happens with few clusters, and the errors may be too small: compare them with one way's."
)
_ROUNDING = 1e-10  # in an eigenvalue of the meat, beside the largest
_RUN = 2**16  # rows whose scores are held at once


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
    root, factors = within.root, within.scores

    def rows(block: Block) -> tuple[Matrix, Floats]:
        return Matrix(root.whitener @ within.x[:, block.places]), factors[block.places]

    return Scores(found.data, root, rows, found.pearson, within.fitted.problem.scales.size)


class Sandwich(NamedTuple):
    """Its meat is a weighted total of the squares of some sums of scores."""

    robust: Robust
    scale: float
    # From columns and the rows' factors to each sign and its (sums, columns).
    sums: Callable[[Floats, Floats], Iterator[tuple[int, Floats]]]
    ways: Sequence[Clusters] = ()

    @staticmethod
    def of(found: PanelEstimate, asked: CovarianceRequest) -> Sandwich:
        """In "HAC", the one way of `asked` is the panel's units."""
        type, rows = str(asked.type), found.data.rows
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
            return _serial(found, asked, ways, scale)
        if ways:
            return _clustered(ways, scale)
        return Sandwich(Robust(type), 1.0 if type == "HC0" else rows / (rows - counted), _by_row)

    def variance(self, influence: Floats, factors: Floats) -> float:
        """Of an estimate whose error is the sum of the rows' influences times their factors."""
        parts = self.sums(influence[None], factors)
        return self.scale * sum(sign * float(np.vdot(sums, sums)) for sign, sums in parts)


def robust_coefficients(found: PanelEstimate, asked: CovarianceRequest) -> Coefficients:
    (robust, scale, sums, ways), within = Sandwich.of(found, asked), found.solution.within
    scores, factors, whitener = scores_of(found), within.scores, within.root.whitener
    inners: dict[int, Floats] = {}
    for sign, part in sums(within.x, factors):
        whitened = whitener @ part.T
        inners[sign] = inners.get(sign, 0) + whitened @ whitened.T
    meats = [(sign * scale, _meat(inner)) for sign, inner in inners.items()]
    covariance = scores.covariance(meats, scores.drift(whitener @ (within.x @ factors)))
    values = np.linalg.eigvalsh(np.sum([sign * inner for sign, inner in inners.items()], axis=0))
    negative, caveats = int(np.sum(values < -_ROUNDING * values.max(initial=0))), []
    if 0 < negative < len(values):
        covariance = _without_negative(covariance, found.slopes.centring, negative)
        caveats.append(_ADJUSTED)
    robust = robust._replace(
        caveats=(*caveats, *sandwich.lacking(found.slopes, covariance, _CAUSE))
    )
    # Where the dispersion is known, fixest's tests are normal however few the clusters.
    robust = robust if found.known_dispersion is None else robust._replace(df=inf)
    new = found.coefficients.with_covariance(covariance, robust)
    return noting_lone_codes(new, found.data, {f"cluster of {w.label}": w.codes for w in ways})


def _without_negative(covariance: Covariance, centring: Centring, count: int) -> Covariance:
    """With so many negative eigenvalues set to zero (Cameron, Gelbach and Miller, 2011)."""
    values, axes = np.linalg.eigh(covariance.matrix(centring))
    rows = centring.from_user((axes[:, :count] * np.sqrt(np.abs(values[:count]))).T)
    signs = np.append(covariance.row_signs, np.ones(count))
    return replace(covariance, factor=np.vstack([covariance.factor, rows]), signs=signs)


def _meat(inner: Floats) -> Meat:
    return Meat(inner, np.empty((0, len(inner))), np.empty(0), np.empty((0, 0)))


def _counted(found: PanelEstimate, ways: Sequence[Clusters]) -> int:
    """The parameters, but for the levels that are nested in the clusters."""
    count = counted_effects(_factors(found), nested_in(found, ways))
    return found.rank + min(count, found.effects_rank)


def nested_in(found: PanelEstimate, ways: Sequence[Clusters]) -> list[Absorbed]:
    return [f for f in _factors(found) if f.intercept and any(way.hold(f) for way in ways)]


def _by_row(x: Floats, factors: Floats) -> Iterator[tuple[int, Floats]]:
    for start in range(0, len(factors), _RUN):
        yield 1, (x[:, start : start + _RUN] * factors[start : start + _RUN]).T


def _clustered(ways: Sequence[Clusters], scale: float) -> Sandwich:
    """Every meat has the allowance of the way with the fewest clusters."""
    if len(ways) > sandwich.MAX_WAYS:
        raise LimitError(f"Clustering is limited to {sandwich.MAX_WAYS} ways, not {len(ways)}.")
    fewest = min(way.size for way in ways)
    label = "clustered by " + " and ".join(f"{w.label} ({w.size:,} clusters)" for w in ways)
    robust = Robust(label, df=fewest - 1, allows_dependence=True)
    return Sandwich(robust, scale * fewest / (fewest - 1), partial(_by_cluster, ways), ways)


def _by_cluster(
    ways: Sequence[Clusters], x: Floats, factors: Floats
) -> Iterator[tuple[int, Floats]]:
    for size in range(1, len(ways) + 1):
        for chosen in combinations(ways, size):
            cells = reduce(Coding.crossed, (Coding(w.codes, range(w.size)) for w in chosen))
            yield (
                (-1) ** (size + 1),
                Clusters("", cells.codes, len(cells.values)).totals(x, factors),
            )


def _serial(
    found: PanelEstimate, asked: CovarianceRequest, units: Sequence[Clusters], scale: float
) -> Sandwich:
    """Newey and West's within each unit; with no units, Driscoll and Kraay's or a series' own."""
    rows, lags, label = found.data.rows, asked.lags, " and ".join(name for name, _ in asked.order)
    times = periods_of(found.data, asked.order) if asked.order else np.arange(rows)
    count = count_periods(times, lags, label)
    if lags is None:
        is_panel = count < rows
        lags = int(count**0.25) if is_panel else chosen_lags(scores_of(found), found.slopes, times)
    name = "Driscoll-Kraay" if count < rows and not units else "Newey-West"
    name += f" with {lags:,} lag{'s' * (lags != 1)}"
    if units:
        name += f", over {label} within {units[0].label}"
        # A gap between the units keeps any lag from reaching the next one.
        times = units[0].codes.astype(np.intp) * (count + lags) + times
    elif label:
        name += f", over {label} ({count:,} periods)"
    robust = Robust(name, df=count - 1, allows_dependence=True)
    return Sandwich(robust, scale * count / (count - 1), partial(_moving, Coding.of(times), lags))


def _moving(times: Coding, lags: int, x: Floats, factors: Floats) -> Iterator[tuple[int, Floats]]:
    """Bartlett's weights square the moving sums, which change as a period enters or leaves."""
    sums = Clusters("", times.codes, len(times.values)).totals(x, factors)
    changes = np.concatenate([times.values, times.values + lags + 1])
    order = np.argsort(changes, kind="stable")
    moving = np.vstack([sums, -sums])[order[:-1]].cumsum(axis=0)
    yield 1, moving * np.sqrt(np.diff(changes[order]) / (lags + 1))[:, None]
