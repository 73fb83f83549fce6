"""Random responses from the families that have a distribution.

A row of weight w is the mean of w observations, so its variance is dispersion * V(mu) / w, as the
standard errors take it to be.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from glmkit.arrays import Floats
from glmkit.errors import DataError, OptionError
from glmkit.families.family import Family

if TYPE_CHECKING:
    from numpy.random import Generator


def draw(family: Family, mu: Floats, weights: Floats, dispersion: float, rng: Generator) -> Floats:
    """One response for each mean."""
    if not family.sampler:
        raise OptionError(
            f"The family {family.r_call} has no distribution that can be drawn from. For "
            "overdispersed counts use glm_nb(); bootstrap() needs no distribution."
        )
    if not family.likelihood_has_dispersion:
        dispersion = family.dispersion or 1.0
    if not dispersion > 0:
        raise DataError(
            f"The fit has no estimate of the {family.name} family's dispersion, which a draw "
            "needs. Use lm() or glm(), with residual degrees of freedom."
        )
    return family.sampler(rng, mu, weights / dispersion)


def normal(rng: Generator, mu: Floats, precision: Floats) -> Floats:
    return rng.normal(mu, precision**-0.5)


def binomial(rng: Generator, mu: Floats, trials: Floats) -> Floats:
    return rng.binomial(whole_trials(trials), mu) / trials


def poisson(rng: Generator, mu: Floats, precision: Floats) -> Floats:
    return rng.poisson(mu * precision) / precision


def gamma(rng: Generator, mu: Floats, precision: Floats) -> Floats:
    return rng.gamma(precision, mu / precision)


def inverse_gaussian(rng: Generator, mu: Floats, precision: Floats) -> Floats:
    return rng.wald(mu, precision)


def negative_binomial(theta: float, rng: Generator, mu: Floats, precision: Floats) -> Floats:
    return rng.poisson(rng.gamma(precision * theta, mu / theta)) / precision


def compound_poisson(power: float, rng: Generator, mu: Floats, precision: Floats) -> Floats:
    """A Tweedie amount is the sum of a Poisson number of gamma claims."""
    claims = rng.poisson(precision * mu ** (2 - power) / (2 - power))
    return rng.gamma(
        claims * (2 - power) / (power - 1), (power - 1) * mu ** (power - 1) / precision
    )


def whole_trials(trials: Floats) -> np.typing.NDArray[np.int64]:
    whole = np.rint(trials)
    if (is_fraction := np.abs(trials - whole) > 1e-8 * trials).any():
        raise DataError(
            "A draw needs a whole number of trials in each row, and the weights or counts give "
            f"some such as {trials[is_fraction][0]:g}."
        )
    return whole.astype(np.int64)
