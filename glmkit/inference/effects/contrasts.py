"""Contrasts among marginal means, with the weights and labels that R's emmeans gives them."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from math import lcm
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.errors import LimitError, OptionError, as_typed, listing
from glmkit.formula.collation import level_label
from glmkit.inference.effects.means import Means
from glmkit.inference.effects.settings import as_label, each_once, index_of

# Each kind of contrast, and how it is adjusted by default.
KINDS = {
    "pairwise": "tukey",
    "revpairwise": "tukey",
    "trt.vs.ctrl": "dunnett",
    "consec": "dunnett",
    "poly": "none",
}
ALL_PAIRS = ("pairwise", "revpairwise")
MAX_PAIRS = 200_000
_DEGREES = ("linear", "quadratic", "cubic", "quartic", "degree 5", "degree 6")


class Contrasts(NamedTuple):
    """Weighted sums of the means, each within one group of them."""

    weights: sparse.csr_array  # (contrasts, means)
    starts: Indices  # the first mean in each one's group
    names: list[str] | None  # None if each is the difference of two means

    @property
    def sums(self) -> Floats:
        """Of each one's weights: zero for a true contrast."""
        sums = self.weights.sum(axis=1)
        return np.where(np.abs(sums) < 1e-12 * abs(self.weights).sum(axis=1), 0, sums)

    def of(self, means: Means) -> tuple[sparse.csr_array, Floats]:
        """Their rows and offsets."""
        # What a group's means share cancels; taking it out first keeps the rows short.
        rows = self.weights @ (means.rows - means.rows[np.searchsorted(means.groups, means.groups)])
        if self.sums.any():
            rows += sparse.diags_array(self.sums) @ means.rows[self.starts]
        return rows, self.weights @ means.offsets

    def row_labels(self, means: Means, between: str) -> pd.Index:
        """`between` joins the two sides of a difference."""
        names = self.names
        if names is None:
            cells = [f"({cell})" if set(cell) & set("+-*/") else cell for cell in _labels(means)]
            sides = (self.weights.indices[self.weights.data == sign].tolist() for sign in (1, -1))
            names = [f"{cells[i]}{between}{cells[j]}" for i, j in zip(*sides, strict=True)]
        return index_of([each_once("contrast", names), *means.labels(means.by, self.starts)])


def contrasts(means: Means, contrast: str | Mapping[str, Any], ref: Any) -> Contrasts:
    """One of the `KINDS` or the user's own, in every group. `ref` names a control."""
    if not means.compared:
        raise OptionError("There is nothing to compare. Name a variable that is not in by.")
    groups, sizes = means.groups, np.bincount(means.groups)
    if sizes.max() == 1:
        where = "in each group" if means.by else "on the grid"
        raise OptionError(
            f"{listing(means.compared)} has one value {where}, so there is nothing to compare. "
            "A covariate needs two values or more in at=."
        )
    starts = np.searchsorted(groups, groups)
    if isinstance(contrast, Mapping):
        weights = [_own_weights(means, str(name), given) for name, given in contrast.items()]
        rows = groups * len(weights) + np.arange(len(weights))[:, None]
        names = list(map(str, contrast)) * len(sizes)
        return _named(np.array(weights), rows, starts, names)
    if contrast == "poly":
        counts, tables = np.minimum(sizes - 1, len(_DEGREES)), {n: _poly(n) for n in {*sizes}}
        rows = (np.cumsum(counts) - counts)[groups] + np.arange(len(_DEGREES))[:, None]
        names = [name for count in counts for name in _DEGREES[:count]]
        return _named(np.hstack([tables[size] for size in sizes]), rows, starts, names)
    first, second = _pairs(means, contrast, ref, starts)
    entries = np.tile([1.0, -1.0], len(first)), np.column_stack([first, second]).ravel()
    matrix = sparse.csr_array((*entries, 2 * np.arange(len(first) + 1)), (len(first), len(groups)))
    return Contrasts(matrix, starts[first], None)


def _named(weights: Floats, rows: Indices, starts: Indices, names: list[str]) -> Contrasts:
    """From each mean's weight in the contrasts of its group, and the numbers of those."""
    own, columns = np.nonzero(weights)
    entries = weights[own, columns], (rows[own, columns], columns)
    matrix = sparse.csr_array(entries, (len(names), len(starts)))
    return Contrasts(matrix, starts[matrix.indices[matrix.indptr[:-1]]], names)


