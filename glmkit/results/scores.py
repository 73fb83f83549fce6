"""Each row's share of the gradient, and the sandwiches that are made of those.

The bread is Z'Z + T D T', where D is diagonal over the lead factor's columns (see `Root`). The meat
is only ever taken between Z and T, so a factor with many levels needs no square matrix of its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from glmkit.arrays import NO_INDICES, Floats, Indices
from glmkit.errors import LimitError
from glmkit.immutable import immutable
from glmkit.linalg.basis import Basis
from glmkit.linalg.blocks import block_eigen
from glmkit.linalg.cluster_sums import ClusterSums, gram
from glmkit.linalg.gram import levels_of, ties_of
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import MAX_CROSS_PRODUCTS, CrossProducts, Matrix
from glmkit.linalg.root import Root
from glmkit.linalg.variance import Covariance
from glmkit.results.working_model import WorkingModel, WorkingRows
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block

# Past this variance inflation, cross-products lose too many digits: the rows are whitened first.
_MOST_INFLATION = 1e6
_MOST_DRIFT = 1e-5  # that convergence leaves, as a share of a row's deviance


class Meat(NamedTuple):
    """The meat M, as the bread sees it."""

    inner: Floats  # Z M Z'
    cross: Floats  # M Z' at the lead columns
    # Among the lead columns, M is within + rows' rows.
    within: Any  # a diagonal or, where a level has several lead columns, their sparse blocks
    rows: Floats


# A block's rows of some columns, and a factor for each row: their products are its scores.
ScoreRows = Callable[[Block], tuple[Matrix, Floats]]


@immutable
class Scores:
    """What a model supplies to have robust covariances.

    The plain case is `rows` that the root's whitener has already multiplied.
    """

    data: ModelData
    root: Root  # of the information
    rows: ScoreRows  # it must pickle
    deviance: float
    size: float  # the deviance's terms are about this large before they cancel
    working: WorkingModel | None = None  # present if the rows have leverages
    layout: Layout | None = None  # whose nested parts end the `rows`
    is_whitened: bool = True  # or else `rows` are the layout's stored columns
    last_cells: int = 0  # how many of the columns are in those parts
    lead: Indices = field(default_factory=NO_INDICES.view)  # the lead columns' places in them
    repeats: int | None = None  # the rows that weights add, if they count rows

    @staticmethod
    def of(model: WorkingModel) -> "Scores":
        rows, root = partial(_working_scores, model.rows), model.information
        stored = Scores(model.data, root, rows, model.deviance, model.size, model)
        return stored.in_layout(model.rows.layout)

    def in_layout(self, layout: Layout) -> "Scores":
        """For `rows` that are a layout's stored columns."""
        root, last = self.root, sum(layout.cells[-layout.nested :])
        coding = root.basis.recoded if root.basis and root.basis.recoded else layout
        lead = coding.picks[root.lead] - layout.width + last
        stored = replace(self, layout=layout, last_cells=last, lead=lead)
        if root.inflation <= _MOST_INFLATION:
            return replace(stored, is_whitened=False)
        rows = partial(_whitened, self.rows, layout.expand(root.whitener), layout.nested)
        return replace(stored, rows=rows)

    @property
    def nested(self) -> int:
        return self.layout.nested if self.layout else 1

    @property
    def count(self) -> int:
        """The rows, each as often as it counts."""
        return self.data.rows + (self.repeats or 0)

    def gathered(self) -> tuple[Matrix, Floats]:
        """The `rows` of all the blocks, which must be in memory."""
        matrices, factors = zip(*self.data.source.map(self.rows), strict=True)
        return Matrix.concatenate(matrices), np.concatenate(factors)

    def whitener(self, width: int) -> Floats:
        """Z, in terms of the columns of `rows`."""
        whitener = self.root.whitener
        if self.layout and not self.is_whitened:
            return self.layout.expand(whitener)
        return np.eye(len(whitener), width)

    def lead_among(self, width: int) -> Indices:
        """The lead columns' places among so many of the last columns of `rows`."""
        return width - self.last_cells + self.lead

    def at_lead(self, sums: Any) -> Any:
        """The sums for the root's lead columns, from those that end the last axis."""
        picked, change = sums[..., self.lead_among(sums.shape[-1])], self.root.lead_change
        return picked if change is None else picked @ change

    def drift(self, gradient: Floats) -> float:
        """g' H^-1 g for the sum g of all the scores: zero at the exact optimum."""
        whitened = self.whitener(len(gradient)) @ gradient
        lead = self.at_lead(gradient) * self.root.elimination.scales
        return float(whitened @ whitened + lead @ lead)

    def row_meat(self, power: int) -> tuple[Meat, Floats, int]:
        """With each square over (1 - leverage) ** power; the gradient; the rows of leverage 1."""
        working = (self.working.rows, self.working.dispersion) if power and self.working else None
        function = partial(
            _row_products, self.rows, self.nested, power, working, bool(self.repeats)
        )
        products, gradient, exact = self.data.source.reduce(function)
        square, cross, diagonal, ties = products
        first, last = np.split(self.whitener(len(square) + len(diagonal)), [len(square)], axis=1)
        cross = cross.reshape(len(diagonal), len(square))
        below = cross @ first.T + diagonal[:, None] * last.T
        within = diagonal[self.lead_among(len(diagonal))]
        if self.layout and len(ties):
            blocks = ties_of(self.layout, products)
            below += blocks @ last.T
            if self.root.lead_change is not None:
                within = self.at_lead(self.at_lead(blocks + sparse.diags_array(diagonal)).T)
        inner = first @ (square @ first.T + cross.T @ last.T) + last @ below
        meat = Meat(inner, self.at_lead(below.T).T, within, np.empty((0, len(self.lead))))
        return meat, gradient, exact

    def cluster_meat(self, sums: ClusterSums) -> Meat:
        _, dense, coded = sums
        whitener = self.whitener(dense.shape[1] + coded.shape[1])
        first, last = np.split(whitener, [dense.shape[1]], axis=1)
        lead = self.at_lead(coded)
        inner, cross = np.zeros((len(whitener),) * 2), np.zeros((len(self.lead), len(whitener)))
        step, last = max(2**21 // max(len(whitener), 1), 1024), np.ascontiguousarray(last.T)
        for rows in (slice(at, at + step) for at in range(0, len(dense), step)):
            whitened = dense[rows] @ first.T
            if len(last):
                whitened += coded[rows] @ last
                cross += lead[rows].T @ whitened
            inner += whitened.T @ whitened
        return Meat(inner, cross, *self._among_lead(lead))

    def _among_lead(self, lead: sparse.csr_array) -> tuple[Any, Floats]:
        """The sums' cross-products, for the clusters within one level and for the others."""
        if self.layout is None or self.root.lead_change is None:
            alone = lead[~(is_shared := np.diff(lead.indptr) > 1)]
            squares = np.bincount(alone.indices, alone.data**2, len(self.lead))
            return squares, _few_rows(lead[is_shared])
        levels = levels_of(self.layout)[self.lead]
        members = sparse.eye_array(levels.max() + 1, format="csr")[levels]
        alone = lead[~(is_shared := np.diff((abs(lead) @ members).indptr) > 1)]
        return alone.T @ alone, _few_rows(lead[is_shared])

    def floor(self, largest: float, weight: float, drift: float) -> Covariance:
        """What arithmetic alone can put into the covariance.

        The whitened meats have this `largest` entry, and their weights this total size.
        """
        return Covariance.of(self.root, self._rounding(largest, weight, drift))

    def _rounding(self, largest: float, weight: float, drift: float) -> float:
        """The floor, as a multiple of the bread."""
        rows = self.data.rows
        is_whitened = self.root.inflation > _MOST_INFLATION and not len(self.root.lead)
        inflation = 1 if is_whitened else min(self.root.inflation, _MOST_INFLATION)
        of_squares = 1e-14 * max(inflation, 100) * largest
        of_scores = (1e-22 * self.deviance + 1e-28 * self.size) / rows
        # Scores that cancel at the optimum add up to no more than the drift. The cap is for fits
        # whose scores need not sum to zero, such as Firth's or one on the boundary.
        drift = min(drift, _MOST_DRIFT * self.deviance / rows)
        return float(of_squares + of_scores + 4 * drift * weight)

    def covariance(self, meats: Sequence[tuple[float, Meat]], drift: float) -> Covariance:
        """Bread, meat, bread, for a weighted sum of meats."""
        root = self.root
        whitener, diagonal = root.whitener, np.zeros(root.size)
        inner = np.sum([weight * meat.inner for weight, meat in meats], axis=0)
        size = np.sqrt(np.abs(inner).max(initial=0)) or 1.0
        largest = sum(abs(weight) * np.abs(meat.inner).max(initial=0) for weight, meat in meats)
        diagonal[root.lead], basis = _within_levels(root, sum(w * meat.within for w, meat in meats))
        if root.lead_change is not None:  # whose blocks are whitened meats too
            largest = max(largest, np.abs(diagonal).max())
        sizes = largest, sum(abs(weight) for weight, _ in meats), drift
        floor = self.floor(*sizes)
        if not len(root.lead):
            values, vectors = np.linalg.eigh(inner)
            # What is zero but for rounding goes, so that a singular covariance is seen to be so.
            kept = np.abs(values) > 1e-14 * size**2
            factor = (vectors[:, kept] * np.sqrt(np.abs(values[kept]))).T @ whitener
            is_clear = (values > self._rounding(*sizes)).all()
            return Covariance(factor, diagonal, np.sign(values[kept]), None if is_clear else floor)
        # All but the lead block is Z'C + C'Z, which is a difference of two squares.
        cross, factors, signs = np.zeros(whitener.shape), [], []
        pivots = root.elimination.pivots
        for weight, meat in meats:
            cross[:, root.lead] += weight * meat.cross.T / pivots
            rows = np.zeros((len(meat.rows), root.size))
            rows[:, root.lead] = meat.rows * (np.sqrt(abs(weight)) / pivots)
            factors.append(root.to_model(rows))
            signs.append(np.full(len(rows), np.sign(weight)))
        other = inner @ whitener / 2 + root.to_model(cross)
        for sign in (1.0, -1.0):
            factors.append((size * whitener + sign * other / size) / np.sqrt(2))
            signs.append(np.full(len(whitener), sign))
        return Covariance(np.vstack(factors), diagonal, np.concatenate(signs), floor, basis)


def _within_levels(root: Root, meat: Any) -> tuple[Floats, Basis | None]:
    """The sandwich of the lead columns' own meat, as a diagonal in some basis."""
    if root.basis is None or root.lead_change is None:
        return meat / root.elimination.pivots**2, root.basis
    scales = sparse.diags_array(root.elimination.scales)
    values, axes = block_eigen(scales @ meat @ scales)
    places = sparse.eye_array(root.size, format="csr")[root.lead]
    return values, Basis.of(root.basis.matrix @ places.T @ scales @ axes @ places)


def _working_scores(rows: WorkingRows, block: Block) -> tuple[Matrix, Floats]:
    return rows.layout.view(block.x), rows.scores(block, rows.weights(block))


def _whitened(
    rows: ScoreRows, whitener: Floats, nested: int, block: Block
) -> tuple[Matrix, Floats]:
    x, factors = rows(block)
    return Matrix(x.times(whitener), x.coded[-nested:]), factors


def row_counts(block: Block) -> Floats:
    """The weights as the user gave them, without the trials of a response of counts."""
    weights = block.prior_weights()
    return weights if block.trials is None else weights / block.trials


def _row_products(
    rows: ScoreRows,
    nested: int,
    power: int,
    working: tuple[WorkingRows, float] | None,
    has_repeats: bool,
    block: Block,
) -> tuple[CrossProducts, Floats, int]:
    x, scores = rows(block)
    counts = row_counts(block) if has_repeats else 1.0
    squares, exact = scores**2 / counts, 0
    if working:
        weights = working[0].weights(block)
        rest = 1 - working[0].leverages(block, weights) / counts
        squares = np.where(rest > 0, squares / rest**power, working[1] * weights)
        exact = int(np.count_nonzero(rest == 0))
    return x.cross_products(squares, nested), x.transposed_times(scores), exact


def _few_rows(shared: sparse.csr_array) -> Floats:
    """As few rows as can have the cross-products of the sums of clusters that span levels."""
    count, width = shared.shape
    if min(count, width) * width > MAX_CROSS_PRODUCTS:
        raise LimitError(
            f"{count:,} clusters cut across a factor of {width:,} columns, which takes more than "
            f"the limit of {MAX_CROSS_PRODUCTS:,} cross-products. Merge rare levels of that factor."
        )
    if count <= width:
        return shared.toarray()
    square = gram(shared)
    sizes = np.sqrt(square.diagonal())
    sizes[sizes == 0] = 1
    triangle, order, rank, _ = lapack.dpstrf(square / sizes / sizes[:, None])
    return np.triu(triangle[:rank])[:, np.argsort(order)] * sizes
