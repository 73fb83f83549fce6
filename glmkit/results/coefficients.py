"""Estimates with their covariance, and the Wald tests and intervals that follow from those."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf, isnan, nan
from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices, Mask
from glmkit.errors import LimitError
from glmkit.formula.design import Design
from glmkit.immutable import cached, immutable
from glmkit.linalg.aliasing import NEGLIGIBLE, NullSpace
from glmkit.linalg.layout import Layout, unchanged
from glmkit.linalg.loadings import Centring, Loadings
from glmkit.linalg.variance import Covariance
from glmkit.results.combinations import Combinations, RecodedRule, SmallSampleRule
from glmkit.results.wald import Restriction, further_rows, restriction_test, substitutes
from glmkit.sources.threads import blas_for

MAX_VCOV_COLUMNS = 20_000
NO_VARIANCE = (
    "the robust variance is negative, or only rounding error, as it is where rows are fitted "
    "exactly or their scores cancel within every cluster"
)


class Robust(NamedTuple):
    """What is to be said of a covariance that stands in for the model's own."""

    label: str  # such as "HC3" or "clustered by firm"
    caveats: tuple[str, ...] = ()  # given as warnings, and in the summary
    df: float | None = None  # of its t and F tests, where that is not the model's own
    is_sandwich: bool = True  # so it holds whatever the variances are
    allows_dependence: bool = False  # between rows
    df_vary: bool = False  # from test to test, by the coefficients' small-sample rule
    repeats: int | None = None  # the rows that weights add, if they count rows

    @property
    def description(self) -> str:
        """The label, with what is particular about the degrees of freedom."""
        label = self.label + ", with weights that count rows" * (self.repeats is not None)
        if self.df_vary:
            return f"{label}; each test has its own degrees of freedom"
        if self.df is None:
            return label
        if self.df == inf:
            return f"{label}; tests are by the normal distribution"
        return f"{label}; t and F have {self.df:,.10g} degree{'s' * (self.df != 1)} of freedom"

    def statement(self, subject: str) -> str:
        return f"{subject} are {'robust: ' * self.is_sandwich}{self.description}."

    @property
    def note(self) -> str:
        return self.statement("Standard errors")


