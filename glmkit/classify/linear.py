"""Scores that are linear in the columns."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices, Mask
from glmkit.classify.classes import Scorer, class_names
from glmkit.engine.driver import without_aliased
from glmkit.engine.problem import Problem
from glmkit.families import get_family
from glmkit.immutable import immutable
from glmkit.linalg.aliasing import NullSpace, moves
from glmkit.linalg.layout import Layout
from glmkit.linalg.loadings import Loadings
from glmkit.linalg.root import Root
from glmkit.results.coefficients import Coefficients
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block


@immutable
class LinearRule:
    """Each class's score is coef'x + bias, for the layout's centred columns."""

    coef: Floats  # classes x the model's columns; zero where aliased
    bias: Floats
    aliased: Mask
    unknowable: Floats | None = None  # moves the rows that a rank-deficient fit cannot score

    @property
    def rule(self) -> "LinearRule":
        """So that a rule can be all that a model has learned."""
        return self

    def scorer(self, layout: Layout) -> Scorer:
        return _Scores(layout, layout.expand(self.coef), self.bias, self.unknowable)

    def coefficients(self, layout: Layout) -> Floats:
        """The user's, NaN where aliased."""
        return np.where(self.aliased, np.nan, layout.to_user(self.coef))

    def estimates(self, data: ModelData) -> Coefficients:
        """Of the last classes, with no errors. Each aliased one is open on its own."""
        is_aliased = np.resize(self.aliased, self.coef.size)
        places, free = np.flatnonzero(is_aliased), np.flatnonzero(~is_aliased)
        directions = sparse.eye_array(self.coef.size, format="csr")[places]
        aliasing = NullSpace(places, directions) if len(places) else None
        estimates = data.design, data.layout, self.coef.ravel(), free, None
        loadings = Loadings.separate(class_names(data)[-len(self.coef) :], data.design.names)
        return Coefficients(*estimates, aliasing=aliasing, loadings=loadings)

    def boundary(self, layout: Layout, intercept: bool) -> tuple[Floats, float]:
        """The w and w0 of the second class's score less the first's."""
        first, second = self.coefficients(layout)
        w, w0 = second - first, self.bias[1] - self.bias[0]
        return (w[1:], float(w0 + w[0])) if intercept else (w, float(w0))


@immutable
class _Scores:
    layout: Layout
    stored: Floats
    bias: Floats
    unknowable: Floats | None

    def __call__(self, block: Block) -> Floats:
        x = self.layout.view(block.x)
        scores = x.times(self.stored) + self.bias[:, None]
        # A training row, which has a response, can always be scored.
        if self.unknowable is not None and block.y is None:
            scores[:, moves(self.unknowable, self.layout, x)] = np.nan
        return scores


@immutable
class Span:
    """The model's columns under the prior weights: their cross-products, and which are aliased."""

    root: Root
    free: Indices
    aliasing: NullSpace | None
    layout: Layout

    @staticmethod
    def of(data: ModelData, tolerance: float, columns: Iterable[int] | None = None) -> "Span":
        intercept, family = data.design.terms.intercept, get_family("gaussian")
        problem = Problem.of(data.source, data.layout, family, intercept, tolerance)
        problem = problem if columns is None else problem.select(columns)
        root = problem.structure()
        problem, aliasing = without_aliased(problem, root)
        return Span(root, problem.free, aliasing, problem.layout)

    def solve(self, sums: Floats) -> Floats:
        """(X'WX)^-1 times each row."""
        return np.array([self.root.solve(row) for row in sums])

    @property
    def unknowable(self) -> Floats | None:
        """Directions that move only rows outside the span, if there can be any."""
        return self.aliasing.generic_directions(self.layout.magnitudes) if self.aliasing else None

    def rule(self, coef: Floats) -> LinearRule:
        """The rule with these scores that uses only the columns that R keeps."""
        aliased = ~np.isin(np.arange(coef.shape[1]), self.free)
        if self.aliasing:
            coef = np.array([self.aliasing.cleared(row) for row in coef])
        return LinearRule(coef, np.zeros(len(coef)), aliased, self.unknowable)
