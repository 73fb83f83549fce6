"""Generalised linear models."""

from collections.abc import Mapping
from typing import Any, Literal

from glmkit.engine.fitting import fit_family, warn_of_concerns
from glmkit.errors import check_choice
from glmkit.families import Family, Link, get_family
from glmkit.models.generalised.likelihood import Regression
from glmkit.report.summary import Summary, glm_summary
from glmkit.toolbox.call import ModelCall, name_of, read
from glmkit.toolbox.comparisons import Comparisons
from glmkit.toolbox.diagnostics import Diagnostics
from glmkit.toolbox.mean_fit import response_kind
from glmkit.toolbox.pictures import Pictures


class GlmFit(Comparisons, Diagnostics, Pictures):
    """What `glm` returns."""

    _GLANCE = ("null_deviance", "df_null", "dispersion")

    def summary(self) -> Summary:
        """R's `summary(fit)`, followed by any notes of glmkit's.

        >>> import glmkit as gk
        >>> print(gk.glm("am ~ wt", gk.dataset("mtcars"), family="binomial").summary())
        <BLANKLINE>
        Call:
        ...
        Residual deviance: 19.176  on 30  degrees of freedom
        AIC: 23.176
        <BLANKLINE>
        Number of Fisher Scoring iterations: 6
        """
        return glm_summary(
            call=self._call_text,
            coefficients=self.coef_table(),
            aliased=self._estimate.aliased,
            family=self.family.name,
            dispersion=self.dispersion,
            null_deviance=self.null_deviance,
            df_null=self.df_null,
            deviance=self.deviance,
            df_residual=self.df_residual,
            dropped=self._data.incomplete,
            aic=self.aic,
            iterations=self.iterations,
            theta=self._theta_lines(),
            alerts=self._alerts(),
            notes=self._notes(),
        )

    def _theta_lines(self) -> tuple[float, float, float] | None:
        return None

    def _notes(self) -> list[str]:
        notes = super()._notes()
        notes += self._success_notes()
        if self._call.options.get("method") == "firth":
            notes.append("Fitted by Firth's penalised likelihood; the deviance is unpenalised.")
        return notes


def glm(
    formula: str,
    data: Any = None,
    family: str | Family = "gaussian",
    *,
    link: str | Link | None = None,
    method: Literal["ml", "firth"] = "ml",
    start: Any = None,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> GlmFit:
    """Fit a generalised linear model, as R's `glm` does.

    - `family`: "gaussian", "binomial", "poisson", "Gamma", "inverse.gaussian", "quasibinomial",
      "quasipoisson", or an object from `glmkit.families`.
    - `link`: "identity", "logit", "probit", "log", "cloglog", "cauchit", "inverse", "sqrt" or
      "1/mu^2", in place of the family's default.
    - `method`: "firth" penalises a binomial likelihood so that separation leaves it finite.
    - `start`: first coefficients. They are never needed.

    The other arguments are `lm`'s.

    >>> import glmkit as gk
    >>> fit = gk.glm("breaks ~ wool + tension", gk.dataset("warpbreaks"), family="poisson")
    >>> round(fit.aic, 2)
    493.06
    """
    check_choice("method", method, ("ml", "firth"))
    resolved = get_family(family, link)
    encoded = read(
        formula,
        data,
        response_kind(resolved),
        weights=weights,
        offset=offset,
        subset=subset,
        contrasts=contrasts,
        context=context,
    )
    fitted = fit_family(encoded, resolved, method, start)
    warn_of_concerns(encoded, fitted)
    options = {"family": resolved, "method": None if method == "ml" else method}
    return GlmFit(ModelCall(glm, options, name_of(data)), Regression(encoded, fitted))
