"""R's tables of what dropping or adding each single term would do."""

from collections.abc import Iterable, Mapping
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmkit.arrays import Indices
from glmkit.errors import OptionError
from glmkit.inference.hypotheses.significance import (
    Columns,
    chi_square_p,
    f_test,
    padded,
    wald_columns,
    warn_of_f,
)
from glmkit.inference.hypotheses.submodels import (
    Submodel,
    Submodels,
    TermKey,
    check_plain_likelihood,
    columns_of,
    term_keys,
)
from glmkit.models.generalised.likelihood import Regression
from glmkit.progress import progress

NONE = "<none>"


class Change(NamedTuple):
    """A model one term away from the current one."""

    label: str
    model: Submodel
    score: float = nan  # Rao's statistic, if it was asked for


def droppable(terms: Iterable[TermKey]) -> list[TermKey]:
    """The terms that no other term contains."""
    terms = list(terms)
    interactions = [term for term in terms if len(term) > 1]
    return [term for term in terms if not any(term < other for other in interactions)]


def addable(terms: Iterable[TermKey], scope: Iterable[TermKey]) -> list[TermKey]:
    """The scope's new terms that contain no other of its new terms."""
    present = set(terms)
    new = [term for term in scope if term not in present]
    return [term for term in new if len(term) == 1 or not any(other < term for other in new)]


def deletions(
    models: Submodels, terms: Mapping[TermKey, str], dropped: Iterable[TermKey], scores: bool
) -> list[Change]:
    """The model of `terms` without each of `dropped` in turn."""
    design = models.regression.data.design
    whole = columns_of(design, terms)
    stored = dict(zip(term_keys(design.terms), design.columns, strict=True))

    def without(term: TermKey) -> Change:
        span = stored[term].span
        rest: Indices = whole[(whole < span.start) | (whole >= span.stop)]
        return Change(terms[term], models.fit(rest), models.score(rest, whole) if scores else nan)

    return [without(term) for term in progress(list(dropped), "drop1")]


def criterion(regression: Regression, k: float) -> float:
    """R's `extractAIC`, which for an lm leaves out a constant."""
    rows, fitted = regression.data.rows, regression.estimate
    if regression.is_lm:
        with np.errstate(divide="ignore"):
            return float(rows * np.log(fitted.deviance / rows) + k * fitted.rank)
    has_dispersion = regression.family.likelihood_has_dispersion
    return k * fitted.rank + 2 * has_dispersion - 2 * regression.loglik


def check_test(regression: Regression, test: str | None) -> None:
    if test == "Rao":
        check_plain_likelihood(regression, 'test="Rao"')
        if regression.is_lm:
            raise OptionError('test="Rao" is for a glm. An lm takes "F" or "Chisq".')


@np.errstate(all="ignore")
def change_table(
    current: Regression, changes: list[Change], test: str | None, k: float, adding: bool = False
) -> pd.DataFrame:
    """R's table, with the current model in its first row."""
    own = Submodels(current).own
    deviances, ranks = np.array([own, *(change.model for change in changes)], dtype=float).T
    index, rows = [NONE, *(change.label for change in changes)], current.data.rows
    df = padded(np.abs(ranks[1:] - own.rank))
    deviances[df == 0] = own.deviance
    gaps = padded(np.abs(deviances[1:] - own.deviance))
    if current.robust:
        return pd.DataFrame({"Df": df} | wald_columns(current, gaps, df, test), index).iloc[1:]

    is_normal = current.family.name == "gaussian"
    misfit = rows * np.log(deviances / rows) if is_normal else deviances / current.dispersion
    aic = criterion(current, k) + (misfit - misfit[0]) + k * (ranks - own.rank)
    table: Columns = {"Df": df}
    table |= {"Sum of Sq": gaps, "RSS": deviances} if current.is_lm else {"Deviance": deviances}
    if current.family.log_density:
        table["AIC"] = aic
    is_scaled = current.family.dispersion is None
    if test == "F":
        warn_of_f(current)
        larger_df, larger = (rows - ranks, deviances) if adding else (rows - own.rank, own.deviance)
        scale = larger / np.where(larger_df > 0, larger_df, nan)
        table["F value"], table["Pr(>F)"] = f_test(gaps, df, scale, larger_df)
    elif test == "Rao":
        scores = padded([change.score for change in changes]) / current.dispersion
        table["scaled Rao sc." if is_scaled else "Rao score"] = scores
        table["Pr(>Chi)"] = chi_square_p(scores, df)
    elif test in ("Chisq", "LRT"):
        ratios = padded(np.abs(misfit[1:] - misfit[0]))
        if not current.is_lm:
            table["scaled dev." if is_scaled else "LRT"] = ratios
        table["Pr(>Chi)"] = chi_square_p(ratios, df)
    return pd.DataFrame(table, index)
