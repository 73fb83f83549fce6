"""A mixed model at its optimum, as the toolbox sees it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import inf
from typing import NamedTuple, Self

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.engine.estimate import Estimate
from glmkit.engine.refits import FreshRefits
from glmkit.errors import Concerns, OptionError, collected_warnings
from glmkit.families.family import Family
from glmkit.families.links import Link
from glmkit.immutable import cached, immutable
from glmkit.linalg.root import Root
from glmkit.models.mixed.design import Effects
from glmkit.models.mixed.method import Method
from glmkit.models.mixed.optimum import LaplaceOptimum, LinearOptimum, MixedOptimum, Modes
from glmkit.models.negative_binomial.theta import ThetaLikelihood
from glmkit.results.coefficients import Coefficients
from glmkit.results.likelihood import Convergence, Likelihood, Refits
from glmkit.sources.model_data import ModelData

NO_SCORE_TEST = 'A mixed model has no score test. Use test="Chisq".'


class Search(NamedTuple):
    """How the estimates were reached."""

    plain: Estimate  # with no random effects
    optimum: MixedOptimum
    doubts: Concerns  # of the model's structure, which a refit need not repeat

    @staticmethod
    def of(data: ModelData, method: Method, plain: Estimate, terms: Sequence[Effects]) -> "Search":
        with collected_warnings() as doubts:
            return Search(plain, method.optimum(data, plain, terms), doubts)

    @property
    def modes(self) -> list[Modes]:
        with np.errstate(all="ignore"):
            return self.optimum.modes

    @property
    def directions(self) -> Floats:
        return self.optimum.basis.directions


class Saved(NamedTuple):
    """What a file keeps of that."""

    modes: list[Modes]
    directions: Floats  # as in `FixedBasis`
    doubts: Concerns


@immutable
class MixedLikelihood(Likelihood):
    """Its `deviance`, `criterion` and refits are by maximum likelihood, even if it is by REML.

    REML likelihoods of different fixed effects are of different data, so cannot be compared.
    """

    data: ModelData
    method: Method
    family: Family  # with any theta at its estimate
    coefficients: Coefficients
    terms: Sequence[Effects]
    roots: Sequence[Floats]  # as in `MixedOptimum`
    noise: float  # the residual variance, or the family's dispersion
    minimum: float  # minus twice the log-likelihood, or the REML criterion
    convergence: Convergence
    origin: Search | Saved

    @classmethod
    def of(
        cls,
        data: ModelData,
        method: Method,
        terms: Sequence[Effects],
        columns: Iterable[int] | None = None,
    ) -> Self:
        return cls.at(data, method, Search.of(data, method, method.plain(data, columns), terms))

    @classmethod
    def at(cls, data: ModelData, method: Method, search: Search) -> Self:
        (plain, found, _), family = search, method.family
        assert isinstance(found, LinearOptimum | LaplaceOptimum)
        estimates = plain.problem.layout, found.coef, plain.problem.free, found.covariance
        coefficients = Coefficients(data.design, *estimates, inf, plain.aliasing, plain.recession)
        if isinstance(found, LinearOptimum):
            noise, df = found.unit, data.rows - plain.rank
            coefficients = replace(coefficients, df=df, small_sample=found.small_sample())
        else:
            noise = found.responses.dispersion
            if method.has_theta:
                family = ThetaLikelihood.family_at(found.theta, family.link)
        figures = found.terms, found.roots, noise, float(found.point.value), found.convergence
        return cls(data, method, family, coefficients, *figures, search)

    @property
    def search(self) -> Search:
        if isinstance(self.origin, Saved):
            raise self.data.source.absence()
        return self.origin

    @property
    def distribution(self) -> str:
        return theta_distribution(self.family.link) if self.method.has_theta else self.family.r_call

    @property
    def loglik(self) -> float:
        return -self.minimum / 2

    @cached
    def deviance(self) -> float:
        if not self.method.is_reml:
            return self.minimum
        optimum = self.search.optimum
        assert isinstance(optimum, LinearOptimum)
        with np.errstate(all="ignore"):
            return float(optimum.by_maximum_likelihood().point.value)

    @property
    def has_dispersion(self) -> bool:
        return self.method.family.likelihood_has_dispersion

    @property
    def parameters(self) -> int:
        return (
            self.rank + covariance_count(self.terms) + self.has_dispersion + self.method.has_theta
        )

    def criterion(self, k: float) -> float:
        return self.deviance + k * self.parameters

    def refits(self) -> Refits:
        """Unlike a glm's, they estimate every other parameter again."""
        return FreshRefits(self, lambda _, coefficients: self.score_test(coefficients))

    def on(self, data: ModelData, columns: Iterable[int]) -> Self:
        return self.of(data, replace(self.method, is_reml=False), self.terms, columns)

    def score_test(self, coefficients: Floats) -> tuple[float, float]:
        raise OptionError(NO_SCORE_TEST)

    def structure(self) -> Root:
        return self.search.plain.problem.structure()

    @np.errstate(all="ignore")
    def profile(self, places: Indices, level: float) -> Floats:
        limits = self.search.optimum.coefficient_limits(places, level)
        limits[self.coefficients.infinite[places]] = -inf, inf
        return limits


def theta_distribution(link: Link) -> str:
    """As the likelihood of `glm_nb` names itself."""
    return f"negative binomial (theta estimated, {link.name} link)"


def covariance_count(terms: Sequence[Effects]) -> int:
    """Of the variances and covariances."""
    return sum(term.width * (term.width + 1) // 2 for term in terms)
