"""Undoing a link, and the functions on the left of a formula, for estimates and their intervals."""

from collections.abc import Sequence
from math import inf, isclose, log, nan, pi, prod
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from glmkit.arrays import Floats
from glmkit.errors import DataError, OptionError
from glmkit.families.family import Family
from glmkit.families.links import LOGIT, PROBIT, Function
from glmkit.formula.deparse import deparse
from glmkit.formula.syntax import Call, Node, is_sum, member, sum_of, summands, walk
from glmkit.formula.values import Numeric, Value, array_of
from glmkit.inference.effects.inputs import ROUNDING, Inputs, function_of
from glmkit.sources.model_data import ModelData


class Inverse(NamedTuple):
    """The inverse of one monotone function."""

    function: Function
    derivative: Function
    domain: tuple[float, float] = (-inf, inf)
    kind: Literal["scaling", "shift", "log", "power", "logit", "odds", "other"] = "other"
    factor: float = 1.0  # what it multiplies a difference by; for a power, a difference of logs


def _scaling(by: float) -> Inverse:
    factor = float(np.divide(1, by))
    return Inverse(
        lambda v: v / by, lambda v: np.full_like(v, factor), kind="scaling", factor=factor
    )


def _shift(by: float) -> list[Inverse]:
    return [Inverse(lambda v: v - by, np.ones_like, kind="shift")] if by else []


def _power(p: float, u: Floats) -> list[Inverse]:
    """Of u^p, on the side of zero where the data lies."""
    q, is_odd = float(np.divide(1, p)), p > 0 and p % 2 == 1
    if p == 1:
        return []
    root = Inverse(
        lambda v: np.copysign(np.abs(v) ** q, v if is_odd else 1),
        lambda v: q * np.abs(v) ** (q - 1),
        (-inf if is_odd else 0, inf),
        "power",
        q,
    )
    return [root] if is_odd or u.max() > 0 else [_scaling((-1) ** (p % 2 == 1)), root, _scaling(-1)]


LOG = Inverse(np.exp, np.exp, kind="log")
_EXP = Inverse(np.log, np.reciprocal, (0, inf))
_LOGIT = Inverse(LOGIT.inverse, LOGIT.derivative, kind="logit")
_QUARTERS = (-pi / 2, pi / 2)
# Each is checked against the data, so that rounding passes where it changes nothing.
_INVERSES: dict[str, list[Inverse]] = {
    **{name: [] for name in ("(", "I", "identity", "as.numeric", "as.double", "float")},
    **{name: [] for name in ("as.vector", "c", "drop", "unclass", "as.matrix", *ROUNDING)},
    "log": [LOG],
    "log2": [_scaling(1 / log(2)), LOG],
    "log10": [_scaling(1 / log(10)), LOG],
    "log1p": [Inverse(np.expm1, np.exp)],
    "exp": [_EXP],
    "expm1": [Inverse(np.log1p, lambda v: 1 / (1 + v), (-1, inf))],
    "sqrt": _power(1 / 2, np.ones(1)),
    "cbrt": [Inverse(lambda v: v**3, lambda v: 3 * v**2, kind="power", factor=3)],
    "asin": [Inverse(np.sin, np.cos, _QUARTERS)],
    "acos": [Inverse(np.cos, lambda v: -np.sin(v), (0, pi))],
    "atan": [Inverse(np.tan, lambda v: np.cos(v) ** -2, _QUARTERS)],
    "sin": [Inverse(np.arcsin, lambda v: (1 - v * v) ** -0.5, (-1, 1))],
    "cos": [Inverse(np.arccos, lambda v: -((1 - v * v) ** -0.5), (-1, 1))],
    "tan": [Inverse(np.arctan, lambda v: 1 / (1 + v * v))],
    "asinh": [Inverse(np.sinh, np.cosh)],
    "acosh": [Inverse(np.cosh, np.sinh, (0, inf))],
    "atanh": [Inverse(np.tanh, lambda v: np.cosh(v) ** -2)],
    "sinh": [Inverse(np.arcsinh, lambda v: (v * v + 1) ** -0.5)],
    "cosh": [Inverse(np.arccosh, lambda v: (v * v - 1) ** -0.5, (1, inf))],
    "tanh": [Inverse(np.arctanh, lambda v: 1 / (1 - v * v), (-1, 1))],
    "qlogis": [_LOGIT],
    "qnorm": [Inverse(PROBIT.inverse, PROBIT.derivative)],
    "plogis": [Inverse(special.logit, lambda v: 1 / (v * (1 - v)), (0, 1))],
    "pnorm": [Inverse(special.ndtri, lambda v: 1 / PROBIT.derivative(special.ndtri(v)), (0, 1))],
}
_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "logb": "log"}
_OPERATORS |= dict.fromkeys(("**", "power", "pow"), "^")
_ARITHMETIC = ("+", "-", "*", "/", "^", "(", "I")


