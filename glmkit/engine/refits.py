"""Refits for a model that has no quicker way than to fit each set of columns afresh."""

from collections.abc import Callable

from glmkit.arrays import Floats, Indices
from glmkit.results.likelihood import Likelihood, Refits, Submodel

# From some columns and the user's coefficients, to Rao's statistic and the deviance.
ScoreTest = Callable[[Indices, Floats], tuple[float, float]]


class FreshRefits(Refits):
    def __init__(self, likelihood: Likelihood, score_among: ScoreTest) -> None:
        super().__init__(likelihood)
        self._likelihood, self._score_among = likelihood, score_among

    def _score(self, columns: Indices, coefficients: Floats) -> float:
        return self._score_among(columns, coefficients)[0]

    def _refit(self, columns: Indices) -> tuple[Submodel, Floats, bool]:
        refit = self._likelihood.on(self._likelihood.data, columns)
        model = Submodel(refit.deviance, refit.rank)
        return model, refit.coefficients.multipliers, refit.convergence.converged
