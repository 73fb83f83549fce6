"""A plane between the two responses of many rows, found from the few rows that are nearest to it.

Steps on all the rows would get there too, but in dozens of passes.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.edges import EdgeRows
from glmkit.engine.irls import Optimum, irls
from glmkit.engine.line_search import bracket
from glmkit.engine.objective import Evaluation
from glmkit.engine.problem import Problem
from glmkit.engine.separation import NARROWEST_GAP
from glmkit.engine.working_set import held_share, lowest
from glmkit.families.registry import get_family
from glmkit.sources.source import Block, MemorySource, Source

_ROUNDS, _STEPS = 12, 40
_FAR = 1e12  # a margin that leaves no deviance under any link, so that the next step is the last


def separating_start(
    problem: Problem, sample: Source, prior: Floats, rough: Optimum
) -> Floats | None:
    """Coefficients that fit every row exactly, if a sample's fit under a prior leads to some."""
    family, totals, share = problem.family, problem.source.totals, held_share(problem)
    is_binary = family.closed and len(family.edges) == 2 and not totals.fractions
    is_free = problem.penalty is None and not problem.fixed.any()
    if not (is_binary and is_free and share and _is_suspect(problem, prior, rough)):
        return None
    direction, source = rough.coef, sample
    held: list[Block] = []
    for _ in range(_ROUNDS):
        wanted = min(share * totals.rows / source.totals.rows, 1.0)
        nearest = partial(_nearest, problem.cases, problem.stored(direction), wanted)
        margins, blocks = zip(*source.reduce(nearest), strict=True)
        if min(margins) <= NARROWEST_GAP * np.abs(direction * problem.magnitudes).max():
            held += blocks
            if (found := _between(problem, Block.concatenate(held))) is None:
                break
            direction = found
        elif source is sample:
            source = problem.source
        else:
            return direction * _FAR / min(margins)
    return None


def _is_suspect(problem: Problem, prior: Floats, rough: Optimum) -> bool:
    """Whether the prior holds the fit back, or the sample has too few events to tell."""
    columns, layout = len(problem.free), problem.layout
    # The prior grows with a column's largest value, so it holds a heavy-tailed one near zero.
    is_shrunk = ((prior * rough.root.variances)[layout.picks < layout.dense] > 0.05).any()
    return bool(is_shrunk or prior @ rough.coef**2 > 2 * columns or rough.deviance < 10 * columns)


def _nearest(
    cases: EdgeRows, stored: Floats, share: float, block: Block
) -> list[tuple[float, Block]]:
    """The least margin, and the rows that are nearest to the plane or farthest on its wrong side.

    They come without weights and offsets, which do not move a plane.
    """
    margins = cases.margins(stored, block)
    if cases.rowwise.excluded:
        margins[cases.rowwise.excluded(block)] = np.inf
    # Alone, the rows on the wrong side would always be separated, by the plane reversed.
    chosen = lowest(np.array([margins, np.abs(margins)]), share) & (margins < np.inf)
    rows = block.take(np.flatnonzero(chosen))
    return [(margins.min(initial=np.inf), Block(rows.x, rows.y))]


def _between(problem: Problem, rows: Block) -> Floats | None:
    """A logit's steps drift to the plane with the widest margin, which suits unseen rows best."""
    logit = replace(problem, source=MemorySource.of(rows))
    logit = logit.varied(family=get_family("binomial"), excluded=None)
    end = irls(logit, logit.evaluate(logit.origin), _STEPS, _has_stalled, bracket)
    # A single row on the wrong side would add 2 log(2).
    return end.coef if end.deviance < 1 else None


def _has_stalled(point: Evaluation, step: Floats, decrement: float) -> bool:
    return decrement < 1e-3 * max(point.deviance, 1)
