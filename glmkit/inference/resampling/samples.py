"""Which rows go where: folds, and resamples of rows or of clusters."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.errors import random_generator

MAX_DRAWN_VALUES = 100_000_000


def streams(seed: Any, count: int) -> Iterator[np.random.Generator]:
    """One for each draw, so that no draw depends on the thread or on how many follow it."""
    parent = random_generator(seed)
    return (parent.spawn(1)[0] for _ in range(count))


def dealt_folds(count: int, strata: Floats, seed: Any) -> Indices:
    """Each row's fold. The folds' sizes differ by one at most, and so do those of each stratum."""
    order = random_generator(seed).permutation(len(strata))
    order = order[np.argsort(strata[order].astype(np.int16), kind="stable")]
    folds = np.empty(len(order), dtype=np.intp)
    folds[order] = np.arange(len(order)) % count
    return folds


def repeats(units: Indices, count: int, rng: np.random.Generator) -> Indices:
    """How often each row is drawn, when `count` units are drawn whole and with replacement."""
    return np.bincount(rng.integers(count, size=count), minlength=count)[units]