class ResponseScale(NamedTuple):
    """The way from the linear predictor to the response."""

    inverses: list[Inverse]
    response: str  # what they lead to

    @staticmethod
    def of(data: ModelData, family: Family) -> "ResponseScale":
        node = data.design.terms.response
        assert node is not None
        inverses, link = [], family.link
        if link.name != "identity":
            known = {"log": LOG, "logit": _LOGIT}.get(link.name)
            kind = known.kind if known else "other"
            inverses.append(Inverse(link.inverse, link.derivative, family.eta_range, kind))
        # However its successes are written, a binomial fit is of their probability.
        if data.recipe.response != "proportions":
            more, node = _Response(Inputs.of(data, node), bool(inverses)).undone(node)
            inverses += more
        return ResponseScale(inverses, deparse(node))

    def undone(self, eta: Floats) -> tuple[Floats, Floats]:
        """The responses and their derivatives; NaN where there is none."""
        slopes = np.ones_like(eta)
        for inverse in self.inverses:
            eta = np.where((inverse.domain[0] <= eta) & (eta <= inverse.domain[1]), eta, nan)
            eta, slopes = inverse.function(eta), slopes * inverse.derivative(eta)
        return eta, slopes

    def of_contrasts(self) -> tuple[str, list[Inverse]] | None:
        """What a difference of linear predictors becomes, if that is the same at every height."""
        kinds = [inverse.kind for inverse in self.inverses]
        linear = next((i for i, k in enumerate(kinds) if k not in ("scaling", "shift")), len(kinds))
        slope, rest = prod(i.factor for i in self.inverses[:linear]), kinds[linear:]
        if not rest:
            return "Differences", [_scaling(1 / slope)]
        if rest[:1] == ["logit"] or rest[:2] == ["log", "odds"]:
            is_plain = set(rest[1 + (rest[0] == "log") :]) <= {"scaling"}
            return ("Odds ratios", [_scaling(1 / slope), LOG]) if is_plain else None
        if rest[0] == "log" and set(rest[1:]) <= {"scaling", "power"}:
            slope *= prod(i.factor for i in self.inverses[linear:] if i.kind == "power")
            return "Ratios", [_scaling(1 / slope), LOG]
        return None


def scale_in_words(data: ModelData, link: str = "identity") -> str:
    """That of a linear predictor, or nothing if it is a column's own."""
    is_made = isinstance(data.design.terms.response, Call) and data.recipe.response == "numbers"
    if link == "identity":
        return f"the scale of {data.response_label}" if is_made else ""
    return f"the {link} scale" + f" of {data.response_label}" * is_made


def back_transformed(frame: pd.DataFrame, inverses: Sequence[Inverse]) -> pd.DataFrame:
    """Intervals stop where an inverse does. An estimate beyond that has no counterpart."""
    columns = ["estimate", "std_error", "conf_low", "conf_high"]
    estimates, errors, low, high = frame[columns].to_numpy().T
    for inverse in inverses:
        least, most = inverse.domain
        inside = np.clip(estimates, least, most)
        is_inside = np.isclose(estimates, inside, rtol=0, atol=1e-12)
        slopes, estimates = inverse.derivative(inside), inverse.function(inside)
        ends = [inverse.function(np.clip(end, least, most)) for end in (low, high)]
        low, high = np.where(slopes < 0, ends[::-1], ends)
        # An end on the wrong side of the estimate has passed a pole, as 1 / x has at zero.
        low, high = np.where(low > estimates, -inf, low), np.where(high < estimates, inf, high)
        errors = np.where(np.isinf(errors), inf, errors * np.abs(slopes))
        estimates, errors, low, high = np.where(is_inside, [estimates, errors, low, high], nan)
    return frame.assign(estimate=estimates, std_error=errors, conf_low=low, conf_high=high)


