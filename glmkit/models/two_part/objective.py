"""Minus twice the log-likelihood, as an objective for the driver.

A vector of coefficients has those of the design's columns, and last the log of theta.
"""

from dataclasses import replace
from functools import partial
from math import inf, isfinite, log
from typing import Self

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.objective import Evaluation, Objective, with_penalty
from glmkit.engine.problem import GLM_TOLERANCE
from glmkit.engine.scales import Scales
from glmkit.immutable import cached, immutable
from glmkit.linalg.curvature import Curvature
from glmkit.linalg.indefinite import IndefiniteCurvature, refined_triangle
from glmkit.linalg.loadings import Centring, Loadings
from glmkit.linalg.matrix import CrossProducts
from glmkit.linalg.root import Root, stack_triangles
from glmkit.linalg.side_by_side import SideBySide
from glmkit.models.two_part.rows import TwoPartRows, Weigh
from glmkit.models.two_part.separation import InfinitePredictors

REACH = 3.0  # the longest step that is trusted, in a linear predictor


@immutable
class TwoPart(Objective):
    """A coefficient that is not free stays where it starts."""

    rowwise: TwoPartRows
    damping: float = 0.0  # added to the curvature alone, as a share of a typical one

    @cached
    def scales(self) -> Scales:
        totals = self.source.totals
        rows, weight = totals[:2]
        size = weight + totals.sum_y * log(2 + totals.y_range[1])
        unit = min(1.0, weight / rows)
        return Scales(0.5, 0.0, 1.0, size, weight / 4, True, unit, rows, self.magnitudes)

    @property
    def cases(self) -> InfinitePredictors:
        return InfinitePredictors(self.rowwise)

    @property
    def magnitudes(self) -> Floats:
        return self.layout.magnitudes

    @cached
    def centring(self) -> Centring:
        size = self.layout.size
        spans = dict(zip("czt", [*self.rowwise.columns.spans, range(size - 1, size)], strict=True))
        return Loadings.side_by_side(spans, [""] * size).centring(self.layout)

    def holding(self, place: int) -> Self:
        return replace(self, free=self.free[self.free != place])

    def poisson(self) -> Self:
        return self.holding(self.layout.size - 1).varied(has_theta=False)

    def uncentred(self) -> Self:
        columns = self.rowwise.columns
        return self.varied(columns=SideBySide(columns.base.uncentred(), columns.spans))

    def cut(self, coef: Floats, far: float) -> int | None:
        """If no row's log odds are within `far` of zero, how many rows they make zeros."""
        doubtful, zeros = self.source.reduce(partial(self.rowwise.sides, self.stored(coef), far))
        return None if doubtful else int(zeros)

    def evaluate(self, coef: Floats, curvature: bool = True) -> Evaluation:
        stored = self.stored(coef)
        deviance, sums, products = self.source.reduce(partial(self.rowwise.sums, stored, curvature))
        gradient = self.layout.contract(sums)
        root = products and partial(self._root, products, stored, gradient)
        point = self._penalised(coef, deviance, gradient, root)
        is_valid = not products or isfinite(products.square.trace())
        return point if is_valid else point._replace(objective=inf)

    def _root(self, products: CrossProducts, stored: Floats, gradient: Floats) -> Root:
        ridge = self.penalty
        if self.damping and ridge is None:
            ridge = self.damping * self.scales.information * self.magnitudes**2
        rows = partial(_Rows, self, partial(self.rowwise.weights, stored), ridge)
        floors = np.abs(gradient) * self.magnitudes / REACH
        curvature = IndefiniteCurvature(self.layout, products, ridge, rows, floors)
        return curvature.root(self.free, None)

    def _prior_curvature(self) -> Curvature:
        weigh = self.rowwise.prior_weights
        products = self.source.reduce(partial(self.rowwise.cross_products, weigh))
        return Curvature(self.layout, products, None, partial(_Rows, self, weigh, None))

    def structure(self, in_any_order: bool = False) -> Root:
        return self._prior_curvature().root(self.free, None)

    def ordered_structure(self) -> Root:
        return self._prior_curvature().ordered_root(self.free)


@immutable
class _Rows:
    """The rows under some weights, as `factorise` asks for them."""

    problem: TwoPart
    weigh: Weigh
    penalty: Floats | None

    def triangle(self, combinations: Floats) -> Floats:
        problem, rowwise = self.problem, self.problem.rowwise
        stored = problem.stored(combinations)
        rough = problem.source.reduce(
            partial(rowwise.triangle, self.weigh, stored), stack_triangles
        )

        def square_along(mixes: Floats) -> Floats:
            return problem.source.reduce(partial(rowwise.square, self.weigh, mixes @ stored))

        return with_penalty(refined_triangle(rough, square_along), combinations, self.penalty)

    def tolerances(self, norms: Floats) -> Floats:
        spans = self.problem.rowwise.columns.spans
        firsts = np.repeat([*(span.start for span in spans), -1], [*map(len, spans), 1])
        return self.problem.layout.tolerances(GLM_TOLERANCE, norms, norms[firsts])
