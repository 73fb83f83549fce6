"""A penalised fit as a normal distribution of the coefficients."""

from dataclasses import replace
from math import nan

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.concerns import warn_of_fractions
from glmkit.engine.estimate import Estimate, estimate
from glmkit.engine.evidence import choose_strengths
from glmkit.engine.fitting import coefficients_of, convergence_of, problem_of
from glmkit.engine.optimise import optimise
from glmkit.engine.penalty import Penalty
from glmkit.engine.problem import Problem, RowLikelihood
from glmkit.engine.reml import Limit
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
    def of(fitted: Estimate, penalty: float, dispersion: float) -> "Posterior":
        """With the curvature of `fitted`, which `mode` gave."""
        problem = fitted.problem
        return Posterior(
            problem.family,
            fitted.coef,
            Covariance.of(fitted.root, dispersion),
            penalty,
            dispersion,
            problem.intercept and (problem.penalty is None or not problem.penalty[0]),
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


def prepared(data: ModelData, family: Family, penalty: Penalty) -> Problem:
    """The unpenalised problem."""
    problem, (least, most) = problem_of(data, family), data.source.totals.y_range
    is_free = problem.intercept and not penalty.held[0]
    if is_free and any(least == most == edge.mean for edge in family.edges):
        raise DataError(
            f"Every value of {data.response_label} is {least:g}, so a free intercept "
            "is infinite. penalize_intercept=True keeps it finite."
        )
    return problem


def mode(data: ModelData, problem: Problem, penalties: Floats, start: Floats | None) -> Estimate:
    """The penalised optimum, which must be finite and unique."""
    if not penalties.any():
        return _finite(data, problem, "With penalty=0", "Give a positive penalty.")
    problem = problem.penalised(penalties)
    if not penalties[problem.intercept :].all():
        return _finite(data, problem, "With no penalty on them", "Take them out of free=.", start)
    # A penalty rules out aliasing and separation, which `estimate` would look for.
    with np.errstate(all="ignore"):
        last = optimise(problem, start)
    if last.root.singular or not last.root.inflation < _MOST_INFLATION:
        raise DataError(
            f"The columns are collinear, and a penalty of {penalties.max():.3g} is lost in their "
            "rounding. Shrink the coefficients more, or bring the columns to a size nearer one."
        )
    return Estimate.of(problem, last)


def _finite(
    data: ModelData, problem: Problem, cause: str, remedy: str, start: Floats | None = None
) -> Estimate:
    fitted = estimate(problem, start)
    if fitted.aliasing or fitted.recession:
        found = coefficients_of(data, fitted)
        columns = np.flatnonzero(found.aliased | found.infinite)
        raise DataError(
            f"{cause} the coefficients of {listing(data.design.names[c] for c in columns)} "
            f"are {'infinite' if fitted.recession else 'aliased'}. {remedy}"
        )
    return fitted


def effective_df(fitted: Estimate) -> float:
    """The trace of the hat matrix: each coefficient counts by the data's share in its precision."""
    penalties, root = fitted.problem.penalty, fitted.root
    if penalties is None:
        return float(fitted.rank)
    return max(fitted.rank - float(penalties @ root.variances), 0.0)


def ridge_posterior(
    data: ModelData, family: Family, penalty: Penalty, strength: float | None
) -> Posterior:
    """Minimise the deviance plus the penalty, at a strength that is given or to be chosen."""
    problem = prepared(data, family, penalty)
    start, limit, is_settled, chosen = None, None, True, ("penalty",) * (strength is None)
    if strength is None:
        choice = choose_strengths(problem, penalty, working=True)
        strength, start, limit = float(choice.strengths[0]), choice.coef, choice.limit
        is_settled = choice.converged
    fitted = mode(data, problem, penalty.at(strength), start)
    fitted = replace(fitted, converged=fitted.converged and is_settled)
    warn_of_fractions(data, family)
    dispersion = family.dispersion
    if dispersion is None:
        df = data.rows - effective_df(fitted)
        dispersion = fitted.pearson / df if df > 1e-8 else nan
    return replace(Posterior.of(fitted, strength, dispersion), chosen=chosen, limit=limit)
