"""Estimates with their covariance, and the Wald tests and intervals that follow from those."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from math import inf, nan
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from glmkit.arrays import Floats, Indices, Mask
from glmkit.errors import LimitError
from glmkit.formula.design import Design
from glmkit.immutable import cached, immutable
from glmkit.linalg.aliasing import NEGLIGIBLE, NullSpace
from glmkit.linalg.layout import Layout, unchanged
from glmkit.linalg.variance import Covariance
from glmkit.results.wald import Restriction, restriction_test, substitutes
from glmkit.sources.threads import single_threaded_blas

MAX_VCOV_COLUMNS = 20_000
NO_VARIANCE = (
    "the robust variance is negative, or only rounding error, as it is where rows are fitted "
    "exactly or their scores cancel within every cluster"
)


class Robust(NamedTuple):
    """What is to be said of a covariance that stands in for the model's own."""

    label: str  # such as "HC3" or "clustered by firm"
    caveats: tuple[str, ...] = ()  # given as warnings, and in the summary
    df: int | None = None  # of its t and F tests, where that is not the model's own

    @property
    def description(self) -> str:
        """The label, with the degrees of freedom that clusters leave."""
        if self.df is None:
            return self.label
        return f"{self.label}; t and F have {self.df:,} degree{'s' * (self.df > 1)} of freedom"

    @property
    def note(self) -> str:
        return f"Standard errors are robust: {self.description}."


