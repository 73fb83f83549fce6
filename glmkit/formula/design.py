"""From a formula's terms and its variables' values to the columns of R's model matrix."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices, Mask
from glmkit.errors import DataError, LimitError, OptionError, suggestion
from glmkit.formula.collation import level_label
from glmkit.formula.contrasts import contrast_matrix
from glmkit.formula.deparse import deparse
from glmkit.formula.diagnosis import check_not_measurements
from glmkit.formula.pieces import Columns, Piece, products
from glmkit.formula.syntax import is_indicators
from glmkit.formula.terms import Term, TermKey, Terms, prefixed
from glmkit.formula.values import Factor, Value
from glmkit.formula.variables import FactorVariable, IndicatorVariable, NumericVariable, Variable
from glmkit.immutable import cached, immutable
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import MAX_CROSS_PRODUCTS, Coded, Matrix

MAX_COLUMNS = 50_000
MAX_WIDE_COLUMNS = 500_000  # for a model that selects among them
MAX_LEVELS_OF_AN_ID = 5_000  # when there are fewer than two rows to a level
_SURELY_SMALL = 1000  # dense columns, which need no check of their size
INTERCEPT = "(Intercept)"


class Section(NamedTuple):
    """The columns of one part of a formula, which start with its intercept if it has one."""

    name: str
    span: range
    intercept: bool


@immutable
class Design:
    """Encodes any rows as the training rows were encoded.

    The parts of a split formula lie side by side, each coded as if it were alone.
    """

    terms: Terms
    variables: dict[int, Variable]  # by position in `terms.variables`; only those in some term
    columns: tuple[Columns, ...]  # one for each term
    spread: Floats
    sections: tuple[Section, ...]  # one for each part

    def __post_init__(self) -> None:
        self.size = len(self.spread)
        self.intercepts = [part.span.start for part in self.sections if part.intercept]
        self.floats_per_row = len(self.intercepts)  # the room that `encode` needs
        self._leading = int(0 in self.intercepts)
        # A later part's intercept is stored as a term that has no variables.
        later = self.intercepts[self._leading :]
        self._dense = [Columns(INTERCEPT, (), range(at, at + 1), 0) for at in later]
        self._coded: list[Columns] = []
        for term in self.columns:
            (self._coded if term.cells else self._dense).append(term)
            self.floats_per_row += 0 if term.cells else len(term.span)
        if later:
            self._dense.sort(key=lambda term: term.span.start)
        # The last is eliminated first, so on a tie it is g and not x:g, as in R's order.
        self._coded.sort(key=lambda term: (term.cells, -len(term.pieces)))

    @staticmethod
    def learn(
        terms: Terms,
        values: Mapping[int, Value],
        contrasts: Mapping[str, Any] | None,
        rows: int,
        every_level: bool | frozenset[str] = False,  # for all factors, or for these
        wide: bool = False,
    ) -> "Design":
        """From some values of each variable in a term, whose factors have only used levels."""
        if contrasts:
            _check_named_factors(contrasts, terms, values)
        contrasts = contrasts or {}
        variables: dict[int, Variable] = {}
        contrasted = {at for term in terms.terms if not term.smoother for at in term.variables}
        for at, value in values.items():
            label = terms.labels[at]
            if isinstance(value, Factor):
                is_whole = every_level if isinstance(every_level, bool) else label in every_level
                is_whole |= at not in contrasted
                variables[at] = _factor_variable(
                    label, value, contrasts.get(label), rows, is_whole, wide
                )
            elif value.is_packed:
                variables[at] = IndicatorVariable(label, value.kind, value.names or ())
            else:
                variables[at] = NumericVariable.of(label, value)
        design = Design.of(terms, variables, rows, wide)
        # A lone column beside an intercept is centred instead.
        uncentred = [
            columns
            for columns, term in zip(design.columns, terms.terms, strict=True)
            if (len(term.variables) > 1 or not terms.parts[term.part].intercept)
            and not term.smoother
        ]
        if not uncentred:
            return design
        spread = np.ones(design.size)
        for term in uncentred:
            spread[term.span] = min(_spread(values[piece.position]) for piece in term.pieces)
        return replace(design, spread=spread)

    @staticmethod
    def of(terms: Terms, variables: dict[int, Variable], rows: int, wide: bool = False) -> "Design":
        """Lay out the columns, with the storage that suits this many rows."""
        columns, sections, size = [], [], 0
        for name, part in terms.parts.items():
            own = [term for term in terms.terms if term.part == name]
            laid_out, span = _laid_out(own, part, variables, rows, size)
            columns += laid_out
            sections.append(Section(name, span, part.intercept))
            size = span.stop
        if size > _SURELY_SMALL or any(term.cells for term in columns):
            _check_size(columns, size, wide)
        # A smooth's variable is now one that knows its basis.
        firsts = (term.pieces[0] for term in columns if term.smoother)
        variables = variables | {piece.position: piece.variable for piece in firsts}
        return Design(terms, variables, tuple(columns), np.ones(size), tuple(sections))

    @property
    def on_demand(self) -> bool:
        """Whether its columns are so many more than its variables that blocks are not kept."""
        return any(term.smoother and term.smoother.basis for term in self.columns)

    @cached
    def names(self) -> list[str]:
        """R's name for each column."""
        names = [INTERCEPT] * self.size
        for term in self.columns:
            if term.smoother:
                own = term.smoother.names(term.pieces, len(term.span))
                names[term.span.start : term.span.stop] = own
                continue
            stems, joint = [""], ""
            for piece in term.pieces:
                label, joint = joint + self.stem(piece), ":"
                stems = [stem + label + suffix for suffix in piece.suffixes for stem in stems]
            names[term.span.start : term.span.stop] = stems
        if not self.terms.split:
            return names
        return [prefixed(part.name, names[at]) for part in self.sections for at in part.span]

    def stem(self, piece: Piece) -> str:
        """How the names of a variable's columns begin. Those of `i()` are fixest's."""
        node, variable = self.terms.variables[piece.position], piece.variable
        if isinstance(variable, FactorVariable) and is_indicators(node):
            return f"{deparse(node.args[0])}::"
        return "" if isinstance(variable, IndicatorVariable) else variable.label

    def columns_of(self, terms: Iterable[TermKey]) -> Indices:
        """The columns of these terms and of any intercept."""
        wanted, kept = set(terms), np.ones(self.size, dtype=bool)
        for key, term in zip(self.terms.by_key, self.columns, strict=True):
            kept[term.span.start : term.span.stop] = key in wanted
        return np.flatnonzero(kept)

    def layout(self) -> Layout:
        """The map from stored to model columns, before any centring."""
        count, dense, coded = self.floats_per_row, self._dense, self._coded
        picks = np.arange(self.size)
        if not coded:
            return Layout(count, (), picks, None, self.spread, self.spread)
        ordinary = [0] * self._leading + [column for term in dense for column in term.span]
        picks[ordinary] = np.arange(count)
        start, mixtures = count, []
        for term in coded:
            entries = term.entries()
            places, columns = start + entries.places, term.span.start + entries.columns
            if entries.are_picks(len(term.span)):
                picks[columns] = places
            else:
                picks[term.span] = -1
                mixtures.append((entries.values, (places, columns)))
            start += term.cells * term.copies
        cells = tuple(term.cells for term in coded for _ in range(term.copies))
        shapes = tuple(term.shape for term in coded for _ in range(term.copies))
        layout = Layout(count, cells, picks, None, self.spread, self.spread, shapes=shapes)
        if mixtures:
            mix = layout.to_sparse()
            mix = sum((sparse.csc_array(each, mix.shape) for each in mixtures), mix)
            layout = replace(layout, mix=mix)
        return layout

    def conform(self, values: Mapping[int, Value], used: Mask | None) -> dict[int, Any]:
        """Each variable as an array whose last axis is the rows, ready for `encode`."""
        arrays: dict[int, Any] = {}
        for at, variable in self.variables.items():
            arrays[at] = variable.conform(values[at], used)
            if isinstance(variable, NumericVariable) and variable.is_costly:
                arrays[at] = variable.columns(arrays[at])
        return arrays

    def encode(
        self, arrays: Mapping[int, Any], rows: Indices | slice | None, space: Floats
    ) -> Matrix:
        """Some complete rows, or all, written into `space`, which is (floats_per_row, rows)."""
        values = arrays if rows is None else {at: array[..., rows] for at, array in arrays.items()}
        strips: list[Any] = []
        for term in self._dense:
            product = None
            for piece in term.pieces:
                columns = piece.columns(values[piece.position])
                product = columns if product is None else products(product, columns)
            strips.append(np.ones((1, space.shape[1])) if product is None else product)
        space[: self._leading] = 1
        if strips:
            np.concatenate(strips, out=space[self._leading :])
        parts = []
        for term in self._coded:
            codes, numbers, stride = np.zeros(space.shape[1], dtype=np.int32), [], 1
            for piece in term.pieces:
                array = values[piece.position]
                if isinstance(piece.variable, IndicatorVariable):
                    numbers.append(array[:1])
                    array = piece.variable.places(array)
                if piece.has_codes:
                    codes += array * np.int32(stride)
                    stride *= piece.stored
                else:
                    numbers.append(piece.columns(array))
            copies = np.array(reduce(products, numbers), order="C") if numbers else [None]
            parts += [Coded(codes, term.cells, copy) for copy in copies]
        return Matrix(space, tuple(parts))


