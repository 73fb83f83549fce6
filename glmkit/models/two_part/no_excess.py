"""The plain count model, which a zero-inflated one becomes when it has no excess zeros."""

from dataclasses import replace
from math import inf

import numpy as np
from scipy import special

from glmkit.arrays import Floats
from glmkit.engine.irls import Optimum
from glmkit.models.two_part.descent import descend
from glmkit.models.two_part.mixtures import CERTAIN, FAR, ZERO, Inflated
from glmkit.models.two_part.objective import TwoPart
from glmkit.models.two_part.starts import constants


def without_zero_part(problem: TwoPart, coef: Floats) -> Floats | None:
    """With no slopes there, and a level at which it gives no zeros, if its columns allow one."""
    rowwise, coef = problem.rowwise, coef.copy()
    level = rowwise.kind.no_zeros * (FAR + max(map(abs, problem.source.totals.offset_range)))
    coef[rowwise.columns.spans[ZERO]] = 0
    coef += constants(problem, problem.structure(), 0, level)
    return coef if problem.cut(coef, CERTAIN) == 0 else None


def plain_fit(problem: TwoPart, near: Floats) -> Optimum | None:
    """The best count part beside such a zero part. A hurdle cannot do without its own."""
    start = without_zero_part(problem, near) if problem.rowwise.kind is Inflated else None
    if start is None:
        return None
    start[-1] = min(start[-1], 3)  # A huge theta is too far out to find its way back.
    counts = np.setdiff1d(problem.free, problem.rowwise.columns.spans[ZERO])
    return descend(replace(problem, free=counts), start)


def gain_over_plain(problem: TwoPart, found: Optimum) -> float:
    """The fall in deviance that is due to the zero part."""
    with np.errstate(all="ignore"):
        plain = plain_fit(problem, found.coef)
    return plain.deviance - found.deviance if plain else inf


def gain_by_chance(problem: TwoPart, level: float) -> float:
    """A rough bound on that fall where there are no excess zeros, as chi-square gives it."""
    columns = np.isin(problem.free, problem.rowwise.columns.spans[ZERO]).sum()
    return float(special.chdtri(columns, level))


def shows_no_excess(problem: TwoPart, found: Optimum) -> bool:
    return gain_over_plain(problem, found) < gain_by_chance(problem, 0.05) * found.unit
