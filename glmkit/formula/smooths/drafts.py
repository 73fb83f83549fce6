"""From a plan to a smoother, in two looks at the rows: one for the knots, and one for the means."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats, Mask
from glmkit.errors import DataError, GlmkitWarning, warn
from glmkit.formula.deparse import deparse
from glmkit.formula.pieces import products
from glmkit.formula.smooths.basis import Basis, margins_at, points_of
from glmkit.formula.smooths.calls import Plan
from glmkit.formula.smooths.distinct import Distinct, in_runs
from glmkit.formula.smooths.margin import Margin, complement
from glmkit.formula.smooths.placement import placed, surveyed
from glmkit.formula.smooths.terms import Smoother
from glmkit.formula.values import Factor, Numeric, Value


class Seen(NamedTuple):
    """What the first look finds of a term."""

    margins: list[Distinct]  # for a random effect, the product of its numbers if it has any
    by: str  # "number", "factor", "ordered" or ""

    @staticmethod
    def of(plan: Plan, knots: Mapping[str, Floats], values: Sequence[Value]) -> "Seen":
        """From some rows of the term's variables."""
        by, own = "", list(values)
        if plan.call.by:
            last = own.pop()
            by = "number" if isinstance(last, Numeric) else "ordered" if last.ordered else "factor"
        for value in values[bool(plan.margins) :]:
            if isinstance(value, Numeric) and value.data.size > len(value.data):
                raise DataError(f"In {plan.call.label}: each variable must be a single column.")
        numbers = [points_of(value) for value in own if not isinstance(value, Factor)]
        if not plan.margins:
            return Seen([Distinct.of(np.prod(numbers, axis=0))] if numbers else [], by)
        ends = np.cumsum([len(margin.variables) for margin in plan.margins])
        pairs = zip(plan.margins, np.split(numbers[0], ends[:-1]), strict=True)
        return Seen([surveyed(margin, points, knots) for margin, points in pairs], by)

    def merge(self, other: "Seen") -> "Seen":
        return Seen(list(map(Distinct.merge, self.margins, other.margins)), self.by)


class Sums(NamedTuple):
    """What the second look finds of the products of a term's margins."""

    totals: Floats
    rows: int
    norm: float = 0.0  # the greatest sum of sizes in a row, by which mgcv scales the penalties

    def merge(self, other: "Sums") -> "Sums":
        return Sums(self.totals + other.totals, self.rows + other.rows, max(self.norm, other.norm))


class Draft(NamedTuple):
    """A term between the two looks."""

    plan: Plan
    seen: Seen
    margins: list[Margin]  # as mgcv has them when it scales the penalties

    @staticmethod
    def of(plan: Plan, seen: Seen, knots: Mapping[str, Floats]) -> "Draft":
        margins, function = [], plan.call.function
        for wanted, distinct in zip(plan.margins, seen.margins, strict=False):
            margin = placed(plan.call.label, wanted, distinct, knots)
            if function == "ti":
                margin = margin.centred(distinct.mean(margin.functions(distinct.points)))
            # A product's penalty takes the other margins' coefficients for values of the function.
            if function != "s" and wanted.basis in ("tp", "ts", "ps") and len(distinct.points) == 1:
                margin = margin.by_values(*distinct.ranges[0])
            margins.append(margin)
        return Draft(plan, seen, margins)

    @property
    def needs_rows(self) -> bool:
        """Whether the distinct values leave its sums unknown."""
        return len(self.margins) > 1 or any(not each.is_whole for each in self.seen.margins)

    def sums(self, values: Sequence[Value]) -> Sums | None:
        """From some rows of the term's variables."""
        if not (self.margins and self.needs_rows):
            return None
        return reduce(Sums.merge, map(self._sums, in_runs(points_of(values[0]))))

    def _sums(self, points: Floats) -> Sums:
        functions, rows = [margin.functions for margin in self.margins], points.shape[1]
        if len(functions) == 1:
            return Sums(functions[0].totals(points), rows)
        *others, last = each = list(margins_at(functions, points))
        totals = reduce(products, others[::-1]) @ last.T
        return Sums(totals.ravel(), rows, _norm(each))

    def smoother(self, sums: Sums | None) -> Smoother:
        basis, shapes, mixture = (
            self._spline(sums) if self.margins else (None, self._random(), None)
        )
        plan, is_ordered = self.plan, self.seen.by == "ordered"
        shapes = shapes[list(plan.penalised)]
        return Smoother(plan.call, basis, shapes, plan.sp, is_ordered, mixture)

    def _spline(self, sums: Sums | None) -> tuple[Basis, Floats, Floats]:
        margins, seen = self.margins, self.seen.margins
        if len(margins) == 1:
            columns = margins[0].functions(seen[0].points)
            means, norm = seen[0].mean(columns), _norm([columns])
        if sums:
            means, norm = sums.totals / sums.rows, sums.norm or norm
        scales = [[norm**2 / np.linalg.norm(margin.penalty, 1)] for margin in margins]
        # A number that multiplies the smooth keeps its constant apart from the intercept.
        centring = self.plan.call.function if self.seen.by != "number" else ""
        if centring == "s":
            margins = [margins[0].centred(means)]
        values, vectors = zip(*(margin.spectrum() for margin in margins), strict=True)
        functions = tuple(m.functions.mixed(v) for m, v in zip(margins, vectors, strict=True))
        basis = Basis(functions, np.vstack([distinct.ranges for distinct in seen]))
        # A product of eigenvectors is an eigenvector of every margin's penalty.
        shapes = np.reshape(np.meshgrid(*values, indexing="ij"), (len(values), -1)) * scales
        mixture = reduce(np.kron, vectors)
        if centring != "te":
            return basis, shapes, mixture
        centred = _centred(means @ mixture, ~shapes[list(self.plan.penalised)].any(axis=0))
        basis = replace(basis, shifts=centred - np.eye(*centred.shape))
        return basis, shapes[:, :-1], complement(means[:, None]).T @ mixture @ centred.T

    def _random(self) -> Floats:
        call, numbers = self.plan.call, self.seen.margins
        if len(call.variables) == 1 and any((each.points % 1 == 0).all() for each in numbers):
            name = deparse(call.variables[0])
            warn(
                f"{name} holds numbers, so {call.label} is one slope. If they name groups, write "
                f's(factor({name}), bs = "re").',
                GlmkitWarning,
            )
        return np.full((1, 1), float(prod(np.abs(each.ranges).max() for each in numbers) or 1) ** 2)


def _norm(margins: Sequence[Floats]) -> float:
    return np.prod([np.ones(len(each)) @ np.abs(each) for each in margins], axis=0).max()


def _centred(means: Floats, is_free: Mask) -> Floats:
    """Combinations of the products whose means are zero, as (columns, products).

    Only the unpenalised products are mixed in, so the penalties stay diagonal. The columns made of
    those alone are orthonormal, and orthogonal to the others, so a penalty on them is diagonal too.
    """
    level, centred = means * is_free, np.eye(len(means))[:-1]
    centred -= np.outer(means[:-1], level / (level @ level))
    centred[np.ix_(is_free[:-1], is_free)] = complement(means[is_free][::-1, None]).T[::-1, ::-1]
    return centred
