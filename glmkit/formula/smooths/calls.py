"""What a call of s(), te() or ti() asks for, with its arguments checked."""

from collections.abc import Sequence
from math import comb, isnan, nan, prod
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from glmkit.errors import GlmkitWarning, listing, warn
from glmkit.formula.deparse import deparse
from glmkit.formula.functions.arguments import MAX_COLUMNS, Site
from glmkit.formula.functions.splines import MAX_SPLINE_DEGREE
from glmkit.formula.syntax import Call, Name, Node, names_in
from glmkit.formula.values import Factor

_BASES = ("tp", "ts", "cr", "cs", "cc", "ps", "re")
_OPTIONS = ("k", "bs", "by", "fx", "m", "sp")
_NOTHING = (Name("NULL"), Name("None"), Name("NA"))
_MAX_ORDER = 5  # of a thin plate spline, whose higher powers would be lost in rounding


def is_smooth(node: Node) -> TypeGuard[Call]:
    names = ("s", "te", "ti")
    return isinstance(node, Call) and node.function.removeprefix("mgcv::") in names


class SmoothCall(NamedTuple):
    """The parts of a call that need no evaluating."""

    node: Call

    @property
    def function(self) -> str:
        return self.node.function.removeprefix("mgcv::")

    @property
    def variables(self) -> tuple[Node, ...]:
        pairs = zip(self.node.keywords, self.node.args, strict=True)
        return tuple(node for keyword, node in pairs if not keyword)

    @property
    def options(self) -> dict[str, Node]:
        pairs = zip(self.node.keywords, self.node.args, strict=True)
        return {keyword: node for keyword, node in pairs if keyword and node not in _NOTHING}

    @property
    def by(self) -> Node | None:
        return self.options.get("by")

    @property
    def label(self) -> str:
        """As mgcv has it, before any level of `by`."""
        stem = f"{self.function}({','.join(map(deparse, self.variables))})"
        return stem if self.by is None else f"{stem}:{deparse(self.by)}"


class MarginPlan(NamedTuple):
    """The spline that is asked for in some of a call's variables."""

    variables: tuple[Node, ...]
    basis: str
    size: int  # mgcv's k
    order: int  # of the derivatives or differences that are penalised
    degree: int = 3  # of a P-spline


class Plan(NamedTuple):
    """A call with its options evaluated."""

    call: SmoothCall
    margins: tuple[MarginPlan, ...]  # none for a random effect
    penalised: tuple[bool, ...]  # for each margin, or for the random effect
    sp: tuple[float, ...]  # for each penalty; NaN if it is to be estimated


def plan_of(site: Site) -> Plan:
    call = SmoothCall(site.node)
    _check_arguments(site, call)
    variables, is_tensor = call.variables, call.function != "s"
    widths = _numbers(site, "d") or ([1] * len(variables) if is_tensor else [len(variables)])
    if sum(widths) != len(variables) or any(width < 1 or width % 1 for width in widths):
        raise site.error(f"d must be whole numbers that add up to {len(variables)}")
    count, ends = len(widths), np.cumsum(widths, dtype=int)
    bases = _each(site, "bs", _bases(site), count, "cr" if is_tensor else "tp")
    penalised = tuple(not fixed for fixed in _each(site, "fx", _numbers(site, "fx"), count, 0))
    sp = _numbers(site, "sp") or [nan] * sum(penalised)
    if len(sp) != sum(penalised) or np.isinf(sp).any():
        raise site.error(f"sp must have a finite number for each penalty, of {sum(penalised)}")
    sp = [nan if value < 0 else value for value in sp]
    if bases == ["re"] and not is_tensor:
        if call.by in variables:
            raise site.error("by is one of the variables")
        return Plan(call, (), penalised, tuple(sp))
    sizes, m = _each(site, "k", _numbers(site, "k"), count, nan), _numbers(site, "m")
    orders = [[each] for each in _each(site, "m", m, count, nan)] if is_tensor else [m]
    groups = [variables[end - int(width) : end] for width, end in zip(widths, ends, strict=True)]
    margins = [_margin(site, *each) for each in zip(groups, bases, sizes, orders, strict=True)]
    site.limit(prod(margin.size for margin in margins), MAX_COLUMNS, "columns")
    return Plan(call, tuple(margins), penalised, tuple(sp))


