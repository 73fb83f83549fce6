"""R's headings for the tables that compare models."""

from collections.abc import Sequence

import pandas as pd

from glmkit.report.call import call_lines
from glmkit.report.numbers import format_number, format_numbers, round_decimals
from glmkit.report.table import Table

_NUMERALS = {2: "II", 3: "III"}


def _title(frame: pd.DataFrame, is_lm: bool) -> str:
    is_variance = is_lm and not {"Resid. Dev", "LR Chisq"}.intersection(frame.columns)
    return f"Analysis of {'Variance' if is_variance else 'Deviance'} Table"


def sequential_table(
    frame: pd.DataFrame, response: str, model: tuple[str, str] | None, notes: Sequence[str]
) -> Table:
    """`model` is the family and link of a glm."""
    heading = [_title(frame, model is None), "", f"Response: {response}"]
    if model:
        heading[2:2] = [f"Model: {model[0]}, link: {model[1]}", ""]
        heading += ["", "Terms added sequentially (first to last)", "", ""]
    return Table(frame, heading=heading, notes=notes, style="anova")


def marginal_table(
    frame: pd.DataFrame, response: str, type: int, is_lm: bool, notes: Sequence[str]
) -> Table:
    has_squares = "Sum Sq" in frame
    title = "Anova Table" if is_lm and has_squares else "Analysis of Deviance Table"
    heading = [f"{title} (Type {_NUMERALS[type]} tests)", "", f"Response: {response}"]
    if has_squares and not is_lm:
        heading += ["Error estimate based on Pearson residuals ", ""]
    return Table(frame, heading=heading, notes=notes, style="anova")


def nested_table(
    frame: pd.DataFrame, formulas: Sequence[str], is_lm: bool, notes: Sequence[str]
) -> Table:
    width = len(str(len(formulas)))
    models = [
        f"Model {number:{width}}: " + "\n".join(call_lines(formula))
        for number, formula in enumerate(formulas, 1)
    ]
    return Table(frame, heading=[_title(frame, is_lm), "", *models], notes=notes, style="anova")


def theta_table(frame: pd.DataFrame, response: str, notes: Sequence[str]) -> Table:
    title = "Likelihood ratio tests of Negative Binomial Models"
    # MASS prints a plain data frame, in which the first row's tests are blank.
    shown = frame.copy()
    for name, column in frame.select_dtypes(float).items():
        present = column.dropna()
        shown[name] = pd.Series(format_numbers(present.tolist(), 7), present.index, object)
    heading = [title, "", f"Response: {response}"]
    return Table(frame, heading=heading, shown=shown.fillna(""), notes=notes)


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
