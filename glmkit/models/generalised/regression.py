"""What the fits of lm, glm and glm_nb share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from glmkit.engine.concerns import family_concerns
from glmkit.engine.fitting import working_model
from glmkit.engine.scales import Scales
from glmkit.errors import Concerns, ConvergenceWarning
from glmkit.families.family import Family
from glmkit.inference.diagnostics.panels import panels
from glmkit.models.generalised.likelihood import GlmLikelihood
from glmkit.report.plots.diagnostics import plot_panels
from glmkit.report.summary import Summary, aliased_remark, call_section, dropped_section
from glmkit.report.table import Table
from glmkit.results.working_model import WorkingModel
from glmkit.toolbox.likelihood_fit import LikelihoodFit
from glmkit.toolbox.regression_fit import RegressionFit
from glmkit.toolbox.support import Part

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class FamilyFit(LikelihoodFit, RegressionFit):
    """A family fitted by maximum likelihood."""

    _PARTS = frozenset(Part)
    _ALERTS = ConvergenceWarning
    _likelihood: GlmLikelihood

    @property
    def family(self) -> Family:
        """The error distribution and its link."""
        return self._likelihood.family

    @property
    def df_null(self) -> int:
        """The rows used, less one for an intercept."""
        return self._likelihood.df_null + (self._repeats or 0)

    @property
    def null_deviance(self) -> float:
        """The deviance with only the intercept, if there is one, and the offset."""
        return self._likelihood.null_deviance

    @property
    def dispersion(self) -> float:
        """One for binomial and Poisson fits; otherwise estimated from the Pearson residuals."""
        return self._reported.dispersion

    def plot(self) -> Figure:
        """R's four diagnostic panels, each with its three most extreme rows named.

        >>> import glmkit as gk
        >>> figure = gk.lm("mpg ~ wt", gk.dataset("mtcars")).plot()
        >>> [ax.get_title() for ax in figure.axes]
        ['Residuals vs fitted', 'Q-Q residuals', 'Scale-location', 'Residuals vs leverage']
        """
        eta, pearson = self.linear_predictors.to_numpy(), self.resid("pearson").to_numpy()
        is_normal = self._default_residuals == "response"
        drawn = panels(self._working, eta, pearson, self.influence(), is_normal)
        return plot_panels(drawn, self._data.index, self._terms.text)

    @property
    def _noise(self) -> float:
        return self.dispersion

    @property
    def _working(self) -> WorkingModel:
        fitted = self._likelihood
        return working_model(self._data, fitted.estimate, self.rank, fitted.dispersion)

    def _concerns(self) -> Concerns:
        return family_concerns(self.family, self._coefficients, self._likelihood.convergence)

    def __repr__(self) -> str:
        call, dropped = call_section(self._call_text)[1:], dropped_section(self._data.incomplete)
        return str(Summary([*call, *self._first_estimates(), *dropped], alerts=self._alerts))

    @property
    def _coefficient_section(self) -> str | Table:
        if not len(aliased := self._coefficients.aliased):
            return "No Coefficients"
        heading = f"Coefficients:{aliased_remark(int(aliased.sum()))}"
        return Table(self.coef_table(), heading=heading, style="coefficients")

    def _notes(self) -> list[str]:
        notes = self._cautions
        totals, magnitudes = self._data.source.totals, self._coefficients.magnitudes
        size = Scales.of(self.family, totals, self.rank, magnitudes).size
        if self.deviance < 1e-28 * size and self.df_residual and self.family.dispersion is None:
            notes.append("The fit is exact but for rounding, so its tests mean nothing.")
        if robust := self._robust:
            note = robust.statement("Standard errors and tests")
            notes += [note + self._robust_remark, *robust.caveats]
        return notes

    @property
    def _robust_remark(self) -> str:
        return ""
