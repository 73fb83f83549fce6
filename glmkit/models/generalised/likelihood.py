"""A family's likelihood at its maximum. Each figure is computed when it is first asked for."""

from collections.abc import Iterable
from dataclasses import replace
from math import inf, log, nan, pi
from typing import NamedTuple, Self

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.engine.estimate import Estimate, estimate
from glmkit.engine.firth import firth
from glmkit.engine.fitting import coefficients_of, convergence_of, log_likelihood, problem_of
from glmkit.engine.problem import Problem
from glmkit.engine.profile import profile_limits
from glmkit.engine.starts import constant_start, quasi_newton
from glmkit.errors import NoValidMeansError
from glmkit.families.family import Family
from glmkit.immutable import cached, immutable
from glmkit.linalg.root import Root
from glmkit.linalg.variance import Covariance
from glmkit.results.coefficients import Coefficients
from glmkit.results.likelihood import Convergence, Likelihood, Refits, Submodel
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Remainder


class Figures(NamedTuple):
    """Those that take a pass over the rows, as a saved fit holds them."""

    dispersion: float
    null_deviance: float
    loglik: float


@immutable
class GlmLikelihood(Likelihood):
    """Of a fit that has its rows, or of one that was loaded."""

    data: ModelData
    family: Family
    coefficients: Coefficients
    deviance: float
    convergence: Convergence
    origin: Estimate | Figures

    def __post_init__(self) -> None:
        self.known_dispersion, self.is_quadratic = self.family.dispersion, self.family.linear

    @classmethod
    def of(cls, data: ModelData, fitted: Estimate) -> Self:
        family, coefficients = fitted.problem.family, coefficients_of(data, fitted)
        return cls(data, family, coefficients, fitted.deviance, convergence_of(fitted), fitted)

    @property
    def estimate(self) -> Estimate:
        if isinstance(self.origin, Figures):
            raise self.data.source.absence()
        return self.origin

    @property
    def distribution(self) -> str:
        return self.family.r_call

    @property
    def dispersion(self) -> float:
        return self.origin.dispersion

    @property
    def df_null(self) -> int:
        return self.data.rows - self.data.design.terms.intercept

    @cached
    def null_deviance(self) -> float:
        """Of the intercept alone, if there is one, and the offset."""
        if isinstance(self.origin, Figures):
            return self.origin.null_deviance
        intercept, totals = self.data.design.terms.intercept, self.data.source.totals
        null = problem_of(self.data, self.family).select(range(intercept))
        null = replace(null, source=self.data.source.responses)
        with np.errstate(all="ignore"):
            low, high = self.family.mean_range
            has_closed_form = totals.offset_range == (0, 0) and low < totals.mean < high
            if has_closed_form or not intercept:
                return null.evaluate(constant_start(null), curvature=False).deviance
        return estimate(null).deviance

    @cached
    def loglik(self) -> float:
        if isinstance(self.origin, Figures):
            return self.origin.loglik
        return log_likelihood(self.data.source, self.family, self.deviance)

    @property
    def parameters(self) -> int:
        return self.rank + self.family.likelihood_has_dispersion

    def criterion(self, k: float) -> float:
        return super().criterion(k) + 2 * self.family.likelihood_has_dispersion

    def scaled(self, deviances: Floats) -> Floats:
        # As in R, each normal submodel has its own variance.
        if self.family.name == "gaussian":
            return self.data.rows * np.log(deviances / self.data.rows)
        return super().scaled(deviances)

    def refits(self) -> Refits:
        return _FamilyRefits(self)

    def problem_on(self, data: ModelData, columns: Iterable[int]) -> Problem:
        return problem_of(data, self.family, self.estimate.problem.tolerance).select(columns)

    def on(self, data: ModelData, columns: Iterable[int]) -> Self:
        problem = self.problem_on(data, columns)
        is_resample = data.layout is self.data.layout and data.source is not self.data.source
        return self.of(data, (is_resample and self._warm(problem)) or estimate(problem))

    def _warm(self, problem: Problem) -> Estimate | None:
        """For other rows of the same design, whose optimum and curvature are near this fit's.

        The start was learned from rows that may be held out, so it must not choose among several
        peaks, or among the limits of a separated fit.
        """
        own = self.estimate
        if self.is_quadratic or not self.family.concave or own.recession or own.on_boundary:
            return None
        with np.errstate(all="ignore"):
            refit = estimate(problem, _near_optimum(own, problem) if problem.large else own.coef)
        return refit if refit.converged and not refit.recession else None

    def repeated(self, repeats: int) -> Self:
        counted, dispersion, loglik = super().repeated(repeats), self.dispersion, self.loglik
        if self.known_dispersion is None:
            dispersion *= self.df_residual / counted.df_residual
        # In every other family, R's likelihood already takes the weights as counts.
        if self.family.name == "gaussian" and self.deviance:
            loglik = -(rows := counted.data.rows) / 2 * (log(2 * pi * self.deviance / rows) + 1)
        return replace(counted, origin=Figures(dispersion, self.null_deviance, loglik))

    def score_test(self, coefficients: Floats) -> tuple[float, float]:
        return self.estimate.problem.score_test(coefficients)

    def structure(self) -> Root:
        return self.estimate.problem.structure()

    def structure_on(self, data: ModelData, columns: Iterable[int]) -> Root:
        return self.problem_on(data, columns).structure()

    def profile(self, places: Indices, level: float) -> Floats:
        if self.is_quadratic or not self.dispersion > 0:
            return self.wald_limits(places, level)
        return profile_limits(self.estimate, self.coefficients, places, level)

    def wald_limits(self, places: Indices, level: float) -> Floats:
        """As R's `confint.default`, with normal quantiles."""
        return self.coefficients.each._replace(df=inf).intervals(level)[places]

    def whole_problem(self) -> Problem:
        """With the aliased columns free again: they may be needed once others are gone."""
        layout = self.data.layout
        return replace(self.estimate.problem, free=np.arange(layout.size)).varied(layout=layout)

    def deviance_of(self, refit: Estimate) -> float:
        """A submodel's, as the tests take it."""
        return refit.deviance


