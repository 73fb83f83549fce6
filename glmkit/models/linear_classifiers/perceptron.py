"""The perceptron rule, applied to all of a pass's mistakes at once, on whitened columns.

So the result depends neither on the order of the rows nor on the columns' units.
"""

from functools import partial
from math import inf

import numpy as np

from glmkit.arrays import Floats
from glmkit.classify.classes import positions
from glmkit.classify.linear import LinearRule, Span
from glmkit.engine.problem import LM_TOLERANCE
from glmkit.immutable import immutable
from glmkit.linalg.group_sums import transposed_times
from glmkit.linalg.layout import Layout
from glmkit.progress import progress
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block

_TIE = 1e-9  # scores start near 1, and rounding must not decide between equal ones


@immutable
class Perceptron:
    """The weights that made the fewest mistakes."""

    rule: LinearRule
    passes: int
    mistakes: float  # under the prior weights


def _corrections(layout: Layout, stored: Floats, block: Block) -> tuple[float, Floats]:
    """Each wrong row is added to its own class, and taken from the best of the others."""
    x, classes = layout.view(block.x), positions(block)
    scores, own_places = x.times(stored), classes * x.rows + np.arange(x.rows)
    own = scores.take(own_places)
    scores.put(own_places, -inf)
    best = scores.max(axis=0)
    wrong = np.flatnonzero(own <= best + _TIE)
    rivals = scores.take(wrong, axis=1) >= best[wrong] - _TIE
    changes = (classes[wrong] == np.arange(len(stored))[:, None]) - rivals / rivals.sum(axis=0)
    weights = np.ones(len(wrong)) if block.weights is None else block.weights[wrong]
    return float(weights.sum()), transposed_times(x.take(wrong), changes * weights)


def perceptron_rule(data: ModelData, count: int, limit: int | None) -> Perceptron:
    """Correct from zero weights until no row is wrong, for at most `limit` passes.

    Without a limit it gives up once the mistakes have long stopped falling.
    """
    layout, span = data.layout, Span.of(data, LM_TOLERANCE)
    patience = limit or int(np.clip(2_000_000 // data.rows, 50, 2000))
    coef = best = np.zeros((count, layout.size))
    fewest, improved = inf, 0
    for passes in progress(range(1, (limit or 20 * patience) + 1), "perceptron"):
        mistakes, sums = data.source.reduce(partial(_corrections, layout, layout.expand(coef)))
        if mistakes < fewest:
            best, fewest, improved = coef, mistakes, passes
        if not mistakes or passes - improved >= patience:
            break
        coef = coef + span.solve(layout.contract(sums))
    return Perceptron(span.rule(best), passes, fewest)
