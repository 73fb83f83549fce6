"""Sandwich covariances, with the conventions of R's sandwich package."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations
from math import prod

import numpy as np

from glmkit.errors import DataError, LimitError, listing
from glmkit.formula.syntax import Node
from glmkit.formula.values import Value
from glmkit.inference.robust.understated import noting_exact_rows, noting_lone_groups
from glmkit.linalg.cluster_sums import ClusterSums, joined, merge
from glmkit.linalg.variance import Covariance
from glmkit.results.coefficients import Coefficients, Robust
from glmkit.results.scores import ScoreRows, Scores
from glmkit.sources.source import Block

TYPES = ("HC0", "HC1", "HC2", "HC3")
MAX_WAYS = 6
LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}
CANCELLED = (
    "the scores cancel within every cluster, as they do when each cluster has coefficients of its "
    "own or its rows are fitted exactly"
)


def heteroskedastic(scores: Scores, own: Coefficients, type: str) -> Coefficients:
    """R's `vcovHC`."""
    meat, gradient, exact = scores.row_meat(LEVERAGE_POWERS.get(type, 0))
    scale = scores.count / (scores.count - len(own.free)) if type == "HC1" else 1.0
    caveats = [
        f"{type} is undefined for the {exact:,} row{'s' * (exact > 1)} of leverage 1, so the "
        "model's own variance stands in there. This affects only the coefficients that rest on "
        "such a row."
    ]
    covariance = scores.covariance([(scale, meat)], scores.drift(gradient))
    cause = "the rows that it rests on are fitted exactly, and show no spread"
    robust = Robust(type, (*caveats[:exact], *lacking(own, covariance, cause)))
    found = own.with_covariance(covariance, robust)
    return found if type in LEVERAGE_POWERS else noting_exact_rows(found, scores)


def clustered(
    scores: Scores,
    own: Coefficients,
    columns: Sequence[Node | Value],
    labels: Sequence[str],
    type: str,
) -> Coefficients:
    """R's `vcovCL`: each clustering's meat, less those of their intersections, and so on."""
    if len(columns) > MAX_WAYS:
        raise LimitError(f"Clustering is limited to {MAX_WAYS} ways, not {len(columns)}.")
    source, bounds = scores.data.grouped(columns)
    if prod(bounds) >= 2**63:
        raise LimitError(f"The clusters of {listing(labels)} have more than 2^63 combinations.")
    finest = joined(source.reduce(partial(_cluster_sums, scores.rows, bounds), merge))
    codes, ways = np.unravel_index(finest.keys, bounds), range(len(bounds))
    scale = (scores.count - 1) / (scores.count - len(own.free)) if type == "HC1" else 1.0
    meats, counts = [], []
    for chosen in (chosen for size in ways for chosen in combinations(ways, size + 1)):
        keys = np.ravel_multi_index([codes[way] for way in chosen], [bounds[way] for way in chosen])
        sums = finest if len(chosen) == len(bounds) else finest.by(np.asarray(keys))
        counts.append(count := len(sums.keys))
        check_clusters(labels[chosen[0]], count)
        sign = 1 if len(chosen) % 2 else -1
        meats.append((sign * scale * count / (count - 1), scores.cluster_meat(sums)))
    gradient = np.concatenate([finest.dense.sum(axis=0), finest.coded.sum(axis=0)])
    covariance = scores.covariance(meats, scores.drift(gradient))
    described = [
        f"{label} ({count:,} clusters)" for label, count in zip(labels, counts, strict=False)
    ]
    label, df = f"clustered by {' and '.join(described)}", min(counts) - 1
    caveats = tuple(lacking(own, covariance, CANCELLED))
    found = own.with_covariance(covariance, Robust(label, caveats, df, allows_dependence=True))
    if not covariance.floor:  # it is singular if anything rests on one cluster
        return found
    units = [f"cluster of {label}" for label in labels]
    return noting_lone_groups(found, scores.data, source, units)


def check_clusters(label: str, count: int) -> None:
    if count < 2:
        raise DataError(
            f"{label} has one value in the rows that the fit used; "
            "clustered errors need at least two clusters."
        )


def _cluster_sums(rows: ScoreRows, bounds: Sequence[int], block: Block) -> list[ClusterSums]:
    return [ClusterSums.of(np.asarray(np.ravel_multi_index(block.groups, bounds)), *rows(block))]


def lacking(own: Coefficients, covariance: Covariance, cause: str) -> Iterator[str]:
    """Why some coefficients have no standard error. `cause` explains a variance of zero."""
    if covariance.floor is None:
        return
    variances = covariance.variances(own.centring)
    variances[own.infinite] = 0
    names = np.array(own.names)
    if (negative := variances < 0).any():
        yield (
            f"Multi-way clustering gives {listing(names[negative])} a negative variance, and so "
            "no standard error. This happens with few clusters: cluster one way instead."
        )
    if (vanished := np.isnan(variances)).any():
        yield (
            f"There is no standard error or test for {listing(names[vanished])}. The robust "
            f"variance is only rounding error, because {cause}."
        )
