"""A likelihood of classes at its maximum."""

from abc import abstractmethod
from dataclasses import replace
from functools import partial

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.classify.linear import Span
from glmkit.classify.objective import ClassObjective
from glmkit.engine.driver import recession_of
from glmkit.engine.irls import Optimum
from glmkit.engine.problem import GLM_TOLERANCE
from glmkit.immutable import immutable
from glmkit.linalg.aliasing import NullSpace
from glmkit.linalg.variance import Covariance
from glmkit.results.coefficients import Coefficients
from glmkit.results.likelihood import Convergence, Likelihood, Refits, Submodel
from glmkit.results.scores import Scores
from glmkit.sources.model_data import ModelData


@immutable
class ClassLikelihood(Likelihood):
    """Weights count rows."""

    data: ModelData
    coefficients: Coefficients
    deviance: float
    convergence: Convergence
    optimum: Optimum | None  # a loaded fit has none

    @property
    @abstractmethod
    def problem(self) -> ClassObjective:
        """Of the coefficients that are free. Its `rowwise` has whitened `scores`."""

    @property
    def loglik(self) -> float:
        """As in nnet, counts are taken as so many rows: there is no multinomial coefficient."""
        return -self.deviance / 2

    @property
    def sample_size(self) -> float:
        return self.data.source.totals.weight

    def refits(self) -> Refits:
        return _ClassRefits(self)

    def score_test(self, coefficients: Floats) -> tuple[float, float]:
        return self.problem.score_test(coefficients)

    def scores(self) -> Scores:
        if self.optimum is None:
            raise self.data.source.absence()
        problem, root = self.problem, self.optimum.root.plain()
        stored = problem.stored(self.coefficients.centred), problem.stored(root.whitener)
        rows, size = partial(problem.rowwise.scores, *stored), problem.scales.size
        if not len(root.lead):
            return Scores(self.data, root, rows, self.deviance, size)
        layout, cells = problem.layout, problem.layout.cells[-1]
        lead = layout.picks[problem.loadings.columns[root.lead]] - layout.width + cells
        return Scores(self.data, root, rows, self.deviance, size, last_cells=cells, lead=lead)


class _ClassRefits(Refits):
    def __init__(self, likelihood: ClassLikelihood) -> None:
        super().__init__(likelihood)
        self._likelihood = likelihood

    def _score(self, columns: Indices, coefficients: Floats) -> float:
        likelihood = self._likelihood
        span, own = Span.of(likelihood.data, GLM_TOLERANCE, columns), likelihood.coefficients
        wider = replace(own, layout=span.layout, free=np.sort(own.places(span.free)))
        return replace(likelihood, coefficients=wider).score_test(coefficients)[0]

    def _refit(self, columns: Indices) -> tuple[Submodel, Floats, bool]:
        refit = self._likelihood.on(self._likelihood.data, columns)
        model = Submodel(refit.deviance, refit.rank)
        return model, refit.coefficients.multipliers, refit.convergence.converged


def coefficients_at(
    data: ModelData, problem: ClassObjective, optimum: Optimum, aliasing: NullSpace | None
) -> Coefficients:
    """With the model's own covariance."""
    estimates = problem.layout, optimum.coef, problem.free, partial(Covariance.of, optimum.root)
    spaces = aliasing, recession_of(problem, optimum)
    return Coefficients(data.design, *estimates, np.inf, *spaces, problem.loadings)
