"""Whether counts have as many zeros as a Poisson or negative binomial fit expects."""

from functools import partial
from math import inf, nan, sqrt
from typing import NamedTuple

import numpy as np
from scipy import special

from glmkit.arrays import Floats
from glmkit.errors import UnsupportedError
from glmkit.families.distributions import NegativeBinomial
from glmkit.inference.diagnostics.verdicts import Verdict, sided
from glmkit.results.likelihood import Likelihood
from glmkit.results.working_model import WorkingModel, WorkingRows
from glmkit.sources.source import Block


class Zeros(NamedTuple):
    """Weights count rows."""

    observed: float
    expected: float
    variance: float  # of their difference, which fitting has made smaller
    rows: float

    @property
    def statistic(self) -> float:
        """With a correction for continuity, since few zeros may be expected."""
        gap = self.observed - self.expected
        gap -= float(np.clip(gap, -0.5, 0.5))
        return gap / sqrt(self.variance) if self.variance > 0 else gap * inf if gap else nan

    def p_value(self, alternative: str = "greater") -> float:
        return sided(alternative, special.ndtr(-self.statistic), special.ndtr(self.statistic))


def zeros(model: WorkingModel, fits_theta: bool, overdispersed: bool = False) -> Zeros | None:
    """None if the fit is not of counts. `overdispersed` gives a Poisson fit a theta by moments."""
    family, source = model.family, model.data.source
    is_poisson = family.variance_power == 1 and family.dispersion == 1
    if source.totals.fractions or not (is_poisson or isinstance(family, NegativeBinomial)):
        return None
    theta = inf if is_poisson else family.parameter or inf
    if is_poisson and overdispersed:
        squares, excess = source.reduce(partial(_moments, model.rows))
        theta = squares / excess if excess > 0 else inf
    sums, slopes = source.reduce(partial(_sums, model.rows, theta))
    observed, expected, variance, theta_slope, theta_information = sums
    variance -= 0 if overdispersed else model.explained(slopes)
    if fits_theta and theta_information > 0:
        variance -= theta_slope**2 / theta_information
    return Zeros(observed, expected, variance, source.totals.weight)


def _moments(working: WorkingRows, block: Block) -> tuple[float, float]:
    mu = working.family.link.inverse(working.eta(block))
    return block.total(mu), block.total(((block.y - mu) ** 2 - block.y) / np.maximum(mu, 1e-100))


def _sums(working: WorkingRows, theta: float, block: Block) -> tuple[Floats, Floats]:
    """Those that `zeros` names, and the slope of the expected zeros in the coefficients."""
    link, eta, y = working.family.link, working.eta(block), block.y
    mu, in_theta = link.inverse(eta), np.zeros((2, len(y)))
    chance = np.exp(-mu if theta == inf else -theta * np.log1p(mu / theta))
    if theta < inf:
        at_zero = mu / (theta + mu) - np.log1p(mu / theta)
        score = at_zero + special.digamma(y + theta) - special.digamma(theta) - y / (theta + mu)
        in_theta = np.array([chance * at_zero, score**2])
    terms = [1.0 * (y == 0), chance, chance * (1 - chance), *in_theta]
    slopes = block.weighted(chance / (1 + mu / theta) * link.derivative(eta))
    return np.array([block.total(term) for term in terms]), working.sums(block, slopes)


def zeros_test(model: WorkingModel, likelihood: Likelihood, alternative: str) -> Verdict:
    if (found := zeros(model, likelihood.fits_shape)) is None:
        raise UnsupportedError(
            "The zero-inflation test is for whole counts under the poisson or negative binomial "
            f"family, and this fit is {model.family.name}."
        )
    columns = {"observed": found.observed, "expected": found.expected}
    columns |= {"statistic": found.statistic, "p_value": found.p_value(alternative)}
    return Verdict.of("Test of the number of zeros", "z", columns)
