"""The classes' probabilities, as a function of their log odds against the first."""

from glmkit.results.coefficients import Coefficients
from glmkit.results.predictive import LinearPredictive
from glmkit.sources.model_data import ModelData


def softmax_predictive(
    data: ModelData, coefficients: Coefficients, classes: tuple[str, ...]
) -> LinearPredictive:
    raise NotImplementedError
