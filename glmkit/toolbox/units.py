"""The groups of rows that resampling keeps together: folds and clusters."""

from __future__ import annotations

from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from glmkit.arrays import Indices
from glmkit.errors import DataError, OptionError, listing
from glmkit.formula.evaluate import Scope
from glmkit.formula.memory import Memory
from glmkit.formula.syntax import Node
from glmkit.formula.values import array_of
from glmkit.labelled import level_index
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
    try:
        return _units_by(
            fit, clusterings(fit._data, fit._call.data_name is not None, given), option
        )
    except DataError as error:
        raise DataError(str(error).replace("cluster ", f"{option} ", 1)) from None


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
