"""Cleveland's locally weighted line, in time that grows as a sort does."""

import numpy as np

from glmkit.arrays import Floats

_SPAN = 2 / 3  # the share of the rows that each local line sees
_MOST_RUNS = 1_000  # of neighbouring rows, each of which acts as one point
_MOST_ANCHORS = 200


def lowess(x: Floats, y: Floats, robust_passes: int) -> tuple[Floats, Floats]:
    """Points on the smooth curve through the finite pairs. Robust passes discount outliers."""
    finite = np.isfinite(x) & np.isfinite(y)
    order = np.argsort(x[finite])
    x, y = x[finite][order], y[finite][order]
    if len(x) < 3 or x[0] == x[-1]:
        return x[:0], y[:0]
    starts = np.arange(0, len(x), -(-len(x) // _MOST_RUNS))
    centres = np.add.reduceat(x, starts) / np.diff(starts, append=len(x))
    anchors = np.unique(centres)
    if len(anchors) > _MOST_ANCHORS:
        steps = np.linspace(anchors[0], anchors[-1], _MOST_ANCHORS)
        anchors = np.unique(anchors[np.searchsorted(anchors, steps)])
    gaps = (centres - anchors[:, None]) / (x[-1] - x[0])
    nearness = _tricube(np.abs(gaps))
    trust, smooth = np.ones(len(x)), np.interp(anchors, x, y)
    for remaining in range(robust_passes, -1, -1):
        weights, sums = np.add.reduceat(trust, starts), np.add.reduceat(trust * y, starts)
        heights = _local_lines(gaps, nearness * weights, nearness * sums)
        smooth = np.where(np.isnan(heights), smooth, heights)
        if not remaining:
            break
        misses = np.abs(y - np.interp(x, anchors, smooth))
        limit = 6 * np.median(misses)
        if limit <= 1e-7 * misses.mean():
            break
        trust = np.maximum(1 - (misses / limit) ** 2, 0) ** 2
    return anchors, smooth


def _tricube(distances: Floats) -> Floats:
    last = max(2, int(_SPAN * distances.shape[1] + 1e-7)) - 1
    radius = np.partition(distances, last, axis=1)[:, last, None]
    return (1 - np.minimum(distances / np.maximum(radius, 1e-12), 1) ** 3) ** 3


def _local_lines(gaps: Floats, weights: Floats, sums: Floats) -> Floats:
    """Each weighted line's height at its anchor; a mean, where the points are too close for one."""
    with np.errstate(all="ignore"):
        total = weights.sum(axis=1)
        middle = (weights * gaps).sum(axis=1) / total
        centred = gaps - middle[:, None]
        spread = (weights * centred**2).sum(axis=1)
        slope = np.where(spread > 1e-6 * total, (sums * centred).sum(axis=1) / spread, 0)
        return sums.sum(axis=1) / total - slope * middle
