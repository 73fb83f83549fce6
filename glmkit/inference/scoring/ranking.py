"""Rows in the order of their predictions: ROC curves, the Gini index and calibration groups."""

from math import nan
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.results.distribution import Forecast, Scale

# Equal rows can get predictions that differ in the last digits, and are still tied.
_TIED = 1e-12


def _running_totals(key: Floats, *columns: Floats) -> Floats:
    """Each column's totals from zero, down from the highest key, with tied rows as one step."""
    order = np.argsort(-key)
    ranked = key[order]
    ends = np.flatnonzero(np.append(ranked[1:] < ranked[:-1] - _TIED * np.abs(ranked[:-1]), True))
    totals = np.zeros((len(columns), len(ends) + 1))
    totals[:, 1:] = [column.take(order).cumsum().take(ends) for column in columns]
    return totals


def _curve(key: Floats, across: Floats, up: Floats) -> Floats:
    totals = _running_totals(key, across, up)
    return totals / totals[:, -1:]


def area_under(curve: Floats) -> float:
    return float(np.trapezoid(curve[1], curve[0]))


def judged_classes(forecast: Forecast) -> range:
    """Of two classes, the first only mirrors the second."""
    count = len(forecast.observed)
    return range(count == 2, count)


def roc(forecast: Forecast, scale: Scale, place: int) -> Floats:
    """The false and true positive rates of one class against the rest; NaN if either is empty."""
    shares, key = forecast.observed[place], forecast.predicted[place]
    if scale == "scores":
        key = key - np.delete(forecast.predicted, place, axis=0).max(axis=0)
    return _curve(key, forecast.weights * (1 - shares), forecast.weights * shares)


def auc(forecast: Forecast, scale: Scale) -> float:
    """Of several classes, the mean over those that occur."""
    areas = [area_under(roc(forecast, scale, place)) for place in judged_classes(forecast)]
    return nan if np.isnan(areas).all() else float(np.nanmean(areas))


def _rates(forecast: Forecast, place: int) -> tuple[Floats, Floats, Floats]:
    """Observed, predicted and weights by unit of exposure, which must not count as skill."""
    exposures = forecast.exposures
    observed, predicted = forecast.observed[place], forecast.predicted[place]
    return observed / exposures, predicted / exposures, forecast.weights * exposures


def gini(forecast: Forecast) -> float:
    """The area between the Lorenz curve and the diagonal, as a share of a perfect ranking's."""
    observed, predicted, weights = _rates(forecast, 0)
    curves = (_curve(key, weights, weights * observed) for key in (predicted, observed))
    gain, best = (area_under(curve) - 0.5 for curve in curves)
    return gain / best if best > _TIED else nan


class Groups(NamedTuple):
    """The means of groups of rows, from the lowest predictions to the highest."""

    observed: Floats
    predicted: Floats
    weights: Floats


def calibration(forecast: Forecast, place: int, count: int) -> Groups:
    """At most `count` groups of about equal weight. Tied rows are never parted."""
    observed, predicted, weights = _rates(forecast, place)
    totals = _running_totals(-predicted, weights * observed, weights * predicted, weights)
    shares = np.linspace(0, 1, min(count, len(weights)) + 1) - _TIED
    sums = np.diff(totals[:, np.unique(np.searchsorted(totals[2] / totals[2, -1], shares))])
    return Groups(sums[0] / sums[2], sums[1] / sums[2], sums[2])


def wilson_limits(groups: Groups) -> Floats:
    """Of 95% intervals for the observed proportions, taking the weights for trials."""
    shares, prior = groups.observed.clip(0, 1), 1.96**2 / groups.weights
    half_width = np.sqrt(prior * shares * (1 - shares) + prior**2 / 4)
    return (shares + prior / 2 + np.outer([-1, 1], half_width)) / (1 + prior)
