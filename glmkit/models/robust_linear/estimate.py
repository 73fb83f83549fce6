"""An M-estimate, as least squares on Huber's pseudo-observations.

Each is a fitted value plus its residual's psi, rescaled. Least squares on them gives the same
coefficients, and its covariance is Huber's (Street, Carroll and Ruppert, 1988). So their
regression stands in for a likelihood in Wald tests and diagnostics.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress
from math import nan
from typing import Self

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.estimate import Estimate, estimate
from glmkit.engine.fitting import coefficients_of, convergence_of, problem_of, working_model
from glmkit.engine.problem import LM_TOLERANCE
from glmkit.errors import UnsupportedError
from glmkit.families.distributions import GAUSSIAN
from glmkit.immutable import immutable
from glmkit.linalg.root import Root
from glmkit.models.robust_linear.psi import Psi
from glmkit.models.robust_linear.solve import Solution, solve
from glmkit.results.coefficients import Coefficients
from glmkit.results.likelihood import Convergence, Likelihood, Refits
from glmkit.results.working_model import WorkingModel
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block, MemorySource

NO_LIKELIHOOD = (
    "An M-estimate maximises no likelihood, so it has no AIC, and its tests are Wald tests. Fit "
    "the largest model, then use drop1() or anova()."
)


@immutable
class MEstimate(Likelihood):
    """Of a fit that has its rows, or of one that was loaded."""

    data: ModelData
    psi: Psi
    sigma: float
    coefficients: Coefficients
    convergence: Convergence
    unsupported: tuple[str, ...]  # the coefficients that rest only on rows of weight zero
    rows: tuple[Estimate, Floats] | None  # the pseudo-observations' fit; the residuals over sigma

    known_dispersion, deviance = None, nan

    @classmethod
    def of(cls, data: ModelData, psi: Psi, columns: Iterable[int] | None = None) -> Self:
        problem = problem_of(data, GAUSSIAN, LM_TOLERANCE)
        start = estimate(problem if columns is None else problem.select(columns))
        found = solve(start, psi)
        fitted = _pseudo_fit(start, found, psi)
        is_open = found.unsupported.involved(start.problem.layout) if found.unsupported else ()
        unsupported = tuple(compress(data.design.names, is_open))
        ending = coefficients_of(data, fitted), convergence_of(fitted), unsupported
        return cls(data, psi, found.sigma, *ending, (fitted, found.standardised))

    @property
    def _held(self) -> tuple[Estimate, Floats]:
        if self.rows is None:
            raise self.data.source.absence()
        return self.rows

    @property
    def pseudo_fit(self) -> Estimate:
        return self._held[0]

    @property
    def standardised(self) -> Floats:
        return self._held[1]

    @property
    def working(self) -> WorkingModel:
        fitted = self.pseudo_fit
        data = replace(self.data, source=fitted.problem.source)
        return working_model(data, fitted, self.rank, fitted.dispersion)

    @property
    def distribution(self) -> str:
        return f"{self.psi.name} M-estimation (tuning {self.psi.tuning:g})"

    @property
    def loglik(self) -> float:
        return nan

    def on(self, data: ModelData, columns: Iterable[int]) -> Self:
        return self.of(data, self.psi, columns)

    def structure(self) -> Root:
        return self.pseudo_fit.root

    def structure_on(self, data: ModelData, columns: Iterable[int]) -> Root:
        return problem_of(data, GAUSSIAN, LM_TOLERANCE).select(columns).structure()

    def refits(self) -> Refits:
        raise UnsupportedError(NO_LIKELIHOOD)

    def score_test(self, coefficients: Floats) -> tuple[float, float]:
        raise UnsupportedError(NO_LIKELIHOOD)


@np.errstate(all="ignore")
def _pseudo_fit(start: Estimate, found: Solution, psi: Psi) -> Estimate:
    problem, u = start.problem, found.standardised
    pulls, deviance = np.zeros(len(u)), nan
    if found.sigma:
        slopes = psi.slopes(u)
        mean = slopes.mean()
        # Huber's correction for small samples.
        correction = 1 + start.rank / len(u) * slopes.var(ddof=1) / mean**2
        pulls = u * psi.weights(u) * (found.sigma * correction / mean)
        deviance = float(pulls.dot(pulls))
    stored = problem.stored(found.coef)

    def pseudo(block: Block) -> Block:
        gaps = pulls[block.places] / np.sqrt(block.prior_weights())
        return replace(block, y=problem.rowwise.eta(stored, block) + gaps)

    return replace(
        start,
        problem=replace(problem, source=MemorySource(problem.source.map(pseudo))),
        coef=found.coef,
        weights_at=found.coef,
        deviance=deviance,
        objective=deviance,
        iterations=found.iterations,
        converged=found.converged,
    )
