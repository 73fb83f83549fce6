"""The spline that a margin asks for, on the user's knots or on those that the data suggests."""

from collections.abc import Mapping

import numpy as np

from glmkit.arrays import Floats
from glmkit.errors import DataError, OptionError
from glmkit.formula.deparse import deparse
from glmkit.formula.smooths.calls import MarginPlan
from glmkit.formula.smooths.distinct import MAX_KNOTS, Distinct
from glmkit.formula.smooths.margin import Margin
from glmkit.formula.smooths.radial import polynomials
from glmkit.formula.smooths.thin_plate import thin_plate

_MAX_EXPONENT = 120  # of ten, in a variable's highest power, whose square must still be a float


def surveyed(plan: MarginPlan, points: Floats, knots: Mapping[str, Floats]) -> Distinct:
    """What `placed` needs to know of some rows."""
    seen, given = Distinct.of(points), knots.get(deparse(plan.variables[0]), np.empty(0))
    if plan.basis in ("cr", "cs", "cc") and len(set(given)) != plan.size:
        return seen._replace(ascending=np.unique(seen.points if seen.is_whole else points))
    return seen


def placed(label: str, plan: MarginPlan, seen: Distinct, knots: Mapping[str, Floats]) -> Margin:
    names = list(map(deparse, plan.variables))
    given = [knots[name] for name in names if name in knots]
    # A P-spline's knots do not depend on the values, and its penalty bridges any gaps.
    count, least = len(seen.counts), plan.order + 1 if plan.basis == "ps" else plan.size
    if count < max(least, 2):
        cure = f"Give k = {count} or less" if count > 3 else "Make it an ordinary term"
        raise DataError(
            f"In {label}: k is {plan.size}, but the rows used have only {count} distinct "
            f"value{'s' * (count > 1)} of {' and '.join(names)}. {cure}."
        )
    for name, width in zip(names, np.ptp(seen.ranges, axis=1), strict=True):
        if width and abs(np.log10(width)) * max(2 * plan.order, plan.degree) > _MAX_EXPONENT:
            raise DataError(f"In {label}: {name} has a range of {width:.0e}. Change its unit.")
    if plan.basis in ("tp", "ts"):
        margin = _thin_plate(label, plan, seen, given)
    else:
        margin = _knotted(label, plan, seen, np.unique(given[0]) if given else None)
    return margin.shrunk() if plan.basis in ("ts", "cs") else margin


def _thin_plate(label: str, plan: MarginPlan, seen: Distinct, given: list[Floats]) -> Margin:
    knots = None
    if given:
        if len(given) == len(plan.variables) and len(set(map(len, given))) == 1:
            knots = np.unique(given, axis=1)
        if knots is None or not plan.size <= knots.shape[1] <= MAX_KNOTS:
            raise _wrong(label, f"from {plan.size} to {MAX_KNOTS:,} points, in all its variables")
    if len(plan.variables) > 1:
        widths = np.ptp(seen.ranges, axis=1, keepdims=True)
        flat = polynomials(
            (seen.points - seen.ranges[:, :1]) / (widths + (widths == 0)), plan.order
        )
        if np.linalg.matrix_rank(flat, rtol=1e-10) < len(flat):
            raise DataError(
                f"In {label}: a variable has too few values, or follows from the others. Leave it "
                "out, or give it as by=."
            )
    return thin_plate(label, seen, plan.size, plan.order, knots)


def _knotted(label: str, plan: MarginPlan, seen: Distinct, knots: Floats | None) -> Margin:
    # SciPy's interpolation is slow to import, and the default basis does without it.
    from glmkit.formula.smooths.knotted import cubic, even_knots, p_spline

    count = plan.size + (plan.degree + 1) * (plan.basis == "ps")
    takes_ends = plan.basis in ("cc", "ps")
    if knots is not None and len(knots) != count and not (takes_ends and len(knots) == 2):
        raise _wrong(label, f"{count} distinct numbers" + ", or the two ends" * takes_ends)
    knots = seen.ranges[0] if knots is None else knots
    if plan.basis == "ps":
        if len(knots) != count:
            knots = even_knots(knots[0], knots[1], plan.size, plan.degree)
        _check_covered(label, seen, knots[[plan.degree, plan.size]])
        return p_spline(knots, plan.degree, plan.order)
    if seen.ascending is not None:
        _check_covered(label, seen, knots)
        values = np.union1d(seen.ascending, knots)
        knots = np.interp(np.linspace(0, len(values) - 1, count), np.arange(len(values)), values)
    return cubic(knots, plan.basis == "cc")


def _check_covered(label: str, seen: Distinct, ends: Floats) -> None:
    low, high = seen.ranges[0]
    if low < ends[0] or high > ends[1]:
        raise _wrong(label, f"wide enough to cover the data, from {low:g} to {high:g}")


def _wrong(label: str, wanted: str) -> OptionError:
    return OptionError(f"The knots of {label} must be {wanted}.")
