"""From no start to the maximum, or to the boundary where that lies."""

from typing import NamedTuple

import numpy as np

from glmkit.engine.driver import recession_of, without_aliased
from glmkit.engine.irls import Optimum
from glmkit.engine.starts import head_start
from glmkit.linalg.aliasing import NullSpace
from glmkit.models.two_part.descent import descend, settled
from glmkit.models.two_part.mixtures import CERTAIN
from glmkit.models.two_part.no_excess import shows_no_excess, without_zero_part
from glmkit.models.two_part.objective import TwoPart
from glmkit.models.two_part.peaks import highest_peak
from glmkit.models.two_part.starts import first_start
from glmkit.sources.threads import blas_for


class Maximum(NamedTuple):
    """Aliased columns are no longer free in `problem`, nor is a theta that is on its boundary."""

    problem: TwoPart
    optimum: Optimum
    aliasing: NullSpace | None
    recession: NullSpace | None
    cut: int | None  # if the zero part is certain of every row, how many zeros it accounts for
    is_needless: bool  # the zero part has no ordinary estimate, and gains no more than by chance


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
        # The slopes that were met on the way to that limit must go, or new rows would feel them.
        if cut == 0 and (coef := without_zero_part(problem, found.coef)) is not None:
            found = found._replace(coef=coef)
        found = found._replace(many_peaks=peak.many_peaks and cut is None)
        is_irregular = cut != 0 and bool(recession or found.many_peaks)
        is_needless = is_irregular and shows_no_excess(problem, found)
        return Maximum(problem, found, aliasing, recession, cut, is_needless)
