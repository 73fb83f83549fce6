"""The groups of rows that resampling keeps together: folds and clusters."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from glmkit.arrays import Indices
from glmkit.errors import DataError, OptionError, listing
from glmkit.formula.deparse import deparse
from glmkit.formula.evaluate import Scope
from glmkit.formula.memory import Memory
from glmkit.formula.syntax import Node
from glmkit.formula.values import array_of
from glmkit.labelled import level_index
from glmkit.sources.model_data import ModelData
from glmkit.toolbox.clustering import clusterings

if TYPE_CHECKING:
    from glmkit.toolbox.fit import Fit


class Units(NamedTuple):
    codes: Indices  # for each row used; all occur
    labels: pd.Index
    name: str = ""
    in_frame: Any = None  # a key for each of the frame's rows, used or not, if they have one


def is_by_row(folds: Any) -> bool:
    """Whether `folds=` gives each row's fold, and not a way to deal them."""
    return folds != "loo" if isinstance(folds, str) else not isinstance(folds, Real | None)


def kept_folds(data: ModelData, folds: Any) -> Any:
    """As a fit keeps them. An array is copied to the frame's rows, which an update can follow."""
    if isinstance(folds, str) or not is_by_row(folds):
        return folds
    with _named("folds"):
        (_, column), *others = clusterings(data, True, folds)
    if others:
        raise OptionError('folds must be one column. Join several, as in "interaction(a, b)".')
    return deparse(column) if isinstance(column, Node) else column


@contextmanager
def _named(option: str) -> Iterator[None]:
    """Errors that speak of a cluster are about this option."""
    try:
        yield
    except DataError as error:
        raise DataError(re.sub(r"\bcluster\b", option, str(error), count=1)) from None


def own_clusters(fit: Fit, option: str) -> Units | None:
    """A fit's covariance may say that its rows are not independent, and resampling must agree."""
    if fit._sandwich and fit._sandwich.ways:
        return _units_by(fit, fit._sandwich.ways, option)
    if fit._robust and fit._robust.allows_dependence and fit._data.source.in_memory:
        raise OptionError(
            f"This fit's errors ({fit._robust.label}) allow for dependent rows, and resampling "
            f"rows one by one does not. Name groups of rows in {option}=, such as long blocks of "
            "time, or use the fit as it was before robust()."
        )
    return None


def units_of(fit: Fit, given: Any, option: str) -> Units:
    """`given` is anything that `robust` takes for its clusters."""
    with _named(option):
        ways = clusterings(fit._data, fit._call.data_name is not None, given)
        return _units_by(fit, ways, option)


def _units_by(fit: Fit, ways: Any, option: str) -> Units:
    if len(ways) > 1:
        names = listing(name for name, _ in ways)
        raise OptionError(f"Resampling takes one grouping only, not {names}. Name it in {option}=.")
    data, [(name, column)] = fit._data, ways
    factor = data.groups(column)
    # In order of appearance, so that a seed draws the same rows from every kind of frame.
    codes, present = pd.factorize(factor.codes)
    if len(present) < 2:
        raise DataError(f"{name} has one value in all the rows used, and resampling needs two.")
    if isinstance(column, Node):
        column = Scope(data.table, Memory(), data.recipe.context).evaluate(column)
    in_frame = keys if len(keys := array_of(column)) == data.frame_rows else None
    return Units(codes, level_index(factor.levels).take(present), name, in_frame)
