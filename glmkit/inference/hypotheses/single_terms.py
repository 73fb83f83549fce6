"""R's tables of what dropping or adding each single term would do."""

from collections.abc import Iterable
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmkit.arrays import Indices
from glmkit.formula.terms import TermKey, Terms
from glmkit.inference.hypotheses.analysis import Analysis, Submodels
from glmkit.inference.hypotheses.significance import Denominator, chi_square_p, f_test, padded
from glmkit.progress import progress
from glmkit.results.likelihood import Submodel

NONE = "<none>"


class Change(NamedTuple):
    """A model one term away from the current one."""

    key: TermKey
    label: str
    model: Submodel
    score: float = nan  # Rao's statistic, if it was asked for
    denominator: Denominator = (nan, nan)  # of its Wald test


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
    models: Submodels, terms: Terms, dropped: Iterable[TermKey], scores: bool
) -> list[Change]:
    """The model of `terms` without each of `dropped` in turn."""
    design = models.analysis.data.design
    whole = design.columns_of(terms.by_key)
    stored = dict(zip(design.terms.by_key, design.columns, strict=True))

    def without(key: TermKey) -> Change:
        span = stored[key].span
        rest: Indices = whole[(whole < span.start) | (whole >= span.stop)]
        score = models.score(rest, whole) if scores else nan
        label = terms.by_key[key].label
        return Change(key, label, models.fit(rest), score, models.denominator(rest, whole))

    return [without(key) for key in progress(list(dropped), "drop1")]


@np.errstate(all="ignore")
def change_table(
    current: Analysis, changes: list[Change], test: str | None, k: float, adding: bool = False
) -> pd.DataFrame:
    """R's table, with the current model in its first row."""
    own, likelihood = Submodels(current).own, current.likelihood
    deviances, ranks = np.array([own, *(change.model for change in changes)], dtype=float).T
    index, rows = [NONE, *(change.label for change in changes)], likelihood.observations
    df = padded(np.abs(ranks[1:] - own.rank))
    deviances[df == 0] = own.deviance
    gaps = padded(np.abs(deviances[1:] - own.deviance))
    if current.only_wald:
        tests = current.wald_tests(gaps[1:], df[1:], test, [each.denominator for each in changes])
        return pd.DataFrame({"Df": df[1:]} | tests, index[1:])

    misfit = likelihood.scaled(deviances)
    aic = likelihood.criterion(k) + (misfit - misfit[0]) + k * (ranks - own.rank)
    table = {"Df": df} | current.change_columns(gaps, deviances, aic)
    if test == "F":
        current.warn_of_f()
        larger_df, larger = (rows - ranks, deviances) if adding else (rows - own.rank, own.deviance)
        scale = larger / np.where(larger_df > 0, larger_df, nan)
        table["F value"], table["Pr(>F)"] = f_test(gaps, df, scale, larger_df)
    elif test == "Rao":
        scores = padded([change.score for change in changes]) / likelihood.dispersion
        table["scaled Rao sc." if likelihood.known_dispersion is None else "Rao score"] = scores
        table["Pr(>Chi)"] = chi_square_p(scores, df)
    elif test in ("Chisq", "LRT"):
        # Where there are several peaks, the smaller model can be the better.
        ratios = padded(np.maximum((misfit[1:] - misfit[0]) * np.sign(own.rank - ranks[1:]), 0))
        table |= current.ratio_columns(ratios) | {"Pr(>Chi)": chi_square_p(ratios, df)}
    return pd.DataFrame(table, index)
