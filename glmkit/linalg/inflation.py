"""Generalised variance inflation (Fox and Monette, 1992), from the root of the information."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from glmkit.arrays import Floats, Indices, Mask
from glmkit.linalg.blocks import block_eigen
from glmkit.linalg.root import Root, stack_triangles


def _among(root: Root, triangle: Floats, columns: Indices) -> tuple[Floats, float]:
    """For the model of some columns: the root of its Schur complement, and its log determinant.

    `triangle` is that root for all the columns.
    """
    kept = np.isin(root.kept, columns)
    freed, log_determinant = _without_lead(root, ~np.isin(root.lead, columns), kept)
    triangle = stack_triangles(triangle[:, kept], freed)
    return triangle, log_determinant + _log_determinant(triangle)


def _without_lead(root: Root, gone: Mask, kept: Mask) -> tuple[Floats, float]:
    """What only some lead columns explain of the kept ones, and the others' log determinant."""
    lead = root.elimination
    if root.lead_change is None or not gone.any():
        return lead.ties[np.ix_(gone, kept)], float(np.log(lead.pivots[~gone]).sum())
    rows = root.lead_change[gone] @ sparse.diags_array(lead.scales)
    variances = rows.power(2).sum(axis=1)
    rows = sparse.diags_array(variances**-0.5) @ rows
    values, axes = block_eigen(rows @ rows.T)
    freed = axes.T @ (rows @ lead.ties[:, kept]) / np.sqrt(values)[:, None]
    return freed, lead.log_determinant + float(np.log(values * variances).sum())


def _log_determinant(triangle: Floats) -> float:
    return 2 * float(np.log(np.abs(triangle.diagonal())).sum())


def _inverted(triangle: Floats) -> Floats:
    return solve_triangular(triangle, np.eye(len(triangle))) if len(triangle) else triangle


def log_inflations(
    root: Root, intercepts: Sequence[int], groups: Sequence[Sequence[int]]
) -> tuple[Floats, Floats]:
    """Each group's log GVIF in the model of just these groups, and its count of free columns.

    It does not depend on a factor's contrasts, so a root with other contrasts serves as it is.
    """
    among = partial(_among, root, _inverted(root.inverse))
    base = np.array(intercepts, dtype=np.intp)
    columns = np.concatenate([base, *groups]).astype(np.intp)
    kept, lead = (each[np.isin(each, columns)] for each in (root.kept, root.lead))
    (triangle, whole), free = among(columns), np.concatenate([kept, lead])
    logs, counts, inverse, baseline = [], [], _inverted(triangle), among(base)[1]
    for group in groups:
        own = np.isin(free, group)
        alone = among(np.concatenate([base, free[own]]))[1] - baseline
        if own[len(kept) :].any():
            variance = among(free[~own])[1] - whole
        else:
            variance = _log_determinant(stack_triangles(inverse[own[: len(kept)]].T))
        logs.append(max(alone + variance, 0))
        counts.append(np.count_nonzero(own))
    return np.array(logs), np.array(counts)
