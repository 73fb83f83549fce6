"""Each class's mean, and the scatter of the rows about those means."""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats, Indices, Mask
from glmkit.classify.classes import positions
from glmkit.engine.problem import LM_TOLERANCE
from glmkit.immutable import immutable
from glmkit.linalg.gram import Gram, whole_square
from glmkit.linalg.group_sums import FEW_CELLS, group_sums, runs
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import CrossProducts, Matrix
from glmkit.linalg.root import Root, factorise, stack_triangles
from glmkit.sources.source import Block, Source, add

# A sum of many equal numbers is off by less than this, relatively.
ROUNDING = 1e-11


def _block_totals(layout: Layout, count: int, block: Block) -> tuple[Floats, Floats, Floats]:
    classes = positions(block)
    sums = group_sums(layout.view(block.x), classes, block.weights, count)
    rows = np.bincount(classes, None, count)
    return rows, rows if block.weights is None else np.bincount(classes, block.weights, count), sums


class Classes(NamedTuple):
    """The size and the mean of each class."""

    rows: Floats
    weights: Floats
    means: Floats  # classes x stored columns

    @staticmethod
    def of(source: Source, layout: Layout, count: int) -> "Classes":
        rows, weights, sums = source.reduce(partial(_block_totals, layout, count))
        return Classes(rows, weights.astype(float), sums / weights[:, None])


def deviations(x: Matrix, means: Floats, classes: Indices) -> Floats:
    """The dense columns less the mean of each row's class."""
    own = np.ascontiguousarray(means[:, : len(x.dense)].T).take(classes, axis=1, mode="clip")
    return np.subtract(x.dense, own, out=own)


def _centred_products(
    layout: Layout, block: Block, rows: Indices | slice, means: Floats
) -> CrossProducts:
    """X'WX for some rows, whose dense columns are taken less `means`, a column or one per row."""
    x = layout.view(block.x)
    weights = None if block.weights is None else block.weights[rows]
    coded, dense = Matrix(x.dense[:0], x.coded).take(rows), len(x.dense)
    is_spelled = coded.width <= FEW_CELLS
    columns = np.empty((x.width if is_spelled else dense, coded.rows))
    if isinstance(rows, slice):
        np.subtract(x.dense[:, rows], means, out=columns[:dense])
    else:
        x.dense.take(rows, axis=1, out=columns[:dense], mode="clip")
        columns[:dense] -= means
    if not is_spelled:
        return Matrix(columns, coded.coded).cross_products(weights)
    for part in coded.coded:
        columns[dense : dense + part.cells] = part.scaled(
            part.codes == np.arange(part.cells)[:, None]
        )
        dense += part.cells
    return Matrix(columns).cross_products(weights)


def _pooled_products(layout: Layout, means: Floats, block: Block) -> tuple[CrossProducts]:
    classes, table = positions(block), np.ascontiguousarray(means[:, : layout.dense].T)
    products = (
        _centred_products(layout, block, run, table.take(classes[run], axis=1, mode="clip"))
        for run in runs(len(classes), layout.width)
    )
    return (reduce(add, products),)


def _class_products(layout: Layout, means: Floats, block: Block) -> tuple[CrossProducts, ...]:
    return tuple(
        _centred_products(layout, block, np.flatnonzero(block.y == at), mean[: layout.dense, None])
        for at, mean in enumerate(means)
    )


def _triangle(layout: Layout, stored: Floats, means: Floats, members: Mask, block: Block) -> Floats:
    block = block.take(np.flatnonzero(members[positions(block)]))
    x, classes = layout.view(block.x), positions(block)
    centred = Matrix(deviations(x, means, classes), x.coded)
    coded_means = stored[:, layout.dense :] @ means[:, layout.dense :].T
    triangle = np.zeros((len(stored), len(stored)))
    for rows in x.slices(len(stored)):
        columns = centred.take(rows).times(stored) - coded_means[:, classes[rows]]
        if block.weights is not None:
            columns *= np.sqrt(block.weights[rows])
        triangle = stack_triangles(triangle, columns.T)
    return triangle


@immutable
class Scatter:
    """The sums of squares and products about the class means, over the `members` classes."""

    source: Source
    layout: Layout
    columns: Indices
    classes: Classes
    members: Mask
    square: Floats  # zero for a column that varies by no more than rounding
    penalty: float = 0.0  # added to the diagonal

    @staticmethod
    def of(
        source: Source, layout: Layout, columns: Indices, classes: Classes, *, pooled: bool
    ) -> list["Scatter"]:
        """One for all the classes if `pooled`, else one for each."""
        count, scatters = len(classes.rows), []
        function = partial(_pooled_products if pooled else _class_products, layout, classes.means)
        groups = np.ones((1, count), dtype=bool) if pooled else np.eye(count, dtype=bool)
        for members, products in zip(groups, source.reduce(function), strict=True):
            rooted = classes.means[members] * np.sqrt(classes.weights[members])[:, None]
            sizes = np.square(layout.contract(rooted)[:, columns]).sum(axis=0)
            # Codes cannot be centred row by row, so their means come off here.
            rooted[:, : layout.dense] = 0
            coded = layout.contract(rooted)[:, columns]
            between = coded.T @ coded
            square = whole_square(layout, products, columns) - between
            varies = square.diagonal() > ROUNDING * (between.diagonal() + ROUNDING * sizes)
            square *= varies * varies[:, None]
            scatters.append(Scatter(source, layout, columns, classes, members, square))
        return scatters

    def root(self) -> Root:
        """Its vectors have the whole model's length."""
        gram = Gram(self.layout.size, self.columns, self.square)
        gram = gram.plus_diagonal(np.full(gram.size, self.penalty))
        return factorise(gram, lambda: self, self.layout.centre is not None)

    def triangle(self, combinations: Floats) -> Floats:
        stored = self.layout.expand(combinations)
        function = partial(_triangle, self.layout, stored, self.classes.means, self.members)
        triangle = self.source.reduce(function, stack_triangles)
        return stack_triangles(triangle, combinations.T * np.sqrt(self.penalty))

    def tolerances(self, norms: Floats) -> Floats:
        if self.penalty:
            return np.zeros(len(norms))
        weight = self.classes.weights[self.members].sum()
        return self.layout.tolerances(LM_TOLERANCE, norms, np.sqrt(weight))