@immutable
class Coefficients:
    """One for each of the design's columns or, with several linear predictors, as `loadings` say.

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
    loadings: Loadings | None = None
    is_posterior: bool = False  # the covariance is a posterior's, which gives no tests
    robust: Robust | None = None
    small_sample: SmallSampleRule | None = None  # if each test has a df of its own

    @cached
    def covariance(self) -> Covariance:
        assert self.find_covariance
        return self.find_covariance()

    def with_covariance(
        self, covariance: Covariance, robust: Robust | None, rule: SmallSampleRule | None = None
    ) -> "Coefficients":
        """In place of the model's own. A small-sample rule holds only for its own covariance."""
        df = (robust.df or self.df + (robust.repeats or 0)) if robust else self.df
        found = covariance.itself
        return replace(self, find_covariance=found, df=df, robust=robust, small_sample=rule)

    def with_covariance_of(self, other: "Coefficients", change: sparse.csc_array) -> "Coefficients":
        """With the covariance of the same model, whose columns times `change` are these."""
        from scipy.sparse.linalg import splu

        if loadings := self.loadings:
            moved = sparse.block_diag([change] * len(self.predictors)) @ loadings.matrix
            copies = sparse.diags_array(1 / loadings.matrix.power(2).sum(axis=0))
            change = sparse.csc_array(copies @ loadings.matrix.T @ moved)
        solve = splu(change).solve
        covariance = other.covariance.mapped(lambda rows: solve(rows.T).T, unchanged(change))
        rule = other.small_sample and RecodedRule(other.small_sample, change)
        return self.with_covariance(covariance, other.robust, rule)

    @property
    def names(self) -> list[str]:
        return (self.loadings or self.design).names

    @property
    def predictors(self) -> tuple[str, ...]:
        """The names of the linear predictors, if there are several."""
        return self.loadings.predictors if self.loadings else ()

    @cached
    def centring(self) -> Centring:
        return self.loadings.centring(self.layout) if self.loadings else self.layout

    def places(self, columns: Indices | Sequence[int]) -> Indices:
        """The coefficients of some of the design's columns: for each predictor, in that order."""
        columns = np.asarray(columns, dtype=np.intp)
        return self.loadings.places(columns) if self.loadings else columns

    @property
    def magnitudes(self) -> Floats:
        """About the largest value that each coefficient multiplies."""
        return self.centring.magnitudes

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
        return self.recession.involved(self.centring)

    @property
    def related(self) -> Mask:
        """Those whose columns are in an exact relation."""
        if not self.aliasing:
            return np.zeros(len(self.centred), dtype=bool)
        return self.aliasing.involved(self.centring)

    @property
    def multipliers(self) -> Floats:
        """The estimates, with zero for those that are left out."""
        return self.centring.to_user(self.centred)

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
        with blas_for(len(self.centred) ** 2, self.layout.others):
            variances = self.covariance.variances(self.centring)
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
        matrix, undefined = self.covariance.matrix(self.centring), self.aliased | self.infinite
        matrix[undefined], matrix[:, undefined] = nan, nan
        np.fill_diagonal(matrix, self.std_errors**2)
        return matrix

    @cached
    def each(self) -> Combinations:
        """The coefficients themselves, for their tests and intervals."""
        df: Floats | float = self.df
        if self.small_sample:
            units = sparse.eye_array(len(self.centred), format="csr")
            df = self.small_sample.df(self.centring.centred_rows(units))
        return Combinations(self.values, self.std_errors, df, self.is_posterior)

    def combine(
        self, rows: sparse.csr_array, on_link_scale: sparse.csr_array | None = None
    ) -> Combinations:
        """Each row's combination of the coefficients.

        A gradient on the response scale vanishes along an infinite coefficient, so its counterpart
        `on_link_scale` is asked instead whether one is involved.
        """
        rows = self.centring.centred_rows(rows)
        errors = np.full(rows.shape[0], nan)
        if self.find_covariance:
            errors = np.sqrt(self.covariance.along(rows))
        probes = rows if on_link_scale is None else self.centring.centred_rows(on_link_scale)
        errors[self._changes(probes, self.recession)] = inf
        is_open = self._changes(rows, self.aliasing)
        values, errors = (np.where(is_open, nan, each) for each in (rows @ self.centred, errors))
        df = self.small_sample.df(rows) if self.small_sample else self.df
        return Combinations(values, errors, df, self.is_posterior)

    def correlations(self, rows: sparse.csr_array) -> Floats:
        """Between a few combinations of the coefficients."""
        found = self.covariance.combined(self.centring.centred_rows(rows))
        matrix = found.factor.T * found.row_signs @ found.factor
        deviations = np.sqrt(matrix.diagonal())
        return matrix / np.outer(deviations, deviations)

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
        return self.restriction_test(self.restriction(columns))

    def restriction(self, columns: Indices) -> Restriction:
        """The hypothesis that some design columns suffice."""
        kept = self.places(columns)
        tested = np.setdiff1d(self.free, kept, assume_unique=True)
        if not len(tested):
            return Restriction(tested, np.empty((0, 0)))
        return Restriction(tested, substitutes(self.aliasing, self.magnitudes, kept, tested))

    def restriction_test(self, restriction: Restriction) -> tuple[float, int]:
        """The chi-square and its df; NaN for an infinite coefficient or a singular covariance."""
        if not (df := len(restriction.tested) - restriction.directions.shape[1]):
            return 0.0, 0
        if self.infinite[restriction.tested].any():
            return nan, df
        return restriction_test(self.centred, self.covariance, self.magnitudes, restriction), df

    def denominator(
        self, small: Restriction, large: Restriction | None = None
    ) -> tuple[float, float]:
        """The df of F's denominator, and a factor for F, to test a restricted model.

        That is against the fit or, by the difference of two chi-squares, against a `large` one.
        """
        if not self.small_sample:
            return self.df, 1.0
        if isnan(self.restriction_test(small)[0]):
            return nan, nan
        rows = further_rows(self.covariance, self.magnitudes, small, large)
        return self.small_sample.joint_df(rows) if rows.shape[0] else (nan, nan)