@immutable
class Coefficients:
    """One for each of the design's columns, in each linear predictor in turn.

    The fields are for the layout's centred columns, which keeps their digits. Every property and
    method is for the user's columns.
    """

    design: Design
    layout: Layout
    centred: Floats  # zero where they are not `free`
    free: Indices
    find_covariance: Callable[[], Covariance] | None  # it can take another pass over the rows
    df: float = inf  # of Wald statistics; infinite where they are normal
    aliasing: NullSpace | None = None
    recession: NullSpace | None = None  # the directions in which the likelihood rises for ever
    predictors: tuple[str, ...] = ()  # the names of the linear predictors, if there are several
    is_posterior: bool = False  # the covariance is a posterior's, which gives no tests
    robust: Robust | None = None

    @cached
    def covariance(self) -> Covariance:
        assert self.find_covariance
        return self.find_covariance()

    def with_covariance(self, covariance: Covariance, robust: Robust | None) -> "Coefficients":
        df = robust.df if robust and robust.df else self.df
        return replace(self, find_covariance=covariance.itself, df=df, robust=robust)

    def with_covariance_of(self, other: "Coefficients", change: sparse.csc_array) -> "Coefficients":
        """With the covariance of the same model, whose columns times `change` are these."""
        from scipy.sparse.linalg import splu

        change = sparse.block_diag([change] * (len(self.predictors) or 1), format="csc")
        solve = splu(change).solve
        moved = other.covariance.mapped(lambda rows: solve(rows.T).T, unchanged(change))
        return self.with_covariance(moved, other.robust)

    @cached
    def names(self) -> list[str]:
        if not self.predictors:
            return self.design.names
        return [f"{label}:{name}" for label in self.predictors for name in self.design.names]

    def places(self, columns: Indices | range) -> Indices:
        """The coefficients of some of the design's columns, in every linear predictor."""
        starts = self.design.size * np.arange(len(self.predictors) or 1)
        return (starts[:, None] + np.asarray(columns, dtype=np.intp)).ravel()

    @property
    def magnitudes(self) -> Floats:
        """About the largest value that each coefficient multiplies."""
        return np.resize(self.layout.magnitudes, len(self.centred))

    @property
    def aliased(self) -> Mask:
        aliased = np.zeros(len(self.centred), dtype=bool)
        if self.aliasing:
            aliased[self.aliasing.columns] = True
        return aliased

    @property
    def infinite(self) -> Mask:
        """Those that separation leaves with no finite estimate."""
        if not self.recession:
            return np.zeros(len(self.centred), dtype=bool)
        return self.recession.involved(self.layout)

    @property
    def related(self) -> Mask:
        """Those whose columns are in an exact relation."""
        if not self.aliasing:
            return np.zeros(len(self.centred), dtype=bool)
        return self.aliasing.involved(self.layout)

    @property
    def multipliers(self) -> Floats:
        """The estimates, with zero for those that are left out."""
        return self.layout.to_user(self.centred)

    @cached
    def values(self) -> Floats:
        """The estimates, NaN where aliased."""
        values = self.multipliers
        if self.aliasing:
            values[self.aliasing.columns] = nan
        return values

    @cached
    def std_errors(self) -> Floats:
        """NaN where aliased or unknown, and infinite where the coefficient is."""
        if not self.find_covariance:
            return np.full(len(self.centred), nan)
        # A long, thin product would leave BLAS's threads spinning on the next fit's cores.
        with single_threaded_blas() if self.covariance.basis else nullcontext():
            variances = self.covariance.variances(self.layout)
        if self.covariance.signs is not None:
            variances[variances < 0] = nan
        errors = np.sqrt(variances)
        if self.aliasing or self.recession:
            errors[self.infinite], errors[self.aliased] = inf, nan
        return errors

    def vcov(self) -> Floats:
        """NaN in the row and column of a coefficient that is aliased or infinite."""
        if len(self.centred) > MAX_VCOV_COLUMNS:
            raise LimitError(
                f"vcov is limited to {MAX_VCOV_COLUMNS:,} coefficients, and the fit has "
                f"{len(self.centred):,}. std_errors and predict(se_fit=True) have no such limit."
            )
        matrix, undefined = self.covariance.matrix(self.layout), self.aliased | self.infinite
        matrix[undefined], matrix[:, undefined] = nan, nan
        np.fill_diagonal(matrix, self.std_errors**2)
        return matrix

    def quantile(self, level: float) -> float:
        """How many standard errors an interval extends to each side."""
        upper = (1 + level) / 2
        return float(special.ndtri(upper) if self.df == inf else special.stdtrit(self.df, upper))

    def intervals(self, level: float) -> Floats:
        """Wald's two limits for each coefficient."""
        with np.errstate(invalid="ignore"):
            return self.values[:, None] + np.outer(self.quantile(level) * self.std_errors, (-1, 1))

    def tests(self, estimates: Floats, errors: Floats) -> tuple[Floats, Floats]:
        """Statistics against zero and their two-sided p-values, NaN where there is no test."""
        with np.errstate(all="ignore"):
            statistics = np.where(np.isinf(errors) | self.is_posterior, nan, estimates / errors)
        tail = -np.abs(statistics)
        p_values = special.ndtr(tail) if self.df == inf else special.stdtr(self.df, tail)
        return statistics, 2 * p_values

    def table(self, estimates: Floats, errors: Floats, level: float) -> pd.DataFrame:
        """Any estimates, with their intervals and tests."""
        (statistics, p_values), half = self.tests(estimates, errors), errors * self.quantile(level)
        columns = {
            "estimate": estimates,
            "std_error": errors,
            "conf_low": estimates - half,
            "conf_high": estimates + half,
            "statistic": statistics,
            "p_value": p_values,
        }
        return pd.DataFrame(columns)

    def combine(
        self, rows: sparse.csr_array, on_link_scale: sparse.csr_array | None = None
    ) -> tuple[Floats, Floats]:
        """Each row's combination of the coefficients and its error; NaN if it cannot be estimated.

        The error is infinite if it involves an infinite coefficient. A gradient on the response
        scale vanishes along those, so its counterpart `on_link_scale` is asked instead.
        """
        rows = self.layout.centred_rows(rows)
        errors = np.full(rows.shape[0], nan)
        if self.find_covariance:
            errors = np.sqrt(self.covariance.along(rows))
        probes = rows if on_link_scale is None else self.layout.centred_rows(on_link_scale)
        errors[self._changes(probes, self.recession)] = inf
        is_open = self._changes(rows, self.aliasing)
        return np.where(is_open, nan, rows @ self.centred), np.where(is_open, nan, errors)

    def _changes(self, rows: sparse.csr_array, space: NullSpace | None) -> Mask:
        """The combinations that change along a null space."""
        if space is None:
            return np.zeros(rows.shape[0], dtype=bool)
        directions, scaled = space.generic_directions(self.magnitudes).T, 1 / self.magnitudes
        sizes = abs(rows @ sparse.diags_array(scaled)).max(axis=1).toarray().reshape(-1, 1)
        rounding = 10 * NEGLIGIBLE * (sizes + abs(rows) @ np.abs(directions))
        return (np.abs(rows @ directions) > rounding).any(axis=1)

    def wald_test(self, columns: Indices) -> tuple[float, int]:
        """The chi-square and its df, for the hypothesis that some design columns suffice."""
        kept = self.places(columns)
        tested = np.setdiff1d(self.free, kept, assume_unique=True)
        if not len(tested):
            return 0.0, 0
        taken_over = substitutes(self.aliasing, self.magnitudes, kept, tested)
        return self.restriction_test(Restriction(tested, taken_over))

    def restriction_test(self, restriction: Restriction) -> tuple[float, int]:
        """The chi-square and its df; NaN for an infinite coefficient or a singular covariance."""
        if not (df := len(restriction.tested) - restriction.directions.shape[1]):
            return 0.0, 0
        if self.infinite[restriction.tested].any():
            return nan, df
        return restriction_test(self.centred, self.covariance, self.magnitudes, restriction), df
