"""Least squares on what the absorbed effects leave of the columns.

By the theorem of Frisch, Waugh and Lovell, it has the slopes and residuals of the fit with dummies.
"""

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.estimate import Estimate, estimate
from glmkit.engine.problem import LM_TOLERANCE, dense_problem
from glmkit.families.distributions import GAUSSIAN
from glmkit.immutable import immutable
from glmkit.linalg.absorption import Projection, Within
from glmkit.linalg.absorption.factors import ROUNDING
from glmkit.linalg.matrix import Matrix
from glmkit.linalg.root import Root
from glmkit.sources.source import Block


def squares(values: Floats, weights: Floats | None) -> Floats:
    """The weighted sums of squares along the last axis."""
    if weights is None:
        return np.vecdot(values, values)
    return np.einsum("...i,...i,i->...", values, values, weights)


def project(projection: Projection | None, columns: Floats, with_response: bool = False) -> Floats:
    """Overwrite (columns, rows) with what the effects leave. One that they absorb becomes zero.

    A response, which is last, cannot be aliased, so it keeps whatever is more than rounding error.
    """
    if projection:
        size = np.sqrt(squares(columns[-1], projection.weights)) if with_response else None
        floors = Within(projection, columns, overwrite=True).floors
        if size is not None:
            floors[-1] = ROUNDING * size
        columns[squares(columns, projection.weights) <= floors**2] = 0
    return columns


def least_squares(x: Floats, y: Floats, weights: Floats | None) -> Estimate:
    """On dense (columns, rows), with `lm`'s accuracy and its rule for aliased columns."""
    return estimate(dense_problem(GAUSSIAN, Block(Matrix(x), y, weights), False, LM_TOLERANCE))


@immutable
class Regression:
    """The last weighted solve of a fit."""

    x: Floats  # (columns, rows); under instruments, as the first stage fits them
    y: Floats
    weights: Floats | None
    residuals: Floats
    fitted: Estimate

    @staticmethod
    def of(
        x: Floats,
        y: Floats,
        weights: Floats | None,
        instrumented: Floats | None = None,
    ) -> "Regression":
        """With `instrumented` columns, the coefficients come from those, and residuals from x."""
        used = x if instrumented is None else instrumented
        fitted = least_squares(used, y, weights)
        residuals = fitted.coef @ x
        return Regression(used, y, weights, np.subtract(y, residuals, out=residuals), fitted)

    @property
    def root(self) -> Root:
        return self.fitted.root

    @property
    def deviance(self) -> float:
        return float(squares(self.residuals, self.weights))

    @property
    def scores(self) -> Floats:
        """What multiplies each row of x in the gradient."""
        return self.weighted(self.residuals)

    def weighted(self, values: Floats) -> Floats:
        return values if self.weights is None else values * self.weights
