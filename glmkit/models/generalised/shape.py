"""A family's own parameter, such as theta or a power, estimated in turn with the coefficients."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from math import inf, log, nan
from typing import ClassVar, Self

from glmkit.engine.estimate import Estimate, estimate
from glmkit.engine.problem import Problem
from glmkit.families import Family, Link
from glmkit.immutable import immutable
from glmkit.models.generalised.likelihood import GlmLikelihood
from glmkit.progress import progress
from glmkit.sources.model_data import ModelData

_ROUNDS = 100
_SETTLED = 1e-5  # a change in the log of the shape that ends the rounds

# From a fit and a guess, the best shape at the fit's means and its standard error.
BestShape = Callable[[Estimate, float], tuple[float, float]]


@immutable
class ShapeLikelihood(GlmLikelihood):
    """Maximised over the shape too. Refits hold it, unless every parameter is to be estimated."""

    shape_error: float = nan

    shape_name: ClassVar[str]
    family_name: ClassVar[str]

    @staticmethod
    @abstractmethod
    def family_at(shape: float, link: str | Link) -> Family: ...

    @classmethod
    @abstractmethod
    def maximised(cls, data: ModelData, problem: Problem) -> Self:
        """The joint optimum, for a problem with the wanted link and columns and any shape."""

    @property
    def distribution(self) -> str:
        return f"{self.family_name} ({self.shape_name} estimated, {self.family.link.name} link)"

    @property
    def parameters(self) -> int:
        return super().parameters + 1

    def refitted(self, data: ModelData, columns: Iterable[int]) -> Self:
        return self.maximised(data, self.problem_on(data, columns))

    @classmethod
    def alternated(
        cls, data: ModelData, fitted: Estimate, shape: float, best: BestShape
    ) -> Self | None:
        """None if the shape grows without bound. Orthogonal to the means, it needs few rounds."""
        for _ in progress(range(_ROUNDS), cls.shape_name):
            shape, error = best(fitted, shape)
            if shape == inf:
                return None
            is_settled = abs(log(shape / (fitted.problem.family.parameter or 1e-300))) < _SETTLED
            fitted = cls.held_at(shape, fitted)
            if is_settled and not fitted.problem.family.concave:
                # One search for a higher peak is enough, unless it finds one.
                nearest, fitted = fitted, cls.held_at(shape, fitted, is_local=False)
                is_settled = fitted.objective > nearest.objective - 1e-4
            if is_settled:
                return replace(cls.of(data, fitted), shape_error=error)
        return replace(cls.of(data, replace(fitted, converged=False)), shape_error=error)

    @classmethod
    def held_at(cls, shape: float, fitted: Estimate, is_local: bool = True) -> Estimate:
        """The same columns, fitted with another shape."""
        problem = fitted.problem.varied(family=cls.family_at(shape, fitted.problem.family.link))
        start = None if fitted.recession else fitted.coef
        refit = estimate(replace(problem, is_local=is_local), start)
        problem = replace(refit.problem, is_local=False)
        return replace(refit, problem=problem, aliasing=fitted.aliasing)
