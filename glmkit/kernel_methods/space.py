"""A kernel with the standardisation of its inputs, and functions made of its values."""

from collections.abc import Callable

import numpy as np

from glmkit.arrays import Floats, Indices, Mask
from glmkit.errors import DataError, FormulaError, LimitError, listing
from glmkit.formula.design import Design
from glmkit.formula.variables import FactorVariable
from glmkit.immutable import immutable
from glmkit.kernels import Gaussian, Kernel, Linear, Points
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import Matrix
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block
from glmkit.sources.text import text_of, training_text
from glmkit.sources.threads import in_parallel
from glmkit.sources.unseen import mean_over_levels

MAX_ENTRIES = 500_000_000  # of the rows x columns, or the rows x rank, held at once
_PIECE = 2**20  # kernel values computed at a time


@immutable
class Space:
    """The kernel compares (model columns - centre) / spread."""

    kernel: Kernel
    centre: Floats
    spread: Floats
    width: float | None  # set if it was chosen from the data

    @staticmethod
    def learn(
        data: ModelData, kernel: Kernel, scale: bool, free_intercept: bool, per_column: bool = False
    ) -> tuple["Space", Points]:
        """The space and the training rows in it.

        A width that was left out makes 2 sigma^2 the columns' total variance, or with `per_column`
        their number. The two agree when all are standardised.
        """
        _check_columns(data, kernel)
        numbers = data.source.gather(lambda block: data.layout.spelled_out(block.x).T).T
        varies = numbers.max(axis=0) > numbers.min(axis=0)
        mean = np.where(varies, numbers.mean(axis=0), numbers[0])
        variance = ((numbers - mean) ** 2).sum(axis=0) / max(len(numbers) - 1, 1)
        scaled = _numeric_columns(data.design) & scale
        spread = np.where(scaled & varies, np.sqrt(variance), 1.0)
        # A free intercept absorbs the shift, which spares a linear kernel much cancellation.
        centre = np.where(scaled | (free_intercept and kernel == Linear()), mean, 0.0)
        width = None
        if Gaussian() in kernel.leaves():
            total = len(mean) if per_column and scale else (variance / spread**2).sum()
            width = float(np.sqrt(total / 2)) or 1.0
            kernel = kernel.with_width(width)
        text = training_text(data) if kernel.reads_text else None
        numbers -= centre
        numbers /= spread
        return Space(kernel, centre, spread, width), Points(numbers, text)

    def gram(self, points: Points) -> Floats:
        """The kernel's value for each pair of points."""
        compare, gram = self.kernel.against(points), np.empty((len(points), len(points)))

        def fill(run: slice) -> None:
            gram[run] = compare(points.take(run))

        list(in_parallel(fill, _pieces(points, points)))
        if not np.isfinite(gram.diagonal()).all():
            raise DataError(f"The kernel {self.kernel!r} overflows on these rows.")
        return gram

    def applied(self, fixed: Points, factors: Floats) -> Callable[[Points], Floats]:
        """From points to K(points, fixed) @ factors, holding only a few rows of K at a time."""
        compare = self.kernel.against(fixed)

        def apply(points: Points) -> Floats:
            values = np.empty((len(points), factors.shape[1]))
            for run in _pieces(points, fixed):
                np.matmul(compare(points.take(run)), factors, out=values[run])
            return values

        return apply


def _pieces(points: Points, fixed: Points) -> list[slice]:
    # Few fixed points must not make a piece long: its strings take memory too.
    step = _PIECE // max(len(fixed), 512)
    return [slice(start, start + step) for start in range(0, len(points), step)]


def _numeric_columns(design: Design) -> Mask:
    """All but the columns of a factor's main effect."""
    numeric = np.ones(design.size, dtype=bool)
    for term in design.columns:
        is_factor = len(term.pieces) == 1 and isinstance(term.pieces[0].variable, FactorVariable)
        numeric[term.span] = not is_factor
    return numeric


def _check_columns(data: ModelData, kernel: Kernel) -> None:
    design = data.design
    if kernel.reads_numbers and not design.size:
        raise FormulaError(f"The formula has no numeric or factor term for the kernel {kernel!r}.")
    if design.size and not kernel.reads_numbers:
        raise FormulaError(
            f"The kernel {kernel!r} reads only text, so it would ignore "
            f"{listing(term.label for term in design.columns)}. Add a kernel for numbers, as in "
            f"{kernel!r} + Gaussian()."
        )
    if data.rows * design.size > MAX_ENTRIES:
        raise LimitError(
            f"A kernel fit holds its {data.rows:,} rows x {design.size:,} columns in memory, and "
            f"the limit is {MAX_ENTRIES:,} numbers."
        )


@immutable
class Expansion:
    """Functions of a row: K(row, landmarks) @ coefficients + intercepts."""

    space: Space
    landmarks: Points
    coefficients: Floats  # landmarks x functions
    intercepts: Floats

    def __call__(self, layout: Layout, block: Block) -> Floats:
        """(functions, rows)."""
        space, apply = self.space, self.space.applied(self.landmarks, self.coefficients)
        texts = Points(np.empty((block.x.rows, 0)), text_of(block))

        def values(x: Matrix, rows: Indices | slice) -> Floats:
            numbers = (layout.spelled_out(x) - space.centre) / space.spread
            return (apply(Points(numbers, texts.take(rows).text)) + self.intercepts).T

        return mean_over_levels(values, block.x)

    def as_linear(self) -> tuple[Floats, Floats]:
        """A linear kernel's slopes (columns x functions) and intercepts, in the data's units."""
        slopes = self.landmarks.numbers.T @ self.coefficients / self.space.spread[:, None]
        return slopes, self.intercepts - self.space.centre @ slopes
