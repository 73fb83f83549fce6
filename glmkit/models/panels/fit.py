"""Linear and generalised linear models with absorbed fixed effects."""

from __future__ import annotations

from collections.abc import Mapping
from math import isfinite, nan, sqrt
from typing import Any, Self

import pandas as pd

from glmkit.engine.concerns import warn_of_fractions
from glmkit.errors import OptionError
from glmkit.families import Family, Link
from glmkit.families.registry import get_family
from glmkit.families.tweedie_family import lacks_power
from glmkit.formula.panel_terms import panel_terms_of
from glmkit.models.panels import checks, fitting
from glmkit.models.panels.analysis import LinearPanelAnalysis
from glmkit.models.panels.base import PanelFit
from glmkit.models.panels.codec import facts_of_tests, read_tests
from glmkit.report.findings import Finding
from glmkit.report.table import Table
from glmkit.sources.model_data import ModelData
from glmkit.storage.record import Facts, Record
from glmkit.toolbox.arguments import header, request_of
from glmkit.toolbox.call import ModelCall, Request
from glmkit.toolbox.other_names import with_other_options


class FeolsFit(PanelFit):
    """What `feols` returns.

    >>> import glmkit as gk
    >>> round(gk.feols("mpg ~ wt | cyl", gk.dataset("mtcars")).within_r_squared, 3)
    0.392
    """

    _GLANCE = ("r_squared", "adj_r_squared", "within_r_squared", "sigma", *PanelFit._GLANCE)
    _ANALYSIS = LinearPanelAnalysis
    _saved_tests: pd.DataFrame | None = None

    @classmethod
    def _fit(cls, request: Request, cluster: Any, exact_df: bool) -> Self:
        found, stages = fitting.fit_least_squares(request)
        fit = cls._of(request.call(), found, cluster, exact_df)
        fit._stages = stages
        return fit

    def _facts(self) -> Facts:
        tests = None if (frame := self._instrument_tests) is None else facts_of_tests(frame)
        return {"estimate": super()._facts()["estimate"] | {"instruments": tests}}

    @classmethod
    def _read(cls, record: Record, call: ModelCall, data: ModelData) -> Self:
        fit = super()._read(record, call, data)
        fit._saved_tests = record["estimate"]["instruments"].maybe(read_tests)
        return fit

    @property
    def fitted_values(self) -> pd.Series:
        """As in fixest, endogenous columns are at their first stages' fits. Not so in `predict`."""
        fitted = super().fitted_values
        if not self._likelihood.terms.endogenous:
            return fitted
        within = self._likelihood.solution.within
        return fitted + within.residuals - (within.y - within.fitted.coef @ within.x)

    @property
    def sigma(self) -> float:
        """The residual standard error."""
        return self.dispersion**0.5

    @property
    def r_squared(self) -> float:
        """The share of the variance that the columns and the absorbed effects explain."""
        return 1 - self.deviance / (self._likelihood.figures.null_deviance or nan)

    @property
    def adj_r_squared(self) -> float:
        """R squared, adjusted for the number of coefficients and effects."""
        df_null = self.nobs - self._likelihood.terms.has_constant
        return 1 - (1 - self.r_squared) * df_null / (self.df_residual or nan)

    @property
    def within_r_squared(self) -> float:
        """The share that the columns explain of what the effects leave; NaN with no effects."""
        return 1 - self.deviance / (self._likelihood.figures.within_deviance or nan)

    @property
    def first_stages(self) -> dict[str, FeolsFit]:
        """Each endogenous column's fit on the instruments, with this fit's kind of covariance.

        >>> import glmkit as gk
        >>> fit = gk.feols("mpg ~ 1 | cyl | wt ~ disp", gk.dataset("mtcars"))
        >>> fit.first_stages["wt"].formula
        'wt ~ disp | cyl'
        """
        if not self._likelihood.terms.endogenous:
            return {}
        if self._stages is None:
            raise self._data.source.absence()
        stages, asked = fitting.first_stages(self._likelihood, self._stages), self._sandwich
        fits = {name: FeolsFit(self._call, each.data, each) for name, each in stages.items()}
        if not (asked and asked.type):
            return fits
        return {name: fit._with_sandwich(asked) for name, fit in fits.items()}

    def instrument_tests(self) -> Table:
        """The first stages' F, and the tests of Wu and Hausman and of Sargan.

        "Wald" is the first stage's F under a robust covariance, which the others do not use. With
        several endogenous columns, "Conditional F" is Sanderson and Windmeijer's.

        >>> import glmkit as gk
        >>> fit = gk.feols("mpg ~ 1 | cyl | wt ~ disp + qsec", gk.dataset("mtcars"))
        >>> fit.instrument_tests().to_frame().index.tolist()
        ['F-test (1st stage), wt', 'Wu-Hausman', 'Sargan']
        """
        if (tests := self._instrument_tests) is None:
            raise self._lacks("instruments, unless its formula ends in | endogenous ~ instruments.")
        return Table(tests, heading="Tests of the instruments", digits=5)

    def simulate(self, n: int = 1, seed: Any = None) -> pd.DataFrame:
        """As any fit's, with the absorbed effects held. It is refused under instruments.

        >>> import glmkit as gk
        >>> gk.feols("mpg ~ wt | cyl", gk.dataset("mtcars")).simulate(3).shape
        (32, 3)
        """
        if self._likelihood.terms.endogenous:
            raise self._lacks("distribution to draw from where the errors move with a regressor.")
        return super().simulate(n, seed)

    @property
    def _instrument_tests(self) -> pd.DataFrame | None:
        if self._stages is None:
            return self._saved_tests
        found, is_robust = self._likelihood, self._sandwich and self._sandwich.type
        robust = {n: f._coefficients for n, f in self.first_stages.items()} if is_robust else {}
        return self._stages.tests(found.solution.within, found.observations, robust)

    def _findings(self) -> list[Finding]:
        tests = self._instrument_tests
        found = () if tests is None else checks.instrument_findings(tests, bool(self._robust))
        return [*found, *super()._findings()]

    @property
    def _title(self) -> str:
        return "TSLS estimation" if self._likelihood.terms.endogenous else "OLS estimation"

    @property
    def _summary_figures(self) -> dict[str, float]:
        rmse = sqrt(self.deviance / self._data.source.totals.weight)
        return {"RMSE": rmse, "Adj. R2": self.adj_r_squared, "Within R2": self.within_r_squared}

    @property
    def _figures(self) -> dict[str, float]:
        shares = {"R-squared": self.r_squared, "Adj. R-squared": self.adj_r_squared}
        shares |= {"Within R-squared": self.within_r_squared, "Residual SE": self.sigma}
        return self._effect_rows | shares


