"""Where the search for a mixed model's optimum starts, and where it starts again."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf
from typing import TypeVar

import numpy as np

from glmkit.arrays import Floats
from glmkit.errors import DataError
from glmkit.models.mixed.laplace import LaplaceCriterion
from glmkit.models.mixed.linear import LinearCriterion
from glmkit.models.mixed.packing import Packing, identity
from glmkit.models.mixed.search import Point, minimise
from glmkit.models.mixed.system import Structure
from glmkit.results.likelihood import Convergence

_ELONGATED = 1e4  # a ratio of variances along a covariance's axes, whose square rounding can hide
_TURNS = 5
_FEW_ROWS = 12
_UNBOUNDED = 1e9  # a variance on its way to fitting every row exactly, which is no peak

Either = TypeVar("Either", LinearCriterion, LaplaceCriterion)


def first_variances(structure: Structure, rows: int) -> Floats:
    """Each effect's variance is the noise of one row."""
    terms = zip(structure.shape.widths, structure.shape.counts, strict=True)
    return structure.packing.pack([identity(width) * rows / count for width, count in terms])


def least(criterion: Either, start: Floats) -> tuple[Either, Point, Convergence]:
    """The optimum, and the criterion in whose coordinates it is."""
    with criterion.structure.working():
        best = _descended(criterion, _valid(criterion, start))
        for other in _other_starts(criterion.structure.packing, criterion.rows, start):
            found = _, point, ending = _descended(criterion, _valid(criterion, other))
            is_peak = ending.converged and point.parameters.max() < _UNBOUNDED
            if is_peak and point.value < best[1].value - 1e-6:
                best = found
        return best


def _other_starts(packing: Packing, rows: int, start: Floats) -> Iterator[Floats]:
    """With few rows to a variance, there may be a peak for each term that could explain them."""
    if packing.size > 1 and rows <= _FEW_ROWS * packing.size:
        for span in dict.fromkeys([(0, packing.size), *((s.start, s.stop) for s in packing.spans)]):
            other = start.copy()
            other[: packing.size] /= 100
            other[slice(*span)] *= 10_000
            yield other


def _valid(criterion: Either, start: Floats) -> Point:
    """Under a bounded link, large effects may have no mode among the valid means."""
    is_covariance = np.arange(len(start)) < criterion.structure.packing.size
    for shrunk in range(8):
        if (point := criterion(start * 0.03 ** (shrunk * is_covariance))).value < inf:
            return point
    raise DataError(
        "No random effects give a likelihood: the fixed effects alone fit the response exactly, "
        "or put a mean on a bound of the link."
    )


def _descended(criterion: Either, point: Point) -> tuple[Either, Point, Convergence]:
    """A long, thin covariance keeps its digits only along its own axes, so it is turned to them."""
    packing = criterion.structure.packing
    point, ending = minimise(criterion, packing, point)
    for _ in range(_TURNS):
        spectra = packing.spectra(point.parameters)
        if all(each.variances[0] < _ELONGATED * (each.variances[-1] + 1) for each in spectra):
            break
        turned = replace(criterion, structure=criterion.structure.turned([s.axes for s in spectra]))
        packed = packing.pack([np.diag(each.variances) for each in spectra])
        start = turned(np.concatenate([packed, point.parameters[packing.size :]]), point)
        if start.value == inf:
            break
        criterion, (point, more) = turned, minimise(turned, packing, start)
        ending = more._replace(iterations=ending.iterations + more.iterations)
        if point.value > start.value - 1e-6:
            break
    return criterion, point, ending
