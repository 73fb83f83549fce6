"""A penalised fit as a normal distribution of the coefficients."""

from dataclasses import replace
from math import nan

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.concerns import warn_of_fractions
from glmkit.engine.estimate import Estimate, estimate
from glmkit.engine.evidence import Limit, evidence_peaks, penalty_shape
from glmkit.engine.fitting import coefficients_of, convergence_of, problem_of
from glmkit.engine.optimise import optimise
from glmkit.engine.problem import Problem, RowLikelihood
from glmkit.errors import DataError, listing
from glmkit.families.family import Family
from glmkit.immutable import immutable
from glmkit.linalg.layout import Layout
from glmkit.linalg.variance import Covariance
from glmkit.results.coefficients import Coefficients
from glmkit.results.likelihood import Convergence
from glmkit.sources.model_data import ModelData

_MOST_INFLATION = 1e22  # of a variance: where glm calls a column aliased


@immutable
class Posterior:
    """All that a ridge or Bayesian fit has learned."""

    family: Family
    coef: Floats  # the mode, as the engine's coefficients
    covariance: Covariance
    penalty: float  # the prior's precision times the dispersion
    dispersion: float
    free_intercept: bool  # whether there is an intercept with a flat prior
    deviance: float
    effective_df: float
    convergence: Convergence
    last_solve: Estimate | None = None  # a loaded fit has none
    chosen: tuple[str, ...] = ()  # the options that were chosen from the data
    limit: Limit | None = None
    # Only for Bayesian fits:
    loglik: float = nan  # at the mode
    log_evidence: float = nan
    observations: int = 0  # a digest of the rows and their responses

    @staticmethod
    def of(
        fitted: Estimate, penalty: float, dispersion: float, free_intercept: bool
    ) -> "Posterior":
        """With the curvature of `fitted`, which `mode` gave."""
        return Posterior(
            fitted.problem.family,
            fitted.coef,
            Covariance.of(fitted.root, dispersion),
            penalty,
            dispersion,
            free_intercept,
            fitted.deviance,
            effective_df(fitted),
            convergence_of(fitted),
            fitted,
        )

    @property
    def precision(self) -> float:
        """Of the prior."""
        return self.penalty / self.dispersion

    def rowwise(self, layout: Layout) -> RowLikelihood:
        """What `coef` and `covariance` are read with, given the data's layout."""
        return RowLikelihood(layout if self.free_intercept else layout.uncentred(), self.family)

    def coefficients(self, data: ModelData) -> Coefficients:
        estimates = self.rowwise(data.layout).layout, self.coef, np.arange(len(self.coef))
        return Coefficients(data.design, *estimates, self.covariance.itself, is_posterior=True)

    def draws(self, layout: Layout, count: int, random: np.random.Generator) -> Floats:
        """Rows of the user's coefficients."""
        return self.rowwise(layout).layout.to_user(self.coef + self.covariance.draws(count, random))


def prepared(data: ModelData, family: Family, penalize_intercept: bool) -> tuple[Problem, Floats]:
    """The unpenalised problem, and the shape of its penalty."""
    problem = problem_of(data, family)
    shape, (least, most) = penalty_shape(problem, penalize_intercept), data.source.totals.y_range
    if not shape.all() and any(least == most == edge.mean for edge in family.edges):
        raise DataError(
            f"Every value of {data.response_label} is {least:g}, so a free intercept "
            "is infinite. penalize_intercept=True keeps it finite."
        )
    return problem, shape


def mode(data: ModelData, problem: Problem, penalties: Floats, start: Floats | None) -> Estimate:
    """The penalised optimum, which must be finite and unique."""
    if not penalties.any():
        return _unpenalised(data, problem)
    problem = problem.penalised(penalties)
    # A penalty rules out aliasing and separation, which `estimate` would look for.
    with np.errstate(all="ignore"):
        last = optimise(problem, start)
    if last.root.singular or not last.root.inflation < _MOST_INFLATION:
        raise DataError(
            f"The columns are collinear, and a penalty of {penalties.max():.3g} is lost in their "
            "rounding. Shrink the coefficients more, or bring the columns to a size nearer one."
        )
    fitted = Estimate.of(problem, last)
    if problem.large and not problem.family.linear:
        # The last step was taken without a pass, and only the objective was carried along it.
        paid = float(penalties @ fitted.coef**2)
        fitted = replace(fitted, deviance=max(fitted.objective - paid, 0.0))
    return fitted


def _unpenalised(data: ModelData, problem: Problem) -> Estimate:
    fitted = estimate(problem)
    if fitted.aliasing or fitted.recession:
        found = coefficients_of(data, fitted)
        columns = np.flatnonzero(found.aliased | found.infinite)
        raise DataError(
            f"With penalty=0 the coefficients of {listing(data.design.names[c] for c in columns)} "
            f"are {'infinite' if fitted.recession else 'aliased'}. Give a positive penalty."
        )
    return fitted


def effective_df(fitted: Estimate) -> float:
    """The trace of the hat matrix: each coefficient counts by the data's share in its precision."""
    penalties, root = fitted.problem.penalty, fitted.root
    if penalties is None:
        return float(fitted.rank)
    return max(fitted.rank - float(penalties @ root.variances), 0.0)


def ridge_posterior(
    data: ModelData, family: Family, penalty: float | None, penalize_intercept: bool
) -> Posterior:
    """Minimise deviance + penalty * |w|^2."""
    problem, shape = prepared(data, family, penalize_intercept and penalty != 0)
    start, limit, chosen = None, None, ("penalty",) * (penalty is None)
    if penalty is None:
        penalty, _, start, limit, _ = evidence_peaks(problem, shape)[0]
    fitted = mode(data, problem, penalty * shape, start)
    warn_of_fractions(data, family)
    dispersion = family.dispersion
    if dispersion is None:
        df = data.rows - effective_df(fitted)
        dispersion = fitted.pearson / df if df > 1e-8 else nan
    posterior = Posterior.of(fitted, penalty, dispersion, not shape.all())
    return replace(posterior, chosen=chosen, limit=limit)
