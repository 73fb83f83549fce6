"""The minimum of a quadratic plus a weighted sum of absolute values.

While the coefficients keep their signs the sum is a quadratic, which one solve minimises. So the
search is for the signs, as in the feature-sign method, but many may change in one step.
"""

from collections.abc import Iterator

import numpy as np

from glmkit.arrays import Floats
from glmkit.models.lasso.hessian import Hessian

_MOST_STEPS = 200


def minimise(
    hessian: Hessian,
    gradient: Floats,
    coef: Floats,
    signs: Floats,
    l1: Floats,
    ridge: Floats,
    rounding: Floats,
) -> Floats:
    """From `coef`, where the quadratic, which is `hessian` plus `ridge`, falls along `gradient`.

    `signs` are those of `coef`, with a guess where that is zero. A coefficient that is not guessed
    leaves zero only if its gradient exceeds its `l1` by more than `rounding`.
    """
    is_free, threshold = l1 == 0, l1 + rounding
    signs = np.where(is_free, 0, signs)
    for _ in range(_MOST_STEPS):
        is_active = is_free | (signs != 0)
        pull = np.where(is_active, gradient - np.copysign(l1, signs), 0)
        step = hessian.solve(is_active, ridge, pull, coef)
        crossing = (signs * (coef + step) < 0).nonzero()[0]
        if not len(crossing):
            coef, gradient = coef + step, gradient - hessian.times(step) - ridge * step
            entering = ((np.abs(gradient) > threshold) & ~is_active).nonzero()[0]
            if not len(entering):
                break
            signs[entering] = np.sign(gradient[entering])
            continue
        reaches = -coef[crossing] / step[crossing]
        if not np.count_nonzero(reaches):  # They are all at zero, and were wrong to leave it.
            signs[crossing] = 0
            continue
        for length in _lengths(reaches):
            move, stopped = length * step, crossing[reaches <= length]
            move[stopped] = -coef[stopped]
            change = hessian.times(move) + ridge * move
            if move.dot(pull - change / 2) > 0:
                break
        coef, gradient, signs[stopped] = coef + move, gradient - change, 0
    return coef


def _lengths(reaches: Floats) -> Iterator[float]:
    """The whole step, then those that take ever fewer coefficients to zero.

    The last stops at the first sign change, so it cannot go uphill.
    """
    yield 1.0
    reaches = np.sort(reaches)
    while len(reaches):
        yield reaches[-1]
        reaches = reaches[: len(reaches) // 4 or len(reaches) > 1]
