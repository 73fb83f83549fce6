"""A fit as its tests of terms see it. A model's subclass lays the tables out as R does for it."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, isnan, nan
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from glmkit.arrays import Floats, Indices
from glmkit.errors import GlmkitWarning, OptionError, warn
from glmkit.immutable import cached, immutable
from glmkit.inference.hypotheses.significance import (
    Columns,
    Denominator,
    Test,
    chi_square_p,
    f_test,
    padded,
)
from glmkit.progress import progress
from glmkit.report.table import Table
from glmkit.results.coefficients import NO_VARIANCE, Coefficients, Robust
from glmkit.results.likelihood import Likelihood, Refits, Submodel
from glmkit.sources.model_data import ModelData


@immutable
class Analysis:
    """An analysis of deviance."""

    likelihood: Likelihood
    coefficients: Coefficients  # with the covariance that Wald tests use

    precedence: ClassVar[int] = 1  # the highest among several fits lays out their comparison
    default_type: ClassVar[int] = 1  # of the table of one fit's terms
    measure: ClassVar[str] = "Deviance"
    nested_columns: ClassVar[Sequence[str]] = ("Resid. Df", "Resid. Dev", "Df", "Deviance")

    @property
    def data(self) -> ModelData:
        return self.likelihood.data

    @property
    def robust(self) -> Robust | None:
        return self.coefficients.robust

    @property
    def only_wald(self) -> bool:
        """Whether the likelihood gives no valid test, so that all are Wald's."""
        return self.robust is not None

    @property
    def repeats(self) -> int:
        """The degrees of freedom that weights add, if they count rows."""
        rows = (self.robust and self.robust.repeats) or 0
        return rows * self.likelihood.observations // self.data.rows

    def of(self, likelihood: Likelihood) -> Self:
        """The same kind of analysis, of another model."""
        return replace(self, likelihood=likelihood, coefficients=likelihood.coefficients)

    def check_plain(self, what: str) -> None:
        """Refuse a fit whose tests do not come from its plain likelihood."""
        if self.robust:
            raise OptionError(
                f"{what} works from the likelihood, so it cannot honour a robust covariance. Use "
                "the plain fit, or the Wald tests of drop1() and anova() on the largest model."
            )
        if penalty := self.likelihood.penalty:
            raise OptionError(
                f"{what} cannot compare fits under {penalty}, which differs from model to model. "
                "drop1() and anova() on the largest model give penalised likelihood ratio tests."
            )

    def check_test(self, test: Test) -> None:
        """Refuse a test of single terms that the fit does not have."""
        if test == "Rao":
            self.check_plain('test="Rao"')

    def notes(self, frame: pd.DataFrame) -> list[str]:
        """What a table's reader must know of how its tests were made."""
        if self.robust:
            kind = "robust " * self.robust.is_sandwich
            notes = [f"Wald tests with the {kind}covariance: {self.robust.description}."]
            terms = frame[frame["Df"].abs() > 0].drop("Residuals", errors="ignore")
            if terms.iloc[:, -1].isna().any():
                notes.append(
                    "A test is blank where a coefficient is infinite, where it has more "
                    f"coefficients than the clusters can test, or where {NO_VARIANCE}."
                )
            return notes
        if penalty := self.likelihood.penalty:
            return [f"The deviances of smaller models include the change in {penalty}."]
        return []

    @property
    def sequential_heading(self) -> list[str]:
        response = f"Response: {self.data.response_label}"
        return [response, "", "Terms added sequentially (first to last)", "", ""]

    @property
    def default_test(self) -> Test:
        return "F" if self.likelihood.known_dispersion is None else "Chisq"

    def marginal_test(self, test: Test) -> Test:
        """The test of a type 2 or 3 table, given the user's."""
        return test

    def tests_intercept(self, test: Test) -> bool:
        """Whether a type 3 table that has no Wald tests has a row for the intercept."""
        return False

    def residual_squares(self) -> float:
        """What the F tests of a type 2 or 3 table are measured against."""
        raise OptionError('This model has no dispersion for an F test. Use test="Chisq".')

    def warn_of_f(self) -> None:
        """As R does, for an F test where the family fixes the dispersion."""
        if self.likelihood.known_dispersion is not None:
            warn(
                f"An F test is for an estimated dispersion, and the {self.likelihood.distribution} "
                'family has none. Use test="Chisq", or a quasi family.',
                GlmkitWarning,
            )

    def deviance_tests(
        self, test: Test, df: Floats, falls: Floats, residual: tuple[Floats, Floats]
    ) -> Columns:
        """Of models nested in this one. For Rao's test the `falls` are score statistics.

        `residual` is each model's residual degrees of freedom and deviance.
        """
        test = self.default_test if test is None else test
        scale, falls = self.likelihood.dispersion, falls * np.sign(df)
        if not test:
            return {}
        if test == "Cp":
            return {"Cp": residual[1] + 2 * scale * (self.likelihood.observations - residual[0])}
        if test == "F":
            self.warn_of_f()
            statistics, p_values = f_test(falls, np.abs(df), scale, self.coefficients.df)
            return {"F": statistics, "Pr(>F)": p_values}
        return {"Pr(>Chi)": chi_square_p(falls / scale, np.abs(df))}

    def wald_tests(
        self, rises: Floats, df: Floats, test: Test, denominators: Sequence[Denominator]
    ) -> Columns:
        """F where the summary has t, and chi-square where it has z.

        Chi-square can be asked for, but not with clusters, where it rejects far too often.
        """
        if test in ("Rao", "Cp"):
            self.check_plain(f'test="{test}"')
            raise OptionError(f'test="{test}" has no Wald form.')
        if self.coefficients.small_sample:
            df_error, factors = np.reshape(denominators, (-1, 2)).T
            statistics, p_values = f_test(rises * factors, df, 1.0, df_error)
            return {"Den Df": df_error, "F": statistics, "Pr(>F)": p_values}
        has_clusters = self.robust and (self.robust.df or inf) < inf
        if test == "F" or has_clusters or (test is None and self.coefficients.df < inf):
            statistics, p_values = f_test(rises, df, 1.0, self.coefficients.df)
            return {"F": statistics, "Pr(>F)": p_values}
        return {"Chisq": np.where(df > 0, rises, nan), "Pr(>Chisq)": chi_square_p(rises, df)}

    def sequential_frame(
        self, models: "Submodels", nested: list[Indices], test: Test
    ) -> pd.DataFrame:
        """For the models with the first so many terms, from none to all."""
        deviances, ranks, df, falls = models.chain(nested)
        df, falls = padded(df), padded(falls)
        residual = self.likelihood.observations - ranks, deviances
        table = {"Df": df, "Deviance": falls, "Resid. Df": residual[0], "Resid. Dev": deviances}
        if test == "Rao":
            self.check_plain('test="Rao"')
            scores = map(models.score, progress(nested[:-1], "score tests"), nested[1:])
            table["Rao"] = falls = padded(list(scores))
        table |= self.deviance_tests(test, df, falls, residual)
        return pd.DataFrame(table, ["NULL", *(term.label for term in self.data.design.columns)])

    def change_columns(self, gaps: Floats, deviances: Floats, aic: Floats) -> Columns:
        """The figures in a table of single terms."""
        return {"Deviance": deviances} | ({} if isnan(self.likelihood.loglik) else {"AIC": aic})

    def ratio_columns(self, ratios: Floats) -> Columns:
        """The likelihood ratio in a table of single terms."""
        return {"scaled dev." if self.likelihood.known_dispersion is None else "LRT": ratios}

    def is_comparable(self, other: Likelihood) -> bool:
        """Whether the distributions allow it."""
        return other.distribution == self.likelihood.distribution

    def within(self, test: Test, type: int) -> Table | None:
        """A table of the fit's terms, if this model has one of its own."""
        return None

    def between(self, analyses: Sequence["Analysis"], test: Test) -> Table | None:
        """A table of several fits, if this model has one of its own."""
        return None


