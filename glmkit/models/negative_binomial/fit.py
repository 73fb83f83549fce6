"""Negative binomial regression with theta estimated."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from math import floor, inf, log10, nan
from typing import Any, Self

from glmkit.engine.concerns import warn_of_fractions
from glmkit.engine.fitting import problem_of
from glmkit.errors import BoundaryWarning, warn
from glmkit.families import Link
from glmkit.models.generalised.codec import likelihood_facts, read_likelihood
from glmkit.models.generalised.fit import GlmFit
from glmkit.models.generalised.regression import FamilyFit
from glmkit.models.negative_binomial.analysis import ThetaAnalysis
from glmkit.models.negative_binomial.theta import ThetaLikelihood, family_at, fit_theta
from glmkit.report.numbers import format_number, round_decimals
from glmkit.results.coefficients import Coefficients
from glmkit.sources.model_data import ModelData
from glmkit.storage.record import Codec, Facts, Record
from glmkit.toolbox.arguments import request_of
from glmkit.toolbox.call import Request

_NO_OVERDISPERSION = (
    "The counts show no overdispersion: the likelihood is greatest at theta = infinity, so this "
    'is the Poisson fit. Use glm(family="poisson").'
)


def _theta_facts(likelihood: ThetaLikelihood, coefficients: Coefficients) -> Facts:
    error = likelihood.theta_error or nan
    return likelihood_facts(likelihood, coefficients) | {"theta_std_error": error}


def _read_theta(record: Record, data: ModelData) -> ThetaLikelihood:
    likelihood = read_likelihood(ThetaLikelihood, record, data)
    return replace(likelihood, theta_error=record["theta_std_error"].number())


class NegativeBinomialFit(GlmFit):
    """What `glm_nb` returns.

    >>> import glmkit as gk
    >>> round(gk.glm_nb("breaks ~ tension", gk.dataset("warpbreaks")).theta, 1)
    9.2
    """

    _GLANCE = ("null_deviance", "df_null", "theta", *FamilyFit._GLANCE)
    _ANALYSIS = ThetaAnalysis
    _likelihood: ThetaLikelihood
    _CODEC = Codec(_theta_facts, _read_theta)

    @classmethod
    def _fit(cls, request: Request, link: str | Link) -> Self:  # type: ignore[override]
        family, data = family_at(1.0, link), request.encode("numbers")
        likelihood = fit_theta(data, problem_of(data, replace(family, name="negative binomial")))
        fit = cls(request.call(link=link if family.relinked else None), data, likelihood)._warned()
        warn_of_fractions(data, fit.family)
        if fit.theta == inf:
            warn(_NO_OVERDISPERSION, BoundaryWarning)
        return fit

    @property
    def theta(self) -> float:
        """The variance is mu + mu^2 / theta. Infinite if the counts show no overdispersion."""
        return self._likelihood.theta

    @property
    def theta_std_error(self) -> float:
        """Theta's standard error, with the means held at their estimates."""
        return self._likelihood.theta_error or nan

    def _parameter_lines(self) -> list[str]:
        """Theta gets the decimals that show its standard error to three digits."""
        error = self.theta_std_error
        decimals = max(0, 2 - floor(log10(error))) if 0 < error < inf else 3
        show = partial(format_number, missing="NaN", min_decimals=decimals)
        return [
            "",
            f"              Theta:  {show(round_decimals(self.theta, decimals))} ",
            f"          Std. Err.:  {show(round_decimals(error, decimals))} ",
            "",
            f" 2 x log-likelihood:  {show(round_decimals(2 * self.loglik, 3))} ",
        ]

    def _notes(self) -> list[str]:
        return super()._notes() + [_NO_OVERDISPERSION] * (self.theta == inf)

    @property
    def _kind(self) -> str:
        return f"neg. binomial, {self.family.link.name}"

    @property
    def _figures(self) -> dict[str, float]:
        return super()._figures | {"Theta": self.family.parameter or nan}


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
    request = request_of(glm_nb, formula, data, weights, offset, subset, contrasts, context)
    return NegativeBinomialFit._fit(request, link)
