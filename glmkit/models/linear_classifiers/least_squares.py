"""Least squares on the indicators of the classes."""

from functools import partial

import numpy as np

from glmkit.arrays import Floats
from glmkit.classify.linear import LinearRule, Span
from glmkit.engine.problem import LM_TOLERANCE
from glmkit.linalg.group_sums import transposed_times
from glmkit.linalg.layout import Layout
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block

_HARMLESS_INFLATION = 1e4


def _residual_sums(layout: Layout, stored: Floats, block: Block) -> Floats:
    x = layout.view(block.x)
    indicators = block.y == np.arange(len(stored))[:, None]
    return transposed_times(x, block.weighted(indicators - x.times(stored)))


def least_squares(data: ModelData, count: int) -> LinearRule:
    """One factorisation for all `count` classes, refined if the solve has lost digits."""
    layout, span = data.layout, Span.of(data, LM_TOLERANCE)
    coef = np.zeros((count, layout.size))
    for _ in range(1 if span.root.inflation < _HARMLESS_INFLATION else 3):
        sums = data.source.reduce(partial(_residual_sums, layout, layout.expand(coef)))
        coef = coef + span.solve(layout.contract(sums))
    return span.rule(coef)
