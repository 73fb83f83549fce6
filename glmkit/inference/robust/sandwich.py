"""Sandwich covariances, with the conventions of R's sandwich package.

The bread is Z'Z + D, where D is diagonal over the lead factor's columns (see `Root`). The meat is
only ever taken between Z and D, so a factor with many levels needs no square matrix of its own.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations
from math import nan, prod, sqrt
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from glmkit.arrays import Floats, Indices
from glmkit.errors import DataError, LimitError, listing
from glmkit.formula.syntax import Node
from glmkit.formula.values import Value
from glmkit.immutable import immutable
from glmkit.inference.diagnostics.influence import LastSolve
from glmkit.linalg import cluster_sums as clusters
from glmkit.linalg.cluster_sums import ClusterSums
from glmkit.linalg.gram import ties_of
from glmkit.linalg.matrix import MAX_CROSS_PRODUCTS, CrossProducts, Matrix
from glmkit.linalg.variance import Covariance
from glmkit.models.generalised.likelihood import Regression, Robust
from glmkit.sources.source import Block, add

TYPES = ("HC0", "HC1", "HC2", "HC3")
MAX_WAYS = 6
_LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}
# Past this variance inflation, cross-products lose too many digits: the rows are whitened first.
_MOST_INFLATION = 1e6
_MOST_DRIFT = 1e-5  # that convergence leaves, as a share of a row's deviance


class _Meat(NamedTuple):
    """The meat M, as the bread sees it."""

    inner: Floats  # Z M Z'
    cross: Floats  # M Z' at the lead columns
    # Among the lead columns, M is diag(diagonal) + rows' rows.
    diagonal: Floats
    rows: Floats


@immutable
class _Bread:
    solve: LastSolve
    factor: Floats  # Z, for the stored columns
    whitens_rows: bool
    cells: Indices  # the lead columns' places in the last coded part

    @staticmethod
    def of(regression: Regression) -> "_Bread":
        root, layout = regression.estimate.root, regression.problem.layout
        cells = layout.picks[root.lead] - (layout.width - sum(layout.cells[-1:]))
        factor = layout.expand(root.whitener)
        return _Bread(LastSolve.of(regression), factor, root.inflation > _MOST_INFLATION, cells)

    def columns(self, block: Block) -> Matrix:
        """What the meat is summed over."""
        x = self.solve.rowwise.layout.view(block.x)
        return Matrix(x.times(self.factor), x.coded[-1:]) if self.whitens_rows else x

    def whitener(self, width: int) -> Floats:
        """Z, in terms of `columns`."""
        return np.eye(len(self.factor), width) if self.whitens_rows else self.factor

    def drift(self, gradient: Floats, regression: Regression) -> float:
        """g' H^-1 g for the sum g of all scores over `columns`: zero at the exact optimum."""
        whitened = self.whitener(len(gradient)) @ gradient
        lead = gradient[len(gradient) - sum(regression.problem.layout.cells[-1:]) + self.cells]
        return float(whitened @ whitened + lead @ (lead / regression.estimate.root.diagonal))


def heteroskedastic(regression: Regression, type: str) -> Robust:
    """R's `vcovHC`."""
    bread, power = _Bread.of(regression), _LEVERAGE_POWERS.get(type, 0)
    function = partial(_row_products, bread, power, regression.dispersion if power else nan)
    products, gradient, exact = regression.problem.source.reduce(function, add)
    (square, cross, diagonal, ties), layout = products, regression.problem.layout
    whitener = bread.whitener(len(square) + len(diagonal))
    first, last = np.split(whitener, [len(square)], axis=1)
    cross = cross.reshape(len(diagonal), len(square))
    below = cross @ first.T + diagonal[:, None] * last.T
    if len(ties):
        below += ties_of(layout, products) @ last.T
    inner = first @ (square @ first.T + cross.T @ last.T) + last @ below
    lead = len(diagonal) - sum(layout.cells[-1:]) + bread.cells
    meat = _Meat(inner, below[lead], diagonal[lead], np.empty((0, len(lead))))
    scale = regression.data.rows / regression.df_residual if type == "HC1" else 1.0
    caveats = [
        f"{type} is undefined for the {exact:,} row{'s' * (exact > 1)} of leverage 1, so the "
        "model's own variance stands in there. This affects only the coefficients that rest on "
        "such a row."
    ]
    covariance = _covariance(regression, [(scale, meat)], bread.drift(gradient, regression))
    cause = "the rows that it rests on are fitted exactly, and show no spread"
    return Robust(covariance, type, (*caveats[:exact], *_lacking(regression, covariance, cause)))


