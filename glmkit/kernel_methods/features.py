"""Explicit features whose inner products are the kernel's, exactly or by Nystrom's method."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

from glmkit.arrays import Floats, Indices
from glmkit.errors import DataError, LimitError, check_whole
from glmkit.immutable import immutable
from glmkit.kernel_methods.space import MAX_ENTRIES, Expansion, Space
from glmkit.kernels import Linear, Points
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import Matrix
from glmkit.progress import progress
from glmkit.sources.source import Block, MemorySource, Source, block_slices
from glmkit.sources.threads import in_parallel

MAX_EXACT_ROWS = 10_000
MAX_RANK = 5_000
MAX_SEARCHED = 1_000  # the rank at which a penalty is chosen
ROUNDING = 1e-13  # a smaller share of k(x, x) is taken for rounding error


@dataclass(frozen=True)
class Sketch:
    """How many landmark rows to draw, and with which seed. No `rank` takes every row."""

    rank: int | None
    seed: int

    @staticmethod
    def checked(rank: int | None, seed: int, rows: int) -> "Sketch":
        seed = check_whole("seed", seed, least=0)
        if rank is None:
            if rows > MAX_EXACT_ROWS:
                raise LimitError(
                    f"An exact kernel fit takes at most {MAX_EXACT_ROWS:,} rows, and there are "
                    f"{rows:,}. Give rank=, such as rank=300, for a Nystrom approximation."
                )
            return Sketch(None, seed)
        rank = min(check_whole("rank", rank), rows)
        if rank > (most := min(MAX_RANK, MAX_ENTRIES // rows)):
            raise LimitError(f"For {rows:,} rows, rank= can be at most {most:,}, not {rank:,}.")
        return Sketch(rank, seed)

    def searched(self, rows: int) -> "Sketch":
        """This sketch, or a smaller one if the many fits that choose a penalty would be slow."""
        return self if (self.rank or rows) <= MAX_SEARCHED else Sketch(MAX_SEARCHED, self.seed)


def pivoted_root(gram: Floats) -> tuple[Floats, Indices]:
    """F with F F' = gram, and the rows that span the others. F is triangular on those rows.

    `gram` is overwritten.
    """
    lengths = np.sqrt(gram.diagonal())
    lengths[lengths == 0] = 1
    gram /= lengths
    gram /= lengths[:, None]
    factor, order, rank, _ = lapack.dpstrf(gram.T, ROUNDING, lower=True, overwrite_a=True)
    order -= 1
    root = np.empty((len(gram), rank))
    root[order] = np.tril(factor[:, :rank])
    root *= lengths[:, None]
    return root, order[:rank]


@immutable
class Features:
    """A row's features are K(row, landmarks) @ inverse(triangle)'."""

    space: Space
    landmarks: Points
    triangle: Floats
    of_rows: Callable[[slice], Floats]  # (some training rows, features)

    @staticmethod
    def of(space: Space, points: Points, sketch: Sketch) -> "Features":
        rows, columns = points.numbers.shape
        if space.kernel == Linear() and columns <= (sketch.rank or rows):
            axes = np.eye(columns)
            return Features(space, Points(axes), axes, points.numbers.__getitem__)
        if sketch.rank in (None, rows):
            root, pivots = pivoted_root(space.gram(points))
            return Features(space, points.take(pivots), root[pivots], root.__getitem__)
        drawn = points.take(np.random.default_rng(sketch.seed).permutation(rows)[: sketch.rank])
        root, pivots = pivoted_root(space.gram(drawn))
        landmarks, triangle = drawn.take(pivots), root[pivots]
        project = space.applied(landmarks, _solved(triangle, np.eye(len(pivots))))
        return Features(space, landmarks, triangle, lambda run: project(points.take(run)))

    @property
    def size(self) -> int:
        return len(self.triangle)

    def source(self, rows: Block, intercept: bool) -> tuple[MemorySource, Layout]:
        """The training rows with the features as their columns."""
        if not self.size:
            raise DataError(f"The kernel {self.space.kernel!r} is zero on all its landmark rows.")
        return source_of(self.of_rows, self.size, rows, intercept)

    def expansion(self, weights: Floats, intercepts: Floats) -> Expansion:
        """The functions `features @ weights + intercepts`."""
        return Expansion(self.space, self.landmarks, _solved(self.triangle, weights), intercepts)


def source_of(
    of_rows: Callable[[slice], Floats], size: int, rows: Block, intercept: bool
) -> tuple[MemorySource, Layout]:
    """The rows with `size` features, after any column of ones, as their columns."""

    def placed(run: slice) -> Block:
        block, columns = rows.take(run), np.empty((intercept + size, run.stop - run.start))
        columns[:intercept], columns[intercept:] = 1, of_rows(run).T
        block.x, block.start = Matrix(columns), run.start
        return block

    runs = block_slices(len(rows.y), intercept + size)
    blocks = list(progress(in_parallel(placed, runs), "Computing features", len(runs)))
    return MemorySource(blocks), plain_layout(blocks[0].x)


def _solved(triangle: Floats, weights: Floats) -> Floats:
    return solve_triangular(triangle, weights, trans="T", lower=True) if weights.size else weights


def plain_layout(sample: Matrix) -> Layout:
    """The layout of dense columns that are stored as they are."""
    return Layout.plain(len(sample.dense)).measured(sample, movable=())


def responses(source: Source) -> Block:
    """All the rows' responses, weights and offsets, with no columns."""
    bare = source.map(
        lambda b: Block(Matrix(np.empty((0, len(b.y)))), b.y, b.weights, b.offset, b.trials)
    )
    return Block.concatenate(bare)
