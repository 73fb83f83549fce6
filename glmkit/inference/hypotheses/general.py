"""Wald tests of any functions of the coefficients, one by one and together."""

from collections.abc import Sequence
from math import inf, nan
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import qr, solve_triangular

from glmkit.arrays import Floats, Indices
from glmkit.errors import DataError, LimitError, OptionError, as_typed, listing
from glmkit.inference.hypotheses.equations import CoefficientNames
from glmkit.inference.hypotheses.gradients import Gradient, Tangent, tangent
from glmkit.inference.hypotheses.significance import f_test
from glmkit.linalg.quadratic import inverse_products
from glmkit.results.coefficients import Coefficients
from glmkit.results.combinations import Combinations

MAX_EQUATIONS = 1000

_DEPENDENT = 1e-10  # what is left of a gradient of length one, beside the others


class JointTest(NamedTuple):
    """Of all the hypotheses at once: F, or chi-square if `df_error` is infinite."""

    statistic: float
    df: int
    p_value: float
    df_error: float


class Outcome(NamedTuple):
    each: Combinations
    joint: JointTest
    is_linear: bool


@np.errstate(all="ignore")
def wald_outcome(own: Coefficients, texts: Sequence[str]) -> Outcome:
    if not texts:
        raise OptionError('Give at least one hypothesis, such as "a = b".')
    if len(texts) > MAX_EQUATIONS:
        raise LimitError(
            f"There are {len(texts):,} hypotheses, and the limit is {MAX_EQUATIONS:,}. drop1() "
            "tests a whole term of any size."
        )
    terms = {term.label: own.places(term.span).tolist() for term in own.design.columns}
    names, estimates = CoefficientNames(own.names, terms), own.multipliers
    tangents = [tangent(names.parsed(text), names, estimates) for text in texts]
    # A function can be estimated if its arguments can, even where its own gradient vanishes.
    is_open, is_infinite = np.array([_faults(own, each.arguments) for each in tangents]).T
    for at in np.flatnonzero(~is_open & ~is_infinite).tolist():
        _check(texts[at], tangents[at])
    rows = _matrix([each.gradient for each in tangents], len(estimates))
    rows.data[~np.isfinite(rows.data)] = 0
    values, each = np.array([each.value for each in tangents]), own.combine(rows)
    each = each._replace(errors=np.where(is_infinite, inf, each.errors))
    each = each.valued(np.where(is_open, nan, values))

    kept, mixes = _independent(rows)
    conflicts = _conflicts(values, abs(rows) @ np.abs(estimates) + np.abs(values), kept, mixes)
    for conflict in conflicts:
        if not any(tangents[at].arguments for at in conflict):
            shown = listing(as_typed(texts[at]) for at in conflict)
            raise OptionError(f"The hypotheses {shown} contradict each other.")
    joint = JointTest(nan, len(kept), nan, own.df)
    if np.isfinite(each.tests()[0]).all() and not conflicts:
        joint = _joint(own, own.centring.centred_rows(rows[kept]), values[kept])
    return Outcome(each, joint, not any(each.arguments for each in tangents))


def _faults(own: Coefficients, gradients: Sequence[Gradient]) -> tuple[bool, bool]:
    """Whether any of some combinations cannot be estimated, and whether any is infinite."""
    if not (gradients and (own.aliasing or own.recession)):
        return False, False
    found = own.combine(_matrix(gradients, len(own.centred)))
    return bool(np.isnan(found.values).any()), bool(np.isinf(found.errors).any())


def _check(text: str, found: Tangent) -> None:
    slopes = list(found.gradient.values())
    if not np.isfinite([found.value, *slopes]).all():
        raise DataError(f"{as_typed(text)} has no finite value or derivative at the estimates.")
    if not any(slopes):
        raise OptionError(f"{as_typed(text)} does not vary with the coefficients, so has no test.")


def _matrix(gradients: Sequence[Gradient], size: int) -> sparse.csr_array:
    starts = np.cumsum([0, *map(len, gradients)])
    places = [place for gradient in gradients for place in gradient]
    slopes = [slope for gradient in gradients for slope in gradient.values()]
    return sparse.csr_array((slopes, places, starts), (len(gradients), size), dtype=float)


def _independent(rows: sparse.csr_array) -> tuple[Indices, Floats]:
    """Rows that span them all, and every row as a mixture of those."""
    dense = rows[:, np.unique(rows.indices)].toarray()
    # Neither a coefficient's unit nor an equation's scale may decide the rank.
    lengths = np.ones((len(dense), 1))
    for _ in range(2):
        dense /= np.maximum(np.abs(dense).max(axis=0), 1e-300)
        dense /= (sizes := np.maximum(np.abs(dense).max(axis=1, keepdims=True), 1e-300))
        lengths *= sizes
    triangle, order = qr(dense.T, mode="r", pivoting=True)
    rank = np.count_nonzero(np.abs(triangle.diagonal()) > _DEPENDENT)
    mixes = solve_triangular(triangle[:rank, :rank], triangle[:rank]).T[np.argsort(order)]
    return order[:rank], mixes * lengths / lengths[order[:rank]].T


def _conflicts(values: Floats, sizes: Floats, kept: Indices, mixes: Floats) -> list[list[int]]:
    """Sets of rows whose gradients are dependent, and whose values are not so in the same way.

    Each value is a sum of terms that have about this size.
    """
    shares = np.abs(mixes) * sizes[kept]
    rounding = 1e-9 * (sizes + shares.sum(axis=1))
    at_odds = np.flatnonzero(np.abs(values - mixes @ values[kept]) > rounding)
    return [np.union1d(kept[shares[at] > rounding[at]], [at]).tolist() for at in at_odds]


def _joint(own: Coefficients, rows: sparse.csr_array, values: Floats) -> JointTest:
    """Of independent combinations of the engine's coefficients."""
    covariance, count = own.covariance.combined(rows), len(values)
    chi_square = inverse_products(covariance, np.arange(count), values[:, None]).item()
    df_error, factor = own.small_sample.joint_df(rows) if own.small_sample else (own.df, 1.0)
    statistic, p_value = f_test(np.array(chi_square * factor), np.array(count), 1.0, df_error)
    statistic = chi_square if df_error == inf else statistic
    return JointTest(float(statistic), count, float(p_value), float(df_error))
