"""Separation: a direction in which the likelihood rises for ever, decided by a linear program.

Some rows are suspected, cheaply. Any such direction leaves all other rows as they are, so it
lies in their null space, which is small. The program only has to search that.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Mask
from glmkit.engine.irls import Solution
from glmkit.engine.problem import Problem, RowLikelihood, RowTest
from glmkit.engine.scales import Scales
from glmkit.families.family import Family
from glmkit.immutable import immutable
from glmkit.linalg.aliasing import NEGLIGIBLE, NullSpace
from glmkit.linalg.layout import Layout
from glmkit.linalg.linear_program import maximise
from glmkit.linalg.root import Root
from glmkit.sources.source import Block, Source

_REACHED = 1e-9  # how near its edge, relatively, a separated row's mean is put
_ROWS_PER_PROGRAM = 2000
_LIFTED = 1 - 1e-6
_NARROWEST_GAP = 1e-12  # between the classes, as a share of the columns' sizes


def may_be_separated(problem: Problem, solution: Solution) -> bool:
    """The screen, which costs nothing: at a finite optimum the steps die away."""
    if not problem.can_separate:
        return False
    is_moving = problem.scales.is_moving(solution.step)
    return is_moving or solution.root.singular or not solution.converged


def _signs(family: Family, y: Floats) -> Floats:
    """For each row, the way that eta can run off while the row's fit improves; else zero."""
    signs = np.zeros(len(y))
    for edge in family.edges:
        # An edge of the link alone, as for a Gaussian log link, can attract any response.
        signs[(y == edge.mean) | (edge.mean not in family.means)] = edge.sign
    return signs


@immutable
class Along:
    """The rows that a separating direction moves."""

    layout: Layout
    stored: Floats

    def __call__(self, block: Block) -> Mask:
        return np.abs(self.layout.view(block.x).times(self.stored)) > 0.5


def remainder(problem: Problem, direction: Floats) -> Problem:
    """The problem without the rows that a direction separates."""
    return problem.varied(excluded=Along(problem.layout, problem.layout.expand(direction)))


@immutable
class _AtEdge:
    """The rows whose fitted means have all but reached their responses on an edge."""

    rowwise: RowLikelihood
    stored: Floats
    unit: float
    mean: float

    def __call__(self, block: Block) -> Mask:
        family, eta = self.rowwise.family, self.rowwise.eta(self.stored, block)
        near = self.rowwise.terms(block, eta).deviance < 1e-3 * self.unit
        for edge in family.edges:
            near |= np.abs(family.link.inverse(eta) - edge.mean) < 1e-7 * abs(self.mean - edge.mean)
        return near & _on_edge(family, block)


def at_edge(problem: Problem, solution: Solution) -> RowTest:
    """The suspects after a fit."""
    stored, scales = problem.layout.expand(solution.coef), problem.scales
    return _AtEdge(problem.rowwise, stored, solution.unit, scales.mean)


@immutable
class _InCells:
    layout: Layout
    pure: dict[int, Mask]  # by coded part

    def __call__(self, block: Block) -> Mask:
        parts = self.layout.view(block.x).coded
        return np.any([cells[parts[at].codes] for at, cells in self.pure.items()], axis=0)


def _cell_counts(rowwise: RowLikelihood, parts: list[int], block: Block) -> tuple[Floats, ...]:
    """For each part, the rows in each cell that are off each edge, then all its rows."""
    coded = rowwise.layout.view(block.x).coded
    flags = [*((block.y != edge.mean).astype(float) for edge in rowwise.family.edges), None]
    return tuple(
        np.array([np.bincount(coded[at].codes, flag, coded[at].cells) for flag in flags])
        for at in parts
    )


def _on_edge(family: Family, block: Block) -> Mask:
    return _signs(family, block.y) != 0


def on_edge(problem: Problem) -> RowTest:
    """Every row that could be separated."""
    return partial(_on_edge, problem.family)


def early_suspects(problem: Problem, is_cold: bool) -> RowTest | None:
    """The suspects before a fit, where it pays to decide separation first."""
    family = problem.family
    if not (problem.can_separate and family.closed):
        return None
    if family.bounded:
        # A barrier at the other end of eta's range would push separated rows for ever.
        return on_edge(problem)
    if is_cold and problem.large and problem.layout.cells and problem.penalty is None:
        return _pure_cells(problem)
    return None


