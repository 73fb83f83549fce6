"""A fit's robust covariances, diagnostics and effects."""

from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from glmkit.errors import DataError, GlmkitWarning, OptionError, check_choice, warn
from glmkit.formula.deparse import deparse
from glmkit.formula.frames import Data
from glmkit.formula.syntax import Name, Node, parse, summands
from glmkit.formula.values import Value
from glmkit.inference import influence, sandwich
from glmkit.models.fit import Fit


class Diagnostics(Fit):
    """The methods of lm and glm fits that question the model, or say what it means."""

    def robust(
        self, type: Literal["HC0", "HC1", "HC2", "HC3"] | None = None, *, cluster: Any = None
    ) -> Self:
        """The same fit with a sandwich covariance behind every table, interval and plot.

        - `type`: as in R's sandwich package, by default "HC3". With clusters it is "HC1" for an
          lm and "HC0" for a glm.
        - `cluster`: a column's name, an R expression, an array or a Series; or, to cluster
          several ways, a list or a DataFrame of them.

        >>> import glmkit as gk
        >>> fit = gk.lm("mpg ~ wt", gk.dataset("mtcars"))
        >>> fit.robust().std_errors.round(3).tolist()
        [2.427, 0.738]
        >>> fit.robust(cluster="carb").std_errors.round(3).tolist()
        [3.136, 0.848]
        """
        check_choice("type", type, (None, *sandwich.TYPES))
        regression = self._regression
        if not self.df_residual:
            raise DataError("The fit has no residual degrees of freedom to estimate errors from.")
        if cluster is not None and type in ("HC2", "HC3"):
            raise OptionError(f'With cluster=, type must be "HC0" or "HC1", not "{type}".')
        with np.errstate(all="ignore"):
            if cluster is None:
                robust = sandwich.heteroskedastic(regression, type or "HC3")
            else:
                labels, columns = zip(*self._clusterings(cluster), strict=True)
                kind = type or ("HC1" if regression.is_lm else "HC0")
                robust = sandwich.clustered(regression, columns, labels, kind)
        for caveat in robust.caveats:
            warn(caveat, GlmkitWarning)
        return self.__class__(self._call, replace(regression, robust=robust))

    def _clusterings(self, cluster: Any) -> list[tuple[str, Node | Value]]:
        """Each way of clustering, with its label."""
        if isinstance(cluster, str):
            if self._data.data is not None and cluster in self._data.data:
                return [(cluster, Name(cluster))]
            # As in an R formula, ~firm + year is two ways.
            nodes = summands(parse(cluster.strip().removeprefix("~")))
            return [(deparse(node), node) for _, node in nodes]
        if isinstance(cluster, pd.DataFrame):
            cluster = [column for _, column in cluster.items()]
        if isinstance(cluster, list | tuple):
            if not cluster:
                raise OptionError("cluster is empty: name at least one column.")
            holds_labels = len(cluster) > sandwich.MAX_WAYS or not all(
                isinstance(way, str) or hasattr(way, "__len__") for way in cluster
            )
            if not holds_labels:
                return [found for way in cluster for found in self._clusterings(way)]
        label, table = str(getattr(cluster, "name", None) or "cluster"), self._data.table
        if (
            hasattr(cluster, "__len__")
            and len(cluster) == self.nobs
            and self._data.used is not None
        ):
            table = Data(pd.DataFrame(index=self._data.index))
        return [(label, table.vector(cluster, label))]

    def influence(self) -> pd.DataFrame:
        """R's `hat`, `cooks_distance`, `rstandard`, `rstudent` and `dffits` for each row used.

        All but `hat` are NaN for a row of leverage 1. A robust covariance does not change them.

        >>> import glmkit as gk
        >>> gk.lm("dist ~ speed", gk.dataset("cars")).influence().round(3).loc[[48]]
              hat  cooks_distance  rstandard  rstudent  dffits
        48  0.074            0.34      2.919     3.185     0.9
        """
        return self._predicted(None, influence.Influence.of(self._regression), influence.COLUMNS)

    def augment(self, newdata: Any = None) -> pd.DataFrame:
        """The rows used, with `.fitted`, `.resid` and the columns of `influence` after a dot.

        `.fitted` is on the response scale. With `newdata`, it is those rows with `.fitted` and
        its standard error, `.se_fit`.

        >>> import glmkit as gk
        >>> fit = gk.lm("dist ~ speed", gk.dataset("cars"))
        >>> fit.augment().head(1).round(2).iloc[:, :6]
           speed  dist  .fitted  .resid  .hat  .cooks_distance
        0      4     2    -1.85    3.85  0.11              0.0
        >>> fit.augment({"speed": [21]}).round(2)
           speed  .fitted  .se_fit
        0     21     65.0     3.19
        """
        if newdata is None:
            frame = self._data.frame()
            added = {"fitted": self.fitted_values, "resid": self.residuals}
            added |= {str(name): column for name, column in self.influence().items()}
        else:
            predicted = self.predict(newdata, "response", se_fit=True)
            frame = Data(newdata).to_pandas()
            added = {"fitted": predicted["fit"], "se_fit": predicted["se_fit"]}
        return frame.assign(**{f".{name}": column.to_numpy() for name, column in added.items()})
