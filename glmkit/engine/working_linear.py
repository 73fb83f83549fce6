"""The working linear model at some coefficients: one pass, and then a fit under any penalty."""

from dataclasses import replace
from functools import partial
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.fitting import saturated_loglik
from glmkit.engine.irls import least_squares
from glmkit.engine.objective import Evaluation
from glmkit.engine.problem import Problem, RowLikelihood
from glmkit.immutable import cached, immutable
from glmkit.linalg.gram import gram_of
from glmkit.linalg.matrix import CrossProducts
from glmkit.linalg.root import MOST_INFLATION, Root
from glmkit.linalg.variance import RowVariance
from glmkit.sources.source import Block, extent

_NUDGE = 1e-4  # of eta, for the slope of the weights
_MOST_LOSS = 1e13  # the factor by which rounding may grow before a pass must refine a fit


class Mode(NamedTuple):
    """The model's fit under one penalty."""

    coef: Floats
    objective: float
    root: Root
    fall: float  # of the objective, from the coefficients at which the model was made


@immutable
class WorkingLinear:
    """The deviance as a quadratic, which for least squares it is."""

    problem: Problem
    coef: Floats
    deviance: float  # infinite if `coef` is not valid
    saturated: float  # the log-likelihood of a perfect fit, at a dispersion of one
    gradient: Floats
    products: CrossProducts
    drift: Floats  # the slope in the coefficients of log |X'WX + penalty|, through the weights

    @staticmethod
    def at(problem: Problem, coef: Floats, root: Root | None = None) -> "WorkingLinear":
        """Given the `root` of a penalised fit nearby, it has the observed weights and a drift."""
        layout = problem.layout
        variance = root and RowVariance.of(root, layout)
        problem = problem.varied(observed=root is not None)
        sums = partial(_sums, problem.rowwise, layout.expand(coef), problem.scales.eta_unit)
        deviance, saturated, vectors, products = problem.source.reduce(partial(sums, variance))
        gradient, drift = layout.contract(vectors)
        deviance = max(deviance, 0.0) if isfinite(deviance + vectors.sum()) else inf
        return WorkingLinear(problem, coef, deviance, saturated, gradient, products, drift)

    @cached
    def squares(self) -> Floats:
        """The diagonal of X'WX."""
        return gram_of(self.problem.layout, self.products, self.problem.free).squares()

    def objective(self, penalties: Floats) -> float:
        """At the model's own coefficients."""
        return self.deviance + float(penalties @ self.coef**2)

    def mode(self, penalties: Floats) -> Mode:
        problem = replace(self.problem, penalty=penalties)
        weigh = partial(problem.rowwise.weights, problem.layout.expand(self.coef))
        root = problem._curvature(self.products, weigh).root(problem.free, self.problem.recoding)
        start, gradient = self.objective(penalties), self.gradient - penalties * self.coef
        step = root.solve(gradient)
        fall = float(step @ gradient)
        loss = min(root.inflation, MOST_INFLATION) * fall * problem.source.totals.rows
        if problem.family.linear and loss > _MOST_LOSS * (start - fall):
            point = Evaluation(self.coef, self.deviance, start, gradient, lambda: root)
            refined = least_squares(problem, point, penalised=True)
            return Mode(refined.coef, refined.objective, root, fall)
        return Mode(self.coef + step, start - fall, root, fall)


def _sums(
    rowwise: RowLikelihood, stored: Floats, unit: float, variance: RowVariance | None, block: Block
) -> tuple[float, float, Floats, CrossProducts]:
    family, nested = rowwise.family, rowwise.layout.nested
    x, eta = rowwise.layout.view(block.x), rowwise.eta(stored, block)
    terms = family.terms(block.y, eta)
    vectors = np.zeros((2, len(stored)))
    vectors[0] = x.transposed_times(block.weighted(terms.score))
    weights = block.weights if terms.weight is None else block.weighted(terms.weight)
    if variance and not family.linear:
        weights = block.weighted(family.curvature(block.y, eta, terms))
        nudge = _NUDGE * np.abs([np.full(len(eta), unit), *rowwise.gaps(eta)]).min(axis=0)
        below, above = (
            family.curvature(block.y, near, family.terms(block.y, near))
            for near in (eta - nudge, eta + nudge)
        )
        vectors[1] = x.transposed_times(block.weighted(variance(x) * (above - below) / (2 * nudge)))
    if weights is not None and weights.min(initial=0) < 0:
        plus, minus = (x.cross_products(np.maximum(w, 0), nested) for w in (weights, -weights))
        products = CrossProducts._make(map(np.subtract, plus, minus))
    else:
        products = x.cross_products(weights, nested)
    (low, high), (least, most) = family.eta_range, extent(eta)
    deviance = block.total(terms.deviance) if low < least and most < high else inf
    return deviance, _saturated(rowwise, block), vectors, products


def _saturated(rowwise: RowLikelihood, block: Block) -> float:
    family = rowwise.family
    if family.log_density is None:  # the extended quasi-likelihood's
        return 0.0 if block.weights is None else float(np.log(block.weights).sum()) / 2
    # The other powers' is not simply a multiple of the log of the dispersion.
    is_apart = family.likelihood_has_dispersion and family.variance_power
    return 0.0 if is_apart else saturated_loglik(family, 1.0, block)
