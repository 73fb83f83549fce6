"""The strengths of a penalty that make the data most probable.

A round makes the working linear model in one pass, and minimises the criterion on that without
the rows. For least squares one round is exact. For other families the model also carries the
slope of the weights, so that the rounds settle where the exact criterion is stationary.
"""

from dataclasses import replace
from math import inf, nan

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.driver import without_aliased
from glmkit.engine.optimise import optimise
from glmkit.engine.penalty import Penalty
from glmkit.engine.problem import Problem
from glmkit.engine.reml import Criterion, Limit, Point, descend
from glmkit.engine.spectrum import peaks
from glmkit.engine.starts import constant_start, sample_prior, valid_start
from glmkit.engine.tweedie_responses import Responses
from glmkit.engine.working_linear import WorkingLinear
from glmkit.errors import DataError
from glmkit.families.family import Family
from glmkit.immutable import cached, immutable
from glmkit.progress import progress
from glmkit.sources.threads import blas_for

_MOST_ROUNDS = 40
_SETTLED = 1e-6  # the squared length, in standard errors, of the round that would follow the last
_NUDGE = 1e-3  # of a log strength, for the Hessian
_LIGHTER = 2.0  # in the log: from too strong a start, a search falls on to the plateau at infinity
_TIED = 0.002  # a gap in the criterion that is too small to choose between peaks
_SEPARATED = 1e-2  # of one row's information: an objective that only an exact fit has


class TooFewRows(DataError):
    """The evidence is the same for a whole range of penalties."""


@immutable
class Choice:
    """Where a search ended. Derivatives are in the logs of the strengths that were not given."""

    point: Point
    given: Floats
    converged: bool
    rounds: int
    limit: Limit | None  # set if the evidence was still rising

    @property
    def strengths(self) -> Floats:
        strengths = self.given.copy()
        strengths[np.isnan(strengths)] = np.exp(self.point.logs)
        return strengths

    @property
    def coef(self) -> Floats:
        """The optimum of the problem under these strengths, as a start for its fit."""
        return self.point.coef

    @property
    def dispersion(self) -> float:
        return self.point.dispersion

    @property
    def criterion(self) -> float:
        """-2 log of the marginal likelihood."""
        return self.point.loss

    @property
    def slopes(self) -> Floats:
        """Of the coefficients, as (strengths, coefficients)."""
        return self.point.slopes

    @cached
    def hessian(self) -> Floats:
        """Of the criterion, with the dispersion profiled out."""
        point, problem = self.point, self.point.model.problem
        # With many rows the weights hardly feel the strengths.
        if problem.large or not problem.rowwise.observed:
            return point.derivatives[1]
        steps = np.eye(len(point.logs) + 1, len(point.logs)) * _NUDGE
        with np.errstate(all="ignore"):
            # The second model's drift is from a covariance that has moved too.
            moved = (_next(_next(point.moved(step), False)[0], False)[0] for step in steps)
            gradients = np.array([each.derivatives[0] for each in moved])
        differences = (gradients[:-1] - gradients[-1]) / _NUDGE
        return (differences + differences.T) / 2

    def under(self, family: Family) -> Point:
        """The same strengths, for a family whose theta or power differs a little."""
        return _under(self.point, family)


