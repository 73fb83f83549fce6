"""From a formula's terms and its variables' values to the columns of R's model matrix."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices, Mask
from glmkit.errors import DataError, LimitError, OptionError, suggestion
from glmkit.formula.collation import level_label
from glmkit.formula.contrasts import contrast_matrix
from glmkit.formula.diagnosis import check_not_measurements
from glmkit.formula.terms import Terms
from glmkit.formula.values import Factor, Value
from glmkit.formula.variables import FactorVariable, NumericVariable, Variable
from glmkit.immutable import cached, immutable
from glmkit.linalg.layout import Layout, Shape
from glmkit.linalg.matrix import MAX_CROSS_PRODUCTS, Coded, Matrix

MAX_COLUMNS = 50_000
MAX_LEVELS_OF_AN_ID = 5_000  # when there are fewer than two rows to a level
INTERCEPT = "(Intercept)"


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

    def columns(self, values: Any) -> Floats:
        """The dense (columns, rows) for the variable's conformed values."""
        if isinstance(self.variable, NumericVariable):
            return values
        if self.contrasts is None:
            return values == _level_codes(self.contrasted, len(self.variable.levels), values.dtype)
        table = self.contrasts.toarray() if sparse.issparse(self.contrasts) else self.contrasts
        return table.T.take(values, axis=1)


@immutable
class Columns:
    """One term's columns. Within a term the first variable varies fastest, as in R."""

    label: str
    pieces: tuple[Piece, ...]
    span: range
    cells: int  # the combinations of its factors' levels if it is stored as codes, else 0

    @property
    def copies(self) -> int:
        """How many coded parts it takes: one for each product of its numeric columns."""
        return prod(piece.stored for piece in self.pieces) // self.cells

    @property
    def shape(self) -> Shape:
        factors = [piece for piece in self.pieces if isinstance(piece.variable, FactorVariable)]
        return Shape({p.position: p.stored for p in factors}, len(factors) < len(self.pieces))


