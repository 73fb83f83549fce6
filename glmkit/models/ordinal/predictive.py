"""The classes' probabilities, for new rows and as a function of the linear predictors."""

from functools import partial

import numpy as np

from glmkit.arrays import Floats
from glmkit.classify.classes import class_names
from glmkit.immutable import immutable
from glmkit.linalg.aliasing import moves
from glmkit.linalg.layout import Layout
from glmkit.models.ordinal.latent import Interval, Latent
from glmkit.results.coefficients import Coefficients
from glmkit.results.predictive import LinearPredictive
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block


@immutable
class LogProbabilities:
    """The fit's `Scorer`."""

    latent: Latent
    layout: Layout
    slopes: Floats  # of the stored columns
    thresholds: Floats
    unknowable: Floats | None  # moves the rows that a rank-deficient fit cannot score

    @staticmethod
    def of(latent: Latent, found: Coefficients) -> "LogProbabilities":
        assert found.loadings
        layout, unknowable = found.layout, None
        slopes, thresholds = np.split(found.centred, [layout.size - 1])
        if found.aliasing:
            directions = found.aliasing.generic_directions(found.magnitudes)
            unknowable = np.array([found.loadings.by_predictor(each)[0] for each in directions])
        stored = layout.expand(np.append(0, slopes))
        return LogProbabilities(latent, layout, stored, thresholds, unknowable)

    def intervals(self, block: Block) -> Interval:
        """Of every class."""
        eta = block.linear_predictor(self.layout, self.slopes)
        # A training row, which has a response, can always be scored.
        if self.unknowable is not None and block.y is None:
            eta[moves(self.unknowable, self.layout, self.layout.view(block.x))] = np.nan
        return self.latent.of_classes(self.thresholds[:, None] - eta)

    def __call__(self, block: Block) -> Floats:
        return self.intervals(block).log_p


def ordinal_predictive(data: ModelData, found: Coefficients, latent: Latent) -> LinearPredictive:
    functions = partial(_probabilities, latent), partial(_jacobian, latent)
    classes = tuple(class_names(data))
    # An end class has one threshold, and a slope of zero in place of the other.
    thresholds = (np.arange(len(classes))[:, None] + [-1, 0]).clip(0, len(classes) - 2)
    return LinearPredictive(
        data, found, *functions, classes, "the latent scale", reads=thresholds, is_latent=True
    )


def _probabilities(latent: Latent, eta: Floats) -> Floats:
    return np.exp(latent.of_classes(-eta).log_p)


def _jacobian(latent: Latent, eta: Floats) -> Floats:
    """In each class's two thresholds.

    It never rounds to zero, which would give a saturated probability an error of zero.
    """
    slopes = np.zeros((len(eta) + 1, 2, eta.shape[1]))
    slopes[1:, 0] = densities = np.maximum(latent.link.derivative(-eta), 1e-100)
    slopes[:-1, 1] = -densities
    return slopes
