"""The mixed model equations for the random effects, and the derivatives that they give.

As in Bates, Maechler, Bolker and Walker (2015), the effects are b = Lu for a root L of their
covariance, and the matrix is A = L'Z'WZL + I.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from glmkit.arrays import Floats, Indices
from glmkit.errors import DataError, LimitError, listing
from glmkit.immutable import cached
from glmkit.linalg.sparse_cholesky import SparseCholesky, SparsePattern
from glmkit.models.mixed.design import Effects
from glmkit.models.mixed.packing import Packing, eigen, identity
from glmkit.models.mixed.rows import Shape
from glmkit.sources.threads import blas_for

MAX_CROSSED = 12_000  # effects of the terms that are not nested with the widest
_FEW = 100  # effects, for which one dense matrix is the quickest
_LOCAL = 50  # a term is sparse if at most this many of its effects are ever linked
# A variance of zero is taken as this, so that L has an inverse and a derivative keeps six digits.
_FLOOR = 1e-10


class Structure:
    """All that does not depend on the weights or the covariances."""

    def __init__(self, terms: Sequence[Effects], keys: Sequence[Indices], square: Sequence[Floats]):
        """`square` is Z'WZ under some weights, by which each term's columns are standardised."""
        self.shape = shape = Shape.of(terms)
        self.packing = Packing(shape.widths)
        self.own = [at for at, (first, second) in enumerate(shape.pairs) if first == second]
        self.standardisers = [
            _standardiser(term, square[at]) for term, at in zip(terms, self.own, strict=True)
        ]
        pairs = zip(shape.pairs, keys, strict=True)
        meetings = {pair: np.divmod(found, shape.counts[pair[1]]) for pair, found in pairs}
        local = _local_terms(shape, meetings)
        crossed = [at for at in range(len(terms)) if at not in local]
        nodes = [np.arange(span.start, span.stop) for span in shape.spans]
        order = np.concatenate([nodes[at] for at in local + crossed])
        self.order = None if local + crossed == sorted(local + crossed) else order
        self.places = order if self.order is None else np.argsort(order)
        first_dense = sum(len(nodes[at]) for at in local)
        if shape.size - first_dense > MAX_CROSSED:
            raise LimitError(
                f"{listing(dict.fromkeys(terms[at].grouping.label for at in crossed))} cross "
                f"{terms[0].grouping.label} with {shape.size - first_dense:,} random effects, and "
                f"the limit is {MAX_CROSSED:,}. The widest grouping and those nested with it have "
                "no limit. Merge rare levels, or drop a random slope."
            )
        places = list(shape.by_term(self.places))
        ends = [
            np.broadcast_arrays(places[a][:, None, left], places[b][None, :, right])
            for (a, b), (left, right) in meetings.items()
        ]
        rows, columns = (np.concatenate([end[side].ravel() for end in ends]) for side in (0, 1))
        self.pattern = SparsePattern.of(rows, columns, shape.size, first_dense)
        self.slots = self.pattern.slots(rows, columns)
        self.block_slots = np.split(self.slots, np.cumsum([end[0].size for end in ends[:-1]]))
        self.diagonal = self.pattern.slots(self.places, self.places)

    def turned(self, axes: Sequence[Floats]) -> "Structure":
        """The same, with each term's standardised effects along other axes."""
        other = copy(self)
        other.standardisers = list(map(np.matmul, self.standardisers, axes))
        return other

    @contextmanager
    def working(self) -> Iterator[None]:
        """A trial point may overflow, and only a large dense block gains from BLAS's threads."""
        with np.errstate(all="ignore"), blas_for(self.shape.size, self.pattern.dense_size + 100):
            yield


def _standardiser(term: Effects, square: Floats) -> Floats:
    """The mixtures of a term's columns whose cross-products, in the average level, are I."""
    mean = square.mean(axis=1).reshape(term.width, term.width)
    sizes = np.sqrt(mean.diagonal()) + 1e-150
    values, vectors = eigen(mean / sizes / sizes[:, None])
    if not values[0] > 1e-12:
        raise DataError(
            f"The random effects {listing(term.design.names)} of {term.grouping.label} cannot be "
            "told apart: one of their columns is constant, or follows from the others. Drop it."
        )
    return vectors / np.sqrt(values) @ vectors.T / sizes[:, None]


def _local_terms(shape: Shape, meetings: Mapping[tuple[int, int], Sequence[Indices]]) -> list[int]:
    """The widest term, and those that join it without linking many of their own levels."""
    if shape.size <= _FEW:
        return []
    local, starts = [0], np.cumsum([0, *shape.counts])
    for at in range(1, len(shape.counts)):
        if shape.counts[at] * shape.widths[at] <= _LOCAL:
            continue
        links = [
            (starts[a] + left, starts[b] + right)
            for (a, b), (left, right) in meetings.items()
            if a != b and {a, b} <= {*local, at}
        ]
        left, right = np.concatenate(links, axis=1)
        graph = sparse.coo_array((np.ones(len(left), bool), (left, right)), (starts[-1],) * 2)
        component = connected_components(graph, directed=False)[1][starts[at] : starts[at + 1]]
        if np.bincount(component).max() * shape.widths[at] <= _LOCAL:
            local.append(at)
    return local