@immutable
class Design:
    """Encodes any rows as the training rows were encoded."""

    terms: Terms
    variables: dict[int, Variable]  # by position in `terms.variables`; only those in some term
    columns: tuple[Columns, ...]  # one for each term
    spread: Floats

    @staticmethod
    def learn(
        terms: Terms, values: Mapping[int, Value], contrasts: Mapping[str, Any] | None, rows: int
    ) -> "Design":
        """From some values of each variable in a term, whose factors have only used levels."""
        if contrasts:
            _check_named_factors(contrasts, terms, values)
        contrasts = contrasts or {}
        variables: dict[int, Variable] = {}
        for at, value in values.items():
            label = terms.labels[at]
            if isinstance(value, Factor):
                variables[at] = _factor_variable(label, value, contrasts.get(label), rows)
            else:
                variables[at] = NumericVariable.of(label, value)
        design = Design.of(terms, variables, rows)
        for term in design.columns:
            # A lone column beside an intercept is centred instead.
            if len(term.pieces) > 1 or not terms.intercept:
                design.spread[term.span] = min(_spread(values[p.position]) for p in term.pieces)
        return design

    @staticmethod
    def of(terms: Terms, variables: dict[int, Variable], rows: int) -> "Design":
        """Lay out the columns, with the storage that suits this many rows."""
        columns, start, is_coded = [], int(terms.intercept), False
        stands_for_intercept = not terms.intercept
        for term in terms.terms:
            pieces, cells, width = [], 1, 1
            for place, at in enumerate(term.variables):
                variable = variables[at]
                if isinstance(variable, FactorVariable):
                    contrasted = term.contrasted[place] and not stands_for_intercept
                    stands_for_intercept, cells = False, cells * len(variable.levels)
                    width *= len(variable.suffixes if contrasted else variable.levels)
                else:
                    contrasted, width = False, width * len(variable.suffixes)
                pieces.append(Piece(at, variable, contrasted))
            # Codes cost more calls and less arithmetic, so few rows or few cells go dense.
            coded = cells > (4 if rows > 4000 else 40)
            span = range(start, start + width)
            columns.append(Columns(term.label, tuple(pieces), span, cells if coded else 0))
            start, is_coded = start + width, is_coded or coded
        if start >= 1000 or is_coded:
            _check_size(columns, start)
        return Design(terms, variables, tuple(columns), np.ones(start))

    @property
    def size(self) -> int:
        return len(self.spread)

    @cached
    def names(self) -> list[str]:
        """R's name for each column."""
        names = [INTERCEPT] if self.terms.intercept else []
        for term in self.columns:
            stems, joint = [""], ""
            for piece in term.pieces:
                label, joint = joint + piece.variable.label, ":"
                stems = [stem + label + suffix for suffix in piece.suffixes for stem in stems]
            names += stems
        return names

    @cached
    def _storage(self) -> tuple[int, list[Columns], list[Columns]]:
        """The count of dense columns, the dense terms, and the coded terms by width."""
        count, dense, coded = int(self.terms.intercept), [], []
        for term in self.columns:
            if term.cells:
                coded.append(term)
            else:
                dense.append(term)
                count += len(term.span)
        # The last is eliminated first, so on a tie it is g and not x:g, as in R's order.
        coded.sort(key=lambda term: (term.cells, -len(term.pieces)))
        return count, dense, coded

    @property
    def floats_per_row(self) -> int:
        """The room that `encode` needs."""
        return self._storage[0]

    def layout(self) -> Layout:
        """The map from stored to model columns, before any centring."""
        count, dense, coded = self._storage
        picks = np.arange(self.size)
        if not coded:
            return Layout(count, (), picks, None, self.spread, self.spread)
        ordinary = [0] * self.terms.intercept + [column for term in dense for column in term.span]
        picks[ordinary] = np.arange(count)
        start, entries = count, []
        for term in coded:
            places, columns, values = _entries(term)
            places, columns = start + places, term.span.start + columns
            if _are_picks(places, columns, values, len(term.span)):
                picks[columns] = places
            else:
                picks[term.span] = -1
                entries.append((values, (places, columns)))
            start += term.cells * term.copies
        cells = tuple(term.cells for term in coded for _ in range(term.copies))
        shapes = tuple(term.shape for term in coded for _ in range(term.copies))
        layout = Layout(count, cells, picks, None, self.spread, self.spread, shapes=shapes)
        if entries:
            mix = layout.to_sparse()
            mix = sum((sparse.csc_array(each, mix.shape) for each in entries), mix)
            layout = replace(layout, mix=mix)
        return layout

    def conform(self, values: Mapping[int, Value], used: Mask | None) -> dict[int, Any]:
        """Each variable as an array whose last axis is the rows, ready for `encode`."""
        return {at: variable.conform(values[at], used) for at, variable in self.variables.items()}

    def encode(self, arrays: Mapping[int, Any], rows: Indices | slice, space: Floats) -> Matrix:
        """Some complete rows, written into `space`, which is (floats_per_row, rows)."""
        _, dense, coded = self._storage
        values = {at: array[..., rows] for at, array in arrays.items()}
        start = int(self.terms.intercept)
        space[:start] = 1
        for term in dense:
            product = None
            for piece in term.pieces:
                columns = piece.columns(values[piece.position])
                product = columns if product is None else _products(product, columns)
            space[start : (start := start + len(term.span))] = product
        parts = []
        for term in coded:
            codes, numbers, stride = np.zeros(space.shape[1], dtype=np.int32), [], 1
            for piece in term.pieces:
                if isinstance(piece.variable, NumericVariable):
                    numbers.append(values[piece.position])
                else:
                    codes += values[piece.position] * np.int32(stride)
                    stride *= piece.stored
            products = np.array(reduce(_products, numbers), order="C") if numbers else [None]
            parts += [Coded(codes, term.cells, product) for product in products]
        return Matrix(space, tuple(parts))


@lru_cache(maxsize=64)
def _level_codes(first: int, count: int, dtype: np.dtype[Any]) -> Indices:
    """As a column, in the type of the rows' codes so that comparing them needs no cast."""
    return np.arange(first, count, dtype=dtype)[:, None]


def _products(first: Floats, second: Floats) -> Floats:
    return (second[:, None] * first[None]).reshape(len(first) * len(second), first.shape[1])


