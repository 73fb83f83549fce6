"""What is printed of a lasso: what it kept, how the penalty was chosen, and what went wrong."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from glmkit.errors import Concerns, ConvergenceWarning, SeparationWarning, listing
from glmkit.models.lasso.estimate import LassoEstimate
from glmkit.report.numbers import format_number
from glmkit.report.summary import Summary, call_section, dropped_section
from glmkit.report.table import Table

if TYPE_CHECKING:
    from glmkit.models.lasso.fit import LassoFit

_MOST_SHOWN = 100
_RULES = {
    "min": "that of the least deviance in {}-fold cross-validation",
    "1se": "the largest within one standard error of the best in {}-fold cross-validation",
}


def summary_of(fit: LassoFit) -> Summary:
    model, path, solution = fit._state
    is_kept = solution.coef != 0
    kept = pd.DataFrame({"Estimate": fit.coefficients[is_kept | ~model.penalised]})
    # The levels of a wide factor would bury the other terms.
    widths = np.ones(len(is_kept), dtype=int)
    for term in model.data.design.columns:
        widths[term.span] = is_kept[term.span].sum()
    order = np.argsort(widths[is_kept | ~model.penalised], kind="stable")
    shown = kept.iloc[np.sort(order[:_MOST_SHOWN])]
    more = [f"and {len(kept) - len(shown):,} more, in fit.coefficients"] * (len(kept) > len(shown))
    penalty = f"lambda: {format_number(solution.lambda_, 4)}"
    penalty += f", with l1_ratio {model.l1_ratio:g}" * (model.l1_ratio != 1)
    sections: list[str | Table] = [
        *call_section(fit._call_text),
        f"Kept {fit.n_kept:,} of {model.penalised.sum():,} penalised columns:",
        *([Table(kept, digits=4, shown=shown)] if len(kept) else []),
        *more,
        "",
        penalty,
        fit._family_line,
        f"Deviance: {format_number(fit.deviance, 5)} on {fit.nobs:,} rows, which explains "
        f"{100 * (1 - fit.deviance / path.null_deviance):.1f}% of the null deviance",
        *dropped_section(model.data.incomplete),
        "",
    ]
    return Summary(sections, alerts=fit._alerts, notes=[*_notes(fit), *fit._success_notes()])


def _notes(fit: LassoFit) -> Iterator[str]:
    (model, path, solution), rule = fit._state, fit._call.options.get("lambda_") or "1se"
    if path.curve and rule in _RULES:
        yield f"lambda is {_RULES[rule].format(path.curve.folds)}."
    terms, coef = model.data.design.columns, solution.coef
    if free := [term.label for term in terms if not model.penalised[term.span].any()]:
        yield f"Not penalised: {listing(free)}."
    if gone := [t.label for t in terms if model.penalised[t.span].any() and not coef[t.span].any()]:
        yield f"Dropped: {listing(gone)}."
    yield "There are no errors or tests, since the same rows chose the columns and shrank them."


def concerns_of(estimate: LassoEstimate) -> Concerns:
    (model, path, solution), found = estimate, []
    advice = "Its means may be at the end of their valid range: try the log or logit link."
    advice = advice if model.family.bounded else "Try another link, or a larger lambda_."
    if not solution.converged:
        found.append(f"The fit did not converge. {advice}")
    elif path.is_cut and path.curve:
        found.append(
            f"The path ends early, at lambda = {path.lambdas[-1]:.4g}, so a better penalty may "
            f"have been missed. Below that a fit did not converge. {advice}"
        )
    concerns: Concerns = [(message, ConvergenceWarning) for message in found]
    if path.separated.any():
        names = [model.data.design.names[at] for at in np.flatnonzero(path.separated)]
        message = (
            f"Separation: the estimates of {listing(names, 20)} are infinite, because free terms "
            "fit some responses exactly. The numbers shown for them only give the direction. Take "
            "those terms out of free=."
        )
        concerns.append((message, SeparationWarning))
    return concerns
