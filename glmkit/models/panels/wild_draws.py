"""The t statistics of a restricted wild cluster bootstrap, with no refits.

Each draw gives every cluster's residuals under the null a random sign. Its statistic needs only
sums over the clusters (Roodman and others, 2019), so another null takes no pass over the rows.
"""

from collections.abc import Callable

import numpy as np

from glmkit.arrays import Floats
from glmkit.linalg.absorption import Projection
from glmkit.models.panels.covariances import Clusters
from glmkit.models.panels.instruments import Stages
from glmkit.models.panels.regression import Regression
from glmkit.progress import progress

# From the gap between the estimate and the null to each draw's squared t statistic.
Draws = Callable[[float], Floats]

_AT_ONCE = 2**20  # numbers in an array of some draws' sums


class Signs:
    """The draws for one fit. An estimate is given as a `mix` of its whitened columns."""

    def __init__(
        self, within: Regression, clusters: Clusters, signs: Floats, across: Projection | None
    ) -> None:
        """`signs` are (clusters, draws). `across` is given if some effects cut across clusters."""
        self.within, self.clusters, self.signs, self.across = within, clusters, signs, across

    def plain(self, mix: Floats) -> Draws:
        """The numerators are linear in the gap, and the variances are quadratic."""
        within, whitener = self.within, self.within.root.whitener
        influence = mix @ whitener @ within.x
        # The residuals under the null are the first plus the gap times the second.
        parts = np.array([within.residuals, influence / (mix @ mix)])
        left, *rights = (self._totals(within.x, each) @ whitener.T for each in (influence, *parts))
        kept = self._carried(influence, parts).transpose(2, 0, 1)
        first, second = (
            (own - left @ right.T) @ self.signs for own, right in zip(kept, rights, strict=True)
        )
        numerators = self._totals(parts, influence).T @ self.signs
        squares = np.sum([first**2, 2 * first * second, second**2], axis=1)
        return lambda gap: ([1, gap] @ numerators) ** 2 / ([1, gap, gap**2] @ squares)

    def instrumented(self, stages: Stages, mix: Floats) -> Draws:
        """The restricted efficient bootstrap of Davidson and MacKinnon (2010).

        The endogenous columns are drawn too, with the same signs, from first stages that also
        hold the residuals under the null.
        """
        within, whitener, first = self.within, self.within.root.whitener, stages.fits[0]
        z, loadings = first.root.whitener @ first.x, whitener[:, stages.places]
        noise = np.array([fit.residuals for fit in stages.fits])
        shift = mix @ whitener @ within.x + mix @ loadings @ noise
        parts = np.array([within.residuals, shift / (mix @ mix)])
        on_z, on_noise = (within.weighted(each) @ parts.T for each in (z, noise))
        explained, slopes = on_z.T @ z, within.weighted(z) @ within.x.T @ whitener.T
        off_z = within.weighted(parts - explained) @ (parts - explained).T
        # Under any null, the errors of every equation are mixtures of these.
        basis = np.vstack([parts, explained, noise])
        carried = np.array([self._carried(each, z) for each in basis])
        squares = np.array([self._totals(z, each) for each in z])

        def draws(gap: float) -> Floats:
            powers = np.array([1, gap])
            shares = on_noise @ powers / (powers @ off_z @ powers)
            errors = np.zeros((1 + len(noise), len(basis)))
            errors[0, :2], errors[1:, 2:4] = powers, np.outer(shares, powers)
            errors[1:, 4:] = np.eye(len(noise))
            restricted = slopes - np.outer(on_z @ powers, loadings @ shares)
            sums = np.tensordot(errors, carried, 1)
            runs = 1 + self.signs.size * len(z) * len(errors) // _AT_ONCE
            given = sums, squares @ restricted, restricted, loadings, mix
            some = np.array_split(self.signs.T, runs)
            return np.concatenate([_two_stage_squares(signs, *given) for signs in some])

        return draws

    def _totals(self, columns: Floats, vector: Floats) -> Floats:
        return self.clusters.totals(columns, self.within.weighted(vector))

    def _carried(self, vector: Floats, columns: Floats) -> Floats:
        """What the effects leave of one cluster's share of a vector, times the columns in another.

        It is (one cluster, the other, columns), and diagonal unless effects cut across them.
        """
        codes, size = self.clusters.codes, self.clusters.size
        if not self.across:
            return np.eye(size)[:, :, None] * self._totals(columns, vector)
        shares = (vector * (codes == cluster) for cluster in progress(range(size), "clusters"))
        return np.array([self._totals(columns, self.across.residuals(each)) for each in shares])


def _two_stage_squares(
    signs: Floats, sums: Floats, squares: Floats, slopes: Floats, loadings: Floats, mix: Floats
) -> Floats:
    """Letters: d draws, e equations, g and h clusters, z instruments, x columns."""
    errors = np.tensordot(signs, sums, (1, 1))  # d e g z
    totals = errors.sum(axis=2)
    stages = slopes + totals[:, 1:].mT @ loadings.T  # d z x
    sides = np.stack(np.broadcast_arrays(np.vecdot(stages.mT, totals[:, :1]), mix), 2)
    changes, directions = np.linalg.solve(stages.mT @ stages, sides).transpose(2, 0, 1)
    influence = np.vecdot(stages, directions[:, None])
    moved = np.vecdot(errors, influence[:, None, None])
    scores = moved[:, 0] - np.einsum("deg,de->dg", moved[:, 1:], changes @ loadings)
    scores -= np.einsum("dgx,dx->dg", np.tensordot(influence, squares, 1), changes)
    return (changes @ mix) ** 2 / np.vecdot(scores, scores)
