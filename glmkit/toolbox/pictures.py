"""The pictures of a fit."""

from __future__ import annotations

from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from glmkit.errors import OptionError
from glmkit.inference.diagnostics import influence
from glmkit.inference.diagnostics.panels import panels
from glmkit.inference.effects.effect_curves import effect_curves, with_constant_offset
from glmkit.inference.effects.ratios import ratio_name
from glmkit.report.plots import curves
from glmkit.report.plots.diagnostics import plot_panels
from glmkit.toolbox.fit import Fit
from glmkit.toolbox.reporting import Reporting

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Pictures(Reporting):
    """Each picture is drawn with matplotlib and returned; `pyplot.show()` displays it."""

    def plot(self) -> Figure:
        """R's four diagnostic panels, each with its three most extreme rows named.

        >>> import glmkit as gk
        >>> figure = gk.lm("mpg ~ wt", gk.dataset("mtcars")).plot()
        >>> [ax.get_title() for ax in figure.axes]
        ['Residuals vs fitted', 'Q-Q residuals', 'Scale-location', 'Residuals vs leverage']
        """
        measures = self._predicted(
            None, influence.Influence.of(self._regression), influence.COLUMNS
        )
        eta, pearson = self.linear_predictors.to_numpy(), self.resid("pearson").to_numpy()
        drawn = panels(self._regression, eta, pearson, measures)
        return plot_panels(drawn, self._data.index, self._data.recipe.terms.text)

    def plot_fitted(self, *, ax: Axes | None = None) -> Axes:
        """The fitted means against the response, with their correlation.

        >>> import glmkit as gk
        >>> gk.lm("dist ~ speed", gk.dataset("cars")).plot_fitted().get_title()
        'Correlation 0.807'
        """
        return plot_fitted(self, ax=ax)

    def plot_effect(
        self,
        variable: str,
        by: str | None = None,
        *,
        interval: Literal["confidence", "prediction"] | None = "confidence",
        level: float = 0.95,
        ax: Axes | None = None,
    ) -> Axes:
        """The predicted mean along one column of the data, with its band, over the data.

        `by` names a second column, and draws a curve for each of its levels or for a few of its
        values. Other numbers are held at their means, and factors at their commonest levels.

        >>> import glmkit as gk
        >>> fit = gk.lm("mpg ~ log(wt) * factor(am) + hp", gk.dataset("mtcars"))
        >>> fit.plot_effect("wt", by="am").get_title()
        'At hp = 147; 95% interval for the mean'
        """
        return plot_effect(
            self, variable, by, ax=ax, type="response", interval=interval, level=level
        )

    def plot_coefficients(
        self,
        level: float = 0.95,
        exponentiate: bool = False,
        *,
        intercept: bool = False,
        ax: Axes | None = None,
    ) -> Axes:
        """The estimates with their Wald intervals; with `exponentiate`, as odds or rate ratios.

        The intercept is left out, unless it is asked for or is all there is.

        >>> import glmkit as gk
        >>> fit = gk.glm("am ~ wt + hp", gk.dataset("mtcars"), family="binomial")
        >>> fit.plot_coefficients(exponentiate=True).get_xlabel()
        'Odds ratio, with 95% interval'
        """
        name = ratio_name(self.family) if exponentiate else "Estimate"
        table = self.tidy(level, exponentiate)
        if table.empty:
            raise OptionError("The model has no coefficients to draw.")
        if self._data.recipe.terms.intercept and not intercept and len(table) > 1:
            table = table.iloc[1:]
        return curves.plot_coefficients(
            table["term"].tolist(),
            *table[["estimate", "conf_low", "conf_high"]].to_numpy().T,
            xlabel=f"{name}, with {100 * level:g}% interval{_robust_note(self)}",
            ratios=exponentiate,
            ax=ax,
        )


def _robust_note(model: Fit) -> str:
    robust = model._regression.robust if isinstance(model, Pictures) else None
    return f", {robust.label}" if robust else ""


def plot_fitted(model: Any, fitted: Any = None, *, ax: Axes | None = None) -> Axes:
    """A regression Model's fitted means against its targets; by default, its `fitted_values`."""
    targets = model._data.source.gather(lambda block: block.y)
    means = np.asarray(model.fitted_values if fitted is None else fitted)
    # Means that differ only by rounding have no correlation with anything.
    varies = all(np.ptp(v) > 1e-13 * np.abs(v).max() for v in (targets, means))
    correlation = float(np.corrcoef(targets, means)[0, 1]) if varies else np.nan
    return curves.plot_fitted(targets, means, correlation, model._data.response_label, ax)


def plot_effect(
    model: Any,
    variable: str | None = None,
    by: str | None = None,
    *,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """A regression Model's prediction along one variable (by default its first), over the data.

    `options` go to `model.predict`, which must then give the response's scale: a Series, or a
    frame of `fit`, `lwr` and `upr` for a band.
    """
    twin, totals = copy(model), model._data.source.totals
    is_weighted = options.get("interval") == "prediction" and model._data.recipe.weights is not None
    if is_weighted:
        options["weights"] = totals.weight / totals.rows
    twin._data = with_constant_offset(model._data)
    link = model.family.link.name if hasattr(model, "family") else "identity"
    effect = effect_curves(twin._data, partial(twin.predict, **options), link, variable, by)
    axis, notes = effect.axis, [effect.held]
    if kind := options.get("interval"):
        level, of = options.get("level", 0.95), "new data" if kind == "prediction" else "the mean"
        of += " of the mean weight" * is_weighted
        notes.append(f"{100 * level:g}% interval for {of}{_robust_note(model)}")
    pairs = zip(effect.heights, effect.names, strict=True)
    return curves.plot_curve(
        axis.shown(effect.x),
        [curves.Curve(*heights)._replace(name=name) for heights, name in pairs],
        curves.Scatter(axis.shown(axis.values), effect.targets, effect.groups),
        xlabel=axis.name,
        ylabel=effect.response,
        title="; ".join(filter(None, notes)),
        levels=axis.labels(axis.distinct) if axis.is_discrete else None,
        legend=by or "",
        ax=ax,
    )
