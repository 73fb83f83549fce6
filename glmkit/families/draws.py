"""Random responses from the families that have a distribution.

A row of weight w is the mean of w observations, so its variance is dispersion * V(mu) / w, as the
standard errors take it to be.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

from glmkit.arrays import Floats
from glmkit.errors import DataError, OptionError
from glmkit.families.distributions import NegativeBinomial
from glmkit.families.family import Family


def draw(family: Family, mu: Floats, weights: Floats, dispersion: float, rng: Generator) -> Floats:
    """One response for each mean."""
    if isinstance(family, NegativeBinomial):
        # Its tests may estimate a dispersion, but its distribution has none.
        assert family.parameter
        shape = weights * family.parameter
        return rng.poisson(rng.gamma(shape, mu / family.parameter)) / weights
    sampler = _sampler(family)
    if not dispersion > 0:
        raise DataError(
            f"The fit has no estimate of the {family.name} family's dispersion, which a draw "
            "needs. Use lm() or glm(), with residual degrees of freedom."
        )
    return sampler(rng, mu, weights / dispersion)


def _normal(rng: Generator, mu: Floats, precision: Floats) -> Floats:
    return rng.normal(mu, precision**-0.5)


def _binomial(rng: Generator, mu: Floats, trials: Floats) -> Floats:
    return rng.binomial(whole_trials(trials), mu) / trials


def _poisson(rng: Generator, mu: Floats, precision: Floats) -> Floats:
    return rng.poisson(mu * precision) / precision


def _gamma(rng: Generator, mu: Floats, precision: Floats) -> Floats:
    return rng.gamma(precision, mu / precision)


def _compound_poisson(power: float, rng: Generator, mu: Floats, precision: Floats) -> Floats:
    """A Tweedie amount is the sum of a Poisson number of gamma claims."""
    claims = rng.poisson(precision * mu ** (2 - power) / (2 - power))
    return rng.gamma(
        claims * (2 - power) / (power - 1), (power - 1) * mu ** (power - 1) / precision
    )


_Sampler = Callable[[Generator, Floats, Floats], Floats]  # from the means and weights / dispersion
_BY_NAME: dict[str, _Sampler] = {
    "gaussian": _normal,
    "binomial": _binomial,
    "poisson": _poisson,
    "Gamma": _gamma,
    "inverse.gaussian": lambda rng, mu, precision: rng.wald(mu, precision),
}
_TWEEDIE_NAMES = {0.0: "gaussian", 1.0: "poisson", 2.0: "Gamma", 3.0: "inverse.gaussian"}


def _sampler(family: Family) -> _Sampler:
    name = family.name
    if name == "Tweedie" and (power := family.variance_power) is not None:
        if 1 < power < 2:
            return partial(_compound_poisson, power)
        name = _TWEEDIE_NAMES.get(power, name)
    if name not in _BY_NAME:
        raise OptionError(
            f"The family {family.r_call} has no distribution that can be drawn from. For "
            "overdispersed counts use glm_nb(); bootstrap() needs no distribution."
        )
    return _BY_NAME[name]


def whole_trials(trials: Floats) -> np.typing.NDArray[np.int64]:
    whole = np.rint(trials)
    if (is_fraction := np.abs(trials - whole) > 1e-8 * trials).any():
        raise DataError(
            "A draw needs a whole number of trials in each row, and the weights or counts give "
            f"some such as {trials[is_fraction][0]:g}."
        )
    return whole.astype(np.int64)
