"""Predictors that are independent within each class: normal for numbers, a table for a factor."""

from functools import partial

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.classify.classes import Scorer, class_names, positions
from glmkit.classify.moments import ROUNDING, deviations
from glmkit.errors import DataError, FormulaError
from glmkit.formula.design import Design
from glmkit.formula.pieces import Columns
from glmkit.formula.variables import FactorVariable
from glmkit.immutable import immutable
from glmkit.linalg.group_sums import group_sums
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import Coded, Matrix
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block
from glmkit.sources.unseen import AveragedRows

_UNSEEN = 0.001  # e1071's probability for a level that a class never had


def is_factor(term: Columns) -> bool:
    return isinstance(term.pieces[0].variable, FactorVariable)


def numeric_columns(design: Design) -> Indices:
    """The model's columns that are not of a factor."""
    spans = (term.span for term in design.columns if not is_factor(term))
    return np.array([column for span in spans for column in span], dtype=np.intp)


@immutable
class _Levels:
    """Finds a factor's levels in a block, where they are codes or the columns of its contrasts."""

    place: int | Indices  # of the coded part, or of the dense columns
    patterns: Floats | None = None  # levels x those columns
    position: int = -1  # of a factor that has patterns, among the design's variables

    @staticmethod
    def of(term: Columns, layout: Layout) -> "_Levels":
        if term.cells:
            stored = layout.to_sparse()[:, [term.span.start]].indices[0]
            return _Levels(int(np.searchsorted(np.cumsum(layout.cells), stored - layout.dense + 1)))
        piece = term.pieces[0]
        patterns = piece.columns(np.arange(piece.stored)).T.astype(float)
        if len(np.unique(patterns.round(9), axis=0)) < len(patterns):
            raise FormulaError(f"naive_bayes takes a factor whole: drop C() from {term.label}.")
        centre = 0 if layout.centre is None else layout.centre[term.span]
        return _Levels(layout.picks[term.span], patterns - centre, piece.position)

    def __call__(self, x: Matrix) -> Coded:
        if self.patterns is None:
            return x.coded[int(self.place)]
        if isinstance(x, AveragedRows):
            return x.factor(self.position, len(self.patterns))
        halves = np.vecdot(self.patterns, self.patterns) / 2
        nearness = x.dense[self.place].T @ self.patterns.T - halves
        return Coded(nearness.argmax(axis=1), len(self.patterns))


@immutable
class _Reader:
    """Turns a block into its numeric columns and one coded part for each factor."""

    numbers: Indices
    factors: tuple[_Levels, ...]

    @staticmethod
    def of(design: Design, layout: Layout) -> "_Reader":
        for term in design.columns:
            if len(term.pieces) > 1:
                raise FormulaError(
                    f"naive_bayes takes each predictor alone, not the interaction {term.label}. "
                    "For a product of numbers write I(a * b)."
                )
        factors = (_Levels.of(term, layout) for term in design.columns if is_factor(term))
        return _Reader(layout.picks[numeric_columns(design)], tuple(factors))

    def __call__(self, block: Block) -> Matrix:
        return Matrix(self.numeric(block.x), tuple(read(block.x) for read in self.factors))

    def numeric(self, x: Matrix) -> Floats:
        """As (columns, rows). Those of `i()` may be stored as codes."""
        if (self.numbers < len(x.dense)).all():
            return x.dense[self.numbers]
        return x.to_sparse()[:, self.numbers].toarray().T


@immutable
class NaiveBayes:
    """What each class is like."""

    weights: Floats
    means: Floats  # classes x numeric columns, less the layout's centre
    deviations: Floats
    tables: tuple[Floats, ...]  # for each factor, classes x levels probabilities

    @property
    def prior(self) -> Floats:
        return self.weights / self.weights.sum()

    def user_means(self, design: Design, layout: Layout) -> Floats:
        return self.means + (0 if layout.centre is None else layout.centre[numeric_columns(design)])

    def scorer(self, design: Design, layout: Layout) -> Scorer:
        return partial(self._log_densities, _Reader.of(design, layout))

    def _log_densities(self, reader: _Reader, block: Block) -> Floats:
        x = reader(block)
        scores = np.empty((len(self.weights), x.rows))
        for position, (mean, deviation) in enumerate(zip(self.means, self.deviations, strict=True)):
            gaps = (x.dense - mean[:, None]) / deviation[:, None]
            scores[position] = -np.einsum("ji,ji->i", gaps, gaps) / 2
        constants = np.log(self.prior) - np.log(self.deviations * np.sqrt(2 * np.pi)).sum(axis=1)
        scores += constants[:, None]
        for table, part in zip(self.tables, x.coded, strict=True):
            scores += part.times(np.log(np.where(table > 0, table, _UNSEEN)))
        return scores


def _sums(reader: _Reader, count: int, block: Block) -> tuple[Floats, Floats]:
    classes = positions(block)
    sums = group_sums(reader(block), classes, block.weights, count)
    return np.bincount(classes, block.weights, count).astype(float), sums


def _squares(reader: _Reader, means: Floats, block: Block) -> Floats:
    classes = positions(block)
    squares = np.square(deviations(Matrix(reader.numeric(block.x)), means, classes))
    return group_sums(Matrix(squares), classes, block.weights, len(means))


def independent_predictors(data: ModelData, laplace: float) -> NaiveBayes:
    """Two passes, so that the deviations lose nothing to the size of the means."""
    reader, classes = _Reader.of(data.design, data.layout), class_names(data)
    weights, sums = data.source.reduce(partial(_sums, reader, len(classes)))
    widths = [term.pieces[0].stored for term in data.design.columns if is_factor(term)]
    totals, *counts = np.split(sums, np.cumsum([len(reader.numbers), *widths])[:-1], axis=1)
    if len(reader.numbers) and weights.min() <= 1:
        raise DataError(
            f"Class {classes[weights.argmin()]!r} has too few rows for a standard deviation: "
            f"they count as {weights.min():g}, and it takes more than 1."
        )
    means = totals / weights[:, None]
    squares = data.source.reduce(partial(_squares, reader, means))
    spread = np.sqrt(squares / (weights[:, None] - 1))
    if len(constant := np.argwhere(spread <= ROUNDING * np.abs(means))):
        name = data.design.names[numeric_columns(data.design)[constant[0, 1]]]
        raise DataError(
            f"{name} is constant within class {classes[constant[0, 0]]!r}, so it has no normal "
            f"density there. Leave it out, or write factor({name}) if it is a category."
        )
    tables = [(c + laplace) / (weights[:, None] + laplace * c.shape[1]) for c in counts]
    return NaiveBayes(weights, means, spread, tuple(tables))
