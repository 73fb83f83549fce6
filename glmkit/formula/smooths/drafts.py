"""From a plan to a smoother, in two looks at the rows: one for the knots, and one for the means."""

from collections.abc import Mapping, Sequence
from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.errors import DataError, GlmkitWarning, warn
from glmkit.formula.deparse import deparse
from glmkit.formula.pieces import products
from glmkit.formula.smooths.basis import Basis, margins_at
from glmkit.formula.smooths.calls import Plan
from glmkit.formula.smooths.distinct import Distinct
from glmkit.formula.smooths.margin import Functions, Margin
from glmkit.formula.smooths.placement import placed
from glmkit.formula.smooths.terms import Smoother
from glmkit.formula.values import Factor, Numeric, Value

_RUN = 4096  # rows at a time, whose columns stay in the cache


class Seen(NamedTuple):
    """What the first look finds of a term."""

    margins: list[Distinct]  # for a random effect, the product of its numbers if it has any
    by: str  # "number", "factor", "ordered" or ""

    @staticmethod
    def of(plan: Plan, values: Sequence[Value]) -> "Seen":
        """From some rows of the term's variables."""
        by, own = "", list(values)
        if plan.call.by:
            last = own.pop()
            by = "number" if isinstance(last, Numeric) else "ordered" if last.ordered else "factor"
        for value in values[bool(plan.margins) :]:
            if isinstance(value, Numeric) and value.data.size > len(value.data):
                raise DataError(f"In {plan.call.label}: each variable must be a single column.")
        numbers = [np.atleast_2d(value.data.T) for value in own if not isinstance(value, Factor)]
        if not plan.margins:
            return Seen([Distinct.of(np.prod(numbers, axis=0))] if numbers else [], by)
        ends = np.cumsum([len(margin.variables) for margin in plan.margins])
        return Seen(list(map(Distinct.of, np.split(numbers[0], ends[:-1]))), by)

    def merge(self, other: "Seen") -> "Seen":
        return Seen(list(map(Distinct.merge, self.margins, other.margins)), self.by)


class Sums(NamedTuple):
    """What the second look finds of the products of a term's margins."""

    totals: Floats
    rows: int
    norm: float  # the greatest sum of sizes in a row

    @staticmethod
    def of(margins: Sequence[Functions], points: Floats) -> "Sums":
        def of_run(start: int) -> Sums:
            *others, last = each = list(margins_at(margins, points[:, start : start + _RUN]))
            first = reduce(products, others[::-1]) if others else np.ones((1, last.shape[1]))
            sizes = np.prod([np.ones(len(columns)) @ np.abs(columns) for columns in each], axis=0)
            return Sums((first @ last.T).ravel(), last.shape[1], sizes.max())

        return reduce(Sums.merge, map(of_run, range(0, points.shape[1], _RUN)))

    def merge(self, other: "Sums") -> "Sums":
        return Sums(self.totals + other.totals, self.rows + other.rows, max(self.norm, other.norm))


def drafted(plan: Plan, seen: Seen, knots: Mapping[str, Floats]) -> list[Margin]:
    """The margins as mgcv has them just before it scales the penalties."""
    margins = []
    for wanted, distinct in zip(plan.margins, seen.margins, strict=False):
        margin = placed(plan.call.label, wanted, distinct, knots)
        if plan.call.function == "ti":
            margin = margin.centred(distinct.mean(margin.functions(distinct.points)))
        # A product's penalty treats the other margins' coefficients as values of the function.
        if plan.call.function != "s" and wanted.basis[0] != "c" and len(wanted.variables) == 1:
            margin = margin.by_values(*distinct.ranges[0])
        margins.append(margin)
    return margins


def spline_smoother(plan: Plan, seen: Seen, margins: Sequence[Margin], sums: Sums) -> Smoother:
    # A number that multiplies the smooth keeps its constant apart from the intercept.
    centring = plan.call.function if seen.by != "number" else ""
    means, norms = sums.totals / sums.rows, [np.linalg.norm(m.penalty, 1) for m in margins]
    if centring == "s":
        margins = [margins[0].centred(means)]
    values, vectors = zip(*(margin.spectrum() for margin in margins), strict=True)
    functions = tuple(m.functions.mixed(v) for m, v in zip(margins, vectors, strict=True))
    # A product of eigenvectors is an eigenvector of every margin's penalty.
    shapes = np.reshape(np.meshgrid(*values, indexing="ij"), (len(values), -1))
    shapes = (shapes * sums.norm**2 / np.c_[norms])[list(plan.penalised)]
    basis = Basis(functions, np.vstack([distinct.ranges for distinct in seen.margins]))
    if centring == "te":
        basis = _centred(basis, means @ reduce(np.kron, vectors), ~shapes.any(axis=0))
        shapes = shapes[:, :-1]
    return Smoother(plan.call, basis, shapes, plan.sp, seen.by == "ordered")


def _centred(basis: Basis, means: Floats, is_free: Floats) -> Basis:
    """Shifting the columns keeps the penalties diagonal, as mgcv's rotation of them would not.

    It stretches the unpenalised ones, though. Their scale undoes that, so REML scores agree.
    """
    stretch = np.linalg.norm(means[is_free]) / abs(means[-1])
    scales = np.where(is_free[:-1], stretch ** (-1 / max(is_free.sum() - 1, 1)), 1)
    return Basis(basis.margins, basis.ranges, means[:-1], scales)


def random_smoother(plan: Plan, seen: Seen) -> Smoother:
    call, size = plan.call, prod(np.abs(each.ranges).max() for each in seen.margins)
    if len(call.variables) == 1 and any((each.points % 1 == 0).all() for each in seen.margins):
        name = deparse(call.variables[0])
        warn(
            f"{name} holds numbers, so {call.label} is one slope. If they name groups, write "
            f's(factor({name}), bs = "re").',
            GlmkitWarning,
        )
    shapes = np.full((sum(plan.penalised), 1), float(size**2 or 1))
    return Smoother(call, None, shapes, plan.sp, seen.by == "ordered")