def _check_arguments(site: Site, call: SmoothCall) -> None:
    known = _OPTIONS if call.function == "s" else (*_OPTIONS, "d")
    for keyword in filter(None, site.node.keywords):
        if keyword not in known:
            raise site.error(f"{keyword}= is not supported. The arguments are {listing(known, 7)}")
        if site.node.keywords.count(keyword) > 1:
            raise site.error(f"{keyword} is given twice")
    if not call.variables:
        raise site.error("there is no variable to smooth")
    for node in call.variables:
        if not list(names_in(node)):
            raise site.error(f"{deparse(node)} is not a variable. Name each option, as in k = 5")
        if call.variables.count(node) > 1:
            raise site.error(f"{deparse(node)} is there twice")


def _margin(
    site: Site, variables: tuple[Node, ...], basis: str, size: float, m: Sequence[float]
) -> MarginPlan:
    function, width = SmoothCall(site.node).function, len(variables)
    if basis == "re":
        raise site.error('bs = "re" is for s() alone. For a curve in each group, use by=')
    if width > 1 and basis not in ("tp", "ts"):
        if function == "s":
            raise site.error(f'bs = "{basis}" is for one variable. For several, use te()')
        basis = "ts" if basis == "cs" else "tp"
    m = [each for each in m if not isnan(each)]
    if len(m) > 1 + (basis == "ps") or any(each < 0 or each % 1 for each in m):
        raise site.error('m must be one whole number, or two for bs = "ps"')
    order, degree = 2, 3
    if basis == "ps":
        degree, order = (int(m[0]) + 1, int(m[-1])) if m else (degree, order)
        site.limit(max(degree, order), MAX_SPLINE_DEGREE, "degrees")
        least, usual = max(degree + 1, order + 1, 3), 10
    elif basis in ("tp", "ts"):
        order = int(m[0]) if m and m[0] else (width + 1) // 2 + 1
        if not width / 2 < order <= _MAX_ORDER:
            raise site.error(
                f"m must be over half the number of variables, and {_MAX_ORDER} at most"
            )
        polynomials = comb(order + width - 1, width)
        least, usual = max(polynomials + 1, 3), polynomials + (8, 27, 100)[min(width, 3) - 1]
    else:
        least, usual = 3 + (basis == "cc"), 10
    if function == "te" and (basis in ("ts", "cs") or not order):
        raise site.error("a margin of te() cannot penalise the constant. Use s() and ti()")
    if isnan(size) or size == -1:
        size = max(least, usual if function == "s" else 5**width)
    if size % 1 or not size >= (1 if function == "s" else least):
        raise site.error(f"k must be a whole number, {least} or more")
    if size < least:
        warn(f"In {site.label}: k is raised to {least}, the least there can be.", GlmkitWarning)
    return MarginPlan(variables, basis, max(int(size), least), order, degree)


def _each(site: Site, name: str, values: list[Any], count: int, default: Any) -> list[Any]:
    """An option's value for each margin."""
    if len(values) not in (0, 1, count):
        each = f", or one for each of the {count} margins" if count > 1 else ""
        raise site.error(f"{name} must have one value{each}")
    return values if len(values) == count else (values or [default]) * count


def _option(site: Site, name: str) -> Any:
    """Its evaluated argument, or None."""
    scope, node = site.scope, SmoothCall(site.node).options.get(name)
    if node and scope.data.rows == 0 and any(column in scope.data for column in names_in(node)):
        raise site.error(f"{name} cannot be worked out from data that is read in batches")
    return node and site.constant(scope.argument(node), name)


def _numbers(site: Site, name: str) -> list[float]:
    given = _option(site, name)
    return site.numbers(given).ravel().tolist() if given else []


def _bases(site: Site) -> list[str]:
    if not (given := _option(site, "bs")):
        return []
    if not isinstance(value := given.value, Factor) or (value.codes < 0).any():
        raise site.error('bs must be text, such as "cr"')
    bases = [str(value.levels[code]) for code in value.codes.ravel()]
    for basis in bases:
        if basis not in _BASES:
            known = listing((f'"{name}"' for name in _BASES), len(_BASES))
            raise site.error(f'bs = "{basis}" is not supported. The bases are {known}')
    return bases
