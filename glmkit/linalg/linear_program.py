"""Linear programs, whose failure is never taken for an answer."""

from typing import Any

from glmkit.arrays import Floats
from glmkit.errors import UnsolvedError

# Rows that are nearly parallel can defeat one of HiGHS's methods and not another.
_ATTEMPTS = (
    ("highs", {"primal_feasibility_tolerance": 1e-10}),
    ("highs-ipm", {"primal_feasibility_tolerance": 1e-10}),
    ("highs-ds", {"presolve": False}),
)


def maximise(gains: Floats, rows: Any, limits: Floats, bounds: Any, purpose: str) -> Floats:
    """The w within `bounds` that has rows @ w <= limits and the greatest gains @ w.

    There must be such a w. `purpose` says what the program is to decide.
    """
    from scipy.optimize import linprog

    for method, options in _ATTEMPTS:
        result = linprog(-gains, rows, limits, bounds=bounds, method=method, options=options)
        if result.success:
            return result.x
    raise UnsolvedError(
        f"The linear program that decides {purpose} failed: {result.message} "
        "Look for columns that are nearly collinear or have extreme values."
    )
