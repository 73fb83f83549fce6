"""Analysis of variance and deviance for the terms of one fit."""

from dataclasses import replace
from math import nan

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.errors import OptionError
from glmkit.formula.design import INTERCEPT
from glmkit.inference.hypotheses.significance import (
    Columns,
    chi_square_p,
    f_test,
    padded,
    wald_columns,
    warn_of_f,
)
from glmkit.inference.hypotheses.submodels import (
    Submodels,
    check_plain_likelihood,
    columns_of,
    term_keys,
)
from glmkit.inference.hypotheses.sum_coding import grand_mean_test, sum_coded
from glmkit.models.generalised.likelihood import Regression
from glmkit.progress import progress

Test = str | bool | None


def default_test(regression: Regression, test: Test) -> Test:
    """R's choice. It makes none for a Tweedie family or a known theta."""
    family = regression.family
    if test is not None:
        return test
    if family.dispersion is not None:
        return "Chisq"
    return "F" if family.parameter is None else False


def deviance_tests(
    largest: Regression, test: Test, df: Floats, falls: Floats, residual: tuple[Floats, Floats]
) -> Columns:
    """The test's columns. For Rao's test the `falls` are score statistics.

    `residual` is each model's residual degrees of freedom and deviance.
    """
    if not test:
        return {}
    scale, falls = largest.dispersion, falls * np.sign(df)
    if test == "Cp":
        return {"Cp": residual[1] + 2 * scale * (largest.data.rows - residual[0])}
    if test == "F":
        warn_of_f(largest)
        statistics, p_values = f_test(falls, np.abs(df), scale, largest.test_df)
        return {"F": statistics, "Pr(>F)": p_values}
    return {"Pr(>Chi)": chi_square_p(falls / scale, np.abs(df))}


@np.errstate(all="ignore")
def sequential(regression: Regression, test: Test) -> pd.DataFrame:
    """Each term after those before it."""
    design, models = regression.data.design, Submodels(regression, test == "Wald")
    keys, labels = list(term_keys(design.terms)), [term.label for term in design.columns]
    nested = [columns_of(design, keys[:count]) for count in range(len(keys) + 1)]
    # From the largest down, so that each refit starts from its neighbour.
    fits = [models.fit(columns) for columns in progress(nested[::-1], "anova")][::-1]
    deviances, ranks = np.array(fits).T
    df = np.diff(ranks)
    falls = np.where(df > 0, np.maximum(-np.diff(deviances), 0), 0)
    if models.wald:
        return _wald_frame(regression, labels, df, falls, test)
    if regression.is_lm:
        shown = [label for label, count in zip(labels, df, strict=True) if count]
        frame = _squares_frame(regression, shown, df[df > 0], falls[df > 0])
        frame.insert(2, "Mean Sq", frame["Sum Sq"] / frame["Df"])
        return frame[["Df", "Sum Sq", "Mean Sq", "F value", "Pr(>F)"]]

    df, falls, residual = padded(df), padded(falls), (regression.data.rows - ranks, deviances)
    table = {"Df": df, "Deviance": falls, "Resid. Df": residual[0], "Resid. Dev": deviances}
    if test == "Rao":
        check_plain_likelihood(regression, 'test="Rao"')
        scores = map(models.score, progress(nested[:-1], "score tests"), nested[1:])
        table["Rao"] = falls = padded(list(scores))
    table |= deviance_tests(regression, default_test(regression, test), df, falls, residual)
    return pd.DataFrame(table, ["NULL", *labels])


@np.errstate(all="ignore")
def marginal(regression: Regression, test: Test, type: int) -> pd.DataFrame:
    """Each term after all others (type 3), or after all that do not contain it (type 2)."""
    if test in ("Rao", "Cp", False):
        raise OptionError(f'Type {type} tables take test="F", "Chisq" or "Wald", not {test!r}.')
    design, is_wald = regression.data.design, test == "Wald" or regression.robust is not None
    has_squares = regression.is_lm and test in (None, "F")
    models = Submodels(sum_coded(regression) if type == 3 else regression, is_wald)
    terms, rows = term_keys(design.terms), {}
    if type == 3 and design.terms.intercept and (is_wald or has_squares):
        rows[INTERCEPT] = 1, grand_mean_test(regression) * (1 if is_wald else regression.dispersion)
    for key, label in progress(terms.items(), "anova"):
        others = [other for other in terms if not (key <= other if type == 2 else key == other)]
        small, large = (models.fit(columns_of(design, t)) for t in (others, [*others, key]))
        count = large.rank - small.rank
        rows[label] = count, np.maximum(small.deviance - large.deviance, 0) if count else nan
    labels, (df, falls) = list(rows), np.array(list(rows.values()), float).reshape(-1, 2).T
    if is_wald:
        return _wald_frame(regression, labels, df, falls, test)
    if has_squares or test == "F":
        return _squares_frame(regression, labels, df, falls)
    falls = falls / regression.dispersion
    table = {"LR Chisq": falls, "Df": df, "Pr(>Chisq)": chi_square_p(falls, df)}
    return pd.DataFrame(table, labels)


def _squares_frame(
    regression: Regression, labels: list[str], df: Floats, falls: Floats
) -> pd.DataFrame:
    """F tests against Pearson's chi-square, which in a linear model is the sum of squares."""
    # Unlike the summary's dispersion, car's has the weights of the final means.
    final = replace(regression.estimate, weights_at=regression.estimate.coef)
    residual, residual_df = replace(regression, estimate=final).pearson, regression.df_residual
    statistics, p_values = f_test(falls, df, residual / (residual_df or nan), residual_df)
    rows = [*zip(falls, df, statistics, p_values, strict=True), (residual, residual_df, nan, nan)]
    columns = ["Sum Sq", "Df", "F value", "Pr(>F)"]
    return pd.DataFrame(rows, [*labels, "Residuals"], columns, dtype=float)


def _wald_frame(
    regression: Regression, labels: list[str], df: Floats, rises: Floats, test: Test
) -> pd.DataFrame:
    frame = pd.DataFrame({"Df": df} | wald_columns(regression, rises, df, test), labels)
    if "F" not in frame:
        return frame
    df_error = float(regression.cluster_df or regression.df_residual)
    return pd.concat([frame, pd.DataFrame({"Df": df_error}, ["Residuals"])])