class Submodels:
    """Fits of other columns of a design.

    With `wald`, or for a robust fit, the Wald statistic against the fit stands in for a deviance.
    """

    def __init__(self, analysis: Analysis, wald: bool = False) -> None:
        self.analysis, self.wald = analysis, wald or analysis.only_wald
        deviance = 0.0 if self.wald else analysis.likelihood.deviance
        self.own = Submodel(deviance, analysis.likelihood.rank)

    @cached
    def _refits(self) -> Refits:
        return self.analysis.likelihood.refits()

    def fit(self, columns: Indices) -> Submodel:
        """The model of these columns, which must be in ascending order."""
        if not self.wald:
            return self._refits.fit(columns)
        rise, df = self.analysis.coefficients.wald_test(columns)
        return Submodel(rise, self.own.rank - df)

    def denominator(self, small: Indices, large: Indices) -> Denominator:
        """For the Wald test of the columns that `large` adds."""
        own = self.analysis.coefficients
        if not (self.wald and own.small_sample):
            return own.df, 1.0
        return own.denominator(own.restriction(small), own.restriction(large))

    def score(self, small: Indices, large: Indices) -> float:
        return self._refits.score(small, large)

    def chain(self, nested: Sequence[Indices]) -> tuple[Floats, Floats, Floats, Floats]:
        """The deviances and ranks of ever larger models, and the df and fall of each step."""
        # From the largest down, so that each refit starts from its neighbour.
        fits = [self.fit(columns) for columns in progress(nested[::-1], "anova")][::-1]
        deviances, ranks = np.array(fits).T
        df = np.diff(ranks)
        return deviances, ranks, df, np.where(df > 0, np.maximum(-np.diff(deviances), 0), 0)