def _laid_out(
    terms: Iterable[Term], part: Terms, variables: Mapping[int, Variable], rows: int, first: int
) -> tuple[list[Columns], range]:
    """One part's terms, and all its columns, from the `first` on."""
    columns, start, stands_for_intercept = [], first + part.intercept, not part.has_constant
    for term in terms:
        pieces, cells = [], 1
        for at, contrasted in zip(term.variables, term.contrasted, strict=True):
            variable = variables[at]
            if isinstance(variable, FactorVariable):
                contrasted = contrasted and not (stands_for_intercept or variable.every_level)
                stands_for_intercept, cells = False, cells * len(variable.levels)
            else:
                contrasted = False
                cells *= len(variable.suffixes) if isinstance(variable, IndicatorVariable) else 1
            pieces.append(Piece(at, variable, contrasted))
        if term.smoother:
            pieces = term.smoother.settled(pieces)
        width = prod(len(p.variable.suffixes) if p.contrasted else p.stored for p in pieces)
        # Codes cost more calls and less arithmetic, so few rows or few cells go dense.
        coded = cells > (4 if rows > 4000 else 40)
        span = range(start, start + width)
        columns.append(
            Columns(term.label, tuple(pieces), span, cells if coded else 0, term.smoother)
        )
        start += width
    return columns, range(first, start)


