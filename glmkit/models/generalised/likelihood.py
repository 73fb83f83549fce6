"""A fitted lm or glm as plain numbers, each computed when it is first asked for."""

from dataclasses import KW_ONLY, field
from functools import partial
from math import inf, log, nan
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from glmkit.arrays import Floats
from glmkit.engine.estimate import Estimate, estimate
from glmkit.engine.problem import Problem, RowLikelihood
from glmkit.engine.starts import constant_start
from glmkit.families.family import Family
from glmkit.families.residuals import residuals, working_residuals
from glmkit.immutable import cached, immutable
from glmkit.linalg.quadratic import inverse_products
from glmkit.linalg.variance import Covariance
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block, Source

NO_VARIANCE = (
    "the robust variance is negative, or only rounding error, as it is where rows are fitted "
    "exactly or their scores cancel within every cluster"
)


@immutable
class Robust:
    """A covariance that stands in for the model's own."""

    covariance: Covariance
    label: str  # such as "HC3" or "clustered by firm"
    caveats: tuple[str, ...] = ()  # given as warnings, and in the summary
    df: int | None = None  # of its t and F tests, where that is not the model's own

    @property
    def description(self) -> str:
        """The label, with the degrees of freedom that clusters leave."""
        if self.df is None:
            return self.label
        return f"{self.label}; t and F have {self.df:,} degree{'s' * (self.df > 1)} of freedom"


class ResidualDigest(NamedTuple):
    """An lm's residuals as its summary shows them."""

    values: Floats | pd.Series  # five quantiles or, if they are few, each with its label
    weighted: bool  # whether their weights differ


