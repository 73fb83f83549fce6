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
        scales = self.scores.root.elimination.scales
        places = np.flatnonzero(self.chosen)
        entries = scales[places], (places, np.arange(len(places)))
        return sparse.csr_array(entries, shape=(len(scales), len(places)))

    @cached
    def _whole(self) -> Floats:
        lead = self.scores.at_lead(sparse.eye_array(self.width, format="csr")) @ self._lead
        return np.vstack([self._dense, lead.T.toarray()])

    def of_rows(self, x: Matrix) -> Floats:
        """As (rows, size)."""
        return x.times(self._whole).T

    def of_sums(self, sums: ClusterSums) -> Floats:
        """As (clusters, size). It needs no square matrix for the lead columns."""
        first, last = np.split(self._dense.T, [sums.dense.shape[1]])
        lead = self.scores.at_lead(sums.coded) @ self._lead
        return np.hstack([sums.dense @ first + sums.coded @ last, lead.toarray()])

    def to_model(self, rows: Floats) -> Floats:
        """The change in the engine's coefficients that each row of whitened scores makes."""
        root = self.scores.root
        lead = np.zeros((len(rows), root.size))
        lead[:, root.lead] = rows[:, len(self._dense) :] @ self._lead.T
        return rows[:, : len(self._dense)] @ root.whitener + root.to_model(lead)

    def from_model(self, change: Floats) -> Floats:
        """The inverse of `to_model`, for one change."""
        root = self.scores.root
        change = root.basis.from_model(change) if root.basis else change
        rest, lead = change[root.kept], root.elimination
        whitened = change[root.lead] / lead.scales + lead.ties @ rest
        return np.concatenate([np.linalg.solve(root.inverse, rest), whitened[self.chosen]])

    def covariance(self, pieces: Iterable[Floats], drift: float) -> Covariance:
        """The sum of the squares of rows of whitened scores."""
        factor = pooled(pieces)
        floor = self.scores.floor((factor**2).sum(axis=0).max(initial=0), 1.0, drift)
        return Covariance(self.to_model(factor), np.zeros(self.scores.root.size), None, floor)
