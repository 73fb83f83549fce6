"""Softmax regression: the estimate, its covariance, and which coefficients are infinite."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from glmkit.arrays import Floats, Mask
from glmkit.classify.classes import class_weights
from glmkit.classify.linear import LinearRule, Span
from glmkit.engine.irls import Solution, irls
from glmkit.engine.line_search import bracket
from glmkit.engine.objective import Evaluation
from glmkit.engine.problem import GLM_TOLERANCE, LARGE_ROWS
from glmkit.engine.starts import quasi_newton, step_size
from glmkit.errors import FormulaError, LimitError
from glmkit.immutable import immutable
from glmkit.linalg.aliasing import NEGLIGIBLE, NullSpace
from glmkit.linalg.layout import Layout
from glmkit.linalg.root import Root
from glmkit.models.multinomial import separation
from glmkit.models.multinomial.softmax import Softmax, SoftmaxRows
from glmkit.sources.model_data import ModelData

MAX_CLASSES, MAX_COEFFICIENTS = 200, 5000
_ITERATIONS = 100
# The falls in deviance at which a fit that is still moving is searched for separation. An early
# search spares the many steps in which infinite coefficients would drift.
_SEARCHES = (1e-2, 1e-9, 1e-9)
_FADING = 10.0 ** -np.arange(8)


@immutable
class Multinomial:
    """The maximum likelihood estimate. Arrays by class leave out the first, but for the rule's."""

    rule: LinearRule
    factor: Floats  # any x classes x columns: the user's coefficients have covariance F'F
    infinite: Mask  # classes x columns
    deviance: float
    weight: float  # the rows, under the prior weights
    iterations: int
    converged: bool

    @property
    def rank(self) -> int:
        return len(self.infinite) * int(np.count_nonzero(~self.rule.aliased))

    @property
    def aic(self) -> float:
        return self.deviance + 2 * self.rank

    @property
    def bic(self) -> float:
        return self.deviance + float(np.log(self.weight)) * self.rank

    def coefficients(self, layout: Layout) -> Floats:
        return self.rule.coefficients(layout)[1:]

    def std_errors(self) -> Floats:
        errors = np.sqrt(np.einsum("ikj,ikj->kj", self.factor, self.factor))
        return np.where(self.rule.aliased, np.nan, np.where(self.infinite, np.inf, errors))

    def vcov(self) -> Floats:
        errors = self.std_errors().ravel()
        factor = self.factor.reshape(len(self.factor), len(errors))
        matrix, unknown = factor.T @ factor, ~np.isfinite(errors)
        matrix[unknown] = matrix[:, unknown] = np.nan
        np.fill_diagonal(matrix, errors**2)
        return matrix

    def wald_tests(self, layout: Layout) -> Floats:
        """For each coefficient, its estimate, error, z and two-sided p-value."""
        estimates, errors = self.coefficients(layout).ravel(), self.std_errors().ravel()
        z = np.where(self.infinite.ravel(), np.nan, estimates / errors)
        return np.column_stack([estimates, errors, z, 2 * special.ndtr(-np.abs(z))])


def multinomial(data: ModelData, count: int) -> Multinomial:
    """Fit `count` classes."""
    layout = data.layout
    _check_size(count, layout.size)
    with np.errstate(all="ignore"):
        span = Span.of(data, GLM_TOLERANCE)
        if not len(span.free):
            raise FormulaError("multinom needs an intercept, or a predictor that is not all zero.")
        problem = Softmax(data.source, SoftmaxRows(layout), span.free, count - 1)
        start = np.zeros((count - 1, len(span.free)))
        if data.design.terms.intercept:
            weights = class_weights(data.source, count)
            start[:, 0] = np.log(weights[1:] / weights[0])
        solution = _solved(problem, start.ravel())
    return Multinomial(
        span.rule(np.vstack([np.zeros(layout.size), problem.by_class(solution.coef)])),
        layout.to_user(problem.by_class(solution.root.whitener)),
        _infinite(problem, solution.root),
        solution.deviance,
        data.source.totals.weight,
        solution.iterations,
        bool(solution.converged),
    )


def _check_size(count: int, columns: int) -> None:
    if count > MAX_CLASSES or (count - 1) * columns > MAX_COEFFICIENTS:
        raise LimitError(
            f"{count:,} classes and {columns:,} columns make {(count - 1) * columns:,} "
            f"coefficients. multinom is limited to {MAX_CLASSES} classes and "
            f"{MAX_COEFFICIENTS:,} coefficients; lda and naive_bayes take more."
        )


