"""The restriction on a model's coefficients that makes it a smaller model of the same rows.

The smaller may have its own columns, such as `I(a + b)` or merged levels, and its own offset.
"""

from collections.abc import Callable
from functools import partial, reduce
from math import isclose
from typing import Any

import numpy as np

from glmkit.arrays import Floats, Indices, Mask
from glmkit.errors import DataError
from glmkit.formula.design import Design
from glmkit.formula.frames import Data
from glmkit.formula.terms import TermKey, prefixed
from glmkit.immutable import immutable
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import check_cross_products
from glmkit.linalg.root import generic_weights
from glmkit.results.likelihood import Likelihood
from glmkit.results.wald import Restriction
from glmkit.sources.source import Block, Source, add
from glmkit.sources.streaming import BatchSource, Reader

_SAME = 1e-14  # a squared distance between two columns, as a share of their squared lengths

OfPair = Callable[[Block, Block], Any]  # takes the same rows of the smaller and the larger model
Summer = Callable[[OfPair], Any]


def _column_keys(design: Design) -> list[tuple[TermKey, frozenset[str]]]:
    """Each column's term and name, whatever the order of an interaction's variables."""
    terms = [TermKey([name]) for name in design.names]  # An intercept is known by its name.
    for key, term in zip(design.terms.by_key, design.columns, strict=True):
        terms[term.span.start : term.span.stop] = [key] * len(term.span)
    return [
        (terms[at], frozenset(design.names[at].removeprefix(prefixed(part.name, "")).split(":")))
        for part in design.sections
        for at in part.span
    ]


def _namesakes(small: Likelihood, large: Likelihood) -> Indices:
    """Where each column of the smaller model is in the larger, by its name; -1 if nowhere."""
    known = {key: place for place, key in enumerate(_column_keys(large.data.design))}
    return np.array([known.get(key, -1) for key in _column_keys(small.data.design)], dtype=np.intp)


def places(small: Likelihood, large: Likelihood) -> Indices:
    """Where each column of the smaller model is in the larger, which must have them all."""
    found, (a, b) = _namesakes(small, large), (fit.data.source.totals for fit in (small, large))
    is_same_offset = a.offset_range == b.offset_range and isclose(a.sum_offset, b.sum_offset)
    if (found < 0).any() or not is_same_offset:
        raise DataError(
            f"This test needs {small.data.recipe.terms.expanded} to have the offset and some of "
            f"the columns of {large.data.recipe.terms.expanded}."
        )
    return found


def restriction(small: Likelihood, large: Likelihood) -> Restriction | None:
    """Models that are not nested are refused.

    None if the rows of the two cannot be read side by side, or if there are several predictors.
    """
    summed = _side_by_side(small.data.source, large.data.source)
    if summed is None or large.coefficients.predictors:
        return None
    columns = _Columns(small.coefficients.layout, large.coefficients.layout)
    twins = _twins(small, large, columns, summed)
    own = small.coefficients.free[twins[small.coefficients.free] < 0]
    tested = np.setdiff1d(large.coefficients.free, twins[small.coefficients.free])
    has_offsets = any(fit.data.recipe.offsets for fit in (small, large))
    if not len(own) and not has_offsets:
        return Restriction(tested, np.empty((len(tested), 0)))

    # The smaller model's own columns, and last its offset, are regressed on the larger's columns.
    check_cross_products(len(own), max(columns.small.size, columns.large.size))
    mixes = np.zeros((len(own) + 1, columns.small.size))
    mixes[np.arange(len(own)), own] = 1
    sides = np.append(np.zeros(len(own)), 1.0)
    products = summed(partial(columns.products, mixes, sides))
    slopes = np.array(list(map(large.structure().solve, products)))
    if not _are_same(summed, columns, mixes, slopes, sides).all():
        raise DataError(
            f"{small.data.recipe.terms.expanded} is not nested in "
            f"{large.data.recipe.terms.expanded}: no restriction on the coefficients makes the one "
            "of the other. Test each against a model that holds both."
        )
    return Restriction(tested, slopes[:-1, tested].T, slopes[-1, tested])


