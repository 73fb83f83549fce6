"""The figures that describe an additive model. Each is found when it is first asked for."""

from functools import partial
from math import inf, nan
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.engine.estimate import Estimate
from glmkit.engine.evidence import Choice
from glmkit.engine.penalty import Penalty
from glmkit.engine.problem import Problem, RowLikelihood, RowWeights
from glmkit.formula.smooths.penalties import Smooth, smooths_of
from glmkit.immutable import cached, immutable
from glmkit.linalg.gram import Gram, gram_of
from glmkit.models.additive.freedom import Freedom
from glmkit.models.additive.shape import ShapeEffect
from glmkit.models.additive.smooth_tests import SmoothTest, curve_test, variance_test
from glmkit.results.coefficients import Coefficients
from glmkit.sources.source import Block


class SavedMeasures(NamedTuple):
    """Those of a loaded fit."""

    edf: Floats
    tests: Floats
    dispersion: float
    effective_df: float
    reference_df: float
    corrected_df: float
    adj_r_squared: float


@immutable
class Measures:
    """Those of a fit that has its rows."""

    fitted: Estimate
    coefficients: Coefficients
    freedom: Freedom
    penalty: Penalty
    choice: Choice
    shape_effect: ShapeEffect | None  # if theta or the power was estimated
    dispersion: float

    @cached
    def _smooths(self) -> list[Smooth]:
        return smooths_of(self.coefficients.design)

    @property
    def edf(self) -> Floats:
        """Of each smooth."""
        return np.array([self.freedom.effective[smooth.span].sum() for smooth in self._smooths])

    @property
    def effective_df(self) -> float:
        return float(self.freedom.effective.sum())

    @property
    def reference_df(self) -> float:
        return float(self.freedom.reference.sum())

    @cached
    def corrected_df(self) -> float:
        choice = self.choice
        if not (is_chosen := np.isnan(choice.given)).any() or not self.dispersion > 0:
            return self.effective_df
        shares = (choice.strengths[:, None] * self.penalty.shapes)[is_chosen]
        problem, slopes, hessian = self.fitted.problem, choice.slopes, choice.hessian
        if self.shape_effect:
            slopes, hessian = self.shape_effect.appended(slopes, hessian)
            shares = np.pad(shares, [(0, 1), (0, 0)])  # The shape has no part in the penalty.
        stored = np.array([*map(problem.layout.expand, (self.fitted.coef, *slopes))])
        with np.errstate(all="ignore"):
            moves = (
                problem.source.reduce(partial(_moves, problem.rowwise, stored)) / self.dispersion
            )
        return self.freedom.corrected(shares, hessian / 2, moves, self._smooths)

    @cached
    def adj_r_squared(self) -> float:
        """One less the ratio of two unbiased variances: of the residuals, and of the response."""
        source, rowwise = self.fitted.problem.source, self.fitted.problem.rowwise
        stored, rows = rowwise.layout.expand(self.fitted.coef), source.totals.rows
        with np.errstate(all="ignore"):
            sums, squares = source.reduce(partial(_gap_sums, rowwise, stored, source.totals.mean))
            left, total = squares - sums**2 / rows
            return float(1 - left * (rows - 1) / (total * (rows - self.effective_df) or nan))

    @cached
    def tests(self) -> Floats:
        """A `SmoothTest` for each smooth."""
        with np.errstate(all="ignore"):
            return np.array(list(map(self._test, self._smooths)), float).reshape(-1, 3)

    def _test(self, smooth: Smooth) -> SmoothTest:
        found, columns = self.coefficients, np.array(smooth.span)
        rank = self.freedom.reference[columns].sum()
        if found.infinite[columns].any() or not 0 < self.dispersion < inf:
            return SmoothTest(rank, nan, nan)
        if self.freedom.penalty[columns].all():
            return variance_test(found, self.freedom, smooth, self._smooths)
        return curve_test(found, columns, self._products.among(columns).written_out().square, rank)

    @cached
    def _products(self) -> "Products":
        problem = self.fitted.problem
        stored = problem.layout.expand(self.fitted.coef)
        return Products(problem, partial(problem.rowwise.weights, stored))


class Products:
    """X'WX of the user's columns, from one pass over the rows."""

    def __init__(self, problem: Problem, weigh: RowWeights) -> None:
        self._layout = problem.layout.uncentred()
        self._sums = problem.varied(layout=self._layout).curvature_under(weigh).products

    def among(self, columns: Indices) -> Gram:
        return gram_of(self._layout, self._sums, columns).untied(self._layout.nested - 1)


def _moves(rowwise: RowLikelihood, stored: Floats, block: Block) -> Floats:
    """J'X'WXJ, where `stored` holds the coefficients and then their slopes J."""
    changes = rowwise.layout.view(block.x).times(stored[1:])
    weights = rowwise.weights(stored[0], block)
    return (changes if weights is None else changes * weights).dot(changes.T)


def _gap_sums(
    rowwise: RowLikelihood, stored: Floats, mean: float, block: Block
) -> tuple[Floats, Floats]:
    """Of the response less the fit, and less its mean."""
    fitted = rowwise.family.link.inverse(rowwise.eta(stored, block))
    gaps = np.array([block.y - fitted, block.y - mean])
    gaps *= np.sqrt(block.weighted(np.ones(len(block.y))))
    return gaps.sum(axis=1), np.vecdot(gaps, gaps)
