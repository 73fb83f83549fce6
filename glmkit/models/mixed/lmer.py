"""Linear mixed models."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from glmkit.errors import check_flag
from glmkit.families.distributions import GAUSSIAN
from glmkit.models.mixed.analysis import LinearMixedAnalysis
from glmkit.models.mixed.fit import MixedFit
from glmkit.models.mixed.method import Method
from glmkit.toolbox.arguments import request_of
from glmkit.toolbox.call import Request


class LinearMixedFit(MixedFit):
    """What `lmer` returns. Its `coefficients` are the fixed effects.

    >>> import glmkit as gk
    >>> round(gk.lmer("yield ~ N + (1 | block)", gk.dataset("npk")).icc, 2)
    0.37
    """

    _GLANCE = ("sigma", *MixedFit._GLANCE)
    _ANALYSIS = LinearMixedAnalysis

    @classmethod
    def _fit(cls, request: Request, reml: bool) -> Self:
        method = Method(GAUSSIAN, check_flag("reml", reml))
        call = request.call(reml=None if reml else False)
        return cls._of(call, request.encode("numbers"), method)

    @property
    def _method_notes(self) -> Sequence[str]:
        note = (
            "Fitted by REML, whose likelihood compares only with those of the same fixed effects."
        )
        return [note] * self._likelihood.method.is_reml


def lmer(
    formula: str,
    data: Any = None,
    reml: bool = True,
    *,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> LinearMixedFit:
    """Fit a linear mixed model, as lme4's `lmer` does, with lmerTest's tests.

    - `formula`: has random terms such as `(1 | g)`, `(x | g)`, `(x || g)` and `(1 | a/b)`.
    - `reml`: False maximises the full likelihood, whose variances are biased low.

    The other arguments are `lm`'s.

    >>> import glmkit as gk
    >>> gk.lmer("yield ~ N + (1 | block)", gk.dataset("npk")).coef_table().round(2)
                 Estimate  Std. Error     df  t value  Pr(>|t|)
    (Intercept)     52.07        1.92   8.17    27.06      0.00
    N1               5.62        1.84  17.00     3.06      0.01
    """
    options = weights, offset, subset, contrasts, context
    return LinearMixedFit._fit(request_of(lmer, formula, data, *options, random=True), reml)
