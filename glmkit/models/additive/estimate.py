"""From encoded rows to an additive model: its penalties, their strengths and the fit at those."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.estimate import Estimate, estimate
from glmkit.engine.evidence import Choice, TooFewRows, choose_strengths
from glmkit.engine.fitting import coefficients_of, convergence_of, problem_of
from glmkit.engine.penalty import Penalty
from glmkit.engine.problem import Problem, RowLikelihood
from glmkit.errors import DataError
from glmkit.formula.smooths.penalties import Smooth, smooths_of
from glmkit.linalg.variance import Covariance
from glmkit.models.additive.families import GamFamily
from glmkit.models.additive.freedom import Freedom
from glmkit.models.additive.likelihood import GamLikelihood, Smoothing
from glmkit.models.additive.measures import Measures
from glmkit.models.additive.shape import ShapeEffect, choose_with_shape
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block

# The factor that divides Pearson's estimate can be near zero, or negative. This floor is the one
# that mgcv's estimates show, in a case that the tests hold.
_LEAST_FLETCHER = 0.1


class _Roughness(NamedTuple):
    """What one smoothing parameter multiplies."""

    label: str
    span: range
    shape: Floats
    given: float  # NaN if the parameter is to be chosen


def _roughnesses(smooth: Smooth, select: bool) -> Iterator[_Roughness]:
    """With `select`, the functions that a smooth leaves free get a penalty of their own."""
    pairs = list(zip(smooth.shapes, smooth.sp, strict=True))
    if select and pairs and (is_free := ~smooth.shapes.any(axis=0)).any():
        pairs.append((1.0 * is_free, None))
    for number, (shape, given) in enumerate(pairs, 1):
        label = smooth.label + str(number) * (len(pairs) > 1)
        yield _Roughness(label, smooth.span, shape, nan if given is None else given)


def smoothed(
    data: ModelData, kind: GamFamily, select: bool, knots: Mapping[str, Any] | None
) -> GamLikelihood:
    parts = [each for smooth in smooths_of(data.design) for each in _roughnesses(smooth, select)]
    shapes = np.zeros((len(parts), data.design.size))
    for shape, part in zip(shapes, parts, strict=True):
        shape[part.span] = part.shape
    penalty, given = Penalty(shapes), np.array([part.given for part in parts])
    problem, choice, shape_effect = _chosen(problem_of(data, kind.family), kind, penalty, given)
    weights = penalty.at(choice.strengths)
    fitted = estimate(problem.penalised(weights), choice.coef) if parts else estimate(problem)
    fitted = replace(fitted, converged=fitted.converged and choice.converged)

    freedom = Freedom(fitted.root, weights)
    df, dispersion = data.rows - freedom.effective.sum(), problem.family.dispersion
    if dispersion is None:
        dispersion = choice.dispersion if kind.estimated else _dispersion(fitted, df, bool(parts))
    coefficients = replace(
        coefficients_of(data, fitted),
        find_covariance=Covariance.of(fitted.root, dispersion).itself,
        df=inf if problem.family.dispersion else df,
    )
    smoothing = Smoothing(
        labels=tuple(part.label for part in parts),
        strengths=choice.strengths,
        score=choice.criterion / 2,
        dispersion=choice.dispersion,
        has_shape=bool(kind.estimated),
        limit=choice.limit,
        knots={name: np.array(values, dtype=float) for name, values in (knots or {}).items()},
    )
    measures = Measures(fitted, coefficients, freedom, penalty, choice, shape_effect, dispersion)
    plain = data, problem.family, coefficients, fitted.deviance, convergence_of(fitted), fitted
    return GamLikelihood(*plain, smoothing, measures)


def _chosen(
    problem: Problem, kind: GamFamily, penalty: Penalty, given: Floats
) -> tuple[Problem, Choice, ShapeEffect | None]:
    try:
        if kind.estimated:
            return choose_with_shape(problem, penalty, given)
        return problem, choose_strengths(problem, penalty, given), None
    except TooFewRows:
        raise DataError(
            f"The model's unpenalised columns leave too few of the {problem.source.totals.rows:,} "
            "rows to choose the smoothness from. Drop a term."
        ) from None


def _dispersion(fitted: Estimate, df: float, is_smooth: bool) -> float:
    """Fletcher's (2012) estimate, as in mgcv. With no smooths it is Pearson's, as in glm."""
    if not df > 1e-8:
        return nan
    rowwise, source = fitted.problem.rowwise, fitted.problem.source
    if rowwise.family.linear or not is_smooth:
        return fitted.pearson / df
    with np.errstate(all="ignore"):
        stored = rowwise.layout.expand(fitted.coef)
        pearson, skew = source.reduce(partial(_fletcher_sums, rowwise, stored))
    return pearson / df / max(1 + skew / source.totals.rows, _LEAST_FLETCHER)


def _fletcher_sums(rowwise: RowLikelihood, stored: Floats, block: Block) -> tuple[float, float]:
    """Pearson's statistic, and the residuals times the slope of the log of their variance."""
    family = rowwise.family
    mu = family.link.inverse(rowwise.eta(stored, block))
    gap, variance, step = block.y - mu, family.variance(mu), 1e-5 * mu
    slope = (family.variance(mu + step) - family.variance(mu - step)) / (2 * step)
    return block.total(np.nan_to_num(gap**2 / variance)), np.nansum(slope * gap / variance)
