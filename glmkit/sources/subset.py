"""The rows that `subset` picks by label or by position. They may come in any order, and repeat."""

from typing import Any

import numpy as np
import pandas as pd

from glmkit.arrays import Floats, Indices
from glmkit.errors import DataError, as_typed, listing

_KINDS = (
    "subset must be a condition, row labels such as data.index[:20], positions from 0, "
    'or an R expression such as "x > 0"'
)


def is_condition(subset: Any) -> bool:
    """Whether it holds booleans, as opposed to labels or positions."""
    if isinstance(subset, range | set | frozenset | pd.MultiIndex):
        return False
    values = np.asarray(subset, dtype=None if hasattr(subset, "__array__") else object)
    return pd.api.types.infer_dtype(values.ravel(), skipna=True) == "boolean"


def chosen_positions(subset: Any, index: pd.Index) -> Indices:
    """An Index holds labels, as does anything but whole numbers. Those may be either."""
    if isinstance(subset, pd.Index):
        return _labelled(subset, index)
    if isinstance(subset, set | frozenset):
        return np.sort(chosen_positions(list(subset), index))
    if isinstance(subset, tuple) and len(subset) == 1 and isinstance(subset[0], np.ndarray):
        subset = subset[0]  # as numpy.where gives them
    is_listed = isinstance(subset, list | range)
    if not (all(map(pd.api.types.is_hashable, subset)) if is_listed else np.ndim(subset) == 1):
        raise DataError(f"{_KINDS}, not {as_typed(subset)}.")
    is_ready = is_listed or isinstance(subset, pd.Series)
    given = pd.Index(subset if is_ready else np.asarray(subset))
    if given.inferred_type not in ("integer", "floating", "mixed-integer-float") or given.empty:
        return _labelled(given, index)
    numbers = given.to_numpy(dtype=float, na_value=np.nan)
    if len(numbers) == len(index) > 2 and np.isin(numbers[~np.isnan(numbers)], (0, 1)).all():
        raise DataError(
            "subset has a 0 or a 1 for each row, which could be false and true, or positions. "
            "Pass subset == 1 for the first, or the rows' labels as a pandas Index for the second."
        )
    are_positions = ((numbers >= 0) & (numbers < len(index)) & (numbers % 1 == 0)).all()
    are_labels = index.nlevels == 1 and index.dtype.kind in "iufO" and given.isin(index).all()
    if not are_positions and not are_labels:
        raise DataError(
            f"subset holds numbers from {given.min()} to {given.max()}, which are neither all "
            f"labels of the data's rows nor all positions from 0 to {len(index) - 1:,}. To leave "
            'rows out, pass data.index.drop(labels), or "-c(3, 7)", which counts from 1.'
        )
    if not are_positions:
        return _labelled(given, index)
    positions = numbers.astype(np.intp)
    if are_labels and not np.array_equal(np.sort(positions), np.sort(index.get_indexer_for(given))):
        raise DataError(
            "subset holds numbers that pick different rows as labels of the data's index and as "
            "positions from 0. Pass pandas.Index(subset) for labels, or data.index[subset] for "
            "positions; or renumber the rows with reset_index(drop=True)."
        )
    return positions


def _labelled(labels: pd.Index, index: pd.Index) -> Indices:
    if labels.equals(index):
        return np.arange(len(index))
    if labels.empty:
        return np.arange(0)
    distinct = index.unique()
    is_alike = labels.nlevels == index.nlevels
    places = distinct.get_indexer(labels) if is_alike else np.full(len(labels), -1)
    if (places < 0).any():
        lacking = listing(map(repr, labels[places < 0][:3].tolist()))
        raise DataError(f"subset has labels that no row of the data has, such as {lacking}.")
    if index.is_unique:
        return places
    if (shared := distinct.isin(index[index.duplicated()])[places]).any():
        raise DataError(
            f"subset has the label {labels[shared].tolist()[0]!r}, which several rows have. Pass "
            "data.index.isin(labels) for all such rows, or renumber the rows with reset_index()."
        )
    return np.flatnonzero(~index.duplicated())[places]


def numbered_positions(numbers: Floats, rows: int, label: str) -> Indices:
    """R's row numbers, which count from 1 and leave rows out if they are negative."""
    places = np.abs(numbers)
    if not ((places % 1 == 0) & (places >= 1) & (places <= rows)).all():
        raise DataError(
            f'{label} must be a condition, or row numbers from 1 to {rows:,} such as "1:20" or '
            '"-c(3, 7)". Pass positions from 0 as an array or a list, and not as an R expression.'
        )
    positions = places.astype(np.intp) - 1
    if (numbers > 0).all():
        return positions
    if (numbers > 0).any():
        raise DataError(f"{label} mixes rows to keep with rows to leave out.")
    return np.delete(np.arange(rows), positions)
