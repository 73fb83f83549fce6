"""Ridge regression for any family."""

from collections.abc import Mapping
from typing import Any, Literal

import pandas as pd

from glmkit.errors import check_flag, warn_of
from glmkit.families import Family, Link, get_family
from glmkit.models.ridge.penalised import PenalisedFit, checked_size
from glmkit.models.ridge.posterior import ridge_posterior
from glmkit.report.numbers import format_number
from glmkit.report.summary import Summary
from glmkit.toolbox.call import ModelCall, name_of, read
from glmkit.toolbox.mean_fit import response_kind


class RidgeFit(PenalisedFit):
    """What `ridge` returns. Its errors and intervals read the penalty as a normal prior."""

    @property
    def penalty(self) -> float:
        """As given, or as chosen from the data."""
        return self._posterior.penalty

    @property
    def dispersion(self) -> float:
        """The family's own, or Pearson's chi-square over the rows less `effective_df`."""
        return self._posterior.dispersion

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
        """As a glm's `predict`, with normal quantiles.

        >>> import glmkit as gk
        >>> fit = gk.ridge("dist ~ speed", gk.dataset("cars"), penalty=500)
        >>> fit.predict({"speed": [21]}).round(1).tolist()
        [59.1]
        """
        return self._predict(newdata, type, interval, level, se_fit, weights)

    def summary(self) -> Summary:
        """The coefficients, the penalty and where it came from, and the fit.

        >>> import glmkit as gk
        >>> print(gk.ridge("dist ~ speed", gk.dataset("cars"), penalty=500).summary())
        <BLANKLINE>
        Call:
        ...
        Penalty: 500, with the intercept free
        ...
        """
        posterior, family = self._posterior, self.family
        penalty = f"Penalty: {format_number(self.penalty, 4)}"
        lines = [
            penalty + ", with the intercept free" * posterior.free_intercept,
            self._family_line,
            f"Deviance: {format_number(self.deviance, 5)},  "
            f"dispersion: {format_number(self.dispersion, 4)}",
        ]
        how = "" if family.linear else " of the working linear model"
        note = (
            "The penalty was chosen from the data: it maximises the marginal likelihood"
            f"{how}{' (REML)' * posterior.free_intercept}. It acts on the columns in their own "
            "units; scale(x) in the formula puts them on one footing."
        )
        table = pd.DataFrame({"Estimate": self.coefficients, "Posterior SD": self.std_errors})
        return self._summary("Coefficients:", table, lines, note if posterior.chosen else "")


def ridge(
    formula: str,
    data: Any = None,
    penalty: float | None = None,
    *,
    family: str | Family = "gaussian",
    link: str | Link | None = None,
    penalize_intercept: bool = False,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> RidgeFit:
    """Minimise the deviance plus `penalty` times the sum of the squared coefficients.

    - `penalty`: left out, it maximises the marginal likelihood. Columns are not standardised.
    - `penalize_intercept`: whether the intercept is in that sum.

    The other arguments are `glm`'s.

    >>> import glmkit as gk
    >>> gk.ridge("mpg ~ wt + qsec", gk.dataset("mtcars"), penalty=5).coefficients.round(3)
    (Intercept)    16.990
    wt             -4.314
    qsec            0.951
    dtype: float64
    """
    penalty = checked_size("penalty", penalty, or_zero=True)
    penalize_intercept = check_flag("penalize_intercept", penalize_intercept)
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
        every_level=penalty != 0,
    )
    posterior = ridge_posterior(encoded, resolved, penalty, penalize_intercept)
    options = {
        "penalty": penalty,
        "family": None if resolved.linear else resolved,
        "penalize_intercept": penalize_intercept or None,
    }
    fit = RidgeFit(ModelCall(ridge, options, name_of(data)), encoded, posterior)
    warn_of(fit._concerns())
    return fit