def _entries(term: Columns) -> tuple[Indices, Indices, Floats]:
    """A coded term's stored x model matrix, as the row, column and value of each entry."""
    if all(piece.contrasts is None for piece in term.pieces):
        count = len(term.span)
        return _stored_places(term, picked_only=True), np.arange(count), np.ones(count)
    maps = [piece.sparse_map() for piece in reversed(term.pieces)]
    block = sparse.coo_array(reduce(lambda a, b: sparse.kron(a, b, format="coo"), maps))
    return _stored_places(term, picked_only=False)[block.row], block.col, block.data


def _are_picks(places: Indices, columns: Indices, values: Floats, count: int) -> bool:
    """Whether each model column is a stored column of its own, as under any treatment coding."""
    if len(values) != count or (values != 1).any():
        return False
    return bool(
        np.bincount(places).max(initial=0) <= 1 and np.bincount(columns).max(initial=0) <= 1
    )


def _stored_places(term: Columns, picked_only: bool) -> Indices:
    """Where each combination of the pieces' stored columns is kept, in R's order of columns."""
    places, strides = np.zeros(1, dtype=np.intp), {True: 1, False: term.cells}
    for piece in term.pieces:
        is_factor = isinstance(piece.variable, FactorVariable)
        steps = np.arange(picked_only and piece.contrasted, piece.stored) * strides[is_factor]
        places = (steps[:, None] + places).ravel()
        strides[is_factor] *= piece.stored
    return places


def _check_named_factors(names: Iterable[str], terms: Terms, values: Mapping[int, Value]) -> None:
    factors = [terms.labels[at] for at, value in values.items() if isinstance(value, Factor)]
    for name in names:
        if name not in factors:
            raise OptionError(
                f"contrasts names {name!r}, which is not a factor in the formula."
                + suggestion(str(name), factors)
            )


def _factor_variable(label: str, value: Factor, contrast: Any, rows: int) -> FactorVariable:
    count = len(value.levels)
    if value.from_text:
        check_not_measurements(value, label)
    if count < 2:
        only = level_label(value.levels[0])
        raise DataError(f"{label} has one level, {only!r}, in the rows used; a factor needs two.")
    if count > MAX_COLUMNS or count > max(MAX_LEVELS_OF_AN_ID, rows / 2):
        raise too_many_levels(label, count, rows)
    matrix, suffixes = contrast_matrix(
        value.contrast if contrast is None else contrast, value, label
    )
    return FactorVariable(label, value.levels, matrix, suffixes)


def too_many_levels(label: str, count: int, rows: int) -> LimitError:
    return LimitError(
        f"{label} has {count:,} levels in {rows:,} rows: is it an ID? The limit is "
        f"{MAX_COLUMNS:,} levels, or {MAX_LEVELS_OF_AN_ID:,} with under two rows to a level. "
        f"Leave it out, as in y ~ . - {label}."
    )


def _check_size(columns: Sequence[Columns], size: int) -> None:
    stored = [term.cells * term.copies if term.cells else len(term.span) for term in columns]
    # The widest term is eliminated through its sparse block, and so are those nested in it.
    widest = max(columns, key=lambda term: term.cells).shape.levels.keys()
    nested = [
        n
        for t, n in zip(columns, stored, strict=True)
        if t.cells and t.shape.levels.keys() <= widest
    ]
    entries = sum(stored) * (sum(stored) - sum(nested))
    if size > MAX_COLUMNS or entries > MAX_CROSS_PRODUCTS:
        term = columns[stored.index(max(stored))]
        raise LimitError(
            f"The model is too large: {size:,} columns, {len(term.span):,} of them from "
            f"{term.label}. The limits are {MAX_COLUMNS:,} columns and "
            f"{MAX_CROSS_PRODUCTS:,} cross-products."
        )


def _spread(value: Value) -> float:
    """The share of a variable's size that is variation: tiny for timestamps, else about 1."""
    if isinstance(value, Factor):
        return 1.0
    sample = value.data[:: len(value.data) // 1000 + 1]
    low, high = np.fmin.reduce(sample, axis=0), np.fmax.reduce(sample, axis=0)
    share = np.min((high - low) / np.maximum(high, -low))
    return float(share) if 1e-14 < share < 1 else 1.0
