"""A family's optimum: by R's path where that works, and by Newton's method where it does not."""

from functools import partial
from math import inf

from glmkit.arrays import Floats
from glmkit.engine.irls import NEAR, R_ITERATIONS, Optimum, irls, least_squares
from glmkit.engine.line_search import halving
from glmkit.engine.many_columns import MANY_COLUMNS, without_cross_products
from glmkit.engine.multistart import highest_peak
from glmkit.engine.newton import clearance, newton, with_expected_curvature
from glmkit.engine.objective import Evaluation
from glmkit.engine.problem import Problem
from glmkit.engine.starts import constant_start, head_start, quasi_newton, step_size, valid_start
from glmkit.engine.working_set import suits_working_sets
from glmkit.errors import DataError
from glmkit.linalg.root import Root
from glmkit.sources.threads import blas_for

_CLEAR = 1e-4  # of the boundary, as a share of the typical row's gap
_PRODUCTS_IN_A_ROW = 1000  # multiplications in BLAS that take as long as one row of a pass


def optimise(problem: Problem, start: Floats | None = None) -> Optimum:
    """Minimise the problem's objective. A `start` that is not valid is passed over."""
    with blas_for(problem.source.totals.rows, problem.layout.others):
        if problem.family.linear:
            origin = problem.evaluate(_mean_start(problem))
            if origin.objective == inf:
                raise DataError(
                    "Some values are too large to square under these weights. Change the unit of "
                    "the weights, the offset or the largest column."
                )
            return least_squares(problem, origin, problem.penalty is not None)
        optimum = _nearest_peak(problem, start)
        is_unique = problem.family.concave or not len(problem.free)
        return optimum if is_unique or problem.is_local else highest_peak(problem, optimum)


def _nearest_peak(problem: Problem, start: Floats | None) -> Optimum:
    is_cold = start is None
    if is_cold and problem.large:
        start = _by_treatment_coding(problem)
        start = _from_sample(problem) if start is None else start
    point = _r_start(problem) if start is None else problem.evaluate(problem.admitted(start))
    if point is None or point.objective == inf:
        point, is_cold = valid_start(problem), True
        if suits_working_sets(problem) and not problem.family.canonical:
            # Rows that the sample missed are over the boundary, and scoring would stall on them.
            return with_expected_curvature(problem, newton(problem, point.coef), 0)
    if not is_cold and _is_at_boundary(problem, point.coef):
        # From this near, each step could only double the gap.
        coef = point.coef + _CLEAR * (valid_start(problem).coef - point.coef)
        return with_expected_curvature(problem, newton(problem, coef), 0)

    attempt = _by_scoring(problem, point, start is None)
    if attempt.converged and not _is_at_boundary(problem, attempt.coef):
        return attempt
    constant = valid_start(problem)
    is_useful = attempt.objective < constant.objective and not (is_cold and problem.family.bounded)
    found = newton(problem, attempt.coef if is_useful else constant.coef)
    gain = attempt.deviance - found.deviance
    if attempt.converged and not found.on_boundary and gain < 1e-5 * found.unit:
        return attempt
    return with_expected_curvature(problem, found, attempt.iterations)


def _by_scoring(problem: Problem, point: Evaluation, steps_taken: int) -> Optimum:
    """Fisher scoring, as R does it. It soon gives up if its steps must be halved."""
    is_last = partial(_is_last, problem) if problem.large else None
    search = halving(2 if problem.large else 8)
    optimum = irls(problem, point, R_ITERATIONS - steps_taken, is_last, search)
    optimum = optimum._replace(iterations=optimum.iterations + steps_taken)
    if is_last and problem.penalty is not None:
        # The last step had no pass of its own, so only its objective is known.
        deviance = optimum.objective - float(problem.penalty @ optimum.coef**2)
        optimum = optimum._replace(deviance=max(deviance, 0.0))
    return optimum


def _is_at_boundary(problem: Problem, coef: Floats) -> bool:
    return problem.family.has_attainable_bound and clearance(problem, coef) < _CLEAR


def _mean_start(problem: Problem) -> Floats:
    """Least squares needs no start, but loses fewer digits on residuals that are centred."""
    coef, totals = problem.fixed.copy(), problem.source.totals
    if problem.has_free_intercept:
        coef[0] = totals.mean - totals.sum_offset / totals.weight
    return coef


def _by_treatment_coding(problem: Problem) -> Floats | None:
    """Start from the same model with its widest factor treatment-coded, if it is coded otherwise.

    Only then is that factor's block diagonal under a sample's prior, or beside aliased columns.
    """
    if not problem.recoding:
        return None
    coef = _nearest_peak(problem.varied(layout=problem.recoding.layout), None).coef
    return problem.recoding.basis.to_model(coef)


def _from_sample(problem: Problem) -> Floats | None:
    layout, start = problem.layout, constant_start(problem)
    is_wide = layout.dense >= MANY_COLUMNS and len(problem.free) >= MANY_COLUMNS
    if is_wide and problem.source.in_memory and not problem.family.bounded:
        return without_cross_products(problem, start)
    if (sample := problem.source.sample) is None:
        return None
    is_costly = layout.width * layout.others**2 > _PRODUCTS_IN_A_ROW * problem.source.totals.rows
    if is_costly and layout.cells and problem.source.in_memory:
        # Two wide factors cost more to factorise than to pass over, so a sample saves nothing.
        first = None if problem.family.bounded else _first_step(problem)
        return quasi_newton(problem, *(first or (start, None)))
    return head_start(problem, sample, start, layout.dense <= 12 and layout.others < 500)


def _first_step(problem: Problem) -> tuple[Floats, Root] | None:
    """R's first step and its root, whose weights already follow each level's responses."""
    if (first := problem.first_point()).objective == inf:
        return None
    root = first.root()
    return first.coef + root.solve(first.gradient), root


def _r_start(problem: Problem) -> Evaluation | None:
    first = _first_step(problem)
    return problem.evaluate(first[0]) if first else None


def _is_last(problem: Problem, point: Evaluation, step: Floats, decrement: float) -> bool:
    is_flat = decrement < (NEAR / 50) ** 2 * problem.scales.unit(point)
    return is_flat or step_size(problem, point, step, decrement) < 1


def past_plateau(problem: Problem, optimum: Optimum) -> Optimum:
    """Go on while the means move, and keep the result if it is better.

    A row with an extreme x holds all the curvature until its fit is exact, so the deviance can
    be flat for a dozen steps before the other rows are heard.
    """
    scales = problem.scales
    if optimum.on_boundary or not scales.is_moving(optimum.step):
        return optimum

    def is_still(point: Evaluation, step: Floats, decrement: float) -> bool:
        return not scales.is_moving(step) and _is_last(problem, point, step, decrement)

    found = newton(problem, optimum.coef, is_still)
    if optimum.objective - found.objective < 1e-4 * optimum.unit:
        return optimum
    return with_expected_curvature(problem, found, optimum.iterations)
