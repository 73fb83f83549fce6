"""The highest peak of a likelihood that is not concave, beside absorbed effects.

The peaks differ in which rows the fit gives up to suit others. A few effects are written out for
`glm`'s own search. Many are searched from starts in which a few rows of each level decide the fit.
"""

import numpy as np

from glmkit.arrays import Floats, greatest
from glmkit.engine.absorbed.likelihood import Likelihood
from glmkit.engine.absorbed.search import descend, is_settled, reach
from glmkit.engine.estimate import estimate
from glmkit.engine.irls import Optimum
from glmkit.engine.problem import dense_problem
from glmkit.linalg.absorption import Within
from glmkit.linalg.matrix import Matrix
from glmkit.progress import progress
from glmkit.sources.source import Block

_COLUMNS, _CELLS = 200, 2_000_000  # at most are written out
_STARTS, _STARTS_IF_TAME = 12, 2
_TAME = 0.4  # the share of a level's expected curvature that one row may fail to give
# In units of the dispersion:
_FALL = 1e-14
_DISTINCT, _HIGH = 1e-2, 20  # the least and the most that a rival peak differs by


def highest_peak(likelihood: Likelihood, nearest: Optimum) -> Optimum:
    rows = likelihood.rows
    if len(rows.x) + rows.absorption.width > min(_COLUMNS, _CELLS / len(rows.y)):
        held = _by_glm(likelihood, nearest, likelihood.within.x, nearest.coef)
        if held.deviance < nearest.deviance:
            nearest = _descended(likelihood, held.coef)
        return _by_lottery(likelihood, nearest._replace(many_peaks=held.many_peaks))
    dummies = [
        np.eye(factor.count)[:, factor.codes] * (1 if term is None else term)
        for factor in rows.absorption.factors
        for term in factor.terms
    ]
    return _by_glm(likelihood, nearest, np.vstack([rows.x, *dummies]), rows.offset)


def _by_glm(likelihood: Likelihood, nearest: Optimum, x: Floats, offset: Floats | None) -> Optimum:
    """The peak that `glm` finds along some columns, if that is higher than the nearest."""
    rows = likelihood.rows
    has_intercept = any(factor.intercept for factor in rows.absorption.factors)
    x = np.vstack([np.ones((int(has_intercept), len(rows.y))), x])
    block = Block(Matrix(x), rows.y, rows.weights, offset)
    found = estimate(dense_problem(likelihood.family, block, has_intercept))
    eta = block.linear_predictor(found.problem.layout, found.problem.stored(found.coef))
    is_higher = found.deviance < (1 - 1e-8) * nearest.deviance
    if is_higher and found.converged and not found.recession and likelihood.is_valid(eta):
        nearest = nearest._replace(coef=eta, deviance=found.deviance, converged=True)
        nearest = nearest._replace(on_boundary=found.on_boundary)
    return nearest._replace(many_peaks=found.many_peaks)


def _by_lottery(likelihood: Likelihood, best: Optimum) -> Optimum:
    """Levels choose their peaks almost apart, so even one rival means that more may be unseen."""
    family, rows, random = likelihood.family, likelihood.rows, np.random.default_rng(0)
    exact = family.link.link(family.first_means(rows.y, None))
    exact = np.where(np.isfinite(exact), exact, best.coef)
    precisions, has_rival = likelihood.terms(exact, observed=False)[2], best.many_peaks
    count = _STARTS_IF_TAME if _is_tame(likelihood, best) else _STARTS
    for turn in progress(range(count), "starts"):
        weights = random.lognormal(0, 3, len(exact)) * (precisions if turn % 2 else 1)
        other = _descended(likelihood, _towards(likelihood, best.coef, exact, weights))
        gap = (other.deviance - best.deviance) / best.unit
        if is_settled(likelihood, other) and abs(gap) > _DISTINCT:
            found = [other, _crossed(likelihood, other, best)]
            found = [best, *(peak for peak in found if is_settled(likelihood, peak))]
            highest = min(found, key=lambda peak: peak.deviance)
            has_rival |= gap < _HIGH or highest.deviance < best.deviance - _DISTINCT * best.unit
            best = highest
    return best._replace(many_peaks=bool(has_rival))


def _crossed(likelihood: Likelihood, one: Optimum, other: Optimum) -> Optimum:
    """From a start at which each level of the widest factor has the peak that fits it better."""
    rows, terms = likelihood.rows, likelihood.family.terms
    gains = terms(rows.y, other.coef).deviance - terms(rows.y, one.coef).deviance
    levels = rows.absorption.levels[rows.absorption.order[0]]
    gains = levels.times(levels.totals(gains if rows.weights is None else gains * rows.weights))
    target = np.where(gains > 0, one.coef, other.coef)
    weights = likelihood.terms(target, observed=False)[2]
    return _descended(likelihood, _towards(likelihood, other.coef, target, weights))


def _is_tame(likelihood: Likelihood, peak: Optimum) -> bool:
    family, rows = likelihood.family, likelihood.rows
    terms, weights = family.terms(rows.y, peak.coef), likelihood.terms(peak.coef, observed=False)[2]
    lost = weights * (1 - family.curvature(rows.y, peak.coef, terms) / terms.weight)
    return all(
        greatest(lost / levels.times(levels.totals(weights))) < _TAME
        for levels in rows.absorption.levels
    )


def _towards(likelihood: Likelihood, eta: Floats, target: Floats, weights: Floats) -> Floats:
    """From a valid linear predictor to the weighted fit of a target, or as near as is valid."""
    within = Within(likelihood.rows.absorption.weighted(weights), likelihood.within.x, 0.01)
    step = target - eta - within.regress(target - eta, 0.01)[1]
    return eta + step * reach(likelihood, eta, step, 0.99)


def _descended(likelihood: Likelihood, eta: Floats) -> Optimum:
    return descend(likelihood, likelihood.evaluate(eta), _FALL)
