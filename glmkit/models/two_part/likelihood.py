"""A two-part likelihood at its maximum."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from math import exp, inf
from typing import NamedTuple, Self

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.engine.fitting import convergence_of
from glmkit.engine.refits import FreshRefits
from glmkit.errors import DataError, LimitError
from glmkit.immutable import immutable
from glmkit.linalg.side_by_side import SideBySide
from glmkit.linalg.variance import Covariance
from glmkit.models.two_part.coefficients import bare_joint, marginal
from glmkit.models.two_part.descent import descend
from glmkit.models.two_part.mixtures import Mixture
from glmkit.models.two_part.objective import TwoPart
from glmkit.models.two_part.profile import TwoPartProfile
from glmkit.models.two_part.rows import TwoPartRows
from glmkit.models.two_part.search import Maximum, maximum
from glmkit.results.coefficients import Coefficients
from glmkit.results.likelihood import Convergence, Likelihood, Refits
from glmkit.results.scores import Scores
from glmkit.sources.model_data import ModelData

_LARGEST_COUNT = 1e10  # past which rounding hides the changes in a log-probability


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
    joint: Coefficients  # those, and last the log of theta
    deviance: float
    convergence: Convergence  # on the boundary if theta tends to zero
    theta: float  # infinite for the Poisson
    cut: int | None  # this and the next are as in `Maximum`
    is_needless: bool
    found: Maximum | None = None  # a loaded fit has none

    @classmethod
    def of(cls, data: ModelData, model: Model, columns: Iterable[int]) -> Self:
        _check_response(data)
        found = maximum(model.problem(data, columns))
        problem, optimum = found.problem, found.optimum
        joint = replace(
            bare_joint(data, optimum.coef),
            free=problem.free,
            find_covariance=partial(Covariance.of, optimum.root),
            aliasing=found.aliasing,
            recession=found.recession,
        )
        theta = exp(optimum.coef[-1]) if problem.rowwise.has_theta else inf
        figures = optimum.deviance, convergence_of(optimum), theta, found.cut, found.is_needless
        return cls(data, model, marginal(joint), joint, *figures, found)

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
        return FreshRefits(self, self.score_among)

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

    def scores(self) -> Scores:
        """For the `joint` coefficients."""
        problem, optimum = self.maximum[:2]
        rows = partial(problem.rowwise.scores, problem.stored(optimum.coef))
        scores = Scores(self.data, optimum.root, rows, self.deviance, problem.scales.size)
        return scores.in_layout(problem.layout)

    def profile(self, places: Indices, level: float) -> Floats:
        problem, optimum, _, recession, *_ = self.maximum
        return TwoPartProfile(problem, optimum, recession, self.coefficients, level).limits(places)


def _check_response(data: ModelData) -> None:
    totals, name = data.source.totals, f"The response {data.response_label}"
    least, most = totals.y_range
    if least < 0:
        raise DataError(f"{name} has negative values, such as {least:g}, but must be counts.")
    if totals.fractions:
        raise DataError(
            f"{name} must be counts, but {totals.fractions:,} of its values are not whole. For a "
            "rate, fit the count with an offset; for amounts, use the tweedie family of glm()."
        )
    if not most:
        raise DataError(f"{name} is zero in every row, so there are no counts to fit.")
    if most > _LARGEST_COUNT:
        raise LimitError(f"{name} has counts of up to {most:.3g}. The limit is {_LARGEST_COUNT:g}.")
