"""The response's mean in bins of rows, for a response that says little one row at a time."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from glmkit.arrays import Floats, Indices
from glmkit.immutable import cached, immutable
from glmkit.inference.bins import Bins, wilson_limits
from glmkit.report.plots.curves import BinnedMeans
from glmkit.results.predictive import LinearPredictive, Predictive
from glmkit.sources.source import Block

_FEWEST_BINS, _MOST_BINS = 3, 20
_MANY_ZEROS = 0.25  # as a share of the rows
_MOST_CLASSES = 6  # the intervals of more would hide each other


def means_of(model: Predictive | LinearPredictive, block: Block) -> Floats:
    """As (outcomes, rows)."""
    if isinstance(model, Predictive):
        return model.means(block)
    return model.inverse_link(model.eta(block))


@immutable
class Responses:
    """What was observed in the rows used, and what the fit expects, each as (outcomes, rows)."""

    model: Predictive | LinearPredictive
    fitted: Floats | None = None  # in place of the model's means, as a posterior's averages are

    @cached
    def observed(self) -> Floats:
        """For a class, it is the share of the row that belongs to it."""
        classes = np.arange(len(self.model.outcomes))[:, None]

        def shares(block: Block) -> Floats:
            return 1.0 * (block.y == classes) if block.shares is None else block.shares

        return self._gather(shares if len(classes) else lambda block: block.y[None])

    @cached
    def expected(self) -> Floats:
        return self._gather(partial(means_of, self.model)) if self.fitted is None else self.fitted

    @property
    def has_exposures(self) -> bool:
        """Under the log link, exp(offset) is how long or how large a row is."""
        family = self.model.family
        is_rate = family is not None and family.link.name == "log" and not family.counts_trials
        return is_rate and bool(self.model.data.recipe.offsets)

    @cached
    def rates(self) -> Floats:
        """The expected means for a unit of any exposure."""
        return self.expected / self._exposures

    @property
    def need_bins(self) -> bool:
        """Whether a scatter of the rows would be stripes, or would lie mostly along zero."""
        if classes := self.model.outcomes:
            return len(classes) <= _MOST_CLASSES
        y = self.observed
        return self._are_proportions or (y.min() == 0 and _MANY_ZEROS <= (y == 0).mean() < 1)

    def bin_count(self, rows: Indices) -> int:
        """The root of the number of events, so that bins grow both narrower and more exact."""
        whole = Bins(rows, np.zeros(len(rows), dtype=np.intp), self._masses[rows])
        mean = whole.mean(self.rates)
        rarer = np.minimum(mean, 1 - mean) if self._are_proportions else mean
        events = np.abs(rarer / self._variance_ratio(whole)).min()
        return int(np.fmax(np.fmin(np.sqrt(events).round(), _MOST_BINS), _FEWEST_BINS))

    def binned(
        self, along: Floats, rows: Indices, count: int, level: float, held: Floats | None = None
    ) -> list[BinnedMeans]:
        """For each outcome, its mean for a unit of any exposure, in `count` bins of some rows.

        `held` is what the fit expects of each row once other variables are held still. A bin is
        then moved to lie as far from that as it does from its own fitted mean.
        """
        bins = Bins.along(along, self._masses, rows, count)
        heights = self._with_intervals(bins, level)
        if held is not None:
            heights = self._moved(heights, bins.mean(self.rates), bins.mean(held))
        (x,) = bins.mean(along[None])
        return [BinnedMeans(x, *outcome) for outcome in heights.swapaxes(0, 1)]

    def _with_intervals(self, bins: Bins, level: float) -> Floats:
        """As (the mean and its two ends, outcomes, bins). Score intervals hold with no events."""
        mean, sides = bins.mean(self.observed / self._exposures), np.array([-1, 1])[:, None, None]
        spread = special.ndtri((1 + level) / 2) ** 2 * self._variance_ratio(bins)
        if self._are_proportions:
            ends = wilson_limits(mean, spread)
        elif self._are_amounts:
            ends = (mean + spread / 2 + sides * np.sqrt(spread * (mean + spread / 4))).clip(0)
        else:
            ends = mean + sides * np.sqrt(spread * np.abs(bins.mean(self.rates)))
        return np.array([mean, *ends])

    def _variance_ratio(self, bins: Bins) -> Floats:
        """The variance of a bin's mean m, over m (1 - m) for a proportion and otherwise over m."""
        ratio = self._dispersion / bins.totals
        if self._are_proportions:
            return ratio
        return ratio * bins.mean(self._variances / self._exposures) / np.abs(bins.mean(self.rates))

    def _moved(self, heights: Floats, start: Floats, end: Floats) -> Floats:
        """By an odds ratio, a ratio or a difference, so that they stay in the mean's range."""
        family = self.model.family
        if self._are_proportions and not (family and family.linear):
            start, end = (special.logit(p.clip(1e-300, 1 - 2**-53)) for p in (start, end))
            return special.expit(special.logit(heights) - start + end)
        return heights * (end / start) if self._are_amounts else heights + (end - start)

    @cached
    def _are_proportions(self) -> bool:
        """Also true of zeros and ones under least squares, but not of rare counts."""
        family, y = self.model.family, self.observed
        if self.model.outcomes or (family and family.counts_trials):
            return True
        return bool(family and family.linear and np.ptp(y) and ((y == 0) | (y == 1)).all())

    @property
    def _are_amounts(self) -> bool:
        """Whether the means are never negative."""
        family = self.model.family
        return family.means[0] == 0 if family else bool(self.observed.min() >= 0)

    @cached
    def _variances(self) -> Floats:
        """Of each row, but for its weight and the dispersion."""
        if self._are_proportions:
            return self.expected * (1 - self.expected)
        family = self.model.family
        return family.variance(self.expected) if family else np.abs(self.expected)

    @cached
    def _dispersion(self) -> float:
        """The family's own, or else how much more the rows vary than `_variances` says."""
        family = self.model.family
        if known := (family.dispersion if family else bool(self.model.outcomes)):
            return float(known)
        squares = self._weights * (self.observed - self.expected) ** 2
        return float(squares.sum() / self._variances.sum())

    @cached
    def _weights(self) -> Floats:
        """The prior weights, times any trials."""
        return self._gather(Block.prior_weights)

    @cached
    def _exposures(self) -> Floats:
        if self.has_exposures:
            return np.exp(self._gather(lambda block: block.offset))
        return np.ones(self.model.data.rows)

    @cached
    def _masses(self) -> Floats:
        return self._weights * self._exposures

    def _gather(self, function: Callable[[Block], Floats | None]) -> Floats:
        return self.model.data.source.gather(function)