def _check_named_factors(names: Iterable[str], terms: Terms, values: Mapping[int, Value]) -> None:
    factors = [terms.labels[at] for at, value in values.items() if isinstance(value, Factor)]
    for name in names:
        if name not in factors:
            raise OptionError(
                f"contrasts names {name!r}, which is not a factor in the formula."
                + suggestion(str(name), factors)
            )


def _factor_variable(
    label: str, value: Factor, contrast: Any, rows: int, every_level: bool, wide: bool
) -> FactorVariable:
    count = len(value.levels)
    if value.from_text:
        check_not_measurements(value, label)
    if count < 2:
        only = level_label(value.levels[0])
        raise DataError(f"{label} has one level, {only!r}, in the rows used; a factor needs two.")
    if not wide and count > min(MAX_COLUMNS, max(MAX_LEVELS_OF_AN_ID, rows / 2)):
        raise too_many_levels(label, count, rows)
    contrast = value.contrast if contrast is None else contrast
    if every_level and contrast is None:
        return FactorVariable(label, value.levels, None, (), every_level=True)
    return FactorVariable(label, value.levels, *contrast_matrix(contrast, value, label))


def too_many_levels(label: str, count: int, rows: int) -> LimitError:
    return LimitError(
        f"{label} has {count:,} levels in {rows:,} rows: is it an ID? The limit is "
        f"{MAX_COLUMNS:,} levels, or {MAX_LEVELS_OF_AN_ID:,} with under two rows to a level. "
        f"Absorb it, as in feols('y ~ x | {label}') or feglm(), or leave it out, as in "
        f"y ~ . - {label}."
    )


def _check_size(columns: Sequence[Columns], size: int, wide: bool) -> None:
    stored = [term.cells * term.copies if term.cells else len(term.span) for term in columns]
    # At best, the widest term and those nested in it need only their sparse block. If they do not
    # qualify, `check_cross_products` refuses the model later.
    widest = max(columns, key=lambda term: term.cells).shape.levels.keys()
    pairs = zip(columns, stored, strict=True)
    nested = [n for t, n in pairs if t.cells and t.shape.levels.keys() <= widest]
    entries = sum(stored) * (sum(stored) - sum(nested))
    # A wide model forms only the cross-products that it needs, and those are checked then.
    most = MAX_WIDE_COLUMNS if wide else MAX_COLUMNS
    if size > most or (entries > MAX_CROSS_PRODUCTS and not wide):
        term = columns[stored.index(max(stored))]
        source = f"{len(term.span):,} of them from {term.label}"
        advice = "feols() and feglm() absorb factors of any size, as in y ~ x | a + b."
        if len(term.span) == 1:
            source, advice = "each from a term of its own", "lasso() takes many more."
        raise LimitError(
            f"The model is too large: {size:,} columns, {source}. The limits are {most:,} columns "
            f"and {MAX_CROSS_PRODUCTS:,} cross-products. {advice}"
        )


def _spread(value: Value) -> float:
    """The share of a variable's size that is variation: tiny for timestamps, else about 1."""
    if isinstance(value, Factor):
        return 1.0
    sample = value.data[:: len(value.data) // 1000 + 1]
    low, high = np.fmin.reduce(sample, axis=0), np.fmax.reduce(sample, axis=0)
    share = np.min((high - low) / np.maximum(high, -low))
    return float(share) if 1e-14 < share < 1 else 1.0
