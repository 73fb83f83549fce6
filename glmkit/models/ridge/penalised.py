"""What ridge and Bayesian fits share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from glmkit.engine.concerns import penalised_concerns
from glmkit.engine.fitting import working_model
from glmkit.errors import Concerns, OptionError, check_positive
from glmkit.families.family import Family
from glmkit.immutable import cached
from glmkit.inference.effects.grid import Grid
from glmkit.models.ridge.codec import posterior_facts, read_posterior
from glmkit.models.ridge.posterior import Posterior
from glmkit.report.summary import Summary, call_section, dropped_section
from glmkit.report.table import Table
from glmkit.results.coefficients import Coefficients
from glmkit.results.working_model import WorkingModel
from glmkit.storage.record import Codec
from glmkit.toolbox.regression_fit import RegressionFit
from glmkit.toolbox.support import Part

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


class PenalisedFit(RegressionFit):
    """A fit whose coefficients have a normal prior and a normal posterior."""

    _REFUSALS: ClassVar[Mapping[Part | str, str]] = {
        Part.LIKELIHOOD: "Shrunken coefficients do not maximise the likelihood, so its tests and "
        "criteria do not hold. Use glm(), or compare Bayesian fits with model_posterior().",
        Part.SCORES: "A sandwich would leave out the bias of shrinking. Use glm().robust().",
        "vif": "The penalty bounds every variance. lm() gives the inflation of the design.",
    }
    _GLANCE: ClassVar[tuple[str, ...]] = ("effective_df", "deviance")
    _CODEC = Codec(posterior_facts, read_posterior)
    _state: Posterior

    @property
    def family(self) -> Family:
        """The error distribution and its link."""
        return self._state.family

    @property
    def deviance(self) -> float:
        """At `coefficients`, without the penalty."""
        return self._state.deviance

    @property
    def effective_df(self) -> float:
        """How many coefficients the data determine: the trace of the hat matrix."""
        return self._state.effective_df

    @property
    def converged(self) -> bool:
        """Whether the optimum was reached."""
        return self._state.convergence.converged

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """`plot_effect` if the model has one variable, and otherwise `plot_fitted`.

        >>> import glmkit as gk
        >>> gk.ridge("dist ~ poly(speed, 4)", gk.dataset("cars")).plot().get_xlabel()
        'speed'
        """
        return (self.plot_effect if len(Grid(self._data).axes) == 1 else self.plot_fitted)(ax=ax)

    @cached
    def _coefficients(self) -> Coefficients:
        return self._state.coefficients(self._data)

    @property
    def _noise(self) -> float:
        return self._state.dispersion

    @property
    def _working(self) -> WorkingModel:
        if self._state.last_solve is None:
            raise self._data.source.absence()
        return working_model(self._data, self._state.last_solve, self.effective_df, self._noise)

    def _concerns(self) -> Concerns:
        return penalised_concerns(self.family, self._state.convergence)

    def _summary(self, heading: str, table: pd.DataFrame, lines: list[str], note: str) -> Summary:
        notes = [note] if note else []
        if self._state.limit and len(self._names) > self._state.free_intercept:
            notes.append(_LIMITS[self._state.limit])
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
        return Summary(sections, alerts=self._alerts, notes=notes)
