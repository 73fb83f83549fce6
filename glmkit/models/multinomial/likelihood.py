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
from glmkit.engine.problem import GLM_TOLERANCE
from glmkit.errors import ConvergenceWarning, FormulaError, LimitError, warn
from glmkit.immutable import immutable
from glmkit.linalg.aliasing import NullSpace
from glmkit.linalg.root import Root
from glmkit.linalg.variance import Covariance
from glmkit.models.multinomial.softmax import Softmax, SoftmaxRows
from glmkit.results.coefficients import Coefficients
from glmkit.results.likelihood import Convergence, Likelihood, Submodel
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
        with np.errstate(all="ignore"):
            span, start = Span.of(data, GLM_TOLERANCE, columns), np.zeros((count, size))
            if columns is None and not len(span.free):
                raise FormulaError(
                    "multinom needs an intercept, or a predictor that is not all zero."
                )
            free = in_each_class(span.free, count, size)
            problem = Softmax(data.source, SoftmaxRows(span.layout), free, None, count)
            if data.design.terms.intercept:
                weights = class_weights(data.source, count + 1)
                logs = np.log(np.where(weights > 0, weights, weights[weights > 0].min() / 100))
                start[:, 0] = logs[1:] - logs[0]
            optimum = Driver[Softmax]().fit(problem, start.ravel())
            spaces = aliasing_by_class(span.aliasing, count), recession_of(problem, optimum)
        estimates = span.layout, optimum.coef, free, partial(Covariance.of, optimum.root)
        coefficients = Coefficients(data.design, *estimates, np.inf, *spaces, predictors)
        ending = Convergence(optimum.iterations, bool(optimum.converged))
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

    def refits(self) -> "_SoftmaxRefits":
        return _SoftmaxRefits(self)

    def on(self, data: ModelData, columns: Iterable[int]) -> Self:
        return self.of(data, self.coefficients.predictors, columns)

    def score_test(self, coefficients: Floats) -> tuple[float, float]:
        problem = self._problem
        with np.errstate(all="ignore"):
            point = problem.evaluate(problem.layout.from_user(coefficients))
            return float(point.gradient @ point.root().solve(point.gradient)), point.deviance

    def structure(self) -> Root:
        return Span.of(self.data, GLM_TOLERANCE).root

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
        return Softmax(
            self.data.source, SoftmaxRows(own.layout), own.free, None, len(own.predictors)
        )


class _SoftmaxRefits:
    """Each is made once. Only its figures are kept, since a covariance can be large."""

    def __init__(self, likelihood: MultinomLikelihood) -> None:
        own, self._likelihood = likelihood.coefficients, likelihood
        columns = np.union1d(own.free, np.flatnonzero(own.aliased))
        key = columns[columns < own.design.size].tobytes()
        self._known = {key: (Submodel(likelihood.deviance, likelihood.rank), own.multipliers)}

    def fit(self, columns: Indices) -> Submodel:
        return self._refitted(columns)[0]

    def score(self, small: Indices, large: Indices) -> float:
        likelihood = self._likelihood
        span, own = Span.of(likelihood.data, GLM_TOLERANCE, large), likelihood.coefficients
        wider = replace(own, layout=span.layout, free=own.places(span.free))
        return replace(likelihood, coefficients=wider).score_test(self._refitted(small)[1])[0]

    def _refitted(self, columns: Indices) -> tuple[Submodel, Floats]:
        if (key := columns.tobytes()) not in self._known:
            refit = self._likelihood.on(self._likelihood.data, columns)
            if not refit.convergence.converged:
                warn("A refit did not converge, so its test is not reliable.", ConvergenceWarning)
            self._known[key] = Submodel(refit.deviance, refit.rank), refit.coefficients.multipliers
        return self._known[key]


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