def _pairs(means: Means, kind: str, ref: Any, starts: Indices) -> tuple[Indices, Indices]:
    """The two means of each difference."""
    each = np.arange(len(starts))
    if kind not in ALL_PAIRS:
        others = starts if ref is None else _places(means, ref)[means.groups]
        others = np.maximum(each - 1, starts) if kind == "consec" else others
        return each[each != others], others[each != others]
    # Each mean meets a run of others: all the later ones, or all the earlier ones.
    ends = np.searchsorted(starts, starts, "right")
    low, high = (each + 1, ends) if kind == "pairwise" else (starts, each)
    if (total := int((high - low).sum())) > MAX_PAIRS:
        raise LimitError(
            f"There are {total:,} pairs, and the limit is {MAX_PAIRS:,}. Choose levels with at=."
        )
    first = np.repeat(each, high - low)
    return first, np.arange(total) + (high - np.cumsum(high - low))[first]


def _poly(count: int) -> Floats:
    """Orthogonal polynomials on even steps, in the smallest whole numbers; zero past the last."""
    count, table = int(count), np.zeros((len(_DEGREES), count))
    x = np.array([Fraction(2 * i + 1 - count, 2) for i in range(count)])
    before, now = x**0, x
    for degree in range(1, min(count, len(_DEGREES) + 1)):
        scaled = now / now[-1]
        table[degree - 1] = scaled * lcm(*(value.denominator for value in scaled))
        # The three-term recurrence of the discrete Chebyshev polynomials.
        share = Fraction(degree**2 * (count**2 - degree**2), 4 * (4 * degree**2 - 1))
        before, now = now, x * now - share * before
    return table


def _own_weights(means: Means, name: str, given: Any) -> Floats:
    """For all the means, from a list for those of one group or from a mapping of their levels."""
    sizes, is_labelled = np.bincount(means.groups), isinstance(given, Mapping | pd.Series)
    pairs = list(given.items()) if is_labelled else []
    numbers = np.array([weight for _, weight in pairs] if is_labelled else given, dtype=object)
    weights = pd.to_numeric(numbers.ravel(), errors="coerce").astype(float)
    if numbers.ndim != 1 or not np.isfinite(weights).all() or not weights.any():
        raise OptionError(
            f"The contrast {name!r} must be finite numbers, not all zero, and is {as_typed(given)}."
        )
    if is_labelled:
        spread = np.zeros(len(means.offsets))
        for (level, _), weight in zip(pairs, weights, strict=True):
            spread[_places(means, level)] = weight
        return spread
    if (sizes != len(weights)).any():
        group = means.groups == (sizes != len(weights)).argmax()
        raise OptionError(
            f"The contrast {name!r} has {len(weights):,} weights, but there are {group.sum():,} "
            f"means: {listing(np.array(_labels(means))[group])}."
        )
    return np.tile(weights, len(sizes))


def _places(means: Means, level: Any) -> Indices:
    """In each group, the mean that has a level, or a tuple of the compared variables' levels."""
    levels: Sequence[Any] = level if isinstance(level, tuple | list) else [level]
    is_named = np.full(len(means.offsets), 0 < len(levels) <= len(means.compared))
    for name, wanted in zip(means.compared, levels, strict=False):
        labels = np.array(list(map(level_label, means.levels[name])))
        is_named &= (labels == as_label(wanted))[means.cells[name]]
    if (np.bincount(means.groups, is_named) != 1).any():
        known = "; ".join(f"{name} has {listing(means.levels[name])}" for name in means.compared)
        raise OptionError(
            f"{level!r} does not name one mean{' in every group' * bool(means.by)}: {known}."
            + " Give a tuple with a level of each." * (len(means.compared) > 1)
        )
    return np.flatnonzero(is_named)


def _labels(means: Means) -> list[str]:
    words = [
        np.array([_word(name, level) for level in means.levels[name]], object)[means.cells[name]]
        for name in means.compared
    ]
    return [" ".join(cell) for cell in zip(*words, strict=True)]


def _word(name: str, level: Any) -> str:
    """As in R, a number is shown after its variable's name, lest 4 - 6 be read as a sum."""
    if isinstance(level, str | bool):
        return level_label(level)
    return name + level_label(int(level) if level % 1 == 0 else level)
