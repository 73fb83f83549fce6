"""Negative binomial regression with theta estimated."""

from collections.abc import Mapping
from dataclasses import replace
from math import inf, nan
from typing import Any, Self

from glmkit.engine.concerns import warn_of_fractions
from glmkit.engine.fitting import problem_of
from glmkit.errors import BoundaryWarning, warn
from glmkit.families import Link
from glmkit.models.generalised.fit import GlmFit
from glmkit.models.generalised.regression import FamilyFit
from glmkit.models.generalised.shape_fit import shape_codec, shape_lines
from glmkit.models.negative_binomial.analysis import ThetaAnalysis
from glmkit.models.negative_binomial.theta import ThetaLikelihood
from glmkit.toolbox.arguments import request_of
from glmkit.toolbox.call import Request

_NO_OVERDISPERSION = (
    "The counts show no overdispersion: the likelihood is greatest at theta = infinity, so this "
    'is the Poisson fit. Use glm(family="poisson").'
)


class NegativeBinomialFit(GlmFit):
    """What `glm_nb` returns.

    >>> import glmkit as gk
    >>> round(gk.glm_nb("breaks ~ tension", gk.dataset("warpbreaks")).theta, 1)
    9.2
    """

    _GLANCE = ("null_deviance", "df_null", "theta", *FamilyFit._GLANCE)
    _ANALYSIS = ThetaAnalysis
    _likelihood: ThetaLikelihood
    _CODEC = shape_codec(ThetaLikelihood)

    @classmethod
    def _fit(cls, request: Request, link: str | Link) -> Self:  # type: ignore[override]
        family, data = ThetaLikelihood.family_at(1.0, link), request.encode("numbers")
        problem = problem_of(data, replace(family, name="negative binomial"))
        likelihood = ThetaLikelihood.maximised(data, problem)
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
        return self._likelihood.shape_error or nan

    def _parameter_lines(self) -> list[str]:
        return shape_lines("Theta", self.theta, self.theta_std_error, self.loglik)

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
