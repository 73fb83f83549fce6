"""What a family is: a variance, a deviance and a link, and all that follows from them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import inf, isinf
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from glmkit.arrays import Floats, greatest, least
from glmkit.families.links import Function, Link

_LARGEST_LOG = 690.0  # of a float, with room for a sum

Sampler: TypeAlias = "Callable[[np.random.Generator, Floats, Floats], Floats]"


class RowTerms(NamedTuple):
    """Each row's share of the fit, before prior weights."""

    deviance: Floats
    score: Floats  # the slope of -deviance / 2 in eta
    weight: Floats | None  # the expected curvature; None where it is 1 throughout


class QuickTerms(NamedTuple):
    """Enough of `RowTerms` to find a start by, in single precision. They may overflow."""

    total: float  # the deviance under the prior weights, but for a constant
    score: Floats
    weight: Callable[[], Floats]


class Edge(NamedTuple):
    """A finite mean that the link reaches only as eta goes to `sign` times infinity."""

    mean: float
    sign: float


@dataclass(frozen=True, repr=False)
class Family:
    """An error distribution with its link.

    `variance(mu)` and `deviance(y, mu)` work row by row. `means` is the open range of the mean;
    the response may lie on its ends if `closed`. `dispersion` is None when it is estimated.
    Without `log_density(y, mu, dispersion)` the family is a quasi family: it has no AIC.
    `start(y)` gives the first means. `sampler(rng, mu, precision)` draws responses whose variance
    is `variance(mu) / precision`, for `simulate`.

    >>> import numpy as np, glmkit as gk
    >>> quartic = gk.families.Family(
    ...     "quartic",
    ...     link=gk.families.get_link("log"),
    ...     variance=lambda mu: mu**4,
    ...     deviance=lambda y, mu: (1 / y**2 - 3 / mu**2 + 2 * y / mu**3) / 3,
    ...     means=(0, np.inf),
    ... )
    >>> gk.glm("Volume ~ Girth", gk.dataset("trees"), family=quartic).converged
    True
    """

    name: str
    link: Link
    variance: Function
    deviance: Callable[[Floats, Floats], Floats]
    means: tuple[float, float] = (-inf, inf)
    closed: bool = False
    dispersion: float | None = None
    log_density: Callable[[Floats, Floats, float], Floats] | None = None
    start: Function | None = None
    parameter: float | None = None  # a negative binomial's theta or a Tweedie's power
    relinked: bool = False  # the link is not the family's default, so a call must show it
    variance_power: float | None = None  # set if the variance is this power of the mean
    variance_name: str | None = None  # R's, for a family that `quasi` made
    sampler: "Sampler | None" = None

    canonical_link: ClassVar[str | None] = None
    concave_links: ClassVar[tuple[str, ...]] = ()
    counts_trials: ClassVar[bool] = False
    clips_zeros: ClassVar[bool] = False  # their deviance stops short of the quasi-likelihood's

    def __repr__(self) -> str:
        return f"<family {self.name}, link {self.link.name}>"

    @property
    def r_call(self) -> str:
        """As the family is written in R."""
        name = (
            self.name.lower().replace(" ", ".").partition("(")[0] if self.parameter else self.name
        )
        arguments = [] if self.parameter is None else [f"{self.parameter:g}"]
        if self.relinked:
            arguments.append(f'link = "{self.link.name}"')
        if self.variance_name:
            arguments.append(f'variance = "{self.variance_name}"')
        return f"{name}({', '.join(arguments)})" if arguments else name

    def terms(self, y: Floats, eta: Floats) -> RowTerms:
        """The deviance and its first two derivatives, row by row."""
        held = self.within_floats(eta)
        mu, slope = self.link.inverse(held), self.link.derivative(held)
        ratio = slope / self.variance(mu)
        deviance, score = self.deviance(y, mu), (y - mu) * ratio
        if held is not eta:
            # A deviance that is still moderate this far out is a straight line in eta.
            deviance = deviance - 2 * score * (eta - held)
        return RowTerms(deviance, score, slope * ratio)

    def quick_terms(self, y: Floats, eta: Floats, weights: Floats | None) -> QuickTerms | None:
        """None if there is no quicker way than `terms`."""
        return None

    def clipped(self, y: Floats, eta: Floats) -> Floats:
        """What each row's deviance lacks of the function whose slope is the score."""
        return np.zeros_like(y)

    def working_residuals(self, y: Floats, eta: Floats) -> Floats:
        """(y - mu) over the slope of mu."""
        _, score, weight = self.terms(y, eta)
        if weight is None:
            return score
        # Where both have underflowed the row is fitted exactly, and the ratio tends to one.
        return np.where(weight > 0, score / weight, np.copysign(1, score))

    def within_floats(self, eta: Floats) -> Floats:
        """`eta`, held where the log link's mean has a variance that is a float."""
        if self.link.power != 0:
            return eta
        limit = _LARGEST_LOG / max(self.variance_power or 0, 2)
        return eta if -limit < least(eta) and greatest(eta) < limit else eta.clip(-limit, limit)

    def curvature(self, y: Floats, eta: Floats, terms: RowTerms) -> Floats:
        """The observed curvature of deviance / 2 in eta, of which `terms` has the expected."""
        assert terms.weight is not None
        if self.canonical:
            return terms.weight
        if (power := self.link.power) is not None and (growth := self._growth(eta)) is not None:
            return terms.weight + (growth + power - 1) / (power * eta if power else 1) * terms.score
        low, high = self.eta_range
        size = np.abs(eta)
        nudge = 1e-4 * np.minimum(
            size + min(float(size.mean()), 1.0) * 1e-3, np.minimum(eta - low, high - eta)
        )
        above, below = eta + nudge, eta - nudge
        actual = (self.terms(y, below).score - self.terms(y, above).score) / (above - below)
        return np.where(np.isfinite(actual), actual, terms.weight)

    def _growth(self, eta: Floats) -> Floats | float | None:
        """The slope of the log of the variance in the log of the mean, if it is known."""
        return self.variance_power

    def observed_weight(self, y: Floats, eta: Floats, terms: RowTerms) -> Floats:
        """The observed curvature, kept positive so that a Newton step goes downhill."""
        assert terms.weight is not None
        curvature = self.curvature(y, eta, terms)
        floor = terms.weight
        if not self.link.power:
            # A row whose weight has underflowed may still pull, and a step must follow it.
            floor = floor + np.abs(terms.score) / (1 + np.abs(eta))
        return np.maximum(curvature, np.maximum(-0.1 * curvature, 1e-6 * floor))

    def first_means(self, y: Floats, trials: Floats | None) -> Floats:
        """Where IRLS starts."""
        return self.start(y) if self.start else y

    def saturated_loglik(
        self, y: Floats, weights: Floats, trials: Floats, dispersion: float
    ) -> Floats:
        """Each row's log-likelihood at mu = y; a fit's is this less deviance / (2 dispersion)."""
        assert self.log_density
        return weights * self.log_density(y, y, dispersion)

    def likelihood_dispersion(self, deviance: float, rows: int, total_weight: float) -> float:
        """The dispersion at which R reports the likelihood."""
        return deviance / total_weight if self.likelihood_has_dispersion else 1.0

    @property
    def likelihood_has_dispersion(self) -> bool:
        """Whether the dispersion counts as a parameter in the AIC."""
        return self.dispersion is None

    @cached_property
    def canonical(self) -> bool:
        """Whether Fisher scoring is Newton's method."""
        return self.link.name == self.canonical_link

    @cached_property
    def concave(self) -> bool:
        """Whether the log-likelihood is known to be concave in eta, and so to have one peak."""
        if self.canonical or self.link.name in self.concave_links:
            return True
        link, variance = self.link.power, self.variance_power
        return link is not None and variance is not None and 1 <= link + variance <= 2

    @cached_property
    def linear(self) -> bool:
        """Whether the deviance is a sum of squares in eta."""
        return self.canonical and self.link.name == "identity"

    @cached_property
    def mean_range(self) -> tuple[float, float]:
        """The means that both the family and the link allow."""
        return max(self.means[0], self.link.means[0]), min(self.means[1], self.link.means[1])

    @cached_property
    def _eta_ends(self) -> list[float]:
        with np.errstate(all="ignore"):
            return self.link.link(np.array(self.mean_range, dtype=float)).tolist()

    @cached_property
    def eta_range(self) -> tuple[float, float]:
        """The open range of valid linear predictors."""
        low, high = sorted(self._eta_ends)
        # 1 / mu maps both ends of the real line to zero, and leaves eta free.
        return (low, high) if low < high else (-inf, inf)

    @property
    def bounded(self) -> bool:
        """Whether some linear predictors are not valid."""
        return self.eta_range != (-inf, inf)

    @property
    def has_attainable_bound(self) -> bool:
        """Whether the optimum can lie on an end of eta's range: the deviance is finite there."""
        link, variance = self.link.power, self.variance_power
        if not link or variance is None:
            return self.bounded
        return self.bounded and (variance < 2 if link > 0 else variance > 2)

    @cached_property
    def edges(self) -> tuple[Edge, ...]:
        """The means that make coefficients infinite when responses lie on them."""
        ends = zip(self.mean_range, self._eta_ends, strict=True)
        return tuple(
            Edge(mean, float(np.sign(eta)))
            for mean, eta in ends
            if isinf(eta) and not isinf(mean) and (self.closed or mean not in self.means)
        )
