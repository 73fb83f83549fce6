"""Models made of some of a fit's columns, on the same rows, weights and offset."""

from collections.abc import Iterable
from dataclasses import replace
from math import nan
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.engine.estimate import Estimate
from glmkit.engine.firth import FirthProblem
from glmkit.engine.problem import Problem
from glmkit.errors import ConvergenceWarning, NoValidMeansError, OptionError, warn
from glmkit.formula.design import Design
from glmkit.formula.terms import Terms
from glmkit.immutable import cached
from glmkit.linalg.variance import Covariance
from glmkit.models.generalised.likelihood import Regression
from glmkit.results.wald import wald_test

TermKey = frozenset[str]  # a term's variables, so that a:b is b:a


def term_keys(terms: Terms) -> dict[TermKey, str]:
    """Each term's label, in the formula's order."""
    return {frozenset(terms.labels[at] for at in t.variables): t.label for t in terms.terms}


def columns_of(design: Design, terms: Iterable[TermKey]) -> Indices:
    """The columns of these terms and of the intercept."""
    wanted, pairs = set(terms), zip(term_keys(design.terms), design.columns, strict=True)
    spans = [range(design.terms.intercept), *(term.span for key, term in pairs if key in wanted)]
    return np.concatenate([np.arange(span.start, span.stop) for span in spans])


def is_firth(regression: Regression) -> bool:
    return isinstance(regression.problem, FirthProblem)


def check_plain_likelihood(regression: Regression, what: str) -> None:
    """Refuse a fit whose tests do not come from its plain likelihood."""
    if regression.robust:
        raise OptionError(
            f"{what} works from the likelihood, so it cannot honour a robust covariance. Use the "
            "plain fit, or the Wald tests of drop1() and anova() on the largest model."
        )
    if is_firth(regression):
        raise OptionError(
            f"{what} cannot compare Firth fits, whose penalties differ from model to model. "
            "drop1() and anova() on the largest model give penalised likelihood ratio tests."
        )


class Submodel(NamedTuple):
    """How well some columns fit. Only differences of `deviance` count for Wald and Firth tests."""

    deviance: float
    rank: int


class Submodels:
    """Fits of other columns of a regression's design, each made once.

    With `wald`, or for a robust fit, the Wald statistic against the fit stands in for a deviance.
    """

    def __init__(self, regression: Regression, wald: bool = False) -> None:
        self.regression, self.wald = regression, wald or regression.robust is not None
        fitted = regression.estimate
        self.own = Submodel(0.0 if self.wald else fitted.deviance, fitted.rank)
        self._columns = np.union1d(fitted.problem.free, np.flatnonzero(fitted.aliased))
        self._refits = {self._columns.tobytes(): (self.own, fitted.coefficients)}

    @cached
    def _whole(self) -> Problem:
        """With the aliased columns free again: they may be needed once others are gone."""
        problem, data = self.regression.problem, self.regression.data
        if is_firth(self.regression):
            return problem
        return replace(problem, free=np.arange(data.layout.size)).varied(layout=data.layout)

    @cached
    def _unscaled(self) -> Covariance:
        return Covariance.of(self.regression.estimate.root)

    def fit(self, columns: Indices) -> Submodel:
        """The model of these columns, which must be in ascending order."""
        regression = self.regression
        # In a linear model the Wald statistic is the rise in the sum of squares.
        if self.wald or (regression.family.linear and np.isin(columns, self._columns).all()):
            covariance = regression.covariance if self.wald else self._unscaled
            rise, df = wald_test(regression.estimate, covariance, columns)
            return Submodel(self.own.deviance + rise, self.own.rank - df)
        try:
            return self._refitted(columns)[0]
        except NoValidMeansError:  # as can happen without an intercept
            return Submodel(nan, len(columns))

    def _estimate(self, columns: Indices) -> Estimate:
        fitted, problem = self.regression.estimate, self._whole.select(columns)
        with np.errstate(all="ignore"):
            refit = fitted.refit(problem, self._start(problem) if problem.large else None)
        if not refit.converged:
            warn("A refit did not converge, so its test is not reliable.", ConvergenceWarning)
        return refit

    def _start(self, problem: Problem) -> Floats:
        """The fit's coefficients or the last refit's, whichever has more columns in common."""

        def distance(coefficients: Floats) -> int:
            return len(np.setxor1d(np.flatnonzero(coefficients), problem.free, assume_unique=True))

        recent = [self.regression.estimate.coefficients, next(reversed(self._refits.values()))[1]]
        coef = problem.admitted(self._whole.layout.from_user(min(recent, key=distance)))
        return problem.layout.to_user(coef)

    def _refitted(self, columns: Indices) -> tuple[Submodel, Floats]:
        if (key := columns.tobytes()) not in self._refits:
            refit, fitted = self._estimate(columns), self.regression.estimate
            deviance = refit.deviance
            if is_firth(self.regression):
                deviance = fitted.deviance + refit.objective - fitted.objective
            self._refits[key] = Submodel(deviance, refit.rank), refit.coefficients
        return self._refits[key]

    def score(self, small: Indices, large: Indices) -> float:
        """Rao's statistic for the columns that `large` adds, before division by the dispersion."""
        return score_test(self._whole.select(large), self._refitted(small)[1])[0]


def score_test(problem: Problem, coefficients: Floats) -> tuple[float, float]:
    """Rao's statistic at the user's coefficients, and the deviance there."""
    with np.errstate(all="ignore"):
        point = problem.evaluate(problem.layout.from_user(coefficients))
        return float(point.gradient @ point.root().solve(point.gradient)), point.deviance
