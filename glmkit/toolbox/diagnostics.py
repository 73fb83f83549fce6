"""A fit's robust covariances, diagnostics and effects."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from glmkit.errors import (
    DataError,
    GlmkitWarning,
    InputTypeError,
    OptionError,
    check_choice,
    check_level,
    warn,
)
from glmkit.formula.containers import in_memory
from glmkit.formula.deparse import deparse
from glmkit.formula.frames import Data
from glmkit.formula.syntax import Name, Node, parse, summands
from glmkit.formula.values import Value
from glmkit.formula.variables import as_factor
from glmkit.inference.diagnostics import checks, collinearity, influence
from glmkit.inference.effects import emmeans, margins
from glmkit.inference.robust import sandwich
from glmkit.models.generalised.likelihood import NO_VARIANCE
from glmkit.models.generalised.regression import RegressionFit
from glmkit.report.findings import Findings
from glmkit.report.table import Table
from glmkit.toolbox.refitting import header, with_callers_variables


class _Sandwich(NamedTuple):
    """What `robust` was asked for, in a form that holds for any model of the same data."""

    type: str
    clusterings: Sequence[tuple[str, Node | Value]]  # each way's label and column


class Diagnostics(RegressionFit):
    """The methods of lm and glm fits that question the model, or say what it means."""

    _sandwich: _Sandwich | None = None

    def robust(
        self, type: Literal["HC0", "HC1", "HC2", "HC3"] | None = None, *, cluster: Any = None
    ) -> Self:
        """The same fit with a sandwich covariance behind every table, interval and plot.

        - `type`: as in R's sandwich package, by default "HC3". With clusters it is "HC1" for an
          lm and "HC0" for a glm.
        - `cluster`: a column's name, an R expression, an array or a Series; or, to cluster
          several ways, a list or a DataFrame of them. Tests and intervals then use t and F with
          one degree of freedom less than there are clusters, in the way that has fewest.

        >>> import glmkit as gk
        >>> fit = gk.lm("mpg ~ wt", gk.dataset("mtcars"))
        >>> fit.robust().std_errors.round(3).tolist()
        [2.427, 0.738]
        >>> fit.robust(cluster="carb").std_errors.round(3).tolist()
        [3.136, 0.848]
        """
        check_choice("type", type, (None, *sandwich.TYPES))
        if cluster is None:
            return self._with_sandwich(_Sandwich(type or "HC3", ()))
        if type in ("HC2", "HC3"):
            raise OptionError(f'With cluster=, type must be "HC0" or "HC1", not "{type}".')
        kind = type or ("HC1" if self._regression.is_lm else "HC0")
        return self._with_sandwich(_Sandwich(kind, self._clusterings(cluster)))

    def _with_sandwich(self, asked: _Sandwich) -> Self:
        if not self.df_residual:
            raise DataError("The fit has no residual degrees of freedom to estimate errors from.")
        with np.errstate(all="ignore"):
            if asked.clusterings:
                labels, columns = zip(*asked.clusterings, strict=True)
                robust = sandwich.clustered(self._regression, columns, labels, asked.type)
            else:
                robust = sandwich.heteroskedastic(self._regression, asked.type)
        for caveat in robust.caveats:
            warn(caveat, GlmkitWarning)
        fit = self.__class__(self._call, replace(self._regression, robust=robust))
        fit._sandwich = asked
        return fit

    def _clusterings(self, cluster: Any) -> list[tuple[str, Node | Value]]:
        """Each way of clustering, with its label."""
        if isinstance(cluster, str):
            if cluster in header(self._data.origin):
                return [(cluster, Name(cluster))]
            # As in an R formula, ~firm + year is two ways.
            whole = parse(cluster.strip().removeprefix("~"))
            signs, nodes = zip(*summands(whole), strict=True)
            ways = [whole] if "-" in signs else nodes
            return [(deparse(node), self._cluster_column(node)) for node in ways]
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
                return [found for way in cluster for found in self._clusterings(way)]
        label = str(getattr(cluster, "name", None) or "cluster")
        return [(label, self._cluster_array(cluster, label))]

    def _cluster_column(self, node: Node) -> Node | Value:
        """The expression or, for a fit to the caller's variables, its value among those."""
        if self._call.data_name is not None:
            return node
        table = with_callers_variables(self._data.table, [node], self._data.recipe.context)
        return deepcopy(self._data.scope(table).evaluate(node))

    def _cluster_array(self, cluster: Any, label: str) -> Value:
        """A private copy, with a place for each of the frame's rows."""
        if self._data.data is None:
            raise DataError("The fit holds no rows in memory, so cluster must name a column.")
        used, rows = self._data.used, self._data.frame_rows
        if not self._is_for_rows_used(cluster, label):
            return deepcopy(self._data.table.vector(cluster, label))
        factor = as_factor(Data(pd.DataFrame(index=self._data.index)).vector(cluster, label), label)
        codes = np.full(rows, -1)
        codes[used] = factor.codes
        if (codes[used] != factor.codes).any():
            raise DataError(
                f"{label} puts copies of one row, which subset repeats, in different clusters. "
                "Fit a frame that holds the copies, such as data.iloc[rows]."
            )
        return replace(factor, codes=codes)

    def _is_for_rows_used(self, cluster: Any, label: str) -> bool:
        """Or else for the frame's rows. Length cannot tell if a subset reorders or resamples."""
        used, rows = self._data.used, self._data.frame_rows
        if used is None or not hasattr(cluster, "__len__") or len(cluster) != self.nobs:
            return False
        if rows != self.nobs:
            return True
        if isinstance(cluster, pd.Series):
            return bool(cluster.index.equals(self._data.index))
        if (np.arange(rows)[used] != np.arange(rows)).any():
            warn(
                f"{label} is read in the order of the data's rows, though subset takes as many in "
                "another. To say which you mean, name a column, or give a Series with the index of "
                "the data or of fit.residuals.",
                GlmkitWarning,
            )
        return False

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
            newdata = in_memory(newdata)  # a query need not give its rows in one order twice
            predicted = self.predict(newdata, "response", se_fit=True)
            frame = Data(newdata).to_pandas()
            added = {"fitted": predicted["fit"], "se_fit": predicted["se_fit"]}
        return frame.assign(**{f".{name}": column.to_numpy() for name, column in added.items()})

    def vif(self) -> Table:
        """Each term's generalised variance inflation factor, as R's `car::vif` gives it.

        The last column is how many times wider collinearity makes an interval. It describes the
        design, so a robust covariance does not change it.

        >>> import glmkit as gk
        >>> gk.lm("mpg ~ wt + factor(cyl) + hp", gk.dataset("mtcars")).vif()
                        GVIF Df GVIF^(1/(2*Df))
        wt          2.580877  1        1.606511
        factor(cyl) 5.105811  2        1.503198
        hp          3.496014  1        1.869763
        """
        if not self._data.design.columns:
            raise DataError("The model has no terms, and so no variance inflation.")
        with np.errstate(all="ignore"):
            frame = collinearity.vif(self._regression)
        notes = {
            "Without an intercept, the factors count a column's mean as collinearity.": (
                not self._data.design.terms.intercept
            ),
            "Inf marks terms in an exact relation.": self._estimate.aliasing,
            "NA marks terms with infinite coefficients.": self._estimate.recession,
        }
        return Table(frame, notes=[note for note, applies in notes.items() if applies])

    def check(self) -> Findings:
        """What is wrong with this fit, in plain words, and which call mends it.

        The result is false for a sound model. Each of its `findings` has a `kind` and a `message`.

        >>> import glmkit as gk
        >>> fit = gk.glm("breaks ~ wool + tension", gk.dataset("warpbreaks"), family="poisson")
        >>> [finding.kind for finding in fit.check()]
        ['overdispersion']
        >>> fit.robust().check()
        No problems found.
        """
        with np.errstate(all="ignore"):
            return Findings(checks.check(self._regression))

    def margins(
        self, variables: str | Sequence[str] | None = None, *, level: float = 0.95
    ) -> Table:
        """Average marginal effects on the response scale, for all or some of the data's variables.

        A number's effect is its slope through every term and offset that uses it. A factor's is
        the difference from its first level. Both are averaged over the rows, with their weights.
        A step, such as `floor(age / 10)`, gets a row of its own, whose name says what is compared.

        >>> import glmkit as gk
        >>> fit = gk.glm("am ~ log(wt) + hp", gk.dataset("mtcars"), family="binomial")
        >>> fit.margins("wt").to_frame().round(3)[["estimate", "std_error"]]
            estimate  std_error
        wt    -0.363      0.048
        """
        names = [variables] if isinstance(variables, str) else variables
        if names is not None and not (
            np.iterable(names) and all(isinstance(n, str) for n in names)
        ):
            raise InputTypeError(f"variables must be a name or a list of names, not {variables!r}.")
        with np.errstate(all="ignore"):
            frame = margins.margins(
                self._regression, list(names if names is not None else []), check_level(level)
            )
        return self._effects(frame, "Average marginal effects", level, [])

    def emmeans(
        self,
        term: str | Sequence[str],
        pairwise: bool = False,
        *,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        type: Literal["link", "response"] = "link",
        level: float = 0.95,
    ) -> Table:
        """Estimated marginal means, or their Tukey-adjusted pairs, as R's emmeans gives them.

        - `term`: a variable, or several as a list or as "a * b". "a | b" is `by="b"`.
        - `by`: variables within whose levels the pairs are compared.
        - `at`: values for covariates, in place of their means; or some of a factor's levels.
        - `type`: "response" undoes the link and any transformation of the response. Pairs become
          ratios under a log, and odds ratios under a logit.

        >>> import glmkit as gk
        >>> fit = gk.lm("breaks ~ wool * tension", gk.dataset("warpbreaks"))
        >>> fit.emmeans("tension", pairwise=True).to_frame().round(4)[["estimate", "p_value"]]
                  estimate  p_value
        contrast
        L - M      10.0000   0.0229
        L - H      14.7222   0.0006
        M - H       4.7222   0.4049
        """
        check_choice("type", type, ("link", "response"))
        check_choice("pairwise", pairwise, (False, True))
        if not isinstance(at, Mapping | None):
            raise InputTypeError(f"at must be a dict of variables and their values, not {at!r}.")
        compared, within = emmeans.specification(term, by, self._data.table.names)
        with np.errstate(all="ignore"):
            frame, notes = emmeans.emmeans(
                self._regression,
                compared,
                within,
                at or {},
                pairwise=pairwise,
                on_response_scale=type == "response",
                level=check_level(level),
            )
        heading = "Pairwise comparisons" if pairwise else "Estimated marginal means"
        return self._effects(frame, heading, level, notes)

    def _effects(self, frame: pd.DataFrame, heading: str, level: float, notes: list[str]) -> Table:
        if np.isinf(frame["std_error"]).any():
            notes.append("An infinite error marks what depends on a coefficient under separation.")
        if robust := self._regression.robust:
            notes.append(f"Standard errors are robust: {robust.description}.")
            if (frame["std_error"].isna() & frame["estimate"].notna()).any():
                notes.append(f"An error is missing where {NO_VARIANCE}.")
        heading = f"{heading}, with {100 * level:g}% intervals"
        return Table(frame, heading=heading, notes=notes, digits=4)
