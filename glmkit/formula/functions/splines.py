"""Local bases: B-splines, natural cubic splines and Gaussian bumps."""

from typing import Any

import numpy as np

from glmkit.errors import DataError
from glmkit.formula.contrasts import numbered
from glmkit.formula.diagnosis import check_not_measurements
from glmkit.formula.functions.arguments import MAX_COLUMNS, Argument, Array, Site
from glmkit.formula.functions.summaries import quantiles
from glmkit.formula.functions.table import function
from glmkit.formula.values import Factor, Numeric, Value

MAX_SPLINE_DEGREE = 20
SMOOTHED = "variables of"  # a name that no formula would have
_BLOCK_CELLS = 1 << 16  # evaluated at a time, so that the transposed copy stays in the cache


def _boundary(site: Site, x: Argument, given: Array | None) -> tuple[float, float]:
    if given is not None and (len(given) != 2 or not np.isfinite(given).all()):
        raise site.error("Boundary.knots must be two finite numbers")
    left, right = site.finite_range(x) if given is None else sorted(given.tolist())
    if left == right:
        raise site.data_error(f"{x.label} must span a range, but both ends are {left:g}")
    return left, right


def _quantile_knots(site: Site, x: Argument, count: int, boundary: Array | None) -> Array:
    def compute() -> list[float]:
        left, right = _boundary(site, x, boundary)
        values = site.vector(x)
        inside = values[(values >= left) & (values <= right)]
        if not inside.size:
            raise site.data_error(f"no value of {x.label} lies within Boundary.knots")
        knots = quantiles(inside, np.linspace(0, 1, count + 2)[1:-1])
        # As R does, move knots that ties put on a boundary an eighth of the way to the next.
        if (knots > left).any():
            knots[knots == left] = left + (knots[knots > left].min() - left) / 8
        if (knots < right).any():
            knots[knots == right] = right - (right - knots[knots < right].max()) / 8
        return knots.tolist()

    return np.array(site.learn_whole(x, compute, "give knots= in place of df="))


def _knot_sequence(
    site: Site, x: Argument, degree: int, count: int, knots: Array | None, boundary: Array | None
) -> tuple[Array, Array]:
    """The interior knots between degree + 1 copies of each end, and R's columns as B-splines.

    A knot on or beyond the boundary gives a column of zeros at that end.
    """
    site.limit(count if knots is None else len(knots), MAX_COLUMNS, "knots")
    if knots is None:
        knots = _quantile_knots(site, x, count, boundary) if count > 0 else np.empty(0)
    left, right = _boundary(site, x, boundary)
    if np.isnan(knots).any():
        raise site.error("a knot is missing")
    inside = np.sort(knots[(knots > left) & (knots < right)])
    sequence = np.concatenate([[left] * (degree + 1), inside, [right] * (degree + 1)])
    shape = (len(inside) + degree + 1, len(knots) + degree + 1)
    return sequence, np.eye(*shape, k=int(np.count_nonzero(knots <= left)))


def _spline(knots: Array, mixture: Array, degree: int) -> Any:
    """Columns that are mixtures of the B-splines; the end pieces continue past the boundary."""
    from scipy.interpolate import BSpline

    return BSpline.construct_fast(knots, np.ascontiguousarray(mixture), degree)


def _evaluate(site: Site, spline: Any, values: Array) -> Array:
    result = site.matrix(len(values), spline.c.shape[1])
    step = _BLOCK_CELLS // result.shape[1]
    for start in range(0, len(values), step):
        result[start : start + step] = spline(values[start : start + step])
    return result


@function("bs")
def b_splines(
    site: Site,
    x: Argument,
    df: int | None = None,
    knots: Array | None = None,
    degree: int = 3,
    intercept: bool = False,
    boundary_knots: Array | None = None,
) -> Value:
    if degree < 1:
        raise site.error("the degree must be 1 or more")
    site.limit(degree, MAX_SPLINE_DEGREE, "degrees")
    values = site.vector(x)
    count = 0 if df is None else df - degree - intercept
    sequence, columns = _knot_sequence(site, x, degree, count, knots, boundary_knots)
    mixture = columns[:, 0 if intercept else 1 :]
    result = _evaluate(site, _spline(sequence, mixture, degree), values)
    return Numeric(result, names=numbered(result.shape[1]))


@function("ns")
def natural_splines(
    site: Site,
    x: Argument,
    df: int | None = None,
    knots: Array | None = None,
    intercept: bool = False,
    boundary_knots: Array | None = None,
) -> Value:
    values = site.vector(x)
    count = 0 if df is None else df - 1 - intercept
    sequence, columns = _knot_sequence(site, x, 3, count, knots, boundary_knots)
    ends = sequence[[0, -1]]
    if not columns[:, -1].any() or (knots is None and not columns[:, 0].any()):
        raise site.data_error(
            f"a knot is not inside the boundary, {ends[0]:g} to {ends[1]:g}: "
            "give knots= between those, or a smaller df"
        )
    kept = columns[:, 0 if intercept else 1 :]
    # The mixtures without curvature at either end: the null space, from a Householder QR as R's.
    curvature = _spline(sequence, kept, 3)(ends, nu=2)
    spline = _spline(sequence, kept @ np.linalg.qr(curvature.T, mode="complete")[0][:, 2:], 3)
    result = _evaluate(site, spline, values.clip(*ends))
    for end, beyond in zip(ends, (values < ends[0], values > ends[1]), strict=True):
        if beyond.any():
            result[beyond] += np.outer(values[beyond] - end, spline(end, nu=1))
    return Numeric(result, names=numbered(result.shape[1]))


@function("rbf")
def gaussian_bumps(site: Site, x: Argument, k: int, width: float | None = None) -> Value:
    if k < 2:
        raise site.error("k must be 2 or more")
    if width is not None and not 0 < width < np.inf:
        raise site.error("width must be a positive number")
    site.limit(k, MAX_COLUMNS, "columns")
    values = site.vector(x)
    centres, spacing = np.linspace(*_boundary(site, x, None), k, retstep=True)
    result = site.matrix(len(values), k)
    for column, centre in zip(result.T, centres, strict=True):
        np.exp(-0.5 * np.square((values - centre) / (width or spacing)), out=column)
    return Numeric(result, names=numbered(k))


@function(SMOOTHED)
def smoothed_variables(site: Site, label: str, *variables: Argument) -> Value:
    """What gam() evaluates in place of a smooth. The design expands it, a block at a time."""
    for x in variables:
        if isinstance(x.value, Factor) and x.value.levels:
            if x.value.from_text:
                check_not_measurements(x.value, x.label)
            if site.scope.memory.replaying:
                raise DataError(f"{x.label} was numeric in the fit, but here it is not.")
            raise DataError(
                f"In {label}: {x.label} is not numbers. For a curve in each of its levels, write "
                f's(x, by = {x.label}); for a random effect, s({x.label}, bs = "re").'
            )
        if not x.per_row or site.numbers(x).shape[1:] not in ((), (1,)):
            raise DataError(f"In {label}: {x.label} must be one column, with a value for each row.")
    site.check_lengths(*variables)
    columns = [site.vector(x) for x in variables]
    return Numeric(columns[0] if len(columns) == 1 else np.array(columns).T)
