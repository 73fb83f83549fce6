"""Generalised linear mixed models."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import inf
from typing import TYPE_CHECKING, Any, ClassVar, Self

from glmkit.engine.concerns import warn_of_fractions
from glmkit.errors import BoundaryWarning, Concerns
from glmkit.families import Family, Link, get_family
from glmkit.models.mixed.fit import MixedFit
from glmkit.models.mixed.method import Method
from glmkit.models.negative_binomial.theta import ThetaLikelihood
from glmkit.toolbox.arguments import request_of
from glmkit.toolbox.call import Request
from glmkit.toolbox.mean_fit import response_kind

if TYPE_CHECKING:
    from glmkit.inference.diagnostics.verdicts import Verdict


def _dispersion(fit: GlmMixedFit) -> Verdict:
    from glmkit.models.mixed.checks import dispersion_test

    return dispersion_test(fit._likelihood, fit._scored.source, fit._new_eta)


class GlmMixedFit(MixedFit):
    """What `glmer` returns. Its `coefficients` are the fixed effects.

    >>> import glmkit as gk
    >>> gk.glmer("count ~ 1 + (1 | spray)", gk.dataset("InsectSprays"), "poisson").singular
    False
    """

    _TESTS: ClassVar[Mapping[str, Callable[..., Verdict]]] = {
        **MixedFit._TESTS,
        "dispersion": _dispersion,
    }
    _STREAMS = False
    _CURVE_NOTE = "for a typical group"

    @classmethod
    def _fit(
        cls, request: Request, family: str | Family, link: str | Link | None, quadrature: int
    ) -> Self:
        method = Method.generalised(get_family(family, link), quadrature)
        return cls._by(method, request, family=method.family)

    @classmethod
    def _by(cls, method: Method, request: Request, **options: Any) -> Self:
        call = request.call(**options, quadrature=method.nodes if method.nodes > 1 else None)
        fit = cls._of(call, request.encode(response_kind(method.family)), method)
        warn_of_fractions(fit._data, fit.family)
        return fit

    @property
    def _kind(self) -> str:
        return f"glmer, {self.family.name}, {self.family.link.name}"

    @property
    def _method_notes(self) -> Sequence[str]:
        return ["The coefficients compare rows of the same group, and not averages over groups."]

    @property
    def _effect_notes(self) -> Sequence[str]:
        return [
            "These are for a typical group, whose random effects are zero. On the response scale "
            "they are not averages over the groups."
        ]


class NegativeBinomialMixedFit(GlmMixedFit):
    """What `glmer_nb` returns.

    >>> import glmkit as gk
    >>> round(gk.glmer_nb("breaks ~ wool + (1 | tension)", gk.dataset("warpbreaks")).theta, 1)
    9.2
    """

    _GLANCE = ("theta", *MixedFit._GLANCE)

    @classmethod
    def _fit(cls, request: Request, link: str | Link, quadrature: int) -> Self:  # type: ignore[override]
        method = Method.generalised(ThetaLikelihood.family_at(1.0, link), quadrature, True)
        return cls._by(method, request, link=link if method.family.relinked else None)

    @property
    def theta(self) -> float:
        """Given the random effects, the variance is mu + mu^2 / theta."""
        return self.family.parameter or inf

    def _concerns(self) -> Concerns:
        message = (
            "Within groups the counts show no overdispersion: the likelihood is greatest at "
            'theta = infinity, so this is the Poisson fit. Use glmer(family="poisson").'
        )
        poisson: Concerns = [(message, BoundaryWarning)]
        return super()._concerns() + poisson * (self.theta == inf)

    @property
    def _kind(self) -> str:
        return f"glmer, neg. binomial, {self.family.link.name}"

    @property
    def _figures(self) -> dict[str, float]:
        return super()._figures | {"Theta": self.theta}


def glmer(
    formula: str,
    data: Any = None,
    family: str | Family = "gaussian",
    *,
    link: str | Link | None = None,
    quadrature: int = 1,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> GlmMixedFit:
    """Fit a generalised linear mixed model by maximum likelihood, as lme4's `glmer` does.

    - `formula`: has random terms, as for `lmer`.
    - `family`, `link`: as for `glm`, but no quasi family. The plain Gaussian is for `lmer`.
    - `quadrature`: lme4's `nAGQ`. One node is Laplace's approximation. More are for a single term
      such as `(1 | g)`, and matter where each group has only a few binary responses.

    The other arguments are `lm`'s. The data must be in memory.

    >>> import glmkit as gk
    >>> fit = gk.glmer("breaks ~ wool + (1 | tension)", gk.dataset("warpbreaks"), "poisson")
    >>> fit.coefficients.round(3).tolist()
    [3.413, -0.206]
    """
    options = weights, offset, subset, contrasts, context
    request = request_of(glmer, formula, data, *options, streams=False, random=True)
    return GlmMixedFit._fit(request, family, link, quadrature)


def glmer_nb(
    formula: str,
    data: Any = None,
    *,
    link: str | Link = "log",
    quadrature: int = 1,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> NegativeBinomialMixedFit:
    """Fit a negative binomial mixed model with theta estimated, as lme4's `glmer.nb` does.

    The arguments are those of `glmer` and `glm_nb`.

    >>> import glmkit as gk
    >>> fit = gk.glmer_nb("breaks ~ wool + (1 | tension)", gk.dataset("warpbreaks"))
    >>> fit.coefficients.round(2).tolist()
    [3.41, -0.19]
    """
    options = weights, offset, subset, contrasts, context
    request = request_of(glmer_nb, formula, data, *options, streams=False, random=True)
    return NegativeBinomialMixedFit._fit(request, link, quadrature)
