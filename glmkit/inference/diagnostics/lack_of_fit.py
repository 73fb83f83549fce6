"""Whether rows that share their predictors, or a range of fitted values, depart from the fit."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from glmkit.arrays import Floats, Indices
from glmkit.errors import DataError, UnsupportedError, check_whole
from glmkit.inference.diagnostics.dispersion import spread_is_fitted
from glmkit.inference.diagnostics.verdicts import Verdict, chi_square, f_ratio
from glmkit.results.likelihood import Likelihood
from glmkit.results.working_model import WorkingModel
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block

_STEPS = 2.0**36  # in a column's range; a spline's equal rows can differ by rounding
_LEAST_TRIALS = 2  # to a pattern, on average


def patterns(data: ModelData, with_offset: bool = False) -> Indices:
    """For each row, a code from zero that it shares with those that have the same predictors."""
    codes = np.zeros(data.rows, dtype=np.intp)
    for column in _columns(data.source.map(lambda block: block), with_offset):
        if extent := np.ptp(column):
            values, distinct = pd.factorize(np.rint((column - column.min()) / extent * _STEPS))
            codes, found = pd.factorize(codes * len(distinct) + values)
            if len(found) == data.rows:
                break
    return codes


def _columns(blocks: list[Block], with_offset: bool) -> Iterator[Floats]:
    """The stored ones, one at a time."""
    yield from map(np.concatenate, zip(*(block.x.dense for block in blocks), strict=True))
    for parts in zip(*(block.x.coded for block in blocks), strict=True):
        yield np.concatenate([part.codes for part in parts])
        yield np.concatenate([part.scaled(np.ones(len(part.codes))) for part in parts])
    if with_offset and blocks[0].offset is not None:
        yield np.concatenate([block.offset for block in blocks])


def _observed(model: WorkingModel) -> Floats:
    """The prior weights, the response and its fitted mean."""
    working, inverse = model.rows, model.family.link.inverse
    return model.data.source.gather(
        lambda b: np.array([b.prior_weights(), b.y, inverse(working.eta(b))])
    )


def _pooled(codes: Indices, weights: Floats, *values: Floats) -> list[Floats]:
    """Each group's weight, and its mean of each of the values."""
    totals = np.bincount(codes, weights)
    return [totals, *(np.bincount(codes, weights * each) / totals for each in values)]


def _pearson(model: WorkingModel, weights: Floats, y: Floats, mu: Floats) -> float:
    variances = model.family.variance(mu)
    return float(weights @ np.where(variances > 0, (y - mu) ** 2 / variances, 0))


def lack_of_fit(model: WorkingModel, likelihood: Likelihood) -> Verdict:
    """Against the model that has a coefficient for each pattern of the predictors."""
    family = model.family
    # Sums and Poisson counts can be pooled whatever their offsets.
    pools_offsets = family.linear or (family.variance_power == 1 and family.link.power == 0)
    codes, (weights, y, mu) = patterns(model.data, not pools_offsets), _observed(model)
    totals, observed, fitted = _pooled(codes, weights, y, mu)
    df, replicates = len(totals) - int(model.rank), len(y) - len(totals)
    if family.counts_trials:
        check_trials(totals, 'Use test("hosmer-lemeshow") or test("reset").')
    check_patterns(df)
    if spread_is_fitted(likelihood) and not replicates:
        raise DataError(
            "No two rows have the same predictors, so there is no pure error to judge the fit by. "
            'Use test("reset").'
        )
    deviance = float(totals @ np.where(observed == fitted, 0, family.deviance(observed, fitted)))
    if family.dispersion is None:
        ratios = np.where(fitted != 0, observed / fitted, 1)
        own = mu + (observed - fitted)[codes] if family.linear else mu * ratios[codes]
        columns = f_ratio(deviance, df, _pearson(model, weights, y, own), replicates)
        verdict = Verdict.of("Lack-of-fit test against pure error", "F", columns)
    else:
        statistics = np.array([deviance, _pearson(model, totals, observed, fitted)])
        verdict = chi_squares(statistics / family.dispersion, df, len(totals))
    if family.closed:
        shares = np.array([fitted, 1 - fitted]) if family.counts_trials else fitted
        return verdict.noting(*sparseness(totals * shares))
    return verdict


def chi_squares(statistics: Floats, df: int, count: int) -> Verdict:
    """For the deviance and Pearson's statistic, over `count` patterns."""
    frame = pd.DataFrame([chi_square(each, df) for each in statistics], ["Deviance", "Pearson"])
    return Verdict(f"Lack-of-fit test over {count:,} patterns of the predictors", frame)


def check_patterns(df: int) -> None:
    if df < 1:
        raise DataError("The model fits each pattern of its predictors freely, so lacks no fit.")


def check_trials(totals: Floats, remedy: str) -> None:
    if totals.mean() < _LEAST_TRIALS:
        raise DataError(
            f"There are {totals.sum():,.0f} trials in {len(totals):,} patterns of the predictors. "
            f"With under {_LEAST_TRIALS} to a pattern, the deviance says nothing of fit. {remedy}"
        )


def sparseness(expected: Floats) -> list[str]:
    """A note, if the expected counts break Cochran's rule."""
    share = np.mean(expected < 5)
    note = f"{share:.0%} of the expected counts are below 5, so a p-value may be far off."
    return [note] if share > 0.2 else []


def hosmer_lemeshow(model: WorkingModel, groups: int) -> Verdict:
    """Pearson's statistic for the trials, in groups of equal size by their fitted probability."""
    groups, family = check_whole("groups", groups, 3), model.family
    if not (family.counts_trials and family.dispersion == 1):
        raise UnsupportedError(
            f"The Hosmer-Lemeshow test is for the binomial family, not {family.name}. "
            'Use test("lack-of-fit") or test("reset").'
        )
    weights, y, mu = _observed(model)
    if groups > weights.sum():
        raise DataError(f"groups is {groups:,}, but there are only {weights.sum():,.0f} trials.")
    # Rounded, so that tied rows stay together. A group ends at each of R's quantiles.
    ties = np.unique(mu.round(13), return_inverse=True)[1]
    counts = np.bincount(ties, weights)
    quantiles = (np.cumsum(counts) - counts) * groups / (counts.sum() - 1)
    codes = pd.factorize(np.ceil(quantiles - 1e-9).clip(1, groups))[0]
    totals, observed, fitted = _pooled(codes[ties], weights, y, mu)
    if len(totals) < 3:
        raise DataError('The fitted values make under three groups. Use test("lack-of-fit").')
    columns = chi_square(_pearson(model, totals, observed, fitted), len(totals) - 2)
    verdict = Verdict.of(f"Hosmer-Lemeshow test in {len(totals):,} groups", "Chisq", columns)
    return verdict.noting(*sparseness(totals * np.array([fitted, 1 - fitted])))
