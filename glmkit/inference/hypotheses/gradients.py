"""An expression's value at the estimates, and its exact gradient there by the chain rule."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from math import log, pi, sqrt
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from glmkit.arrays import Floats
from glmkit.errors import FormulaError
from glmkit.formula.deparse import deparse
from glmkit.formula.syntax import Name, Node, Number, Text, is_sum, names_in, summands
from glmkit.inference.hypotheses.equations import CoefficientNames

Gradient = dict[int, float]  # by the coefficient's place


def _density(z: float) -> float:
    return np.exp(-(z**2) / 2) / sqrt(2 * pi)


# Each function, and its derivative from the argument x and the value y.
_FUNCTIONS: dict[str, tuple[Callable[[Any], Any], Callable[[Any, Any], Any]]] = {
    "exp": (np.exp, lambda x, y: y),
    "expm1": (np.expm1, lambda x, y: np.exp(x)),
    "log": (np.log, lambda x, y: 1 / x),
    "log1p": (np.log1p, lambda x, y: 1 / (1 + x)),
    "log2": (np.log2, lambda x, y: 1 / (x * log(2))),
    "log10": (np.log10, lambda x, y: 1 / (x * log(10))),
    "sqrt": (np.sqrt, lambda x, y: 0.5 / y),
    "abs": (np.abs, lambda x, y: x / y),
    "plogis": (special.expit, lambda x, y: y * special.expit(-x)),
    "qlogis": (special.logit, lambda x, y: 1 / (x * (1 - x))),
    "pnorm": (special.ndtr, lambda x, y: _density(x)),
    "qnorm": (special.ndtri, lambda x, y: 1 / _density(y)),
    "dnorm": (_density, lambda x, y: -x * y),
    "sin": (np.sin, lambda x, y: np.cos(x)),
    "cos": (np.cos, lambda x, y: -np.sin(x)),
    "tan": (np.tan, lambda x, y: 1 + y**2),
    "atan": (np.arctan, lambda x, y: 1 / (1 + x**2)),
    "tanh": (np.tanh, lambda x, y: np.cosh(x) ** -2),
    "gamma": (special.gamma, lambda x, y: y * special.digamma(x)),
    "lgamma": (special.gammaln, lambda x, y: special.digamma(x)),
}


class Tangent(NamedTuple):
    """A function of the coefficients, to first order."""

    value: np.float64
    gradient: Gradient
    # The gradients of what its nonlinear parts are functions of. It is linear if there are none.
    arguments: tuple[Gradient, ...] = ()


def tangent(node: Node, names: CoefficientNames, estimates: Floats) -> Tangent:
    """A name that is a coefficient's, such as log(x), is never read as a call."""

    def of(node: Node) -> Tangent:
        if (place := names.place(node)) is not None:
            return Tangent(estimates[place], {place: 1.0})
        if is_sum(node):
            parts = [(1.0 if sign == "+" else -1.0, of(part)) for sign, part in summands(node)]
            return _chained(sum(sign * part.value for sign, part in parts), parts, is_linear=True)
        match node:
            case Number(value):
                return Tangent(np.float64(value), {})
            case Name("pi"):
                return Tangent(np.float64(pi), {})
            case Name(name):
                raise names.unknown(name)
            case Text(text):
                raise FormulaError(f"Write {text} bare or in backticks, not in quotes.")
        operation = None if any(node.keywords) else _operation(node.function, len(node.args))
        # A call of variables that are no coefficients is a slip in a name such as log(x).
        is_function = not operation or node.function in _FUNCTIONS
        if is_function and {*names_in(node)} - {"pi"} and not names.are_in(node):
            raise names.unknown(deparse(node))
        if not operation:
            raise FormulaError(
                f"A hypothesis cannot use {deparse(node)}. It takes + - * / ^, atan2(y, x), and "
                f"these functions of one argument: {', '.join(_FUNCTIONS)}."
            )
        return operation(*map(of, node.args))

    return of(node)


def _operation(function: str, arity: int) -> Callable[..., Tangent] | None:
    if arity == 2:
        return {"*": _product, "/": _quotient, "^": _power, "atan2": _angle}.get(function)
    if arity == 1 and function in ("(", "+", "-"):
        sign = -1.0 if function == "-" else 1.0
        return lambda x: _chained(sign * x.value, [(sign, x)], is_linear=True)
    if arity == 1 and function in _FUNCTIONS:
        value, slope = _FUNCTIONS[function]
        return lambda x: _chained(y := value(x.value), [(slope(x.value, y), x)])
    return None


def _product(a: Tangent, b: Tangent) -> Tangent:
    is_linear = not (a.gradient and b.gradient)
    return _chained(a.value * b.value, [(b.value, a), (a.value, b)], is_linear)


def _quotient(a: Tangent, b: Tangent) -> Tangent:
    value = a.value / b.value
    return _chained(value, [(1 / b.value, a), (-value / b.value, b)], not b.gradient)


def _power(a: Tangent, b: Tangent) -> Tangent:
    value = a.value**b.value
    return _chained(value, [(b.value * a.value ** (b.value - 1), a), (value * np.log(a.value), b)])


def _angle(y: Tangent, x: Tangent) -> Tangent:
    square = x.value**2 + y.value**2
    return _chained(np.arctan2(y.value, x.value), [(x.value / square, y), (-y.value / square, x)])


def _chained(value: Any, parts: Iterable[tuple[Any, Tangent]], is_linear: bool = False) -> Tangent:
    """A function of some parts, each with the function's derivative in it."""
    gradient: Gradient = defaultdict(float)
    arguments: list[Gradient] = []
    for slope, part in parts:
        for place, entry in part.gradient.items():
            gradient[place] += slope * entry
        arguments += part.arguments
        if part.gradient and not is_linear:
            arguments.append(part.gradient)
    return Tangent(value, gradient, tuple(arguments))
