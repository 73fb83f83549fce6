"""Separation: a direction in which the likelihood rises for ever, decided by a linear program.

Some cases are suspected, cheaply. Any such direction leaves all the others as they are, so it
lies in their null space, which is small. The program only has to search that.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats
from glmkit.engine.objective import Cases, CaseTest, Minimised, Objective
from glmkit.linalg.aliasing import NEGLIGIBLE, NullSpace
from glmkit.linalg.linear_program import maximise
from glmkit.linalg.root import Root
from glmkit.sources.source import Block, Source

_ROWS_PER_PROGRAM = 2000
_LIFTED = 1 - 1e-6
NARROWEST_GAP = 1e-12  # between the classes, as a share of the columns' sizes


def remainder(problem: Minimised, direction: Floats) -> Minimised:
    """The problem without the cases that a direction separates."""
    return problem.varied(excluded=partial(problem.cases.moved, problem.stored(direction)))


def suspect_rows(
    cases: Cases, suspects: CaseTest, basis: sparse.sparray, block: Block
) -> list[sparse.csr_array]:
    """Each suspect in the null space's coordinates, signed so that positive is uphill."""
    return [_along_basis(cases.gradients(suspects(block), block), basis)]


def _open_directions(
    root: Root, magnitudes: Floats, guess: Floats | None
) -> tuple[sparse.csr_array, Floats | None]:
    """A singular root's null space on the columns' own scales, and a guess in its coordinates."""
    null = NullSpace.of(root, magnitudes)
    units = magnitudes[null.columns]
    basis = sparse.csr_array(sparse.diags_array(1 / units) @ null.basis)
    # A row that met only the rounding in a relation would seem to block it.
    basis.data[np.abs(basis.data) * magnitudes[basis.indices] < NEGLIGIBLE / 10] = 0
    return basis, None if guess is None else guess[null.columns] * units


def _along_basis(x: sparse.csr_array, basis: sparse.sparray) -> sparse.csr_array:
    """x @ basis, with zero where the sum is only rounding."""
    rows = x @ basis
    return sparse.csr_array(rows.multiply(abs(rows) > NEGLIGIBLE * (abs(x) @ abs(basis))))


def find_direction(problem: Objective, suspects: CaseTest, guess: Floats | None) -> Floats | None:
    """A direction that moves each separated case uphill by 1 or more and no other, if any."""
    root = problem.varied(excluded=suspects).structure(in_any_order=True)
    if not root.singular:
        return None
    basis, guess = _open_directions(root, problem.magnitudes, guess)
    stored = _along_basis(problem.stored_map(), basis.T)
    function = partial(suspect_rows, problem.cases, suspects, stored)
    if problem.source.in_memory:
        weights = uphill(sparse.vstack(problem.source.reduce(function), format="csr"), guess)
    else:
        weights = _uphill_in_passes(problem.source, function, basis.shape[0], guess)
    return None if weights is None else weights @ basis


def _uphill_in_passes(
    source: Source, rows_of: Callable[[Block], Any], width: int, guess: Floats | None
) -> Floats | None:
    """`uphill` for rows that cannot all be held: each pass adds those that the answer fails."""
    held, weights, free = sparse.csr_array((0, width)), np.zeros(width), np.eye(width)
    while True:
        function = partial(_not_lifted, rows_of, weights, free)
        more = source.reduce(function, partial(_lowest, weights))
        if not more.shape[0]:
            return weights if weights.any() else None
        held = sparse.vstack([held, more], format="csr")
        found = uphill(held, guess)
        weights = np.zeros(width) if found is None else found
        # No direction can move these rows, nor any row that they span.
        level = held[held @ weights < _LIFTED]
        sizes, axes = np.linalg.eigh((level.T @ level).toarray())
        free = axes[:, sizes <= NEGLIGIBLE**2 * sizes.max()]


def _not_lifted(
    rows_of: Callable[[Block], Any], weights: Floats, free: Floats, block: Block
) -> sparse.csr_array:
    (rows,) = rows_of(block)
    probe = free @ np.random.default_rng(0).normal(size=free.shape[1])
    can_move = np.abs(rows @ probe) > 100 * NEGLIGIBLE * abs(rows).sum(axis=1)
    return _lowest(weights, rows[can_move & (rows @ weights < _LIFTED)])


def _lowest(weights: Floats, *parts: sparse.csr_array) -> sparse.csr_array:
    """The distinct rows that the weights lift least, as many as one program takes."""
    rows = sparse.vstack(parts, format="csr")
    keys = rows @ np.random.default_rng(0).normal(size=len(weights))
    rows = rows[np.unique(np.sin(1e3 * keys), return_index=True)[1]]  # shuffled, for the ties
    return rows[np.argsort(rows @ weights, kind="stable")[:_ROWS_PER_PROGRAM]]


def uphill(rows: sparse.csr_array, guess: Floats | None = None) -> Floats | None:
    """Weights w with rows @ w >= 1 for as many rows as can be, and 0 for the others."""
    sizes = abs(rows).max(axis=1).toarray().ravel() if rows.shape[0] else np.empty(0)
    if not (sizes > 0).any():
        return None
    rows, sizes = rows[sizes > 0], sizes[sizes > 0]
    scaled = sparse.csr_array(sparse.diags_array(1 / sizes) @ rows)
    # A guess that lifts every row is proof enough, and most separation is that plain.
    for weights in [*([] if guess is None else [guess]), np.sign(scaled.sum(axis=0))]:
        if (scaled @ weights).min() > NARROWEST_GAP * np.abs(weights).max():
            return weights / (rows @ weights).min()
    weights, lifted = np.zeros(rows.shape[1]), np.zeros(len(sizes), dtype=bool)
    while not lifted.all():
        more = _lift(scaled, scaled[~lifted].sum(axis=0))
        newly = (scaled @ more > 10 * NEGLIGIBLE) & ~lifted
        if not newly.any():
            break
        weights, lifted = weights + more, lifted | newly
    return weights / (rows @ weights)[lifted].min() if lifted.any() else None


def _lift(rows: sparse.csr_array, gains: Floats) -> Floats:
    """Maximise gains @ w in the unit box with rows @ w >= 0, adding rows as they are broken."""
    active = np.arange(0, rows.shape[0], rows.shape[0] // _ROWS_PER_PROGRAM + 1)
    while True:
        weights = maximise(gains, -rows[active], np.zeros(len(active)), (-1, 1), "separation")
        slack = rows @ weights
        broken = np.setdiff1d(np.flatnonzero(slack < -1e-9), active)
        if not len(broken):
            return weights
        active = np.append(active, broken[np.argsort(slack[broken])[:_ROWS_PER_PROGRAM]])


def pushed_out(problem: Objective, coef: Floats, direction: Floats) -> Floats:
    """Finite values for the infinite coefficients: far enough out to give the limit's fit."""
    function = partial(problem.cases.distance, problem.stored(coef), problem.stored(direction))
    return coef + problem.source.reduce(function, max) * direction
