"""The columns of a smooth, as they were learned from the training rows."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from glmkit.arrays import Floats, Mask
from glmkit.formula.pieces import products
from glmkit.formula.smooths.margin import Functions
from glmkit.formula.smooths.piecewise import Piecewise
from glmkit.formula.values import Value, array_of
from glmkit.formula.variables import NumericVariable
from glmkit.immutable import immutable


def points_of(value: Value) -> Floats:
    """As (variables, rows)."""
    return np.atleast_2d(array_of(value).T)


def margins_at(margins: Sequence[Functions], points: Floats) -> Iterator[Floats]:
    """Each margin's (functions, rows), from the (variables, rows) of them all."""
    for margin in margins:
        yield margin(points[: margin.variables])
        points = points[margin.variables :]


@immutable
class Basis:
    """The products of its margins' functions, of which the last varies fastest."""

    margins: tuple[Functions, ...]
    ranges: Floats  # (variables, 2) in the training rows
    # A te() is centred by leaving out its last product, the constant, and shifting the others.
    means: Floats | None = None
    scales: Floats | None = None

    def __call__(self, points: Floats) -> Floats:
        """As (columns, rows), from (variables, rows)."""
        columns = reduce(products, reversed(list(margins_at(self.margins, points))))
        if self.means is not None and self.scales is not None:
            columns = columns[:-1]
            columns -= self.means[:, None]
            columns *= self.scales[:, None]
        return columns


@immutable
class SmoothVariable(NumericVariable):
    """A smooth's variables, which stand for its columns until a block of rows needs those."""

    basis: Basis

    def conform(self, value: Value, used: Mask | None) -> Floats:
        with np.errstate(invalid="ignore"):
            return self.basis(points_of(value))

    def compact(self, value: Value, used: Mask | None) -> Floats:
        # Kernels cost too much to work out again in each pass.
        is_quick = all(isinstance(margin, Piecewise) for margin in self.basis.margins)
        return points_of(value) if is_quick else self.conform(value, used)

    def columns(self, array: Floats) -> Floats:
        # A smooth always has more columns than variables.
        return array if len(array) == len(self.suffixes) else self.basis(array)
