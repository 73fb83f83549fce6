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
from glmkit.engine.starts import constant_start, valid_start
from glmkit.engine.tweedie_responses import Responses
from glmkit.engine.working_linear import WorkingLinear
from glmkit.errors import DataError
from glmkit.families.family import Family
from glmkit.immutable import cached, immutable
from glmkit.progress import progress
from glmkit.sources.threads import blas_for

_MOST_ROUNDS = 40
_SETTLED = 1e-7  # the squared length, in standard errors, of the round that would follow the last
_NUDGE = 1e-3  # of a log strength, for the Hessian
_SEPARATED = 1e-2  # an objective that only a fit of every row can have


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
            moved = (_renewed(_renewed(point.moved(step), problem), problem) for step in steps)
            gradients = np.array([each.derivatives[0] for each in moved])
        differences = (gradients[:-1] - gradients[-1]) / _NUDGE
        return (differences + differences.T) / 2

    def criterion_under(self, family: Family) -> float:
        """At the same strengths, for a family whose theta or power differs a little."""
        problem = self.point.model.problem.varied(family=family)
        criterion = replace(self.point.criterion, responses=_responses(problem))
        return _renewed(self.point, problem, criterion).loss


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
    family, chosen = problem.family, np.isnan(given)
    # Responses of 0 and 1 cannot show a dispersion, even to a quasi family.
    is_binary = working and family.counts_trials and not problem.source.totals.fractions
    if dispersion is None and (is_binary or not family.likelihood_has_dispersion):
        dispersion = family.dispersion or 1.0
    shapes, fixed = penalty.shapes[chosen], penalty.at(np.where(chosen, 0.0, given))
    problem = problem.penalised(fixed + shapes.sum(axis=0))
    responses = None if working or dispersion else _responses(problem)
    search = _Search(problem, shapes, fixed, given, dispersion, precision, responses, working)
    with np.errstate(all="ignore"), blas_for(problem.source.totals.rows, problem.layout.others):
        choice = search.run() if near is None else search.resumed(near.point)
        if family.linear or working or (choice.converged and choice.limit != "separation"):
            return choice
        fallback = replace(search, working=True).run()
    return replace(fallback, limit="separation" if choice.limit == "separation" else fallback.limit)


