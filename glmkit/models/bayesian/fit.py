"""Bayesian linear and generalised linear models, and their comparison."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal, Self, overload

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.errors import (
    InputTypeError,
    OptionError,
    check_count,
    check_flag,
    listing,
    random_generator,
)
from glmkit.families import Family, Link, get_family
from glmkit.inference.resampling.samples import MAX_DRAWN_VALUES
from glmkit.linalg.variance import Covariance
from glmkit.models.bayesian.averaging import averaged, averaged_eta
from glmkit.models.bayesian.evidence import laplace_posterior, linear_posterior, model_probabilities
from glmkit.models.bayesian.monte_carlo import MonteCarloEvidence, monte_carlo_evidence
from glmkit.models.ridge.penalised import PenalisedFit, checked_size
from glmkit.report.numbers import format_number
from glmkit.report.summary import Summary
from glmkit.results.working_model import WorkingModel
from glmkit.sources.source import Block
from glmkit.sources.unseen import Unseen
from glmkit.toolbox.arguments import request_of
from glmkit.toolbox.call import Request
from glmkit.toolbox.each_term import predict_terms
from glmkit.toolbox.mean_fit import response_kind
from glmkit.toolbox.regression_fit import Interval, Scale


class BayesFit(PenalisedFit):
    """What `bayes_glm` returns, and the base of what `bayes_lm` does.

    >>> import glmkit as gk
    >>> gk.bayes_glm("am ~ wt", gk.dataset("mtcars"), alpha=0.1).alpha
    0.1
    """

    _GLANCE: ClassVar[tuple[str, ...]] = ("alpha", "log_evidence", *PenalisedFit._GLANCE)

    @classmethod
    def _fit(
        cls,
        request: Request,
        family: str | Family,
        link: str | Link | None,
        alpha: float | None,
        penalize_intercept: bool,
    ) -> Self:
        alpha, family = checked_size("alpha", alpha), get_family(family, link)
        penalize_intercept = check_flag("penalize_intercept", penalize_intercept)
        data = request.encode(response_kind(family), every_level=True)
        call = request.call(
            family=family, alpha=alpha, penalize_intercept=penalize_intercept or None
        )
        return cls(call, data, laplace_posterior(data, family, alpha, penalize_intercept))._warned()

    @property
    def alpha(self) -> float:
        """The precision of the prior on each coefficient."""
        return self._state.precision

    @property
    def log_evidence(self) -> float:
        """log p(responses | model). A free intercept has a flat prior of density one."""
        return self._state.log_evidence

    @overload
    def predict(
        self,
        newdata: Any = ...,
        type: Scale = ...,
        interval: None = ...,
        level: float = ...,
        se_fit: Literal[False] = ...,
        *,
        weights: Any = ...,
        offset: Any = ...,
        unseen: Unseen = ...,
        plug_in: bool = ...,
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
        weights: Any = ...,
        offset: Any = ...,
        unseen: Unseen = ...,
        plug_in: bool = ...,
    ) -> pd.DataFrame: ...

    def predict(
        self,
        newdata: Any = None,
        type: Scale | Literal["terms"] = "link",
        interval: Interval | None = None,
        level: float = 0.95,
        se_fit: bool = False,
        *,
        weights: Any = None,
        offset: Any = None,
        unseen: Unseen = "error",
        plug_in: bool = False,
    ) -> pd.Series | pd.DataFrame:
        """As a glm's `predict`, but averaged over the posterior. Intervals are credible ones.

        `plug_in` takes `coefficients` as certain: a mean is then the inverse link of the linear
        predictor, and an interval holds only the noise.

        >>> import glmkit as gk
        >>> fit = gk.bayes_glm("am ~ wt", gk.dataset("mtcars"), alpha=0.1)
        >>> new = {"wt": [2.0]}
        >>> [round(fit.predict(new, "response", plug_in=p).item(), 2) for p in (False, True)]
        [0.93, 0.97]
        """
        found, is_certain = self._coefficients, check_flag("plug_in", plug_in)
        if is_certain:
            size = len(found.centred)
            found = found.with_covariance(Covariance(np.empty((0, size)), np.zeros(size)), None)
        check_choice("type", type, ("link", "response", "terms"))
        if type == "terms":
            return predict_terms(
                self, found, newdata, interval, level, se_fit, offset=offset, unseen=unseen
            )
        predictor = self._predictor(found, type, interval, level, se_fit)
        function: Callable[[Block], Floats] = predictor
        if type == "response" and not (is_certain or self.family.linear):
            function = partial(averaged, predictor, found.covariance.by_row(found.layout))
        return self._labelled(newdata, function, predictor, type, interval, weights, offset, unseen)

    @property
    def _new_eta(self) -> Callable[[Block], Floats]:
        found, plug_in = self._coefficients, super()._new_eta
        if self.family.linear:
            return plug_in
        return partial(
            averaged_eta,
            self.family.link,
            plug_in,
            found.covariance.by_row(found.layout),
            found.layout,
        )

    def sample(self, n: int = 1000, seed: Any = None) -> pd.DataFrame:
        """`n` draws of the coefficients from the posterior, one to a row.

        >>> import glmkit as gk
        >>> gk.bayes_lm("dist ~ speed", gk.dataset("cars")).sample(100, seed=1).shape
        (100, 2)
        """
        count = check_count("n", n, 1, MAX_DRAWN_VALUES // max(len(self._names), 1))
        draws = self._state.draws(self._data.layout, count, random_generator(seed))
        return pd.DataFrame(draws, columns=self._names.view(), copy=False)

    def monte_carlo_evidence(self, draws: int = 100_000, seed: Any = 0) -> MonteCarloEvidence:
        """The log of the average likelihood of draws from the prior, and its standard error.

        It checks `log_evidence` in small models, and warns when too few draws fit the data.

        >>> import glmkit as gk
        >>> fit = gk.bayes_glm("am ~ wt", gk.dataset("mtcars"), alpha=0.1)
        >>> estimate = fit.monte_carlo_evidence(20_000, seed=1)
        >>> abs(estimate.log_evidence - fit.log_evidence) < 0.1, estimate.std_error < 0.02
        (True, True)
        """
        count = check_count("draws", draws, 2, MAX_DRAWN_VALUES // 10)
        return monte_carlo_evidence(self._data, self._state, count, random_generator(seed))

    def summary(self) -> Summary:
        """The posterior of each coefficient, the prior and the evidence.

        >>> import glmkit as gk
        >>> print(gk.bayes_lm("dist ~ speed", gk.dataset("cars"), alpha=0.1).summary())
        <BLANKLINE>
        Call:
        ...
        Prior precision (alpha): 0.1, with a flat prior on the intercept
        ...
        beta was chosen from the data, to maximise the evidence.
        """
        posterior, family = self._state, self.family
        table = pd.DataFrame(
            {"Mean" if family.linear else "Mode": self.coefficients, "SD": self.std_errors}
        )
        table[["2.5 %", "97.5 %"]] = self._coefficients.each.intervals(0.95)
        prior = f"Prior precision (alpha): {format_number(self.alpha, 4)}"
        likelihood = self._family_line
        if family.linear:
            likelihood = (
                f"Noise precision (beta): {format_number(1 / posterior.dispersion, 4)}, "
                f"a standard deviation of {format_number(posterior.dispersion**0.5, 4)}"
            )
        method = "" if family.linear else " (Laplace approximation)"
        lines = [
            prior + ", with a flat prior on the intercept" * posterior.free_intercept,
            likelihood,
            f"Log evidence{method}: {self.log_evidence:.2f}",
        ]
        names = " and ".join(posterior.chosen)
        verb = "were" if len(posterior.chosen) > 1 else "was"
        note = names and f"{names} {verb} chosen from the data, to maximise the evidence."
        return self._summary(f"Posterior{method}:", table, lines, note)


class BayesLinearFit(BayesFit):
    """What `bayes_lm` returns.

    >>> import glmkit as gk
    >>> round(gk.bayes_lm("dist ~ speed", gk.dataset("cars")).beta, 4)
    0.0042
    """

    _GLANCE = ("beta", *BayesFit._GLANCE)

    @classmethod
    def _fit(  # type: ignore[override]
        cls, request: Request, alpha: float | None, beta: float | None, penalize_intercept: bool
    ) -> Self:
        alpha, beta = checked_size("alpha", alpha), checked_size("beta", beta)
        penalize_intercept = check_flag("penalize_intercept", penalize_intercept)
        data = request.encode("numbers", every_level=True)
        call = request.call(alpha=alpha, beta=beta, penalize_intercept=penalize_intercept or None)
        return cls(call, data, linear_posterior(data, alpha, beta, penalize_intercept))

    @property
    def _working(self) -> WorkingModel:
        return replace(super()._working, is_given=True)

    @property
    def beta(self) -> float:
        """The precision of the noise in a row of weight one."""
        return 1 / self._state.dispersion


def bayes_lm(
    formula: str,
    data: Any = None,
    alpha: float | None = None,
    beta: float | None = None,
    *,
    penalize_intercept: bool = False,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> BayesLinearFit:
    """Bayesian linear regression, with its exact posterior, predictions and evidence.

    - `alpha`: the coefficients have the prior N(0, I / alpha).
    - `beta`: the noise has variance 1 / beta. Either one left out maximises the evidence.
    - `penalize_intercept`: whether the intercept has that prior too, or a flat one.

    The other arguments are `lm`'s.

    >>> import glmkit as gk
    >>> fit = gk.bayes_lm("t ~ x", {"x": [1], "t": [3]}, alpha=1, beta=1, penalize_intercept=True)
    >>> fit.coefficients.round(3).tolist()
    [1.0, 1.0]
    """
    request = request_of(bayes_lm, formula, data, weights, offset, subset, contrasts, context)
    return BayesLinearFit._fit(request, alpha, beta, penalize_intercept)


def bayes_glm(
    formula: str,
    data: Any = None,
    family: str | Family = "binomial",
    link: str | Link | None = None,
    alpha: float | None = None,
    *,
    penalize_intercept: bool = False,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> BayesFit:
    """A Bayesian binomial or Poisson model, by Laplace's approximation.

    `alpha` and `penalize_intercept` are `bayes_lm`'s, and the other arguments are `glm`'s.

    >>> import glmkit as gk
    >>> cars = gk.dataset("mtcars")
    >>> fit = gk.bayes_glm("am ~ wt + drat", cars, alpha=0.5, penalize_intercept=True)
    >>> round(fit.log_evidence, 2)
    -13.83
    """
    request = request_of(bayes_glm, formula, data, weights, offset, subset, contrasts, context)
    return BayesFit._fit(request, family, link, alpha, penalize_intercept)


def model_posterior(*fits: BayesFit, prior: Any = None) -> pd.Series:
    """The probability of each model given the data, labelled by its formula.

    `prior` holds a weight for each model, in order or by label; by default they are equal.

    >>> import glmkit as gk
    >>> cars = gk.dataset("mtcars")
    >>> fits = [gk.bayes_lm(f"mpg ~ {x}", cars, alpha=0.1, beta=0.1) for x in ("wt", "wt + drat")]
    >>> gk.model_posterior(*fits).round(2)
    mpg ~ wt           0.56
    mpg ~ wt + drat    0.44
    Name: probability, dtype: float64
    """
    if not fits:
        raise OptionError("model_posterior needs fits from bayes_lm or bayes_glm.")
    for number, fit in enumerate(fits, 1):
        if not isinstance(fit, BayesFit):
            raise InputTypeError(
                f"Model {number} is a {type(fit).__name__}, which has no evidence. Give each fit "
                "from bayes_lm or bayes_glm as its own argument, as in model_posterior(*fits)."
            )
    labels = [fit.formula for fit in fits]
    if len(set(labels)) < len(labels):
        labels = [f"{number}: {label}" for number, label in enumerate(labels, 1)]
    weights = _checked_prior(prior, labels)
    probabilities = model_probabilities([fit._state for fit in fits], weights)
    return pd.Series(probabilities, labels, name="probability")


def _checked_prior(prior: Any, labels: list[str]) -> Floats:
    count = len(labels)
    try:
        if hasattr(prior, "keys") and list(prior.keys()) != list(range(count)):
            prior = [prior[label] for label in labels] if len(prior) == count else []
        weights = np.ones(count) if prior is None else np.array(prior, dtype=float)
    except (KeyError, TypeError, ValueError):
        weights = np.empty(0)
    if weights.shape != (count,):
        raise OptionError(f"prior must give {count} numbers, one for each of {listing(labels)}.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise OptionError(f"prior must be zero or more, and not all zero, not {listing(weights)}.")
    return weights
