"""What lm and glm fits share."""

from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from glmkit.engine.fitting import concerns
from glmkit.errors import ConvergenceWarning, GlmkitWarning, check_choice, check_level, warn
from glmkit.families import residuals
from glmkit.families.family import Family
from glmkit.models.generalised.likelihood import NO_VARIANCE, Regression
from glmkit.report.summary import Summary, call_section
from glmkit.report.table import Table
from glmkit.results.prediction import Predictor
from glmkit.toolbox.call import ModelCall
from glmkit.toolbox.checks import check_prediction, check_vcov_size
from glmkit.toolbox.mean_fit import MeanModel


class RegressionFit(MeanModel):
    """A fitted `lm` or `glm`."""

    _GLANCE: tuple[str, ...] = ()

    def __init__(self, call: ModelCall, regression: Regression) -> None:
        super().__init__(call, regression.data)
        self._regression, self._estimate = regression, regression.estimate

    @property
    def family(self) -> Family:
        """The error distribution and its link."""
        return self._regression.family

    @property
    def coefficients(self) -> pd.Series:
        """The estimates, NaN where aliased."""
        return self._by_column(self._regression.coefficients)

    @property
    def std_errors(self) -> pd.Series:
        """Their standard errors: NaN where aliased, and infinite under separation."""
        return self._by_column(self._regression.std_errors)

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance of the estimates."""
        check_vcov_size(len(self._names))
        names = self._names
        return pd.DataFrame(self._regression.vcov(), names.view(), names.view(), copy=False)

    @property
    def residuals(self) -> pd.Series:
        """R's `residuals(fit)`: y less the fit for an lm, and deviance residuals for a glm."""
        return self.resid()

    def resid(
        self, type: Literal["deviance", "pearson", "working", "response"] | None = None
    ) -> pd.Series:
        """The residuals of one kind.

        >>> import glmkit as gk
        >>> fit = gk.glm("count ~ spray", gk.dataset("InsectSprays"), family="poisson")
        >>> fit.resid("response").head(2).round(1).tolist()
        [-4.5, -7.5]
        """
        default = "response" if self._regression.is_lm else "deviance"
        kind = default if type is None else type
        check_choice("type", kind, residuals.KINDS)
        rowwise = self._estimate.problem.rowwise
        stored = rowwise.layout.expand(self._estimate.coef)
        return self._by_row(partial(residuals.residuals, rowwise, stored, kind), "residuals")

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased."""
        return self._estimate.rank

    @property
    def df_residual(self) -> int:
        """The rows used, less the rank."""
        return self._regression.df_residual

    @property
    def df_null(self) -> int:
        """The rows used, less one for an intercept."""
        return self._regression.df_null

    @property
    def iterations(self) -> int:
        """The number of IRLS iterations over all the rows."""
        return self._estimate.iterations

    @property
    def converged(self) -> bool:
        """Whether the optimum was reached."""
        return bool(self._estimate.converged)

    @property
    def loglik(self) -> float:
        """The log-likelihood; NaN for a quasi family."""
        return self._regression.loglik

    @property
    def aic(self) -> float:
        """Akaike's information criterion, as R's `AIC`."""
        return self._regression.aic

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, as R's `BIC`."""
        return self._regression.bic

    @property
    def deviance(self) -> float:
        """The residual deviance; for an lm, the weighted residual sum of squares."""
        return self._estimate.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance with only the intercept, if there is one, and the offset."""
        return self._regression.null_deviance

    @property
    def dispersion(self) -> float:
        """One for binomial and Poisson fits; otherwise estimated from the Pearson residuals."""
        return self._regression.dispersion

    def coef_table(self) -> pd.DataFrame:
        """The four columns of R's coefficient table.

        >>> import glmkit as gk
        >>> gk.lm("dist ~ speed", gk.dataset("cars")).coef_table().round(3)
                     Estimate  Std. Error  t value  Pr(>|t|)
        (Intercept)   -17.579       6.758   -2.601     0.012
        speed           3.932       0.416    9.464     0.000
        """
        regression = self._regression
        estimates, errors = regression.coefficients, regression.std_errors
        letter = "z" if regression.test_df == np.inf else "t"
        values = np.array([estimates, errors, *regression.wald(estimates, errors)])
        columns = ["Estimate", "Std. Error", f"{letter} value", f"Pr(>|{letter}|)"]
        return pd.DataFrame(values.T, self._names.view(), columns, copy=False)

    def tidy(self, level: float = 0.95, exponentiate: bool = False) -> pd.DataFrame:
        """One row for each coefficient, with its Wald interval.

        `exponentiate` turns the estimate and its interval into odds or rate ratios.

        >>> import glmkit as gk
        >>> fit = gk.glm("am ~ wt", gk.dataset("mtcars"), family="binomial")
        >>> fit.tidy(exponentiate=True).round(3).tail(1)
          term  estimate  std_error  statistic  p_value  conf_low  conf_high
        1   wt     0.018      1.436     -2.801    0.005     0.001      0.299
        """
        check_choice("exponentiate", exponentiate, (False, True))
        table = self.coef_table().set_axis(
            ["estimate", "std_error", "statistic", "p_value"], axis=1
        )
        half_width = self._regression.quantile(check_level(level)) * table["std_error"]
        table["conf_low"], table["conf_high"] = (
            table["estimate"] - half_width,
            table["estimate"] + half_width,
        )
        if exponentiate:
            with np.errstate(over="ignore"):
                scaled = ["estimate", "conf_low", "conf_high"]
                table[scaled] = np.exp(table[scaled])
        return table.rename_axis("term").reset_index()

    def glance(self) -> pd.DataFrame:
        """One row of the figures that describe the whole fit.

        >>> import glmkit as gk
        >>> gk.lm("dist ~ speed", gk.dataset("cars")).glance()[["r_squared", "nobs"]].round(3)
           r_squared  nobs
        0      0.651    50
        """
        names = (*self._GLANCE, "loglik", "aic", "bic", "deviance", "df_residual", "nobs")
        return pd.DataFrame([{name: getattr(self, name) for name in names}])

    def predict(
        self,
        newdata: Any = None,
        type: Literal["link", "response"] = "link",
        interval: Literal["confidence", "prediction"] | None = None,
        level: float = 0.95,
        se_fit: bool = False,
        *,
        weights: Any = None,
    ) -> Any:
        """One prediction for each row of `newdata`, or for each row used.

        It is a Series named after its scale or, with `interval` or `se_fit`, a frame of `fit`,
        `lwr`, `upr` and `se_fit`. It is NaN for a row that has a missing value, or that a
        rank-deficient fit cannot estimate.

        `weights` are those of the new rows, for a prediction interval: a number, an array or an
        R expression. By default a weighted fit evaluates its own expression on them.

        >>> import glmkit as gk
        >>> fit = gk.lm("dist ~ speed", gk.dataset("cars"))
        >>> fit.predict({"speed": [21]}, interval="prediction").round(1)
            fit   lwr   upr
        0  65.0  33.4  96.6
        """
        check_prediction(self.family, type, interval)
        check_choice("se_fit", se_fit, (False, True))
        regression, level = self._regression, check_level(level)
        predictor = Predictor.of(
            self._estimate,
            regression.covariance if interval or se_fit else None,
            on_response_scale=type == "response",
            quantile=regression.quantile(level) if interval else None,
            noise=regression.dispersion if interval == "prediction" else 0.0,
            se_fit=bool(se_fit),
        )
        scale = "response" if regression.is_lm else type
        columns = predictor.columns if interval or se_fit else scale
        weights = self._new_weights(newdata, interval, weights)
        predicted = self._predicted(newdata, predictor, columns, weights)
        if regression.robust and isinstance(predicted, pd.DataFrame):
            lacking = predicted.iloc[:, -1].isna() & predicted["fit"].notna()
            if count := lacking.sum():
                warn(f"{count:,} of the predictions have no error: {NO_VARIANCE}.", GlmkitWarning)
        return predicted

    def __repr__(self) -> str:
        table = Table(self.coefficients.head(30).to_frame("Estimate"), digits=4)
        more = [f"... and {len(self._names) - 30:,} more"] if len(self._names) > 30 else []
        sections: list[str | Table] = [*call_section(self._call_text)[1:], table, *more]
        return str(Summary(sections, alerts=self._alerts()))

    def _alerts(self) -> list[str]:
        found = concerns(self._data, self._estimate)
        return [message for message, kind in found if kind is ConvergenceWarning]

    def _notes(self) -> list[str]:
        found = concerns(self._data, self._estimate)
        notes = [message for message, kind in found if kind is not ConvergenceWarning]
        is_exact = self.deviance < 1e-28 * self._estimate.problem.scales.size
        if is_exact and self.df_residual and self.family.dispersion is None:
            notes.append("The fit is exact but for rounding, so its tests mean nothing.")
        if robust := self._regression.robust:
            notes.append(f"Standard errors and tests are robust: {robust.description}.")
            if self._regression.is_lm and self.df_null > self.df_residual:
                notes[-1] += " The F-statistic is a Wald test, NaN if the covariance is singular."
            notes += robust.caveats
        return notes
