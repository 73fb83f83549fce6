"""Firth's penalised likelihood, whose optimum is finite even under separation."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from math import inf

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.driver import without_aliased
from glmkit.engine.estimate import Estimate, estimate
from glmkit.engine.objective import Evaluation
from glmkit.engine.problem import Problem, RowLikelihood
from glmkit.engine.scales import Scales
from glmkit.immutable import cached, immutable
from glmkit.linalg.variance import RowVariance
from glmkit.sources.source import Block


def _pull(rowwise: RowLikelihood, stored: Floats, variance: RowVariance, block: Block) -> Floats:
    """A block's share of the slope of half the log-determinant of the information."""
    x, eta = rowwise.layout.view(block.x), rowwise.eta(stored, block)
    above, below = (rowwise.terms(block, eta + nudge).weight for nudge in (1e-5, -1e-5))
    assert above is not None and below is not None
    return x.transposed_times(variance(x) * (above - below) / 4e-5)


@immutable
class FirthProblem(Problem):
    """Minimise the deviance less the log-determinant of the information: Jeffreys's prior.

    The information is that of all the `model` columns, also in a problem that holds some of them
    fixed, so that the objectives of nested problems can be compared.
    """

    model: Problem | None = None

    @property
    def can_separate(self) -> bool:
        return False

    @property
    def large(self) -> bool:
        return False

    @cached
    def scales(self) -> Scales:
        # The steps ignore the prior's curvature and shrink slowly, and R has no path to follow.
        assert self.model
        scales = self.model.scales
        assert scales.fixed_unit
        return replace(scales, fixed_unit=scales.fixed_unit / 1000)

    def slopes(self, coefs: Sequence[Floats]) -> list[Evaluation]:
        return [self.evaluate(coef, curvature=False) for coef in coefs]

    def evaluate(self, coef: Floats, curvature: bool = True) -> Evaluation:
        assert self.model
        model, layout = self.model, self.layout
        whole = model.evaluate(model.layout.from_user(layout.to_user(coef)))
        is_whole = len(self.free) == len(model.free) and self.rowwise is model.rowwise
        point = whole if is_whole else super().evaluate(coef, curvature)
        if point.objective == inf or (root := whole.root()).singular:
            return point._replace(objective=inf)
        variance = RowVariance.of(root, model.layout)
        function = partial(_pull, model.rowwise, model.layout.expand(whole.coef), variance)
        pull = model.layout.contract(model.source.reduce(function))
        if layout.centre is None and model.layout.centre is not None:
            pull = pull + pull[0] * model.layout.centre
        objective = point.objective - root.log_determinant
        return point._replace(objective=objective, gradient=point.gradient + pull)


def firth(problem: Problem, start: Floats | None) -> Estimate:
    """The penalised estimate of an unpenalised problem."""
    with np.errstate(all="ignore"):
        problem, aliasing = without_aliased(problem, problem.structure())
    penalised = FirthProblem(
        **{f.name: getattr(problem, f.name) for f in fields(problem)}, model=problem
    )
    return replace(estimate(penalised, start), aliasing=aliasing)
