"""Printed summaries: the general container, and R's text for lm and glm."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np
import pandas as pd

from glmkit.report import markup
from glmkit.report.call import call_lines
from glmkit.report.layout import vector_lines, visible_lines, wrapped
from glmkit.report.numbers import (
    format_c,
    format_number,
    format_numbers,
    format_p_values,
    round_decimals,
    round_significant,
    zap_small,
)
from glmkit.report.table import Table

_DIGITS = 4
_QUANTILES = ("Min", "1Q", "Median", "3Q", "Max")


class Summary:
    """Lines of text and tables, shown one below the other, as text or as HTML in a notebook.

    Text in `sections` is kept as it is, and "" is a blank line. `alerts` go above it and `notes`
    below, both wrapped at 80 columns.

    >>> Summary(["Prior:", Table(pd.DataFrame({"p": [0.25, 0.75]}, index=["a", "b"]))])
    Prior:
         p
    a 0.25
    b 0.75
    """

    def __init__(
        self,
        sections: Iterable[str | Table],
        *,
        alerts: Sequence[str] = (),
        notes: Sequence[str] = (),
    ) -> None:
        self._parts: list[str | Table] = []
        for section in (*wrapped(alerts), *sections, *wrapped(notes)):
            self._parts += visible_lines(section) if isinstance(section, str) else [section]

    def __repr__(self) -> str:
        return "\n".join(map(str, self._parts))

    def _repr_html_(self) -> str:
        pieces = []
        for is_text, run in groupby(self._parts, lambda part: isinstance(part, str)):
            if is_text:
                pieces.append(markup.html_text(list(map(str, run))))
            else:
                pieces += [table.to_html() for table in run if isinstance(table, Table)]
        return markup.html_block(pieces)


def call_section(call: str) -> list[str]:
    """The lines that open a summary."""
    return ["", "Call:", *call_lines(call), ""]


def dropped_section(dropped: int) -> list[str]:
    """The line that counts the rows left out for missing values, if there were any."""
    noun = "observation" if dropped == 1 else "observations"
    return [f"  ({dropped} {noun} deleted due to missingness)"] if dropped else []


def lm_summary(
    *,
    call: str,
    residuals: np.ndarray | pd.Series | None,
    weighted: bool,
    coefficients: pd.DataFrame,
    aliased: np.ndarray,
    sigma: float,
    df_residual: int,
    dropped: int,
    r_squared: float,
    adj_r_squared: float,
    f_test: tuple[float, int, int, float] | None,
    alerts: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> Summary:
    """R's summary of a linear model.

    `residuals` holds the five quantiles or, with at most five residual degrees of freedom, every
    residual with its label; None leaves them out. `weighted` says that the weights differ from
    each other. `f_test` is the statistic, its two degrees of freedom and its p-value.
    """
    sections: list[str | Table] = [*call_section(call)]
    if residuals is not None:
        rank = len(aliased) - np.count_nonzero(aliased)
        title = "Weighted Residuals:" if weighted else "Residuals:"
        sections += [title, *_residual_lines(residuals, df_residual, int(rank)), ""]
    error = format_number(round_significant(sigma, _DIGITS), missing="NaN")
    sections += [
        _coefficient_section(coefficients, aliased),
        "",
        f"Residual standard error: {error} on {df_residual} degrees of freedom",
        *dropped_section(dropped),
    ]
    if f_test is not None:
        statistic, df_model, df_error, p_value = f_test
        sections += [
            f"Multiple R-squared:  {format_c(r_squared, _DIGITS)},\t"
            f"Adjusted R-squared:  {format_c(adj_r_squared, _DIGITS)} ",
            f"F-statistic: {format_c(statistic, _DIGITS)} "
            f"on {format_number(df_model)} and {format_number(df_error)} DF,  "
            f"p-value: {format_p_values([p_value], _DIGITS)[0]}",
        ]
    return Summary([*sections, ""], alerts=alerts, notes=notes)


def glm_summary(
    *,
    call: str,
    coefficients: pd.DataFrame,
    aliased: np.ndarray,
    family: str,
    dispersion: float,
    null_deviance: float,
    df_null: int,
    deviance: float,
    df_residual: int,
    dropped: int,
    aic: float,
    iterations: int,
    theta: tuple[float, float, float] | None = None,
    alerts: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> Summary:
    """R's summary of a generalised linear model.

    `theta`, for a negative binomial fit, is theta, its standard error and twice the
    log-likelihood.
    """
    deviances = format_numbers([null_deviance, deviance], _DIGITS + 1, missing="NaN")
    df_width = len(str(max(df_null, df_residual)))
    sections: list[str | Table] = [
        *call_section(call),
        _coefficient_section(coefficients, aliased),
        "",
        f"(Dispersion parameter for {family} family "
        f"taken to be {format_number(dispersion, missing='NaN')})",
        "",
        f"    Null deviance: {deviances[0]}  on {df_null:{df_width}}  degrees of freedom",
        f"Residual deviance: {deviances[1]}  on {df_residual:{df_width}}  degrees of freedom",
        *dropped_section(dropped),
        f"AIC: {format_number(aic, _DIGITS + 1)}",
        "",
        f"Number of Fisher Scoring iterations: {iterations}",
        "",
        *(_theta_lines(*theta) if theta else []),
    ]
    return Summary(sections, alerts=alerts, notes=notes)


def _residual_lines(residuals: np.ndarray | pd.Series, df_residual: int, rank: int) -> list[str]:
    if df_residual == 0:
        return [f"ALL {rank} residuals are 0: no residual degrees of freedom!"]
    if isinstance(residuals, pd.Series) and df_residual <= 5:
        names = [str(name) for name in residuals.index]
        return vector_lines(names, format_numbers(residuals.tolist(), _DIGITS))
    quantiles = zap_small(residuals.tolist(), _DIGITS + 1)
    return vector_lines(_QUANTILES, format_numbers(quantiles, _DIGITS))


def _coefficient_section(coefficients: pd.DataFrame, aliased: np.ndarray) -> str | Table:
    if not len(aliased):
        return "No Coefficients"
    count = np.count_nonzero(aliased)
    remark = f" ({count} not defined because of singularities)" if count else ""
    return Table(coefficients, heading=f"Coefficients:{remark}", style="coefficients")


def _theta_lines(theta: float, std_error: float, twice_loglik: float) -> list[str]:
    """Theta gets the decimals that show its standard error to three digits."""
    decimals = max(0, 2 - math.floor(math.log10(std_error))) if 0 < std_error < math.inf else 3

    def show(value: float, places: int) -> str:
        return format_number(round_decimals(value, places), missing="NaN", min_decimals=decimals)

    return [
        "",
        f"              Theta:  {show(theta, decimals)} ",
        f"          Std. Err.:  {show(std_error, decimals)} ",
        "",
        f" 2 x log-likelihood:  {show(twice_loglik, 3)} ",
    ]
