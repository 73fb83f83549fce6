"""The two ways in which a logit for the zeros joins a distribution of counts.

Linear predictors come as (2, rows): the log of the count's mean, then the zero part's log odds.
Derivatives are in those two and then, if theta is finite, in its log.
"""

from abc import ABC, abstractmethod
from math import log
from typing import ClassVar

import numpy as np

from glmkit.arrays import Floats, Mask
from glmkit.immutable import immutable
from glmkit.models.two_part.counts import WIDEST, Derivatives, count_derivatives, logistic

COUNT, ZERO = 0, 1  # the linear predictors
DOWN, UP = 0, 1  # the ways in which one can be infinite
CERTAIN, FAR = 20.0, 30.0  # log odds that are as good as infinite, and that stand for infinity
_EXACT = 1e-5  # a probability this near to 0 or 1 may be bound for it


@immutable
class Mixture(ABC):
    """The distribution of a response. Masks of infinite predictors are (ways, predictors, rows)."""

    theta: float  # infinite for the Poisson

    name: ClassVar[str]
    event: ClassVar[str]  # whose log odds the zero part gives
    is_concave: ClassVar[bool]  # nearly enough to have one peak
    no_zeros: ClassVar[int]  # the sign of the log odds under which the zero part gives none

    @staticmethod
    @abstractmethod
    def first_odds(zeros: float) -> float:
        """A start for the zero part's log odds, from the share of the responses that are zero."""

    @abstractmethod
    def derivatives(self, y: Floats, eta: Floats) -> Derivatives: ...

    @abstractmethod
    def log_share(self, eta: Floats) -> tuple[Floats, Floats]:
        """The log of the factor for each positive count's probability, and its slopes.

        One in the log of theta comes only if it is not zero.
        """

    @abstractmethod
    def on_edge(self, y: Floats) -> Mask:
        """The predictors that can be infinite while the response stays possible."""

    @abstractmethod
    def suspects(self, y: Floats, eta: Floats) -> Mask:
        """Those that are as good as infinite."""

    @abstractmethod
    def informative(self, y: Floats, infinite: Mask) -> Mask:
        """The predictors, as (2, rows), that the likelihood still depends on."""

    def _at_zero(self, eta: Floats) -> Derivatives:
        return count_derivatives(0.0, eta, self.theta)


class Inflated(Mixture):
    """The zero part is the probability of a zero that the count has no say in."""

    name, event = "zero-inflated", "an excess zero"
    is_concave, no_zeros = False, -1

    @staticmethod
    def first_odds(zeros: float) -> float:
        # Most of the zeros are taken to be excess ones.
        return log(0.7 * zeros / (1 - 0.7 * zeros))

    def derivatives(self, y: Floats, eta: Floats) -> Derivatives:
        count, zeros = count_derivatives(y, eta[COUNT], self.theta), np.flatnonzero(y == 0)
        normaliser, inflated, counted = logistic(eta[ZERO])
        # Of a zero: the chances that it is an excess one and that it is a count, by Bayes's rule.
        odds, own = eta[ZERO].take(zeros), count.value.take(zeros)
        _, excess, regular = logistic(odds - own)
        value, pull = count.value - normaliser, -inflated
        value[zeros] = np.maximum(odds, own) - normaliser.take(zeros)
        value[zeros] -= np.log(np.maximum(excess, regular))
        pull[zeros] = excess * counted.take(zeros) - regular * inflated.take(zeros)
        shares, doubts = np.ones(len(y)), np.zeros(len(y))
        shares[zeros], doubts[zeros] = regular, excess * regular

        def weights() -> Floats:
            # Louis's formula: the information had the kind of each zero been seen, less the loss.
            leads = _joined(count.scores, -1.0)
            whole = _joined_weights(count.weights() * shares, inflated * counted)
            whole -= (leads * doubts)[:, None] * leads
            return whole

        return Derivatives(value, _joined(count.scores * shares, pull), weights)

    def log_share(self, eta: Floats) -> tuple[Floats, Floats]:
        normaliser, inflated, _ = logistic(eta[ZERO])
        return -normaliser, np.array([np.zeros(len(inflated)), -inflated])

    def on_edge(self, y: Floats) -> Mask:
        zero = y == 0
        return np.array([[zero, np.ones_like(zero)], [zero, zero]])

    def suspects(self, y: Floats, eta: Floats) -> Mask:
        zero, own, odds = y == 0, self._at_zero(eta[COUNT]).value, eta[ZERO]
        far, counted = -np.log(_EXACT), logistic(odds)[2]
        # Either part can make a zero certain, or each can go half of the way.
        is_certain = zero & (-np.expm1(own) * counted < _EXACT)
        down = [is_certain & (-own < _EXACT**0.5), odds - own * zero < -far]
        up = [(odds - own > far) & (own < -far), is_certain & (odds > far / 2)]
        return self.on_edge(y) & np.array([down, up])

    def informative(self, y: Floats, infinite: Mask) -> Mask:
        is_certain = infinite[DOWN, COUNT] | infinite[UP, ZERO]
        return ~(infinite[DOWN] | infinite[UP] | is_certain)


