"""What the likelihoods of classes share, as objectives for the driver."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.objective import Objective, with_penalty
from glmkit.engine.problem import GLM_TOLERANCE
from glmkit.engine.scales import Scales
from glmkit.immutable import cached, immutable
from glmkit.linalg.gram import Gram
from glmkit.linalg.loadings import Centring, Loadings
from glmkit.linalg.root import Root, factorise

# From stored directions, to the R of a QR whose R'R is the curvature along them.
Triangle = Callable[[Floats], Floats]


@immutable
class ClassObjective(Objective):
    """Minus twice the log of the probability of each row's class."""

    loadings: Loadings

    is_newton: ClassVar[bool] = True  # as in `Scales`

    @cached
    def scales(self) -> Scales:
        rows, weight = self.source.totals[:2]
        sizes, unit = (weight, weight / 4), min(1.0, weight / rows)
        return Scales(0.5, 0.0, 1.0, *sizes, self.is_newton, unit, rows, self.magnitudes)

    @cached
    def centring(self) -> Centring:
        return self.loadings.centring(self.layout)

    def _factorised(self, gram: Gram, triangle: Triangle) -> Root:
        """With any penalty added."""
        gram = gram if self.penalty is None else gram.plus_diagonal(self.penalty)
        return factorise(gram, lambda: _Rows(self, triangle))


@immutable
class _Rows:
    """The rows at some coefficients, as `factorise` asks for them."""

    problem: ClassObjective
    unpenalised: Triangle

    def triangle(self, combinations: Floats) -> Floats:
        triangle = self.unpenalised(self.problem.stored(combinations))
        return with_penalty(triangle, combinations, self.problem.penalty)

    def tolerances(self, norms: Floats) -> Floats:
        spread = self.problem.layout.spread[self.problem.loadings.columns]
        return np.maximum(GLM_TOLERANCE * spread, 1e-13) * norms
