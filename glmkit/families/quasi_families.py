"""The quasi families, which have a variance but no likelihood."""

from dataclasses import replace
from functools import partial

import numpy as np

from glmkit.arrays import Floats
from glmkit.families import links
from glmkit.families.distributions import (
    BINOMIAL,
    GAUSSIAN,
    INVERSE_GAUSSIAN,
    POISSON,
    POSITIVE,
    zeros_to,
)
from glmkit.families.family import Family, RowTerms


class QuasiGamma(Family):
    """The variance mu^2, for a response that may be zero.

    A zero has no deviance, since its quasi-likelihood rises for ever as its mean falls. R's stands
    in: 2 (log mu - 1), but no less than zero.
    """

    clips_zeros = True

    def terms(self, y: Floats, eta: Floats) -> RowTerms:
        terms = super().terms(y, eta)
        return terms._replace(deviance=np.maximum(terms.deviance, 0))

    def clipped(self, y: Floats, eta: Floats) -> Floats:
        log_mu = eta if self.link.power == 0 else np.log(self.link.inverse(eta))
        return np.where(y == 0, np.minimum(2 * (log_mu - 1), 0), 0)


def _off_the_ends(y: Floats) -> Floats:
    return y.clip(0.001, 0.999)


def _quasi_gamma_deviance(y: Floats, mu: Floats) -> Floats:
    return np.maximum(2 * ((y - mu) / mu - np.log(zeros_to(1, y) / mu)), 0)


_FROM_TENTH = partial(zeros_to, 0.1)
# By R's name for the variance, with the first means of R's `quasi`.
QUASI_BASES = {
    "constant": GAUSSIAN,
    "mu(1-mu)": replace(BINOMIAL, start=_off_the_ends),
    "mu": replace(POISSON, start=_FROM_TENTH),
    "mu^2": QuasiGamma(
        "Gamma",
        links.INVERSE,
        np.square,
        _quasi_gamma_deviance,
        POSITIVE,
        closed=True,
        start=_FROM_TENTH,
        variance_power=2,
    ),
    "mu^3": INVERSE_GAUSSIAN,
}


def quasi_of(family: Family) -> Family:
    """The same variance, with an estimated dispersion and no likelihood."""
    return replace(
        family, name=f"quasi{family.name}", dispersion=None, log_density=None, sampler=None
    )
