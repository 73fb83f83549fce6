"""The rows of X and of Z, and their weighted cross-products.

A vector of random effects holds each term's in turn, as (columns, levels).
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import accumulate, combinations_with_replacement, pairwise
from operator import iadd

import numpy as np
import pandas as pd

from glmkit.arrays import Floats, Indices
from glmkit.engine.estimate import Estimate
from glmkit.immutable import cached, immutable
from glmkit.linalg.aliasing import moves
from glmkit.linalg.group_sums import group_sums
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import Matrix, check_cross_products
from glmkit.linalg.variance import Covariance
from glmkit.models.mixed.design import Effects
from glmkit.sources.source import Block
from glmkit.sources.used_rows import UsedRows

# Past this variance inflation, cross-products lose too many digits: the rows are whitened first.
_MOST_INFLATION = 1e3


@immutable
class Shape:
    """How many columns and levels each term has."""

    widths: list[int]
    counts: list[int]

    def __post_init__(self) -> None:
        sizes = (width * count for width, count in zip(self.widths, self.counts, strict=True))
        self.spans = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
        self.size = self.spans[-1].stop
        self.pairs = list(combinations_with_replacement(range(len(self.widths)), 2))

    @staticmethod
    def of(terms: Sequence[Effects]) -> "Shape":
        return Shape([term.width for term in terms], [term.grouping.count for term in terms])

    def by_term(self, vectors: Floats) -> Iterator[Floats]:
        """Views with a row for each column of a term. Any further axis joins that of the levels."""
        return (vectors[at].reshape(d, -1) for at, d in zip(self.spans, self.widths, strict=True))

    def mixed(self, matrices: Sequence[Floats], vectors: Floats) -> Floats:
        """Each level's effects times its term's matrix."""
        parts = [(a @ v).ravel() for a, v in zip(matrices, self.by_term(vectors), strict=True)]
        return np.concatenate(parts).reshape(vectors.shape)


@immutable
class FixedBasis:
    """Departures from the fit with no random effects, along columns that are orthonormal there.

    Aliased columns and separating directions are thus already settled.
    """

    layout: Layout
    origin: Floats  # the engine's coefficients
    directions: Floats  # (rank, the engine's coefficients)
    whitens_rows: bool
    recession: Floats | None  # directions that move the separated rows, and no others

    @staticmethod
    def of(fitted: Estimate) -> "FixedBasis":
        every, inflation = np.ones(len(fitted.coef), dtype=bool), fitted.root.inflation
        directions = Covariance.of(fitted.root).written_out(every).factor
        layout, space = fitted.problem.layout, fitted.recession
        recession = space.generic_directions(layout.magnitudes) if space else None
        return FixedBasis(layout, fitted.coef, directions, inflation > _MOST_INFLATION, recession)

    def rows(self, block: Block) -> "FixedRows":
        x, stored = self.layout.view(block.x), self.layout.expand(self.directions)
        eta = block.linear_predictor(self.layout, self.layout.expand(self.origin))
        if self.recession is not None:
            # They are at infinity, from which no random effect may bring them back.
            eta[moves(self.recession, self.layout, x)] *= 15
        if self.whitens_rows:
            return FixedRows(Matrix(x.times(stored)), np.eye(len(stored)), eta)
        return FixedRows(x, stored, eta)


@immutable
class FixedRows:
    """X, as stored columns and the mixtures of them that the basis has."""

    stored: Matrix
    mixtures: Floats
    origin: Floats  # the linear predictor, with any offset

    def eta(self, coef: Floats) -> Floats:
        return self.origin + self.stored.times(coef @ self.mixtures)

    def sums(self, values: Floats) -> Floats:
        return self.mixtures @ self.stored.transposed_times(values)

    def square(self, weights: Floats) -> Floats:
        square, cross, diagonal, _ = self.stored.cross_products(weights)
        if len(diagonal):
            square = np.block([[square, cross.T], [cross, np.diag(diagonal)]])
        return self.mixtures @ square @ self.mixtures.T


@immutable
class RandomRows:
    """Z, as each term's columns and each row's level."""

    shape: Shape
    columns: list[Floats]
    codes: list[Indices]  # the very same array for terms of one grouping

    @staticmethod
    def of(terms: Sequence[Effects], rows: UsedRows) -> "RandomRows":
        distinct = {term.grouping: term for term in terms}
        codes = {grouping: term.codes(rows) for grouping, term in distinct.items()}
        columns = [term.columns(rows, len(codes[term.grouping])) for term in terms]
        return RandomRows(Shape.of(terms), columns, [codes[term.grouping] for term in terms])

    @cached
    def _meetings(self) -> list[tuple[Indices, Indices]]:
        """For each pair of terms: each row's pair of levels, among the keys of those that meet."""
        found: dict[tuple[int, int], tuple[Indices, Indices]] = {}
        for first, second in self.shape.pairs:
            a, b, count = self.codes[first], self.codes[second], self.shape.counts[second]
            if (id(a), id(b)) not in found:
                same = a, np.arange(count) * (count + 1)
                found[id(a), id(b)] = same if a is b else pd.factorize(a * count + b)
        return [found[id(self.codes[a]), id(self.codes[b])] for a, b in self.shape.pairs]

    @property
    def keys(self) -> list[Indices]:
        """For each pair of terms, the levels that meet: first * the second's count + second."""
        return [keys for _, keys in self._meetings]

    def square(self, weights: Floats) -> list[Floats]:
        """Z'WZ: for each pair of terms, (products of their columns, the levels that meet)."""
        weighted, blocks = [z * weights for z in self.columns], []
        for (first, second), (codes, keys) in zip(self.shape.pairs, self._meetings, strict=True):
            products = (a * b for a in weighted[first] for b in self.columns[second])
            blocks.append(np.array([np.bincount(codes, each, len(keys)) for each in products]))
        return blocks

    def quadratic_forms(self, blocks: Sequence[Floats]) -> Floats:
        """z'Az for each row z, and a symmetric A that is held as `square` gives one."""
        total = np.zeros(len(self.codes[0]))
        for (first, second), (codes, _), block in zip(
            self.shape.pairs, self._meetings, blocks, strict=True
        ):
            products = (a * b for a in self.columns[first] for b in self.columns[second])
            for product, entries in zip(products, block * (1 + (first != second)), strict=True):
                total += product * entries[codes]
        return total

    def times(self, effects: Floats) -> Floats:
        terms = zip(self.columns, self.codes, self.shape.by_term(effects), strict=True)
        parts = (z * b[codes] for zs, codes, bs in terms for z, b in zip(zs, bs, strict=True))
        return reduce(iadd, parts)

    def sums(self, values: Floats) -> Floats:
        terms = zip(self.columns, self.codes, self.shape.counts, strict=True)
        return np.concatenate([np.bincount(at, z * values, n) for zs, at, n in terms for z in zs])

    def cross(self, x: FixedRows, weights: Floats) -> Floats:
        """Z'WX."""
        check_cross_products(self.shape.size, x.stored.width)
        strips = [
            group_sums(x.stored, codes, z * weights, count)
            for columns, codes, count in zip(
                self.columns, self.codes, self.shape.counts, strict=True
            )
            for z in columns
        ]
        return np.vstack(strips) @ x.mixtures.T
