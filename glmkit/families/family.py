"""What a family is: a variance, a deviance and a link, and all that follows from them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import inf, isinf
from typing import ClassVar, NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.families.links import Function, Link


class RowTerms(NamedTuple):
    """Each row's share of the fit, before prior weights."""

    deviance: Floats
    score: Floats  # the slope of -deviance / 2 in eta
    weight: Floats | None  # the expected curvature; None where it is 1 throughout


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
    `start(y)` gives the first means.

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

    canonical_link: ClassVar[str | None] = None
    counts_trials: ClassVar[bool] = False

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
        return f"{name}({', '.join(arguments)})" if arguments else name

    def terms(self, y: Floats, eta: Floats) -> RowTerms:
        """The deviance and its first two derivatives, row by row."""
        mu, slope = self.link.inverse(eta), self.link.derivative(eta)
        ratio = slope / self.variance(mu)
        return RowTerms(self.deviance(y, mu), (y - mu) * ratio, slope * ratio)

    def observed_weight(self, y: Floats, eta: Floats, expected: Floats) -> Floats:
        """The actual curvature of deviance / 2 in eta, kept positive."""
        if self.canonical:
            return expected
        low, high = self.eta_range
        size = np.abs(eta)
        nudge = 1e-4 * np.minimum(
            size + min(float(np.median(size)), 1.0) * 1e-3, np.minimum(eta - low, high - eta)
        )
        above, below = eta + nudge, eta - nudge
        actual = (self.terms(y, below).score - self.terms(y, above).score) / (above - below)
        return np.fmax(np.where(np.isfinite(actual), actual, expected), 1e-6 * expected)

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

    @cached_property
    def edges(self) -> tuple[Edge, ...]:
        """The means that make coefficients infinite when responses lie on them."""
        ends = zip(self.mean_range, self._eta_ends, strict=True)
        return tuple(
            Edge(mean, float(np.sign(eta)))
            for mean, eta in ends
            if isinf(eta) and not isinf(mean) and (self.closed or mean not in self.means)
        )