@immutable
class Regression:
    """The training data and the estimate. Vectors have the whole model's length."""

    data: ModelData
    estimate: Estimate
    is_lm: bool = False
    robust: Robust | None = None
    theta_error: float | None = None  # set if a negative binomial's theta was estimated

    @property
    def problem(self) -> Problem:
        return self.estimate.problem

    @property
    def family(self) -> Family:
        return self.estimate.problem.family

    @property
    def df_residual(self) -> int:
        return self.data.rows - self.estimate.rank

    @property
    def df_null(self) -> int:
        return self.data.rows - self.problem.intercept

    @cached
    def dispersion(self) -> float:
        """The family's own, or else Pearson's chi-square over its degrees of freedom."""
        if (known := self.family.dispersion) is not None:
            return known
        return self.pearson / df if (df := self.df_residual) else nan

    @cached
    def pearson(self) -> float:
        """As in R, the final working residuals under the weights of the last solve."""
        if self.family.linear:
            return self.estimate.deviance
        coefs = np.array([self.estimate.coef, self.estimate.weights_at])
        function = partial(_pearson, self.problem.rowwise, self.problem.layout.expand(coefs))
        with np.errstate(all="ignore"):
            return self.problem.source.reduce(function)

    @cached
    def covariance(self) -> Covariance:
        """The one covariance behind every standard error, test and interval."""
        if self.robust:
            return self.robust.covariance
        return Covariance.of(self.estimate.root, self.dispersion)

    @property
    def test_df(self) -> float:
        """The degrees of freedom of Wald statistics; infinite where they are normal."""
        return self.cluster_df or (self.df_residual if self.family.dispersion is None else inf)

    @property
    def cluster_df(self) -> int | None:
        """One less than the number of clusters, in the way that has fewest."""
        return self.robust.df if self.robust else None

    @cached
    def coefficients(self) -> Floats:
        """The user's, NaN where aliased."""
        coefficients = self.estimate.coefficients
        if self.estimate.aliasing:
            coefficients[self.estimate.aliased] = nan
        return coefficients

    @cached
    def std_errors(self) -> Floats:
        """NaN where aliased, and infinite where the coefficient is."""
        variances = self.covariance.variances(self.estimate.problem.layout)
        if self.covariance.signs is not None:
            variances[variances < 0] = nan
        errors = np.sqrt(variances)
        if self.estimate.aliasing or self.estimate.recession:
            errors[self.estimate.infinite], errors[self.estimate.aliased] = inf, nan
        return errors

    def vcov(self) -> Floats:
        """NaN in the row and column of a coefficient that is aliased or infinite."""
        matrix = self.covariance.matrix(self.problem.layout)
        undefined = self.estimate.aliased | self.estimate.infinite
        matrix[undefined], matrix[:, undefined] = nan, nan
        np.fill_diagonal(matrix, self.std_errors**2)
        return matrix

    def wald(
        self, estimates: Floats, errors: Floats, df: float | None = None
    ) -> tuple[Floats, Floats]:
        """Statistics and their two-sided p-values, NaN where the error is infinite."""
        with np.errstate(all="ignore"):
            statistics = np.where(np.isinf(errors), nan, estimates / errors)
        tail = -np.abs(statistics)
        df = self.test_df if df is None else df
        return statistics, 2 * (special.ndtr(tail) if df == inf else special.stdtr(df, tail))

    def quantile(self, level: float, df: float | None = None) -> float:
        """How many standard errors a Wald interval reaches to each side."""
        df, upper = self.test_df if df is None else df, (1 + level) / 2
        return float(special.ndtri(upper) if df == inf else special.stdtrit(df, upper))

    @cached
    def null_deviance(self) -> float:
        """Of the intercept alone, if there is one, and the offset."""
        whole = self.problem
        null = Problem.of(whole.source, self.data.layout, whole.family, whole.intercept)
        null = null.select([0] if whole.intercept else [])
        with np.errstate(all="ignore"):
            (low, high), totals = whole.family.mean_range, whole.source.totals
            has_closed_form = totals.offset_range == (0, 0) and low < totals.mean < high
            if has_closed_form or not whole.intercept:
                return null.evaluate(constant_start(null), curvature=False).deviance
        return estimate(null).deviance

    @cached
    def loglik(self) -> float:
        return log_likelihood(self.problem.source, self.family, self.estimate.deviance)

    @cached
    def residual_digest(self) -> ResidualDigest | None:
        """None if the rows were read in batches."""
        source, rowwise = self.data.source, self.problem.rowwise
        if not source.in_memory:
            return None
        weighted = self.data.recipe.weights is not None
        weighted = weighted and bool(np.ptp(source.gather(lambda block: block.weights)))
        stored = rowwise.layout.expand(self.estimate.coef)
        with np.errstate(all="ignore"):
            values = source.gather(partial(residuals, rowwise, stored, "pearson"))
        if not 0 < self.df_residual <= 5:
            return ResidualDigest(np.quantile(values, [0, 0.25, 0.5, 0.75, 1]), weighted)
        index = self.data.index
        is_unlabelled = pd.api.types.is_integer_dtype(index)
        return ResidualDigest(pd.Series(values, index + 1 if is_unlabelled else index), weighted)

    @property
    def parameters(self) -> int:
        """How many the AIC counts."""
        has_theta = self.theta_error is not None
        return self.estimate.rank + self.family.likelihood_has_dispersion + has_theta

    @property
    def aic(self) -> float:
        return 2 * self.parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        return log(self.data.rows) * self.parameters - 2 * self.loglik

    @property
    def r_squared(self) -> float:
        if self.estimate.rank == self.problem.intercept:
            return 0.0
        return 1 - self.estimate.deviance / self.null_deviance if self.null_deviance else nan

    @property
    def adj_r_squared(self) -> float:
        return 1 - (1 - self.r_squared) * self.df_null / (self.df_residual or nan)

    @property
    def f_test(self) -> tuple[float, int, int, float] | None:
        """The test of all terms at once: F, its two degrees of freedom, and its p-value.

        With a robust covariance it is a Wald test.
        """
        df = self.df_null - self.df_residual
        if not df:
            return None
        with np.errstate(all="ignore"):
            if self.robust:
                slopes = self.problem.free[self.problem.intercept :]
                tested = self.estimate.coef[slopes, None]
                statistic = inverse_products(self.covariance, slopes, tested).item() / df
            else:
                explained = np.float64(max(self.null_deviance - self.estimate.deviance, 0))
                statistic = float(explained / df / self.dispersion)
        df_error = self.cluster_df or self.df_residual
        return statistic, df, df_error, float(special.fdtrc(df, df_error, statistic))


@immutable
class SavedRegression(Regression):
    """It is given the results that it has no rows to compute."""

    _: KW_ONLY
    covariance: Covariance = field()
    dispersion: float = field()
    null_deviance: float = field()
    loglik: float = field()
    residual_digest: ResidualDigest | None = field()


def _pearson(rowwise: RowLikelihood, stored: Floats, block: Block) -> float:
    eta, earlier = rowwise.eta(stored, block)
    weights = rowwise.terms(block, earlier).weight
    assert weights is not None
    terms = weights * working_residuals(rowwise.family, block.y, eta) ** 2
    return float(terms[weights > 0].sum())


def _saturated(family: Family, dispersion: float, block: Block) -> float:
    weights = np.ones(len(block.y)) if block.weights is None else block.weights
    trials = weights if block.trials is None else block.trials
    return float(family.saturated_loglik(block.y, weights, trials, dispersion).sum())


def log_likelihood(source: Source, family: Family, deviance: float) -> float:
    """R's log-likelihood of a fit with this deviance; NaN for a quasi family."""
    if family.log_density is None:
        return nan
    dispersion = family.likelihood_dispersion(deviance, source.totals.rows, source.totals.weight)
    if dispersion <= 0:
        return inf
    with np.errstate(all="ignore"):
        return source.reduce(partial(_saturated, family, dispersion)) - deviance / (2 * dispersion)
