"""Coordinates in which the information is the identity, so that a meat is its own sandwich."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Mask
from glmkit.immutable import cached, immutable
from glmkit.linalg.cluster_sums import ClusterSums, pooled
from glmkit.linalg.matrix import Matrix
from glmkit.linalg.variance import Covariance
from glmkit.results.scores import Scores


@immutable
class Whitening:
    """The rows of the root's whitener, then the `chosen` lead columns, scaled to length one."""

    scores: Scores
    width: int  # of the matrices that the scores' `rows` give
    chosen: Mask

    @property
    def size(self) -> int:
        return len(self._dense) + int(self.chosen.sum())

    @cached
    def _dense(self) -> Floats:
        return self.scores.whitener(self.width)

    @cached
    def _lead(self) -> sparse.csr_array:
        """As (all the lead columns, the chosen ones)."""
        scales = self.scores.root.diagonal**-0.5
        places = np.flatnonzero(self.chosen)
        entries = scales[places], (places, np.arange(len(places)))
        return sparse.csr_array(entries, shape=(len(scales), len(places)))

    @cached
    def _whole(self) -> Floats:
        lead = np.zeros((self._lead.shape[1], self.width))
        lead[:, self.scores.lead_among(self.width)] = self._lead.T.toarray()
        return np.vstack([self._dense, lead])

    def of_rows(self, x: Matrix) -> Floats:
        """As (rows, size)."""
        return x.times(self._whole).T

    def of_sums(self, sums: ClusterSums) -> Floats:
        """As (clusters, size). It needs no square matrix for the lead columns."""
        first, last = np.split(self._dense.T, [sums.dense.shape[1]])
        lead = sums.coded[:, self.scores.lead_among(len(last))] @ self._lead
        return np.hstack([sums.dense @ first + sums.coded @ last, lead.toarray()])

    def to_model(self, rows: Floats) -> Floats:
        """The change in the engine's coefficients that each row of whitened scores makes."""
        root = self.scores.root
        changes = rows[:, : len(self._dense)] @ root.whitener
        changes[:, root.lead] += rows[:, len(self._dense) :] @ self._lead.T
        return changes

    def from_model(self, change: Floats) -> Floats:
        """The inverse of `to_model`, for one change."""
        root = self.scores.root
        first = np.linalg.solve(root.inverse, change[root.kept])
        rest = (change - first @ root.whitener)[root.lead] * np.sqrt(root.diagonal)
        return np.concatenate([first, rest[self.chosen]])

    def covariance(self, pieces: Iterable[Floats], drift: float) -> Covariance:
        """The sum of the squares of rows of whitened scores."""
        factor = pooled(pieces)
        floor = self.scores.floor((factor**2).sum(axis=0).max(initial=0), 1.0, drift)
        return Covariance(self.to_model(factor), np.zeros(self.scores.root.size), None, floor)
