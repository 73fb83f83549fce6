"""What the fits of lmer, glmer and glmer_nb share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from math import sqrt
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, overload

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.errors import (
    BoundaryWarning,
    Concerns,
    ConvergenceWarning,
    OptionError,
    check_flag,
    warn,
)
from glmkit.families.family import Family
from glmkit.immutable import cached
from glmkit.models.mixed import summary
from glmkit.models.mixed.analysis import MixedAnalysis
from glmkit.models.mixed.codec import mixed_facts, read_mixed
from glmkit.models.mixed.components import Shares, labelled_components, variance_parameters
from glmkit.models.mixed.concerns import concerns_of
from glmkit.models.mixed.conditional import GroupedData, Shifts, Spreads
from glmkit.models.mixed.likelihood import MixedLikelihood
from glmkit.models.mixed.method import Method
from glmkit.models.mixed.term_tests import random_effect_tests
from glmkit.models.mixed.variance_fit import VarianceFit
from glmkit.report.findings import Finding
from glmkit.report.summary import Summary
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block
from glmkit.sources.unseen import Unseen
from glmkit.storage.record import Codec, Facts, Record
from glmkit.toolbox.call import ModelCall
from glmkit.toolbox.mean_fit import MeanFit
from glmkit.toolbox.predictions import predicted
from glmkit.toolbox.regression_fit import Interval, RegressionFit, Scale
from glmkit.toolbox.support import Part

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from glmkit.inference.diagnostics.verdicts import Verdict
    from glmkit.inference.resampling.bootstrap_table import Bootstrap


class MixedFit(VarianceFit, RegressionFit):
    """A fit with random effects. Its `coefficients` are the fixed ones."""

    _PARTS = frozenset(Part) - {Part.SCORES, Part.WORKING_MODEL}
    _REFUSALS: ClassVar[Mapping[Part | str, str]] = {
        Part.SCORES: (
            "Its rows have no independent scores, and its errors already allow for the groups. "
            "Add random slopes, or use lm() or glm() with robust(cluster=)."
        ),
        Part.WORKING_MODEL: (
            "That is for one regression on independent rows. Use plot(), plot_random_effects() "
            "and check(), or refit without a row or a group with update(subset=)."
        ),
    }
    _GLANCE: ClassVar[tuple[str, ...]] = (
        *("r_squared_marginal", "r_squared_conditional", "icc"),
        *VarianceFit._GLANCE,
    )
    _ANALYSIS: ClassVar[type[MixedAnalysis]] = MixedAnalysis
    _TESTS: ClassVar[Mapping[str, Callable[..., Verdict]]] = {
        "random-effects": lambda fit: random_effect_tests(fit._likelihood)
    }
    _ALERTS = ConvergenceWarning
    _CODEC = Codec(mixed_facts, read_mixed)
    _likelihood: MixedLikelihood
    _refitted = None  # type: ignore[assignment]

    @classmethod
    def _of(cls, call: ModelCall, data: ModelData, method: Method) -> Self:
        with np.errstate(all="ignore"):
            return cls(call, data, MixedLikelihood.of(data, method, method.effects(data)))._warned()

    def _facts(self) -> Facts:
        figures = {"shares": list(self._shares), "residuals": self._quantiles}
        return {"estimate": super()._facts()["estimate"] | figures | {"deviance": self.deviance}}

    @classmethod
    def _read(cls, record: Record, call: ModelCall, data: ModelData) -> Self:
        fit, facts = super()._read(record, call, data), record["estimate"]
        fit._shares = Shares(*map(Record.number, facts["shares"].each(3)))
        fit._quantiles = facts["residuals"].maybe(Record.floats, 5)
        fit._deviance = facts["deviance"].number()
        return fit

    @property
    def family(self) -> Family:
        """The response's distribution given the random effects, and its link."""
        return self._likelihood.family

    @property
    def sigma(self) -> float:
        """The residual standard deviation, or the root of the family's dispersion."""
        return sqrt(self._noise)

    @property
    def df_residual(self) -> int:
        """As in lme4, the rows used less all the parameters. No test uses it."""
        return self.nobs - self._likelihood.parameters

    @property
    def deviance(self) -> float:
        """As in lme4: lmer's criterion, or the deviance of glmer given its random effects."""
        return self._deviance

    def summary(self) -> Summary:
        """lme4's `summary(fit)` with lmerTest's tests, followed by any notes of glmkit's.

        >>> import glmkit as gk
        >>> print(gk.lmer("yield ~ N + (1 | block)", gk.dataset("npk")).summary())
        Linear mixed model fit by REML. t-tests use Satterthwaite's method
        ...
        Number of obs: 24, groups:  block, 6
        ...
        """
        found = self._likelihood
        sections = [
            *summary.heading_sections(found, self._call.data_name),
            *summary.residual_sections(self._quantiles),
            *summary.random_sections(found),
            *summary.fixed_sections(self.coef_table(), int(self._coefficients.aliased.sum())),
            *summary.correlation_sections(found),
        ]
        notes = self._cautions + self._success_notes()
        return Summary(sections, alerts=self._alerts, notes=notes)

    @overload
    def predict(
        self,
        newdata: Any = ...,
        type: Scale = ...,
        interval: None = ...,
        level: float = ...,
        se_fit: Literal[False] = ...,
        *,
        random: bool = ...,
        weights: Any = ...,
        offset: Any = ...,
        unseen: Unseen = ...,
    ) -> pd.Series: ...

    @overload
    def predict(
        self,
        newdata: Any = ...,
        type: Scale | Literal["terms"] = ...,
        interval: Interval | None = ...,
        level: float = ...,
        se_fit: bool = ...,
        *,
        random: bool = ...,
        weights: Any = ...,
        offset: Any = ...,
        unseen: Unseen = ...,
    ) -> pd.DataFrame: ...

    def predict(
        self,
        newdata: Any = None,
        type: Scale | Literal["terms"] = "link",
        interval: Interval | None = None,
        level: float = 0.95,
        se_fit: bool = False,
        *,
        random: bool = True,
        weights: Any = None,
        offset: Any = None,
        unseen: Unseen = "error",
    ) -> pd.Series | pd.DataFrame:
        """As an lm's or a glm's, with each row's random effects or, if not `random`, with none.

        - `unseen`: for a new group, "average" is random effects of zero.
        - `interval`, `se_fit`: need `random=False`. A "confidence" interval is for a group whose
          effects are zero, and a "prediction" interval for a row of a new group.
        - `type="terms"` has the fixed terms alone.

        >>> import glmkit as gk
        >>> fit = gk.lmer("yield ~ N + (1 | block)", gk.dataset("npk"))
        >>> fit.predict({"N": "1", "block": ["3", "new"]}, unseen="average").round(1).tolist()
        [61.8, 57.7]
        >>> fit.predict({"N": ["1"]}, random=False, interval="confidence").round(1)
            fit   lwr   upr
        0  57.7  53.3  62.1
        """
        found, twin = self._likelihood, copy(self)
        if check_flag("random", random) and type != "terms":
            if interval or se_fit:
                raise OptionError(
                    "Errors and intervals are for predictions with random=False: those of the "
                    "fixed effects alone would be wrong for a known group. random_effect_errors "
                    "has the errors of each group's own effects."
                )
            twin._data = self._scored
        elif interval == "prediction":
            spreads = Spreads(found.terms, [root / self.sigma for root in found.roots])
            twin._data = GroupedData.of(self._data, spreads)
            # A new row's variance is known no better than that between the fewest levels.
            df = min(term.grouping.count for term in found.terms) - 1
            twin._coefficients = replace(self._coefficients, df=df)
        options: dict[str, Any] = {"weights": weights, "offset": offset, "unseen": unseen}
        return RegressionFit.predict(twin, newdata, type, interval, level, se_fit, **options)

    def plot(self) -> Figure:
        """The residuals given the random effects, and the quantiles of the first of those effects.

        >>> import glmkit as gk
        >>> figure = gk.lmer("yield ~ N + (1 | block)", gk.dataset("npk")).plot()
        >>> [ax.get_title() for ax in figure.axes]
        ['Residuals vs fitted', 'Q-Q residuals', 'Scale-location', 'Q-Q random effects']
        """
        from glmkit.models.mixed.plots import plot_residuals

        kinds: list[Any] = ["response", "pearson", "deviance"]
        residuals = {kind: self.resid(kind).to_numpy() for kind in kinds}
        effects = next(iter(self.random_effects.values())).iloc[:, 0]
        return plot_residuals(self._likelihood, self.predict().to_numpy(), residuals, effects)

    def simulate(self, n: int = 1, seed: Any = None, *, conditional: bool = False) -> pd.DataFrame:
        """`n` columns of new responses, each with new random effects unless it is `conditional`.

        >>> import glmkit as gk
        >>> gk.lmer("yield ~ N + (1 | block)", gk.dataset("npk")).simulate(3, seed=1).shape
        (24, 3)
        """
        from glmkit.models.mixed.draws import NewGroups
        from glmkit.toolbox.simulation import simulate

        if check_flag("conditional", conditional):
            return simulate(self._scored, self._distribution, n, seed)
        return simulate(self._data, NewGroups.of(self._likelihood, self._distribution), n, seed)

    def bootstrap(
        self,
        n: int = 1000,
        seed: Any = 0,
        *,
        cluster: Any = None,
        statistic: Callable[[Self], Any] | None = None,
    ) -> Bootstrap:
        """The coefficients and variance parameters of `n` refits to responses from `simulate`.

        This is lme4's parametric `bootMer`, since drawing rows would break up the groups.
        `statistic` is a function from a refit to numbers, to draw in their place.

        >>> import glmkit as gk
        >>> fit = gk.lmer("yield ~ N + (1 | block)", gk.dataset("npk"))
        >>> fit.bootstrap(20).draws.columns.tolist()
        ['(Intercept)', 'N1', 'sd((Intercept) | block)', 'sd(Residual)']
        """
        from glmkit.models.mixed.draws import Replicator
        from glmkit.toolbox.bootstrapping import parametric_bootstrap

        if cluster is not None:
            raise OptionError("A mixed model's bootstrap draws new groups, so it takes no cluster.")
        replicate = Replicator(self._likelihood, self._distribution)

        def refit(rng: np.random.Generator) -> MixedFit:
            found = replicate(rng)
            fit = type(self)(self._call, found.data, found)
            # A draw on the boundary is as good as any other.
            for message, kind in fit._concerns():
                if kind is not BoundaryWarning:
                    warn(message, kind)
            return fit

        return parametric_bootstrap(
            self, refit, n, seed, statistic, lambda fit: variance_parameters(fit._likelihood)
        )

    def __repr__(self) -> str:
        sections = [
            *summary.heading_sections(self._likelihood, self._call.data_name),
            *summary.random_sections(self._likelihood),
            *self._first_estimates("Fixed effects:"),
        ]
        return str(Summary(sections, alerts=self._alerts))

    @cached
    def _scored(self) -> ModelData:
        effects = [modes.values for modes in self._likelihood.origin.modes]
        return GroupedData.of(self._data, Shifts(self._likelihood.terms, effects))

    def _eta(self, block: Block) -> Floats:
        """With any random effects that the block carries, which `_predictive` leaves out."""
        return self._new_eta(block)[0]

    def _by_row(self, function: Callable[[Block], Floats], name: str) -> pd.Series:
        return predicted(self._scored, None, lambda block: function(block)[None], name)

    def _augmented(self, newdata: Any, unseen: Unseen) -> Mapping[str, pd.Series]:
        fixed = self.predict(newdata, "response", random=False, unseen=unseen)
        return {**MeanFit._augmented(self, newdata, unseen), "fixed": fixed}

    def _effect_heights(self, rows: Any, interval: Any, level: float) -> Floats:
        """For a typical group, or for a row of a new one."""
        weights = self._mean_weight(interval)
        found = self.predict(rows, "response", interval, level, random=False, weights=weights)
        return np.atleast_2d(found.to_numpy().T)[None]

    @property
    def _noise(self) -> float:
        return self._likelihood.noise

    @cached
    def _quantiles(self) -> Floats | None:
        """Of the scaled residuals; None if the rows were read in batches."""
        if not self._data.source.in_memory:
            return None
        return np.quantile(self.resid("pearson").to_numpy() / self.sigma, [0, 0.25, 0.5, 0.75, 1])

    @cached
    def _deviance(self) -> float:
        if self.family.linear:
            return self._likelihood.minimum
        return float((self.resid("deviance") ** 2).sum())

    def _concerns(self) -> Concerns:
        return concerns_of(self._likelihood)

    def _findings(self) -> list[Finding]:
        from glmkit.models.mixed.checks import findings

        return list(findings(self._likelihood, self._scored.source, self._new_eta))

    @property
    def _figures(self) -> dict[str, float]:
        found = self._likelihood
        groups = {f"Groups: {t.grouping.label}": t.grouping.count for t in found.terms}
        variances = {
            f"{'Cov' if c.var2 else 'Var'}: {label}": c.vcov
            for label, c in labelled_components(found).items()
        }
        criteria = {"Log-likelihood": self.loglik, "AIC": self.aic, "BIC": self.bic}
        return {**groups, **variances, **criteria}
