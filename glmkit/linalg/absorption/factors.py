"""An absorbed factor, and its columns made orthogonal within each level."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats, Indices, Mask
from glmkit.linalg.elimination import reciprocal
from glmkit.linalg.matrix import Coded

# For each factor a (terms, count) array: its intercepts, if it has them, and then each slope.
Effects = Sequence[Floats]

ALIASED = 1e-7  # what must be new in a column, as a share of its spread; R's tolerance
ROUNDING = 1e-13  # and as a share of its size


class Absorbed(NamedTuple):
    """One factor: fixest's `a`, with slopes `a[x]`, or with slopes and no intercept `a[[x]]`."""

    codes: Indices  # from 0 to `count` - 1; a level may have no rows
    count: int  # type: ignore[assignment]
    slopes: Sequence[Floats] = ()
    intercept: bool = True

    @property
    def terms(self) -> list[Floats | None]:
        """What each of a level's effects multiplies; None stands for 1."""
        return [*([None] if self.intercept else []), *self.slopes]

    @property
    def width(self) -> int:
        return self.count * (self.intercept + len(self.slopes))

    def take(self, rows: Indices | Mask) -> "Absorbed":
        """Some of the rows, with the same levels."""
        return self._replace(codes=self.codes[rows], slopes=[slope[rows] for slope in self.slopes])


def sum_of_effects(factors: Sequence[Absorbed], effects: Effects) -> Floats:
    """Each row's sum of effects. A negative code is a level never seen, and gives NaN."""
    total = np.zeros(len(factors[0].codes))
    for factor, coefficients in zip(factors, effects, strict=True):
        for term, values in zip(factor.terms, coefficients, strict=True):
            total += Coded(factor.codes, factor.count, term).times(values)
        total[factor.codes < 0] = np.nan
    return total


class Orthogonal(NamedTuple):
    """Columns with a factor's span and a diagonal X'WX. An aliased column is zero."""

    parts: list[Coded]
    squares: Floats  # (terms, count): that diagonal
    shares: dict[tuple[int, int], Floats]  # by level, how much of an earlier part a term has lost

    @classmethod
    def of(cls, factor: Absorbed, levels: Coded, weights: Floats) -> "Orthogonal":
        """By Gram-Schmidt in every level at once. `levels` are the factor's plain dummies."""
        parts: list[Coded] = []
        squares, shares = np.zeros((len(factor.terms), factor.count)), {}
        for position, term in enumerate(factor.terms):
            if term is None:
                parts.append(levels)
                squares[position] = levels.totals(weights)
                continue
            floor = ROUNDING**2 * levels.totals(weights * term**2)
            for earlier, part in enumerate(parts):
                share, inverse = np.zeros(factor.count), reciprocal(squares[earlier])
                for _ in range(2):  # The second pass removes the rounding of the first.
                    found = part.totals(weights * term) * inverse
                    term, share = term - part.times(found), share + found
                shares[position, earlier] = share
                if part.values is not None:
                    floor += ALIASED**2 * share**2 * squares[earlier]
            left = levels.totals(weights * term**2)
            squares[position] = np.where(left > floor, left, 0.0)
            parts.append(levels.holding(levels.codes, term * levels.times(left > floor)))
        return cls(parts, squares, shares)

    def to_effects(self, coefficients: Floats) -> Floats:
        """From these columns' coefficients to those of the factor's own terms."""
        effects = coefficients.reshape(self.squares.shape).copy()
        for (position, earlier), share in reversed(self.shares.items()):
            effects[earlier] -= share * effects[position]
        return effects
