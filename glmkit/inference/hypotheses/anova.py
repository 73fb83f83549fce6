"""Analysis of variance and deviance for the terms of one fit."""

from itertools import pairwise
from math import nan

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.errors import OptionError, listing
from glmkit.formula.design import INTERCEPT
from glmkit.inference.hypotheses.analysis import Analysis, Submodels
from glmkit.inference.hypotheses.significance import Denominator, Test, chi_square_p, f_test
from glmkit.inference.hypotheses.sum_coding import grand_mean_test, off_centre, sum_coded
from glmkit.progress import progress
from glmkit.report import comparisons
from glmkit.report.table import Table


@np.errstate(all="ignore")
def sequential(analysis: Analysis, test: Test) -> Table:
    """Each term after those before it."""
    design, models = analysis.data.design, Submodels(analysis, test == "Wald")
    keys = list(design.terms.by_key)
    nested = [design.columns_of(keys[:count]) for count in range(len(keys) + 1)]
    if models.wald:
        labels = [term.label for term in design.columns]
        denominators = [models.denominator(*pair) for pair in pairwise(nested)]
        frame = _wald_frame(analysis, labels, *models.chain(nested)[2:], test, denominators)
    else:
        frame = analysis.sequential_frame(models, nested, test)
    heading = [comparisons.title(analysis.measure), "", *analysis.sequential_heading]
    return Table(frame, heading=heading, notes=analysis.notes(frame), style="anova")


@np.errstate(all="ignore")
def marginal(analysis: Analysis, test: Test, type: int) -> Table:
    """Each term after all others (type 3), or after all that do not contain it (type 2)."""
    if test in ("Rao", "Cp", False):
        raise OptionError(f'Type {type} tables take test="F", "Chisq" or "Wald", not {test!r}.')
    frame = _marginal_frame(analysis, test, type)
    notes = analysis.notes(frame)
    if type == 3 and (factors := off_centre(analysis.data.design, INTERCEPT in frame.index)):
        notes.append(
            f"The contrasts of {listing(factors.values())} were changed to sum-to-zero for "
            "this table, so its tests average over the levels. The summary's, and those of "
            "car::Anova on the same fit, use the fit's own contrasts."
        )
    response = analysis.data.response_label
    return comparisons.marginal_table(frame, response, type, analysis.measure, notes)


def _marginal_frame(analysis: Analysis, test: Test, type: int) -> pd.DataFrame:
    design, dispersion, rows = analysis.data.design, analysis.likelihood.dispersion, {}
    models = Submodels(sum_coded(analysis) if type == 3 else analysis, test == "Wald")
    test = test if models.wald else analysis.marginal_test(test)
    has_intercept = design.terms.intercept and not analysis.coefficients.predictors
    denominators: list[Denominator] = []
    if type == 3 and has_intercept and (models.wald or analysis.tests_intercept(test)):
        chi_square, df_error = grand_mean_test(analysis.coefficients)
        rows[INTERCEPT] = 1, chi_square * (1 if models.wald else dispersion)
        denominators.append((df_error, 1.0))
    terms = design.terms.by_key
    for key, term in progress(terms.items(), "anova"):
        others = [other for other in terms if not (key <= other if type == 2 else key == other)]
        columns = design.columns_of(others), design.columns_of([*others, key])
        small, large = map(models.fit, columns)
        denominators.append(models.denominator(*columns))
        count = large.rank - small.rank
        rows[term.label] = count, np.maximum(small.deviance - large.deviance, 0) if count else nan
    labels, (df, falls) = list(rows), np.array(list(rows.values()), float).reshape(-1, 2).T
    if models.wald:
        return _wald_frame(analysis, labels, df, falls, test, denominators)
    if test == "F":
        return squares_frame(analysis, labels, df, falls)
    ratios = falls / dispersion
    table = {"LR Chisq": ratios, "Df": df, "Pr(>Chisq)": chi_square_p(ratios, df)}
    return pd.DataFrame(table, labels)


def squares_frame(analysis: Analysis, labels: list[str], df: Floats, falls: Floats) -> pd.DataFrame:
    """F tests against the residual sum of squares."""
    residual, residual_df = analysis.residual_squares(), analysis.likelihood.df_residual
    statistics, p_values = f_test(falls, df, residual / (residual_df or nan), residual_df)
    rows = [*zip(falls, df, statistics, p_values, strict=True), (residual, residual_df, nan, nan)]
    columns = ["Sum Sq", "Df", "F value", "Pr(>F)"]
    return pd.DataFrame(rows, [*labels, "Residuals"], columns, dtype=float)


def _wald_frame(
    analysis: Analysis,
    labels: list[str],
    df: Floats,
    rises: Floats,
    test: Test,
    denominators: list[Denominator],
) -> pd.DataFrame:
    frame = pd.DataFrame({"Df": df} | analysis.wald_tests(rises, df, test, denominators), labels)
    if "F" not in frame or analysis.coefficients.small_sample:
        return frame
    residual_df = analysis.likelihood.df_residual + analysis.repeats
    df_error = (analysis.robust and analysis.robust.df) or residual_df
    return pd.concat([frame, pd.DataFrame({"Df": float(df_error)}, ["Residuals"])])
