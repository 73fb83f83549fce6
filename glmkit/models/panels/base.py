"""What the fits of feols and feglm share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from math import isfinite
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.engine.concerns import family_concerns
from glmkit.errors import (
    Concerns,
    ConvergenceWarning,
    GlmkitWarning,
    OptionError,
    as_typed,
    check_flag,
    check_level,
    listing,
    warn,
)
from glmkit.families.family import Family
from glmkit.formula.panel_terms import PanelTerms, panel_terms_of
from glmkit.formula.values import Numeric
from glmkit.immutable import cached
from glmkit.inference.robust.frequencies import MODEL_BASED
from glmkit.models.panels import checks, wild
from glmkit.models.panels.analysis import PanelAnalysis
from glmkit.models.panels.codec import estimate_facts, read_estimate
from glmkit.models.panels.covariances import Clusters, robust_coefficients
from glmkit.models.panels.effects import PanelData
from glmkit.models.panels.estimate import ONLY_WALD, PanelEstimate
from glmkit.models.panels.instruments import Stages
from glmkit.models.panels.margins import nesting_notes, panel_margins
from glmkit.models.panels.summary import summary_sections
from glmkit.report.findings import Finding
from glmkit.report.plots import canvas
from glmkit.report.summary import Summary
from glmkit.report.table import Table
from glmkit.results.coefficients import Coefficients
from glmkit.results.prediction import Predictor
from glmkit.results.predictive import LinearPredictive
from glmkit.sources.model_data import ModelData
from glmkit.sources.resampled import frame_places
from glmkit.sources.unseen import Unseen
from glmkit.storage.record import Codec
from glmkit.toolbox.call import ModelCall
from glmkit.toolbox.clustering import Labelled, clusterings
from glmkit.toolbox.covariances import CovarianceRequest
from glmkit.toolbox.likelihood_fit import LikelihoodFit
from glmkit.toolbox.mean_fit import MeanFit
from glmkit.toolbox.regression_fit import RegressionFit
from glmkit.toolbox.support import Part

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from glmkit.inference.resampling.bootstrap_table import Bootstrap

_DUMMIES = "Where the levels are few, lm() and glm() with factor() have it."
_NO_LEVERAGES = f"It needs the rows' leverages, which absorbing does not give. {_DUMMIES}"
_NO_MEANS = "It needs errors for the absorbed effects, which have none. Use margins()."


class PanelFit(LikelihoodFit, RegressionFit):
    """A fit whose factors may have been absorbed, and then have effects but no coefficients."""

    _PARTS = frozenset(Part) - {Part.WORKING_MODEL, Part.LINEAR_PREDICTORS}
    _REFUSALS: ClassVar[Mapping[Part | str, str]] = {
        Part.WORKING_MODEL: _NO_LEVERAGES,
        Part.LINEAR_PREDICTORS: _NO_MEANS,
        "plot_effect": _NO_MEANS,
        "test": "Its tests of residuals ignore absorbed effects and instruments. Use check().",
        **dict.fromkeys(("add1", "step"), ONLY_WALD),
    }
    _ANALYSIS = PanelAnalysis
    _SANDWICHES = "HC1", "HC1"
    _STREAMS = False
    _CODEC = Codec(estimate_facts, read_estimate)
    _likelihood: PanelEstimate
    _stages: Stages | None = None
    _error_with_effects: Callable[[Floats, Floats], float] | None = None  # set only by `margins`
    # A weight cannot stand for copies of a row, since those are no singleton.
    _refitted = None  # type: ignore[assignment]

    def __init__(self, call: ModelCall, data: ModelData, state: PanelEstimate) -> None:
        MeanFit.__init__(self, call, PanelData.of(state), state)
        self._likelihood = state

    @classmethod
    def _terms_of(cls, formula: str, columns: Callable[[], Sequence[str]]) -> PanelTerms:
        return panel_terms_of(formula, columns)

    @cached
    def _coefficients(self) -> Coefficients:
        return self._likelihood.coefficients

    @classmethod
    def _of(cls, call: ModelCall, found: PanelEstimate, cluster: Any, exact_df: bool) -> Self:
        """A new fit, with the covariance that its call asked for."""
        call = replace(call, options={**call.options, "exact_df": exact_df or None})
        fit = cls(call, found.data, replace(found, exact_df=check_flag("exact_df", exact_df)))
        if cluster is not None:
            fit = fit._with_sandwich(CovarianceRequest("HC1", fit._ways(cluster)))
        return fit._warned()

    def _ways(self, cluster: Any) -> list[Labelled]:
        return clusterings(self._data, self._call.data_name is not None, cluster)

    @property
    def family(self) -> Family:
        """The error distribution and its link."""
        return self._likelihood.family

    @property
    def fixed_effects(self) -> dict[str, pd.Series]:
        """The effects by level, for each absorbed factor and, as `a[[x]]`, each varying slope.

        Only their sums in a row are estimated. Each factor after the first has a zero in every
        set of levels that the rows connect.

        >>> import glmkit as gk
        >>> fit = gk.feols("mpg ~ wt | cyl", gk.dataset("mtcars"))
        >>> fit.fixed_effects["cyl"].round(2).to_dict()
        {4: 33.99, 6: 29.74, 8: 27.92}
        """
        return self._likelihood.effects.series()

    @property
    def df_residual(self) -> int:
        """The rows used, less the rank and the absorbed effects, counted as `exact_df` says."""
        return self._likelihood.df_residual

    @property
    def dispersion(self) -> float:
        """One for binomial and Poisson fits; otherwise estimated from the Pearson residuals."""
        return self._likelihood.dispersion

    def summary(self) -> Summary:
        """fixest's `summary(fit)`, with all that was left out, followed by any notes of glmkit's.

        >>> import glmkit as gk
        >>> print(gk.feols("mpg ~ wt | carb", gk.dataset("mtcars")).summary())
        OLS estimation, Dep. Var.: mpg
        Observations: 30
          (2 removed: singletons)
        Fixed-effects: carb: 4
        Standard-errors: IID
        ...
        """
        found, own = self._likelihood, self._coefficients
        shown = self.coef_table(), self._summary_figures, self._instrument_tests
        notes = [*self._success_notes(), *(own.robust.caveats if own.robust else ())]
        if not found.figures.is_rank_exact:
            notes.append("The effects may have fewer degrees of freedom than have been counted.")
        sections = summary_sections(self._title, found, own, *shown)
        return Summary(sections, alerts=self._alerts, notes=notes)

    def plot(self) -> Figure:
        """The coefficients with their intervals, beside the fitted means against the response.

        >>> import glmkit as gk
        >>> len(gk.feols("mpg ~ wt | cyl", gk.dataset("mtcars")).plot().axes)
        2
        """
        figure = canvas.new_figure(10, 4.4)
        left, right = figure.subplots(1, 2)
        self.plot_coefficients(ax=left)
        self.plot_fitted(ax=right)
        return figure

    def robust(
        self,
        type: Literal["HC0", "HC1", "HC2", "HC3", "HAC", "CR2", "CR3"] | None = None,
        *,
        cluster: Any = None,
        lags: int | None = None,
        order: Any = None,
        unit: Any = None,
        vcov: Any = None,
        df: float | None = None,
        frequencies: bool = False,
    ) -> Self:
        """As any fit's, with fixest's allowances for small samples. `type` is "HC1" by default.

        In `cluster`, a^b is the combinations of two columns. With the time as `order`, "HAC" is
        Driscoll and Kraay's; with the panel's `unit` too, it is Newey and West's within each.

        >>> import glmkit as gk
        >>> fit = gk.feols("Ozone ~ Temp | Month", gk.dataset("airquality"))
        >>> fit.robust("HAC", order="Day", unit="Month", lags=2).std_errors.round(3).tolist()
        [0.294]
        """
        if frequencies:
            raise OptionError("Weights cannot count rows here. Repeat the rows in the data.")
        asked = CovarianceRequest.of(self, type, cluster, lags, order, vcov, df, False)
        if unit is not None:
            ways = self._ways(unit)
            if order is None or len(ways) > 1:
                raise OptionError('unit= is one column, and is for "HAC" with the time as order=.')
            asked = asked._replace(ways=ways)
        return self._with_sandwich(asked)

    def _with_sandwich(self, asked: CovarianceRequest) -> Self:
        fit, found = copy(self), self._likelihood
        new = robust_coefficients(found, asked) if asked.type else asked.vcov or found.coefficients
        robust = new.robust or MODEL_BASED
        for caveat in robust.caveats:
            warn(caveat, GlmkitWarning)
        robust = robust._replace(df=asked.df) if asked.df else robust
        fit._coefficients = new.with_covariance(new.covariance, robust)
        # A loaded fit's robust covariance lives on, and how that was made is not known.
        fit._sandwich = None if found.slopes.robust else asked
        return fit

    def update(self, formula: str | None = None, data: Any = None, **options: Any) -> Self:
        """As any fit's. Parts that the formula lacks stay, and `| 0` takes the effects away.

        >>> import glmkit as gk
        >>> gk.feols("mpg ~ wt | cyl", gk.dataset("mtcars")).update(". ~ . + hp | . + am").formula
        'mpg ~ wt + hp | cyl + am'
        """
        fit = copy(self)
        if "cluster" in options:
            fit._sandwich, fit._coefficients = None, replace(self._coefficients, robust=None)
        return super(PanelFit, fit).update(formula, data, **options)

    def margins(
        self,
        variables: str | Sequence[str] | None = None,
        *,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        newdata: Any = None,
        comparison: Literal["difference", "ratio"] = "difference",
        level: float = 0.95,
    ) -> Table:
        """As any fit's, with each row's absorbed effects held.

        Under a link, or as ratios, they depend on the effects, and the errors allow for that.

        >>> import glmkit as gk
        >>> fit = gk.feols("mpg ~ log(wt) | cyl", gk.dataset("mtcars"))
        >>> fit.margins().to_frame()[["estimate", "std_error"]].round(2)
            estimate  std_error
        wt      -3.9       0.77
        """
        return panel_margins(self, variables, by, at, newdata, comparison, level)

    def bootstrap(
        self,
        n: int = 1000,
        seed: Any = 0,
        *,
        cluster: Any = None,
        statistic: Callable[[Self], Any] | None = None,
    ) -> Bootstrap:
        """As any fit's. With absorbed effects it draws whole clusters, and never single rows.

        >>> import glmkit as gk
        >>> fit = gk.feols("Temp ~ Wind | Day", gk.dataset("airquality"), cluster="Day")
        >>> fit.bootstrap(50).std_errors.round(1).tolist()
        [0.2]
        """
        has_clusters = cluster is not None or (self._sandwich and self._sandwich.ways)
        if self._likelihood.groupings and not has_clusters:
            raise OptionError(
                "Drawing single rows would change the groups that the effects are estimated from. "
                "Give cluster=, such as the panel's units."
            )
        # A refit must start from the rows that were kept.
        fit, data = copy(self), self._data
        if any(self._likelihood.omissions):
            subset = Numeric(frame_places(data).astype(float))
            fit._data = replace(data, recipe=replace(data.recipe, subset=subset))
        return super(PanelFit, fit).bootstrap(n, seed, cluster=cluster, statistic=statistic)

    def wild_bootstrap(
        self,
        parm: str | Sequence[str] | None = None,
        n: int = 9999,
        seed: Any = 0,
        *,
        cluster: Any = None,
        null: float = 0.0,
        level: float = 0.95,
    ) -> Table:
        """Tests and intervals that hold with few clusters, by the restricted wild bootstrap.

        - `parm`: coefficients or terms; by default all, or under instruments the endogenous ones.
        - `cluster`: one way, as in `robust`. By default, that of a clustered fit.
        - `null`: the value that each coefficient is tested against.

        >>> import glmkit as gk
        >>> fit = gk.feols("Temp ~ Wind | Month", gk.dataset("airquality"), cluster="Month")
        >>> fit.wild_bootstrap().to_frame().round(1)
              estimate  conf_low  conf_high  p_value
        Wind      -0.7      -1.4       -0.2      0.0
        """
        if not (isinstance(null, Real) and isfinite(null)):
            raise OptionError(f"null must be a number, not {as_typed(null)}.")
        found, ways = self._likelihood, self._sandwich.ways if self._sandwich else ()
        if cluster is not None:
            ways = self._ways(cluster)
        if not found.data.source.in_memory:
            raise found.data.source.absence()
        if len(ways) != 1:
            raise OptionError(f"The wild bootstrap needs one column as cluster=, not {len(ways)}.")
        places = self._stages.places if self._stages else np.arange(len(self._names))
        places = places if parm is None else self._places(parm)
        clusters, level = Clusters.of(found, *ways[0]), check_level(level)
        return wild.wild_bootstrap(found, self._stages, clusters, places, null, n, seed, level)

    def predict(
        self,
        newdata: Any = None,
        type: Any = "link",
        interval: Any = None,
        level: float = 0.95,
        se_fit: bool = False,
        *,
        weights: Any = None,
        offset: Any = None,
        unseen: Unseen = "error",
    ) -> Any:
        """As an lm's or a glm's, with the absorbed effects, which have no errors or intervals.

        A level with no effect is `unseen`, even if the fit saw it and left its rows out. It is
        NaN, with a warning, where the training rows do not determine a row's sum of effects.

        >>> import glmkit as gk
        >>> fit = gk.feols("mpg ~ wt | cyl", gk.dataset("mtcars"))
        >>> fit.predict({"wt": [3, 3], "cyl": [4, 5]}, unseen="nan").round(1).tolist()
        [24.4, nan]
        """
        if type == "terms":
            raise OptionError('This fit has no type="terms". Use model_matrix() and fixed_effects.')
        if self._likelihood.groupings and (interval or se_fit):
            raise OptionError(
                f"The absorbed effects have no errors, so neither has a prediction. {_DUMMIES}"
            )
        options: dict[str, Any] = {"weights": weights, "offset": offset, "unseen": unseen}
        return super().predict(newdata, type, interval, level, se_fit, **options)

    def _predictor(
        self, found: Coefficients, type: str, interval: str | None, level: float, se_fit: bool
    ) -> Predictor:
        """Beside effects, it is the data that knows which new rows break a relation."""
        found = replace(found, aliasing=None) if self._likelihood.groupings else found
        return super()._predictor(found, type, interval, level, se_fit)

    @property
    def _predictive(self) -> LinearPredictive:
        return replace(super()._predictive, error_with_effects=self._error_with_effects)

    @property
    def _effect_notes(self) -> list[str]:
        return nesting_notes(self._likelihood, self._sandwich) if self._error_with_effects else []

    @property
    def _new_eta(self) -> Predictor:
        return self._predictor(self._coefficients, "link", None, 0.95, False)

    def _augmented(self, newdata: Any, unseen: Unseen) -> Mapping[str, pd.Series]:
        return MeanFit._augmented(self, newdata, unseen)

    @property
    def _noise(self) -> float:
        return self.dispersion

    @property
    @abstractmethod
    def _title(self) -> str: ...

    @property
    @abstractmethod
    def _summary_figures(self) -> dict[str, float]: ...

    @property
    def _instrument_tests(self) -> pd.DataFrame | None:
        return None

    @property
    def _absorbed(self) -> list[str]:
        return [label for term in self._likelihood.terms.absorbed for label in term.labels]

    @property
    def _effect_rows(self) -> dict[str, float]:
        """For `compare`."""
        return {f"Absorbed: {label}": True for label in self._absorbed}

    def _concerns(self) -> Concerns:
        ending = self._likelihood.convergence
        concerns = family_concerns(self.family, self._coefficients, ending._replace(converged=True))
        message = (
            f"The fit did not converge, so its estimates are rough. The levels of "
            f"{listing(self._absorbed)} may be barely connected, or some rows all but separated."
        )
        return concerns if ending.converged else [(message, ConvergenceWarning), *concerns]

    def _findings(self) -> list[Finding]:
        found, asked = list(checks.short_groups(self._likelihood)), self._sandwich
        for way in asked.ways if asked and asked.type != "HAC" else ():
            clusters = Clusters.of(self._likelihood, *way)
            found += checks.few_clusters(clusters.label, clusters.size)
        return found
