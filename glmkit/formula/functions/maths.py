"""Functions of numbers, entry by entry or row by row."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from glmkit.formula.functions.arguments import Argument, Array, Site
from glmkit.formula.functions.conversions import in_time_of
from glmkit.formula.functions.table import function
from glmkit.formula.values import Numeric, Value

Operation = Callable[..., Any]

# R's name for each, and the numpy function, which is also offered under its own name.
_NUMPY: dict[str, np.ufunc] = {
    **{
        name: getattr(np, name)
        for name in ("log2", "log10", "log1p", "exp", "expm1", "sqrt", "sign", "floor", "trunc")
    },
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"a{x}": getattr(np, f"arc{x}") for x in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "abs": np.absolute,
    "ceiling": np.ceil,
}


def _enter(operation: Operation, *names: str) -> None:
    @function(*names)
    def elementwise(site: Site, x: Argument) -> Value:
        whole = x.whole and operation is np.absolute
        return Numeric(operation(site.numbers(x)), names=x.names, integer=whole)


for _name, _ufunc in _NUMPY.items():
    _enter(_ufunc, _name, f"np.{_name}", f"np.{_ufunc.__name__}", f"math.{_name}")
_enter(np.ceil, "math.ceil")
_enter(np.absolute, "np.fabs", "math.fabs")
_enter(np.square, "np.square")
_enter(np.cbrt, "np.cbrt", "math.cbrt")
_enter(special.gamma, "gamma", "math.gamma")
_enter(special.gammaln, "lgamma", "math.lgamma")
_enter(special.digamma, "digamma")
_enter(lambda x: special.gamma(x + 1), "factorial")
_enter(lambda x: special.gammaln(x + 1), "lfactorial")
_enter(lambda x: special.sindg(180 * x), "sinpi")
_enter(lambda x: special.cosdg(180 * x), "cospi")


def _numbers(site: Site, *arguments: Argument) -> list[Array]:
    return site.aligned(list(arguments), [site.numbers(x) for x in arguments])


@function("log", "logb", "np.log", "math.log")
def log(site: Site, x: Argument, base: Argument | None = None) -> Value:
    if base is None:
        return Numeric(np.log(site.numbers(x)), names=x.names)
    data, bases = _numbers(site, x, base)
    exact = None if bases.ndim else {2.0: np.log2, 10.0: np.log10}.get(float(bases))
    return Numeric(exact(data) if exact else np.log(data) / np.log(bases), names=x.names)


@function("atan2", "np.arctan2", "math.atan2")
def atan2(site: Site, y: Argument, x: Argument) -> Value:
    return Numeric(np.arctan2(*_numbers(site, y, x)))


@function("round")
def round_to(site: Site, x: Argument, digits: int = 0) -> Value:
    data = site.numbers(x)
    if digits == 0:
        return Numeric(np.rint(data), names=x.names, integer=x.whole)
    # The nearer of the two candidates, as doubles; np.round takes 0.15 up, though it is below.
    scale = 10.0 ** min(max(digits, -308), 308)
    lower = np.floor(data * scale)
    down, up = lower / scale, np.ceil(data * scale) / scale
    if digits < 0:
        down, up = np.rint(down), np.rint(up)
    below, above = data - down, up - data
    rounded = np.where((below < above) | ((below == above) & (lower % 2 == 0)), down, up)
    return Numeric(np.where(np.abs(lower) < 1e15, rounded, data), names=x.names, integer=x.whole)


@function("np.round")
def numpy_round(site: Site, a: Argument, decimals: int = 0) -> Value:
    return Numeric(np.round(site.numbers(a), min(max(decimals, -308), 308)), names=a.names)


@function("signif")
def signif(site: Site, x: Argument, digits: int = 6) -> Value:
    data = site.numbers(x)
    places = min(max(digits, 1), 22) - 1 - np.floor(np.log10(np.abs(data)))
    scale = 10.0 ** np.abs(places)
    rounded = np.where(places > 0, np.rint(data * scale) / scale, np.rint(data / scale) * scale)
    return Numeric(np.where(np.isfinite(scale), rounded, data), names=x.names)


@function("pnorm")
def pnorm(
    site: Site, q: Argument, mean: float = 0, sd: float = 1, lower_tail: bool = True
) -> Value:
    z = (site.numbers(q) - mean) / sd
    return Numeric(special.ndtr(z if lower_tail else -z), names=q.names)


@function("qnorm")
def qnorm(
    site: Site, p: Argument, mean: float = 0, sd: float = 1, lower_tail: bool = True
) -> Value:
    z = special.ndtri(site.numbers(p))
    return Numeric(mean + sd * (z if lower_tail else -z), names=p.names)


@function("plogis")
def plogis(site: Site, q: Argument, location: float = 0, scale: float = 1) -> Value:
    return Numeric(special.expit((site.numbers(q) - location) / scale), names=q.names)


@function("qlogis")
def qlogis(site: Site, p: Argument, location: float = 0, scale: float = 1) -> Value:
    return Numeric(location + scale * special.logit(site.numbers(p)), names=p.names)


def _enter_extreme(strict: Operation, lenient: Operation, *names: str) -> None:
    @function(*names)
    def extreme(site: Site, x: Argument, *more: Argument, na_rm: bool = False) -> Value:
        arguments = [x, *more]
        arrays, kind = in_time_of(site, arguments)
        data = reduce(lenient if na_rm else strict, site.aligned(arguments, arrays))
        return Numeric(data, kind, x.names, integer=all(z.whole for z in arguments))


_enter_extreme(np.minimum, np.fmin, "pmin", "np.minimum")
_enter_extreme(np.maximum, np.fmax, "pmax", "np.maximum")


@function("np.clip")
def clip(site: Site, a: Argument, a_min: float = -np.inf, a_max: float = np.inf) -> Value:
    return Numeric(np.clip(site.numbers(a), a_min, a_max), names=a.names)


def _rows(site: Site, x: Argument) -> Array:
    data = site.numbers(x)
    if data.ndim != 2:
        raise site.error(f"a matrix is needed, such as cbind(a, b), not {x.label}")
    return data


@function("rowSums")
def row_sums(site: Site, x: Argument, na_rm: bool = False) -> Value:
    data = _rows(site, x)
    return Numeric(np.nansum(data, axis=1) if na_rm else data.sum(axis=1))


@function("rowMeans")
def row_means(site: Site, x: Argument, na_rm: bool = False) -> Value:
    data = _rows(site, x)
    if na_rm:
        return Numeric(np.nansum(data, axis=1) / (~np.isnan(data)).sum(axis=1))
    return Numeric(data.sum(axis=1) / data.shape[1])
