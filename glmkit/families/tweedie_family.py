"""The Tweedie family, whose variance is a power of the mean."""

from functools import partial
from math import inf, isfinite
from numbers import Real
from typing import NoReturn

import numpy as np

from glmkit.arrays import Floats
from glmkit.errors import OptionError
from glmkit.families import draws, links
from glmkit.families.distributions import (
    GAMMA,
    GAUSSIAN,
    INVERSE_GAUSSIAN,
    POISSON,
    POSITIVE,
    zeros_to,
)
from glmkit.families.family import Family, RowTerms
from glmkit.families.tweedie_density import GREATEST_POWER, LEAST_POWER, log_height


class Tweedie(Family):
    """Its `parameter` is the power, or None until that is estimated.

    Weights are precisions, such as exposures: a row's dispersion is the family's over its weight.
    """

    @property
    def r_call(self) -> str:
        return super().r_call.replace("Tweedie", "tweedie")

    def terms(self, y: Floats, eta: Floats) -> RowTerms:
        power = self.parameter
        is_plain = self.link is links.LOG and self.within_floats(eta) is eta
        if not is_plain or not power or power in (1, 2):
            return super().terms(y, eta)
        ratio, weight = y * np.exp(-eta), np.exp((2 - power) * eta)
        return RowTerms(weight * _deviance_from_one(power, ratio), weight * (ratio - 1), weight)

    def saturated_loglik(
        self, y: Floats, weights: Floats, trials: Floats, dispersion: float
    ) -> Floats:
        if not self.parameter:
            return GAUSSIAN.saturated_loglik(y, weights, trials, dispersion)
        return _tweedie_log_density(self.parameter, y, y, dispersion / weights)

    def likelihood_dispersion(self, deviance: float, rows: int, total_weight: float) -> float:
        return deviance / rows


def tweedie(power: float | None = None) -> Family:
    """Variance mu^power, with the log link. Between 1 and 2 it fits amounts that may be zero.

    With no power, `glm` estimates it by maximum likelihood.

    >>> import glmkit as gk
    >>> gk.families.tweedie(1.5)
    <family Tweedie, link log>
    >>> round(gk.glm("Ozone ~ Temp", gk.dataset("airquality"), gk.families.tweedie()).power, 2)
    1.69
    """
    if power is None:
        return Tweedie("Tweedie", links.LOG, _without_power, _without_power, POSITIVE, closed=True)
    if not (isinstance(power, Real) and isfinite(power) and (power == 0 or power >= 1)):
        raise OptionError(f"The Tweedie power must be 0, or 1 or more, not {power!r}.")
    limits = {0.0: GAUSSIAN.deviance, 1.0: POISSON.deviance, 2.0: GAMMA.deviance}
    samplers = {f.variance_power: f.sampler for f in (GAUSSIAN, POISSON, GAMMA, INVERSE_GAUSSIAN)}
    density = partial(_tweedie_log_density, power) if power else GAUSSIAN.log_density
    return Tweedie(
        "Tweedie",
        links.LOG,
        partial(_power, power),
        limits.get(power, partial(_tweedie_deviance, power)),
        means=POSITIVE if power else (-inf, inf),
        closed=power < 2,
        log_density=density if power == 0 or LEAST_POWER <= power <= GREATEST_POWER else None,
        start=partial(zeros_to, 0.1),
        parameter=float(power),
        variance_power=float(power),
        sampler=partial(draws.compound_poisson, power) if 1 < power < 2 else samplers.get(power),
    )


def lacks_power(family: Family) -> bool:
    """Whether it is a Tweedie family whose power is still to be estimated."""
    return isinstance(family, Tweedie) and family.parameter is None


def _power(power: float, mu: Floats) -> Floats:
    return mu**power


def _tweedie_deviance(power: float, y: Floats, mu: Floats) -> Floats:
    return mu ** (2 - power) * _deviance_from_one(power, y / mu)


def _deviance_from_one(power: float, y: Floats) -> Floats:
    """The Tweedie's, at a mean of 1. In the usual form, terms of 1 / (2 - power) cancel."""
    is_zero = y == 0  # whose logarithm is slow
    curve = np.expm1((2 - power) * np.log(y + is_zero)) - is_zero
    return 2 / (power - 1) * (y - 1 - curve / (2 - power))


def _tweedie_log_density(power: float, y: Floats, mu: Floats, dispersion: Floats | float) -> Floats:
    deviance = GAMMA.deviance(y, mu) if power == 2 else _tweedie_deviance(power, y, mu)
    densities, logs = np.where(y == mu, 0, -deviance / (2 * dispersion)), np.log(y[y > 0])
    precisions = (2 - power) * logs - np.log(np.broadcast_to(dispersion, y.shape)[y > 0])
    densities[y > 0] += log_height(power, precisions)[0] - logs
    return densities


def _without_power(*_: Floats) -> NoReturn:
    raise OptionError(
        "Only glm and gam estimate a Tweedie power. Give this model one, as in tweedie(1.5), or "
        "pass it the family of a glm's fit."
    )
