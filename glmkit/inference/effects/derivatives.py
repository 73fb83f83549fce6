"""Derivatives by central differences, of a link and of a model's variables."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from glmkit.arrays import Floats
from glmkit.families.links import Link
from glmkit.formula.values import Numeric
from glmkit.inference.effects.inputs import Changes, Inputs, Key


def link_derivatives(link: Link, eta: Floats) -> Floats:
    """The first two derivatives of the mean."""
    step = 1e-5 * (np.abs(eta) + (1e-3 * np.abs(eta).mean() or 1))
    second = (link.derivative(eta + step) - link.derivative(eta - step)) / (2 * step)
    return np.array([link.derivative(eta), second])


def derivative(
    function: Callable[[Changes], Floats], inputs: Inputs, key: Key, column: int, held: Changes
) -> Floats:
    """A function's derivative in a column, at each row used, by central differences."""
    value = inputs.value(key)
    assert isinstance(value, Numeric)
    place = (..., column) if value.data.ndim == 2 else ...
    x = value.data[place]
    spread = np.nanstd(inputs.used(x)) or 1.0
    # Small beside x itself, for log(x) and its kin; yet large enough not to be lost in rounding.
    least = 1e-13 if np.nanmin(inputs.used(x)) > 0 else 1e-8
    step = np.clip(1e-3 * np.abs(x), least * spread, 6e-6 * spread)
    step = (x + np.maximum(step, 1e-14 * np.abs(x))) - x

    def at(shift: Floats) -> Floats:
        moved = value.data.copy()
        moved[place] += shift
        return inputs.used(function({**held, key: replace(value, data=moved)}))

    middle = inputs.used(function({}))
    above, below = at(step) - middle, middle - at(-step)
    slopes = (above + below) / 2
    # On a jump, as floor(x) has, the slope is that of the side where the function is continuous.
    larger, lesser = np.maximum(abs(above), abs(below)), np.minimum(abs(above), abs(below))
    jumps = (larger > 1e-4 * np.ptp(middle, axis=-1, keepdims=True)) & (larger > 10 * lesser)
    slopes[jumps] = np.where(abs(above) < abs(below), above, below)[jumps]
    # Where it jumps on both sides, as sign(x) does at zero, the slope is taken just beyond.
    if (both := lesser > 1e-2 * np.ptp(middle, axis=-1, keepdims=True)).any():
        beyond = at(2 * step) - at(step)
        slopes = np.where(both & (abs(beyond) < lesser / 10), beyond, slopes)
    return slopes / np.nan_to_num(inputs.used(step), nan=1.0)