def _near_optimum(own: Estimate, problem: Problem) -> Floats:
    """By steps that take the fit's curvature for the problem's, and so skip the cross-products."""
    coef, source = own.coef, problem.source
    share = own.problem.source.totals.weight / source.totals.weight
    if not isinstance(source, Remainder):
        return quasi_newton(problem, coef, own.root, share)
    # The gradient is that of all the rows, which is nearly linear here, less that of a few.
    few = replace(problem, source=source.left_out)
    for _ in range(2):
        coef = coef - share * (coef - own.coef + own.root.solve(few.evaluate(coef, False).gradient))
    return coef


class FirthLikelihood(GlmLikelihood):
    """Penalised by Jeffreys's prior. A submodel keeps the whole model's penalty."""

    penalty = "Firth's penalty"

    def on(self, data: ModelData, columns: Iterable[int]) -> Self:
        return self.of(data, firth(self.problem_on(data, columns), None))

    def whole_problem(self) -> Problem:
        return self.estimate.problem

    def deviance_of(self, refit: Estimate) -> float:
        return self.deviance + refit.objective - self.estimate.objective


class _FamilyRefits(Refits):
    """Each starts from the nearest that is known."""

    def __init__(self, likelihood: GlmLikelihood) -> None:
        super().__init__(likelihood)
        self._likelihood, self._fitted = likelihood, likelihood.estimate
        self._whole = likelihood.whole_problem()

    @cached
    def _unscaled(self) -> Coefficients:
        return self._likelihood.coefficients.with_covariance(Covariance.of(self._fitted.root), None)

    def fit(self, columns: Indices) -> Submodel:
        # In a linear model the Wald statistic is the rise in the sum of squares.
        if self._likelihood.is_quadratic and np.isin(columns, self._columns).all():
            rise, df = self._unscaled.wald_test(columns)
            return Submodel(self._own.deviance + rise, self._own.rank - df)
        try:
            return super().fit(columns)
        except NoValidMeansError:  # as can happen without an intercept
            return Submodel(nan, len(columns))

    def _score(self, columns: Indices, coefficients: Floats) -> float:
        return self._whole.select(columns).score_test(coefficients)[0]

    def _refit(self, columns: Indices) -> tuple[Submodel, Floats, bool]:
        problem = self._whole.select(columns)
        with np.errstate(all="ignore"):
            refit = self._fitted.refit(problem, self._start(problem) if problem.large else None)
        model = Submodel(self._likelihood.deviance_of(refit), refit.rank)
        return model, refit.coefficients, refit.converged

    def _start(self, problem: Problem) -> Floats:
        """The fit's coefficients or the last refit's, whichever has more columns in common."""

        def distance(coefficients: Floats) -> int:
            return len(np.setxor1d(np.flatnonzero(coefficients), problem.free, assume_unique=True))

        recent = [self._fitted.coefficients, next(reversed(self._known.values()))[1]]
        coef = problem.admitted(self._whole.layout.from_user(min(recent, key=distance)))
        return problem.layout.to_user(coef)
