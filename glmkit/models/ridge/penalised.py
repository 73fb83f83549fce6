"""What ridge and Bayesian fits share."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from glmkit.engine.fitting import peak_concerns
from glmkit.errors import (
    Concerns,
    OptionError,
    check_level,
    check_positive,
)
from glmkit.families.family import Family
from glmkit.families.residuals import residuals
from glmkit.inference.effects.grid import Grid
from glmkit.models.bayesian.averaging import Predictive
from glmkit.models.ridge.posterior import Posterior
from glmkit.report.summary import Summary, call_section, dropped_section
from glmkit.report.table import Table
from glmkit.sources.model_data import ModelData
from glmkit.toolbox import pictures
from glmkit.toolbox.call import ModelCall
from glmkit.toolbox.checks import check_prediction, check_vcov_size, penalised_concerns
from glmkit.toolbox.mean_fit import MeanModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SIZES = (1e-100, 1e100)
_LIMITS = {
    "no signal": "The evidence is greatest with the coefficients shrunk to zero: the predictors "
    "show no effect.",
    "no noise": "The evidence is greatest where the fit passes through every row: the data cannot "
    "tell noise from signal, so errors and intervals may be far too small.",
    "separation": "The predictors separate the responses, so the evidence has no maximum. alpha "
    "is the working linear model's choice instead, and it sets the size of the coefficients.",
}


def checked_size(name: str, value: Any, or_zero: bool = False) -> float | None:
    """A penalty or a precision as a float. None stands for one to be chosen."""
    if value is None:
        return None
    size = check_positive(name, value, or_zero)
    if size and not _SIZES[0] <= size <= _SIZES[1]:
        raise OptionError(f"{name} must be from {_SIZES[0]:.0e} to {_SIZES[1]:.0e}, not {size:g}.")
    return size


class PenalisedFit(MeanModel):
    """A fit whose coefficients have a normal prior and a normal posterior."""

    def __init__(self, call: ModelCall, data: ModelData, posterior: Posterior) -> None:
        super().__init__(call, data)
        self._posterior, self._rowwise = posterior, posterior.rowwise(data.layout)

    @property
    def family(self) -> Family:
        """The error distribution and its link."""
        return self._posterior.family

    @property
    def coefficients(self) -> pd.Series:
        """The mode of the posterior."""
        return self._by_column(self._rowwise.layout.to_user(self._posterior.coef))

    @property
    def std_errors(self) -> pd.Series:
        """The posterior's standard deviations."""
        return self._by_column(np.sqrt(self._posterior.covariance.variances(self._rowwise.layout)))

    @property
    def vcov(self) -> pd.DataFrame:
        """The posterior's covariance."""
        names = self._names
        check_vcov_size(len(names))
        matrix = self._posterior.covariance.matrix(self._rowwise.layout)
        return pd.DataFrame(matrix, names.view(), names.view(), copy=False)

    @property
    def residuals(self) -> pd.Series:
        """At `coefficients`: y less the fit for least squares, and deviance residuals otherwise."""
        stored = self._rowwise.layout.expand(self._posterior.coef)
        kind = "response" if self.family.linear else "deviance"
        return self._by_row(partial(residuals, self._rowwise, stored, kind), "residuals")

    @property
    def deviance(self) -> float:
        """At `coefficients`, without the penalty."""
        return self._posterior.deviance

    @property
    def effective_df(self) -> float:
        """How many coefficients the data determine: the trace of the hat matrix."""
        return self._posterior.effective_df

    @property
    def converged(self) -> bool:
        """Whether the optimum was reached."""
        return self._posterior.converged

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """`plot_effect` if the model has one variable, and otherwise `plot_fitted`.

        >>> import glmkit as gk
        >>> gk.ridge("dist ~ poly(speed, 4)", gk.dataset("cars")).plot().get_xlabel()
        'speed'
        """
        return (self.plot_effect if len(Grid(self._data).axes) == 1 else self.plot_fitted)(ax=ax)

    def plot_fitted(self, *, ax: Axes | None = None) -> Axes:
        """The fitted means against the targets.

        >>> import glmkit as gk
        >>> ax = gk.ridge("Fertility ~ .", gk.dataset("swiss")).plot_fitted()
        """
        return pictures.plot_fitted(self, ax=ax)

    def plot_effect(
        self,
        variable: str | None = None,
        by: str | None = None,
        *,
        interval: Literal["confidence", "prediction"] | None = "confidence",
        level: float = 0.95,
        ax: Axes | None = None,
    ) -> Axes:
        """The prediction and its band along one variable, with the others at typical values.

        >>> import glmkit as gk
        >>> gk.ridge("mpg ~ wt + qsec", gk.dataset("mtcars")).plot_effect("qsec").get_xlabel()
        'qsec'
        """
        return pictures.plot_effect(
            self, variable, by, ax=ax, type="response", interval=interval, level=level
        )

    def _predict(
        self,
        newdata: Any,
        type: str,
        interval: str | None,
        level: float,
        se_fit: bool,
        weights: Any,
        **how: bool,
    ) -> Any:
        check_prediction(self.family, type, interval)
        predictive = Predictive.of(
            self._posterior,
            self._data.layout,
            on_response_scale=type == "response",
            interval=interval,
            level=check_level(level),
            se_fit=bool(se_fit),
            **how,
        )
        scale = "response" if self.family.linear else type
        columns = predictive.predictor.columns if interval or se_fit else scale
        return self._predicted(
            newdata, predictive, columns, self._new_weights(newdata, interval, weights)
        )

    def _concerns(self) -> Concerns:
        found = penalised_concerns(self.family, self.converged, self._posterior.on_boundary)
        return found + peak_concerns(self.family, self._posterior.many_peaks)

    def _summary(self, heading: str, table: pd.DataFrame, lines: list[str], note: str) -> Summary:
        notes = [note] if note else []
        if self._posterior.limit and len(self._names) > self._posterior.free_intercept:
            notes.append(_LIMITS[self._posterior.limit])
        notes += self._success_notes()
        sections: list[str | Table] = [
            *call_section(self._call_text),
            *([heading, Table(table, digits=4)] if len(table) else ["No coefficients"]),
            "",
            *lines,
            f"Effective degrees of freedom: {self.effective_df:.2f} of {len(self._names):,}, "
            f"from {self.nobs:,} row{'s' * (self.nobs != 1)}",
            *dropped_section(self._data.incomplete),
            *[""] * bool(notes),
        ]
        return Summary(sections, alerts=[text for text, _ in self._concerns()], notes=notes)
