"""Zero-inflated and hurdle regression, as in pscl."""

from collections.abc import Mapping
from typing import Any, Literal

from glmkit.models.two_part.fit import TwoPartFit
from glmkit.toolbox.arguments import request_of


def zeroinfl(
    formula: str,
    data: Any = None,
    dist: Literal["poisson", "negbin"] = "poisson",
    *,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> TwoPartFit:
    """Counts of which some zeros are excess ones, as `pscl::zeroinfl` fits them.

    The formula is `y ~ count terms | zero terms`; without the `|`, both parts have the same terms.
    The count part is for the log of the count's mean, and the zero part for the log odds of an
    excess zero. Either may have an `offset()`, and the option `offset` is the count's. Weights
    count rows. The other arguments are `lm`'s.

    >>> import glmkit as gk
    >>> fit = gk.zeroinfl("count ~ 1", gk.dataset("InsectSprays"))
    >>> fit.coefficients.round(2).to_dict()
    {'count_(Intercept)': 2.28, 'zero_(Intercept)': -3.56}
    """
    shared = weights, offset, subset, contrasts, context
    request = request_of(zeroinfl, formula, data, *shared, parts=TwoPartFit._SIDES)
    return TwoPartFit._fit(request, dist)


def hurdle(
    formula: str,
    data: Any = None,
    dist: Literal["poisson", "negbin"] = "poisson",
    *,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> TwoPartFit:
    """Whether a count is positive and, if so, how large, as `pscl::hurdle` fits them.

    The arguments are `zeroinfl`'s. But the zero part is for the log odds of a positive count, so
    its signs are the other way round, and the count is truncated at zero.

    >>> import glmkit as gk
    >>> fit = gk.hurdle("count ~ spray | 1", gk.dataset("InsectSprays"))
    >>> fit.coefficients.round(2).tail(2).to_dict()
    {'count_sprayF': 0.14, 'zero_(Intercept)': 3.56}
    """
    shared = weights, offset, subset, contrasts, context
    request = request_of(hurdle, formula, data, *shared, parts=TwoPartFit._SIDES)
    return TwoPartFit._fit(request, dist)
