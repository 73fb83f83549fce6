"""Regression for ordered classes, as in MASS."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from glmkit.arrays import Floats, Indices, Mask
from glmkit.classify.classes import check_class_count
from glmkit.classify.likelihood_fit import LikelihoodClassifier
from glmkit.errors import (
    Concerns,
    ConvergenceWarning,
    GlmkitWarning,
    OptionError,
    check_choice,
    warn,
)
from glmkit.formula.terms import updated
from glmkit.inference.diagnostics.verdicts import Verdict
from glmkit.labelled import series_of
from glmkit.models.ordinal.codec import ordinal_facts, read_ordinal
from glmkit.models.ordinal.latent import LATENTS
from glmkit.models.ordinal.likelihood import OrdinalLikelihood
from glmkit.models.ordinal.parallel_slopes import parallel_slopes, unequal_slopes
from glmkit.models.ordinal.predictive import LogProbabilities, ordinal_predictive
from glmkit.models.ordinal.summary import coefficient_sections
from glmkit.report.findings import Finding
from glmkit.report.summary import Summary, call_section, dropped_section
from glmkit.results.predictive import LinearPredictive
from glmkit.storage.record import Codec
from glmkit.toolbox.arguments import request_of
from glmkit.toolbox.call import Request


class PolrFit(LikelihoodClassifier):
    """What `polr` returns. The chance of a class up to the kth is F(threshold k - x'b - offset).

    >>> import glmkit as gk
    >>> round(gk.polr("gear ~ wt", gk.dataset("mtcars")).aic, 1)
    55.4
    """

    _REMEDY = "Merging levels or classes"
    _likelihood: OrdinalLikelihood
    _CODEC = Codec(ordinal_facts, read_ordinal)

    @classmethod
    def _fit(cls, request: Request, link: str) -> Self:
        check_choice("link", link, LATENTS)
        if not request.terms.intercept:
            warn("The thresholds are intercepts, so the formula keeps its own.", GlmkitWarning)
            request = replace(request, terms=updated(request.terms, "~ . + 1"))
        data = request.encode("ordered")
        check_class_count(data)
        call = request.call(link=None if link == "logit" else link)
        return cls(call, data, OrdinalLikelihood.of(data, LATENTS[link]))._warned()

    @property
    def link(self) -> str:
        """The name of the link."""
        return self._likelihood.latent.link.name

    @property
    def coefficients(self) -> pd.Series:
        """The slopes, NaN where aliased. A positive one makes the higher classes more likely."""
        return self._labelled(self._coefficients.values)[: self._slope_count]

    @property
    def std_errors(self) -> pd.Series:
        """The slopes' standard errors: NaN where aliased, and infinite under separation."""
        return self._labelled(self._coefficients.std_errors)[: self._slope_count]

    @property
    def thresholds(self) -> pd.Series:
        """The latent values that divide the classes. `tidy` and `vcov` have their errors."""
        return self._labelled(self._coefficients.values)[self._slope_count :]

    def summary(self) -> Summary:
        """MASS's summary of the fit.

        >>> import glmkit as gk
        >>> print(gk.polr("gear ~ wt", gk.dataset("mtcars")).summary())
        <BLANKLINE>
        Call:
        ...
        AIC: 55...
        """
        sections = [
            *call_section(self._call_text),
            *coefficient_sections(self.coef_table(), self._slope_count),
            *self._closing,
            *map(str.strip, dropped_section(self._data.incomplete)),
        ]
        return Summary(sections, alerts=self._alerts, notes=self._notes)

    @property
    def _slope_count(self) -> int:
        return self._data.design.size - 1

    @property
    def _main_places(self) -> Indices:
        return np.arange(self._slope_count)

    @property
    def _aliased(self) -> Mask:
        return np.append(False, self._coefficients.aliased[: self._slope_count])

    @property
    def _kind(self) -> str:
        return f"polr, {self.link}"

    def _labelled(self, values: Floats) -> pd.Series:
        return series_of(values.copy(), self._coefficient_names)

    def _ratio_name(self) -> str:
        if self.link != "logit":
            raise OptionError(
                f"Under the {self.link} link, exp(coefficient) is not an odds ratio. Use tidy() "
                "or margins(), or the logit link."
            )
        return "Odds ratio"

    @property
    def _method_notes(self) -> list[str]:
        return ["The odds are those of a higher class."] * (self.link == "logit")

    @property
    def _scorer(self) -> LogProbabilities:
        return LogProbabilities.of(self._likelihood.latent, self._coefficients)

    @property
    def _predictive(self) -> LinearPredictive:
        return ordinal_predictive(self._data, self._coefficients, self._likelihood.latent)

    def _misfits(self) -> Iterable[Finding]:
        return unequal_slopes(self._likelihood)

    def _proportional_odds(self) -> Verdict:
        return parallel_slopes(self._likelihood)

    _TESTS: ClassVar[Mapping[str, Callable[..., Verdict]]] = {
        "proportional-odds": _proportional_odds,
        **LikelihoodClassifier._TESTS,
    }

    def _concerns(self) -> Concerns:
        peaks = (
            f"With these data, the likelihood under the {self.link} link has many peaks. These "
            "estimates are at the highest that was found, but there may be a higher one, and a few "
            "rows decide which. Look for extreme predictors and rare levels, or use the logit link."
        )
        has_many = self._likelihood.convergence.many_peaks
        return super()._concerns() + [(peaks, ConvergenceWarning)] * has_many


def polr(
    formula: str,
    data: Any = None,
    link: Literal["logit", "probit", "cloglog", "cauchit"] = "logit",
    *,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> PolrFit:
    """Regression for ordered classes. With the logit link, it is the proportional odds model.

    The response is numbers, an ordered Categorical, a polars Enum, or
    `ordered(y, levels = c("low", "high"))`. The other options are `lm`'s. Weights count rows.

    >>> import glmkit as gk
    >>> fit = gk.polr("gear ~ wt", gk.dataset("mtcars"))
    >>> fit.coefficients.round(2).to_dict(), fit.thresholds.round(2).to_dict()
    ({'wt': -1.83}, {'3|4': -5.91, '4|5': -3.3})
    """
    request = request_of(polr, formula, data, weights, offset, subset, contrasts, context)
    return PolrFit._fit(request, link)