class _Response:
    """Takes the left of a formula apart, from the outside in."""

    def __init__(self, inputs: Inputs, has_link: bool) -> None:
        self._inputs, self._has_link = inputs, has_link
        self._values: dict[Node, Value] = {}

    def undone(self, node: Node) -> tuple[list[Inverse], Node]:
        """The inverses in the order of their use, and the expression that is left."""
        inverses: list[Inverse] = []
        while isinstance(node, Call) and not member(node) and _is_vector(self._value(node)):
            is_transformed = any(i.kind not in ("scaling", "shift") for i in inverses)
            if peeled := self._peeled(node):
                more, node = peeled
                inverses += more
            elif self._is_measurement(node, is_transformed):
                break
            else:
                raise _refusal(node)
        return inverses, node

    def _value(self, node: Node) -> Value:
        if node not in self._values:
            try:
                self._values[node] = self._inputs.value(node)
            except DataError as error:  # rank(y) and its kin cannot be worked out a second time
                raise _refusal(node) from error
        return self._values[node]

    def _numbers(self, node: Node) -> Floats:
        return np.ravel(array_of(self._value(node)))

    def _varies(self, node: Node) -> bool:
        return self._numbers(node).size > 1

    def _is_measurement(self, node: Call, is_transformed: bool) -> bool:
        """Whether it makes the response, as cases / people does, and does not transform one."""
        if (name := function_of(node)) == "[":
            return not isinstance(node.args[0], Call)
        if not any(_is_vector(self._value(arg)) for arg in node.args if self._varies(arg)):
            return True
        if name in ROUNDING:
            return self._has_link  # It makes counts for a family that needs them.
        calls = (n for n in walk(node) if isinstance(n, Call) and not member(n))
        is_arithmetic = all(n.function in _ARITHMETIC for n in calls)
        is_bare = is_arithmetic or is_transformed or self._has_link
        return is_bare and len(self._inputs.read_by(node)) > 1

    def _peeled(self, node: Call) -> tuple[list[Inverse], Node] | None:
        """The outermost function's inverses, if they do give back its argument."""
        if node.function == "[" or not (found := self._candidate(node)):
            return None
        inverses, inner = found
        values, wanted = self._numbers(node), self._numbers(inner)
        if values.shape != wanted.shape or not _is_vector(self._value(inner)):
            return None
        values, wanted = self._inputs.used(values), self._inputs.used(wanted)
        for inverse in inverses:
            values = inverse.function(np.clip(values, *inverse.domain))
        return found if np.allclose(values, wanted, 1e-7, 1e-7 * np.ptp(wanted)) else None

    def _candidate(self, node: Call) -> tuple[list[Inverse], Node] | None:
        if is_sum(node):
            return self._sum(node)
        name = function_of(node)
        name = _OPERATORS.get(name, name)
        varying = [arg for arg in node.args if self._varies(arg)]
        if name == "/" and len(varying) == 2:
            return self._odds(*varying)
        if len(varying) != 1 or not _is_vector(self._value(inner := varying[0])):
            return None
        u = self._inputs.used(self._numbers(inner))
        if name in ("scale", "center", "standardize", "abs", "absolute", "fabs"):
            return _line(u, self._inputs.used(self._numbers(node))), inner
        if len(node.args) == 1:
            named = {"+": [], "-": [_scaling(-1)], "square": _power(2, u), **_INVERSES}
            return (named[name], inner) if name in named else None
        is_first = inner is node.args[0]
        constants = self._numbers(node.args[is_first])
        found = _with_constant(name, float(constants[0]), is_first, u) if constants.size else None
        return None if found is None else (found, inner)

    def _sum(self, node: Call) -> tuple[list[Inverse], Node] | None:
        parts = summands(node)
        varying = [(sign, part) for sign, part in parts if self._varies(part)]
        constants = [(sign, part) for sign, part in parts if not self._varies(part)]
        if not constants:
            return None
        shift = sum(float(self._numbers(part)[0]) * int(sign + "1") for sign, part in constants)
        first = varying[0][0]
        inner = sum_of(("+" if sign == first else "-", part) for sign, part in varying)
        return _shift(shift) + [_scaling(-1)] * (first == "-"), inner

    def _odds(self, top: Node, bottom: Node) -> tuple[list[Inverse], Node] | None:
        """As in p / (1 - p), or pct / (100 - pct)."""
        names = self._inputs.read_by(top)
        if len(names) != 1 or names != self._inputs.read_by(bottom):
            return None
        whole = self._inputs.used(self._numbers(top) + self._numbers(bottom))[0]
        odds = Inverse(lambda v: 1 / (1 + 1 / v), lambda v: (1 + v) ** -2, (0, inf), "odds")
        return [odds, _scaling(1 / whole)], top


def _refusal(node: Node) -> OptionError:
    return OptionError(
        f'type="response" cannot undo {deparse(node)}: it has no known inverse that holds for all '
        'the data. Use type="link"; or, if it is the response you mean, make it a column.'
    )


def _with_constant(name: str, c: float, is_first: bool, u: Floats) -> list[Inverse] | None:
    """The inverses of an operator or a logarithm, of which `u` is the first or second argument."""
    match name, is_first:
        case "+", _:
            return _shift(c)
        case "-", _:
            return _shift(-c) if is_first else [*_shift(c), _scaling(-1)]
        case "*", _:
            return [_scaling(c)]
        case "/", _:
            return [_scaling(np.divide(1, c))] if is_first else [_scaling(c), *_power(-1, u)]
        case "^", _:
            return _power(c, u) if is_first else [_EXP, _scaling(np.log(c))]
        case "log", _:
            return [_scaling(1 / np.log(c)), LOG]
    return None


def _line(u: Floats, v: Floats) -> list[Inverse]:
    """The inverses of the straight line from `u` to `v`."""
    low, high = u.argmin(), u.argmax()
    slope = (v[high] - v[low]) / (u[high] - u[low])
    is_proportional = isclose(v[low], slope * u[low], rel_tol=1e-12)
    return [*_shift(0 if is_proportional else v[low] - slope * u[low]), _scaling(slope)]


def _is_vector(value: Value) -> bool:
    return (
        isinstance(value, Numeric) and value.kind == "number" and value.data.shape[1:] in ((), (1,))
    )
