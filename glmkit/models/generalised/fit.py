"""Generalised linear models."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from glmkit.engine.concerns import warn_of_fractions
from glmkit.engine.estimate import estimate
from glmkit.engine.firth import firth
from glmkit.engine.fitting import checked_start, problem_of
from glmkit.errors import OptionError, check_choice
from glmkit.families import Family, Link, get_family
from glmkit.families.tweedie_family import Tweedie
from glmkit.models.generalised.analysis import GlmAnalysis, clipping_notes
from glmkit.models.generalised.codec import likelihood_facts, read_glm
from glmkit.models.generalised.likelihood import FirthLikelihood, GlmLikelihood
from glmkit.models.generalised.regression import FamilyFit
from glmkit.report.numbers import format_number, format_numbers
from glmkit.report.summary import Summary, call_section, dropped_section
from glmkit.sources.model_data import ModelData
from glmkit.storage.record import Codec, Record
from glmkit.toolbox.arguments import request_of
from glmkit.toolbox.call import ModelCall, Request
from glmkit.toolbox.mean_fit import response_kind

_USUAL_PASSES = 6


class GlmFit(FamilyFit):
    """What `glm` returns.

    >>> import glmkit as gk
    >>> round(gk.glm("am ~ wt", gk.dataset("mtcars"), "binomial").deviance, 2)
    19.18
    """

    _GLANCE = ("null_deviance", "df_null", "dispersion", *FamilyFit._GLANCE)
    _ANALYSIS = GlmAnalysis
    _CODEC = Codec(likelihood_facts, read_glm)

    @classmethod
    def _fit(
        cls,
        request: Request,
        family: str | Family,
        link: str | Link | None,
        method: str,
        start: Any,
    ) -> "GlmFit":
        check_choice("method", method, ("ml", "firth"))
        family, is_firth = get_family(family, link), method == "firth"
        takes_firth = family.counts_trials and family.link.means == (0, 1) and family.dispersion
        if is_firth and not takes_firth:
            raise OptionError(
                'method="firth" is for the binomial family with a link such as logit or probit, '
                f"not {family.name} with {family.link.name}."
            )
        call = request.call(family=family, method=method if is_firth else None)
        if isinstance(family, Tweedie):
            # Its fits extend this class, and load only when they are used.
            from glmkit.models.tweedie.fit import tweedie_fit

            return tweedie_fit(call, request.encode("numbers"), family, start)._warned()
        is_quick = family.concave and not (is_firth or family.bounded)
        data = request.encode(response_kind(family), passes=_USUAL_PASSES if is_quick else None)
        kind, solve = (FirthLikelihood, firth) if is_firth else (GlmLikelihood, estimate)
        with data.source.just_read():
            problem = problem_of(data, family)
            start = checked_start(problem, start, data.design.names)
            fit = GlmFit(call, data, kind.of(data, solve(problem, start)))._warned()
        warn_of_fractions(data, family)
        return fit

    @classmethod
    def _read(cls, record: Record, call: ModelCall, data: ModelData) -> "GlmFit":
        if isinstance(call.options.get("family"), Tweedie):
            from glmkit.models.tweedie.fit import read_tweedie

            return read_tweedie(record["estimate"], call, data)
        return super()._read(record, call, data)

    def summary(self) -> Summary:
        """R's `summary(fit)`, followed by any notes of glmkit's.

        >>> import glmkit as gk
        >>> print(gk.glm("am ~ wt", gk.dataset("mtcars"), family="binomial").summary())
        <BLANKLINE>
        Call:
        ...
        Residual deviance: 19.176  on 30  degrees of freedom
        AIC: 23.176
        <BLANKLINE>
        Number of Fisher Scoring iterations: 6
        """
        null, residual = format_numbers([self.null_deviance, self.deviance], 5, missing="NaN")
        dispersion = format_number(self.dispersion, missing="NaN")
        width = len(str(max(self.df_null, self.df_residual)))
        sections = [
            *call_section(self._call_text),
            self._coefficient_section,
            "",
            f"(Dispersion parameter for {self.family.name} family taken to be {dispersion})",
            "",
            f"    Null deviance: {null}  on {self.df_null:{width}}  degrees of freedom",
            f"Residual deviance: {residual}  on {self.df_residual:{width}}  degrees of freedom",
            *dropped_section(self._data.incomplete),
            f"AIC: {format_number(self.aic, 5)}",
            "",
            f"Number of Fisher Scoring iterations: {self.iterations}",
            "",
            *self._parameter_lines(),
        ]
        return Summary(sections, alerts=self._alerts, notes=self._notes())

    def _parameter_lines(self) -> list[str]:
        """The end of the summary, for a model that estimates more than coefficients."""
        return []

    def _notes(self) -> list[str]:
        notes = super()._notes() + self._success_notes()
        notes += clipping_notes(self._likelihood)
        if self._likelihood.penalty:
            notes.append("Fitted by Firth's penalised likelihood; the deviance is unpenalised.")
        return notes

    @property
    def _method_notes(self) -> Sequence[str]:
        return ["Fitted by Firth's penalised likelihood."] * bool(self._likelihood.penalty)

    @property
    def _default_residuals(self) -> str:
        return "deviance"

    def _scale_name(self, type: str) -> str:
        return type

    @property
    def _kind(self) -> str:
        return f"{self.family.name}, {self.family.link.name}"

    @property
    def _figures(self) -> dict[str, float]:
        estimated = {} if self.family.dispersion else {"Dispersion": self.dispersion}
        return super()._figures | estimated


def glm(
    formula: str,
    data: Any = None,
    family: str | Family = "gaussian",
    *,
    link: str | Link | None = None,
    method: Literal["ml", "firth"] = "ml",
    start: Any = None,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> GlmFit:
    """Fit a generalised linear model, as R's `glm` does.

    - `family`: "gaussian", "binomial", "poisson", "Gamma", "inverse.gaussian", "quasibinomial",
      "quasipoisson", "tweedie", a call as R has it, such as 'quasi(link = "log", variance = "mu")',
      or an object from `glmkit.families`.
    - `link`: "identity", "logit", "probit", "log", "cloglog", "cauchit", "inverse", "sqrt" or
      "1/mu^2", in place of the family's default.
    - `method`: "firth" penalises a binomial likelihood so that separation leaves it finite.
    - `start`: first coefficients. They are never needed.

    The other arguments are `lm`'s.

    >>> import glmkit as gk
    >>> fit = gk.glm("breaks ~ wool + tension", gk.dataset("warpbreaks"), family="poisson")
    >>> round(fit.aic, 2)
    493.06
    """
    request = request_of(glm, formula, data, weights, offset, subset, contrasts, context)
    return GlmFit._fit(request, family, link, method, start)
