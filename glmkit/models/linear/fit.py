"""Linear models."""

from collections.abc import Mapping
from functools import partial
from math import nan
from typing import Any, Self

import numpy as np

from glmkit.engine.estimate import estimate
from glmkit.engine.fitting import problem_of
from glmkit.engine.problem import LM_TOLERANCE
from glmkit.families.distributions import GAUSSIAN
from glmkit.immutable import cached
from glmkit.inference.hypotheses.significance import f_test
from glmkit.models.generalised.codec import likelihood_facts, read_likelihood
from glmkit.models.generalised.regression import FamilyFit
from glmkit.models.linear.analysis import LinearAnalysis
from glmkit.models.linear.likelihood import LeastSquares
from glmkit.models.linear.residuals import DIGITS, ResidualDigest, read_digest
from glmkit.report.numbers import format_c, format_number, format_p_values, round_significant
from glmkit.report.summary import Summary, call_section, dropped_section
from glmkit.sources.model_data import ModelData
from glmkit.storage.record import Codec, Facts, Record
from glmkit.toolbox.arguments import request_of
from glmkit.toolbox.call import ModelCall, Request


class LinearFit(FamilyFit):
    """What `lm` returns.

    >>> import glmkit as gk
    >>> round(gk.lm("dist ~ speed", gk.dataset("cars")).r_squared, 3)
    0.651
    """

    _GLANCE = ("r_squared", "adj_r_squared", "sigma", "f_statistic", *FamilyFit._GLANCE)
    _ANALYSIS = LinearAnalysis
    _SANDWICHES = "HC3", "HC1"
    _CODEC = Codec(likelihood_facts, partial(read_likelihood, LeastSquares))

    @classmethod
    def _fit(cls, request: Request) -> Self:
        data = request.encode("numbers", passes=1)
        with data.source.just_read():
            fitted = estimate(problem_of(data, GAUSSIAN, LM_TOLERANCE))
        fit = cls(request.call(), data, LeastSquares.of(data, fitted))
        return fit if fit.converged else fit._warned()

    def _facts(self) -> Facts:
        facts = super()._facts()["estimate"]
        return {"estimate": facts | {"residuals": self._digest and self._digest.facts()}}

    @classmethod
    def _read(cls, record: Record, call: ModelCall, data: ModelData) -> Self:
        fit = super()._read(record, call, data)
        fit._digest = record["estimate"]["residuals"].maybe(read_digest)
        return fit

    @property
    def sigma(self) -> float:
        """The residual standard error."""
        return self.dispersion**0.5

    @property
    def r_squared(self) -> float:
        """The share of the variance explained; about zero, not the mean, without an intercept."""
        if self.df_null == self.df_residual:
            return 0.0
        return 1 - self.deviance / self.null_deviance if self.null_deviance else nan

    @property
    def adj_r_squared(self) -> float:
        """R squared, adjusted for the number of coefficients."""
        return 1 - (1 - self.r_squared) * self.df_null / (self.df_residual or nan)

    @property
    def f_statistic(self) -> float:
        """For the hypothesis that every coefficient but the intercept is zero."""
        return (self._f_test or [nan])[0]

    def summary(self) -> Summary:
        """R's `summary(fit)`, followed by any notes of glmkit's.

        >>> import glmkit as gk
        >>> print(gk.lm("dist ~ speed", gk.dataset("cars")).summary())
        <BLANKLINE>
        Call:
        ...
        Multiple R-squared:  0.6511,	Adjusted R-squared:  0.6438
        F-statistic: 89.57 on 1 and 48 DF,  p-value: 1.49e-12
        """
        sigma = format_number(round_significant(self.sigma, DIGITS), missing="NaN")
        sections = [
            *call_section(self._call_text),
            *(self._digest.lines(self.df_residual, self.rank) if self._digest else ()),
            self._coefficient_section,
            "",
            f"Residual standard error: {sigma} on {self.df_residual} degrees of freedom",
            *dropped_section(self._data.incomplete),
        ]
        if overall := self._f_test:
            statistic, df, df_error, p_value = overall
            shown_df = format_number(df_error if df_error % 1 == 0 else round(df_error, 2))
            sections += [
                f"Multiple R-squared:  {format_c(self.r_squared, DIGITS)},\t"
                f"Adjusted R-squared:  {format_c(self.adj_r_squared, DIGITS)} ",
                f"F-statistic: {format_c(statistic, DIGITS)} "
                f"on {format_number(df)} and {shown_df} DF,  "
                f"p-value: {format_p_values([p_value], DIGITS)[0]}",
            ]
        return Summary([*sections, ""], notes=self._notes())

    def _notes(self) -> list[str]:
        notes = super()._notes()
        if not self._terms.intercept and self.rank:
            notes.append("Without an intercept, R-squared is uncentred: it compares with y = 0.")
        return notes

    @property
    def _robust_remark(self) -> str:
        wald = " The F-statistic is a Wald test, NaN if the covariance is singular."
        is_sandwich = bool(self._robust and self._robust.is_sandwich)
        return wald * (is_sandwich and self.df_null > self.df_residual)

    @property
    def _f_test(self) -> tuple[float, int, float, float] | None:
        """Of all terms at once: F, its two degrees of freedom, and its p-value."""
        if not (df := self.df_null - self.df_residual):
            return None
        found = self._coefficients
        df_error, factor = found.df, 1.0
        with np.errstate(all="ignore"):
            explained = np.divide(max(self.null_deviance - self.deviance, 0), self.dispersion)
            if self._robust:
                null = found.restriction(self._data.design.columns_of([]))
                explained = found.restriction_test(null)[0]
                df_error, factor = found.denominator(null)
            statistic, p_value = f_test(np.array(explained * factor), np.array(df), 1.0, df_error)
        return float(statistic), df, df_error, float(p_value)

    @cached
    def _digest(self) -> ResidualDigest | None:
        """None if the rows were read in batches."""
        if not self._data.source.in_memory:
            return None
        return ResidualDigest.of(self._data, self.resid("pearson").to_numpy(), self.df_residual)

    @property
    def _figures(self) -> dict[str, float]:
        shares = {"R-squared": self.r_squared, "Adj. R-squared": self.adj_r_squared}
        shares = shares if self._terms.intercept else {"Uncentred R-squared": self.r_squared}
        return shares | {"Residual SE": self.sigma} | super()._figures | {"Deviance": nan}


def lm(
    formula: str,
    data: Any = None,
    *,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> LinearFit:
    """Fit a linear model by least squares, as R's `lm` does.

    - `data`: a pandas, polars or pyarrow frame, or a mapping of columns and 2-D arrays. Left out,
      the formula's names are read from the caller's variables.
    - `weights`, `offset`, `subset`: an R expression over the data, an array, or a Series, which
      is aligned on its index.
    - `contrasts`: for some factors, a name such as "contr.sum" or a matrix.
    - `context`: constants and functions for the formula to use.

    >>> import glmkit as gk
    >>> gk.lm("mpg ~ wt + factor(cyl)", gk.dataset("mtcars")).coefficients.round(3)
    (Intercept)     33.991
    wt              -3.206
    factor(cyl)6    -4.256
    factor(cyl)8    -6.071
    dtype: float64
    """
    request = request_of(lm, formula, data, weights, offset, subset, contrasts, context)
    return LinearFit._fit(request)
