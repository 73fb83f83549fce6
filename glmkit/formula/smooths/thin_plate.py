"""Thin plate regression splines: the leading eigenvectors of the kernels (Wood 2003)."""

from collections.abc import Callable
from math import comb

import numpy as np
from numpy.polynomial.polynomial import polyvander

from glmkit.arrays import Floats
from glmkit.errors import GlmkitWarning, warn
from glmkit.formula.smooths.distinct import MAX_KNOTS, Distinct
from glmkit.formula.smooths.margin import Functions, Margin, complement
from glmkit.formula.smooths.piecewise import Piecewise
from glmkit.formula.smooths.radial import MAX_GRID, Radial, kernels, polynomials
from glmkit.linalg.lanczos import leading_eigenpairs

_GROUPS_PER_FUNCTION = 20
_RESOLUTION = 1e-15  # of an eigenvalue beside the largest
_NUDGE = 1e-10


def thin_plate(label: str, seen: Distinct, size: int, order: int, knots: Floats | None) -> Margin:
    """The penalty is on derivatives of this order. Any `knots` are distinct and ascend."""
    centre = seen.mean(seen.points)[:, None]
    if len(centre) == 1:
        line = np.union1d(seen.points, seen.ranges) if knots is None else knots[0]
        groups = min(_GROUPS_PER_FUNCTION * max(size, 10), MAX_KNOTS)
        line, counts = _condensed(line - centre[0], groups)
        knots, roots = line[None], np.sqrt(counts)
        times = _running(line, roots, order)
    else:
        knots = (seen.points if knots is None else knots) - centre
        times, roots = kernels(knots, knots, order).dot, np.ones(knots.shape[1])
    values, vectors = leading_eigenpairs(times, len(roots), size)
    vectors *= roots[:, None]
    if np.abs(values).min() < _RESOLUTION * np.abs(values).max():
        warn(
            f"The basis of {label} is partly lost in rounding, as when a few values lie very far "
            'from the rest. Transform the variable, lower k, or give bs = "cr".',
            GlmkitWarning,
        )
    free = _unconstrained((polynomials(knots, order) @ vectors).T)
    rough = free.shape[1]
    coefficients = np.zeros((knots.shape[1] + size - rough, size))
    coefficients[: knots.shape[1], :rough] = vectors @ free
    coefficients[knots.shape[1] :, rough:] = np.eye(size - rough)
    is_dense = len(knots) == 2 and not seen.is_whole
    grid = _grid(seen, size) if is_dense else None
    functions: Functions = Radial(centre, knots, order, coefficients, grid)
    if len(knots) == 1:
        functions = _in_pieces(centre.item(), knots[0], order, coefficients)
    penalty = np.zeros((size, size))
    penalty[:rough, :rough] = (free.T * values) @ free
    null, sizes = np.eye(size)[:, rough:], np.sqrt(seen.mean(functions(seen.points) ** 2))
    return Margin(functions, penalty, null).mixed(np.diag(1 / sizes), null)


def _unconstrained(sums: Floats) -> Floats:
    """Mixtures of the eigenvectors that are orthogonal to the polynomials, given their products.

    Working from the last row up gives mgcv's columns, whose sizes set the unit of `sp`. Evenly
    spaced knots make a pivot zero, so a nudge keeps rounding from choosing its reflection.
    """
    nudge = _NUDGE * np.eye(*sums.shape) * np.abs(sums).max(axis=0)
    free, held = complement(sums[::-1] - nudge)[::-1, ::-1], np.linalg.qr(sums)[0]
    return free - held @ (held.T @ free)


def _grid(seen: Distinct, size: int) -> Floats | None:
    """Lines that cover the rows, and are closer where those are dense. None if they coincide."""
    count, lines = min(int(16 * size**0.5), MAX_GRID), []
    for values, (low, high) in zip(seen.points, seen.ranges, strict=True):
        spare = (high - low) / 100
        values = np.union1d(values, [low - spare, high + spare])
        reach = np.sqrt(np.diff(values, prepend=values[0])).cumsum()
        reach = reach / reach[-1] + (values - values[0]) / np.ptp(values)
        lines.append(np.interp(np.linspace(0, 2, count), reach, values))
    return np.array(lines) if (np.diff(lines) > 0).all() else None


def _condensed(values: Floats, groups: int) -> tuple[Floats, Floats]:
    """Two knots for each group of neighbouring values, and how many values each stands for.

    They have the group's first three moments, so the spline moves only in about its sixth digit.
    """
    if len(values) <= 2 * groups:
        return values, np.ones(len(values))
    # Groups are small where the values are sparse, and yet narrow where they are dense.
    reach = np.sqrt(np.diff(values, prepend=values[0])).cumsum()
    cells = ((reach / reach[-1] + np.arange(len(values)) / len(values)) * groups / 2).astype(int)
    starts = np.flatnonzero(np.diff(cells, prepend=-1))
    counts = np.diff(starts, append=len(values))
    means = np.add.reduceat(values, starts) / counts
    gaps = values - means.repeat(counts)
    variances, thirds = np.add.reduceat([gaps * gaps, gaps * gaps * gaps], starts, axis=1) / counts
    # The knots are the roots of the group's orthogonal quadratic, as in Gauss's quadrature.
    middles = thirds / np.where(variances, 2 * variances, 1)
    halves = np.sqrt(variances + middles**2)
    sides = np.array([[-1], [1]])
    shares = (1 - sides * middles / np.where(halves, halves, 1)) / 2
    return (means + middles + sides * halves).ravel("F"), (counts * shares).ravel("F")


def _expansions(knots: Floats, order: int) -> Floats:
    """In one variable: each kernel to the right of its knot, as (powers of x, knots).

    To the left it is the negative of that. So running sums give any mixture of kernels.
    """
    degree = 2 * order - 1
    binomials = np.array([[comb(degree, power)] for power in range(degree + 1)])
    return (-1) ** order * binomials * polyvander(-knots, degree).T[::-1]


def _running(knots: Floats, roots: Floats, order: int) -> Callable[[Floats], Floats]:
    """The kernels at ascending knots, with `roots` on each side, times a vector in linear time."""
    expansions = _expansions(knots, order) * roots
    powers = polyvander(knots, 2 * order - 1).T * roots

    def times(weights: Floats) -> Floats:
        sums = (expansions * weights).cumsum(axis=1)
        return 2 * (sums * powers).sum(axis=0) - sums[:, -1] @ powers

    return times


def _in_pieces(centre: float, knots: Floats, order: int, coefficients: Floats) -> Piecewise:
    weights, polynomial = np.split(coefficients, [len(knots)])
    expansions = _expansions(knots, order)
    pieces = np.empty((len(knots) + 1, 2 * order, weights.shape[1]))
    pieces[0] = -expansions @ weights
    pieces[0, :order] += polynomial
    np.einsum("pk,kf->kpf", 2 * expansions, weights, out=pieces[1:])
    np.cumsum(pieces, axis=0, out=pieces)
    pieces[[0, -1], order:] = 0  # which they are but for rounding
    return Piecewise(knots + centre, np.full(len(pieces), centre), pieces)
