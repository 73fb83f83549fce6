"""From encoded rows to an additive model: its penalties, their strengths and the fit at those."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import inf, nan
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.estimate import Estimate, estimate
from glmkit.engine.evidence import choose_strengths
from glmkit.engine.fitting import coefficients_of, convergence_of, problem_of
from glmkit.engine.penalty import Penalty
from glmkit.engine.problem import RowLikelihood
from glmkit.formula.design import Design
from glmkit.formula.smooths.penalties import Smooth, smooths_of
from glmkit.linalg.variance import Covariance
from glmkit.models.additive.families import GamFamily
from glmkit.models.additive.freedom import Freedom
from glmkit.models.additive.likelihood import GamLikelihood, Smoothing
from glmkit.models.additive.measures import Measures
from glmkit.models.generalised.shape_evidence import choose_with_shape
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block

_LEAST_FLETCHER = 0.1  # of the factor that divides Pearson's estimate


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


def penalty_of(design: Design, select: bool) -> tuple[Penalty, Sequence[_Roughness]]:
    parts = [each for smooth in smooths_of(design) for each in _roughnesses(smooth, select)]
    shapes = np.zeros((len(parts), design.size))
    for shape, part in zip(shapes, parts, strict=True):
        shape[part.span] = part.shape
    return Penalty(shapes), parts


def smoothed(data: ModelData, kind: GamFamily, select: bool) -> GamLikelihood:
    problem, (penalty, parts) = problem_of(data, kind.family), penalty_of(data.design, select)
    given = np.array([part.given for part in parts])
    if kind.estimated:
        problem, choice = choose_with_shape(problem, penalty, given)
    else:
        choice = choose_strengths(problem, penalty, given)
    fitted = estimate(problem.penalised(penalty.at(choice.strengths)), choice.coef)
    fitted = replace(fitted, converged=fitted.converged and choice.converged)
    freedom = Freedom(Covariance.of(fitted.root).plain(), choice.strengths[:, None] * penalty.shapes)
    df, scale = data.rows - freedom.effective.sum(), problem.family.dispersion
    if scale is None:
        scale = choice.dispersion if kind.estimated else _dispersion(fitted, df, bool(parts))
    coefficients = replace(
        coefficients_of(data, fitted),
        find_covariance=Covariance.of(fitted.root, scale).itself,
        df=inf if problem.family.dispersion else df,
    )
    labels, has_shape = tuple(part.label for part in parts), bool(kind.estimated)
    chosen = Smoothing(labels, choice.strengths, choice.criterion / 2, choice.dispersion, has_shape)
    measures = Measures(fitted, coefficients, freedom, choice.hessian / 2, scale)
    plain = data, problem.family, coefficients, fitted.deviance, convergence_of(fitted), fitted
    return GamLikelihood(*plain, chosen, measures)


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
