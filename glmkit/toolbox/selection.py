"""Comparing models, and choosing among them."""

from collections.abc import Mapping
from functools import partial
from math import isfinite, isnan
from typing import Literal

from glmkit.errors import DataError, OptionError, check_choice
from glmkit.inference.hypotheses.anova import marginal, sequential
from glmkit.inference.hypotheses.nested import nested
from glmkit.inference.hypotheses.stepwise import Candidates, search
from glmkit.report.comparisons import stage_text
from glmkit.report.table import Table
from glmkit.sources.threads import single_threaded_blas
from glmkit.toolbox.fit import Fit
from glmkit.toolbox.refitting import Fitted, encode, on_same_rows
from glmkit.toolbox.scopes import TermScope, check_cost, offered_terms, own_terms
from glmkit.toolbox.support import Part, needs, require

_TYPES = {1: 1, 2: 2, 3: 3, "I": 1, "II": 2, "III": 3}


@needs(Part.LIKELIHOOD)
def anova(
    fit: Fit,
    *others: Fit,
    test: Literal["F", "Chisq", "LRT", "Rao", "Cp", "Wald", False] | None = None,
    type: Literal[1, 2, 3, "I", "II", "III"] | None = None,
) -> Table:
    """Test the terms of one fit, or each of several nested fits against the one before.

    - `test`: by default R's, which is F where the dispersion is estimated and otherwise "Chisq".
      False gives no test. A Poisson fit against one of `glm_nb` is a test on the boundary.
    - `type`: 1 adds the terms in order. As in `car::Anova`, 2 tests each after all terms that do
      not contain it, and 3 after all others, with sum-to-zero contrasts whatever the fit's are.
      The default is 1, but 3 for `lmer`, whose F tests are lmerTest's.

    >>> import glmkit as gk
    >>> gk.anova(gk.lm("mpg ~ drat", gk.dataset("mtcars"))).to_frame().round(1)
                 Df  Sum Sq  Mean Sq  F value  Pr(>F)
    drat        1.0   522.5    522.5     26.0     0.0
    Residuals  30.0   603.6     20.1      NaN     NaN
    """
    for other in others:
        require(other, "anova")
    check_choice("test", test, (None, "F", "Chisq", "LRT", "Rao", "Cp", "Wald", False))
    check_choice("type", type, (None, *_TYPES))
    if others and _TYPES[type or 1] != 1:
        raise OptionError(f"type={type!r} tests the terms of one fit, but several were given.")
    if others:
        return nested([each._analysis for each in (fit, *others)], test)
    analysis = fit._analysis
    kind = _TYPES[type or analysis.default_type]
    if (own := analysis.within(test, kind)) is not None:
        return own
    return sequential(analysis, test) if kind == 1 else marginal(analysis, test, kind)


@needs(Part.LIKELIHOOD)
def step(
    fit: Fitted,
    scope: "TermScope | Mapping[str, TermScope] | None" = None,
    direction: Literal["both", "backward", "forward"] = "both",
    k: float = 2,
    *,
    trace: bool = True,
) -> Fitted:
    """Add and drop terms while the AIC falls, as R's `step` does, always on the fit's own rows.

    - `scope`: the largest model as a formula or a fit, or a dict of a "lower" and an "upper" one.
      By default it is the fit's own, so that a dropped term can come back. From a model with no
      terms, "~ ." is all the data's other columns.
    - `direction`: whether terms may be dropped ("backward"), added ("forward") or both.
    - `k`: the cost of a coefficient; `log(fit.nobs)` gives the BIC. For `multinom` with counts
      or weights, take the log of their total.
    - `trace`: whether to print each step's table.

    >>> import glmkit as gk
    >>> gk.step(gk.lm("mpg ~ .", gk.dataset("mtcars")), trace=False).formula
    'mpg ~ wt + qsec + am'
    """
    check_choice("direction", direction, ("both", "backward", "forward"))
    check_cost(k)
    analysis, likelihood, start = fit._analysis, fit._likelihood, fit._data.design.terms
    analysis.check_plain("step")
    if not isfinite(likelihood.criterion(k)) or not likelihood.dispersion > 0:
        is_quasi = isnan(likelihood.loglik)
        cause = f"{likelihood.distribution} family has none" if is_quasi else "fit is exact"
        raise DataError(f'step needs an AIC, and the {cause}. drop1(test="F") needs none.')
    bounds = scope if isinstance(scope, Mapping) else {"upper": fit if scope is None else scope}
    for name in bounds:
        check_choice("A key of scope", name, ("lower", "upper"))
    lower = own_terms(fit, bounds.get("lower", ()))
    upper = offered_terms(fit, bounds.get("upper", ()))
    forward = direction != "backward"
    models = Candidates(analysis, upper, upper.by_key if forward else (), partial(encode, fit))
    # The search is many small factorisations, which BLAS's threads only slow down.
    with single_threaded_blas():
        for stage in search(models, lower, direction != "forward", forward, k):
            if trace:
                is_first = stage.terms is start
                print(stage_text(is_first, stage.terms.expanded, stage.aic, stage.table))
    return fit if stage.terms is start else on_same_rows(fit, stage.terms)
