"""What a mixed model tells of its random effects and their variances."""

from __future__ import annotations

from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from glmkit.errors import check_choice, check_level
from glmkit.immutable import cached
from glmkit.models.mixed.components import (
    Shares,
    bounds_reached,
    by_level,
    component_frame,
    variance_parameters,
)
from glmkit.models.mixed.likelihood import MixedLikelihood
from glmkit.toolbox.likelihood_fit import LikelihoodFit

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class VarianceFit(LikelihoodFit):
    """The random part of a mixed model's fit."""

    _likelihood: MixedLikelihood

    @property
    def variance_components(self) -> pd.DataFrame:
        """R's `as.data.frame(VarCorr(fit))`: each variance or covariance, and its `sdcor`.

        >>> import glmkit as gk
        >>> fit = gk.lmer("yield ~ N + (1 | block)", gk.dataset("npk"))
        >>> fit.variance_components["sdcor"].round(2).tolist()
        [3.48, 4.5]
        """
        return component_frame(self._likelihood)

    def variance_intervals(self, level: float = 0.95) -> pd.DataFrame:
        """The standard deviations and correlations, with intervals by profile likelihood.

        As in lme4, the profile is of the full likelihood, even for a fit by REML. `bootstrap`
        gives intervals too.

        >>> import glmkit as gk
        >>> gk.lmer("yield ~ N + (1 | block)", gk.dataset("npk")).variance_intervals().round(2)
                                 estimate  conf_low  conf_high
        sd((Intercept) | block)      3.48      0.00       7.27
        sd(Residual)                 4.50      3.25       6.30
        """
        with np.errstate(all="ignore"):
            limits = self._likelihood.search.optimum.component_limits(check_level(level))
        frame = variance_parameters(self._likelihood).to_frame("estimate")
        return frame.assign(conf_low=limits[:, 0], conf_high=limits[:, 1])

    @property
    def singular(self) -> bool:
        """Whether a variance is zero or a correlation is perfect. The summary says which."""
        return any(bounds_reached(self._likelihood))

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """For each grouping, its levels' likeliest effects given the data: R's `ranef`.

        >>> import glmkit as gk
        >>> fit = gk.lmer("yield ~ N + (1 | block)", gk.dataset("npk"))
        >>> fit.random_effects["block"].head(2).round(2)
               (Intercept)
        block
        1            -0.60
        2             1.82
        """
        return by_level(self._likelihood, attrgetter("values"))

    @property
    def random_effect_errors(self) -> dict[str, pd.DataFrame]:
        """Their conditional standard deviations, with the other parameters taken as known."""
        return by_level(self._likelihood, attrgetter("errors"))

    @property
    def icc(self) -> float:
        """The groups' share of the variance that the fixed effects leave, on the link scale."""
        return self._shares.random / (self._shares.random + self._shares.residual)

    @property
    def r_squared_marginal(self) -> float:
        """The fixed effects' share of the variance on the link scale, as Nakagawa defines it."""
        return self._shares.fixed / sum(self._shares)

    @property
    def r_squared_conditional(self) -> float:
        """The share of the fixed and the random effects together."""
        return 1 - self._shares.residual / sum(self._shares)

    def plot_random_effects(self, group: str | None = None, *, level: float = 0.95) -> Figure:
        """A caterpillar plot of one grouping's effects; by default, the one with most levels.

        >>> import glmkit as gk
        >>> fit = gk.lmer("yield ~ N + (1 | block)", gk.dataset("npk"))
        >>> fit.plot_random_effects().axes[0].get_ylabel()
        'block'
        """
        from glmkit.models.mixed.plots import plot_caterpillar

        effects = self.random_effects
        check_choice("group", group, (None, *effects))
        group = group or next(iter(effects))
        return plot_caterpillar(
            effects[group], self.random_effect_errors[group], check_level(level)
        )

    @cached
    def _shares(self) -> Shares:
        return Shares.of(self._likelihood)
