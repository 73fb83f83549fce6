"""The distinct values from which knots are placed, in a summary that batches can merge."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glmkit.arrays import Floats
from glmkit.errors import LimitError

MAX_DISTINCT = 50_000
MAX_SORTED = 5_000_000  # values that batches gather for exact quantiles
MAX_KNOTS = 2000  # of a thin plate spline
_RUN = 32_768  # rows: with fewer, threads would mostly wait for each other's calls


def _most(points: Floats) -> int:
    """Points in several variables all become knots."""
    return MAX_DISTINCT if len(points) == 1 else MAX_KNOTS


def in_runs(points: Floats) -> list[Floats]:
    """Few enough rows at a time to stay in the cache."""
    return np.array_split(points, points.shape[1] // _RUN + 1, axis=1)


def hashed(points: Floats) -> NDArray[np.uint64]:
    """A number for each row, which only equal points share."""
    hashes = np.zeros(points.shape[1], dtype=np.uint64)
    for values in points:
        hashes = pd.util.hash_array(hashes + (values + 0.0).view(np.uint64))
    return hashes


class Distinct(NamedTuple):
    """Distinct points in the order of their hashes. Of too many, only the first are kept.

    Those are as good as a random sample, yet the same however the rows are ordered or split.
    """

    points: Floats  # (variables, count)
    counts: Floats  # how many rows have each
    ranges: Floats  # (variables, 2), of all the rows
    ascending: Floats | None = None  # every value of a single variable, where quantiles need them

    @staticmethod
    def of(points: Floats, counts: Floats | None = None) -> "Distinct":
        rows, most = points.shape[1], _most(points)
        hashes = np.concatenate([*map(hashed, in_runs(points))])
        # Unless there are many ties, the rows with the least hashes are enough to look at.
        for share in (1.1 * most / rows, 1):
            chosen = np.flatnonzero(hashes <= min(int(share * 2**64), 2**64 - 1))
            codes, found = pd.factorize(hashes[chosen])
            if len(found) >= most or len(chosen) == rows:
                break
        kept, examples = np.argsort(found)[:most], np.empty(len(found), dtype=np.intp)
        examples[codes] = chosen
        totals = np.bincount(codes, None if counts is None else counts[chosen]).astype(float)
        ranges = np.column_stack([points.min(axis=1), points.max(axis=1)])
        return Distinct(points[:, examples[kept]], totals[kept], ranges)

    def merge(self, other: "Distinct") -> "Distinct":
        points, counts, ends = map(np.hstack, zip(self[:3], other[:3], strict=True))
        ranges = np.column_stack([ends.min(axis=1), ends.max(axis=1)])
        both = Distinct.of(points, counts)._replace(ranges=ranges)
        if self.ascending is None or other.ascending is None:
            return both
        if len(ascending := np.union1d(self.ascending, other.ascending)) > MAX_SORTED:
            raise LimitError(
                "A cubic spline's knots are quantiles of its variable's distinct values, of which "
                f'data read in batches may have {MAX_SORTED:,}. Give knots=, or bs = "tp" or "ps".'
            )
        return both._replace(ascending=ascending)

    @property
    def is_whole(self) -> bool:
        return len(self.counts) < _most(self.points)

    def mean(self, values: Floats) -> Floats:
        """Over the rows, of values at the points along the last axis."""
        return values @ self.counts / self.counts.sum()
