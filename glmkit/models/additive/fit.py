"""Generalised additive models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy, deepcopy
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from glmkit.arrays import Floats, Indices
from glmkit.engine.concerns import warn_of_fractions
from glmkit.engine.fitting import working_model
from glmkit.errors import Concerns, OptionError, check_flag, check_level
from glmkit.families import Family, Link
from glmkit.families.distributions import NegativeBinomial
from glmkit.families.tweedie_family import Tweedie
from glmkit.formula.smooths.penalties import smooths_of
from glmkit.inference.diagnostics.verdicts import Verdict
from glmkit.models.additive import checks, summary
from glmkit.models.additive.analysis import GamAnalysis, smooth_frame
from glmkit.models.additive.basis_size import basis_frame
from glmkit.models.additive.codec import gam_facts, read_gam
from glmkit.models.additive.concerns import concerns
from glmkit.models.additive.concurvity import concurvity_frame
from glmkit.models.additive.estimate import smoothed
from glmkit.models.additive.families import gam_family
from glmkit.models.additive.likelihood import GamLikelihood
from glmkit.models.additive.terms import named_smooths, parametric_columns, without
from glmkit.models.generalised.regression import FamilyFit
from glmkit.report.findings import Finding
from glmkit.report.summary import Summary
from glmkit.report.table import Table
from glmkit.results.working_model import WorkingModel
from glmkit.sources.unseen import Unseen
from glmkit.storage.record import Codec
from glmkit.toolbox.arguments import request_of
from glmkit.toolbox.assumptions import with_residuals
from glmkit.toolbox.call import Request
from glmkit.toolbox.mean_fit import response_kind
from glmkit.toolbox.regression_fit import Interval, Scale
from glmkit.toolbox.smoothing import with_smooths
from glmkit.toolbox.support import Part

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NO_REFITS = (
    "Each smaller or larger model would choose its smoothness again. anova() tests every term, "
    "and select=True lets REML drop smooths."
)
_UNPENALISED = 'It holds only with no penalty. test("basis") looks for a pattern along each smooth.'


def _basis_test(fit: GamFit) -> Verdict:
    frame = basis_frame(with_residuals(fit), fit._likelihood)
    return Verdict("Test of each smooth's basis size", frame).noting(
        "A low p-value with a k-index below 1 means that a pattern is left, as when k is too small."
    )


class GamFit(FamilyFit):
    """What `gam` returns. Its errors and intervals are those of the posterior, as in mgcv.

    `coefficients`, `std_errors` and `vcov` include the smooths' own. Tables of coefficients leave
    those out, since they mean nothing one by one.

    >>> import glmkit as gk
    >>> gk.gam("eruptions ~ s(waiting)", gk.dataset("faithful")).edf.round(1).to_dict()
    {'s(waiting)': 7.2}
    """

    _PARTS = FamilyFit._PARTS - {Part.SCORES}
    _REFUSALS: ClassVar[Mapping[Part | str, str]] = {
        Part.SCORES: "A sandwich would leave out the bias of smoothing. For clustered rows, add "
        's(group, bs = "re"); or use glm() with ns().',
        **dict.fromkeys(("drop1", "add1", "step"), _NO_REFITS),
        "vif": "The penalty bounds every variance. concurvity() is the measure for smooths.",
        "plot_terms": "plot() draws the smooths, and plot_effect() any variable.",
        "plot_added": "Smooths cannot be taken out of a term by regression. Use plot_effect().",
        "boxcox": "Each power would choose its smoothness again. Try a family with the log link.",
        **{f'test("{name}")': _UNPENALISED for name in ("durbin-watson", "lack-of-fit", "reset")},
    }
    _GLANCE = (
        *("effective_df", "adj_r_squared", "deviance_explained", "reml", "dispersion"),
        *FamilyFit._GLANCE,
    )
    _TESTS: ClassVar = {"basis": _basis_test}
    _ANALYSIS = GamAnalysis
    _CODEC = Codec(gam_facts, read_gam)
    _likelihood: GamLikelihood
    # A weight cannot stand for copies of a row, since the smoothness would differ.
    _refitted = None  # type: ignore[assignment]

    @classmethod
    def _fit(
        cls,
        request: Request,
        family: str | Family,
        link: str | Link | None,
        method: str,
        select: bool,
        knots: Mapping[str, Any] | None,
    ) -> Self:
        if method not in ("REML", "fREML"):
            raise OptionError(
                f'gam chooses smoothness by method="REML" only, not {method!r}. GCV now and then '
                "undersmooths badly, and ML is biased towards too smooth a fit."
            )
        kind, select = gam_family(family, link), check_flag("select", select)
        response = response_kind(kind.family)
        data = with_smooths(request, response, knots).encode(response)
        found = smoothed(data, kind, select, knots)
        own = {"select": select or None, "knots": found.smoothing.knots or None}
        fit = cls(request.call(**kind.options, **own), data, found)._warned()
        warn_of_fractions(data, fit.family)
        return fit

    def summary(self) -> Summary:
        """mgcv's `summary(fit)`, followed by any notes of glmkit's.

        >>> import glmkit as gk
        >>> print(gk.gam("Ozone ~ s(Temp) + Wind", gk.dataset("airquality")).summary())
        <BLANKLINE>
        Family: gaussian
        ...
        Approximate significance of smooth terms:
        ...
        """
        parts = summary.sections(self._likelihood, self.coef_table(), self.deviance_explained)
        notes = [*self._notes(), *summary.notes(self._likelihood), *self._success_notes()]
        return Summary(parts, alerts=self._alerts, notes=notes)

    def __repr__(self) -> str:
        return str(self.summary())

    @property
    def edf(self) -> pd.Series:
        """Each smooth's effective degrees of freedom: 1 for a straight line."""
        labels = [smooth.label for smooth in smooths_of(self._data.design)]
        return pd.Series(self._likelihood.measures.edf, labels, float, "edf", copy=True)

    @property
    def effective_df(self) -> float:
        """Those of the whole model: the trace of the hat matrix."""
        return self._likelihood.measures.effective_df

    @property
    def df_residual(self) -> float:  # type: ignore[override]
        """The rows used, less `effective_df`."""
        return self._likelihood.df_residual

    @property
    def sp(self) -> pd.Series:
        """The smoothing parameters, in mgcv's units."""
        chosen = self._likelihood.smoothing
        return pd.Series(chosen.strengths, list(chosen.labels), float, "sp", copy=True)

    @property
    def knots(self) -> dict[str, Floats]:
        """Those that were given, by variable."""
        return deepcopy(self._likelihood.smoothing.knots)

    @property
    def reml(self) -> float:
        """Minus the restricted log-likelihood, which `sp` minimises."""
        return self._likelihood.smoothing.score

    @property
    def adj_r_squared(self) -> float:
        """The share of the response's variance that is explained, adjusted for `effective_df`."""
        return self._likelihood.measures.adj_r_squared

    @property
    def deviance_explained(self) -> float:
        """As a share of `null_deviance`."""
        return 1 - self.deviance / (self.null_deviance or np.nan)

    @property
    def theta(self) -> float:
        """A negative binomial's variance is mu + mu^2 / theta."""
        if not (isinstance(self.family, NegativeBinomial) and self.family.parameter):
            raise AttributeError('Only a negative binomial fit, such as of family="nb", has theta.')
        return self.family.parameter

    @property
    def power(self) -> float:
        """A Tweedie's variance is the dispersion times mu^power."""
        if not (isinstance(self.family, Tweedie) and self.family.parameter is not None):
            raise AttributeError('Only a Tweedie fit, such as of family="tw", has a power.')
        return self.family.parameter

    def smooth_table(self) -> pd.DataFrame:
        """The summary's table of the smooths, with the test that each is zero.

        >>> import glmkit as gk
        >>> gk.gam("Ozone ~ s(Temp) + Wind", gk.dataset("airquality")).smooth_table().round(1)
                 edf  Ref.df     F  p-value
        s(Temp)  3.2     4.0  19.3      0.0
        """
        return smooth_frame(self._likelihood)

    def coef_table(self) -> pd.DataFrame:
        """The summary's table of the parametric coefficients."""
        return super().coef_table().iloc[self._main_places]

    @property
    def p_values(self) -> pd.Series:
        """Of the parametric coefficients. `smooth_table` has those of the smooths."""
        return super().p_values.iloc[self._main_places]

    def tidy(self, level: float = 0.95, exponentiate: bool = False) -> pd.DataFrame:
        """One row for each parametric coefficient, with its Wald interval."""
        return super().tidy(level, exponentiate).iloc[self._main_places]

    def concurvity(self) -> Table:
        """The share of each smooth that the other terms could stand in for, from 0 to 1.

        `worst` is for the most affected function in its basis, and `observed` for the fitted one.
        Random effects are left out.

        >>> import glmkit as gk
        >>> gk.gam("Ozone ~ s(Temp) + s(Wind)", gk.dataset("airquality")).concurvity()
        Concurvity
                worst observed
        s(Temp) 0.516    0.328
        s(Wind) 0.516    0.352
        """
        return Table(concurvity_frame(self._likelihood), heading="Concurvity", digits=3)

    def predict(
        self,
        newdata: Any = None,
        type: Scale | Literal["terms"] = "link",
        interval: Interval | None = None,
        level: float = 0.95,
        se_fit: bool = False,
        *,
        exclude: str | Sequence[str] = (),
        weights: Any = None,
        offset: Any = None,
        unseen: Unseen = "error",
    ) -> Any:
        """As a glm's `predict`, with the smooths in `exclude` set to zero.

        `type="terms"` has a column for each smooth. As in mgcv, no term is measured from its mean.

        >>> import glmkit as gk
        >>> air = gk.dataset("airquality").astype({"Month": "category"})
        >>> fit = gk.gam("Ozone ~ s(Temp) + s(Month, bs = 're')", air)
        >>> fit.predict({"Temp": [80], "Month": [5]}, exclude="s(Month)").round(1).tolist()
        [40.3]
        """
        fit = copy(self)
        fit._coefficients = without(self._coefficients, exclude)
        rows = {"weights": weights, "offset": offset, "unseen": unseen}
        return FamilyFit.predict(fit, newdata, type, interval, level, se_fit, **rows)

    def plot(
        self,
        terms: str | Sequence[str] | None = None,
        *,
        residuals: bool = True,
        level: float = 0.95,
    ) -> Figure:
        """Each smooth, or those in `terms`, on the link scale.

        One variable gives a curve with its band, rug and partial `residuals`; two give a surface;
        a random effect gives a Q-Q plot. With no smooths, these are a glm's diagnostic panels.

        >>> import glmkit as gk
        >>> figure = gk.gam("Ozone ~ s(Temp) + s(Wind)", gk.dataset("airquality")).plot()
        >>> [ax.get_xlabel() for ax in figure.axes]
        ['Temp', 'Wind']
        """
        from glmkit.models.additive.pictures import plot_smooths

        residuals, level = check_flag("residuals", residuals), check_level(level)
        design = self._data.design
        smooths = smooths_of(design) if terms is None else named_smooths(design, terms, "terms")
        if not smooths:
            return super().plot()
        model = self._working if self._data.source.in_memory else None
        return plot_smooths(self._likelihood, model, smooths, residuals, level)

    @property
    def _main_places(self) -> Indices:
        return parametric_columns(self._data.design)

    @property
    def _working(self) -> WorkingModel:
        fitted = self._likelihood.estimate
        return working_model(self._data, fitted, self.effective_df, self.dispersion)

    def _concerns(self) -> Concerns:
        return concerns(self._likelihood)

    def _findings(self) -> list[Finding]:
        return list(checks.findings(self._working, self._likelihood))

    @property
    def _default_residuals(self) -> str:
        return "deviance"

    @property
    def _kind(self) -> str:
        return f"gam, {self.family.name.partition('(')[0]}"

    @property
    def _figures(self) -> dict[str, float]:
        edf = {f"edf of {label}": edf for label, edf in self.edf.items()}
        return edf | {"Deviance explained": self.deviance_explained} | super()._figures


def gam(
    formula: str,
    data: Any = None,
    family: str | Family = "gaussian",
    *,
    link: str | Link | None = None,
    method: Literal["REML"] = "REML",
    select: bool = False,
    knots: Mapping[str, Any] | None = None,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> GamFit:
    """Fit smooth terms beside ordinary ones, as `mgcv::gam` does with `method = "REML"`.

    The smooths are `s(x, k=, bs=, by=)`, `s(x, z)`, `te(x, z)` and `ti(x, z)`.

    - `family`: any of `glm`'s, or "nb" or "tw", which estimate theta or the Tweedie power.
    - `select`: whether a smooth can be shrunk to zero, and not only to a straight line.
    - `knots`: for a variable, its knots or the two ends of its cycle, as in `{"hour": [0, 24]}`.

    The other arguments are `glm`'s.

    >>> import glmkit as gk
    >>> fit = gk.gam("Ozone ~ s(Temp) + s(Wind)", gk.dataset("airquality"), "nb")
    >>> fit.edf.round(1).to_dict()
    {'s(Temp)': 4.3, 's(Wind)': 2.6}
    """
    request = request_of(gam, formula, data, weights, offset, subset, contrasts, context)
    return GamFit._fit(request, family, link, method, select, knots)
