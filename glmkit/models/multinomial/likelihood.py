"""The multinomial likelihood at its maximum."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.classify.classes import class_weights
from glmkit.classify.linear import LinearRule, Span
from glmkit.engine.driver import Driver, recession_of
from glmkit.engine.fitting import convergence_of
from glmkit.engine.problem import GLM_TOLERANCE
from glmkit.errors import FormulaError, LimitError
from glmkit.immutable import immutable
from glmkit.linalg.aliasing import NullSpace
from glmkit.linalg.loadings import Loadings
from glmkit.linalg.root import Root
from glmkit.linalg.variance import Covariance
from glmkit.models.multinomial.softmax import Softmax, SoftmaxRows
from glmkit.results.coefficients import Coefficients
from glmkit.results.likelihood import Convergence, Likelihood, Refits, Submodel
from glmkit.results.scores import Scores
from glmkit.sources.model_data import ModelData

MAX_CLASSES, MAX_COEFFICIENTS = 200, 5000


@immutable
class MultinomLikelihood(Likelihood):
    """Its linear predictors are the log odds of the classes after the first."""

    data: ModelData
    coefficients: Coefficients
    deviance: float
    convergence: Convergence
    rule: LinearRule
    information: Root | None = None  # a loaded fit has none

    @classmethod
    def of(
        cls, data: ModelData, predictors: tuple[str, ...], columns: Iterable[int] | None = None
    ) -> Self:
        """Fit all of the design's columns, or some."""
        count, size = len(predictors), data.design.size
        _check_size(count + 1, size)
        loadings = Loadings.separate(predictors, data.design.names)
        with np.errstate(all="ignore"):
            span, start = Span.of(data, GLM_TOLERANCE, columns), np.zeros((count, size))
            if columns is None and not len(span.free):
                raise FormulaError(
                    "multinom needs an intercept, or a predictor that is not all zero."
                )
            free = in_each_class(span.free, count, size)
            problem = Softmax(data.source, SoftmaxRows(span.layout), free, None, loadings)
            if data.design.terms.intercept:
                logs = np.log(class_weights(data.source, count + 1))
                start[:, 0] = logs[1:] - logs[0]
            optimum = Driver[Softmax]().fit(problem, start.ravel())
            spaces = aliasing_by_class(span.aliasing, count), recession_of(problem, optimum)
        estimates = span.layout, optimum.coef, free, partial(Covariance.of, optimum.root)
        coefficients = Coefficients(data.design, *estimates, np.inf, *spaces, loadings)
        ending = convergence_of(optimum)
        rule = span.rule(np.vstack([np.zeros(size), optimum.coef.reshape(count, size)]))
        return cls(data, coefficients, optimum.deviance, ending, rule, optimum.root)

    @property
    def distribution(self) -> str:
        return f"multinomial of {len(self.rule.coef)} classes"

    @property
    def loglik(self) -> float:
        """As in nnet, counts are taken as so many rows: there is no multinomial coefficient."""
        return -self.deviance / 2

    @property
    def observations(self) -> int:
        return self.data.rows * len(self.coefficients.predictors)

    @property
    def sample_size(self) -> float:
        return self.data.source.totals.weight

    def refits(self) -> Refits:
        return _SoftmaxRefits(self)

    def on(self, data: ModelData, columns: Iterable[int]) -> Self:
        return self.of(data, self.coefficients.predictors, columns)

    def score_test(self, coefficients: Floats) -> tuple[float, float]:
        return self._problem.score_test(coefficients)

    def scores(self) -> Scores:
        if self.information is None:
            raise self.data.source.absence()
        problem, root = self._problem, self.information.plain()
        stored = problem.stored(self.coefficients.centred), problem.stored(root.whitener)
        rows = partial(problem.rowwise.scores, *stored)
        return Scores(self.data, root, rows, self.deviance, problem.scales.size)

    @property
    def _problem(self) -> Softmax:
        own = self.coefficients
        assert own.loadings
        return Softmax(self.data.source, SoftmaxRows(own.layout), own.free, None, own.loadings)


class _SoftmaxRefits(Refits):
    def __init__(self, likelihood: MultinomLikelihood) -> None:
        super().__init__(likelihood)
        self._likelihood = likelihood

    def _score(self, columns: Indices, coefficients: Floats) -> float:
        likelihood = self._likelihood
        span, own = Span.of(likelihood.data, GLM_TOLERANCE, columns), likelihood.coefficients
        wider = replace(own, layout=span.layout, free=own.places(span.free))
        return replace(likelihood, coefficients=wider).score_test(coefficients)[0]

    def _refit(self, columns: Indices) -> tuple[Submodel, Floats, bool]:
        refit = self._likelihood.on(self._likelihood.data, columns)
        model = Submodel(refit.deviance, refit.rank)
        return model, refit.coefficients.multipliers, refit.convergence.converged


def in_each_class(columns: Indices, count: int, size: int) -> Indices:
    """The places of some columns' coefficients."""
    return (size * np.arange(count)[:, None] + columns).ravel()


def aliasing_by_class(aliasing: NullSpace | None, count: int) -> NullSpace | None:
    """A relation among the columns leaves a direction open in each class."""
    if aliasing is None:
        return None
    basis = sparse.csr_array(sparse.block_diag([aliasing.basis] * count))
    return NullSpace(in_each_class(aliasing.columns, count, aliasing.basis.shape[1]), basis)


def _check_size(count: int, columns: int) -> None:
    if count > MAX_CLASSES or (count - 1) * columns > MAX_COEFFICIENTS:
        raise LimitError(
            f"{count:,} classes and {columns:,} columns make {(count - 1) * columns:,} "
            f"coefficients. multinom is limited to {MAX_CLASSES} classes and "
            f"{MAX_COEFFICIENTS:,} coefficients; lda and naive_bayes take more."
        )
