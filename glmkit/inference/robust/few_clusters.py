"""CR2 and CR3: clustered errors whose residuals are corrected for each cluster's leverage.

Under the working model, a cluster's residuals have the covariance I - L diag(signs) L', where L has
a column or two for each coefficient. CR2 multiplies them by its inverse root (Bell and McCaffrey,
2002), and CR3 by its inverse. A QR first cuts a large cluster down to as many rows as L has
columns, so the time is linear in the rows.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats, Indices, Mask
from glmkit.errors import LimitError
from glmkit.formula.syntax import Node
from glmkit.formula.values import Value
from glmkit.immutable import immutable
from glmkit.inference.robust.sandwich import CANCELLED, check_clusters, lacking
from glmkit.inference.robust.understated import naming_understated
from glmkit.inference.robust.whitening import Whitening
from glmkit.linalg.cluster_sums import pooled
from glmkit.linalg.matrix import MAX_CROSS_PRODUCTS, Matrix
from glmkit.linalg.variance import Covariance
from glmkit.results.coefficients import Coefficients, Robust
from glmkit.results.satterthwaite import Satterthwaite, Spectra
from glmkit.results.scores import Scores
from glmkit.sources.threads import in_parallel

POWERS = {"CR2": 0.5, "CR3": 1.0}
MAX_COLUMNS = 1000  # but for the levels of the widest factor that lie within one cluster
MAX_SAMPLED_COLUMNS = 200  # with sampling weights every level needs a column, and each counts twice

_AT_ONCE = 2**19  # numbers in a working array
_MOST_UNSEEN = 0.1  # of a coefficient's variance


def few_clusters(
    scores: Scores, own: Coefficients, column: Node | Value, label: str, type: str
) -> Coefficients:
    data, working = scores.data, scores.working
    assert working
    codes = data.groups(column).codes
    check_clusters(label, count := int(np.count_nonzero(np.bincount(codes))))
    name = f"{type}, clustered by {label} ({count:,} clusters)"
    # As in estimatr, a linear model's weights are not taken to say anything of its variances.
    is_weighted = data.recipe.weights is not None and scores.repeats is None
    is_sampled = type == "CR2" and is_weighted and working.family.linear
    found = None
    if is_sampled and len(own.free) <= MAX_SAMPLED_COLUMNS:
        found = _estimated(_Rows.of(scores, codes, is_sampled=True), own, codes, type)
    # That form is biased where weights differ much within small clusters that have fixed effects.
    narrow = (term.span for term in own.design.columns if len(term.span) < max(count - 1, 2))
    if found is None or any(found.understated[span].any() for span in narrow):
        found = _estimated(_Rows.of(scores, codes, is_sampled=False), own, codes, type)
        name += ", with the weights as inverse variances" * is_sampled
    caveats = tuple(lacking(own, found.covariance, CANCELLED))
    robust = Robust(name, caveats, count - 1, allows_dependence=True, df_vary=type == "CR2")
    corrected = own.with_covariance(found.covariance, robust, found.rule)
    return naming_understated(corrected, found.understated, f"cluster of {label}")


class _Estimate(NamedTuple):
    covariance: Covariance
    rule: Satterthwaite | None
    understated: Mask  # coefficients


def _estimated(rows: "_Rows", own: Coefficients, codes: Indices, type: str) -> _Estimate:
    sizes, whitening = np.bincount(codes), rows.whitening
    _check_size(type, whitening.size, np.minimum(sizes, rows.width).sum() * rows.width)
    batches, count = list(_batches(codes, sizes, rows.width)), int(np.count_nonzero(sizes))
    found = list(in_parallel(partial(_corrected, rows, type), batches))
    gradient = sum(each.gradient for each in found) @ rows.to_scores
    sums = (each.sums @ rows.to_scores for each in found)
    covariance = whitening.covariance(sums, float(gradient @ gradient))
    unseen, rule = pooled(each.unseen for each in found), None
    if spectra := [each.spectra for each in found if each.spectra]:
        whitener = whitening.to_model(rows.to_scores)
        mean = np.eye(whitening.size) - unseen.T @ unseen
        rule = Satterthwaite(whitener, mean, rows.signs, count, spectra)
    return _Estimate(covariance, rule, _understated(own, rows, unseen))


@immutable
class _Rows:
    """The rows of L, with the residuals as a last column."""

    whitening: Whitening
    x: Matrix
    weights: Floats
    scores: Floats
    rounding: float  # an eigenvalue below this is zero
    sampling: Floats | None  # with sampling weights: the upper root of X'W^2X, for whitened X

    @staticmethod
    def of(scores: Scores, codes: Indices, is_sampled: bool) -> "_Rows":
        assert scores.working
        working, root = scores.working.rows, None
        (x, factors), weights = scores.gathered(), scores.data.source.gather(working.weights)
        # The residuals are orthogonal to a lead column that lies within a cluster, and so are the
        # other whitened columns. It changes nothing, so fixed effects for clusters come free.
        whitening = Whitening(scores, x.width, _crosses(scores, x, codes) | is_sampled)
        if is_sampled:
            pieces = (whitening.of_rows(x.take(at)) * weights[at, None] for at in x.slices(x.width))
            root = np.linalg.cholesky(sum(piece.T @ piece for piece in pieces), upper=True)
        return _Rows(whitening, x, weights, factors, 100 * working.rounding, root)

    @property
    def to_scores(self) -> Floats:
        """From sums over the first columns of L, which are orthonormal, to whitened scores."""
        return np.eye(self.whitening.size) if self.sampling is None else self.sampling

    @property
    def signs(self) -> Floats:
        return np.repeat([1.0] if self.sampling is None else [1.0, -1.0], self.whitening.size)

    @property
    def width(self) -> int:
        return len(self.signs) + 1

    def at(self, places: Indices) -> Floats:
        x = self.whitening.of_rows(self.x.take(places.ravel())).reshape(*places.shape, -1)
        weights, scores = self.weights[places, None], self.scores[places, None]
        if self.sampling is None:
            roots = np.sqrt(weights)
            return np.concatenate([x * roots, np.where(roots > 0, scores / roots, 0)], axis=2)
        first = x * weights @ np.linalg.inv(self.sampling)
        return np.concatenate([first, x @ self.sampling.T - first, scores / weights], axis=2)


def _crosses(scores: Scores, x: Matrix, codes: Indices) -> Mask:
    """Which lead columns have rows in several clusters."""
    if not len(scores.lead):
        return np.zeros(0, dtype=bool)
    strays = []
    for part in x.coded[-scores.nested :]:
        homes = np.zeros(part.cells, dtype=np.intp)
        homes[part.codes] = codes
        strays.append(np.bincount(part.codes[homes[part.codes] != codes], minlength=part.cells))
    return np.concatenate(strays)[scores.lead] > 0


def _check_size(type: str, columns: int, numbers: int) -> None:
    remedy = "Leave out the type for plain clustered errors, which have no such limit."
    if columns > MAX_COLUMNS:
        raise LimitError(
            f"{type} is limited to {MAX_COLUMNS:,} columns, beside the levels of one factor that "
            f"lie within a cluster. This fit has {columns:,}. {remedy}"
        )
    if numbers > MAX_CROSS_PRODUCTS:
        raise LimitError(
            f"{type} takes {numbers:,} numbers for so many clusters and columns, and the limit is "
            f"{MAX_CROSS_PRODUCTS:,}. {remedy}"
        )


def _batches(codes: Indices, sizes: Indices, width: int) -> Iterator[Indices]:
    """The places of the rows of some clusters of one size, as (clusters, size)."""
    order, starts = np.argsort(codes, kind="stable"), np.cumsum(sizes) - sizes
    for size in np.unique(sizes[sizes > 0]):
        firsts, step = starts[sizes == size], _AT_ONCE // (width * max(size, width)) + 1
        for at in range(0, len(firsts), step):
            yield order[firsts[at : at + step, None] + np.arange(size)]


class _Corrected(NamedTuple):
    """What a batch of clusters gives, in the first columns of L."""

    sums: Floats  # of each cluster's corrected scores
    gradient: Floats  # the sum of the plain scores
    unseen: Floats  # rows for the directions in which a cluster is fitted exactly
    spectra: Spectra | None


def _corrected(rows: _Rows, type: str, places: Indices) -> _Corrected:
    size, step = rows.whitening.size, max(_AT_ONCE // rows.width, 4 * rows.width)
    held = np.empty((len(places), 0, rows.width))
    for at in range(0, places.shape[1], step):
        held = np.concatenate([held, rows.at(places[:, at : at + step])], axis=1)
        if held.shape[1] > rows.width:
            held = np.asarray(np.linalg.qr(held, mode="r"))
    columns = held[..., :-1]
    values, vectors = np.linalg.eigh(np.eye(held.shape[1]) - columns * rows.signs @ columns.mT)
    held = vectors.mT @ held
    columns, residuals = held[..., :-1], held[..., -1]
    # As in the Moore-Penrose inverse, a direction in which no residual is left gets no weight.
    is_seen = values > rows.rounding
    gains = np.where(is_seen, values, np.inf) ** -POWERS[type]
    sums = np.einsum("gr,grc->gc", gains * residuals, columns[..., :size])
    gradient = np.einsum("gr,grc->c", residuals, columns[..., :size])
    spectra = Spectra(columns * is_seen[..., None], gains) if type == "CR2" else None
    return _Corrected(sums, gradient, columns[~is_seen, :size], spectra)


def _understated(own: Coefficients, rows: _Rows, unseen: Floats) -> Mask:
    """The coefficients whose variance lies much in directions that have no residuals."""
    whitening, root = rows.whitening, rows.whitening.scores.root
    absorbed = root.lead_variances
    absorbed[root.lead[whitening.chosen]] = 0
    lost, whole = (
        Covariance(whitening.to_model(part), absorbed, basis=root.basis).variances(own.centring)
        for part in (unseen @ rows.to_scores, rows.to_scores)
    )
    return (lost > _MOST_UNSEEN * whole) & ~own.infinite
