"""A ridge fit's coefficients along a range of penalties."""

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.optimise import optimise
from glmkit.engine.penalty import Penalty
from glmkit.engine.problem import Problem
from glmkit.engine.working_linear import WorkingLinear
from glmkit.progress import progress

_POINTS = 50
_BEYOND = 1e3  # from the information on a column, to a penalty that leaves it free or removes it


def ridge_path(
    problem: Problem, penalty: Penalty, strength: float, coef: Floats
) -> tuple[Floats, Floats]:
    """Falling strengths, with the fit's own among them, and the user's coefficients at each."""
    problem = problem.penalised(penalty.at(1.0))
    with np.errstate(all="ignore"):
        model = WorkingLinear.at(problem, coef)
        sizes = np.append(model.squares / penalty.shapes[0], strength)
        known = sizes[(sizes > 0) & (sizes < np.inf)].tolist() or [1.0]
        strengths = np.geomspace(max(known) * _BEYOND, min(known) / _BEYOND, _POINTS)
        if strength:
            strengths[np.abs(np.log(strengths / strength)).argmin()] = strength
        coefs: list[Floats] = []
        for each in progress(strengths, "Tracing the path"):
            if problem.family.linear:
                coefs.append(model.mode(penalty.at(each)).coef)
            else:
                start = coefs[-1] if coefs else None
                coefs.append(optimise(problem.penalised(penalty.at(each)), start).coef)
    return strengths, problem.layout.to_user(np.array(coefs))
