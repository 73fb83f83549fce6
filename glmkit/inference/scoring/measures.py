"""Figures that say how near the predictions are, and how well they rank the rows."""

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.inference.scoring.ranking import auc, gini
from glmkit.results.distribution import Forecast, Scale


def measures(forecast: Forecast, scale: Scale) -> pd.Series:
    """Those that apply on this scale. The deviance is a total, and the others are means."""
    observed, predicted, weights = forecast[:3]

    def mean(values: Floats) -> float:
        return float((weights * values).sum() / weights.sum())

    found = {} if scale == "scores" else {"deviance": float((weights * forecast.deviances).sum())}
    with np.errstate(all="ignore"):
        if scale in ("numbers", "amounts"):
            errors = observed[0] - predicted[0]
            found |= {"rmse": mean(errors**2) ** 0.5, "mae": mean(np.abs(errors))}
            found |= {"gini": gini(forecast)} if scale == "amounts" else {}
            return pd.Series(found)
        found["auc"] = auc(forecast, scale)
        if is_binary := len(observed) == 2:
            found["gini"] = 2 * found["auc"] - 1
        if scale == "probabilities":
            shares, chances = observed[is_binary:], predicted[is_binary:]
            found["brier"] = mean((chances - shares) ** 2 + shares * (1 - shares))
            found["log_loss"] = mean(-observed * np.log(predicted + (observed == 0)))
        found["accuracy"] = mean(_share_of_best(forecast))
    return pd.Series(found)


def _share_of_best(forecast: Forecast) -> Floats:
    """Of the first class with the highest prediction. `argmax` is slow across a short axis."""
    shares, best = forecast.observed[0], forecast.predicted[0]
    for observed, predicted in zip(forecast.observed[1:], forecast.predicted[1:], strict=True):
        shares, best = np.where(predicted > best, observed, shares), np.maximum(best, predicted)
    return shares


def binary_confusion(forecast: Forecast, threshold: float) -> Floats:
    """Actual by predicted classes, when the second is predicted above this probability."""
    is_second = forecast.predicted[1] > threshold
    return (forecast.observed * forecast.weights) @ np.column_stack([~is_second, is_second])
