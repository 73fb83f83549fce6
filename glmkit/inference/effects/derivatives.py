"""Derivatives by central differences, of a link and of a model's variables."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from glmkit.arrays import Floats
from glmkit.families.links import Link
from glmkit.formula.values import Numeric
from glmkit.inference.effects.inputs import Changes, Inputs, Key, spread


def link_derivatives(link: Link, eta: Floats) -> Floats:
    """The first two derivatives of the mean."""
    step = 1e-5 * (np.abs(eta) + (1e-3 * np.abs(eta).mean() or 1))
    second = (link.derivative(eta + step) - link.derivative(eta - step)) / (2 * step)
    return np.array([link.derivative(eta), second])


def curvature(jacobian: Callable[[Floats], Floats], eta: Floats, slope: Floats) -> Floats:
    """The Jacobian's derivative as the linear predictors move at this slope."""
    size = np.abs(slope).max(axis=0)
    step = 1e-5 * slope / np.where(size, size, 1)
    return (jacobian(eta + step) - jacobian(eta - step)) * (size / 2e-5)


def derivative(
    function: Callable[[Changes], Floats], inputs: Inputs, key: Key, column: int, held: Changes
) -> Floats:
    """A function's derivative in a column, at each row used."""
    value, usual = inputs.value(key), inputs.usual.value(key)
    assert isinstance(value, Numeric) and isinstance(usual, Numeric)
    place = (..., column) if value.data.ndim == 2 else ...

    def at(shift: Floats) -> Floats:
        moved = value.data.copy()
        moved[place] += shift
        return inputs.used(function({**held, key: replace(value, data=moved)}))

    step = step_at(value.data[place], inputs.usual.used(usual.data[place]))
    return change_over(step, at) / np.nan_to_num(inputs.used(step), nan=1.0)


def step_at(x: Floats, sample: Floats) -> Floats:
    """Small beside x itself, for log(x) and its kin; yet too large to be lost in rounding."""
    width, least = spread(sample), 1e-13 if np.nanmin(sample) > 0 else 1e-8
    step = np.clip(1e-3 * np.abs(x), least * width, 6e-6 * width)
    return (x + np.maximum(step, 1e-14 * np.abs(x))) - x


def change_over(step: Floats, at: Callable[[Floats], Floats]) -> Floats:
    """How much a function of a shift changes in one step, leaving out any jump."""
    middle = at(0 * step)
    above, below = at(step) - middle, middle - at(-step)
    changes = (above + below) / 2
    # On a jump, as floor(x) has, the slope is that of the side where the function is continuous.
    larger, lesser = np.maximum(abs(above), abs(below)), np.minimum(abs(above), abs(below))
    jumps = (larger > 1e-4 * np.ptp(middle, axis=-1, keepdims=True)) & (larger > 10 * lesser)
    changes[jumps] = np.where(abs(above) < abs(below), above, below)[jumps]
    # Where it jumps on both sides, as sign(x) does at zero, the slope is taken just beyond.
    if (both := lesser > 1e-2 * np.ptp(middle, axis=-1, keepdims=True)).any():
        beyond = at(2 * step) - at(step)
        changes = np.where(both & (abs(beyond) < lesser / 10), beyond, changes)
    return changes
