"""The degrees of freedom of tests under the CR2 covariance.

They are Satterthwaite's for one combination, and for several those of the approximate Hotelling's
test, HTZ (Pustejovsky and Tipton, 2018). Both match the variance that the estimated covariance has
under the working model. That is a sum over pairs of clusters g and h of the squares of

    P(g, h) = C' (`own` of g) C            where g is h,
    P(g, h) = -(T(g) C)' signs (T(h) C)    elsewhere,

for whitened combinations C. Here the second form is summed over all pairs, which separates into
sums over single clusters. What that adds where g is h, `surplus`, is then taken back.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import nan
from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats
from glmkit.errors import LimitError
from glmkit.immutable import cached, immutable
from glmkit.linalg.cluster_sums import pooled

MAX_MOMENTS = 10_000_000  # in each of the three arrays of a saved fit

_UNSEEN = 1e-10  # the share of a combination's variance that the clusters must show
_AT_ONCE = 2**22  # numbers in a working array
# A joint test takes the cross-products of this many numbers in this many columns, or else a bound.
_MOST_NUMBERS, _MOST_COLUMNS = 2**24, 3000

# Takes two stacks of matrices. Gives A'B for each pair, or only its diagonal.
Product = Callable[[Floats, Floats], Floats]


class Terms(NamedTuple):
    """Of the sums above, with a cluster to each place of the first axis."""

    own: Floats
    surplus: Floats
    links: Floats  # T C


class Spectra(NamedTuple):
    """Some clusters' rows, on the eigenvectors of each one's covariance of residuals."""

    rows: Floats  # (clusters, eigenvectors, columns), and zero where the eigenvalue is
    gains: Floats  # one over the root of the eigenvalue

    def terms(self, contrasts: Floats, signs: Floats, product: Product) -> Terms:
        loads = self.rows[..., : len(contrasts)] @ contrasts
        links = self.rows.mT @ (loads * self.gains[..., None])
        return Terms(product(loads, loads), product(links * signs[:, None], links), links)


class Moments(NamedTuple):
    """Mixtures of all the clusters' terms that have the same sums of squares, and hold no row."""

    own: Floats
    surplus: Floats
    links: Floats

    def terms(self, contrasts: Floats, signs: Floats, product: Product) -> Terms:
        own, surplus, links = (np.tensordot(stack, contrasts, 1) for stack in self)
        return Terms(product(contrasts[None], own), product(contrasts[None], surplus), links)


