"""One term's columns, and each variable's part in them."""

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.formula.collation import level_label
from glmkit.formula.variables import FactorVariable, IndicatorVariable, Variable
from glmkit.immutable import immutable
from glmkit.linalg.layout import Shape

if TYPE_CHECKING:
    from glmkit.formula.smooths.terms import Smoother


def products(first: Floats, second: Floats) -> Floats:
    """Of each column with each, as (columns, rows). The first's vary fastest."""
    return (second[:, None] * first[None]).reshape(len(first) * len(second), first.shape[1])


class Entries(NamedTuple):
    """Those of a stored x model matrix that are not zero."""

    places: Indices
    columns: Indices
    values: Floats

    def are_picks(self, count: int) -> bool:
        """Whether each of `count` columns has a stored one to itself, as under treatment coding."""
        if len(self.values) != count or (self.values != 1).any():
            return False
        return all(np.bincount(each).max(initial=0) <= 1 for each in (self.places, self.columns))


@immutable
class Piece:
    """A variable's part in one term."""

    position: int
    variable: Variable
    contrasted: bool

    @property
    def stored(self) -> int:
        variable = self.variable
        return len(variable.levels if isinstance(variable, FactorVariable) else variable.suffixes)

    @property
    def has_codes(self) -> bool:
        return isinstance(self.variable, FactorVariable | IndicatorVariable)

    @property
    def suffixes(self) -> Sequence[str]:
        if isinstance(self.variable, FactorVariable) and not self.contrasted:
            return [level_label(level) for level in self.variable.levels]
        return self.variable.suffixes

    @property
    def contrasts(self) -> Any:
        """The matrix that mixes the stored columns, or None if they are only picked from."""
        return self.variable.contrasts if self.contrasted else None  # type: ignore[union-attr]

    def sparse_map(self) -> sparse.csc_array:
        if self.contrasts is not None:
            return sparse.csc_array(self.contrasts)
        shape = (self.stored, self.stored - self.contrasted)
        return sparse.eye_array(*shape, k=-int(self.contrasted), format="csc")

    def columns(self, codes: Any) -> Floats:
        """The dense (columns, rows), from some rows of the conformed variable."""
        if not isinstance(self.variable, FactorVariable):
            return self.variable.columns(codes)
        if self.contrasts is None:
            return codes == np.arange(self.contrasted, self.stored, dtype=codes.dtype)[:, None]
        table = self.contrasts.toarray() if sparse.issparse(self.contrasts) else self.contrasts
        return table.T.take(codes, axis=1)


@immutable
class Columns:
    """One term's columns. Within a term the first variable varies fastest, as in R."""

    label: str
    pieces: tuple[Piece, ...]
    span: range
    cells: int  # the combinations of its factors' levels if it is stored as codes, else 0
    smoother: "Smoother | None" = None

    @property
    def copies(self) -> int:
        """How many coded parts it takes: one for each product of its numeric columns."""
        return prod(piece.stored for piece in self.pieces) // self.cells

    @property
    def shape(self) -> Shape:
        has_numbers = not all(isinstance(piece.variable, FactorVariable) for piece in self.pieces)
        return Shape({p.position: p.stored for p in self.pieces if p.has_codes}, has_numbers)

    def entries(self) -> Entries:
        """A coded term's columns as mixtures of its stored ones."""
        if all(piece.contrasts is None for piece in self.pieces):
            count = len(self.span)
            return Entries(self._stored_places(picked_only=True), np.arange(count), np.ones(count))
        maps = [piece.sparse_map() for piece in reversed(self.pieces)]
        block = sparse.coo_array(reduce(lambda a, b: sparse.kron(a, b, format="coo"), maps))
        return Entries(self._stored_places(picked_only=False)[block.row], block.col, block.data)

    def _stored_places(self, picked_only: bool) -> Indices:
        """Where each combination of the pieces' stored columns is kept, in R's order of columns."""
        places, strides = np.zeros(1, dtype=np.intp), {True: 1, False: self.cells}
        for piece in self.pieces:
            is_factor = piece.has_codes
            steps = np.arange(picked_only and piece.contrasted, piece.stored) * strides[is_factor]
            places = (steps[:, None] + places).ravel()
            strides[is_factor] *= piece.stored
        return places