def _solved(problem: Softmax, start: Floats) -> Solution:
    is_large = problem.source.totals.rows >= LARGE_ROWS
    solution = _optimum(problem, _head_start(problem, start) if is_large else start)
    if _is_optimal(problem, solution):
        return solution
    # A step overshot to where probabilities underflow. A fading penalty keeps the steps short.
    coef, iterations = start, solution.iterations
    for strength in problem.scales.information * _FADING:
        held = replace(problem, penalty=strength * problem.scales.magnitudes**2, anchor=start)
        stage = irls(held, held.evaluate(coef), line_search=bracket)
        coef, iterations = stage.coef, iterations + stage.iterations
    solution = _optimum(problem, coef)
    converged = _is_optimal(problem, solution)
    return solution._replace(iterations=iterations + solution.iterations, converged=converged)


def _is_optimal(problem: Softmax, solution: Solution) -> bool:
    """The loop cannot see a slope in a direction that has lost its curvature."""
    if not (solution.converged and solution.root.singular):
        return solution.converged
    slopes = problem.evaluate(solution.coef, curvature=False).gradient / problem.scales.magnitudes
    return bool(np.abs(slopes).max() < 1e-6 * problem.scales.size)


def _head_start(problem: Softmax, start: Floats) -> Floats:
    """For many rows: fit a sample, then close in by passes that skip the cross-products."""
    sample, totals = problem.source.sample, problem.source.totals
    if sample is None:
        return start
    # A weak prior keeps finite what the sample has missed or separated.
    prior = 0.1 * totals.weight / totals.rows * problem.scales.magnitudes**2
    pilot = replace(problem, source=sample, penalty=prior, anchor=start)

    def within_noise(point: Evaluation, step: Floats, decrement: float) -> bool:
        return decrement < problem.size * pilot.scales.unit(point)

    rough = irls(pilot, pilot.evaluate(start), 12, within_noise)
    if not problem.source.in_memory:
        return rough.coef
    # Where the prior outweighs a few dozen rows, the sample's curvature is not to be trusted.
    is_informed = (rough.root.variances * prior).max() < 0.05
    share = sample.totals.weight / totals.weight
    return quasi_newton(problem, rough.coef, rough.root if is_informed else None, share)


def _is_last(
    problem: Softmax, fall: float, point: Evaluation, step: Floats, decrement: float
) -> bool:
    if step_size(problem, point, step, decrement) < 1:
        return True
    # At a finite optimum the steps die away with the fall. Under separation they do not.
    is_drifting = problem.scales.movement(step) > 0.3 or fall == _SEARCHES[-1]
    return is_drifting and decrement < fall * problem.scales.unit(point)


def _is_settled(problem: Softmax, solution: Solution) -> bool:
    """Probabilities that round to 1 give no step, but they leave enormous variances."""
    scales = problem.scales
    variance = (solution.root.variances * scales.magnitudes**2).max() * solution.unit
    return solution.converged and scales.movement(solution.step) < 1e-3 and variance < 1e8


def _optimum(problem: Softmax, coef: Floats) -> Solution:
    """The optimum or, under separation, the limit that the likelihood tends to."""
    direction, iterations = None, 0
    for search, fall in enumerate(_SEARCHES, 1):
        solution = irls(
            problem, problem.evaluate(coef), _ITERATIONS, partial(_is_last, problem, fall)
        )
        coef, iterations = solution.coef, iterations + solution.iterations
        is_explained = direction is not None or not solution.root.singular
        if (is_explained and _is_settled(problem, solution)) or search == len(_SEARCHES):
            break
        bound = max(5 * fall, 1e-4) * solution.unit
        if (found := separation.find_direction(problem, coef, bound)) is not None:
            problem, direction = separation.without_separated(problem, found), found
        elif fall == _SEARCHES[-1]:
            break
    if problem.source.totals.rows < LARGE_ROWS:
        solution = solution._replace(root=problem.evaluate(coef).root())
    if direction is not None:
        coef = separation.pushed_out(problem, coef, direction)
    return solution._replace(coef=coef, iterations=iterations)


def _infinite(problem: Softmax, root: Root) -> Mask:
    """With the aliased columns gone, only separation leaves a null space."""
    layout, magnitudes = problem.rowwise.layout, problem.scales.magnitudes
    direction = (
        NullSpace.of(root, magnitudes).generic_direction(magnitudes)
        if root.singular
        else np.zeros(root.size)
    )
    direction[np.abs(direction * magnitudes) < NEGLIGIBLE] = 0
    return np.abs(layout.to_user(problem.by_class(direction)) * layout.magnitudes) >= NEGLIGIBLE
