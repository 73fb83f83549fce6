"""Kernel regression, by least squares or for any family."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.engine.concerns import penalised_concerns, warn_of_fractions
from glmkit.engine.fitting import problem_of
from glmkit.errors import Concerns, DataError, check_choice, check_flag, check_positive
from glmkit.families import Family, Link, get_family
from glmkit.kernel_methods.fit import KernelMethod, kernel_request, read_training, shown_options
from glmkit.kernels import Kernel
from glmkit.models.kernel_regression.codec import estimate_facts, read_estimate
from glmkit.models.kernel_regression.estimate import KernelEstimate, fit_regression, null_estimate
from glmkit.report.numbers import format_number
from glmkit.report.summary import Summary
from glmkit.results.predictive import Predictive
from glmkit.sources.source import Block
from glmkit.sources.unseen import Unseen
from glmkit.storage.record import Codec
from glmkit.toolbox.call import Request
from glmkit.toolbox.mean_fit import MeanFit, response_kind
from glmkit.toolbox.support import Part

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LIMITS = {
    "no signal": "The kernel finds no signal, so the penalty is as large as makes any difference.",
    "no noise": "The kernel finds no noise, so the penalty is as small as makes any difference.",
}


class KernelFit(KernelMethod, MeanFit):
    """What `kernel_lm` and `kernel_glm` return.

    >>> import glmkit as gk
    >>> round(gk.kernel_lm("dist ~ speed", gk.dataset("cars"), penalty=1).deviance)
    10967
    """

    _PARTS = frozenset({Part.PREDICTIONS})
    _GLANCE = ("penalty", "null_deviance", "deviance")
    _CODEC = Codec(estimate_facts, read_estimate)
    _state: KernelEstimate

    @classmethod
    def _fit(
        cls,
        request: Request,
        kernel: Kernel | None,
        penalty: float | None,
        penalize_intercept: bool,
        scale: bool,
        rank: int | None,
        seed: int,
        family: str | Family = "gaussian",
        link: str | Link | None = None,
    ) -> Self:
        penalty = None if penalty is None else check_positive("penalty", penalty)
        penalize_intercept = check_flag("penalize_intercept", penalize_intercept)
        family, sizing = get_family(family, link), (scale, rank, seed)
        encoded, setting, points, rows = read_training(
            request, response_kind(family), kernel, *sizing, penalize_intercept=penalize_intercept
        )
        problem_of(encoded, family)  # refuses a response that does not suit the family
        null = null_estimate(rows, family, setting.terms.intercept)
        if null.recession and not penalize_intercept:
            raise DataError(
                f"The response {encoded.response_label} is {rows.y[0]:g} in every row "
                "used, so a free intercept is infinite. penalize_intercept=True keeps it finite."
            )
        warn_of_fractions(encoded, family)
        with np.errstate(all="ignore"):
            estimate = fit_regression(
                setting.space, points, rows, null, penalty, setting.sketch, penalize_intercept
            )
        shown = {
            "family": family if request.function is kernel_glm else None,
            "kernel": kernel,
            "penalty": penalty,
            "penalize_intercept": penalize_intercept or None,
        }
        call = request.call(**shown, **shown_options(*sizing))
        return cls(call, encoded, estimate, setting)._warned()

    @property
    def family(self) -> Family:
        """The error distribution and its link."""
        return self._state.family

    @property
    def penalty(self) -> float:
        """The factor on a'Ka, as given or as chosen."""
        return self._state.penalty

    @property
    def deviance(self) -> float:
        """Without the penalty. For `kernel_lm`, the weighted sum of squared residuals."""
        return self._state.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance of the intercept and the offset alone."""
        return self._state.null_deviance

    @property
    def converged(self) -> bool:
        """Whether the fit reached its optimum."""
        return self._state.convergence.converged

    @property
    def dual_coefficients(self) -> pd.Series:
        """The a of Ka + w0: one for each row used."""

        def dual(block: Block) -> Floats:
            return block.weighted(self.family.terms(block.y, self._eta(block)).score) / self.penalty

        return self._by_row(dual, "dual_coefficients")

    def predict(
        self,
        newdata: Any = None,
        type: Literal["link", "response"] = "link",
        *,
        offset: Any = None,
        unseen: Unseen = "error",
    ) -> pd.Series:
        """One value for each row of `newdata`, or for each row used.

        `offset` and `unseen` are as for a glm.

        >>> import glmkit as gk
        >>> fit = gk.kernel_lm("dist ~ speed", gk.dataset("cars"), penalty=1)
        >>> fit.predict({"speed": [10, None]}).round().tolist()
        [22.0, nan]
        """
        check_choice("type", type, ("link", "response"))
        function, name = partial(self._on_scale, type), self._scale_name(type)
        return self._predicted(newdata, function, name, offset=offset, unseen=unseen)

    def summary(self) -> Summary:
        """The kernel, the penalty and the deviance explained.

        >>> import glmkit as gk
        >>> print(gk.kernel_lm("dist ~ speed", gk.dataset("cars"), penalty=1).summary())
        <BLANKLINE>
        Call:
        ...
        Penalty: 1
        ...
        """
        estimate, is_lm = self._state, self._call.function is kernel_lm
        lines = [self._penalty_line(self.penalty), *([] if is_lm else [self._family_line])]
        with np.errstate(all="ignore"):
            share = 1 - np.divide(self.deviance, self.null_deviance)
        names = ("Null deviance", "Residual deviance", "Share of deviance explained")
        if is_lm:
            names = ("Total sum of squares", "Residual sum of squares", "R-squared")
        values = (self.null_deviance, self.deviance, float(share))
        figures = [f"{n}: {format_number(v, 5)}" for n, v in zip(names, values, strict=True)]
        notes = ["These figures are for the training rows, which a flexible kernel flatters."]
        notes += [_LIMITS[estimate.limit]] if estimate.limit else []
        sections, frame = (
            [*self._described(*lines), *figures, ""],
            pd.DataFrame([values], columns=names),
        )
        return Summary(sections, alerts=self._alerts, notes=notes, figures=frame)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """The fitted curve over the data if there is one predictor, and else `plot_fitted`.

        >>> import glmkit as gk
        >>> gk.kernel_lm("dist ~ speed", gk.dataset("cars"), penalty=1).plot().get_xlabel()
        'speed'
        """
        is_curve = self._data.design.size == 1 and not self.kernel.reads_text
        if is_curve and not self._data.recipe.offsets:
            return self.plot_effect(ax=ax)
        return self.plot_fitted(ax=ax)

    def _concerns(self) -> Concerns:
        return penalised_concerns(self.family, self._state.convergence)

    def _eta(self, block: Block) -> Floats:
        return self._state.eta(self._data.layout, block)

    @property
    def _new_eta(self) -> Callable[[Block], Floats]:
        return partial(self._on_scale, "link")

    @property
    def _noise(self) -> float:
        return self.family.dispersion or np.nan

    def _on_scale(self, type: str, block: Block) -> Floats:
        eta = self._eta(block)
        return (eta if type == "link" else self.family.link.inverse(eta))[None]

    @property
    def _default_residuals(self) -> str:
        return "response" if self._call.function is kernel_lm else "deviance"

    @property
    def _predictive(self) -> Predictive:
        return Predictive(self._data, partial(self._on_scale, "response"), family=self.family)


def kernel_lm(
    formula: str,
    data: Any = None,
    kernel: Kernel | None = None,
    *,
    penalty: float | None = None,
    penalize_intercept: bool = False,
    scale: bool = True,
    rank: int | None = None,
    seed: int = 0,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> KernelFit:
    """Kernel ridge regression: y = Ka + w0, minimising the squared error + penalty * a'Ka.

    - `kernel`: from `glmkit.kernels`; by default a Gaussian whose width comes from the data.
    - `penalty`: by default, the one under which the response is most probable.
    - `penalize_intercept`: whether the penalty is on a'Ka + w0^2.
    - `scale`: whether to standardise the numeric columns first.
    - `rank`, `seed`: use a Nystrom approximation on this many random rows. Over 10,000 rows
      need it.

    The other arguments are `lm`'s.

    >>> import glmkit as gk
    >>> fit = gk.kernel_lm("Ozone ~ Wind + Temp", gk.dataset("airquality"))
    >>> fit.kernel, fit.nobs
    (Gaussian(1), 116)
    """
    request = kernel_request(kernel_lm, formula, data, weights, offset, subset, contrasts, context)
    return KernelFit._fit(request, kernel, penalty, penalize_intercept, scale, rank, seed)


def kernel_glm(
    formula: str,
    data: Any = None,
    family: str | Family = "gaussian",
    kernel: Kernel | None = None,
    *,
    link: str | Link | None = None,
    penalty: float | None = None,
    penalize_intercept: bool = False,
    scale: bool = True,
    rank: int | None = None,
    seed: int = 0,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> KernelFit:
    """A glm whose linear predictor is Ka + w0, minimising the deviance + penalty * a'Ka.

    `family` and `link` are `glm`'s, and the other arguments are `kernel_lm`'s.

    >>> import glmkit as gk
    >>> fit = gk.kernel_glm("am ~ wt + hp", gk.dataset("mtcars"), "binomial", penalty=0.5)
    >>> fit.predict({"wt": [2.62], "hp": [110]}, type="response").round(2).item()
    0.64
    """
    request = kernel_request(kernel_glm, formula, data, weights, offset, subset, contrasts, context)
    return KernelFit._fit(
        request, kernel, penalty, penalize_intercept, scale, rank, seed, family, link
    )
