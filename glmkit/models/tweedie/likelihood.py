"""The Tweedie likelihood, at its best dispersion and perhaps at its best power."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import exp, isnan, log, nan
from typing import NamedTuple, Self

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.climb import climb
from glmkit.engine.estimate import Estimate, estimate
from glmkit.engine.fitting import log_likelihood
from glmkit.engine.problem import Problem, RowLikelihood
from glmkit.engine.tweedie_responses import Responses
from glmkit.errors import DataError
from glmkit.families import Family, Link, get_family, tweedie
from glmkit.families.tweedie_density import GREATEST_POWER, LEAST_POWER
from glmkit.immutable import cached
from glmkit.models.generalised.likelihood import Figures, GlmLikelihood
from glmkit.models.generalised.shape import ShapeLikelihood
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block, Source

FIRST_POWER = 1.5
_GREATEST_WITH_ZEROS = 1.999
_NUDGE = 5e-4  # of log(power - 1), for its derivatives; too little to pass 2 from there


class TweedieLikelihood(GlmLikelihood):
    """The dispersion is the likelihood's own: with zeros, the deviance's can be far from it."""

    @property
    def power(self) -> float:
        assert self.family.parameter is not None
        return self.family.parameter

    @cached
    def loglik(self) -> float:
        if isinstance(self.origin, Figures):
            return self.origin.loglik
        return self.loglik_at(self.deviance)

    def loglik_at(self, deviance: float) -> float:
        """Of any model of these rows that has this deviance."""
        if self.power == 0 or self.family.log_density is None or isnan(deviance):
            return log_likelihood(self.data.source, self.family, deviance)
        return self._responses.peak(deviance)[0]

    def repeated(self, repeats: int) -> Self:
        """With no likelihood, since that takes the weights as exposures."""
        counted = super().repeated(repeats)
        return replace(counted, origin=Figures(counted.dispersion, counted.null_deviance, nan))

    @cached
    def _responses(self) -> Responses:
        return Responses.of(self.data.source, self.power)


class PowerLikelihood(ShapeLikelihood, TweedieLikelihood):
    shape_name, family_name = "power", "Tweedie"

    @staticmethod
    def family_at(shape: float, link: str | Link) -> Family:
        return get_family(tweedie(shape), link)

    @classmethod
    def maximised(cls, data: ModelData, problem: Problem, start: Floats | None = None) -> Self:
        fitted = estimate(problem, start)
        if fitted.deviance <= 1e-20 * problem.scales.size or not data.source.totals.sum_y:
            raise DataError(
                f"The model fits {data.response_label} exactly, which leaves no spread to "
                "estimate the Tweedie power from. Give one, as in tweedie(1.5)."
            )
        with np.errstate(all="ignore"):
            found = cls.alternated(
                data, fitted, problem.family.parameter or FIRST_POWER, _best_power
            )
        assert found
        return found

    @property
    def is_at_bound(self) -> bool:
        return self.power in power_range(self.data.source)

    def criterion(self, k: float) -> float:
        return super().criterion(k) + 2


def power_range(source: Source) -> tuple[float, float]:
    return LEAST_POWER, GREATEST_POWER if source.totals.y_range[0] else _GREATEST_WITH_ZEROS


def _best_power(fitted: Estimate, power: float) -> tuple[float, float]:
    """The power at these means, with the dispersion profiled out, and its standard error."""
    source, rowwise = fitted.problem.source, fitted.problem.rowwise
    stored = rowwise.layout.expand(fitted.coef)

    def slopes(at: float) -> tuple[float, float]:
        powers = [1 + exp(at + nudge) for nudge in (0, -_NUDGE, _NUDGE)]
        centre, *sides = source.reduce(partial(_sums, rowwise, stored, powers), _merged)
        middle, dispersion, _ = centre.responses.peak(centre.deviance)
        below, above = (side.responses.peak(side.deviance, dispersion)[0] for side in sides)
        return (above - below) / (2 * _NUDGE), (2 * middle - above - below) / _NUDGE**2

    bounds = {log(bound - 1): bound for bound in power_range(source)}
    # Short steps keep to the nearest peak: for whole numbers, the likelihood soars again near one.
    at, curvature = climb(slopes, log(power - 1), min(bounds), max(bounds), longest=0.5)
    if at in bounds:
        return bounds[at], nan
    return 1 + exp(at), exp(at) * curvature**-0.5 if curvature > 0 else nan


class _Sums(NamedTuple):
    """All that the likelihood needs of some rows, at one power."""

    deviance: float
    responses: Responses


def _sums(
    rowwise: RowLikelihood, stored: Floats, powers: Sequence[float], block: Block
) -> list[_Sums]:
    mu = rowwise.family.link.inverse(rowwise.eta(stored, block))
    return [
        _Sums(block.total(tweedie(power).deviance(block.y, mu)), Responses.of_block(power, block))
        for power in powers
    ]


def _merged(first: list[_Sums], second: list[_Sums]) -> list[_Sums]:
    return [
        _Sums(one.deviance + other.deviance, one.responses.merged(other.responses))
        for one, other in zip(first, second, strict=True)
    ]
