"""A two-part likelihood at its maximum."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from math import exp, inf, nan
from typing import NamedTuple, Self

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.engine.fitting import convergence_of
from glmkit.engine.irls import Optimum
from glmkit.engine.profile import Profile
from glmkit.immutable import immutable
from glmkit.linalg.aliasing import NullSpace
from glmkit.linalg.loadings import Loadings
from glmkit.linalg.root import Root
from glmkit.linalg.side_by_side import SideBySide
from glmkit.linalg.variance import Covariance
from glmkit.models.two_part.descent import descend
from glmkit.models.two_part.mixtures import Mixture
from glmkit.models.two_part.objective import TwoPart
from glmkit.models.two_part.rows import TwoPartRows
from glmkit.models.two_part.search import Maximum, maximum
from glmkit.results.coefficients import Coefficients
from glmkit.results.likelihood import Convergence, Likelihood, Refits, Submodel
from glmkit.sources.model_data import ModelData


class Model(NamedTuple):
    """What is fitted, whatever the terms."""

    kind: type[Mixture]
    has_theta: bool

    def problem(self, data: ModelData, columns: Iterable[int]) -> TwoPart:
        spans = tuple(part.span for part in data.design.sections)
        rowwise = TwoPartRows(SideBySide(data.layout, spans), *self)
        free = [*columns, *[data.design.size] * self.has_theta]
        return TwoPart(data.source, rowwise, np.array(free, dtype=np.intp), None)


@immutable
class TwoPartLikelihood(Likelihood):
    """Every refit estimates theta again."""

    data: ModelData
    model: Model
    coefficients: Coefficients
    deviance: float
    convergence: Convergence  # on the boundary if theta tends to zero
    theta: float  # infinite for the Poisson
    log_theta_error: float
    cut: int | None  # as in `Maximum`
    found: Maximum | None = None  # a loaded fit has none

    @classmethod
    def of(cls, data: ModelData, model: Model, columns: Iterable[int]) -> Self:
        problem, optimum, aliasing, recession, cut = found = maximum(model.problem(data, columns))
        coefficients = replace(
            bare_coefficients(data, optimum.coef[:-1]),
            free=problem.free[problem.free < data.design.size],
            find_covariance=partial(_marginal, optimum.root),
            aliasing=_without_theta(aliasing),
            recession=_without_theta(recession),
        )
        theta = exp(optimum.coef[-1]) if problem.rowwise.has_theta else inf
        figures = theta, float(optimum.root.variances[-1] ** 0.5) or nan, cut
        ending = convergence_of(optimum)
        return cls(data, model, coefficients, optimum.deviance, ending, *figures, found)

    @property
    def mixture(self) -> Mixture:
        return self.model.kind(self.theta)

    @property
    def distribution(self) -> str:
        counts = "negative binomial" if self.model.has_theta else "Poisson"
        return f"{self.model.kind.name} {counts}"

    @property
    def loglik(self) -> float:
        return -self.deviance / 2

    @property
    def parameters(self) -> int:
        return self.rank + self.model.has_theta

    @property
    def observations(self) -> int:
        """As in pscl, theta takes a degree of freedom."""
        return self.data.rows - self.model.has_theta

    def criterion(self, k: float) -> float:
        return k * self.parameters + self.deviance

    @property
    def maximum(self) -> Maximum:
        if self.found is None:
            raise self.data.source.absence()
        return self.found

    def refits(self) -> Refits:
        return _TwoPartRefits(self)

    def on(self, data: ModelData, columns: Iterable[int]) -> Self:
        return self.of(data, self.model, columns)

    def score_test(self, coefficients: Floats) -> tuple[float, float]:
        return self.score_among(self.coefficients.free, coefficients)

    def score_among(self, columns: Indices, coefficients: Floats) -> tuple[float, float]:
        """`score_test` in the model of some columns, with the best theta at the coefficients."""
        problem = self.model.problem(self.data, columns)
        coef = problem.centring.from_user(np.append(coefficients, 0))
        with np.errstate(all="ignore"):
            coef = descend(self.model.problem(self.data, ()), coef).coef
        return problem.score_test(problem.centring.to_user(coef))

    def profile(self, places: Indices, level: float) -> Floats:
        problem, optimum, _, recession, _ = self.maximum
        return _TwoPartProfile(problem, optimum, recession, self.coefficients, level).limits(places)


def bare_coefficients(data: ModelData, coef: Floats) -> Coefficients:
    design = data.design
    loadings = Loadings.side_by_side({p.name: p.span for p in design.sections}, design.names)
    return Coefficients(design, data.layout, coef, np.arange(len(coef)), None, loadings=loadings)


def _marginal(root: Root) -> Covariance:
    return Covariance.of(root).leading(root.size - 1)


def _without_theta(space: NullSpace | None) -> NullSpace | None:
    if space is None or not (kept := np.flatnonzero(space.columns < space.basis.shape[1] - 1)).size:
        return None
    return NullSpace(space.columns[kept], space.basis[kept][:, :-1])


class _TwoPartRefits(Refits):
    def __init__(self, likelihood: TwoPartLikelihood) -> None:
        super().__init__(likelihood)
        self._likelihood = likelihood

    def _score(self, columns: Indices, coefficients: Floats) -> float:
        return self._likelihood.score_among(columns, coefficients)[0]

    def _refit(self, columns: Indices) -> tuple[Submodel, Floats, bool]:
        refit = self._likelihood.on(self._likelihood.data, columns)
        model = Submodel(refit.deviance, refit.rank)
        return model, refit.coefficients.multipliers, refit.convergence.converged


class _TwoPartProfile(Profile):
    problem: TwoPart

    def _refits(self, column: int, value: float) -> Iterator[Optimum]:
        # Centring moves an intercept, so that can be held only in the user's own columns.
        problem = self.problem.uncentred().holding(column)
        near = self._values.copy()
        near[column] = value
        yield descend(problem, near)
        # Infinite coefficients are too far out to find their way back.
        near[np.flatnonzero(self._infinite)], near[column] = 0, value
        yield descend(problem, near)
