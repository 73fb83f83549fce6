"""A family's deviance as a function of the linear predictor, which stands for the coefficients.

The gradient is then the rows' scores, and a Newton step is their projection on the model's
columns. However loosely that is solved, the predictor stays among those that the model can give.
"""

from functools import partial
from math import inf, isfinite
from typing import NamedTuple, cast

import numpy as np

from glmkit.arrays import Floats, Indices, Mask, greatest
from glmkit.engine.objective import LARGE_ROWS, Evaluation
from glmkit.engine.problem import Barrier
from glmkit.engine.scales import Scales
from glmkit.families.family import Family
from glmkit.linalg.absorption import Absorption, Projection, Within
from glmkit.linalg.elimination import reciprocal
from glmkit.linalg.root import Root
from glmkit.sources.source import Totals, extent

_LOOSE = 0.03  # the tolerance for the columns' residuals, which only steer a step
_STEP = 1e-4  # and for the effects' share of the step
# The largest and the typical change in weights that residuals, or a projection, can outlast.
_NEAR_X, _NEAR_EFFECTS = (0.5, 0.02), (0.01, 1e-4)


class Observations(NamedTuple):
    """The rows of a model with absorbed factors. Weights are positive."""

    y: Floats
    x: Floats  # (columns, rows), with no intercept
    absorption: Absorption
    weights: Floats | None = None
    offset: Floats | None = None

    def take(self, rows: Mask) -> "Observations":
        if rows.all():
            return self
        weights, offset = (None if v is None else v[rows] for v in (self.weights, self.offset))
        x = self.x.compress(rows, axis=1)
        return Observations(self.y[rows], x, self.absorption.take(rows), weights, offset)

    def edges(self, family: Family) -> Indices:
        """The way that each row's predictor can diverge while it is fitted ever better, or zero."""
        signs = np.zeros(len(self.y), dtype=np.int8)
        for edge in family.edges if family.closed else ():
            signs += (self.y == edge.mean) * np.int8(edge.sign)
        return signs


class Likelihood:
    """What `irls` asks of an objective. It keeps its last residuals, to start the next from."""

    def __init__(self, family: Family, rows: Observations) -> None:
        self.family, self.rows = family, rows
        self.barrier: Barrier | None = None
        totals = Totals.of(rows.y, rows.weights, None)
        self.scales = Scales.of(family, totals, len(rows.x), np.ones(1))
        # Means halfway to the average are nearer the fit than the responses are.
        means = (family.first_means(rows.y, rows.weights) + self.scales.mean) / 2
        eta = family.link.link(means)
        low, high = family.eta_range
        eta = np.where((low < eta) & (eta < high), eta, self.scales.eta)
        _, scores, weights = self.terms(eta, observed=False)
        self.guess = eta + scores * reciprocal(weights)  # the working response there
        self.projection = rows.absorption.weighted(weights)
        self.within = Within(self.projection, rows.x)
        self.kept = self.within.root.kept  # the columns that are not aliased
        self._x = self.within.x[self.kept] if self.within.root.singular else self.within.x
        self.converged = self.projection.converged

    def terms(self, eta: Floats, observed: bool) -> tuple[Floats, Floats, Floats]:
        """The deviance, objective and chi-square; and each row's score and working weight."""
        scores, weights = np.empty(len(eta)), np.empty(len(eta))
        absorption = self.rows.absorption
        function = partial(self._block_terms, eta, observed, scores, weights)
        return np.sum(list(absorption.each(function, absorption.blocks)), axis=0), scores, weights

    def _block_terms(
        self, etas: Floats, observed: bool, scores: Floats, weights: Floats, block: slice
    ) -> tuple[float, float, float]:
        family, y, eta = self.family, self.rows.y[block], etas[block]
        prior = np.ones(len(y)) if self.rows.weights is None else self.rows.weights[block]
        deviances, score, weight = plain = family.terms(y, eta)
        weight = np.ones(len(y)) if weight is None else weight
        pearson = inf if family.closed else prior.dot(score / weight * score)
        if observed and not family.canonical:
            weight = family.observed_weight(y, eta, plain)
        np.multiply(score, prior, out=scores[block])
        np.multiply(weight, prior, out=weights[block])
        objective = deviance = prior.dot(deviances)
        if family.clips_zeros:
            objective += prior.dot(family.clipped(y, eta))
        if observed and self.barrier:
            for gap in self.gaps(eta):
                push, stiffness = self.barrier.slopes(gap)
                scores[block] += push
                weights[block] += stiffness
                objective += self.barrier.values(gap).sum()
        return deviance, objective, pearson

    def gaps(self, eta: Floats) -> list[Floats]:
        """From each finite end of eta's range."""
        return [eta - end for end in self.family.eta_range if isfinite(end)]

    def is_valid(self, eta: Floats) -> bool:
        (low, high), (least, most) = self.family.eta_range, extent(eta)
        return low < least and most < high

    def evaluate(self, eta: Floats, curvature: bool = True) -> Evaluation:
        """The curvature is the observed one, and costs nothing until its root is asked for."""
        (deviance, objective, pearson), scores, weights = self.terms(eta, observed=True)
        if not (isfinite(objective) and self.is_valid(eta)):
            objective = inf
        root = partial(self._root, weights)
        return Evaluation(eta, deviance, objective, scores, root, pearson)

    def reweigh(self, weights: Floats, tolerance: float) -> Within:
        """The columns' residuals under other weights."""
        self.projection = self.rows.absorption.weighted(weights, like=self.projection)
        self.within = Within(self.projection, self._x, tolerance, overwrite=True)
        return self.within

    def _root(self, weights: Floats) -> Root:
        """On many rows, what was solved under nearly the same weights is used again."""
        if len(weights) < LARGE_ROWS or not _is_near(weights, self.within.projection, _NEAR_X):
            self.reweigh(weights, _LOOSE)
        elif not _is_near(weights, self.projection, _NEAR_EFFECTS):
            self.projection = self.rows.absorption.weighted(weights, like=self.projection)
        return cast(Root, _Step(self.projection, self.within, 1e-26 * self.scales.information))


def _is_near(weights: Floats, projection: Projection, bounds: tuple[float, float]) -> bool:
    """Whether the largest relative change in the weights, and the typical one, are in bounds."""
    changes = np.abs(weights / projection.weights - 1)
    return greatest(changes) < bounds[0] and changes.dot(weights) < bounds[1] * weights.sum()


class _Step(NamedTuple):
    """Stands for a `Root` in the loop, which only solves: for the effects, then the columns."""

    projection: Projection
    within: Within
    negligible: float

    def solve(self, scores: Floats) -> Floats:
        step = self.projection.newton_step(scores, _STEP, self.negligible)
        step += self.within.coefficients(scores - self.projection.weights * step) @ self.within.x
        return step
