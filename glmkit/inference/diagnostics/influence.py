"""How much each row sways the fit, by R's definitions."""

from math import nan

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.problem import RowLikelihood
from glmkit.families.residuals import residuals, working_residuals
from glmkit.immutable import immutable
from glmkit.linalg.variance import RowVariance
from glmkit.models.generalised.likelihood import Regression
from glmkit.sources.source import Block

COLUMNS = ["hat", "cooks_distance", "rstandard", "rstudent", "dffits"]


@immutable
class LastSolve:
    """The weighted least squares problem that gave the estimate and its covariance."""

    rowwise: RowLikelihood
    stored: Floats
    weights_at: Floats
    variance: RowVariance
    rounding: float  # a leverage this near to one is one

    @staticmethod
    def of(regression: Regression) -> "LastSolve":
        estimate, rowwise = regression.estimate, regression.problem.rowwise
        stored, weights_at = rowwise.layout.expand(np.array([estimate.coef, estimate.weights_at]))
        variance = RowVariance.of(estimate.root, rowwise.layout)
        rounding = 1e-14 * float(np.clip(estimate.root.inflation, 1e3, 1e8))
        return LastSolve(rowwise, stored, weights_at, variance, rounding)

    def weights(self, block: Block) -> Floats:
        weights = (
            block.weights
            if self.rowwise.family.linear
            else self.rowwise.weights(self.weights_at, block)
        )
        return np.ones(len(block.y)) if weights is None else weights

    def scores(self, block: Block, weights: Floats) -> Floats:
        """Each row's share of the gradient is its score times its row of X."""
        eta = self.rowwise.eta(self.stored, block)
        return weights * working_residuals(self.rowwise.family, block.y, eta)

    def leverages(self, block: Block, weights: Floats) -> Floats:
        hat = weights * self.variance(self.rowwise.layout.view(block.x))
        hat[hat > 1 - self.rounding] = 1
        return hat

    def residuals(self, kind: str, block: Block) -> Floats:
        return residuals(self.rowwise, self.stored, kind, block)


@immutable
class Influence:
    """Turns a block into the rows of COLUMNS, which are NaN where the leverage is one."""

    solve: LastSolve
    dispersion: float
    deviance: float
    rank: int
    df_residual: int

    @staticmethod
    def of(regression: Regression) -> "Influence":
        estimate, solve = regression.estimate, LastSolve.of(regression)
        return Influence(
            solve, regression.dispersion, estimate.deviance, estimate.rank, regression.df_residual
        )

    def __call__(self, block: Block) -> Floats:
        solve, family = self.solve, self.solve.rowwise.family
        hat = solve.leverages(block, solve.weights(block))
        rest = np.where(hat < 1, 1 - hat, nan)
        deviance = solve.residuals("deviance", block)
        pearson = deviance if family.linear else solve.residuals("pearson", block)
        others = np.maximum(self.deviance - deviance**2 / rest, 0)
        sigma = np.sqrt(others / (self.df_residual - 1 or nan))  # with the row left out
        studentized = np.copysign(np.sqrt(deviance**2 + hat * pearson**2 / rest), deviance)
        return np.array(
            [
                hat,
                (pearson / rest) ** 2 * hat / (self.dispersion * self.rank),
                deviance / np.sqrt(self.dispersion * rest),
                studentized if family.name in ("binomial", "poisson") else studentized / sigma,
                deviance * np.sqrt(hat) / (sigma * rest),
            ]
        )
