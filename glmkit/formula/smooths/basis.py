"""The columns of a smooth, as they were learned from the training rows."""

from collections.abc import Iterator, Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from glmkit.arrays import Floats, Mask
from glmkit.formula.pieces import products
from glmkit.formula.smooths.margin import Functions
from glmkit.formula.smooths.radial import Radial
from glmkit.formula.values import Value, array_of
from glmkit.formula.variables import NumericVariable
from glmkit.immutable import immutable

_STEP = 1e-6  # of a variable's range


def points_of(value: Value) -> Floats:
    """As (variables, rows)."""
    return np.atleast_2d(array_of(value).T)


def margins_at(margins: Sequence[Functions], points: Floats) -> Iterator[Floats]:
    """Each margin's (functions, rows), from the (variables, rows) of them all."""
    for margin in margins:
        values = margin(points[: margin.variables])
        # Products are several times quicker when each function's values lie together.
        yield values if len(margins) == 1 else np.ascontiguousarray(values)
        points = points[margin.variables :]


@immutable
class Basis:
    """The products of its margins' functions, of which the last varies fastest."""

    margins: tuple[Functions, ...]
    ranges: Floats  # (variables, 2) in the training rows
    # A te() is centred by leaving out its last product, the constant, and adding to the others
    # these multiples of the unpenalised products, as (columns, products).
    shifts: Floats | None = None

    @property
    def size(self) -> int:
        return prod(margin.size for margin in self.margins) - (self.shifts is not None)

    def __call__(self, points: Floats) -> Floats:
        """As (columns, rows), from (variables, rows)."""
        columns = reduce(products, reversed(list(margins_at(self.margins, points))))
        if self.shifts is None:
            return columns
        used = self.shifts.any(axis=0)
        columns[:-1] += self.shifts[:, used] @ columns[used]
        return columns[:-1]

    def slopes(self, points: Floats, directions: Floats) -> Floats:
        """The columns' derivatives as the points move at these rates, by central differences."""
        slopes = np.zeros((self.size, points.shape[1]))
        for at in np.flatnonzero(directions.any(axis=1)):
            step = _STEP * np.ptp(self.ranges[at]) + np.spacing(np.abs(points[at]))
            above, below = points.copy(), points.copy()
            above[at] += step
            below[at] -= step
            slopes += (self(above) - self(below)) * (directions[at] / (above[at] - below[at]))
        return slopes


@immutable
class _Slopes:
    """Stands for an array of (columns, rows), of which only the rows asked for are worked out."""

    basis: Basis
    points: Floats
    directions: Floats

    def __getitem__(self, rows: Any) -> Floats:
        return self.basis.slopes(self.points[rows], self.directions[rows])


@immutable
class SmoothVariable(NumericVariable):
    """A smooth's variables, which stand for its columns until a block of rows needs those."""

    basis: Basis

    def conform(self, value: Value, used: Mask | None) -> Floats:
        return points_of(value)

    def columns(self, array: Floats) -> Floats:
        # A smooth has more columns than variables, so an array that is expanded already shows it.
        return array if len(array) == len(self.suffixes) else self.basis(array)

    def slopes(self, array: Floats, derivatives: Floats) -> _Slopes:
        return _Slopes(self.basis, array, derivatives)

    @property
    def is_costly(self) -> bool:
        return any(isinstance(each, Radial) and each.is_costly for each in self.basis.margins)
