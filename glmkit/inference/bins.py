"""Rows in bins of about equal weight, and the interval of a proportion within one."""

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.immutable import cached, immutable


@immutable
class Bins:
    """Some rows, each with its bin and its weight in that bin's means."""

    rows: Indices
    codes: Indices
    masses: Floats

    @staticmethod
    def along(values: Floats, masses: Floats, rows: Indices, count: int) -> "Bins":
        """At most `count`, from the lowest values up. Equal values are never parted."""
        (distinct, codes), masses = np.unique(values[rows], return_inverse=True), masses[rows]
        if len(distinct) > count:
            shares = np.bincount(codes, masses) / masses.sum()
            # The middle of its mass places a value. On an edge, rounding must not decide.
            places = np.floor((np.cumsum(shares) - shares / 2) * count + 1e-9).clip(0, count - 1)
            codes = np.unique(places, return_inverse=True)[1][codes]
        return Bins(rows, codes, masses)

    @cached
    def totals(self) -> Floats:
        return np.bincount(self.codes, self.masses)

    def mean(self, values: Floats) -> Floats:
        """From (outcomes, all rows) to (outcomes, bins)."""
        sums = [np.bincount(self.codes, self.masses * outcome[self.rows]) for outcome in values]
        return np.array(sums) / self.totals


def rounded(predictions: Floats) -> Floats:
    """Predictions that differ only in their last digits belong in one bin."""
    return predictions.astype(np.float32).astype(float)


def wilson_limits(shares: Floats, spread: Floats) -> Floats:
    """The two ends, where `spread` is the squared normal quantile over the number of trials."""
    half_width = np.sqrt(spread * (shares * (1 - shares) + spread / 4))
    ends = np.array([-half_width, half_width]) + shares + spread / 2
    return (ends / (1 + spread)).clip(0, 1)
