"""Rows in the order of their predictions: ROC curves, the Gini index and calibration groups."""

from math import nan

import numpy as np

from glmkit.arrays import Floats
from glmkit.inference.bins import Bins, rounded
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


def calibration(forecast: Forecast, place: int, count: int) -> tuple[Floats, Floats, Floats]:
    """The observed and predicted means and the weights of groups, from the lowest predictions."""
    observed, predicted, weights = _rates(forecast, place)
    bins = Bins.along(rounded(predicted), weights, np.arange(len(weights)), count)
    means = bins.mean(np.array([observed, predicted]))
    return means[0], means[1], bins.totals
