"""Robust linear regression."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from glmkit.errors import BoundaryWarning, Concerns, ConvergenceWarning, listing
from glmkit.families.distributions import GAUSSIAN
from glmkit.families.family import Family
from glmkit.immutable import cached
from glmkit.inference.diagnostics.influence import COLUMNS, Influence
from glmkit.inference.diagnostics.panels import panels
from glmkit.labelled import series_of
from glmkit.models.linear.residuals import ResidualDigest, read_digest
from glmkit.models.robust_linear.analysis import MAnalysis
from glmkit.models.robust_linear.codec import estimate_facts, read_estimate
from glmkit.models.robust_linear.estimate import NO_LIKELIHOOD, MEstimate
from glmkit.models.robust_linear.psi import psi_of
from glmkit.models.robust_linear.sandwich import scores_of
from glmkit.models.robust_linear.summary import summary_sections
from glmkit.report.plots.diagnostics import Panel, plot_panels
from glmkit.report.summary import Summary
from glmkit.results.scores import Scores
from glmkit.results.working_model import WorkingModel
from glmkit.sources.model_data import ModelData
from glmkit.sources.unseen import Unseen
from glmkit.storage.record import Codec, Facts, Record
from glmkit.toolbox.arguments import request_of
from glmkit.toolbox.call import ModelCall, Request
from glmkit.toolbox.likelihood_fit import IterativeFit
from glmkit.toolbox.predictions import predicted
from glmkit.toolbox.regression_fit import RegressionFit
from glmkit.toolbox.support import Part

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NO_CORRECTION = (
    "Its correction for leverage is that of least squares. Use robust(cluster=) with no type, or "
    "bootstrap(cluster=)."
)


class RobustLinearFit(IterativeFit, RegressionFit):
    """What `rlm` returns.

    >>> import glmkit as gk
    >>> round(gk.rlm("dist ~ speed", gk.dataset("cars")).sigma, 2)
    13.28
    """

    _PARTS = frozenset(Part)
    _REFUSALS: ClassVar[Mapping[Part | str, str]] = {
        "add1": NO_LIKELIHOOD,
        "step": NO_LIKELIHOOD,
        "boxcox": "The power is found by the likelihood of least squares. Give boxcox an lm.",
        'test("outlier")': (
            "Residuals over a median scale have no known distribution. The smallest "
            "robust_weights name the outliers."
        ),
        'robust("CR2")': _NO_CORRECTION,
        'robust("CR3")': _NO_CORRECTION,
        "robust(frequencies=True)": (
            "Its weights are precisions, so the estimates are not those of repeated rows. Repeat "
            "the rows in the data."
        ),
    }
    _GLANCE = ("sigma", "df_residual")
    _ANALYSIS = MAnalysis
    _STREAMS = False
    _CODEC = Codec(estimate_facts, read_estimate)
    _likelihood: MEstimate

    @classmethod
    def _fit(cls, request: Request, psi: str, tuning: float | None) -> Self:
        function, data = psi_of(psi, tuning), request.encode("numbers")
        call = request.call(psi=None if psi == "huber" else psi, tuning=tuning and function.tuning)
        return cls(call, data, MEstimate.of(data, function))._warned()

    def _facts(self) -> Facts:
        facts = super()._facts()["estimate"]
        return {"estimate": facts | {"residuals": self._digest.facts()}}

    @classmethod
    def _read(cls, record: Record, call: ModelCall, data: ModelData) -> Self:
        fit = super()._read(record, call, data)
        fit._digest = read_digest(record["estimate"]["residuals"])
        return fit

    @property
    def family(self) -> Family:
        """The Gaussian with the identity link, which describes all rows but the outliers."""
        return GAUSSIAN

    @property
    def sigma(self) -> float:
        """The residuals' median size over 0.6745, which estimates a normal standard deviation."""
        return self._likelihood.sigma

    @property
    def robust_weights(self) -> pd.Series:
        """Each row's final weight, from 1 down to 0 for an outlier, apart from any prior weight.

        >>> import glmkit as gk
        >>> fit = gk.rlm("dist ~ speed", gk.dataset("cars"))
        >>> fit.robust_weights.nsmallest(2).round(2).to_dict()
        {48: 0.39, 22: 0.41}
        """
        weights = self._likelihood.psi.weights(self._likelihood.standardised)
        return series_of(weights, self._data.index, "robust_weights")

    def summary(self) -> Summary:
        """MASS's `summary(fit)`, followed by any notes of glmkit's.

        >>> import glmkit as gk
        >>> print(gk.rlm("dist ~ speed", gk.dataset("cars")).summary())
        <BLANKLINE>
        Call: rlm(formula = dist ~ speed, data = data)
        ...
        Residual standard error: 13.28 on 48 degrees of freedom
        """
        table = self.coef_table()
        sections = summary_sections(self._call_text, self._digest, table, self._likelihood)
        return Summary(sections, alerts=self._alerts, notes=self._robust_notes)

    def influence(self) -> pd.DataFrame:
        """As an lm's, but `cooks_distance` and `dffits` say how a row sways this fit, not that one.

        `rstandard` is the residual over `sigma` and the root of 1 - `hat`. So is `rstudent`, since
        no one row has a hold on the scale.
        """
        model = self._working
        frame = predicted(model.data, None, Influence.of(model), COLUMNS)
        scaled = self._likelihood.standardised / np.sqrt((1 - frame["hat"]).replace(0, np.nan))
        return frame.assign(rstandard=scaled, rstudent=scaled)

    def plot(self) -> Figure:
        """An lm's first three diagnostic panels, then each row's weight against its leverage.

        >>> import glmkit as gk
        >>> gk.rlm("dist ~ speed", gk.dataset("cars")).plot().axes[3].get_title()
        'Weights vs leverage'
        """
        eta, pearson = self.linear_predictors.to_numpy(), self.resid("pearson").to_numpy()
        model = replace(self._working, data=self._data, dispersion=self._noise)
        influence = self.influence()
        *drawn, _ = panels(model, eta, pearson, influence, is_normal=True)
        points = influence["hat"].to_numpy(), self.robust_weights.to_numpy()
        last = Panel("Weights vs leverage", "Leverage", "Weight", *points, drawn[-1].outliers)
        return plot_panels([*drawn, last], self._data.index, self._terms.text)

    def _augmented(self, newdata: Any, unseen: Unseen) -> Mapping[str, pd.Series]:
        columns = super()._augmented(newdata, unseen)
        return {**columns, "weight": self.robust_weights} if newdata is None else columns

    def _concerns(self) -> Concerns:
        concerns: Concerns = []
        if not self.converged:
            message = (
                f"The fit did not converge in {self.iterations} iterations, so the estimates are "
                "rough. Try fewer terms, or a larger tuning."
            )
            concerns.append((message, ConvergenceWarning))
        if not self.sigma:
            message = (
                "Exact fit: more than half of the rows are fitted exactly, so the scale, which is "
                "their median residual, is zero. The other rows have weight zero, and there are "
                "no standard errors. If the response has many ties or many levels have one row, "
                "use lm() with robust(), or glm()."
            )
            concerns.append((message, BoundaryWarning))
        if unsupported := self._likelihood.unsupported:
            message = (
                f"The estimates of {listing(unsupported)} and their errors are arbitrary, "
                "because every row that they rest on has weight zero. Merge rare levels, or use "
                'psi="huber".'
            )
            concerns.append((message, BoundaryWarning))
        return concerns

    @cached
    def _digest(self) -> ResidualDigest:
        return ResidualDigest.of(self._data, self.resid("pearson").to_numpy(), self.df_residual)

    @property
    def _noise(self) -> float:
        return self.sigma**2

    @property
    def _working(self) -> WorkingModel:
        return self._likelihood.working

    @property
    def _scores(self) -> Scores:
        return scores_of(self._likelihood)

    @property
    def _kind(self) -> str:
        return f"rlm, {self._likelihood.psi.name}"

    @property
    def _figures(self) -> dict[str, float]:
        return {"Residual SE": self.sigma}


def rlm(
    formula: str,
    data: Any = None,
    psi: Literal["huber", "bisquare"] = "huber",
    *,
    tuning: float | None = None,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> RobustLinearFit:
    """Fit a linear model that outlying responses cannot sway, as `MASS::rlm` does.

    - `psi`: "huber" caps the pull of a large residual. "bisquare" takes it down to nothing.
    - `tuning`: where that happens, in units of `sigma`: MASS's `k` or `c`. The defaults, 1.345 and
      4.685, are 95% efficient for normal errors.
    - `weights`: precisions, as in MASS, and not repeats of a row.

    The other arguments are `lm`'s. The data must be in memory, because the scale is a median.

    >>> import glmkit as gk
    >>> gk.rlm("dist ~ speed", gk.dataset("cars")).coefficients.round(3).tolist()
    [-16.526, 3.773]
    """
    options = weights, offset, subset, contrasts, context
    return RobustLinearFit._fit(
        request_of(rlm, formula, data, *options, streams=False), psi, tuning
    )
