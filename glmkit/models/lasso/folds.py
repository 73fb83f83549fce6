"""Which rows each fit of a cross-validation learns from."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from numbers import Real
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from glmkit.arrays import Indices
from glmkit.errors import OptionError, check_whole, random_generator
from glmkit.immutable import immutable
from glmkit.sources.model_data import ModelData
from glmkit.sources.resampled import frame_places
from glmkit.sources.source import Block, Merge, Source
from glmkit.toolbox.clustering import clusterings
from glmkit.toolbox.cross_validation import check_fold_count, folds_of
from glmkit.toolbox.fit import Fit


class Folds(NamedTuple):
    """A source, and the fold of each row of its blocks."""

    source: Source
    labels: Sequence[Any] = ()
    codes: Callable[[Block], Indices] | None = None

    def teams(self, size: int) -> Iterator["Team"]:
        """Each with `size` folds at most. There is one even if there are no folds."""
        for first in range(0, len(self.labels) or 1, size):
            yield Team(self.codes, first, min(size, len(self.labels) - first))


def folds_for(fit: Fit, folds: Any, seed: Any, takes_one_pass: bool) -> Folds:
    """As `cross_validate` reads `folds`, for a fit that has its rows but has learned nothing."""
    data = fit._data
    if not data.source.in_memory:
        return _in_batches(data, folds, seed, takes_one_pass)
    codes, labels, *_ = folds_of(fit, folds, seed)
    if data.mask is not None and np.count_nonzero(data.mask) < data.rows:
        # Copies of a row, as in a bootstrap's resample, would predict each other.
        _, firsts, copies = np.unique(frame_places(data), return_index=True, return_inverse=True)
        codes = codes[firsts][copies]
    check_fold_count(len(labels))
    return Folds(data.source, labels.tolist(), partial(_by_place, codes))


def _by_place(codes: Indices, block: Block) -> Indices:
    return codes[block.places]


def _in_batches(data: ModelData, folds: Any, seed: Any, takes_one_pass: bool) -> Folds:
    if isinstance(folds, str) and folds != "loo":
        (_, column), *others = clusterings(data, True, folds)
        if not others:
            source, [count] = data.grouped([column])
            check_fold_count(count)
            return Folds(source, range(count), _by_group)
    if not (isinstance(folds, Real) and takes_one_pass):
        raise OptionError(
            "Rows that are read in batches may come in another order on each pass, so folds must "
            'name one column, or be an expression such as "id %% 10". Only the Gaussian family '
            "takes a count."
        )
    check_fold_count(count := check_whole("folds", folds, 2))
    entropy = int(random_generator(seed).integers(2**63))
    return Folds(data.source, range(count), partial(_dealt, count, entropy))


def _by_group(block: Block) -> Indices:
    return block.groups[0]


def _dealt(count: int, entropy: int, block: Block) -> Indices:
    """A batch does not know its place, so its responses keep it from being dealt as others are."""
    random = np.random.default_rng([entropy, crc32(block.y.tobytes())])
    return (random.permutation(len(block.y)) + random.integers(count)) % count


@immutable
class Team:
    """Fits that share their passes. Member 0 has all the rows, and each other lacks one fold."""

    codes: Callable[[Block], Indices] | None
    first: int  # the fold that member 1 lacks
    folds: int

    def lacked_by(self, block: Block) -> Indices:
        """For each row, the member that holds it out, or 0 if none does."""
        if not self.codes:
            return np.zeros(len(block.y), dtype=np.intp)
        members = self.codes(block) + (1 - self.first)
        return members * ((members > 0) & (members <= self.folds))

    def by_fold(self, function: Callable[[Block], Any], block: Block) -> list[Any]:
        """The function of the rows that no member holds out, and of those that each does."""
        if not self.folds:
            return [function(block)]
        members = self.lacked_by(block)
        return [function(block.take(np.flatnonzero(members == m))) for m in range(self.folds + 1)]

    def reduce(self, source: Source, function: Callable[[Block], Any], merge: Merge) -> list[Any]:
        """Over each member's rows, in one pass. Taking a fold from the whole could lose digits."""
        parts = source.reduce(partial(self.by_fold, function), partial(_merge_each, merge))
        return [reduce(merge, parts[:m] + parts[m + (m > 0) :]) for m in range(len(parts))]


def _merge_each(merge: Merge, first: list[Any], second: list[Any]) -> list[Any]:
    return list(map(merge, first, second))