def _lacking(regression: Regression, covariance: Covariance, cause: str) -> Iterator[str]:
    """Why some coefficients have no standard error. `cause` explains a variance of zero."""
    if covariance.floor is None:
        return
    variances = covariance.variances(regression.problem.layout)
    variances[regression.estimate.infinite] = 0
    names = np.array(regression.data.design.names)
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


def _row_products(
    bread: _Bread, power: int, dispersion: float, block: Block
) -> tuple[CrossProducts, Floats, int]:
    """A block's share of the meat and of the gradient, and its count of rows with leverage one."""
    weights, x = bread.solve.weights(block), bread.columns(block)
    scores = bread.solve.scores(block, weights)
    squares, exact = scores**2, 0
    if power:
        rest = 1 - bread.solve.leverages(block, weights)
        squares = np.where(rest > 0, squares / rest**power, dispersion * weights)
        exact = int(np.count_nonzero(rest == 0))
    nested = 1 if bread.whitens_rows else bread.solve.rowwise.layout.nested
    return x.cross_products(squares, nested), x.transposed_times(scores), exact


def clustered(
    regression: Regression, columns: Sequence[Node | Value], labels: Sequence[str], type: str
) -> Robust:
    """R's `vcovCL`: each clustering's meat, less those of their intersections, and so on."""
    if len(columns) > MAX_WAYS:
        raise LimitError(f"Clustering is limited to {MAX_WAYS} ways, not {len(columns)}.")
    source, bounds = regression.data.grouped(columns)
    if prod(bounds) >= 2**63:
        raise LimitError(f"The clusters of {listing(labels)} have more than 2^63 combinations.")
    bread = _Bread.of(regression)
    finest = clusters.joined(source.reduce(partial(_cluster_sums, bread, bounds), clusters.merge))
    codes, ways = np.unravel_index(finest.keys, bounds), range(len(bounds))
    scale = (regression.data.rows - 1) / regression.df_residual if type == "HC1" else 1.0
    meats, counts = [], []
    for chosen in (chosen for size in ways for chosen in combinations(ways, size + 1)):
        keys = np.ravel_multi_index([codes[way] for way in chosen], [bounds[way] for way in chosen])
        sums = finest if len(chosen) == len(bounds) else finest.by(np.asarray(keys))
        counts.append(count := len(sums.keys))
        if count < 2:
            raise DataError(
                f"{labels[chosen[0]]} has one value in the rows that the fit used; "
                "clustered errors need at least two clusters."
            )
        sign = 1 if len(chosen) % 2 else -1
        meats.append((sign * scale * count / (count - 1), _cluster_meat(regression, bread, sums)))
    gradient = np.concatenate([finest.dense.sum(axis=0), finest.coded.sum(axis=0)])
    covariance = _covariance(regression, meats, bread.drift(gradient, regression))
    described = [
        f"{label} ({count:,} clusters)" for label, count in zip(labels, counts, strict=False)
    ]
    cause = (
        "the scores cancel within every cluster, as they do when each cluster has coefficients of "
        "its own or its rows are fitted exactly"
    )
    label, df = f"clustered by {' and '.join(described)}", min(counts) - 1
    return Robust(covariance, label, tuple(_lacking(regression, covariance, cause)), df)


def _cluster_sums(bread: _Bread, bounds: Sequence[int], block: Block) -> list[ClusterSums]:
    keys = np.asarray(np.ravel_multi_index(block.groups, bounds))
    scores = bread.solve.scores(block, bread.solve.weights(block))
    return [ClusterSums.of(keys, bread.columns(block), scores)]


