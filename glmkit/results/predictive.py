"""What a model predicts on the response's scale, and how that depends on its coefficients."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.families.family import Family
from glmkit.immutable import immutable
from glmkit.results.coefficients import Coefficients
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block


@immutable
class Predictive:
    """Predictions alone. They give effects, but no errors."""

    data: ModelData
    means: Callable[[Block], Floats]  # as (outcomes, rows)
    outcomes: tuple[str, ...] = ()  # their names, such as classes, if there are several
    family: Family | None = None  # for a model of one mean
    is_aliased: bool = False  # so the means are NaN for new rows that break a relation


@immutable
class LinearPredictive:
    """Predictions that are a known function of linear predictors, so effects have errors.

    Both functions take the linear predictors as (predictors, rows). Several of those may give one
    mean, and they may share coefficients.
    """

    data: ModelData
    coefficients: Coefficients
    inverse_link: Callable[[Floats], Floats]  # as (outcomes, rows)
    jacobian: Callable[[Floats], Floats]  # of that, as (outcomes, predictors, rows)
    outcomes: tuple[str, ...] = ()  # their names, if there are several
    link_scale: str = "the link scale"  # in words, for a model with no family
    family: Family | None = None  # for a model of one linear predictor and one mean
    reads: Indices | None = None  # (outcomes, few): the Jacobian's predictors, if not all
    constants: int = 0  # the last predictors, if they are parameters such as the log of a theta
    is_latent: bool = False  # the predictors are one latent variable, less each threshold
    # Where the linear predictor also holds effects that are no coefficients: the error of an
    # estimate, from its gradients in the coefficients and in each row's predictor.
    error_with_effects: Callable[[Floats, Floats], float] | None = None

    @staticmethod
    def of_family(
        data: ModelData, coefficients: Coefficients, family: Family
    ) -> "LinearPredictive":
        """One linear predictor, which gives the mean through the family's link."""
        return LinearPredictive(
            data,
            coefficients,
            lambda eta: family.link.inverse(eta[0])[None],
            lambda eta: family.link.derivative(eta[0])[None, None],
            family=family,
        )

    def by_predictor(self, coef: Floats) -> Floats:
        """Coefficients as (predictors, columns)."""
        loadings = self.coefficients.loadings
        return loadings.by_predictor(coef) if loadings else coef[None]

    def by_coefficient(self, rows: sparse.csr_array) -> sparse.csr_array:
        """Gradients in each predictor's columns in turn, as gradients in the coefficients."""
        loadings = self.coefficients.loadings
        return sparse.csr_array(rows @ loadings.matrix) if loadings else rows

    def eta(self, block: Block) -> Floats:
        """As (predictors, rows), with any offset."""
        layout, coef = self.coefficients.layout, self.by_predictor(self.coefficients.centred)
        eta = layout.view(block.x).times(layout.expand(coef))
        return eta if block.offset is None else eta + self.aligned(block.offset)

    def aligned(self, offset: Any) -> Any:
        """An offset, or a change in one, as it is added to the linear predictors."""
        is_short = self.constants and np.ndim(offset) == 2
        return np.pad(offset, ((0, self.constants), (0, 0))) if is_short else offset

    @property
    def predictors(self) -> tuple[str, ...]:
        """The names of those that terms can move, if there are several."""
        return self.coefficients.predictors[: -self.constants or None]

    def as_read(self, values: Any) -> Any:
        """A value for each predictor, or one for them all, laid out as the Jacobian is."""
        return values if self.reads is None or len(values) == 1 else values[self.reads]

    def gradients(self, x: sparse.csr_array, eta: Floats) -> Iterator[sparse.csr_array]:
        """For each outcome, the gradient in the coefficients at each of the user's rows x."""
        for outcome, slopes in enumerate(self.jacobian(eta)):
            scaled = [sparse.csr_array(x.shape)] * len(eta)
            predictors = range(len(eta)) if self.reads is None else self.reads[outcome]
            for predictor, slope in zip(predictors, slopes, strict=True):
                scaled[predictor] = scaled[predictor] + sparse.diags_array(slope) @ x
            yield self.by_coefficient(sparse.hstack(scaled, format="csr"))
