"""Thin plate regression splines: the leading eigenvectors of the kernels (Wood 2003)."""

from collections.abc import Callable
from math import comb

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from glmkit.arrays import Floats
from glmkit.formula.smooths.distinct import Distinct
from glmkit.formula.smooths.margin import Functions, Margin, complement
from glmkit.formula.smooths.piecewise import Piecewise
from glmkit.formula.smooths.radial import Radial, kernels, polynomials

MAX_KNOTS = 2000
_FEW_KNOTS = 100  # beyond five to a function, up to which a full eigendecomposition is quicker


def thin_plate(seen: Distinct, size: int, order: int, knots: Floats | None) -> Margin:
    """The penalty is on derivatives of this order. Any `knots` are (variables, knots)."""
    centre = seen.mean(seen.points)[:, None]
    knots = (_knots(seen) if knots is None else np.unique(knots, axis=1)) - centre
    values, vectors = _leading(knots, size, order)
    # The kernels' weights must be orthogonal to the polynomials. Working from the last row up
    # gives mgcv's columns, whose sizes set the scale of its penalty.
    free = complement((polynomials(knots, order) @ vectors).T[::-1])[::-1, ::-1]
    rough = free.shape[1]
    coefficients = np.zeros((knots.shape[1] + size - rough, size))
    coefficients[: knots.shape[1], :rough] = vectors @ free
    coefficients[knots.shape[1] :, rough:] = np.eye(size - rough)
    functions: Functions = Radial(centre, knots, order, coefficients)
    if len(knots) == 1:
        functions = _in_pieces(centre.item(), knots[0], order, coefficients)
    penalty = np.zeros((size, size))
    penalty[:rough, :rough] = (free.T * values) @ free
    null, sizes = np.eye(size)[:, rough:], np.sqrt(seen.mean(functions(seen.points) ** 2))
    return Margin(functions, penalty, null).mixed(np.diag(1 / sizes), null)


def _knots(seen: Distinct) -> Floats:
    if len(seen.points) > 1:
        return seen.points[:, :MAX_KNOTS]
    values = seen.ascending()
    places = np.linspace(0, len(values) - 1, min(len(values), MAX_KNOTS))
    return values[None, places.round().astype(np.intp)]


def _leading(knots: Floats, count: int, order: int) -> tuple[Floats, Floats]:
    """The eigenpairs of the kernels at the knots that are largest in size, in descending order."""
    size = knots.shape[1]
    if size <= _FEW_KNOTS + 5 * count:
        values, vectors = np.linalg.eigh(kernels(knots, knots, order))
    else:
        times = _running(knots[0], order) if len(knots) == 1 else kernels(knots, knots, order).dot
        start = np.random.default_rng(0).standard_normal(size)
        values, vectors = eigsh(LinearOperator((size, size), times, dtype=float), count, v0=start)
    kept = np.argsort(-np.abs(values))[:count]
    kept = kept[np.argsort(-values[kept])]
    return values[kept], vectors[:, kept]


def _expansions(knots: Floats, order: int) -> Floats:
    """In one variable: each kernel to the right of its knot, as (powers of x, knots).

    To the left it is the negative of that. So running sums give any mixture of kernels.
    """
    degree = 2 * order - 1
    binomials = [[(-1) ** order * comb(degree, power)] for power in range(degree + 1)]
    return binomials * np.vander(-knots, degree + 1).T


def _running(knots: Floats, order: int) -> Callable[[Floats], Floats]:
    """The kernels at ascending knots times a vector, in time linear in the knots."""
    expansions = np.ascontiguousarray(_expansions(knots, order))
    powers = np.vander(knots, 2 * order, increasing=True).T.copy()

    def times(weights: Floats) -> Floats:
        sums = np.cumsum(expansions * weights, axis=1)
        return 2 * np.einsum("pk,pk->k", sums, powers) - sums[:, -1] @ powers

    return times


def _in_pieces(centre: float, knots: Floats, order: int, coefficients: Floats) -> Piecewise:
    weights, polynomial = np.split(coefficients, [len(knots)])
    pieces = np.zeros((len(knots) + 1, 2 * order, weights.shape[1]))
    np.cumsum(2 * _expansions(knots, order).T[:, :, None] * weights[:, None], 0, out=pieces[1:])
    pieces -= pieces[-1] / 2
    pieces[:, :order] += polynomial
    pieces[[0, -1], order:] = 0  # which they are but for rounding
    return Piecewise(knots + centre, np.full(len(pieces), centre), pieces)