@immutable
class Satterthwaite:
    """The small-sample rule of CR2."""

    whitener: Floats  # takes a combination of the engine's coefficients to a whitened one
    mean: Floats  # of the whitened covariance, under the working model
    signs: Floats
    clusters: int
    parts: Sequence[Spectra | Moments]

    def df(self, rows: sparse.csr_array) -> Floats:
        # Pooling takes about as long as one test for each entry of a cluster's T.
        is_many = min(rows.shape[0], self.clusters) > 2 * self._entries
        rule = self.pooled if is_many and self._entries**2 <= MAX_MOMENTS else self
        contrasts = rows @ rule.whitener.T
        step = _AT_ONCE // max(sum(len(part[-1]) for part in rule.parts) * len(self.signs), 1) + 1
        found = [rule._single(contrasts[at : at + step].T) for at in range(0, len(contrasts), step)]
        return np.concatenate([[], *found])

    def _single(self, contrasts: Floats) -> Floats:
        means = (contrasts * (self.mean @ contrasts)).sum(axis=0)
        is_seen = means > _UNSEEN * (contrasts**2).sum(axis=0)
        contrasts = contrasts / np.sqrt(np.where(is_seen, means, np.inf))
        terms = self._terms(contrasts, partial(np.einsum, "grn,grn->gn"))
        own, surplus, links = map(np.concatenate, zip(*terms, strict=True))
        links = np.ascontiguousarray(links.transpose(2, 0, 1))
        signed = links * self.signs
        square = signed @ links.mT if links.shape[1] < links.shape[2] else links.mT @ signed
        between = np.einsum("nab,nba->n", square, square) - (surplus**2).sum(axis=0)
        variances = (own**2).sum(axis=0) + np.maximum(between, 0)
        return 1 / np.where(is_seen, np.minimum(variances, 1), nan)

    def joint_df(self, rows: sparse.csr_array) -> tuple[float, float]:
        if (count := rows.shape[0]) > min(len(self.mean), self.clusters):
            return nan, nan
        contrasts = np.linalg.qr((rows @ self.whitener.T).T)[0]
        means, axes = np.linalg.eigh(contrasts.T @ self.mean @ contrasts)
        if means[0] < _UNSEEN:
            return nan, nan
        wishart_df = count * (count + 1) / self._total_variance(contrasts @ axes / np.sqrt(means))
        df = wishart_df - count + 1
        return (df, df / wishart_df) if df > 0 else (nan, nan)

    def _total_variance(self, contrasts: Floats) -> float:
        """Of the entries of the combinations' covariance, whose mean must be the identity."""
        width, count = len(self.signs), contrasts.shape[1]
        terms = partial(self._terms, contrasts, _cross_products)
        if width * count <= min(_MOST_COLUMNS, _MOST_NUMBERS / self.clusters):
            own, surplus, links = map(np.concatenate, zip(*terms(), strict=True))
            moments = np.tensordot(links, links, (0, 0))
            squares = np.einsum("asbt,asbt->ab", moments, moments + moments.swapaxes(1, 3))
            return _spread(own) + max(self.signs @ squares @ self.signs - _spread(surplus), 0)
        # A trace is bounded by the matrix's length. With many clusters this term is small anyway.
        within, between, square = 0.0, 0.0, np.zeros((width, width))
        for own, surplus, links in terms():
            within, between = within + _spread(own), between - (surplus**2).sum()
            square += np.tensordot(links, links, ((0, 2), (0, 2)))
        return within + (count + 1) * max(between + self.signs @ square**2 @ self.signs, 0)

    def _terms(self, contrasts: Floats, product: Product) -> Iterator[Terms]:
        return (part.terms(contrasts, self.signs, product) for part in self.parts)

    @cached
    def _seen(self) -> Floats:
        """The directions whose variance the clusters show, as columns."""
        means, axes = np.linalg.eigh(self.mean)
        return axes[:, means > _UNSEEN]

    @property
    def _entries(self) -> int:
        return len(self.signs) * self._seen.shape[1]

    @cached
    def pooled(self) -> "Satterthwaite":
        """The same rule, with `Moments` as its only part."""
        if isinstance(self.parts[0], Moments):
            return self
        if (size := min(self.clusters, self._entries) * self._entries) > MAX_MOMENTS:
            raise LimitError(
                f"Without the rows, CR2's degrees of freedom for {self.clusters:,} clusters and "
                f"{len(self.mean):,} columns take {size:,} moments, and the limit is "
                f"{MAX_MOMENTS:,}. Save fit.robust(df=...), with the least df that you need."
            )
        axes, count = self._seen, self._seen.shape[1]

        def stack(place: int, height: int) -> Floats:
            stacks = (terms[place] for terms in self._terms(axes, _cross_products))
            rows = pooled(each.reshape(len(each), -1) for each in stacks)
            return rows.reshape(len(rows), height, count)

        moments = Moments(stack(0, count), stack(1, count), stack(2, len(self.signs)))
        mean = axes.T @ self.mean @ axes
        return Satterthwaite(axes.T @ self.whitener, mean, self.signs, self.clusters, [moments])


def _cross_products(first: Floats, second: Floats) -> Floats:
    return first.mT @ second


def _spread(matrices: Floats) -> float:
    """The sum of tr(P^2) + tr(P)^2 over symmetric matrices P."""
    return float((matrices**2).sum() + (np.trace(matrices, axis1=1, axis2=2) ** 2).sum())
