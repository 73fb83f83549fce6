"""What the optimiser needs of a problem."""

from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING, NamedTuple, Protocol

from glmkit.arrays import Floats
from glmkit.linalg.root import Root

if TYPE_CHECKING:
    from glmkit.engine.scales import Scales


class Evaluation(NamedTuple):
    """The objective, and half its downhill slope and its curvature, at some coefficients."""

    coef: Floats
    deviance: float
    objective: float  # the deviance and any penalty; infinite where theta is not valid
    gradient: Floats
    factorise: Callable[[], Root] | None  # present if the curvature was asked for
    pearson: float = inf  # the chi-square, for a family whose deviance can be far above it

    def root(self) -> Root:
        assert self.factorise
        return self.factorise()


class Objective(Protocol):
    """A function of the coefficients to minimise."""

    @property
    def scales(self) -> "Scales": ...

    def evaluate(self, coef: Floats, curvature: bool = True) -> Evaluation: ...
