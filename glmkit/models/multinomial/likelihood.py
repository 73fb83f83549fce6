"""The multinomial likelihood at its maximum."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from scipy import sparse

from glmkit.arrays import Indices
from glmkit.classify.classes import class_weights
from glmkit.classify.likelihood import ClassLikelihood, coefficients_at
from glmkit.classify.linear import LinearRule, Span
from glmkit.engine.driver import Driver
from glmkit.engine.fitting import convergence_of
from glmkit.engine.problem import GLM_TOLERANCE
from glmkit.errors import FormulaError, LimitError
from glmkit.immutable import immutable
from glmkit.linalg.aliasing import NullSpace
from glmkit.linalg.loadings import Loadings
from glmkit.models.multinomial.softmax import Softmax, SoftmaxRows
from glmkit.sources.model_data import ModelData

MAX_CLASSES, MAX_COEFFICIENTS = 200, 5000


@immutable
class MultinomLikelihood(ClassLikelihood):
    """Its linear predictors are the log odds of the classes after the first."""

    rule: LinearRule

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
            found = coefficients_at(data, problem, optimum, aliasing_by_class(span.aliasing, count))
        rule = span.rule(np.vstack([np.zeros(size), optimum.coef.reshape(count, size)]))
        return cls(data, found, optimum.deviance, convergence_of(optimum), optimum, rule)

    @property
    def distribution(self) -> str:
        return f"multinomial of {len(self.rule.coef)} classes"

    @property
    def observations(self) -> int:
        return self.data.rows * len(self.coefficients.predictors)

    def on(self, data: ModelData, columns: Iterable[int]) -> Self:
        return self.of(data, self.coefficients.predictors, columns)

    @property
    def problem(self) -> Softmax:
        own = self.coefficients
        assert own.loadings
        return Softmax(self.data.source, SoftmaxRows(own.layout), own.free, None, own.loadings)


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
