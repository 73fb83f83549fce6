"""The bootstrap: refits to rows or clusters that are drawn with replacement."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glmkit.arrays import Floats, Indices
from glmkit.errors import DataError, InputTypeError, OptionError, as_typed, check_count, listing
from glmkit.formula.variables import FactorVariable
from glmkit.inference.resampling.attempts import Attempt, Problem, account, attempt, each
from glmkit.inference.resampling.bootstrap_table import Bootstrap
from glmkit.inference.resampling.samples import MAX_DRAWN_VALUES, repeats, streams
from glmkit.report.table import Table
from glmkit.results.coefficients import Coefficients
from glmkit.results.scores import row_counts
from glmkit.sources.model_data import ModelData
from glmkit.toolbox.row_refits import Refitter
from glmkit.toolbox.support import Part
from glmkit.toolbox.units import Units, own_clusters, units_of

if TYPE_CHECKING:
    from glmkit.toolbox.fit import Fit

_FEW_UNITS = 30
_FEW_DRAWS = 199


def bootstrap(
    fit: Fit, n: int, seed: Any, cluster: Any, statistic: Callable[[Any], Any] | None
) -> Bootstrap:
    clusters = (
        own_clusters(fit, "cluster") if cluster is None else units_of(fit, cluster, "cluster")
    )
    resampler = _Resampler(fit, clusters, keeps_copies=statistic is not None)
    measure: Callable[[Fit], Floats]
    if statistic is None:
        estimates, measure = _own_coefficients(fit), partial(_coefficients, fit._coefficients)
    else:
        # A refit has the model's own covariance, and so must the estimate that it is compared with.
        estimates, measure = _measured(resampler.whole() if fit._robust else fit, statistic)
    size, units, notes = resampler.size, "rows", []
    if clusters:
        units = "clusters" + f" by {clusters.name}" * (clusters.name != "cluster")
    if size < _FEW_UNITS:
        notes.append(f"With only {size} {units}, the intervals tend to be too narrow.")
    what = f"resamples of {size:,} {units}"
    return _drawn(fit, resampler.refit, n, seed, estimates, measure, what, notes)


def parametric_bootstrap(
    fit: Fit,
    refit: Callable[[np.random.Generator], Fit],
    n: int,
    seed: Any,
    statistic: Callable[[Any], Any] | None,
    others: Callable[[Any], pd.Series],
) -> Bootstrap:
    """`refit` draws its own responses. `others` gives the parameters beside the coefficients."""

    def parameters(each: Fit) -> pd.Series:
        values = pd.Series(_coefficients(fit._coefficients, each), fit._coefficient_names)
        return pd.concat([values, others(each)])

    estimates, measure = _measured(fit, parameters if statistic is None else statistic)
    what = "refits to responses drawn from the model"
    return _drawn(fit, partial(attempt, refit), n, seed, estimates, measure, what, [])


def _measured(fit: Fit, statistic: Any) -> tuple[pd.Series, Callable[[Fit], Floats]]:
    if not callable(statistic):
        raise InputTypeError(f"statistic must be a function of a fit, not {as_typed(statistic)}.")
    estimates = _numbers(statistic(fit))
    return estimates, partial(_statistic, statistic, estimates.index)


def _drawn(
    fit: Fit,
    resample: Callable[[np.random.Generator], Attempt[Fit]],
    n: int,
    seed: Any,
    estimates: pd.Series,
    measure: Callable[[Fit], Floats],
    what: str,
    cautions: list[str],
) -> Bootstrap:
    count, attempts = check_count("n", n, 2, MAX_DRAWN_VALUES // len(estimates)), []
    # The user's function runs on the user's thread, in order, so it need not be thread-safe.
    for refit in each(resample, streams(seed, count), "resamples", count):
        found = attempt(measure, refit.result) if refit.result else Attempt(None, [])
        attempts.append(Attempt(found.result, refit.problems + found.problems))
    problems, notes = account(attempts, range(count), "resample")
    nothing = np.full(len(estimates), np.nan)
    draws = np.array([nothing if one.result is None else one.result for one in attempts])
    heading = f"Bootstrap of {fit._terms.text}: {count:,} {what}"
    notes += cautions
    if count < _FEW_DRAWS:
        notes.append("So few resamples give only rough intervals.")
    return Bootstrap(estimates, draws, problems, heading, notes)


class _Resampler:
    """Without `keeps_copies`, a row that is drawn twice may be one row of twice the weight."""

    def __init__(self, fit: Fit, clusters: Units | None, keeps_copies: bool) -> None:
        self._fit, self._refitter, self._keeps_copies = fit, Refitter(fit), keeps_copies
        self._factors, self._frequencies = dict(_factors(fit._data)), None
        self._codes = clusters.codes if clusters else np.arange(len(fit._data.index))
        self.size = len(clusters.labels) if clusters else fit.nobs  # the units in each resample
        if fit._repeats and not clusters:
            self._frequencies = fit._data.source.gather(row_counts)
            self.size += fit._repeats

    def whole(self) -> Fit:
        """The fit to all the rows, made as a refit is."""
        return self._as_counted(self._refitter.on_rows(np.arange(self._fit.nobs)))

    def refit(self, rng: np.random.Generator) -> Attempt[Fit]:
        if self._frequencies is None:
            counts = repeats(self._codes, self.size, rng)
        else:
            counts = rng.multinomial(self.size, self._frequencies / self._frequencies.sum())
        refit = attempt(self._refit, counts)
        if lost := [
            n for n, codes in self._factors.items() if not np.bincount(codes, counts).all()
        ]:
            refit.problems.insert(
                0, Problem("lost level", f"A level of {listing(lost)} has no rows.")
            )
        elif refit.result and _rank(refit.result) < _rank(self._fit):
            refit.problems.append(Problem("aliasing", "Some coefficients cannot be estimated."))
        return refit

    def _refit(self, counts: Indices) -> Fit:
        if self._frequencies is None:
            refit = self._refitter.on_repeats(counts, as_weights=not self._keeps_copies)
        else:
            refit = self._refitter.on_counts(counts)
        return self._as_counted(refit) if self._keeps_copies else refit

    def _as_counted(self, refit: Fit) -> Fit:
        return refit.robust(frequencies=True) if self._fit._repeats else refit


def _factors(data: ModelData) -> Iterator[tuple[str, Indices]]:
    for at, variable in data.design.variables.items():
        if isinstance(variable, FactorVariable):
            yield (
                variable.label,
                pd.factorize(data.groups(data.design.terms.variables[at]).codes)[0],
            )


def _rank(fit: Fit) -> int:
    return len(fit._coefficients.free) if Part.COEFFICIENTS in fit._PARTS else 0


def _own_coefficients(fit: Fit) -> pd.Series:
    if not _rank(fit):
        raise OptionError(
            f"This fit of {fit._call.function.__name__} has no coefficients to draw. Give "
            "statistic=, a function from a fit to some numbers."
        )
    return pd.Series(_coefficients(fit._coefficients, fit), fit._coefficient_names.view())


def _coefficients(own: Coefficients, refit: Fit) -> Floats:
    """Infinite under separation, and NaN where a resample leaves them open.

    If the reference level is lost, R's rule would keep the others, but with another meaning.
    """
    found = refit._coefficients
    values = np.where(found.infinite, np.copysign(np.inf, found.values), found.values)
    is_open = found.related if len(found.free) < len(own.free) else found.aliased
    return np.where(is_open, np.nan, values)


def _statistic(statistic: Callable[[Any], Any], labels: pd.Index, refit: Fit) -> Floats:
    found = _numbers(statistic(refit))
    if isinstance(labels, pd.RangeIndex) and len(found) != len(labels):
        raise DataError(f"statistic gave {len(found):,} numbers, and {len(labels):,} for the fit.")
    return (found if found.index.equals(labels) else found.reindex(labels)).to_numpy(copy=True)


def _numbers(given: Any) -> pd.Series:
    """A statistic's value, with its own labels if it has any. Of a table, it is the estimates."""
    value = given
    if isinstance(given, Table):
        value = (frame := given.to_frame()).get("estimate", frame)
    try:
        if isinstance(value, pd.DataFrame):
            value = value.stack(future_stack=True)
        elif not isinstance(value, pd.Series | Mapping) and value is not None:
            value = np.ravel(value) if np.ndim(value) else {"statistic": value}
        if len(numbers := pd.Series(value, dtype=float, copy=True)):
            return numbers
    except (TypeError, ValueError):
        pass
    raise InputTypeError(
        "statistic must return a number, or an array, dict, Series, DataFrame or table of numbers "
        f"alone, not {as_typed(given)}."
    )
