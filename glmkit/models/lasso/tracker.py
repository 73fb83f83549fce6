"""A team of fits to glmnet's objective, which go from one penalty to another together."""

from functools import partial
from math import inf, isclose, isfinite, prod, sqrt
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats, Mask
from glmkit.errors import DataError
from glmkit.families.family import Family
from glmkit.immutable import immutable
from glmkit.models.lasso.descent import (
    ALONG_PATH,
    DEGREE,
    EXACT,
    IN_FOLDS,
    TIE_BREAK,
    Costs,
    Descent,
    run_together,
)
from glmkit.models.lasso.folds import Team
from glmkit.models.lasso.hessian import WorkingSet, is_sparse
from glmkit.models.lasso.losses import Deviance, Loss, Point, Sample, SquaredError
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Source

_FREE_IN_TIES = 1e-4  # a free column's tie-break, beside a penalised one's


@immutable
class ElasticNet:
    """A model, but for the size of its penalty."""

    data: ModelData
    family: Family
    penalised: Mask
    l1_ratio: float
    scale: bool

    @property
    def intercept(self) -> bool:
        return bool(self.data.design.intercepts)

    @property
    def takes_one_pass(self) -> bool:
        """Whether it is least squares, with few enough columns to hold all their cross-products."""
        most = np.clip(self.data.rows // 2, 200, 1500) if self.data.source.in_memory else inf
        return bool(self.family.linear and self.data.layout.dense <= most)

    def is_at_edge(self, mean: float) -> bool:
        """Whether responses with this mean make the intercept infinite."""
        edges = self.family.edges if self.intercept else ()
        return any(isclose(mean, edge.mean, rel_tol=1e-14) for edge in edges)


class _Rates(NamedTuple):
    """A member's costs for each unit of lambda, from its own rows."""

    sizes: Floats  # what `l1` would be for a pure lasso with no free columns
    l1: Floats
    ridge: Floats
    tie_break: Floats
    norms: Floats  # of the columns, times the root of the mean working weight

    @staticmethod
    def of(model: ElasticNet, sample: Sample, curvature: float, is_fold: bool) -> "_Rates":
        (weight, means, _), variances = sample.columns, sample.columns.variances
        is_constant = variances <= 1e-14 * means**2
        variances = np.where(is_constant, means**2, variances)
        # A constant column has a part only where there is no intercept to play it.
        is_out = is_constant & (model.intercept | (means == 0))
        is_out[: model.intercept] = False
        variances[variances == 0] = 1
        # As in glmnet, the penalty's factors average one over the columns, the free ones included.
        factor = weight * (len(means) - model.intercept) / model.penalised.sum()
        sizes = np.sqrt(variances) if model.scale else np.ones(len(means))
        l1 = np.where(is_out, inf, factor * model.l1_ratio * sizes * model.penalised)
        ridge = factor * (1 - model.l1_ratio) * sizes**2 * model.penalised
        if model.family.linear:
            # glmnet scales a Gaussian response, which changes the balance of the two penalties.
            level = 0 if model.intercept else sample.response.means[0]
            ridge /= sqrt(sample.response.variances[0] + level**2) or 1
        squares = curvature * weight * variances
        tie_break = TIE_BREAK * squares * (np.arange(len(means)) >= model.intercept)
        if not is_fold:
            # A free factor's contrasts depend on its first level, so they must hardly count in a
            # tie. A fold may lack that level, and then needs the tie-break to fix the others.
            tie_break[~model.penalised] *= _FREE_IN_TIES
        return _Rates(factor * sizes, l1, ridge, tie_break, np.sqrt(squares))

    def at(self, lambda_: float) -> Costs:
        return Costs(lambda_ * self.l1, lambda_ * self.ridge + self.tie_break)

    def only(self, columns: Mask) -> Costs:
        """These columns are free, and the others stay at zero."""
        return Costs(np.where(columns & (self.l1 < inf), 0, inf), self.tie_break)


class Tracker:
    """It starts at the fits of the free columns. Folds that leave nothing to fit are left out."""

    def __init__(self, model: ElasticNet, source: Source, team: Team) -> None:
        origin, curvature = _origin(model)
        self._model, (self._loss, samples) = model, _loss(model, source, team, origin)
        weights = [sample.columns.weight for sample in samples]
        self.held_weights = {m: weights[0] - weight for m, weight in enumerate(weights) if m}
        members = [
            member
            for member, sample in enumerate(samples)
            if weights[member] and not model.is_at_edge(sample.response.means[0])
        ]
        starts = self._loss.evaluate(members, [origin] * len(members))
        if not isfinite(starts[0].deviance):
            raise DataError(
                f"Under the {model.family.link.name} link, the means are not valid when every "
                "slope is zero, which is where the path starts. Try the log link."
            )
        self._rates = {m: _Rates.of(model, samples[m], curvature, m > 0) for m in members}
        self._residual_norm = sqrt(abs(starts[0].deviance)) or 1.0
        self.descents = {
            m: Descent(self._loss, m, start, self._rates[m].norms * self._residual_norm)
            for m, start in zip(members, starts, strict=True)
        }
        # The penalty at which the best possible column would enter.
        self._lambda_unit = (self._rates[0].norms / self._rates[0].sizes)[model.penalised].max()
        self._lambda_unit *= self._residual_norm
        self._visited: list[float] = []
        self._free(np.arange(len(origin)) < model.intercept)
        self.null_deviance = self.point.deviance
        self._free(~model.penalised)

    @staticmethod
    def alone(model: ElasticNet) -> "Tracker":
        """Of the fit to all the rows."""
        return Tracker(model, model.data.source, Team(None, 0, 0))

    @property
    def converged(self) -> bool:
        return all(descent.converged for descent in self.descents.values())

    @property
    def point(self) -> Point:
        """Of the fit to all the rows."""
        return self.descents[0].point

    def _free(self, columns: Mask) -> None:
        searches = {
            m: descent.search(self._rates[m].only(columns), ALONG_PATH if m else EXACT)
            for m, descent in self.descents.items()
        }
        run_together(self._loss, searches)

    def separated(self) -> Mask:
        """At the start, the free columns whose coefficients only the tie-break keeps finite."""
        rates, free = self._rates[0], ~self._model.penalised
        if not self._model.family.edges or free.sum() == self._model.intercept:
            return np.zeros(len(free), dtype=bool)
        tighter = Descent(self._loss, 0, self.point, self.descents[0].units)
        costs = rates.only(free)._replace(ridge=10 * rates.tie_break / _FREE_IN_TIES)
        run_together(self._loss, {0: tighter.search(costs, EXACT)})
        sizes = self._model.data.layout.magnitudes * (rates.tie_break > 0)
        return np.abs(tighter.point.coef - self.point.coef) * sizes > 0.1

    def largest_lambda(self) -> float:
        """At the start, the least that keeps every penalised coefficient at zero."""
        rates, l1_ratio = self._rates[0], self._model.l1_ratio
        pull = np.abs(self.point.gradient) * (rates.l1 < inf)
        pull[pull < 10 * TIE_BREAK * self.descents[0].units] = 0
        # Nothing makes a ridge's coefficients zero, so glmnet starts it where a slight lasso would.
        return float((pull / rates.sizes)[self._model.penalised].max()) / max(l1_ratio, 1e-3)

    def move(self, lambda_: float, is_exact: bool = False) -> None:
        """Takes every member to its minimum at this penalty."""
        # These are Lagrange's weights. The path of a quadratic is straight between its corners.
        knots, searches = self._visited[::-1][: 1 + (1 if self._loss.is_quadratic else DEGREE)], {}
        shares = [prod((lambda_ - k) / (at - k) for k in knots if k != at) for at in knots[1:]]
        is_exact |= self._loss.is_quadratic and not is_sparse(self._model.data.layout)
        for member, descent in self.descents.items():
            # An error must also be small beside the penalty, or it could hide a column's entry.
            loose = (IN_FOLDS if member else ALONG_PATH) * min(1, 1e3 * lambda_ / self._lambda_unit)
            tolerance = EXACT if is_exact else max(loose, EXACT)
            searches[member] = descent.search(self._rates[member].at(lambda_), tolerance, shares)
        run_together(self._loss, searches)
        self._visited.append(lambda_)

    def restart(self, coef: Floats) -> None:
        """Only the fit to all the rows goes on, from these coefficients."""
        [point], units = self._loss.evaluate([0], [coef]), self.descents[0].units
        self.descents, self._visited = {0: Descent(self._loss, 0, point, units)}, []


def _origin(model: ElasticNet) -> tuple[Floats, float]:
    """Coefficients that give about the mean response, and the working weight there."""
    data, family = model.data, model.family
    totals, origin = data.source.totals, np.zeros(data.design.size)
    mean = np.array([totals.mean])
    eta = family.link.link(mean)
    if model.intercept:
        # Under a bounded link, the offset that is nearest to the bound must be allowed for.
        nearest = totals.offset_range[family.eta_range[1] < inf]
        origin[0] = eta[0] - (nearest if family.bounded else totals.sum_offset / totals.weight)
    weight = family.terms(mean, eta).weight
    return origin, float(weight[0]) if weight is not None and 0 < weight[0] < inf else 1.0


def _loss(
    model: ElasticNet, source: Source, team: Team, origin: Floats
) -> tuple[Loss, list[Sample]]:
    layout, family = model.data.layout, model.family
    working = WorkingSet.of(layout, np.ones(layout.size, bool)) if model.takes_one_pass else None
    summarise = partial(Sample.of, layout, family.linear, working, origin[0])
    samples = team.reduce(source, summarise, Sample.merge)
    if working:
        return SquaredError(layout, working, samples, origin), samples
    return Deviance(source, layout, family, team), samples
