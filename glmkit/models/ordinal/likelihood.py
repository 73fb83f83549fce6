"""The cumulative link likelihood at its maximum."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.classify.classes import class_names
from glmkit.classify.likelihood import ClassLikelihood, coefficients_at
from glmkit.classify.linear import Span
from glmkit.engine.fitting import convergence_of
from glmkit.engine.problem import GLM_TOLERANCE
from glmkit.immutable import immutable
from glmkit.linalg.aliasing import NullSpace
from glmkit.linalg.loadings import Loadings
from glmkit.models.ordinal.latent import Latent
from glmkit.models.ordinal.objective import Cumulative
from glmkit.models.ordinal.profile import OrdinalProfile
from glmkit.models.ordinal.rows import OrdinalRows
from glmkit.models.ordinal.search import OrdinalDriver, leverages
from glmkit.sources.model_data import ModelData


@immutable
class OrdinalLikelihood(ClassLikelihood):
    """It has a linear predictor for each threshold: x'b and the offset, less that threshold."""

    latent: Latent

    @classmethod
    def of(cls, data: ModelData, latent: Latent, columns: Iterable[int] | None = None) -> Self:
        """Fit all of the design's columns, or some."""
        loadings = threshold_loadings(data)
        with np.errstate(all="ignore"):
            span, count = Span.of(data, GLM_TOLERANCE, columns), len(loadings.predictors)
            free = np.append(span.free[1:] - 1, data.design.size - 1 + np.arange(count))
            rowwise = OrdinalRows(span.layout, latent, count + 1)
            problem = Cumulative(data.source, rowwise, free, None, loadings)
            driver = OrdinalDriver(None if latent.is_concave else leverages(span))
            optimum = driver.fit(problem, problem.origin)
            found = coefficients_at(data, problem, optimum, _aliasing(span.aliasing, count))
        return cls(data, found, optimum.deviance, convergence_of(optimum), optimum, latent)

    @property
    def distribution(self) -> str:
        return f"cumulative {self.latent.link.name}"

    @property
    def observations(self) -> int:
        """As in MASS and ordinal, a row counts as often as its weight says."""
        return round(self.sample_size)

    def on(self, data: ModelData, columns: Iterable[int]) -> Self:
        return self.of(data, self.latent, columns)

    def profile(self, places: Indices, level: float) -> Floats:
        if self.optimum is None:
            raise self.data.source.absence()
        found = self.coefficients
        profile = OrdinalProfile(self.problem, self.optimum, found.recession, found, level)
        return profile.limits(places)

    @property
    def problem(self) -> Cumulative:
        own = self.coefficients
        assert own.loadings
        rowwise = OrdinalRows(own.layout, self.latent, len(own.predictors) + 1)
        return Cumulative(self.data.source, rowwise, own.free, None, own.loadings)


def threshold_loadings(data: ModelData) -> Loadings:
    """A slope is in every predictor. A threshold is minus the intercept of its own."""
    names = tuple(f"{low}|{high}" for low, high in pairwise(class_names(data)))
    count, size = len(names), data.design.size
    shared, each = count * (size - 1), np.arange(count)
    rows = np.roll(np.arange(size), -1)[:, None] + size * each
    starts = np.append(np.arange(0, shared, count), shared + np.arange(count + 1))
    values = np.repeat([1.0, -1.0], [shared, count])
    matrix = sparse.csc_array((values, rows.ravel(), starts))
    intercepts = values[shared:], each, np.append(np.zeros(size - 1, int), np.arange(count + 1))
    return Loadings(names, [*data.design.names[1:], *names], matrix, sparse.csc_array(intercepts))


def _aliasing(columns: NullSpace | None, count: int) -> NullSpace | None:
    """What a relation among the columns adds to the intercept, it takes from every threshold."""
    if columns is None:
        return None
    basis = sparse.hstack([columns.basis[:, 1:], -columns.basis[:, [0] * count]])
    return NullSpace(columns.columns - 1, sparse.csr_array(basis))
