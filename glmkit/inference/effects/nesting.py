"""Which factors are nested in which, in the data or by the formula."""

from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import permutations

import numpy as np

from glmkit.arrays import Indices

_FIRST_ROWS = 1000


def nesting(codes: Mapping[str, Indices], terms: Sequence[Set[str]]) -> dict[str, list[str]]:
    """For each nested factor, all the factors that it lies within. Outer factors come first.

    `codes` has the factors' levels in each row, and `terms` the variables of each term.
    """
    outer: dict[str, set[str]] = {name: set() for name in codes}
    for inner, group in _pairs(codes, terms):
        if inner not in outer[group]:
            for name, groups in outer.items():
                if name == inner or inner in groups:
                    groups |= {group, *outer[group]}
    nested = sorted(filter(outer.get, outer), key=lambda name: len(outer[name]))
    return {name: [group for group in codes if group in outer[name]] for name in nested}


def _pairs(codes: Mapping[str, Indices], terms: Sequence[Set[str]]) -> Iterable[tuple[str, str]]:
    for inner, group in permutations(codes, 2):
        # The first rows are usually enough to show that two factors are crossed.
        runs = slice(_FIRST_ROWS), slice(None)
        if all(_determines(codes[inner][rows], codes[group][rows]) for rows in runs):
            yield inner, group
    places = {name: {at for at, term in enumerate(terms) if name in term} for name in codes}
    yield from ((a, b) for a, b in permutations(codes, 2) if places[a] and places[a] < places[b])


def _determines(inner: Indices, group: Indices) -> bool:
    groups = np.empty(inner.max() + 1, dtype=group.dtype)
    groups[inner] = group
    return bool((groups[inner] == group).all())
