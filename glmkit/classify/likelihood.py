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
from glmkit.engine.refits import FreshRefits
from glmkit.immutable import immutable
from glmkit.linalg.aliasing import NullSpace
from glmkit.linalg.variance import Covariance
from glmkit.results.coefficients import Coefficients
from glmkit.results.likelihood import Convergence, Likelihood, Refits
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
        return FreshRefits(self, self._score_among)

    def score_test(self, coefficients: Floats) -> tuple[float, float]:
        return self.problem.score_test(coefficients)

    def _score_among(self, columns: Indices, coefficients: Floats) -> tuple[float, float]:
        span, own = Span.of(self.data, GLM_TOLERANCE, columns), self.coefficients
        wider = replace(own, layout=span.layout, free=np.sort(own.places(span.free)))
        return replace(self, coefficients=wider).score_test(coefficients)

    def scores(self) -> Scores:
        if self.optimum is None:
            raise self.data.source.absence()
        problem, root = self.problem, self.optimum.root
        stored = problem.stored(self.coefficients.centred), problem.stored(root.whitener)
        rows, size = partial(problem.rowwise.scores, *stored), problem.scales.size
        if not len(root.lead):
            return Scores(self.data, root, rows, self.deviance, size)
        layout, cells = problem.layout, problem.layout.cells[-1]
        lead = layout.picks[problem.loadings.columns[root.lead]] - layout.width + cells
        return Scores(self.data, root, rows, self.deviance, size, last_cells=cells, lead=lead)


def coefficients_at(
    data: ModelData, problem: ClassObjective, optimum: Optimum, aliasing: NullSpace | None
) -> Coefficients:
    """With the model's own covariance."""
    estimates = problem.layout, optimum.coef, problem.free, partial(Covariance.of, optimum.root)
    spaces = aliasing, recession_of(problem, optimum)
    return Coefficients(data.design, *estimates, np.inf, *spaces, problem.loadings)
