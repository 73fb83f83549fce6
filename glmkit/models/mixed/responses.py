"""The response's distribution given the random effects, row by row."""

from math import asinh, exp, inf, sinh, sqrt
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats, greatest, least
from glmkit.engine.fitting import saturated_loglik
from glmkit.families.family import Family
from glmkit.immutable import cached, immutable
from glmkit.models.negative_binomial.theta import ThetaLikelihood
from glmkit.sources.source import Block

_POISSON = 1e-9  # an extra variance, relative to the mean count, that is as good as none


class RowSlopes(NamedTuple):
    """Under the prior weights, and over the dispersion."""

    deviance: float  # infinite if some mean is not valid
    deviances: Floats
    score: Floats
    weight: Floats  # the expected curvature
    curvature: Floats  # the observed one; under the canonical link, the very same array
    unit_score: Floats  # before the weights and the dispersion; y - mu under the logit link


@immutable
class Responses:
    block: Block
    family: Family
    dispersion: float = 1.0

    @cached
    def constant(self) -> float:
        """What minus twice the log-likelihood has beside the scaled deviance."""
        return -2 * saturated_loglik(self.family, self.dispersion, self.block)

    def _scaled(self, values: Floats) -> Floats:
        values = self.block.weighted(values)
        return values if self.dispersion == 1 else values / self.dispersion

    def slopes(self, eta: Floats) -> RowSlopes:
        family, y = self.family, self.block.y
        terms = family.terms(y, eta)
        assert terms.weight is not None
        deviances, score, weight = map(self._scaled, (terms.deviance, terms.score, terms.weight))
        curvature = weight
        if not family.canonical:
            curvature = self._scaled(family.curvature(y, eta, terms))
        low, high = family.eta_range
        is_valid = not family.bounded or (low < least(eta) and greatest(eta) < high)
        total = float(deviances.sum()) if is_valid else inf
        total = total if total < inf else inf
        return RowSlopes(total, deviances, score, weight, curvature, terms.score)

    def rates(self, eta: Floats, slopes: RowSlopes) -> Floats:
        """The derivative of the weights in eta."""
        family, power = self.family, self.family.link.power
        if family.counts_trials and family.canonical:
            return (1 - 2 * (self.block.y - slopes.unit_score)) * slopes.weight
        if power is not None and family.variance_power is not None:
            growth = 2 - 2 * power - family.variance_power
            return growth * slopes.weight / (power * eta) if power else growth * slopes.weight
        # A power of the mean has the response's units, where a log or a logit has none.
        step = 1e-7 * (np.abs(eta) if power else 1.0)
        ahead = family.terms(self.block.y, eta + step).weight
        assert ahead is not None
        return (self._scaled(ahead) - slopes.weight) / step


@immutable
class ResponseModel:
    """The distributions that a family's own parameter, if it has one, chooses among.

    A dispersion is given by its log. Theta is given by s, where the variance at the mean count is
    cosh(s)^2 times the Poisson's: an infinite theta is then a smooth optimum at zero.
    """

    block: Block
    family: Family
    has_theta: bool

    def __call__(self, shape: Floats) -> Responses:
        if not len(shape):
            return self._plain
        if self.has_theta:
            family = ThetaLikelihood.family_at(self.theta(shape.item()), self.family.link)
            return Responses(self.block, family)
        return Responses(self.block, self.family, exp(shape.clip(-600, 600).item()))

    @cached
    def _plain(self) -> Responses:
        return Responses(self.block, self.family)

    @cached
    def _mean(self) -> float:
        return float(self.block.y.mean()) or 1.0

    def theta(self, shape: float) -> float:
        excess = sinh(min(abs(shape), 100)) ** 2
        return inf if excess < _POISSON else self._mean / excess

    def shape_at(self, theta: float) -> float:
        """Not too near zero, where the slope vanishes whatever the data."""
        return max(asinh(sqrt(self._mean / theta)), 0.3)
