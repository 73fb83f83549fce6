"""What a model says of each row's response: how to judge one that was seen, and how to draw one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from glmkit.arrays import Floats, Indices, Mask
from glmkit.errors import DataError
from glmkit.families import draws
from glmkit.families.family import Family
from glmkit.immutable import immutable
from glmkit.sources.response import Response
from glmkit.sources.source import Block

# Amounts cannot be negative. Scores rank the classes, but are not their probabilities.
Scale = Literal["numbers", "amounts", "probabilities", "scores"]


class Forecast(NamedTuple):
    """Responses beside their predictions. The last axis is the rows."""

    observed: Floats  # (1, rows), or each class's share of the row
    predicted: Floats  # the mean, or each class's probability or score; NaN if there is none
    weights: Floats
    deviances: Floats  # before the weights
    exposures: Floats  # what an offset multiplies the mean by

    @staticmethod
    def concatenate(parts: Sequence["Forecast"]) -> "Forecast":
        return Forecast._make(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True))

    def take(self, rows: Indices | Mask) -> "Forecast":
        return Forecast._make(field[..., rows] for field in self)

    @property
    def known(self) -> Mask:
        """The rows that have a prediction."""
        return ~np.isnan(self.predicted[0])


@immutable
class Distribution(ABC):
    """It must pickle, and holds no rows."""

    parameters: Callable[[Block], Floats]  # as (parameters, rows); NaN where they are not estimable
    classes: pd.Index | None  # their labels, in the response's own type

    @property
    @abstractmethod
    def scale(self) -> Scale:
        """Of the predictions."""

    @abstractmethod
    def forecast(self, parameters: Floats, response: Response) -> Forecast:
        """For rows that the fit may never have seen."""

    @abstractmethod
    def labelled(self, predicted: Floats, index: pd.Index) -> Any:
        """A forecast's predictions, as `predict` gives them on the response scale."""

    @abstractmethod
    def draw(self, parameters: Floats, response: Response, rng: np.random.Generator) -> Floats:
        """A new y for each of the rows used or, if they have trials, (columns, rows) of counts."""


def _weights(response: Response) -> Floats:
    return np.ones(len(response.y)) if response.weights is None else response.weights


@immutable
class FamilyDistribution(Distribution):
    """Its one parameter is the linear predictor, which keeps the digits of a tail."""

    family: Family
    dispersion: float

    @property
    def scale(self) -> Scale:
        if self.family.counts_trials:
            return "probabilities"
        return "amounts" if self.family.means[0] >= 0 else "numbers"

    def forecast(self, parameters: Floats, response: Response) -> Forecast:
        family, (eta,), y = self.family, parameters, response.y
        (low, high), is_closed = family.means, family.closed
        if (outside := (y < low) | (y > high) if is_closed else (y <= low) | (y >= high)).any():
            raise DataError(
                f"The response has values such as {y[outside][0]:g}, which the {family.name} "
                "family rules out."
            )
        observed, mu = y[None], family.link.inverse(eta)
        predicted, deviances = mu[None], family.terms(y, eta).deviance
        if family.counts_trials:
            observed = np.array([1 - y, y])
            predicted = np.array([1 - mu, mu])
            # Near one, the subtraction loses the digits that a log loss needs.
            sure = mu > 0.999
            predicted[0, sure] = np.exp(-family.terms(0 * y[sure], eta[sure]).deviance / 2)
        if family.bounded:
            # Under such a link, a new row's mean can be one that the family rules out.
            deviances[(eta < family.eta_range[0]) | (eta > family.eta_range[1])] = np.inf
        offset = (
            response.offset if family.link.name == "log" and self.scale != "probabilities" else None
        )
        exposures = np.ones(len(y)) if offset is None else np.exp(offset)
        return Forecast(observed, predicted, _weights(response), deviances, exposures)

    def labelled(self, predicted: Floats, index: pd.Index) -> pd.Series:
        return pd.Series(predicted[-1], index, name="response")

    def draw(self, parameters: Floats, response: Response, rng: np.random.Generator) -> Floats:
        mu, trials = self.family.link.inverse(parameters[0]), response.trials
        if trials is None:
            return draws.draw(self.family, mu, _weights(response), self.dispersion, rng)
        successes = np.rint(trials * draws.draw(self.family, mu, trials, self.dispersion, rng))
        return np.array([successes, trials - successes])


@immutable
class ClassDistribution(Distribution):
    """Its parameters are the classes' scores."""

    classes: pd.Index
    has_probabilities: bool  # whose logarithms the scores are, but for a constant in each row

    @property
    def scale(self) -> Scale:
        return "probabilities" if self.has_probabilities else "scores"

    def forecast(self, parameters: Floats, response: Response) -> Forecast:
        shares, ones = response.shares, np.ones(len(response.y))
        if shares is None:
            shares = (response.y == np.arange(len(parameters))[:, None]).astype(float)
        if not self.has_probabilities:
            return Forecast(shares, parameters, _weights(response), ones * np.nan, ones)
        logs = special.log_softmax(parameters, axis=0)
        deviances = -2 * (shares * logs).sum(axis=0, where=shares > 0)
        return Forecast(shares, np.exp(logs), _weights(response), deviances, ones)

    def labelled(self, predicted: Floats, index: pd.Index) -> pd.DataFrame:
        return pd.DataFrame(predicted.T, index, self.classes.tolist(), copy=True)

    def draw(self, parameters: Floats, response: Response, rng: np.random.Generator) -> Floats:
        chances = special.softmax(parameters, axis=0).T
        if response.trials is None:
            return rng.multinomial(1, chances).argmax(axis=1)
        return rng.multinomial(draws.whole_trials(response.trials), chances).T.astype(float)
