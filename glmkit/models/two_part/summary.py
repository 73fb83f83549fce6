"""The summary, in pscl's layout."""

from math import inf, isnan

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.formula.terms import prefixed
from glmkit.models.linear.residuals import DIGITS, QUANTILES
from glmkit.models.two_part.coefficients import LOG_THETA
from glmkit.models.two_part.likelihood import TwoPartLikelihood
from glmkit.models.two_part.mixtures import Inflated
from glmkit.report.numbers import format_c, format_number, format_numbers, round_decimals
from glmkit.report.summary import NamedVector, Section, aliased_remark, dropped_section
from glmkit.report.table import Table
from glmkit.results.combinations import Combinations


def sections(
    likelihood: TwoPartLikelihood,
    table: pd.DataFrame,
    log_theta: Combinations,
    quantiles: Floats | None,
) -> list[Section]:
    """Those after the call. `quantiles` are of the Pearson residuals."""
    has_theta, is_inflated = likelihood.model.has_theta, likelihood.model.kind is Inflated
    count, zero = (
        table.iloc[part.span].rename(lambda name, p=part: name.removeprefix(prefixed(p.name, "")))
        for part in likelihood.data.design.sections
    )
    if has_theta and likelihood.theta < inf:
        count.loc[LOG_THETA] = np.ravel([*log_theta[:2], *log_theta.tests()])
    counts = "truncated " * (not is_inflated) + ("negbin" if has_theta else "poisson")
    first = f"Count model coefficients ({counts} with log link):"
    second = "Zero-inflation" if is_inflated else "Zero hurdle"
    second += " model coefficients (binomial with logit link):"
    theta = format_number(round_decimals(likelihood.theta, DIGITS))
    return [
        *(() if quantiles is None else _residual_section(quantiles)),
        _table(count, first, legend=not (zero.iloc[:, -1] < 0.1).any()),
        *[""] * is_inflated,
        _table(zero, second, legend=True),
        "",
        *[f"Theta = {theta} " if is_inflated else f"Theta: count = {theta}"] * has_theta,
        *dropped_section(likelihood.data.incomplete),
        f"Number of Newton iterations: {likelihood.convergence.iterations} ",
        f"Log-likelihood: {format_c(likelihood.loglik, DIGITS)} on {likelihood.parameters} Df",
    ]


def _residual_section(quantiles: Floats) -> list[Section]:
    return [
        "Pearson residuals:",
        NamedVector(QUANTILES, format_numbers(quantiles.tolist(), DIGITS)),
        "",
    ]


def _table(frame: pd.DataFrame, heading: str, legend: bool) -> Section:
    if frame.empty:
        return f"{heading} none"
    heading += aliased_remark(sum(map(isnan, frame.iloc[:, 0])))
    return Table(frame, heading=heading, style="coefficients", legend=legend)
