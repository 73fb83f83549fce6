"""What `robust` was asked for, in a form that holds for any model of the same data."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmkit.errors import DataError, GlmkitWarning, OptionError, warn
from glmkit.formula.deparse import deparse
from glmkit.formula.frames import Data
from glmkit.formula.syntax import Name, Node, parse, summands
from glmkit.formula.values import Value
from glmkit.formula.variables import as_factor
from glmkit.inference.robust import sandwich
from glmkit.results.coefficients import Coefficients
from glmkit.results.scores import Scores
from glmkit.sources.model_data import ModelData
from glmkit.toolbox.alignment import Alignment
from glmkit.toolbox.arguments import header, with_callers_variables


class Sandwich(NamedTuple):
    type: str
    ways: Sequence[tuple[str, Node | Value]] = ()  # each way of clustering: its label and column

    def applied(self, scores: Scores, own: Coefficients) -> Coefficients:
        if scores.data.rows <= len(own.free):
            raise DataError("The fit has no residual degrees of freedom to estimate errors from.")
        if self.type in sandwich.LEVERAGE_POWERS and (self.ways or not scores.working):
            where = "With cluster=" if self.ways else "Where rows have no leverage"
            raise OptionError(f'{where}, type must be "HC0" or "HC1", not "{self.type}".')
        with np.errstate(all="ignore"):
            if self.ways:
                labels, columns = zip(*self.ways, strict=True)
                found = sandwich.clustered(scores, own, columns, labels, self.type)
            else:
                found = sandwich.heteroskedastic(scores, own, self.type)
        for caveat in found.robust.caveats if found.robust else ():
            warn(caveat, GlmkitWarning)
        return found

    def carried(self, alignment: Alignment) -> "Sandwich":
        """For the rows of other data."""
        alignment.check_context(way for _, way in self.ways)
        remedy = "Update the plain fit, then call robust()"
        ways = [(label, alignment.carried(way, "cluster", remedy)) for label, way in self.ways]
        return Sandwich(self.type, ways)


def clusterings(data: ModelData, has_data: bool, cluster: Any) -> list[tuple[str, Node | Value]]:
    """Each way of clustering, with its label. Without `has_data`, names are the caller's."""
    if isinstance(cluster, str):
        if cluster in header(data.origin):
            return [(cluster, Name(cluster))]
        # As in an R formula, ~firm + year is two ways.
        whole = parse(cluster.strip().removeprefix("~"))
        signs, nodes = zip(*summands(whole), strict=True)
        ways = [whole] if "-" in signs else nodes
        return [(deparse(node), _column(data, has_data, node)) for node in ways]
    if isinstance(cluster, pd.DataFrame):
        cluster = [column for _, column in cluster.items()]
    elif hasattr(cluster, "get_columns"):  # a polars frame
        cluster = cluster.get_columns()
    if isinstance(cluster, list | tuple):
        if not cluster:
            raise OptionError("cluster is empty: name at least one column.")
        holds_labels = len(cluster) > sandwich.MAX_WAYS or not all(
            isinstance(way, str) or hasattr(way, "__len__") for way in cluster
        )
        if not holds_labels:
            return [found for way in cluster for found in clusterings(data, has_data, way)]
    label = str(getattr(cluster, "name", None) or "cluster")
    return [(label, _array(data, cluster, label))]


def _column(data: ModelData, has_data: bool, node: Node) -> Node | Value:
    """The expression or, for a fit to the caller's variables, its value among those."""
    if has_data:
        return node
    table = with_callers_variables(data.table, [node], data.recipe.context)
    return deepcopy(data.scope(table).evaluate(node))


def _array(data: ModelData, cluster: Any, label: str) -> Value:
    """A private copy, with a place for each of the frame's rows."""
    if data.data is None:
        raise DataError("The fit holds no rows in memory, so cluster must name a column.")
    used, rows = data.used, data.frame_rows
    if not _is_for_rows_used(data, cluster, label):
        return deepcopy(data.table.vector(cluster, label))
    factor = as_factor(Data(pd.DataFrame(index=data.index)).vector(cluster, label), label)
    codes = np.full(rows, -1)
    codes[used] = factor.codes
    if (codes[used] != factor.codes).any():
        raise DataError(
            f"{label} puts copies of one row, which subset repeats, in different clusters. "
            "Fit a frame that holds the copies, such as data.iloc[rows]."
        )
    return replace(factor, codes=codes)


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
