"""R's headings for the tables that compare models."""

from collections.abc import Sequence

import pandas as pd

from glmkit.report.call import call_lines
from glmkit.report.numbers import format_number, round_decimals
from glmkit.report.table import Table

_NUMERALS = {2: "II", 3: "III"}


def title(measure: str) -> str:
    """For "Variance" or "Deviance"."""
    return f"Analysis of {measure} Table"


def marginal_table(
    frame: pd.DataFrame, response: str, type: int, measure: str, notes: Sequence[str]
) -> Table:
    has_squares = "Sum Sq" in frame
    name = "Anova Table" if has_squares and measure == "Variance" else title("Deviance")
    heading = [f"{name} (Type {_NUMERALS[type]} tests)", "", f"Response: {response}"]
    if has_squares and measure == "Deviance":
        heading += ["Error estimate based on Pearson residuals ", ""]
    return Table(frame, heading=heading, notes=notes, style="anova")


def model_lines(formulas: Sequence[str]) -> list[str]:
    width = len(str(len(formulas)))
    return [
        f"Model {number:{width}}: " + "\n".join(call_lines(formula))
        for number, formula in enumerate(formulas, 1)
    ]


def nested_table(
    frame: pd.DataFrame, formulas: Sequence[str], measure: str, notes: Sequence[str]
) -> Table:
    heading = [title(measure), "", *model_lines(formulas)]
    return Table(frame, heading=heading, notes=notes, style="anova")


def single_term_table(frame: pd.DataFrame, what: str, formula: str, notes: Sequence[str]) -> Table:
    heading = [f"Single term {what}", "", "Model:", *call_lines(formula)]
    return Table(frame, heading=heading, notes=notes, style="anova")


def stage_text(is_first: bool, formula: str, aic: float, frame: pd.DataFrame | None) -> str:
    """One model of a stepwise search's trace."""
    title = "Start" if is_first else "\nStep"
    lines = [f"{title}:  AIC={format_number(round_decimals(aic, 2))}", *call_lines(formula), ""]
    return "\n".join(lines if frame is None else [*lines, str(Table(frame, style="anova"))])


def percent_labels(level: float) -> list[str]:
    """The names of an interval's two limits."""
    tail = 50 * (1 - level)
    decimals = len(f"{float(f'{tail:.3g}'):.12f}".rstrip("0").partition(".")[2])
    return [f"{percent:.{decimals}f} %" for percent in (tail, 100 - tail)]
