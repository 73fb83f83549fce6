"""New rows whose level the fit never saw: refused, left out, or averaged over the known levels."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.errors import GlmkitWarning, LimitError, listing, warn
from glmkit.formula.design import Design
from glmkit.formula.pieces import Piece
from glmkit.formula.values import Factor
from glmkit.formula.variables import UNSEEN, FactorVariable, as_factor, level_places, recoded
from glmkit.immutable import immutable
from glmkit.linalg.averaged import AveragedCodes, cell_shares
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import Coded, Matrix
from glmkit.sources.model_frame import ModelFrame

Unseen = Literal["error", "nan", "average"]

UNSEEN_CHOICES = ("error", "nan", "average")
MAX_COMBINATIONS = 10_000  # of levels, for one row of a model that must predict each
_ENTRIES = 2**20  # of the model matrix, spelled out at a time


def settle_levels(frame: ModelFrame, design: Design, unseen: Unseen) -> None:
    """Put each factor on the fit's levels, where the code after the last stands for the average.

    The rows with an unseen level are then in `frame.unseen`, if they lack no other value.
    """
    for at, variable in design.variables.items():
        if not isinstance(variable, FactorVariable):
            continue
        value, label, levels = frame.predictors[at], variable.label, variable.levels
        if unseen == "error":
            frame.predictors[at] = recoded(as_factor(value, label), levels, label, frame.used)
            continue
        # A logical that was worked out from an unseen level has no such levels to average.
        can_average = unseen == "average" and (
            isinstance(value, Factor) or label not in frame.unseen
        )
        codes = level_places(as_factor(value, label), levels)
        if (rows := (codes == UNSEEN) | frame.unseen.get(label, False)).any():
            frame.unseen[label] = rows
            if can_average:
                frame.averaged[label], codes = at, np.where(rows, np.int32(len(levels)), codes)
        frame.predictors[at] = Factor(codes, levels)
    if frame.unseen:
        complete = np.ones(frame.rows, dtype=bool) if frame.used is None else frame.used
        frame.unseen = {label: rows & complete for label, rows in frame.unseen.items()}
        if lost := [rows for label, rows in frame.unseen.items() if label not in frame.averaged]:
            frame.used = complete & ~np.any(lost, axis=0)


def warn_of_no_average(frame: ModelFrame, values: Floats) -> None:
    """If any row that was to be averaged came out as NaN all the same."""
    undefined = np.isnan(values[..., np.any(list(frame.unseen.values()), axis=0)])
    if count := np.count_nonzero(undefined.all(axis=tuple(range(undefined.ndim - 1)))):
        warn(
            f"The prediction is NaN for {count:,} of the rows with an unseen level. Their average "
            "needs an infinite coefficient, as of a level with no events, or levels that never "
            "occurred together: merge rare levels, or use ridge() with the same family. Or else "
            "the formula turns the level into a number.",
            GlmkitWarning,
        )


@immutable
class _PieceWithAverage(Piece):
    """A factor's part in a term, with one more code: the mean of its levels' columns."""

    @property
    def stored(self) -> int:
        return super().stored + 1

    def columns(self, codes: Indices) -> Floats:
        plain = Piece(self.position, self.variable, self.contrasted)
        table = plain.columns(np.arange(plain.stored))
        return np.column_stack([table, table.mean(axis=1)]).take(codes, axis=1)


@immutable
class AveragingDesign(Design):
    """Encodes a row with unseen levels as the mean of the rows that have each known level there.

    A term is a product of its variables' columns, so each factor can be averaged on its own.
    """

    plain: Design
    plain_layout: Layout
    averaged: dict[int, int]  # by position, the count of levels, which is the average's code
    shares: tuple[sparse.csr_array, ...]  # for each coded part

    @staticmethod
    def over(design: Design, layout: Layout, positions: Collection[int]) -> "AveragingDesign":
        """For unseen levels in the factors at these positions."""
        columns, counts = [], {}
        for term in design.columns:
            pieces = list(term.pieces)
            for place, piece in enumerate(pieces):
                if piece.position in positions:
                    counts[piece.position] = piece.stored
                    pieces[place] = _PieceWithAverage(
                        piece.position, piece.variable, piece.contrasted
                    )
            columns.append(replace(term, pieces=tuple(pieces)))
        shares = tuple(cell_shares(shape.levels, positions) for shape in layout.shapes)
        own = design.terms, design.variables, tuple(columns), design.spread, design.sections
        return AveragingDesign(*own, design, layout, counts, shares)

    def encode(
        self, arrays: Mapping[int, Any], rows: Indices | slice | None, space: Floats
    ) -> "AveragedRows":
        values = arrays if rows is None else {at: array[..., rows] for at, array in arrays.items()}
        x = super().encode(values, None, space)
        pairs = zip(x.coded, self.shares, strict=True)
        coded = tuple(AveragedCodes(p.codes, p.cells, p.values, shares=s) for p, s in pairs)
        return AveragedRows(x.dense, coded, design=self, arrays=values)


@dataclass(slots=True, eq=False)
class AveragedRows(Matrix):
    """Some of these rows are averages. What is linear in the columns needs to know no more."""

    _: KW_ONLY
    design: AveragingDesign
    arrays: Mapping[int, Any]  # the variables' values in these rows

    @property
    def counts(self) -> Floats:
        """How many rows each is the mean of."""
        factors = self.design.averaged.items()
        return np.prod([np.where(self.arrays[at] == n, n, 1.0) for at, n in factors], axis=0)

    def factor(self, position: int, levels: int) -> Coded:
        """One factor's levels, whatever its contrasts."""
        shares = cell_shares({position: levels}, [position])
        return AveragedCodes(self.arrays[position], levels, shares=shares)

    def combinations(self, rows: Indices, numbers: Indices) -> Matrix:
        """For each of `rows`, the one with that number among those of which it is the mean."""
        arrays = {at: array[..., rows] for at, array in self.arrays.items()}
        for at, count in self.design.averaged.items():
            is_average = arrays[at] == count
            numbers, levels = np.divmod(numbers, np.where(is_average, count, 1))
            arrays[at] = np.where(is_average, levels, arrays[at])
        x = self.design.plain.encode(arrays, None, np.empty((len(self.dense), len(rows))))
        return self.design.plain_layout.subtract_centre(x)


def mean_over_levels(function: Callable[[Matrix, Indices | slice], Floats], x: Matrix) -> Floats:
    """The (outputs, rows) of a function that is not linear, with its mean where a row is one.

    The function is given plain rows, and the row of `x` that each is for.
    """
    if not (isinstance(x, AveragedRows) and x.rows):
        return function(x, slice(None))
    design, counts = x.design, x.counts
    if counts.max() > MAX_COMBINATIONS:
        labels = listing(design.variables[at].label for at in design.averaged)
        raise LimitError(
            f"This model averages by predicting each level of {labels}: {counts.max():,.0f} "
            f'predictions for one row, and the limit is {MAX_COMBINATIONS:,}. Give unseen="nan".'
        )
    starts = np.append(0, counts.cumsum()).astype(np.intp)
    step, sums = _ENTRIES // design.size + 1, None
    for first in range(0, starts[-1], step):
        numbers = np.arange(first, min(first + step, starts[-1]))
        rows = np.searchsorted(starts, numbers, side="right") - 1
        values = function(x.combinations(rows, numbers - starts[rows]), rows)
        sums = np.zeros((len(values), x.rows)) if sums is None else sums
        np.add.at(sums.T, rows, values.T)
    return sums / counts
