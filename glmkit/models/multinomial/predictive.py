"""The classes' probabilities, as a function of their log odds against the first."""

import numpy as np
from scipy import special

from glmkit.arrays import Floats
from glmkit.results.coefficients import Coefficients
from glmkit.results.predictive import LinearPredictive
from glmkit.sources.model_data import ModelData


def softmax_predictive(
    data: ModelData, coefficients: Coefficients, classes: tuple[str, ...]
) -> LinearPredictive:
    scale = f"the scale of log odds against {classes[0]}"
    return LinearPredictive(data, coefficients, _probabilities, _jacobian, classes, scale)


def _probabilities(eta: Floats) -> Floats:
    return special.softmax(np.vstack([np.zeros(eta.shape[1]), eta]), axis=0)


def _jacobian(eta: Floats) -> Floats:
    """It never rounds to zero, which would give a saturated probability an error of zero."""
    p, own = np.maximum(_probabilities(eta), 1e-100), np.arange(len(eta) + 1)
    slopes = -p[:, None] * p
    slopes[own, own] = 0
    slopes[own, own] = -slopes.sum(axis=1)
    return slopes[:, 1:]
