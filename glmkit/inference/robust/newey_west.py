"""The covariance of Newey and West (1987), for errors that are correlated over time.

Bartlett's weights make it the sum of squares of the scores' moving sums, so its time does not grow
with the lags, and it is never negative.
"""

from collections.abc import Callable
from functools import partial
from math import sqrt
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.errors import DataError, LimitError, OptionError
from glmkit.inference.robust.sandwich import lacking
from glmkit.inference.robust.whitening import Whitening
from glmkit.linalg.cluster_sums import ClusterSums
from glmkit.linalg.matrix import MAX_CROSS_PRODUCTS
from glmkit.results.coefficients import Coefficients, Robust
from glmkit.results.scores import Scores
from glmkit.sources.threads import in_parallel

_AT_ONCE = 2**17  # whitened scores


def newey_west(
    scores: Scores, own: Coefficients, lags: int | None, periods: Indices, label: str | None
) -> Coefficients:
    """`periods` number the rows' times from zero, in the order of the column `label`.

    Rows of one period are summed first, which gives Driscoll and Kraay's errors for a panel.
    """
    count = count_periods(periods, lags, label)
    series = _Series.of(scores, periods, count)
    lags = _chosen_lags(series, own) if lags is None else lags
    step = max(series.step, lags)
    sums = in_parallel(partial(series.moving_sums, lags, step), range(-lags, count, step))
    covariance = series.whitening.covariance(sums, series.drift)
    is_panel, lagged = count < len(periods), f"with {lags:,} lag{'s' * (lags != 1)}"
    name = f"Newey-West {lagged}" + (f", in order of {label}" if label else "")
    if is_panel:
        name = f"Driscoll-Kraay {lagged}, over {label} ({count:,} periods)"
    cause = "the scores cancel within every period, or the rows are fitted exactly"
    caveats, df = tuple(lacking(own, covariance, cause)), count - 1 if is_panel else None
    return own.with_covariance(covariance, Robust(name, caveats, df, allows_dependence=True))


def count_periods(periods: Indices, lags: int | None, label: str | None) -> int:
    """There must be at least two, and more than any lags."""
    if (count := int(periods.max()) + 1) < 2:
        raise DataError(f"{label} has one value in the rows that the fit used, so it is no order.")
    if lags is not None and lags >= count:
        raise OptionError(f"lags must be less than the {count:,} periods, not {lags:,}.")
    return count


def chosen_lags(scores: Scores, own: Coefficients, periods: Indices) -> int:
    """Those that `newey_west` takes by default."""
    return _chosen_lags(_Series.of(scores, periods, int(periods.max()) + 1), own)


class _Series(NamedTuple):
    """Each period's whitened score."""

    at: Callable[[slice], Floats]  # as (periods, the whitening's size)
    length: int
    whitening: Whitening
    drift: float

    @staticmethod
    def of(scores: Scores, periods: Indices, count: int) -> "_Series":
        x, factors = scores.gathered()
        whitening = Whitening(scores, x.width, np.ones(len(scores.lead), dtype=bool))
        if min(count, whitening.size) * whitening.size > MAX_CROSS_PRODUCTS:
            raise LimitError(
                f"{count:,} periods and {whitening.size:,} columns take more than the limit of "
                f"{MAX_CROSS_PRODUCTS:,} cross-products. For a panel, give its time as order=."
            )
        rest = count, whitening, scores.drift(x.transposed_times(factors))
        if count < len(periods):
            sums = ClusterSums.of(periods, x, factors)
            order = np.argsort(sums.keys)
            return _Series(lambda run: whitening.of_sums(sums.take(order[run])), *rest)
        if (np.diff(periods) < 0).any():
            order = np.argsort(periods)
            x, factors = x.take(order), factors[order]
        return _Series(lambda run: whitening.of_rows(x.take(run)) * factors[run, None], *rest)

    @property
    def step(self) -> int:
        return max(_AT_ONCE // max(self.whitening.size, 1), 256)

    def moving_sums(self, lags: int, step: int, start: int) -> Floats:
        """Of so many runs of lags + 1 periods, over the root of that length.

        Runs may reach past either end of the series.
        """
        stop = min(start + step, self.length) + lags
        first, last = max(start, 0), min(stop, self.length)
        totals = np.zeros((stop - start + 1, self.whitening.size), order="F")
        totals[1 + first - start : 1 + last - start] = self.at(slice(first, last))
        np.cumsum(totals, axis=0, out=totals)
        return (totals[lags + 1 :] - totals[: -lags - 1]) / sqrt(lags + 1)


def _chosen_lags(series: _Series, own: Coefficients) -> int:
    """By the rule of Newey and West (1994), for the sum of the scores of all but the intercept."""
    weights, count = 1.0 * ~own.aliased, series.length
    intercepts = own.places(own.design.intercepts)
    weights[intercepts] = len(intercepts) == len(own.free)
    mix, step = series.whitening.from_model(own.centring.from_user(weights)), series.step
    sums = np.concatenate([series.at(slice(at, at + step)) @ mix for at in range(0, count, step)])
    pilot = np.arange(1, int(4 * (count / 100) ** (2 / 9)) + 1)
    products = np.array([sums[lag:] @ sums[:-lag] for lag in pilot])
    ratio = 2 * (pilot @ products) / (sums @ sums + 2 * products.sum())
    return int(min(np.nan_to_num(1.1447 * (ratio**2 * count) ** (1 / 3)), count - 1))
