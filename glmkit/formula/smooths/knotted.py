"""Splines on a few knots: natural and cyclic cubics (Wood 2017), and Eilers and Marx's (1996)."""

from dataclasses import replace
from math import factorial
from typing import Any

import numpy as np
from scipy.interpolate import BSpline, CubicSpline

from glmkit.arrays import Floats
from glmkit.formula.smooths.margin import Margin
from glmkit.formula.smooths.piecewise import Piecewise


def cubic(knots: Floats, is_cyclic: bool) -> Margin:
    """The coefficients are the values at the knots, and the penalty is on the curvature."""
    size = len(knots) - is_cyclic
    values = np.eye(size)[np.arange(len(knots)) % size]
    # On the unit interval, so that the equations are balanced whatever the variable's unit.
    width = knots[-1] - knots[0]
    places = (knots - knots[0]) / width
    spline = CubicSpline(places, values, bc_type="periodic" if is_cyclic else "natural")
    # The curvature is linear between knots, so this is the integral of its square.
    curvature, gaps = spline(places, 2), np.diff(places)[:, None]
    middles, rises = (curvature[1:] + curvature[:-1]) / 2, np.diff(curvature, axis=0)
    penalty = middles.T @ (gaps * middles) + rises.T @ (gaps * rises) / 12
    pieces = _expanded(spline, places, 3) / width ** np.arange(4)[:, None]
    functions = replace(Piecewise.straight_beyond(knots, pieces), is_cyclic=is_cyclic)
    return Margin(functions, penalty, np.vander(places[:size], 2 - is_cyclic, increasing=True))


def p_spline(knots: Floats, degree: int, differences: int) -> Margin:
    """B-splines, with the penalty on differences of their coefficients."""
    size = len(knots) - degree - 1
    breaks, roughness = knots[degree : size + 1], np.diff(np.eye(size), differences, axis=0)
    pieces = _expanded(BSpline(knots, np.eye(size), degree), breaks, degree)
    null = np.vander(np.linspace(-1, 1, size), differences, increasing=True)
    return Margin(Piecewise.straight_beyond(breaks, pieces), roughness.T @ roughness, null)


def even_knots(low: float, high: float, size: int, degree: int) -> Floats:
    """For `size` B-splines. As in mgcv, the range is widened by a thousandth at each end."""
    spare = (high - low) / 1000
    step = (high - low + 2 * spare) / (size - degree)
    return low - spare + step * np.arange(-degree, size + 1)


def _expanded(spline: Any, breaks: Floats, degree: int) -> Floats:
    """Taylor's coefficients, as (breaks, powers, functions)."""
    return np.stack([spline(breaks, nu) / factorial(nu) for nu in range(degree + 1)], axis=1)
