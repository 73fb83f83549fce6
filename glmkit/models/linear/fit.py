"""Linear models."""

from collections.abc import Mapping
from math import nan
from typing import Any

from glmkit.engine.estimate import estimate
from glmkit.engine.fitting import problem_of, warn_of_concerns
from glmkit.engine.problem import LM_TOLERANCE
from glmkit.families.distributions import GAUSSIAN
from glmkit.models.generalised.likelihood import Regression
from glmkit.report.summary import Summary, lm_summary
from glmkit.toolbox.call import ModelCall, name_of, read
from glmkit.toolbox.comparisons import Comparisons
from glmkit.toolbox.diagnostics import Diagnostics
from glmkit.toolbox.pictures import Pictures


class LinearFit(Comparisons, Diagnostics, Pictures):
    """What `lm` returns."""

    _GLANCE = ("r_squared", "adj_r_squared", "sigma", "f_statistic")

    @property
    def sigma(self) -> float:
        """The residual standard error."""
        return self.dispersion**0.5

    @property
    def r_squared(self) -> float:
        """The share of the variance explained; about zero, not the mean, without an intercept."""
        return self._regression.r_squared

    @property
    def adj_r_squared(self) -> float:
        """R squared, adjusted for the number of coefficients."""
        return self._regression.adj_r_squared

    @property
    def f_statistic(self) -> float:
        """For the hypothesis that every coefficient but the intercept is zero."""
        return (self._regression.f_test or [nan])[0]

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
        residuals, weighted = self._regression.residual_digest or (None, False)
        notes = self._notes()
        if not self._estimate.problem.intercept and self.rank:
            notes.append("Without an intercept, R-squared is uncentred: it compares with y = 0.")
        return lm_summary(
            call=self._call_text,
            residuals=residuals,
            weighted=weighted,
            coefficients=self.coef_table(),
            aliased=self._estimate.aliased,
            sigma=self.sigma,
            df_residual=self.df_residual,
            dropped=self._data.incomplete,
            r_squared=self.r_squared,
            adj_r_squared=self.adj_r_squared,
            f_test=self._regression.f_test,
            notes=notes,
        )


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
    encoded = read(
        formula,
        data,
        "numbers",
        weights=weights,
        offset=offset,
        subset=subset,
        contrasts=contrasts,
        context=context,
    )
    fitted = estimate(problem_of(encoded, GAUSSIAN, LM_TOLERANCE))
    if not fitted.converged:
        warn_of_concerns(encoded, fitted)
    return LinearFit(ModelCall(lm, {}, name_of(data)), Regression(encoded, fitted, is_lm=True))
