"""How a model's columns are made from the columns that a Matrix stores."""

from collections.abc import Iterable
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmkit.arrays import NO_INDICES, Floats, Indices, Mask, least
from glmkit.immutable import immutable
from glmkit.linalg.matrix import Matrix

MANY_CELLS = 150  # below this, a dense factorisation is the quicker
COLLINEAR = 1e-3  # a column keeps its place if this share of its variation is its own


class Shape(NamedTuple):
    """What the cells of a coded part stand for."""

    levels: dict[int, int]  # of each factor, by its position; the first varies fastest
    is_scaled: bool  # by a numeric variable

    def cells_within(self, coarse: "Shape") -> Indices:
        """For each cell, the one that holds it in a part with some of the same factors."""
        cells, sizes = np.arange(prod(self.levels.values())), list(self.levels.values())
        digits = dict(zip(self.levels, np.unravel_index(cells, sizes, "F"), strict=True))
        shared = [digits[at] for at in coarse.levels]
        return np.asarray(np.ravel_multi_index(shared, list(coarse.levels.values()), order="F"))


@immutable
class Layout:
    """Maps coefficients to stored columns, and sums over stored columns back.

    Columns far from zero are stored less their `centre`, which moves only the intercept. So the
    engine's coefficients differ from the user's in that one place. With several intercepts,
    `Loadings.centring` converts between them instead.
    """

    dense: int  # how many stored columns are dense
    cells: tuple[int, ...]  # the width of each coded part
    picks: Indices  # the stored column that each model column is; -1 if a mixture, or unused
    mix: sparse.csc_array | None  # stored x model, needed only if some column is a mixture
    spread: Floats  # per model column: how much of its size is variation, for judging aliasing
    magnitudes: Floats  # per model column: about its largest stored value
    centre: Floats | None = None  # per model column
    parts: tuple[int, ...] | None = None  # the coded parts in use, if not all
    restore: Floats | None = None  # per dense column: a centre to put back
    guessed: bool = False  # some column was constant in the rows measured, so its size is a guess
    shapes: tuple[Shape, ...] = ()  # of the coded parts

    def __post_init__(self) -> None:
        self.size = len(self.picks)
        self.width = self.dense + sum(self.cells)
        # How many of the last coded parts are eliminated through their sparse block.
        self.nested = self._count_nested() if len(self.cells) > 1 else 1
        # The stored columns outside those parts: the size of a factorisation.
        self.others = self.dense + sum(self.cells[: -self.nested])
        # Whether the model's columns are the stored ones, in order.
        self.is_plain = not self.cells and self.dense == self.size and self.parts is None

    @staticmethod
    def plain(width: int) -> "Layout":
        """Of dense columns that are stored as they are, and have not been measured."""
        return Layout(width, (), np.arange(width), None, np.ones(width), np.ones(width))

    def _count_nested(self) -> int:
        count, factors = 1, [shape.levels.keys() for shape in self.shapes]
        while count < len(factors) and factors[-count - 1] <= factors[-count]:
            count += 1
        if sum(self.cells[-count:-1]) < MANY_CELLS:
            return 1
        edge = self.width - sum(self.cells[-count:])
        is_picked = self.mix is None or self.mix[edge:].nnz == np.count_nonzero(self.picks >= edge)
        return count if is_picked else 1

    def view(self, x: Matrix) -> Matrix:
        """The part of a stored block that this layout reads."""
        if self.parts is not None:
            x = Matrix(x.dense[: self.dense], tuple(x.coded[part] for part in self.parts))
        if self.restore is not None:
            x = Matrix(x.dense + self.restore[: self.dense, None], x.coded)
        return x

    def expand(self, coef: Floats) -> Floats:
        """Factors for the stored columns, from coefficients along the last axis."""
        if self.is_plain:
            return coef
        if self.mix is not None:
            return (self.mix @ coef.T).T
        # Unused columns pick the spare last place.
        stored = np.zeros((*coef.shape[:-1], self.width + 1))
        stored[..., self.picks] = coef
        return stored[..., :-1]

    def contract(self, stored: Floats) -> Floats:
        """Sums for the model's columns, from sums for the stored ones along the last axis."""
        if self.is_plain:
            return stored
        if self.mix is not None:
            return (self.mix.T @ stored.T).T
        return np.concatenate([stored, np.zeros((*stored.shape[:-1], 1))], -1)[..., self.picks]

    def to_sparse(self) -> sparse.csc_array:
        """The whole map as stored x model."""
        if self.mix is not None:
            return self.mix
        used = np.flatnonzero(self.picks >= 0)
        entries = (np.ones(len(used)), (self.picks[used], used))
        return sparse.csc_array(entries, shape=(self.width, self.size))

    def narrowed(self, used: Mask) -> "Layout":
        """A layout that skips the stored columns which the `used` model columns do not need."""
        needed = np.zeros(self.width, dtype=bool)
        needed[self.picks[used] if self.mix is None else self.mix[:, used].indices] = True
        dense = int(np.flatnonzero(needed[: self.dense]).max(initial=-1)) + 1
        starts = np.cumsum([self.dense, *self.cells])
        kept = [i for i in range(len(self.cells)) if needed[starts[i] : starts[i + 1]].any()]
        if dense == self.dense and len(kept) == len(self.cells):
            return self
        stored = np.concatenate(
            [np.arange(dense), *(np.arange(starts[i], starts[i + 1]) for i in kept)]
        )
        moved = np.full(self.width + 1, -1)
        moved[stored] = np.arange(len(stored))
        return replace(
            self,
            dense=dense,
            cells=tuple(self.cells[i] for i in kept),
            picks=moved[self.picks],
            mix=None if self.mix is None else self.mix[stored],
            parts=tuple(i if self.parts is None else self.parts[i] for i in kept),
            shapes=tuple(self.shapes[i] for i in kept),
        )

    def measured(self, sample: Matrix, movable: Iterable[range]) -> "Layout":
        """This layout with the centre and magnitudes that a sample of uncentred rows suggests.

        `movable` are the runs of model columns whose shifts an intercept can take up.
        """
        low, high = sample.dense.min(axis=1), sample.dense.max(axis=1)
        magnitudes, centre = np.maximum(high, -low), None
        # Within a factor of two the subtraction is exact, so centring loses nothing.
        far = high - low < 0.5 * magnitudes
        if True in far.tolist()[1:]:
            stored = [self.picks[span.start : span.stop] for span in movable]
            far &= np.isin(np.arange(self.dense), np.concatenate([NO_INDICES, *stored]))
            magnitudes = np.where(far, (high - low) / 2, magnitudes)
            middles = np.append(np.where(far, (low + high) / 2, 0), np.zeros(sum(self.cells)))
            centre = self.contract(middles) if far.any() else None
        if self.cells:
            magnitudes = np.concatenate(
                [magnitudes, Matrix(sample.dense[:0], sample.coded).sizes()]
            )
        return self.with_magnitudes(magnitudes, centre)

    def with_magnitudes(self, sizes: Floats, centre: Floats | None) -> "Layout":
        """This layout with a centre, and the magnitudes of stored columns that have these sizes."""
        if self.mix is None:
            magnitudes = self.contract(sizes)
        else:
            magnitudes = (sparse.diags_array(sizes) @ abs(self.mix)).max(axis=0).toarray().ravel()
        guessed = least(magnitudes) == 0
        magnitudes = np.where(magnitudes == 0, 1, magnitudes) if guessed else magnitudes
        shape = self.dense, self.cells, self.picks, self.mix, self.spread
        return Layout(*shape, magnitudes, centre, self.parts, self.restore, guessed, self.shapes)

    def tolerances(self, share: float, norms: Floats, norm_of_ones: float) -> Floats:
        """Per column, the length of what is new in it below which it counts as aliased."""
        level = 0.0 if self.centre is None else np.abs(self.centre) * norm_of_ones
        # R measures against the whole column, so it would drop timestamps for their level alone.
        tolerances = np.minimum(share * np.hypot(norms, level), COLLINEAR * self.spread * norms)
        # Centring is exact, but the data was rounded at its full size.
        return np.maximum(tolerances, np.maximum(1e-13 * norms, 2e-15 * level))

    def subtract_centre(self, x: Matrix) -> Matrix:
        """Centre a freshly encoded block, in place."""
        if self.centre is not None:
            for column in np.flatnonzero(self.centre):
                x.dense[self.picks[column]] -= self.centre[column]
        return x

    def uncentred(self) -> "Layout":
        """A layout whose coefficients are the user's, for when the intercept is not free."""
        if self.centre is None:
            return self
        restore = self.expand(self.centre)[: self.dense]
        spread = np.minimum(self.spread, self.magnitudes / (self.magnitudes + np.abs(self.centre)))
        magnitudes = self.magnitudes + np.abs(self.centre)
        return replace(self, centre=None, restore=restore, spread=spread, magnitudes=magnitudes)

    def to_user(self, coef: Floats) -> Floats:
        """The user's coefficients from the engine's, along the last axis."""
        return self._shifted(coef, -1)

    def from_user(self, coefficients: Floats) -> Floats:
        """The engine's coefficients from the user's, along the last axis."""
        return self._shifted(coefficients, 1)

    def _shifted(self, values: Floats, sign: int) -> Floats:
        values = np.array(values, dtype=float)
        if self.centre is not None:
            values[..., 0] += sign * (values @ self.centre)
        return values

    def centred_rows(self, rows: sparse.csr_array) -> sparse.csr_array:
        """Combinations of the user's coefficients, as combinations of the engine's."""
        if self.centre is None:
            return rows
        return sparse.csr_array(rows - rows[:, :1] @ sparse.csr_array(self.centre[None]))

    def sums(self, x: Matrix, row_values: Floats) -> Floats:
        """The transpose of the user's model matrix times a vector, for a stored block."""
        sums = self.contract(self.view(x).transposed_times(row_values))
        return sums if self.centre is None else sums + row_values.sum() * self.centre

    def mixed(self, change: sparse.csc_array) -> "Layout":
        """The layout of other model columns, each a mixture of these."""
        return replace(
            self,
            picks=np.where(unchanged(change), self.picks, -1),
            mix=sparse.csc_array(self.to_sparse() @ change),
            centre=None if self.centre is None else self.centre @ change,
            parts=tuple(range(len(self.cells))),
        )

    def spelled_out(self, x: Matrix) -> Floats:
        """A stored block as the user's (rows, columns) model matrix."""
        x = self.view(x)
        columns = (
            (x.to_sparse() @ self.to_sparse()).toarray() if x.coded else self.contract(x.dense.T)
        )
        return columns + (0 if self.centre is None else self.centre)


def unchanged(change: sparse.csc_array) -> Mask:
    """The columns that a change of basis leaves as they are."""
    return abs(change - sparse.eye_array(change.shape[0])).sum(axis=0) == 0