def _cluster_meat(regression: Regression, bread: _Bread, sums: ClusterSums) -> _Meat:
    _, dense, coded = sums
    whitener = bread.whitener(dense.shape[1] + coded.shape[1])
    first, last = np.split(whitener, [dense.shape[1]], axis=1)
    start = coded.shape[1] - sum(regression.problem.layout.cells[-1:])
    lead = coded[:, start + bread.cells]
    inner, cross = np.zeros((len(whitener),) * 2), np.zeros((len(bread.cells), len(whitener)))
    step, last = max(2**21 // max(len(whitener), 1), 1024), np.ascontiguousarray(last.T)
    for rows in (slice(at, at + step) for at in range(0, len(dense), step)):
        whitened = dense[rows] @ first.T
        if len(last):
            whitened += coded[rows] @ last
            cross += lead[rows].T @ whitened
        inner += whitened.T @ whitened
    return _Meat(inner, cross, *_among_lead(lead))


def _among_lead(lead: sparse.csr_array) -> tuple[Floats, Floats]:
    """The cross-products of the lead columns' sums, as a diagonal and as few rows as can be."""
    is_shared = np.diff(lead.indptr) > 1
    alone, shared = lead[~is_shared], lead[is_shared]
    count, width = shared.shape
    diagonal = np.bincount(alone.indices, alone.data**2, width).astype(float)
    if min(count, width) * width > MAX_CROSS_PRODUCTS:
        raise LimitError(
            f"{count:,} clusters cut across a factor of {width:,} columns, which takes more than "
            f"the limit of {MAX_CROSS_PRODUCTS:,} cross-products. Merge rare levels of that factor."
        )
    if count <= width:
        return diagonal, shared.toarray()
    square = clusters.gram(shared)
    sizes = np.sqrt(square.diagonal())
    sizes[sizes == 0] = 1
    triangle, order, rank, _ = lapack.dpstrf(square / sizes / sizes[:, None])
    return diagonal, np.triu(triangle[:rank])[:, np.argsort(order)] * sizes


def _rounding(regression: Regression, meats: Sequence[tuple[float, _Meat]], drift: float) -> float:
    """The multiple of the bread that arithmetic alone can put into the covariance."""
    estimate, rows = regression.estimate, regression.data.rows
    largest = sum(abs(weight) * np.abs(meat.inner).max(initial=0) for weight, meat in meats)
    is_whitened = estimate.root.inflation > _MOST_INFLATION and not len(estimate.root.lead)
    inflation = 1 if is_whitened else min(estimate.root.inflation, _MOST_INFLATION)
    of_squares = 1e-14 * max(inflation, 100) * largest
    of_scores = (1e-22 * estimate.deviance + 1e-28 * regression.problem.scales.size) / rows
    # Scores that cancel at the optimum add up to no more than the drift. The cap is for fits whose
    # scores need not sum to zero, such as Firth's or one on the boundary.
    drift = min(drift, _MOST_DRIFT * estimate.deviance / rows)
    return float(of_squares + of_scores + 4 * drift * sum(abs(weight) for weight, _ in meats))


def _covariance(
    regression: Regression, meats: Sequence[tuple[float, _Meat]], drift: float
) -> Covariance:
    """Bread, meat, bread, for a weighted sum of meats."""
    root = regression.estimate.root
    whitener, diagonal = root.whitener, np.zeros(root.size)
    inner = np.sum([weight * meat.inner for weight, meat in meats], axis=0)
    size = np.sqrt(np.abs(inner).max(initial=0)) or 1.0
    rounding = _rounding(regression, meats, drift)
    floor = Covariance(whitener * sqrt(rounding), root.lead_variances * rounding)
    if not len(root.lead):
        values, vectors = np.linalg.eigh(inner)
        # What is zero but for rounding goes, so that a singular covariance is seen to be so.
        kept = np.abs(values) > 1e-14 * size**2
        factor = (vectors[:, kept] * np.sqrt(np.abs(values[kept]))).T @ whitener
        is_clear = (values > rounding).all()
        return Covariance(factor, diagonal, np.sign(values[kept]), None if is_clear else floor)
    # All but the lead block is Z'C + C'Z, which is a difference of two squares.
    other = inner @ whitener / 2
    factors, signs = [], []
    for weight, meat in meats:
        other[:, root.lead] += weight * meat.cross.T / root.diagonal
        diagonal[root.lead] += weight * meat.diagonal / root.diagonal**2
        factors.append(np.zeros((len(meat.rows), root.size)))
        factors[-1][:, root.lead] = meat.rows * (np.sqrt(abs(weight)) / root.diagonal)
        signs.append(np.full(len(meat.rows), np.sign(weight)))
    for sign in (1.0, -1.0):
        factors.append((size * whitener + sign * other / size) / np.sqrt(2))
        signs.append(np.full(len(whitener), sign))
    return Covariance(np.vstack(factors), diagonal, np.concatenate(signs), floor)