def choose_strengths(
    problem: Problem,
    penalty: Penalty,
    given: Floats | None = None,
    *,
    dispersion: float | None = None,
    precision: float | None = None,
    working: bool = False,
    near: Choice | None = None,
) -> Choice:
    """The strengths, where `given` is NaN, at which an unpenalised problem's evidence is highest.

    The dispersion is the family's, or is chosen too, unless either it or the prior's `precision`
    (a lone strength / dispersion) is given. With `working` the evidence is that of the working
    linear model at the fit, which has a peak even where the responses are separated.
    """
    given = np.full(len(penalty.shapes), nan) if given is None else given
    family, totals, chosen = problem.family, problem.source.totals, np.isnan(given)
    # Responses of 0 and 1 cannot show a dispersion, even to a quasi family.
    is_binary = working and family.counts_trials and not totals.fractions
    if dispersion is None and (is_binary or not family.likelihood_has_dispersion):
        dispersion = family.dispersion or 1.0
    shapes, fixed = penalty.shapes[chosen], penalty.at(np.where(chosen, 0.0, given))
    problem = problem.penalised(fixed + shapes.sum(axis=0))
    noise = dispersion, precision, None if working else _responses(problem)
    criterion = Criterion(shapes, fixed, problem.free, totals.rows, *noise)
    with np.errstate(all="ignore"), blas_for(totals.rows, problem.layout.others):
        starts = [_under(near.point, family)] if near else _starts(problem, criterion)
        choices = (_settled(start, given, working) for start in starts)
        choice = _best(*choices)
        if not (working or family.linear):
            choice = _or_rival(choice)
    if choice.converged or working or family.linear:
        return choice
    fallback = choose_strengths(problem, penalty, given, working=True)
    if choice.limit == "separation":
        return replace(fallback, limit=choice.limit)
    return replace(fallback, converged=False)


def _starts(problem: Problem, criterion: Criterion) -> list[Point]:
    """A point near each peak of a first model, which has no aliased column."""
    model = WorkingLinear.at(problem, _first_coef(problem, criterion))
    if model.deviance == inf:
        model = WorkingLinear.at(problem, valid_start(problem).coef)
    if criterion.flat > problem.has_free_intercept:
        problem, aliasing = without_aliased(problem, _balanced(criterion, model).root)
        if aliasing:
            model = WorkingLinear.at(problem, aliasing.cleared(model.coef))
            criterion = replace(criterion, free=problem.free)
    is_noise_chosen = criterion.dispersion is None and criterion.precision is None
    if criterion.degrees < 1 + (is_noise_chosen and len(criterion.held) > 0):
        raise TooFewRows("There are too few rows to choose a penalty from. Give penalty=.")
    if len(criterion.shapes) != 1 or criterion.fixed.any() or not len(criterion.held):
        return [_balanced(criterion, model)]
    return [Point(criterion, model, np.array([peak])) for peak in peaks(criterion, model)]


def _first_coef(problem: Problem, criterion: Criterion) -> Floats:
    """A constant mean or, where passes are dear, the choice for a sample."""
    sample = problem.source.sample if problem.large and not problem.family.linear else None
    if not sample or sample.totals.rows < 10 * len(problem.free):
        return constant_start(problem)
    prior = sample_prior(problem)
    prior[criterion.held] = 0
    penalty = Penalty(np.vstack([criterion.shapes, criterion.fixed + prior]))
    given = np.append(np.full(len(criterion.shapes), nan), 1.0)
    return choose_strengths(replace(problem, source=sample), penalty, given, working=True).coef


