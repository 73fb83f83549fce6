"""The table of `hypothesis`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import inf, isnan
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glmkit.errors import check_level
from glmkit.inference.hypotheses.general import JointTest, Outcome, wald_outcome
from glmkit.report.numbers import format_number, format_p_values
from glmkit.report.table import Table
from glmkit.results.coefficients import NO_VARIANCE
from glmkit.toolbox.scopes import texts

if TYPE_CHECKING:
    from glmkit.toolbox.fit import Fit


class HypothesisTable(Table):
    """What `hypothesis` returns: a table with a row for each, and the test of all at once.

    >>> import glmkit as gk
    >>> gk.lm("mpg ~ wt + hp", gk.dataset("mtcars")).hypothesis(["wt", "hp"]).joint.df
    2
    """

    def __init__(self, frame: pd.DataFrame, joint: JointTest, **options: Any) -> None:
        super().__init__(frame, **options)
        self._joint = joint

    @property
    def joint(self) -> JointTest:
        """Its `statistic`, `df`, `p_value` and `df_error`: F, or chi-square if that is infinite."""
        return self._joint


def hypothesis(fit: Fit, equations: str | Sequence[str], level: float) -> HypothesisTable:
    level, given = check_level(level), texts(equations, "equations")
    found = wald_outcome(fit._coefficients, given)
    frame, shown = found.each.table(level), None
    frame.index = pd.Index([text.strip() for text in given], name="hypothesis")
    if fit._coefficients.small_sample:
        frame["df"] = found.each.df
    kind = "credible " * found.each.is_posterior
    heading = f"Hypotheses, as left side minus right, with {100 * level:g}% {kind}intervals"
    if found.each.is_posterior:
        shown = frame.drop(columns=["statistic", "p_value"])
    notes = [*_joint_notes(found), *_row_notes(found)]
    notes += [message for message, _ in fit._concerns()]
    notes += [fit._robust.note, *fit._robust.caveats] if fit._robust else []
    return HypothesisTable(frame, found.joint, heading=heading, notes=notes, digits=4, shown=shown)


def _joint_notes(found: Outcome) -> Iterator[str]:
    statistic, df, p_value, df_error = found.joint
    if found.each.is_posterior:
        yield "Errors are posterior standard deviations, and there are no tests."
    elif not isnan(p_value):
        test = f"Chisq = {format_number(statistic, 4)} on {df:,}"
        if df_error < inf:
            test = f"F = {format_number(statistic, 4)} on {df:,} and {round(df_error, 2):,.10g}"
        yield f"Joint test: {test} DF, p-value: {format_p_values([p_value], 4)[0]}"
        if implied := len(found.each.values) - df:
            yield f"The others imply {implied:,} of the hypotheses, so the DF are fewer."
    elif np.isnan(found.each.tests()[1]).any():
        yield "There is no joint test, since a hypothesis has no test of its own."
    else:
        yield (
            "There is no joint test: the hypotheses are more than the covariance can test, or some "
            "are functions of the others."
        )


def _row_notes(found: Outcome) -> Iterator[str]:
    values, errors = found.each.values, found.each.errors
    if not found.is_linear:
        yield "Nonlinear functions have errors by the delta method."
    if np.isnan(values).any():
        yield "An estimate is missing where aliased columns leave it open."
    if np.isinf(errors).any():
        yield "An infinite error marks what depends on a coefficient under separation."
    if (np.isnan(errors) & ~np.isnan(values)).any():
        yield f"An error is missing where no residual is left, or where {NO_VARIANCE}."
