"""What the driver needs of a model: its objective, and the ways in which it can separate."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf, isfinite
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices, Mask
from glmkit.immutable import immutable
from glmkit.linalg.layout import Layout
from glmkit.linalg.loadings import Centring
from glmkit.linalg.root import Root, stack_triangles
from glmkit.sources.source import Block, Source

if TYPE_CHECKING:
    from glmkit.engine.scales import Scales

# Below this many rows IRLS takes R's steps from R's start, to give R's digits.
LARGE_ROWS = 20_000

CaseTest = Callable[[Block], Mask]


class Evaluation(NamedTuple):
    """The objective, and half its downhill slope and its curvature, at some coefficients."""

    coef: Floats
    deviance: float
    objective: float  # the deviance and any penalty; infinite where `coef` is not valid
    gradient: Floats
    factorise: Callable[[], Root] | None  # present if the curvature was asked for
    pearson: float = inf  # the chi-square, for a family whose deviance can be far above it

    def root(self) -> Root:
        assert self.factorise
        return self.factorise()


class Cases(Protocol):
    """What separation can fit exactly: rows, or pairs of a row and a class. It must pickle.

    Coefficients and directions are as `Objective.stored` gives them.
    """

    @property
    def closed(self) -> bool:
        """Whether a separated case adds nothing to the deviance."""

    def on_edge(self, block: Block) -> Mask:
        """Those that could be separated."""

    def suspects(self, stored: Floats, unit: float, block: Block) -> Mask:
        """Those that are all but fitted exactly."""

    def moved(self, direction: Floats, block: Block) -> Mask:
        """Those that a separating direction improves."""

    def gradients(self, chosen: Mask, block: Block) -> sparse.csr_array:
        """For each chosen one, a row whose product with a direction is positive if it improves."""

    def distance(self, stored: Floats, direction: Floats, block: Block) -> float:
        """How far to go along a separating direction to have the limit's fit."""


@immutable
class Objective(ABC):
    """Minimise deviance + sum(penalty * coef^2) over the `free` coefficients.

    Vectors of coefficients always have the whole model's length, and are for the layout's centred
    columns unless they are called the user's.
    """

    source: Source
    rowwise: Any  # a dataclass for the arithmetic on one block, with `layout` and `excluded`
    free: Indices
    penalty: Floats | None

    def __post_init__(self) -> None:
        self.layout: Layout = self.rowwise.layout
        self.has_free_intercept = False  # as the first coefficient, which a sample's prior spares

    @property
    @abstractmethod
    def scales(self) -> "Scales": ...

    @property
    @abstractmethod
    def cases(self) -> Cases: ...

    @abstractmethod
    def evaluate(self, coef: Floats, curvature: bool = True) -> Evaluation:
        """One pass over the rows."""

    def _penalised(
        self, coef: Floats, deviance: float, gradient: Floats, root: Callable[[], Root] | None
    ) -> Evaluation:
        """With any penalty added."""
        pull = coef * (0.0 if self.penalty is None else self.penalty)
        objective = deviance + float(pull @ coef)
        objective = objective if isfinite(objective + gradient.sum()) else inf
        return Evaluation(coef, deviance, objective, gradient - pull, root)

    @abstractmethod
    def structure(self, in_any_order: bool = False) -> Root:
        """The root of a curvature that is singular only where no case is moved."""

    def slopes(self, coefs: Sequence[Floats]) -> list[Evaluation]:
        """`evaluate` without curvature at several points."""
        return [self.evaluate(coef, curvature=False) for coef in coefs]

    def ordered_structure(self) -> Root:
        return self.structure()

    @property
    def large(self) -> bool:
        return self.source.totals.rows >= LARGE_ROWS

    @property
    def origin(self) -> Floats:
        """A valid point with no steep slopes, from which a search can start afresh."""
        return np.zeros(len(self.magnitudes))

    @property
    def can_separate(self) -> bool:
        return True

    @property
    def centring(self) -> Centring:
        """Between these coefficients and the user's."""
        return self.layout

    @property
    def magnitudes(self) -> Floats:
        """About the largest value that each coefficient multiplies."""
        return self.centring.magnitudes

    def stored(self, coef: Floats) -> Floats:
        """The factors for a block's stored columns."""
        return self.layout.expand(coef)

    def stored_map(self) -> sparse.sparray:
        """`stored` as a matrix, with a row for each column of the cases' gradients."""
        return self.layout.to_sparse()

    def least_margin(self, coef: Floats) -> float:
        """Positive only if the coefficients themselves separate every case."""
        return -inf

    def score_test(self, coefficients: Floats) -> tuple[float, float]:
        """Rao's statistic at the user's coefficients, and the deviance there."""
        with np.errstate(all="ignore"):
            point = self.evaluate(self.centring.from_user(coefficients))
            return float(point.gradient @ point.root().solve(point.gradient)), point.deviance

    def varied(self, **changes: Any) -> Self:
        """With other fields of `rowwise`, such as `excluded`."""
        return replace(self, rowwise=replace(self.rowwise, **changes))


Minimised = TypeVar("Minimised", bound=Objective)


def with_penalty(triangle: Floats, combinations: Floats, penalty: Floats | None) -> Floats:
    """The root of the curvature along some combinations, with any penalty's added."""
    if penalty is None:
        return triangle
    return stack_triangles(triangle, (combinations * np.sqrt(penalty)).T)
