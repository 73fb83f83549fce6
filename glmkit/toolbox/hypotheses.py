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
from glmkit.toolbox.estimate_tables import presentation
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
    frame = found.each.table(level)
    frame.index = pd.Index([text.strip() for text in given], name="hypothesis")
    notes = [] if found.each.is_posterior else [*_joint_notes(found)]
    if not found.is_linear:
        notes.append("Nonlinear functions have errors by the delta method.")
    if frame["estimate"].isna().any():
        notes.append("An estimate is missing where aliased columns leave it open.")
    options = presentation(fit, frame, "Hypotheses, as left side minus right", level, notes)
    return HypothesisTable(frame, found.joint, **options)


def _joint_notes(found: Outcome) -> Iterator[str]:
    statistic, df, p_value, df_error = found.joint
    if not isnan(p_value):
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
