"""Large columns that a fit reads from the caller's frame in each pass, in place of a copy.

The frame's own methods cannot change them. A write to their memory is caught by a checksum.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from numbers import Real
from typing import Any

from glmkit.errors import DataError
from glmkit.formula.frames import Data
from glmkit.formula.seals import checksum
from glmkit.formula.syntax import Name, names_in
from glmkit.formula.values import Value, array_of
from glmkit.immutable import cached
from glmkit.linalg.matrix import Matrix
from glmkit.sources.encoding import Encoder, OnDemandSource
from glmkit.sources.model_frame import Squares, squares_of
from glmkit.sources.recipe import Recipe
from glmkit.sources.source import (
    BLOCK_ROWS,
    Block,
    MemorySource,
    Merge,
    Result,
    Source,
    Totals,
    add,
)
from glmkit.sources.strips import StripMatrix
from glmkit.sources.threads import in_parallel

_LEAST_CELLS = 2**22  # A copy of fewer takes little time or memory.
_PIECE = 2**18  # So many values stay in the cache while they are summed and checked.
_MANY_TERMS = 50  # So many are slow to encode one by one.
# Encoding the blocks afresh in so many passes takes as long as one copy.
_MOST_PASSES = 10
_MOST_VERIFIED_PASSES = 3  # These work out the checksums too.


@dataclass(slots=True)
class Borrowed:
    """A column in the frame's memory. Calling it gives its value, once that is known to hold."""

    name: str
    value: Value
    sums: list[int]
    squares: Squares

    def __call__(self) -> Value:
        if list(map(checksum, _pieces(self.value))) != self.sums:
            raise DataError(
                f"{self.name} has been changed since the fit, through an array that shares the "
                "frame's memory. A large fit keeps no copy of it. Fit the model again, or give it "
                "a copy of the data to begin with."
            )
        return self.value


def _pieces(value: Value) -> Iterator[Any]:
    array = array_of(value)
    length = max(_PIECE * len(array) // array.size, 1)
    return (array[start : start + length] for start in range(0, len(array), length))


def borrow(recipe: Recipe, data: Data) -> dict[str, Borrowed]:
    """The columns that the recipe names, if they are worth borrowing and it is safe."""
    if (rows := data.rows or 0) < BLOCK_ROWS or not data.is_steady:
        return {}
    # An array or a function in the context could put the caller's own memory in a variable.
    if not all(isinstance(v, Real | str | list | tuple | Name) for v in recipe.context.values()):
        return {}
    names = data.columns_in(recipe.expressions)
    if rows * len(names) < _LEAST_CELLS:
        return {}
    # Reading holds the GIL, so beside the checksums it would keep them waiting.
    values = dict(zip(names, in_parallel(data.read, names), strict=True))
    columns = {name: Borrowed(name, value, [], 0.0) for name, value in values.items()}
    pieces = [(columns[name], piece) for name in names for piece in _pieces(values[name])]
    found = in_parallel(lambda pair: (pair[0], checksum(pair[1]), squares_of(pair[1])), pieces)
    for column, total, squares in found:
        column.sums.append(total)
        column.squares += squares
    return columns


def most_passes(encoder: Encoder, columns: Mapping[str, Borrowed]) -> int:
    """The number of passes beyond which a copy is quicker."""
    is_consecutive = all(array_of(column.value).flags.f_contiguous for column in columns.values())
    is_quick = is_consecutive and encoder.has_every_row and len(encoder.dense_terms) < _MANY_TERMS
    return _MOST_PASSES if is_quick else 1


class BorrowedSource(OnDemandSource):
    """Holds the factors' codes, and encodes the other columns afresh in each pass.

    Work that goes on for many passes gets a copy after all.
    """

    def __init__(self, encoder: Encoder, recipe: Recipe, columns: Mapping[str, Borrowed]) -> None:
        super().__init__(encoder)
        self._recipe, self._columns = recipe, columns
        self._dense, self._coded = encoder.of_terms(encoder.dense_terms), encoder.coded_parts()
        self._passes, self._is_just_read = 0, False
        self._held: list[Block] | None = None

    @contextmanager
    def just_read(self) -> Iterator[None]:
        self._is_just_read = True
        try:
            yield
        finally:
            self._passes, self._is_just_read = 0, False

    def _verify(self) -> None:
        if not self._is_just_read:
            list(in_parallel(Borrowed.__call__, list(self._columns.values())))

    def _with_codes(self, place: int, block: Block) -> Block:
        block.x = Matrix(block.x.dense, self._coded[place])
        return block

    def _copied(self) -> list[Block]:
        self._verify()
        return [self._with_codes(*pair) for pair in enumerate(self._dense.blocks())]

    def _each(self, function: Callable[[Block], Result]) -> Iterator[Result]:
        self._passes += 1
        allowed = _MOST_PASSES if self._is_just_read else _MOST_VERIFIED_PASSES
        if self._held is None and self._passes > allowed:
            self._held = self._copied()
        if self._held is not None:
            return in_parallel(function, self._held)
        self._verify()

        def encoded(at: int) -> Result:
            return function(self._with_codes(at, self._dense.block(self._dense.runs[at])))

        return in_parallel(encoded, range(len(self._coded)))

    def reduce(self, function: Callable[[Block], Result], merge: Merge[Result] = add) -> Result:
        # Only the fit's own sums may see the frame's memory: a later function could keep a block.
        is_direct = self._is_just_read and self._passes < _MOST_PASSES
        if not is_direct or (strip := self._encoder.only_strip()) is None:
            return super().reduce(function, merge)
        self._passes += 1

        def in_place(at: int) -> Result:
            run = self._encoder.runs[at]
            block = Block(StripMatrix(strip[:, run], self._coded[at]), *self._encoder.vectors(run))
            block.start = run.start
            return function(block)

        return reduce(merge, in_parallel(in_place, range(len(self._coded))))

    @cached
    def totals(self) -> Totals:
        self._verify()
        return super().totals

    @cached
    def sample(self) -> MemorySource:
        self._verify()
        return super().sample

    @property
    def responses(self) -> Source:
        names = {name for node in self._recipe.beside_terms for name in names_in(node)}
        columns = {name: column for name, column in self._columns.items() if name in names}
        return BorrowedSource(self._encoder.of_terms([]), self._recipe, columns)

    def __reduce__(self) -> tuple[Any, ...]:
        return MemorySource, (self._held or self._copied(),)
