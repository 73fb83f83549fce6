"""Negative binomial regression with theta estimated."""

from collections.abc import Mapping
from dataclasses import replace
from math import inf, nan
from typing import Any

from glmkit.engine.fitting import problem_of, warn_of_concerns
from glmkit.errors import BoundaryWarning, warn
from glmkit.families import Link
from glmkit.models.generalised.fit import GlmFit
from glmkit.models.negative_binomial.theta import family_at, fit_theta
from glmkit.toolbox.call import ModelCall, name_of, read

_NO_OVERDISPERSION = (
    "The counts show no overdispersion: the likelihood is greatest at theta = infinity, so this "
    'is the Poisson fit. Use glm(family="poisson").'
)


class NegativeBinomialFit(GlmFit):
    """What `glm_nb` returns."""

    _GLANCE = ("null_deviance", "df_null", "theta")

    @property
    def theta(self) -> float:
        """The variance is mu + mu^2 / theta. Infinite if the counts show no overdispersion."""
        return self.family.parameter or inf

    @property
    def theta_std_error(self) -> float:
        """Theta's standard error, with the means held at their estimates."""
        return self._regression.theta_error or nan

    def _theta_lines(self) -> tuple[float, float, float]:
        return self.theta, self.theta_std_error, 2 * self.loglik

    def _notes(self) -> list[str]:
        return super()._notes() + [_NO_OVERDISPERSION] * (self.theta == inf)


def glm_nb(
    formula: str,
    data: Any = None,
    *,
    link: str | Link = "log",
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> NegativeBinomialFit:
    """Fit overdispersed counts by maximum likelihood, as `MASS::glm.nb` does.

    `link` is "log", "sqrt" or "identity". The other arguments are `lm`'s.

    >>> import glmkit as gk
    >>> round(gk.glm_nb("breaks ~ wool + tension", gk.dataset("warpbreaks")).theta, 3)
    9.944
    """
    family = family_at(1.0, link)
    encoded = read(
        formula,
        data,
        "numbers",
        weights=weights,
        offset=offset,
        subset=subset,
        contrasts=contrasts,
        context=context,
    )
    regression = fit_theta(encoded, problem_of(encoded, replace(family, name="negative binomial")))
    options = {"link": link if family.relinked else None}
    fit = NegativeBinomialFit(ModelCall(glm_nb, options, name_of(data)), regression)
    warn_of_concerns(encoded, regression.estimate)
    if fit.theta == inf:
        warn(_NO_OVERDISPERSION, BoundaryWarning)
    return fit