class Hurdle(Mixture):
    """The zero part is the probability of a positive count, and the count is truncated at zero."""

    name, event = "hurdle", "a positive count"
    is_concave, no_zeros = True, 1

    @staticmethod
    def first_odds(zeros: float) -> float:
        return log((1 - zeros) / zeros)

    def derivatives(self, y: Floats, eta: Floats) -> Derivatives:
        positive, level = y > 0, np.maximum(eta[COUNT], -WIDEST)
        count, none = count_derivatives(y, level, self.theta), self._at_zero(level)
        normaliser, crossed, stopped = logistic(eta[ZERO])
        some = -np.expm1(none.value)
        odds = np.exp(none.value) / some
        # A mean that has gone to zero makes a count of one certain, but for rounding.
        kept = positive & ((y > 1) | (level > -WIDEST))
        value = np.where(kept, count.value - np.log(some), 0) + (eta[ZERO] * positive - normaliser)
        scores = (count.scores + odds * none.scores) * kept

        def weights() -> Floats:
            lost = none.weights() - (none.scores / some)[:, None] * none.scores
            return _joined_weights((count.weights() + odds * lost) * kept, crossed * stopped)

        return Derivatives(value, _joined(scores, np.where(positive, stopped, -crossed)), weights)

    def log_share(self, eta: Floats) -> tuple[Floats, Floats]:
        none = self._at_zero(np.maximum(eta[COUNT], -WIDEST))
        (normaliser, stopped, _), some = logistic(-eta[ZERO]), -np.expm1(none.value)
        return -normaliser - np.log(some), _joined(np.exp(none.value) / some * none.scores, stopped)

    def on_edge(self, y: Floats) -> Mask:
        return np.array([[y == 1, y == 0], [np.zeros(len(y), dtype=bool), y > 0]])

    def suspects(self, y: Floats, eta: Floats) -> Mask:
        # The first row is about the log odds of a two against a one.
        odds = np.array([eta[COUNT] + np.log1p(1 / self.theta), eta[ZERO]])
        return self.on_edge(y) & (np.array([odds, -odds]) < np.log(_EXACT))

    def informative(self, y: Floats, infinite: Mask) -> Mask:
        finite = ~(infinite[DOWN] | infinite[UP])
        return np.array([finite[COUNT] & (y > 0), finite[ZERO]])


KINDS: dict[str, type[Mixture]] = {"zeroinfl": Inflated, "hurdle": Hurdle}


def _joined(count: Floats, zero: Floats | float) -> Floats:
    """With the zero part's row between those for the count's mean and its theta."""
    whole = np.empty((len(count) + 1, count.shape[-1]))
    whole[::2], whole[ZERO] = count, zero
    return whole


def _joined_weights(count: Floats, zero: Floats) -> Floats:
    whole = np.zeros((len(count) + 1, len(count) + 1, len(zero)))
    whole[::2, ::2], whole[ZERO, ZERO] = count, zero
    return whole
