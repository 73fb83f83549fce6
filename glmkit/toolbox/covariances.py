"""What `robust` was asked for, in a form that holds for any model of the same data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from glmkit.errors import (
    DataError,
    GlmkitWarning,
    OptionError,
    check_choice,
    check_flag,
    check_positive,
    check_whole,
    warn,
)
from glmkit.inference.robust import sandwich
from glmkit.inference.robust.few_clusters import POWERS, few_clusters
from glmkit.inference.robust.frequencies import MODEL_BASED, model_based, repeats_in
from glmkit.inference.robust.given import given
from glmkit.inference.robust.newey_west import newey_west
from glmkit.inference.robust.understated import noting_lone_codes
from glmkit.results.coefficients import Coefficients
from glmkit.results.scores import Scores
from glmkit.toolbox.alignment import Alignment
from glmkit.toolbox.clustering import Labelled, clusterings, ordering, periods_of
from glmkit.toolbox.support import require_option

if TYPE_CHECKING:
    from glmkit.toolbox.fit import Fit

TYPES = (*sandwich.TYPES, "HAC", *POWERS)


class CovarianceRequest(NamedTuple):
    type: str | None = None  # of sandwich, if any
    ways: Sequence[Labelled] = ()  # of clustering
    lags: int | None = None
    order: Sequence[Labelled] = ()
    vcov: Coefficients | None = None  # with the user's matrix
    df: float | None = None
    frequencies: bool = False

    @staticmethod
    def of(
        fit: Fit, type: Any, cluster: Any, lags: Any, order: Any, vcov: Any, df: Any, counts: Any
    ) -> CovarianceRequest:
        """From the arguments of `robust`. Weights that counted rows go on doing so."""
        check_choice("type", type, (None, *TYPES))
        if not (df is None or (isinstance(df, Real) and float(df) == inf)):
            df = check_positive("df", df)
        before = fit._sandwich or CovarianceRequest()
        frequencies = check_flag("frequencies", counts) or before.frequencies
        is_serial = type == "HAC" or lags is not None or order is not None
        is_sandwich = is_serial or type is not None or cluster is not None
        if vcov is not None:
            if is_sandwich:
                raise OptionError("vcov= is a covariance already: give no type, cluster or lags.")
            return CovarianceRequest(vcov=given(_own(fit), vcov), df=df, frequencies=frequencies)
        if not is_sandwich and (df or counts):
            return before._replace(df=df or before.df, frequencies=frequencies)
        if is_serial and (type not in (None, "HAC") or cluster is not None):
            raise OptionError(
                'lags= and order= are for type="HAC", which takes no cluster=. For a panel, give '
                "either the units as cluster= or the time as order=."
            )
        data, has_data = fit._data, fit._call.data_name is not None
        ways = () if cluster is None else clusterings(data, has_data, cluster)
        return CovarianceRequest(
            "HAC" if is_serial else type or fit._SANDWICHES[bool(ways)],
            ways,
            None if lags is None else check_whole("lags", lags, 0),
            () if order is None else ordering(data, has_data, order, "order"),
            df=df,
            frequencies=frequencies,
        )

    def applied(self, fit: Fit) -> Coefficients:
        require_option(fit, f'robust("{self.type}")')
        if self.frequencies:
            require_option(fit, "robust(frequencies=True)")
        own = _own(fit)
        saved = own.robust  # only a loaded fit has one here
        repeats = repeats_in(fit._data) if self.frequencies else saved and saved.repeats
        if self.type:
            with np.errstate(all="ignore"):
                found = self._sandwich(replace(fit._scores, repeats=repeats), own)
        else:
            found = self.vcov or (own if saved else model_based(fit._likelihood, own, repeats or 0))
        robust, rule = (found.robust or MODEL_BASED)._replace(repeats=repeats), found.small_sample
        if self.df:
            robust, rule = robust._replace(df=self.df, df_vary=False), None
        for caveat in robust.caveats:
            warn(caveat, GlmkitWarning)
        return own.with_covariance(found.covariance, robust, rule)

    def _sandwich(self, scores: Scores, own: Coefficients) -> Coefficients:
        type, data = str(self.type), scores.data
        if scores.count <= len(own.free):
            raise DataError("The fit has no residual degrees of freedom to estimate errors from.")
        self._check(type, scores)
        if type == "HAC":
            periods = periods_of(data, self.order) if self.order else np.arange(data.rows)
            label = " and ".join(label for label, _ in self.order) or None
            found = newey_west(scores, own, self.lags, periods, label)
            return noting_lone_codes(found, data, {"period": periods})
        if not self.ways:
            return sandwich.heteroskedastic(scores, own, type)
        labels, columns = zip(*self.ways, strict=True)
        if type in POWERS:
            return few_clusters(scores, own, columns[0], labels[0], type)
        return sandwich.clustered(scores, own, columns, labels, type)

    def _check(self, type: str, scores: Scores) -> None:
        if type in (*sandwich.LEVERAGE_POWERS, *POWERS) and not scores.working:
            raise OptionError(
                f'Where rows have no leverage, type must be "HC0", "HC1" or "HAC", not "{type}".'
            )
        if type in sandwich.LEVERAGE_POWERS and self.ways:
            raise OptionError(
                f'With cluster=, type must be "HC0", "HC1", "CR2" or "CR3", not "{type}". '
                f'The counterpart of "{type}" is "CR{type[-1]}".'
            )
        if type in POWERS and len(self.ways) != 1:
            raise OptionError(
                f'"{type}" needs one column as cluster=, not {len(self.ways)}. Its counterpart for '
                f'single rows is "HC{type[-1]}", and several ways take "HC0" or "HC1".'
            )
        if type == "HAC" and self.frequencies and not self.order:
            raise OptionError("Rows that weights count have no order of their own: give order=.")
        if type not in sandwich.TYPES and not scores.data.source.in_memory:
            raise DataError(
                f'"{type}" needs all the rows in memory, and the fit read them in batches. Collect '
                'the data first, or use cluster= with "HC0" or "HC1".'
            )

    def carried(self, alignment: Alignment | None) -> CovarianceRequest:
        """For another model and, with an `alignment`, for the rows of other data."""
        remedy = "Update the plain fit, then call robust()"
        if self.vcov:
            raise OptionError(f"The vcov that was given holds only for this fit. {remedy}.")
        if alignment is None:
            return self
        alignment.check_context(column for _, column in [*self.ways, *self.order])
        ways = [(label, alignment.carried(way, "cluster", remedy)) for label, way in self.ways]
        order = [(label, alignment.carried(key, "order", remedy)) for label, key in self.order]
        return self._replace(ways=ways, order=order)


def _own(fit: Fit) -> Coefficients:
    """With the model's own df. A robust fit that was loaded has only its robust covariance."""
    likelihood = fit._likelihood
    if not (own := likelihood.coefficients).robust:
        return own
    return replace(own, df=likelihood.df_residual if likelihood.known_dispersion is None else inf)