def _pure_cells(problem: Problem) -> RowTest | None:
    """The levels whose responses all lie on one edge.

    Setting them aside first spares the dozen passes in which their coefficients would drift.
    """
    rowwise, parts = problem.rowwise, list(range(len(problem.layout.cells)))
    if sample := problem.source.sample:
        counts = sample.reduce(partial(_cell_counts, rowwise, parts))
        parts = [at for at, count in zip(parts, counts, strict=True) if not count.all()]
    counts = problem.source.reduce(partial(_cell_counts, rowwise, parts)) if parts else ()
    pure = {
        at: (count[:-1] == 0).any(axis=0) & (count[-1] > 0)
        for at, count in zip(parts, counts, strict=True)
    }
    pure = {at: cells for at, cells in pure.items() if cells.any()}
    return _InCells(problem.layout, pure) if pure else None


def suspect_rows(
    rowwise: RowLikelihood, suspects: RowTest, basis: sparse.csc_array, block: Block
) -> list[sparse.csr_array]:
    """Each suspect row in the null space's coordinates, signed so that positive is uphill."""
    places = np.flatnonzero(suspects(block))
    rows = along_basis(rowwise.layout.view(block.x).take(places).to_sparse(), basis)
    return [sparse.csr_array(sparse.diags_array(_signs(rowwise.family, block.y[places])) @ rows)]


def open_directions(
    root: Root, magnitudes: Floats, guess: Floats | None
) -> tuple[sparse.csr_array, Floats | None]:
    """A singular root's null space on the columns' own scales, and a guess in its coordinates."""
    null = NullSpace.of(root, magnitudes)
    units = magnitudes[null.columns]
    basis = sparse.csr_array(sparse.diags_array(1 / units) @ null.basis)
    # A row that met only the rounding in a relation would seem to block it.
    basis.data[np.abs(basis.data) * magnitudes[basis.indices] < NEGLIGIBLE / 10] = 0
    return basis, None if guess is None else guess[null.columns] * units


def along_basis(x: sparse.csr_array, basis: sparse.sparray) -> sparse.csr_array:
    """x @ basis, with zero where the sum is only rounding."""
    rows = x @ basis
    return sparse.csr_array(rows.multiply(abs(rows) > NEGLIGIBLE * (abs(x) @ abs(basis))))


def find_direction(problem: Problem, suspects: RowTest, guess: Floats | None) -> Floats | None:
    """A direction that moves each separated row uphill by 1 or more and no other row, if any."""
    root, layout = problem.varied(excluded=suspects).structure(in_any_order=True), problem.layout
    if not root.singular:
        return None
    basis, guess = open_directions(root, layout.magnitudes, guess)
    stored = along_basis(layout.to_sparse(), basis.T)
    function = partial(suspect_rows, problem.rowwise, suspects, stored)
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
        if (scaled @ weights).min() > _NARROWEST_GAP * np.abs(weights).max():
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


def _distance(
    rowwise: RowLikelihood, stored: Floats, along: Along, scales: Scales, block: Block
) -> float:
    moved = rowwise.layout.view(block.x).times(along.stored)
    eta, family, distance = rowwise.eta(stored, block), rowwise.family, 0.0
    # A heavy-tailed link would ask for stand-ins so large that they swamp the other coefficients.
    farthest = 1e6 * scales.eta_unit
    for edge in family.edges:
        target = family.link.link(np.array([edge.mean + _REACHED * (scales.mean - edge.mean)]))
        target = scales.eta + (target - scales.eta).clip(-farthest, farthest)
        rows = moved * edge.sign > 0.5
        distance = float(((target - eta[rows]) / moved[rows]).max(initial=distance))
    return distance


def pushed_out(problem: Problem, coef: Floats, direction: Floats) -> Floats:
    """Finite stand-ins for the infinite coefficients: far enough out to give the limit's fit."""
    layout = problem.layout
    along = Along(layout, layout.expand(direction))
    function = partial(_distance, problem.rowwise, layout.expand(coef), along, problem.scales)
    return coef + problem.source.reduce(function, max) * direction
