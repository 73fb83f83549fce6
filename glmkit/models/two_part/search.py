"""From no start to the maximum, or to the boundary where that lies."""

from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.driver import recession_of, without_aliased
from glmkit.engine.irls import Optimum
from glmkit.engine.starts import head_start
from glmkit.linalg.aliasing import NullSpace
from glmkit.models.two_part.descent import descend, settled
from glmkit.models.two_part.mixtures import CERTAIN, FAR, ZERO
from glmkit.models.two_part.objective import TwoPart
from glmkit.models.two_part.peaks import highest_peak
from glmkit.models.two_part.starts import constants, first_start
from glmkit.sources.threads import blas_for


class Maximum(NamedTuple):
    """Aliased columns are no longer free in `problem`, nor is a theta that is on its boundary."""

    problem: TwoPart
    optimum: Optimum
    aliasing: NullSpace | None
    recession: NullSpace | None
    cut: int | None  # if the zero part is certain of every row, how many zeros it accounts for


def maximum(problem: TwoPart) -> Maximum:
    with np.errstate(all="ignore"), blas_for(problem.source.totals.rows, problem.layout.others):
        structure = problem.structure()
        start = first_start(problem, structure)
        problem, aliasing = without_aliased(problem, structure)
        start = aliasing.cleared(start) if aliasing else start
        if problem.large and (sample := problem.source.sample):
            start = head_start(problem, sample, start)
        peak = descend(problem, start)
        peak = peak if problem.rowwise.kind.is_concave else highest_peak(problem, peak)
        problem, found = settled(problem, peak)
        recession = recession_of(problem, found)
        cut = problem.cut(found.coef, CERTAIN) if recession else None
        coef = _without_zero_part(problem, found.coef) if cut == 0 else found.coef
        found = found._replace(coef=coef, many_peaks=peak.many_peaks and cut is None)
        return Maximum(problem, found, aliasing, recession, cut)


def _without_zero_part(problem: TwoPart, found: Floats) -> Floats:
    """Without the slopes that were met on the way to the limit, since new rows would feel them."""
    rowwise, coef = problem.rowwise, found.copy()
    level = rowwise.kind.no_zeros * (FAR + max(map(abs, problem.source.totals.offset_range)))
    coef[rowwise.columns.spans[ZERO]] = 0
    coef += constants(problem, problem.structure(), 0, level)
    return coef if problem.cut(coef, CERTAIN) == 0 else found