def _balanced(criterion: Criterion, model: WorkingLinear) -> Point:
    """Where each strength weighs somewhat less than the rows, on the middle one of its columns."""
    ratios = (logs[np.isfinite(logs)] for logs in np.log(model.squares / criterion.shapes))
    middles = [np.sort(logs)[len(logs) // 2] if len(logs) else 0.0 for logs in ratios]
    return Point(criterion, model, np.array(middles) - _LIGHTER)


def _best(*choices: Choice) -> Choice:
    return min(choices, key=lambda choice: (not choice.converged, choice.criterion))


def _or_rival(choice: Choice) -> Choice:
    """A first model may have led to a peak that the last one shows to be a lesser."""
    rival = descend(_balanced(choice.point.criterion, choice.point.model))[0]
    if choice.limit == "separation" or not rival.loss < choice.criterion - _TIED:
        return choice
    return _best(choice, _settled(_next(rival, False)[0], choice.given, False))


def _settled(point: Point, given: Floats, working: bool) -> Choice:
    """From a point on a first model, to a peak of the evidence."""
    problem, last, pace, is_fitted = point.model.problem, np.zeros(len(point.logs)), 1.0, False
    for rounds in progress(range(1, _MOST_ROUNDS + 1), "Choosing the penalty"):
        best, converged = descend(point)
        if problem.family.linear:
            return Choice(best, given, converged, rounds, best.limit)
        move, metric = best.logs - point.logs, best.derivatives[1]
        size = abs(move @ metric @ move) + (0 if is_fitted else point.fall / point.dispersion)
        # The share of the way that a round leaves undone goes with the coefficients to an event.
        events = min(point.criterion.rows, problem.scales.information / point.dispersion)
        undone = min(1.0, 10 * len(problem.free) / events)
        if rounds > 1 and size * undone**2 < _SETTLED:
            return Choice(best, given, converged, rounds, best.limit)
        if not working and _is_separated(point):
            return Choice(best, given, False, rounds, "separation")
        if rounds > 2 and (change := (last - move) @ metric @ (last - move)) > 0:
            # Aitken's secant to where the move is zero.
            pace *= last @ metric @ (last - move) / change
            pace = np.clip(pace, 0.1, 1 if np.abs(move).max() > 1 else 3) if pace > 0 else 1.0
        point, is_fitted = _next(best if pace == 1 else point.moved(pace * move), working)
        last = move
    if working:
        return Choice(point, given, False, _MOST_ROUNDS, point.limit)
    # Near separation the weights change too fast for a model to foresee, and rounds overshoot.
    point, converged = descend(_exactly(point, 0 * last), _exactly)
    if _is_separated(point):
        return Choice(point, given, False, _MOST_ROUNDS, "separation")
    return Choice(point, given, converged, _MOST_ROUNDS, point.limit)


def _exactly(point: Point, step: Floats) -> Point:
    """Moved with a whole fit, so that the criterion and its gradient owe nothing to a model."""
    moved = _refitted(point.moved(step), point.coef, False)
    return _under(moved, moved.model.problem.family)


def _next(point: Point, working: bool) -> tuple[Point, bool]:
    """The same strengths on a new model, and whether it took a whole fit to come near enough."""
    old, penalties = point.model, point.penalties
    model = WorkingLinear.at(old.problem, point.coef, None if working else point.root)
    surprise = abs(model.objective(penalties) - point.objective)
    if surprise < 0.25 * point.fall + 1e-4 * point.dispersion:
        return Point(point.criterion, model, point.logs), False
    start = min(old, model, key=lambda each: each.objective(penalties)).coef
    return _refitted(point, start, working), True


def _refitted(point: Point, start: Floats, working: bool) -> Point:
    """The same strengths, on the model at their own optimum."""
    problem = point.model.problem.varied(observed=False)
    problem = replace(problem, penalty=point.penalties, is_local=True)
    fitted = optimise(problem, start)
    model = WorkingLinear.at(problem, fitted.coef, None if working else fitted.root)
    return Point(point.criterion, model, point.logs)


def _under(point: Point, family: Family) -> Point:
    """The same strengths on the exact model of a family, at the point's own coefficients."""
    problem = point.model.problem.varied(family=family)
    criterion = replace(point.criterion, responses=_responses(problem))
    return Point(criterion, WorkingLinear.at(problem, point.coef, point.root), point.logs)


def _is_separated(point: Point) -> bool:
    """Whether every row is fitted exactly, though some lie where only infinity would do that."""
    problem = point.model.problem
    has_edge = any(edge.mean in problem.source.totals.y_range for edge in problem.family.edges)
    least = _SEPARATED * problem.scales.information / point.criterion.rows
    return has_edge and point.model.objective(point.penalties) < least


def _responses(problem: Problem) -> Responses | None:
    """The family's own likelihood for the dispersion, if that differs from the normal's."""
    family = problem.family
    if family.likelihood_has_dispersion and family.log_density and family.variance_power:
        return Responses.of(problem.source, family.variance_power)
    return None
