"""What a two-part fit says of each row's response."""

from functools import partial

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.errors import DataError
from glmkit.immutable import immutable
from glmkit.linalg.aliasing import moves
from glmkit.linalg.layout import Layout
from glmkit.models.two_part.counts import WIDEST, log_probabilities, positive_draws, upper_tail
from glmkit.models.two_part.mixtures import CERTAIN, COUNT, ZERO, Hurdle, Mixture
from glmkit.results.coefficients import Coefficients
from glmkit.results.distribution import Distribution, Forecast, Scale
from glmkit.results.predictive import LinearPredictive
from glmkit.sources.model_data import ModelData
from glmkit.sources.response import Response
from glmkit.sources.source import Block


@immutable
class TwoPartDistribution(Distribution):
    """Its parameters are the two linear predictors."""

    mixture: Mixture

    @staticmethod
    def of(found: Coefficients, mixture: Mixture) -> "TwoPartDistribution":
        assert found.loadings
        layout, by_part, unknowable = found.layout, found.loadings.by_predictor, None
        if found.aliasing:
            directions = found.aliasing.generic_directions(found.magnitudes)
            unknowable = np.stack([by_part(direction) for direction in directions], axis=1)
        eta = partial(_eta, layout, layout.expand(by_part(found.centred)), unknowable)
        return TwoPartDistribution(eta, None, mixture)

    @property
    def scale(self) -> Scale:
        return "amounts"

    def count_mean(self, eta: Floats) -> Floats:
        return np.exp(eta[COUNT].clip(-WIDEST, WIDEST))

    def share(self, eta: Floats) -> Floats:
        """The mean over the count's own mean."""
        return np.exp(self.mixture.log_share(eta)[0])

    def mean(self, eta: Floats) -> Floats:
        # Where the zero part rules a count out, it does not matter that its size is unknown.
        is_zero = np.isnan(eta[COUNT]) & (self.mixture.no_zeros * eta[ZERO] < -CERTAIN)
        return np.where(is_zero, 0, self.count_mean(eta) * self.share(eta))

    def variance(self, eta: Floats) -> Floats:
        mean = self.mean(eta)
        return mean * (1 + self.count_mean(eta) * (1 + 1 / self.mixture.theta) - mean)

    def probabilities(self, counts: Floats, eta: Floats) -> Floats:
        """As (counts, rows)."""
        mixture = self.mixture
        logs = log_probabilities(counts, eta[COUNT].clip(-WIDEST, WIDEST), mixture.theta)
        logs += mixture.log_share(eta)[0]
        logs[counts == 0] = mixture.derivatives(np.zeros(eta.shape[1]), eta).value
        return np.exp(logs, out=logs)

    def upper_tail(self, counts: Floats | float, eta: Floats) -> Floats:
        """The probability of more than so many, which may be -1."""
        tail = upper_tail(np.maximum(counts, 0), self.count_mean(eta), self.mixture.theta)
        return np.where(counts < 0, 1, np.minimum(self.share(eta) * tail, 1))

    def forecast(self, parameters: Floats, response: Response) -> Forecast:
        y, ones = response.y, np.ones(len(response.y))
        if (wrong := (y < 0) | (y % 1 > 0)).any():
            raise DataError(f"The response must be counts, but has values such as {y[wrong][0]:g}.")
        deviances = -2 * self.mixture.derivatives(y, np.nan_to_num(parameters)).value
        weights = ones if response.weights is None else response.weights
        exposures = ones if response.offset is None else np.exp(response.offset[COUNT])
        return Forecast(y[None], self.mean(parameters)[None], weights, deviances, exposures)

    def labelled(self, predicted: Floats, index: pd.Index) -> pd.Series:
        return pd.Series(predicted[0], index, name="response")

    def draw(self, parameters: Floats, response: Response, rng: np.random.Generator) -> Floats:
        drawn = np.zeros(parameters.shape[1])
        rows = rng.random(len(drawn)) < self.upper_tail(0, parameters)
        drawn[rows] = positive_draws(self.count_mean(parameters)[rows], self.mixture.theta, rng)
        return drawn

    def predictive(
        self, data: ModelData, joint: Coefficients, own: Coefficients
    ) -> LinearPredictive:
        """Where the mean depends on theta, as a hurdle's does, its errors must allow for that."""
        has_slope = isinstance(self.mixture, Hurdle) and self.mixture.theta < np.inf
        is_joint = has_slope and bool(data.design.intercepts)  # for theta to multiply

        def jacobian(eta: Floats) -> Floats:
            slopes = self.mixture.log_share(eta)[1][: len(eta)]
            slopes[COUNT] += 1
            return (self.mean(eta) * slopes)[None]

        return LinearPredictive(
            data,
            joint if is_joint else own,
            lambda eta: self.mean(eta)[None],
            jacobian,
            link_scale=f"the scales of the log count, and the log odds of {self.mixture.event}",
            constants=int(is_joint),
        )


def _eta(layout: Layout, stored: Floats, unknowable: Floats | None, block: Block) -> Floats:
    """NaN for a part that aliasing leaves open, as a hurdle's count is in a level of only zeros."""
    eta = block.linear_predictor(layout, stored)
    for part, directions in zip(eta, () if unknowable is None else unknowable, strict=False):
        is_open = moves(directions, layout, layout.view(block.x))
        part[is_open if block.y is None else is_open & (block.y == 0)] = np.nan
    return eta