class Slopes(NamedTuple):
    """Of a criterion, in the packed covariances."""

    gradient: Floats
    information: Floats
    rescaled: Floats  # covariances that are nearer the optimum, if these are far from it


class System:
    """A at some covariances and weights."""

    def __init__(self, structure: Structure, packed: Floats, square: Sequence[Floats]) -> None:
        self.structure, self.shape = structure, structure.shape
        self._spectra = spectra = structure.packing.spectra(packed)
        self._standard_roots = [spectrum.root(_FLOOR) for spectrum in spectra]
        self.roots = list(map(np.matmul, structure.standardisers, self._standard_roots))
        values = np.zeros(structure.pattern.slot_count)
        for slots, mix, block in zip(structure.block_slots, self._mixes, square, strict=True):
            values[slots] = (mix.T @ block).ravel()
        values[structure.diagonal] += 1
        self._factor = SparseCholesky(structure.pattern, values)
        self.log_determinant = self._factor.log_determinant

    @cached
    def _mixes(self) -> list[Floats]:
        """For each pair of terms, the Kronecker product of their roots."""
        pairs = ((self.roots[first], self.roots[second]) for first, second in self.shape.pairs)
        return [(a[:, None, :, None] * b[:, None]).reshape(len(a) * len(b), -1) for a, b in pairs]

    def scaled(self, sums: Floats) -> Floats:
        """L' times sums over Z's columns."""
        return self.shape.mixed([root.T for root in self.roots], sums)

    def effects(self, spherical: Floats) -> Floats:
        """Lu."""
        return self.shape.mixed(self.roots, spherical)

    def solve(self, right: Floats) -> Floats:
        solved = self._factor.solve(self._ordered(right))
        return solved if self.structure.order is None else solved.take(self.structure.places, 0)

    def quadratic(self, right: Floats) -> Floats:
        """R' A^-1 R."""
        return self._factor.quadratic(self._ordered(right))

    def _ordered(self, right: Floats) -> Floats:
        return right if self.structure.order is None else right.take(self.structure.order, 0)

    @cached
    def _inverse(self) -> list[Floats]:
        inverse = self._factor.inverse()
        blocks = zip(self.structure.block_slots, self._mixes, strict=True)
        return [inverse[slots].reshape(len(mix), -1) for slots, mix in blocks]

    def covariance_blocks(self) -> list[Floats]:
        """Of the effects given the data, L A^-1 L', wherever Z'WZ has an entry."""
        return list(map(np.matmul, self._mixes, self._inverse))

    def traces(self) -> list[Floats]:
        """For each term, the sum over its levels of L'Z'V^-1 ZL, which is I - A^-1."""
        terms = zip(self.structure.own, self.shape.widths, strict=True)
        return [
            (identity(d).reshape(-1, 1) - self._inverse[at]).sum(axis=1).reshape(d, d)
            for at, d in terms
        ]

    def outer(self, first: Floats, second: Floats) -> list[Floats]:
        """For each term, the sum over its levels of the products of two sets of vectors."""
        pairs = zip(self.shape.by_term(first), self.shape.by_term(second), strict=True)
        return [a @ b.T for a, b in pairs]

    @cached
    def _units(self) -> list[Floats]:
        """What each packed number adds to the covariance of u."""
        terms = zip(self._spectra, self.structure.packing.units, strict=True)
        inverses = ((s.axes / np.sqrt(s.variances + _FLOOR), units) for s, units in terms)
        return [inverse.T @ units @ inverse for inverse, units in inverses]

    def gradient(self, matrices: Sequence[Floats]) -> Floats:
        """In the packed covariances, from the derivative in each term's covariance of u."""
        pairs = zip(self._units, matrices, strict=True)
        return np.concatenate([(units * matrix).sum(axis=(1, 2)) for units, matrix in pairs])

    def variates(self, spherical: Floats) -> Floats:
        """The derivatives of the covariance of u, times u, as (effects, packed numbers)."""
        found = np.zeros((self.shape.size, self.structure.packing.size))
        spans = zip(self.shape.spans, self.structure.packing.spans, strict=True)
        for at, units, u in zip(spans, self._units, self.shape.by_term(spherical), strict=True):
            found[at] = (units @ u).reshape(len(units), -1).T
        return found

    def slopes(self, traces: list[Floats], squares: list[Floats], average: Floats) -> Slopes:
        """For a criterion whose derivative is `traces` less `squares`.

        `average` is the average information of Gilmour, Thompson and Cullis (1995). It is singular
        where levels are few, so it is mixed with what balanced levels would be expected to give.
        """
        information, packing = 0.95 * average, self.structure.packing
        terms = zip(packing.spans, self._units, traces, self.shape.counts, strict=True)
        for span, units, trace, count in terms:
            moved = units @ trace
            information[span, span] += 0.05 / count * np.einsum("iab,jba->ij", moved, moved)
        gradient = self.gradient(list(map(np.subtract, traces, squares)))
        return Slopes(gradient, information, packing.pack(list(self._rescaled(traces, squares))))

    def _rescaled(self, traces: list[Floats], squares: list[Floats]) -> Iterator[Floats]:
        """Schall's update: the effects' squares over their effective degrees of freedom."""
        for root, trace, square in zip(self._standard_roots, traces, squares, strict=True):
            scaled = root / np.sqrt(np.abs(trace.diagonal()))
            yield scaled @ square @ scaled.T