class FeglmFit(PanelFit):
    """What `feglm` returns.

    >>> import glmkit as gk
    >>> round(gk.feglm("breaks ~ wool | tension", gk.dataset("warpbreaks"), "poisson").aic, 2)
    493.06
    """

    _GLANCE = ("dispersion", *PanelFit._GLANCE)

    @classmethod
    def _fit(
        cls,
        request: Request,
        family: str | Family,
        link: str | Link | None,
        cluster: Any,
        exact_df: bool,
    ) -> Self:
        if family in ("logit", "probit"):  # as fixest names them
            family = f'binomial(link = "{family}")'
        family = get_family(family, link)
        if lacks_power(family):
            raise OptionError('feglm does not estimate the power. Give one, as in "tweedie(1.5)".')
        found = fitting.fit_family(request, family)
        warn_of_fractions(found.data, family)
        return cls._of(request.call(family=family), found, cluster, exact_df)

    @property
    def _title(self) -> str:
        return f"GLM estimation, family = {self.family.r_call}"

    @property
    def _summary_figures(self) -> dict[str, float]:
        found = self._likelihood
        figures, pseudo = found.figures, nan
        if found.known_dispersion and isfinite(self.loglik):
            null = self.loglik - (figures.null_deviance - self.deviance) / 2
            pseudo = 1 - (self.loglik - found.parameters + found.terms.has_constant) / null
        return {
            "Log-Likelihood": self.loglik,
            "BIC": self.bic,
            "Dispersion": nan if found.known_dispersion else self.dispersion,
            "Adj. Pseudo R2": pseudo,
            "Squared Cor.": figures.correlation**2,
        }

    @property
    def _figures(self) -> dict[str, float]:
        return self._effect_rows | super()._figures

    @property
    def _default_residuals(self) -> str:
        return "deviance"

    def _scale_name(self, type: str) -> str:
        return type

    @property
    def _kind(self) -> str:
        return f"{self.family.name}, {self.family.link.name}"


_with_fixest_options = with_other_options(
    {
        "Errors are independent and alike unless there is cluster=. For others, call robust().": (
            "vcov se"
        ),
        "The rules for small samples are fixest's defaults. See exact_df= and robust(df=).": "ssc",
        "Write the effects after a | in the formula.": "fixef",
        "Fit each group with subset=.": "split fsplit",
    }
)


@_with_fixest_options
def feols(
    formula: str,
    data: Any = None,
    *,
    cluster: Any = None,
    exact_df: bool = False,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> FeolsFit:
    """Fit a linear model with absorbed fixed effects or instruments, as `fixest::feols` does.

    - `formula`: `y ~ x | a + b^c + d[z] | endogenous ~ instruments`; either of the last two parts
      may be left out. `b^c` combines factors, `d[z]` adds slopes, and `d[[z]]` is the slopes alone.
    - `cluster`: as in `robust`. Without it, errors are taken to be independent and alike.
    - `exact_df`: have the degrees of freedom and plain errors of the fit with dummies. fixest's
      count of the effects, the default, is too high where factors are nested or disconnected.

    The other arguments are `lm`'s. The data must be in memory. Singletons are left out.

    >>> import glmkit as gk
    >>> gk.feols("mpg ~ wt + hp | cyl + gear", gk.dataset("mtcars")).coefficients.round(3)
    wt   -2.792
    hp   -0.034
    dtype: float64
    """
    request = _request(feols, formula, data, weights, offset, subset, contrasts, context)
    return FeolsFit._fit(request, cluster, exact_df)


@_with_fixest_options
def feglm(
    formula: str,
    data: Any = None,
    family: str | Family = "gaussian",
    *,
    link: str | Link | None = None,
    cluster: Any = None,
    exact_df: bool = False,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> FeglmFit:
    """Fit a generalised linear model with absorbed fixed effects, as `fixest::feglm` does.

    The arguments are those of `feols` and `glm`, but there are no instruments. Rows that would
    make an effect or a coefficient infinite are left out, and counted in the summary.

    >>> import glmkit as gk
    >>> fit = gk.feglm("breaks ~ wool | tension", gk.dataset("warpbreaks"), family="poisson")
    >>> fit.coefficients.round(3).tolist()
    [-0.206]
    """
    request = _request(feglm, formula, data, weights, offset, subset, contrasts, context)
    return FeglmFit._fit(request, family, link, cluster, exact_df)


def _request(function: Any, formula: str, data: Any, *options: Any) -> Request:
    terms = panel_terms_of(formula, lambda: [] if data is None else header(data).names)
    # fixest writes weights = ~w.
    given: list[Any] = [v.strip().removeprefix("~") if isinstance(v, str) else v for v in options]
    return request_of(function, terms, data, *given, streams=False)  # type: ignore[misc]
