"""The response's distribution given the random effects, row by row."""

from math import inf
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats, greatest, least
from glmkit.engine.fitting import saturated_loglik
from glmkit.families.family import Family
from glmkit.immutable import cached, immutable
from glmkit.sources.source import Block


class RowSlopes(NamedTuple):
    """Under the prior weights, and over the dispersion."""

    deviance: float  # infinite if some mean is not valid
    deviances: Floats
    score: Floats
    weight: Floats  # the expected curvature
    curvature: Floats  # the observed one; under the canonical link, the very same array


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
            curvature = self._scaled(family.observed_weight(y, eta, terms))
        low, high = family.eta_range
        is_valid = not family.bounded or (low < least(eta) and greatest(eta) < high)
        total = float(deviances.sum()) if is_valid else inf
        return RowSlopes(total if total < inf else inf, deviances, score, weight, curvature)

    def rates(self, eta: Floats, slopes: RowSlopes) -> Floats:
        """The derivative of the weights in eta."""
        # A power of the mean has the response's units, where a log or a logit has none.
        step = 1e-7 * (np.abs(eta) if self.family.link.power else 1.0)
        ahead = self.family.terms(self.block.y, eta + step).weight
        assert ahead is not None
        return (self._scaled(ahead) - slopes.weight) / step
