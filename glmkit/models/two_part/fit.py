"""The fit of a zero-inflated or hurdle model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from math import inf, nan
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, overload

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.errors import Concerns, ConvergenceWarning, FormulaError, check_choice, random_generator
from glmkit.immutable import cached
from glmkit.inference.diagnostics.checks import collinearity
from glmkit.inference.diagnostics.verdicts import Verdict
from glmkit.models.two_part import checks, summary
from glmkit.models.two_part.analysis import TwoPartAnalysis
from glmkit.models.two_part.codec import read_two_part, two_part_facts
from glmkit.models.two_part.coefficients import marginal, with_theta_held
from glmkit.models.two_part.distribution import TwoPartDistribution
from glmkit.models.two_part.likelihood import Model, TwoPartLikelihood
from glmkit.models.two_part.mixtures import KINDS
from glmkit.models.two_part.predictions import PREDICTIONS, prediction, residuals
from glmkit.report.findings import Finding
from glmkit.report.summary import Summary, call_section
from glmkit.results.combinations import Combinations
from glmkit.results.predictive import LinearPredictive
from glmkit.results.scores import Scores
from glmkit.sources.model_data import ModelData
from glmkit.sources.unseen import Unseen
from glmkit.storage.record import Codec, Facts, Record
from glmkit.toolbox.call import ModelCall, Request
from glmkit.toolbox.covariances import CovarianceRequest
from glmkit.toolbox.likelihood_fit import LikelihoodFit
from glmkit.toolbox.support import Part

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class TwoPartFit(LikelihoodFit):
    """What `zeroinfl` and `hurdle` return. Its deviance is minus twice the log-likelihood.

    >>> import glmkit as gk
    >>> round(gk.hurdle("count ~ spray | 1", gk.dataset("InsectSprays")).aic, 1)
    384.8
    """

    _PARTS = frozenset(Part) - {Part.WORKING_MODEL}
    _REFUSALS: ClassVar[Mapping[Part | str, str]] = {
        Part.WORKING_MODEL: (
            "A row has two linear predictors, and no one leverage. plot() and resid() show the "
            "rows, plot_effect() each term, and check() any collinearity."
        )
    }
    _GLANCE: ClassVar[tuple[str, ...]] = ("theta", *LikelihoodFit._GLANCE)
    _ANALYSIS = TwoPartAnalysis
    _SANDWICHES = "HC0", "HC0"
    _SIDES = "count", "zero"
    _ALERTS = ConvergenceWarning
    _CODEC = Codec(two_part_facts, read_two_part)
    _likelihood: TwoPartLikelihood

    def __init__(self, call: ModelCall, data: ModelData, state: TwoPartLikelihood) -> None:
        super().__init__(call, data, state)
        self._joint = state.joint  # with the covariance that `_coefficients` have

    @classmethod
    def _fit(cls, request: Request, dist: str) -> Self:
        check_choice("dist", dist, ("poisson", "negbin"))
        data = request.encode("numbers")
        if not data.design.size:
            raise FormulaError(f"{request.function.__name__} needs an intercept or a term.")
        model = Model(KINDS[request.function.__name__], dist == "negbin")
        likelihood = TwoPartLikelihood.of(data, model, range(data.design.size))
        return cls(request.call(dist=dist if model.has_theta else None), data, likelihood)._warned()

    def _facts(self) -> Facts:
        facts = self._CODEC.write(self._likelihood, self._joint)
        return {"estimate": facts | {"residuals": self._quantiles}}

    @classmethod
    def _read(cls, record: Record, call: ModelCall, data: ModelData) -> Self:
        fit = super()._read(record, call, data)
        fit._quantiles = record["estimate"]["residuals"].maybe(Record.floats, 5)
        return fit

    @property
    def coefficients(self) -> pd.Series:
        """The estimates of both parts, named as `count_x` and `zero_x`; NaN where aliased."""
        return self._by_column(self._coefficients.values)

    @property
    def std_errors(self) -> pd.Series:
        """NaN where aliased, and infinite under separation. They allow for estimating theta."""
        return self._by_column(self._coefficients.std_errors)

    @property
    def theta(self) -> float:
        """The count's variance is mu + mu^2 / theta. It is infinite for the Poisson."""
        return self._likelihood.theta

    @property
    def theta_std_error(self) -> float:
        """Theta's standard error, from that of its log; NaN if theta is on its boundary."""
        return self.theta * self._log_theta.errors.item()

    @property
    def df_residual(self) -> int:
        """The rows used, less the rank and any theta."""
        return super().df_residual

    @property
    def fitted_values(self) -> pd.Series:
        """The fitted mean of each row used."""
        return self.predict().rename("fitted_values")

    @property
    def residuals(self) -> pd.Series:
        """As in pscl, the Pearson residuals."""
        return self.resid()

    def resid(
        self, type: Literal["pearson", "response", "quantile"] = "pearson", seed: Any = 0
    ) -> pd.Series:
        """The residuals of one kind.

        Quantile residuals are standard normal if the model holds. They are drawn at random within
        each count's share of the distribution, from `seed`.

        >>> import glmkit as gk
        >>> fit = gk.hurdle("count ~ spray | 1", gk.dataset("InsectSprays"))
        >>> fit.resid("response").head(2).round(1).tolist()
        [-4.1, -7.1]
        """
        check_choice("type", type, ("pearson", "response", "quantile"))
        draws = random_generator(seed).random(self.nobs) if type == "quantile" else None
        return self._by_row(partial(residuals, self._distribution, type, draws), "residuals")

    @overload
    def predict(
        self,
        newdata: Any = ...,
        type: Literal["response", "count", "zero"] = ...,
        *,
        offset: Any = ...,
        unseen: Unseen = ...,
    ) -> pd.Series: ...

    @overload
    def predict(
        self,
        newdata: Any = ...,
        type: Literal["prob", "link"] = ...,
        *,
        at: Any = ...,
        offset: Any = ...,
        unseen: Unseen = ...,
    ) -> pd.DataFrame: ...

    def predict(
        self,
        newdata: Any = None,
        type: str = "response",
        *,
        at: Any = None,
        offset: Any = None,
        unseen: Unseen = "error",
    ) -> pd.Series | pd.DataFrame:
        """A prediction for each row of `newdata`, or for each row used. The `type` is pscl's:

        - "response": the mean.
        - "count": the mean of the count distribution, before it is inflated or truncated.
        - "zero": for `zeroinfl`, the probability of an excess zero. For `hurdle`, the factor that
          takes "count" to "response", which is no probability.
        - "prob": a column for each count in `at`, by default from 0 to the largest in the fit.
        - "link": the two linear predictors.

        `offset` replaces those of the count part. `unseen` is as in `glm`.

        >>> import glmkit as gk
        >>> fit = gk.hurdle("count ~ spray | 1", gk.dataset("InsectSprays"))
        >>> fit.predict({"spray": ["C"]}, "prob", at=[0, 1, 2]).round(2)
              0     1     2
        0  0.03  0.26  0.29
        """
        check_choice("type", type, PREDICTIONS)
        function, columns = prediction(self._distribution, self._data, type, at)
        return self._predicted(newdata, function, columns, offset=offset, unseen=unseen)

    def summary(self) -> Summary:
        """pscl's `summary(fit)`, followed by any notes of glmkit's.

        >>> import glmkit as gk
        >>> print(gk.hurdle("count ~ spray | 1", gk.dataset("InsectSprays")).summary())
        <BLANKLINE>
        Call:
        ...
        Log-likelihood: -185.4 on 7 Df
        """
        parts = self._likelihood, self.coef_table(), self._log_theta, self._quantiles
        sections = [*call_section(self._call_text), *summary.sections(*parts)]
        return Summary(sections, alerts=self._alerts, notes=self._cautions + self._robust_notes)

    def plot(self) -> Figure:
        """The rootogram, quantile and Pearson residuals, and the zeros against their probability.

        >>> import glmkit as gk
        >>> figure = gk.hurdle("count ~ spray | 1", gk.dataset("InsectSprays")).plot()
        >>> [ax.get_title() for ax in figure.axes]
        ['Hanging rootogram', 'Q-Q residuals', 'Residuals vs fitted', 'Zeros vs fitted']
        """
        from glmkit.models.two_part.pictures import diagnostics

        pearson, quantile = self.resid().to_numpy(), self.resid("quantile").to_numpy()
        return diagnostics(self._data, self._distribution, pearson, quantile)

    def plot_rootogram(self, max_count: int | None = None, *, ax: Axes | None = None) -> Axes:
        """How often each count is seen, as a bar that hangs from how often it is expected.

        A bar that ends below the axis is a count that the model expects too seldom. By default
        the rarest large counts are left out. Past 50, counts share a bar.

        >>> import glmkit as gk
        >>> fit = gk.hurdle("count ~ spray | 1", gk.dataset("InsectSprays"))
        >>> len(fit.plot_rootogram(10).patches)
        11
        """
        from glmkit.models.two_part.pictures import rootogram

        return rootogram(self._data, self._distribution, max_count, ax)

    @cached
    def _quantiles(self) -> Floats | None:
        """Of the Pearson residuals, if the rows are in memory."""
        if not self._data.source.in_memory:
            return None
        return np.nanquantile(self.resid(), [0, 0.25, 0.5, 0.75, 1])

    @property
    def _log_theta(self) -> Combinations:
        joint = self._joint
        return Combinations(joint.values[-1:], np.array([joint.std_errors[-1] or nan]), joint.df)

    @property
    def _distribution(self) -> TwoPartDistribution:
        return TwoPartDistribution.of(self._coefficients, self._likelihood.mixture)

    @property
    def _predictive(self) -> LinearPredictive:
        return self._distribution.predictive(self._data, self._joint, self._coefficients)

    @property
    def _scores(self) -> Scores:
        return self._likelihood.scores()

    def _with_sandwich(self, asked: CovarianceRequest) -> Self:
        """The sandwich is that of the coefficients and theta together."""
        own, whole, fit = self._likelihood, copy(self), copy(self)
        whole._likelihood = replace(own, coefficients=own.joint)
        given = asked.vcov and with_theta_held(own.joint, asked.vcov)
        fit._joint = asked._replace(vcov=given).applied(whole)
        fit._coefficients, fit._sandwich = marginal(fit._joint), asked
        return fit

    def _augmented(self, newdata: Any, unseen: Unseen) -> Mapping[str, pd.Series]:
        fitted = {"fitted": self.predict(newdata, unseen=unseen)}
        return fitted | {"resid": self.residuals} if newdata is None else fitted

    def _concerns(self) -> Concerns:
        return checks.concerns(self._likelihood)

    def _findings(self) -> list[Finding]:
        own = self._likelihood
        found = list(collinearity(self._data, self._coefficients, own.maximum.problem.structure()))
        found += checks.needless_inflation(own)
        if self.converged and not (own.model.has_theta or self._robust):
            found += checks.overdispersion(own)
        return found

    def _dispersion_test(self) -> Verdict:
        return checks.dispersion_test(self._likelihood)

    _TESTS: ClassVar[Mapping[str, Callable[..., Verdict]]] = {"dispersion": _dispersion_test}

    def _ratio_name(self) -> str:
        return "Ratio"

    @property
    def _method_notes(self) -> Sequence[str]:
        event = self._likelihood.model.kind.event
        return [
            f"The count part is for the count's rate, and the zero part for the odds of {event}."
        ]

    @property
    def _kind(self) -> str:
        return f"{super()._kind}, {'negbin' if self._likelihood.model.has_theta else 'poisson'}"

    @property
    def _figures(self) -> dict[str, float]:
        figures = {name: value for name, value in super()._figures.items() if name != "Deviance"}
        return figures | ({"Theta": self.theta} if self.theta < inf else {})
