"""Separation in a family: rows whose means can tend to their responses, on an edge of the range."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Mask
from glmkit.engine.objective import CaseTest
from glmkit.engine.scales import Scales
from glmkit.immutable import immutable
from glmkit.linalg.layout import Layout
from glmkit.sources.source import Block

if TYPE_CHECKING:
    from glmkit.engine.problem import Problem, RowLikelihood

_NEAR_EDGE = 1e-9  # how near its edge, relatively, a separated row's mean is put


@immutable
class EdgeRows:
    """The `Cases` of a family."""

    rowwise: RowLikelihood
    scales: Scales

    @property
    def closed(self) -> bool:
        return self.rowwise.family.closed

    def _signs(self, y: Floats) -> Floats:
        """For each row, the way that eta can diverge while the row's fit improves; else zero."""
        family, signs = self.rowwise.family, np.zeros(len(y))
        for edge in family.edges:
            # An edge of the link alone, as for a Gaussian log link, can attract any response.
            signs[(y == edge.mean) | (edge.mean not in family.means)] = edge.sign
        return signs

    def on_edge(self, block: Block) -> Mask:
        return self._signs(block.y) != 0

    def suspects(self, stored: Floats, unit: float, block: Block) -> Mask:
        family, eta, mean = self.rowwise.family, self.rowwise.eta(stored, block), self.scales.mean
        near = self.rowwise.terms(block, eta).deviance < 1e-3 * unit
        for edge in family.edges:
            near |= np.abs(family.link.inverse(eta) - edge.mean) < 1e-7 * abs(mean - edge.mean)
        return near & self.on_edge(block)

    def moved(self, direction: Floats, block: Block) -> Mask:
        return np.abs(self.rowwise.layout.view(block.x).times(direction)) > 0.5

    def margins(self, direction: Floats, block: Block) -> Floats:
        """How far a direction moves each row towards its edge."""
        return self._signs(block.y) * self.rowwise.layout.view(block.x).times(direction)

    def least_margin(self, direction: Floats, block: Block) -> float:
        return float(self.margins(direction, block).min(initial=np.inf))

    def gradients(self, chosen: Mask, block: Block) -> sparse.csr_array:
        places = np.flatnonzero(chosen)
        x = self.rowwise.layout.view(block.x).take(places).to_sparse()
        x.data *= np.repeat(self._signs(block.y[places]), np.diff(x.indptr))
        return x

    def distance(self, stored: Floats, direction: Floats, block: Block) -> float:
        rowwise, scales = self.rowwise, self.scales
        moved = rowwise.layout.view(block.x).times(direction)
        eta, family, distance = rowwise.eta(stored, block), rowwise.family, 0.0
        # A heavy-tailed link would ask for values so large that they swamp the other coefficients.
        farthest = 1e6 * scales.eta_unit
        for edge in family.edges:
            mean = edge.mean + _NEAR_EDGE * (scales.mean - edge.mean)
            target = family.link.link(np.array([mean]))
            target = scales.eta + (target - scales.eta).clip(-farthest, farthest)
            rows = moved * edge.sign > 0.5
            distance = float(((target - eta[rows]) / moved[rows]).max(initial=distance))
        return distance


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


def early_suspects(problem: Problem, is_cold: bool) -> CaseTest | None:
    """The suspects before a fit, where it pays to decide separation first."""
    family = problem.family
    if not (problem.can_separate and family.closed):
        return None
    if family.bounded:
        # A barrier at the other end of eta's range would push separated rows for ever.
        return problem.cases.on_edge
    if is_cold and problem.large and problem.layout.cells and problem.penalty is None:
        return _pure_cells(problem)
    return None


def _pure_cells(problem: Problem) -> CaseTest | None:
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