def _twins(small: Likelihood, large: Likelihood, columns: "_Columns", summed: Summer) -> Indices:
    """Where each column is among the larger model's free ones, in name and in values; or -1."""
    found, design = _namesakes(small, large), small.data.design
    found[~np.isin(found, large.coefficients.free)] = -1
    spans = [range(design.terms.intercept), *(term.span for term in design.columns)]
    # One mixture of each term's columns shows whether any of them differs from its namesake.
    weights = generic_weights(design.size) / columns.small.magnitudes
    first, second = (np.zeros((len(spans), fit.data.design.size)) for fit in (small, large))
    for at, span in enumerate(spans):
        named = span.start + np.flatnonzero(found[span] >= 0)
        first[at, named] = second[at, found[named]] = weights[named]
    are_same = _are_same(summed, columns, first, second, np.zeros(len(spans)))
    found[~np.repeat(are_same, list(map(len, spans)))] = -1
    return found


def _are_same(
    summed: Summer, columns: "_Columns", first: Floats, second: Floats, sides: Floats
) -> Mask:
    """Whether each mix of the smaller model's columns equals its mix of the larger's."""
    distances, lengths = summed(partial(columns.distances, first, second, sides))
    return distances <= _SAME * lengths


@immutable
class _Columns:
    """Sums over mixes of two models' columns. `sides` adds the gap between their offsets."""

    small: Layout
    large: Layout

    def _mix(self, mix: Floats, side: float, one: Block, two: Block) -> Floats:
        values = self.small.view(one.x).times(self.small.expand(mix))
        return values + side * (_offset(one) - _offset(two))

    def products(self, mixes: Floats, sides: Floats, one: Block, two: Block) -> Floats:
        x, pairs = self.large.view(two.x), zip(mixes, sides, strict=True)
        sums = [x.transposed_times(two.weighted(self._mix(*pair, one, two))) for pair in pairs]
        return self.large.contract(np.array(sums))

    def distances(
        self, first: Floats, second: Floats, sides: Floats, one: Block, two: Block
    ) -> Floats:
        x, sums = self.large.view(two.x), []
        for mix, other, side in zip(first, second, sides, strict=True):
            values = self._mix(mix, side, one, two)
            gaps = values - x.times(self.large.expand(other))
            sums.append([two.total(gaps**2), two.total(values**2 + side * _offset(one) ** 2)])
        return np.array(sums).T


def _offset(block: Block) -> Floats | float:
    return 0.0 if block.offset is None else block.offset


def _side_by_side(small: Source, large: Source) -> Summer | None:
    """What sums a function over the rows of both, if they are held or are in one lazy frame."""
    if small.in_memory and large.in_memory:
        whole = small.whole()
        return lambda function: large.reduce(partial(_beside, function, whole))
    if isinstance(small, BatchSource) and isinstance(large, BatchSource):
        names = list(dict.fromkeys([*small.reader.columns, *large.reader.columns]))
        frames = large.batches, small.batches
        if full := [frame for frame in frames if {*names} <= {*Data(frame.header()).names}]:
            work = partial(_in_batch, small.reader, large.reader)
            return lambda function: full[0].reduce(names, partial(work, function), _merge)[0]
    return None


def _beside(function: OfPair, whole: Block, block: Block) -> Any:
    return function(whole.take(block.places), block)


def _in_batch(small: Reader, large: Reader, function: OfPair, data: Data) -> list[Any]:
    """The batch's sum, or no sum if it has no rows to use."""
    first, second = (reader.map(lambda block: block, data) for reader in (small, large))
    responses = [np.concatenate([[], *(block.y for block in each)]) for each in (first, second)]
    if not np.array_equal(responses[0], responses[1]):
        raise DataError("The models were fitted to different rows.")
    if not first:
        return []
    return [reduce(add, map(partial(_beside, function, Block.concatenate(first)), second))]


def _merge(first: list[Any], second: list[Any]) -> list[Any]:
    return [add(*first, *second)] if first and second else first or second
