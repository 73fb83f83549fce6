"""The covariance of Newey and West (1987), for errors that are correlated over time.

Bartlett's weights make it the sum of squares of the scores' moving sums, so its time does not grow
with the lags, and it is never negative.
"""

from collections.abc import Iterator
from functools import partial
from math import sqrt

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.errors import DataError, OptionError
from glmkit.inference.robust.sandwich import lacking
from glmkit.inference.robust.whitening import Whitening
from glmkit.linalg.cluster_sums import ClusterSums, joined, merge
from glmkit.linalg.matrix import check_cross_products
from glmkit.results.coefficients import Coefficients, Robust
from glmkit.results.scores import ScoreRows, Scores
from glmkit.sources.source import Block

_AT_ONCE = 2**17  # whitened scores


def newey_west(
    scores: Scores, own: Coefficients, lags: int | None, periods: Indices, label: str | None
) -> Coefficients:
    """`periods` number the rows' times from zero, in the order of the column `label`.

    Rows of one period are summed first, which gives Driscoll and Kraay's errors for a panel.
    """
    sums = joined(scores.data.source.reduce(partial(_period_sums, scores.rows, periods), merge))
    if (count := len(sums.keys)) < 2:
        raise DataError(f"{label} has one value in the rows that the fit used, so it is no order.")
    if lags is not None and lags >= count:
        raise OptionError(f"lags must be less than the {count:,} periods, not {lags:,}.")
    sums = sums if (np.diff(sums.keys) > 0).all() else sums.take(np.argsort(sums.keys))
    gradient = sums.total
    whitening = Whitening(scores, len(gradient), np.ones(len(scores.lead), dtype=bool))
    check_cross_products(min(count, whitening.size), whitening.size)
    lags = _chosen_lags(whitening, sums, own) if lags is None else lags
    covariance = whitening.covariance(_moving_sums(whitening, sums, lags), scores.drift(gradient))
    is_panel, lagged = count < len(periods), f"with {lags:,} lag{'s' * (lags != 1)}"
    name = f"Newey-West {lagged}" + (f", in order of {label}" if label else "")
    if is_panel:
        name = f"Driscoll-Kraay {lagged}, over {label} ({count:,} periods)"
    cause = "the scores cancel within every period, or the rows are fitted exactly"
    caveats, df = tuple(lacking(own, covariance, cause)), count - 1 if is_panel else None
    return own.with_covariance(covariance, Robust(name, caveats, df, allows_dependence=True))


def _period_sums(rows: ScoreRows, periods: Indices, block: Block) -> list[ClusterSums]:
    return [ClusterSums.of(periods[block.start : block.start + len(block.y)], *rows(block))]


def _moving_sums(whitening: Whitening, sums: ClusterSums, lags: int) -> Iterator[Floats]:
    """Of each run of lags + 1 periods that holds any, over the root of that length."""
    count, step = len(sums.keys), max(_AT_ONCE // max(whitening.size, 1), 256, lags)
    for start in range(-lags, count, step):
        stop = min(start + step, count) + lags
        inside = slice(max(start, 0), min(stop, count))
        totals = np.zeros((stop - start + 1, whitening.size))
        totals[1 + inside.start - start : 1 + inside.stop - start] = whitening.of_sums(
            sums.take(inside)
        )
        np.cumsum(totals, axis=0, out=totals)
        yield (totals[lags + 1 :] - totals[: -lags - 1]) / sqrt(lags + 1)


def _chosen_lags(whitening: Whitening, sums: ClusterSums, own: Coefficients) -> int:
    """By the rule of Newey and West (1994), for the sum of the scores of all but the intercept."""
    weights, count = 1.0 * ~own.aliased, len(sums.keys)
    intercepts = own.places(range(own.design.terms.intercept))
    weights[intercepts] = len(intercepts) == len(own.free)
    mix, step = whitening.from_model(own.centring.from_user(weights)), _AT_ONCE // len(weights) + 1
    pieces = (sums.take(slice(at, at + step)) for at in range(0, count, step))
    series = np.concatenate([whitening.of_sums(piece) @ mix for piece in pieces])
    pilot = np.arange(1, int(4 * (count / 100) ** (2 / 9)) + 1)
    products = np.array([series[lag:] @ series[:-lag] for lag in pilot])
    ratio = 2 * (pilot @ products) / (series @ series + 2 * products.sum())
    return int(min(np.nan_to_num(1.1447 * (ratio**2 * count) ** (1 / 3)), count - 1))
