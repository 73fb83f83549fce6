"""What `glm` returns for a Tweedie family."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from glmkit.engine.estimate import estimate
from glmkit.engine.fitting import checked_start, problem_of
from glmkit.errors import BoundaryWarning, Concerns
from glmkit.families import Family, get_family, tweedie
from glmkit.models.generalised.codec import likelihood_facts, read_likelihood
from glmkit.models.generalised.fit import GlmFit
from glmkit.models.generalised.shape_fit import shape_codec, shape_lines
from glmkit.models.tweedie.analysis import PowerAnalysis, TweedieAnalysis
from glmkit.models.tweedie.likelihood import FIRST_POWER, PowerLikelihood, TweedieLikelihood
from glmkit.sources.model_data import ModelData
from glmkit.storage.record import Codec, Facts, Record
from glmkit.toolbox.call import ModelCall
from glmkit.toolbox.support import Part


class TweedieFit(GlmFit):
    """A glm of the Tweedie family."""

    _ANALYSIS = TweedieAnalysis
    _CODEC = Codec(likelihood_facts, partial(read_likelihood, TweedieLikelihood))
    _likelihood: TweedieLikelihood

    @property
    def power(self) -> float:
        """The variance is the dispersion times mu^power."""
        return self._likelihood.power

    @property
    def _figures(self) -> dict[str, float]:
        return super()._figures | {"Power": self.power}


class PowerFit(TweedieFit):
    """A Tweedie fit that has estimated its power."""

    _GLANCE = ("power", *GlmFit._GLANCE)
    _ANALYSIS = PowerAnalysis
    _CODEC = shape_codec(PowerLikelihood)
    _REFUSALS: ClassVar[Mapping[Part | str, str]] = {
        "robust(frequencies=True)": (
            "Its power was estimated with the weights as exposures. Repeat the rows in the data, "
            "or give a power."
        )
    }
    _likelihood: PowerLikelihood
    # A weight cannot stand for copies of a row, since the power would differ.
    _refitted = None  # type: ignore[assignment]

    @property
    def power_std_error(self) -> float:
        """From the profile likelihood's curvature, with the means held. NaN at a bound."""
        return self._likelihood.shape_error

    def _facts(self) -> Facts:
        return {"estimate": super()._facts()["estimate"] | {"since": 2}}

    def _parameter_lines(self) -> list[str]:
        return shape_lines("Power", self.power, self.power_std_error, self.loglik)

    def _concerns(self) -> Concerns:
        advice = "Give a power, or transform the response."
        if self.power < FIRST_POWER:
            advice = (
                "Counts do this, and so does a variance that grows more slowly than the mean. Use "
                'glm_nb() or family="quasipoisson" for counts, or give a power.'
            )
        message = (
            f"The likelihood still rises at a power of {self.power:g}, where the search ends, so "
            f"this is the fit at that power and its AIC is not to be trusted. {advice}"
        )
        return super()._concerns() + [(message, BoundaryWarning)] * self._likelihood.is_at_bound


def tweedie_fit(call: ModelCall, data: ModelData, family: Family, start: Any) -> TweedieFit:
    is_given = family.parameter is not None
    first = family if is_given else PowerLikelihood.family_at(FIRST_POWER, family.link)
    problem = problem_of(data, first)
    start = checked_start(problem, start, data.design.names)
    if is_given:
        return TweedieFit(call, data, TweedieLikelihood.of(data, estimate(problem, start)))
    return PowerFit(call, data, PowerLikelihood.maximised(data, problem, start))


def read_tweedie(record: Record, call: ModelCall, data: ModelData) -> TweedieFit:
    if record.get("power_std_error").value is None:
        return TweedieFit(call, data, TweedieFit._CODEC.read(record, data))
    # The file has the family as it was fitted, but the call had no power.
    family = get_family(tweedie(), call.options["family"].link)
    call = replace(call, options={**call.options, "family": family})
    return PowerFit(call, data, PowerFit._CODEC.read(record, data))
