"""A fit with absorbed effects, as the toolbox's tests and tables see it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import inf, nan
from typing import NamedTuple, Self

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.fitting import constant_deviance, log_likelihood, problem_of
from glmkit.engine.tweedie_responses import Responses
from glmkit.errors import UnsupportedError
from glmkit.families.distributions import GAUSSIAN
from glmkit.families.family import Family
from glmkit.families.tweedie_family import Tweedie
from glmkit.formula.panel_terms import PanelTerms
from glmkit.immutable import cached, immutable
from glmkit.linalg.absorption import Absorbed
from glmkit.linalg.absorption.nullity import Rank
from glmkit.linalg.root import Root
from glmkit.linalg.variance import Covariance
from glmkit.models.panels.effects import Effects, solved_effects
from glmkit.models.panels.groups import Groups
from glmkit.models.panels.regression import Regression, squares
from glmkit.models.panels.rows import Omissions, Panel, vector_of
from glmkit.results.coefficients import Coefficients
from glmkit.results.likelihood import Convergence, Likelihood, Refits
from glmkit.sources.model_data import ModelData

ONLY_WALD = (
    "Its tests are Wald tests, which honour its covariance. Fit the largest model, then use "
    "drop1() or anova()."
)


class Figures(NamedTuple):
    """Those that take a pass over the rows or a search, and that a saved fit holds."""

    effects_rank: int
    is_rank_exact: bool
    pearson: float
    loglik: float
    null_deviance: float  # of a constant, and any offset
    within_deviance: float  # of the effects alone, in least squares
    correlation: float  # of the response with the fitted means


class Solution(NamedTuple):
    """What only a fit that has its rows holds."""

    panel: Panel
    within: Regression
    eta: Floats


class Saved(NamedTuple):
    coefficients: Coefficients
    figures: Figures
    effects: Effects


@immutable
class PanelEstimate(Likelihood):
    """Whatever a clustered fit can do without is found on first use."""

    data: ModelData  # with the user's offset, and not the effects
    family: Family
    deviance: float
    convergence: Convergence
    groupings: list[Groups]
    omissions: Omissions
    origin: Solution | Saved
    exact_df: bool = False  # whether the effects count by their rank, and not as fixest counts

    def __post_init__(self) -> None:
        self.known_dispersion = self.family.dispersion

    @staticmethod
    def of(
        family: Family, solution: Solution, deviance: float, ending: Convergence
    ) -> "PanelEstimate":
        panel = solution.panel
        parts = panel.groupings, panel.omissions, solution
        return PanelEstimate(panel.data, family, deviance, ending, *parts)

    @property
    def solution(self) -> Solution:
        if isinstance(self.origin, Saved):
            raise self.data.source.absence()
        return self.origin

    @property
    def terms(self) -> PanelTerms:
        terms = self.data.recipe.terms
        assert isinstance(terms, PanelTerms)
        return terms

    @cached
    def slopes(self) -> Coefficients:
        """With no covariance of their own."""
        if isinstance(self.origin, Saved):
            return self.origin.coefficients
        fitted, data = self.origin.within.fitted, self.data
        free, aliasing = fitted.problem.free, fitted.aliasing
        return Coefficients(data.design, data.layout, fitted.coef, free, None, inf, aliasing)

    @cached
    def coefficients(self) -> Coefficients:
        if isinstance(self.origin, Saved):
            return self.origin.coefficients
        covariance, df = Covariance.of(self.origin.within.root, self.scale), self.df_residual
        tested = replace(self.slopes, df=df if self.known_dispersion is None else inf)
        return tested.with_covariance(covariance, None)

    @property
    def scale(self) -> float:
        """Of the plain covariance. fixest allows for the degrees of freedom, as glm does not."""
        if self.family.linear or self.exact_df:
            return self.dispersion
        return self.dispersion * (self.data.rows - 1) / (self.df_residual or nan)

    @cached
    def effects(self) -> Effects:
        if isinstance(self.origin, Saved):
            return self.origin.effects
        return solved_effects(self.origin.panel, self.origin.eta, self.slopes)

    @cached
    def figures(self) -> Figures:
        if isinstance(self.origin, Saved):
            return self.origin.figures
        _, within, eta = self.origin
        with np.errstate(all="ignore"):
            correlation = np.corrcoef(vector_of(self.data, "y"), self.family.link.inverse(eta))
        has_within = bool(self.groupings) and self.family.linear
        return Figures(
            self.effects_rank,
            self._counted.is_exact,
            self.pearson,
            nan if self.terms.endogenous else _loglik(self.data, self.family, self.deviance),
            constant_deviance(self.data.source, self.family, self.terms.has_constant),
            float(squares(within.y, within.weights)) if has_within else nan,
            float(correlation[0, 1]),
        )

    @property
    def effects_rank(self) -> int:
        if isinstance(self.origin, Saved):
            return self.origin.figures.effects_rank
        return self._counted.value

    @cached
    def _counted(self) -> Rank:
        """fixest's count is never too low. The rank stands in if it would leave nothing over."""
        if not (absorption := self.solution.panel.absorption):
            return Rank(0, True)
        count = counted_effects(absorption.factors)
        is_needed = self.exact_df or count + self.rank >= self.data.rows
        return absorption.rank if is_needed else Rank(count, True)

    @cached
    def pearson(self) -> float:
        if isinstance(self.origin, Saved):
            return self.origin.figures.pearson
        return self.deviance if self.family.linear else self.origin.within.deviance

    @property
    def dispersion(self) -> float:
        return self.known_dispersion or self.pearson / (self.df_residual or nan)

    @property
    def rank(self) -> int:
        return len(self.slopes.free)

    @property
    def observations(self) -> int:
        """Where the effects' rank is only a bound, it may exceed the rows."""
        return max(self.data.rows - self.effects_rank, self.rank)

    @property
    def parameters(self) -> int:
        return self.rank + self.effects_rank + self.family.likelihood_has_dispersion

    @property
    def distribution(self) -> str:
        return self.family.r_call

    @property
    def loglik(self) -> float:
        return self.figures.loglik

    def structure(self) -> Root:
        return problem_of(self.data, GAUSSIAN).structure()

    def on(self, data: ModelData, columns: Iterable[int]) -> Self:
        raise UnsupportedError(
            "A type 3 table needs sum-to-zero contrasts for the factors in interactions, and this "
            'fit cannot recode them. Give each "contr.sum" in contrasts=, or use type=2.'
        )

    def refits(self) -> Refits:
        raise UnsupportedError(ONLY_WALD)

    def score_test(self, coefficients: Floats) -> tuple[float, float]:
        raise UnsupportedError(ONLY_WALD)


def counted_effects(factors: Sequence[Absorbed], nested: Sequence[Absorbed] = ()) -> int:
    """As fixest counts them: one constant, each further level that is not nested, and slopes."""
    levels = sum(f.count - 1 for f in factors if f.intercept) - sum(f.count - 1 for f in nested)
    slopes = sum(factor.count * len(factor.slopes) for factor in factors)
    return any(factor.intercept for factor in factors) + levels + slopes


def _loglik(data: ModelData, family: Family, deviance: float) -> float:
    if isinstance(family, Tweedie) and family.parameter and family.log_density:
        return Responses.of(data.source, family.parameter).peak(deviance)[0]
    return log_likelihood(data.source, family, deviance)
