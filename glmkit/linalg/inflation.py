"""Generalised variance inflation (Fox and Monette, 1992), from the root of the information."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from glmkit.arrays import Floats, Indices
from glmkit.linalg.root import Root, stack_triangles


class _Information(NamedTuple):
    """X'WX, as the lead columns' diagonal, the others' slopes on them, and what is left."""

    kept: Indices
    triangle: Floats
    lead: Indices
    diagonal: Floats
    slopes: Floats

    def among(self, columns: Indices) -> "_Information":
        kept, lead = np.isin(self.kept, columns), np.isin(self.lead, columns)
        slopes = self.slopes[:, kept]
        freed = slopes[~lead] * np.sqrt(self.diagonal[~lead])[:, None]
        triangle = stack_triangles(self.triangle[:, kept], freed)
        return _Information(
            self.kept[kept], triangle, self.lead[lead], self.diagonal[lead], slopes[lead]
        )

    @property
    def log_determinant(self) -> float:
        return float(np.log(self.diagonal).sum()) + _log_determinant(self.triangle)


def _log_determinant(triangle: Floats) -> float:
    return 2 * float(np.log(np.abs(triangle.diagonal())).sum())


def _inverted(triangle: Floats) -> Floats:
    return solve_triangular(triangle, np.eye(len(triangle))) if len(triangle) else triangle


def log_inflations(
    root: Root, intercepts: Sequence[int], groups: Sequence[Sequence[int]]
) -> tuple[Floats, Floats]:
    """Each group's log GVIF in the model of just these groups, and its count of free columns."""
    root = root.plain()
    slopes = root.slopes.reshape(len(root.lead), len(root.kept))
    whole = _Information(root.kept, _inverted(root.inverse), root.lead, root.diagonal, slopes)
    base = np.array(intercepts, dtype=np.intp)
    model = whole.among(np.concatenate([base, *groups]).astype(np.intp))
    inverse, free = _inverted(model.triangle), np.concatenate([model.kept, model.lead])
    logs, counts, baseline = [], [], model.among(base).log_determinant
    for group in groups:
        own = np.isin(free, group)
        alone = model.among(np.concatenate([base, free[own]])).log_determinant - baseline
        if own[len(model.kept) :].any():
            variance = model.among(free[~own]).log_determinant - model.log_determinant
        else:
            variance = _log_determinant(stack_triangles(inverse[own[: len(model.kept)]].T))
        logs.append(max(alone + variance, 0))
        counts.append(np.count_nonzero(own))
    return np.array(logs), np.array(counts)
