"""Comparing models, and choosing among them."""

from collections.abc import Mapping
from functools import partial
from math import isfinite
from typing import Literal, TypeVar

from glmkit.errors import DataError, InputTypeError, OptionError, check_choice, listing
from glmkit.formula.design import INTERCEPT
from glmkit.inference.hypotheses import nested
from glmkit.inference.hypotheses.anova import marginal, sequential
from glmkit.inference.hypotheses.single_terms import criterion
from glmkit.inference.hypotheses.stepwise import Candidates, search
from glmkit.inference.hypotheses.submodels import check_plain_likelihood
from glmkit.inference.hypotheses.sum_coding import off_centre
from glmkit.report import comparisons as tables
from glmkit.report.table import Table
from glmkit.sources.threads import single_threaded_blas
from glmkit.toolbox.comparisons import (
    Comparisons,
    TermScope,
    check_cost,
    offered_terms,
    own_terms,
    table_notes,
)
from glmkit.toolbox.refitting import encode, on_same_rows

Fitted = TypeVar("Fitted", bound=Comparisons)

_TYPES = {1: 1, 2: 2, 3: 3, "I": 1, "II": 2, "III": 3}


def _check_fit(fit: object, function: str) -> None:
    if not isinstance(fit, Comparisons):
        kind = type(fit).__name__
        raise InputTypeError(f"{function} takes fits from lm, glm or glm_nb, not a {kind}.")


def anova(
    fit: Comparisons,
    *others: Comparisons,
    test: Literal["F", "Chisq", "LRT", "Rao", "Cp", "Wald", False] | None = None,
    type: Literal[1, 2, 3, "I", "II", "III"] = 1,
) -> Table:
    """Test the terms of one fit, or each of several nested fits against the one before.

    - `test`: by default R's, which is F where the dispersion is estimated and otherwise "Chisq".
      False gives no test. A Poisson fit against one of `glm_nb` is a test on the boundary.
    - `type`: 1 adds the terms in order. As in `car::Anova`, 2 tests each after all terms that do
      not contain it, and 3 after all others, with sum-to-zero contrasts whatever the fit's are.

    >>> import glmkit as gk
    >>> gk.anova(gk.lm("mpg ~ drat", gk.dataset("mtcars"))).to_frame().round(1)
                 Df  Sum Sq  Mean Sq  F value  Pr(>F)
    drat        1.0   522.5    522.5     26.0     0.0
    Residuals  30.0   603.6     20.1      NaN     NaN
    """
    for each in (fit, *others):
        _check_fit(each, "anova")
    check_choice("test", test, (None, "F", "Chisq", "LRT", "Rao", "Cp", "Wald", False))
    check_choice("type", type, _TYPES)
    number, regression = _TYPES[type], fit._regression
    response = fit._data.response_label
    if others:
        if number != 1:
            raise OptionError(f"type={type!r} tests the terms of one fit, but several were given.")
        return _between((fit, *others), test, response)
    if number > 1:
        frame = marginal(regression, test, number)
        notes = table_notes(regression, frame)
        if number == 3 and (factors := off_centre(fit._data.design, INTERCEPT in frame.index)):
            notes.append(
                f"The contrasts of {listing(factors.values())} were changed to sum-to-zero for "
                "this table, so its tests average over the levels. The summary's, and those of "
                "car::Anova on the same fit, use the fit's own contrasts."
            )
        return tables.marginal_table(frame, response, number, regression.is_lm, notes)
    model = None if regression.is_lm else (fit.family.name, fit.family.link.name)
    frame = sequential(regression, test)
    return tables.sequential_table(frame, response, model, table_notes(regression, frame))


def _between(fits: tuple[Comparisons, ...], test: str | bool | None, response: str) -> Table:
    regressions = [fit._regression for fit in fits]
    nested.check_comparable(regressions)
    largest = min(regressions, key=lambda regression: regression.df_residual)
    is_wald = test == "Wald" or any(regression.robust for regression in regressions)
    has_theta = any(regression.theta_error is not None for regression in regressions)
    poissons = sum(map(nested.is_poisson, regressions)) if has_theta else 0
    if poissons and is_wald:
        raise OptionError(
            "Poisson and negative binomial fits are compared by their likelihoods, so not by a "
            'Wald test. Give anova the plain fits, without robust() or test="Wald".'
        )
    if has_theta and not is_wald:
        if test not in (None, "Chisq", "LRT"):
            raise OptionError(f'glm_nb fits are compared by test="Chisq" or "Wald", not {test!r}.')
        frame = nested.theta_ratios(regressions)
        notes = [_boundary_note(poissons, int(frame["   df"].iloc[poissons]))] if poissons else []
        return tables.theta_table(frame, response, notes)
    frame, formulas = nested.nested(regressions, test), [fit.formula for fit in fits]
    return tables.nested_table(frame, formulas, largest.is_lm, table_notes(largest, frame))


def _boundary_note(poisson: int, df: int) -> str:
    p_value = "half the chi-square's"
    if df > 1:
        p_value = f"half the chi-square's on {df} df plus half that on {df - 1}"
    return (
        f"Model {poisson} is Poisson. Its infinite theta is on the boundary, so the p-value of "
        f"{poisson} vs {poisson + 1} is {p_value}."
    )


def step(
    fit: Fitted,
    scope: TermScope | Mapping[str, TermScope] | None = None,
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
    - `k`: the cost of a coefficient; `log(fit.nobs)` gives the BIC.
    - `trace`: whether to print each step's table.

    >>> import glmkit as gk
    >>> gk.step(gk.lm("mpg ~ .", gk.dataset("mtcars")), trace=False).formula
    'mpg ~ wt + qsec + am'
    """
    _check_fit(fit, "step")
    check_choice("direction", direction, ("both", "backward", "forward"))
    check_cost(k)
    regression, start = fit._regression, fit._data.design.terms
    check_plain_likelihood(regression, "step")
    if not isfinite(criterion(regression, k)) or not regression.dispersion > 0:
        cause = "fit is exact" if fit.family.log_density else f"{fit.family.name} family has none"
        raise DataError(f'step needs an AIC, and the {cause}. drop1(test="F") needs none.')
    bounds = scope if isinstance(scope, Mapping) else {"upper": fit if scope is None else scope}
    for name in bounds:
        check_choice("A key of scope", name, ("lower", "upper"))
    lower = own_terms(fit, bounds.get("lower", ()))
    upper = offered_terms(fit, bounds.get("upper", ()))
    forward = direction != "backward"
    models = Candidates(regression, upper if forward else {}, partial(encode, fit))
    # The search is many small factorisations, which BLAS's threads only slow down.
    with single_threaded_blas():
        for stage in search(models, lower, direction != "forward", forward, k):
            if trace:
                is_first = stage.terms is start
                print(tables.stage_text(is_first, stage.terms.expanded, stage.aic, stage.table))
    return fit if stage.terms is start else on_same_rows(fit, stage.terms.text)
