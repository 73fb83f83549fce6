"""The columns that `robust` and `test` read: the rows' clusters, and their order in time."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glmkit.arrays import Indices
from glmkit.errors import DataError, GlmkitWarning, OptionError, warn
from glmkit.formula.deparse import deparse
from glmkit.formula.evaluate import Scope
from glmkit.formula.frames import Data
from glmkit.formula.memory import Levels, Memory
from glmkit.formula.syntax import Name, Node, parse, summands
from glmkit.formula.values import Factor, Numeric, Value
from glmkit.formula.variables import as_factor, recoded
from glmkit.inference.robust import sandwich
from glmkit.sources.groups import check_none_missing
from glmkit.sources.model_data import ModelData
from glmkit.toolbox.arguments import header, with_callers_variables

Labelled = tuple[str, Node | Value]  # a column as an expression or as values, after its label


def clusterings(data: ModelData, has_data: bool, cluster: Any) -> list[Labelled]:
    """Each way of clustering, with its label. Without `has_data`, names are the caller's."""
    if isinstance(cluster, str):
        if cluster in header(data.origin):
            return [(cluster, Name(cluster))]
        # As in an R formula, ~firm + year is two ways.
        whole = parse(cluster.strip().removeprefix("~"))
        signs, nodes = zip(*summands(whole), strict=True)
        ways = [whole] if "-" in signs else nodes
        return [(deparse(node), _column(data, has_data, node)) for node in ways]
    if isinstance(cluster, list | tuple) and not cluster:
        raise OptionError("cluster is empty: name at least one column.")
    if several := _several(cluster):
        return [found for way in several for found in clusterings(data, has_data, way)]
    return [_array(data, cluster, "cluster")]


def ordering(data: ModelData, has_data: bool, order: Any, option: str) -> list[Labelled]:
    """The columns of the rows' times, such as a year and then a month."""
    if keys := _several(order):
        return [found for key in keys for found in ordering(data, has_data, key, option)]
    if not isinstance(order, str):
        return [_array(data, order, option)]
    node = Name(order) if order in header(data.origin) else parse(order.strip().removeprefix("~"))
    return [(deparse(node), _column(data, has_data, node))]


def _several(given: Any) -> Sequence[Any]:
    """The columns of a frame or of a list of them. A list of labels has none."""
    if isinstance(given, pd.DataFrame):
        given = [column for _, column in given.items()]
    elif hasattr(given, "get_columns"):  # a polars frame
        given = given.get_columns()
    is_short = isinstance(given, list | tuple) and len(given) <= sandwich.MAX_WAYS
    return given if is_short and all(hasattr(each, "__len__") for each in given) else ()


def periods_of(data: ModelData, keys: Sequence[Labelled]) -> Indices:
    """For each row used, how many distinct times come before its own."""
    periods, *others = (_ranks(data, *key) for key in keys)
    for ranks in others:
        periods = np.unique(periods * data.rows + ranks, return_inverse=True)[1]
    return periods


def _ranks(data: ModelData, label: str, column: Node | Value) -> Indices:
    if isinstance(column, Node):
        column = Scope(data.table, Memory(), data.recipe.context).evaluate(column)
    if isinstance(column, Factor):
        if not column.ordered:
            raise DataError(
                f"{label} is text or unordered categories, whose sorted order need not be that of "
                "time. Give numbers, dates, as from as.Date(), or categories as from ordered()."
            )
        codes = recoded(column, tuple(Levels.of(column).result()), label, None).codes
        column = Numeric(np.where(codes < 0, np.nan, codes))
    if column.data.shape != (data.frame_rows,):
        raise DataError(f"{label} must have one value for each of the {data.frame_rows:,} rows.")
    times = column.data if data.used is None else column.data[data.used]
    check_none_missing(label, int(np.isnan(times).sum()))
    return np.unique(times, return_inverse=True)[1]


def _column(data: ModelData, has_data: bool, node: Node) -> Node | Value:
    """The expression or, for a fit to the caller's variables, its value among those."""
    if has_data:
        return node
    table = with_callers_variables(data.table, [node], data.recipe.context)
    return deepcopy(data.scope(table).evaluate(node))


def _array(data: ModelData, given: Any, option: str) -> Labelled:
    label = str(getattr(given, "name", None) or option)
    return label, _copied(data, given, label)


def _copied(data: ModelData, cluster: Any, label: str) -> Value:
    """A private copy, with a place for each of the frame's rows."""
    if data.data is None:
        raise DataError(f"The fit holds no rows in memory, so name a column in place of {label}.")
    used, rows = data.used, data.frame_rows
    if not _is_for_rows_used(data, cluster, label):
        return deepcopy(data.table.vector(cluster, label))
    value = Data(pd.DataFrame(index=data.index)).vector(cluster, label)
    factor, codes = as_factor(value, label), np.full(rows, -1)
    codes[used] = factor.codes
    if (codes[used] != factor.codes).any():
        raise DataError(
            f"{label} puts copies of one row, which subset repeats, in different clusters. "
            "Fit a frame that holds the copies, such as data.iloc[rows]."
        )
    if isinstance(value, Factor):
        return factor.holding(codes)
    return replace(factor, codes=codes, ordered=True, declared=True)  # numbers keep their order


def _is_for_rows_used(data: ModelData, cluster: Any, label: str) -> bool:
    """Or else for the frame's rows. Length cannot tell if a subset reorders or resamples."""
    used, rows = data.used, data.frame_rows
    if used is None or not hasattr(cluster, "__len__") or len(cluster) != data.rows:
        return False
    if rows != data.rows:
        return True
    if isinstance(cluster, pd.Series):
        return bool(cluster.index.equals(data.index))
    if (np.arange(rows)[used] != np.arange(rows)).any():
        warn(
            f"{label} is read in the order of the data's rows, though subset takes as many in "
            "another. To say which you mean, name a column, or give a Series with the index of "
            "the data or of fit.residuals.",
            GlmkitWarning,
        )
    return False