@immutable
class _Search:
    problem: Problem
    shapes: Floats
    fixed: Floats
    given: Floats
    dispersion: float | None
    precision: float | None
    responses: Responses | None
    working: bool

    def run(self) -> Choice:
        model = self._first_model()
        logs = np.array([_balance(model, shape) for shape in self.shapes])
        if len(model.problem.free) - np.count_nonzero(model.problem.penalty) > 1:
            root = model.mode(self.fixed + np.exp(logs) @ self.shapes).root
            problem, aliasing = without_aliased(model.problem, root)
            model = WorkingLinear.at(problem, aliasing.cleared(model.coef)) if aliasing else model
        criterion = self._criterion(model.problem)
        starts = [logs]
        if len(logs) == 1 and len(criterion.held) and not self.fixed.any():
            starts = [np.array([peak]) for peak in peaks(criterion, model)]
        exact = replace(criterion, responses=self.responses)
        choices = (self._settled(Point(criterion, model, logs), exact) for logs in starts)
        return min(choices, key=lambda choice: (choice.limit == "separation", choice.criterion))

    def resumed(self, point: Point) -> Choice:
        """From the end of a search under a nearby family."""
        problem = replace(self.problem, free=point.model.problem.free)
        criterion = replace(point.criterion, responses=self.responses)
        return self._settled(_renewed(point, problem, criterion), criterion)

    def _first_model(self) -> WorkingLinear:
        """At a constant mean or, where passes are dear, at the choice for a sample."""
        problem, scales = self.problem, self.problem.scales
        coef = constant_start(problem)
        sample = problem.source.sample if problem.large and not problem.family.linear else None
        if sample and sample.totals.rows > 10 * len(problem.free):
            # One row's worth of prior keeps levels finite that the sample has missed or separated.
            information = scales.information / problem.source.totals.rows
            prior = information * (problem.magnitudes / scales.eta_unit) ** 2 / 2
            prior[problem.penalty > 0] = prior[: problem.has_free_intercept] = 0
            sampled = replace(problem, source=sample, penalty=problem.penalty + prior)
            pilot = replace(self, problem=sampled, fixed=self.fixed + prior)
            coef = replace(pilot, responses=None, working=True).run().coef
        model = WorkingLinear.at(problem, coef)
        return (
            WorkingLinear.at(problem, valid_start(problem).coef) if model.deviance == inf else model
        )

    def _criterion(self, problem: Problem) -> Criterion:
        held = problem.free[(self.fixed + self.shapes.sum(axis=0))[problem.free] > 0]
        flat = len(problem.free) - len(held)
        rows = problem.source.totals.rows - flat
        if rows < 1 + (self.dispersion is None and self.precision is None and len(held) > 0):
            raise TooFewRows("There are too few rows to choose a penalty from. Give penalty=.")
        return Criterion(self.shapes, self.fixed, held, flat, rows, self.dispersion, self.precision)

    def _settled(self, point: Point, criterion: Criterion) -> Choice:
        """From a point on a first model, to a peak of the evidence."""
        problem, last, pace = point.model.problem, np.zeros(len(point.logs)), 1.0
        # The share of its distance to go that a round leaves is about the rows' mean leverage.
        left = min(1.0, 10 * len(problem.free) / problem.source.totals.rows)
        for rounds in progress(range(1, _MOST_ROUNDS + 1), "Choosing the penalty"):
            best, converged = descend(point)
            move, metric = best.logs - point.logs, best.derivatives[1]
            size = abs(move @ metric @ move) + point.fall / point.dispersion
            if problem.family.linear or (rounds > 1 and size * left**2 < _SETTLED):
                return Choice(best, self.given, converged, rounds, best.limit)
            if not self.working and problem.can_separate and _is_separated(point):
                return Choice(best, self.given, False, rounds, "separation")
            if rounds > 2 and (change := (last - move) @ metric @ (last - move)) > 0:
                # Aitken's secant to where the move is zero.
                pace *= last @ metric @ (last - move) / change
                pace = np.clip(pace, 0.1, 1 if np.abs(move).max() > 1 else 3) if pace > 0 else 1.0
            point, last = (
                self._next(best if pace == 1 else point.moved(pace * move), criterion),
                move,
            )
        return Choice(point, self.given, False, _MOST_ROUNDS, point.limit)

    def _next(self, point: Point, criterion: Criterion) -> Point:
        """The same strengths on a new model, at their fit or near enough to it."""
        problem = point.model.problem.varied(observed=False)
        model = WorkingLinear.at(problem, point.coef, None if self.working else point.root)
        surprise = abs(model.objective(point.penalties) - point.objective)
        if not surprise < 0.25 * point.fall + 1e-4 * point.dispersion:
            is_better = model.objective(point.penalties) < point.model.objective(point.penalties)
            start = point.coef if is_better else point.model.coef
            fitted = optimise(replace(problem, penalty=point.penalties, is_local=True), start)
            model = WorkingLinear.at(problem, fitted.coef, None if self.working else fitted.root)
        return Point(criterion, model, point.logs)


def _renewed(point: Point, problem: Problem, criterion: Criterion | None = None) -> Point:
    """The same strengths, on the exact model at the point's own coefficients."""
    model = WorkingLinear.at(problem, point.coef, point.root)
    return Point(criterion or point.criterion, model, point.logs)


def _is_separated(point: Point) -> bool:
    return point.model.objective(point.penalties) < _SEPARATED * (
        point.model.problem.scales.fixed_unit or 0
    )


def _responses(problem: Problem) -> Responses | None:
    """The family's own likelihood for the dispersion, if that differs from the normal's."""
    family = problem.family
    if family.likelihood_has_dispersion and family.log_density and family.variance_power:
        return Responses.of(problem.source, family.variance_power)
    return None


def _balance(model: WorkingLinear, shape: Floats) -> float:
    """The log of a strength that weighs as much as the rows, on the middle one of its columns."""
    logs = np.log(model.squares / shape)
    logs = np.sort(logs[np.isfinite(logs)])
    return float(logs[len(logs) // 2]) if len(logs) else 0.0
