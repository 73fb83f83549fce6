"""The columns and levels whose rows all lie in one group, such as a cluster.

Each group gets a mark, and such a column is one under which the marks have no variance. That takes
only sums, so the rows may come in batches.
"""

from functools import partial

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Mask
from glmkit.formula.design import Design
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import Matrix
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block, Source

_GOLDEN = (5**0.5 - 1) / 2  # its multiples, less their whole parts, keep far from each other
_ROUNDING = 1e-11


def lone_columns(data: ModelData, source: Source) -> Mask:
    """For each of the blocks' `groups`, the model's columns that make up such a column or level."""
    levels = _level_indicators(data.design)
    total, first, second = source.reduce(partial(_group_moments, data.layout, levels)).swapaxes(
        0, 1
    )
    is_lone = total * second - first**2 < _ROUNDING * total**2
    return is_lone @ sparse.vstack([abs(data.layout.to_sparse()), abs(levels) > _ROUNDING]) > 0


def _level_indicators(design: Design) -> Floats:
    """The combinations of the model's columns that mark the levels with no stored column."""
    rows = [np.empty((0, len(design.names)))]
    for term in design.columns:
        before = [at for at in design.intercepts if at < term.span.start]
        if len(term.pieces) == 1 and term.pieces[0].contrasted and before:
            if term.cells:  # only the reference level, if the contrasts leave it one
                own = np.append(1, -np.ones(len(term.span)))[None]
            else:
                coding = term.pieces[0].sparse_map().toarray()
                own = np.linalg.pinv(np.column_stack([np.ones(len(coding)), coding])).T
            rows.append(np.zeros((len(own), len(design.names))))
            rows[-1][:, [before[-1], *term.span]] = own
    return np.vstack(rows)


def _group_moments(layout: Layout, levels: Floats, block: Block) -> Floats:
    """Of a mark for each group, under the sizes of each stored column and then each level."""
    x = layout.view(block.x)
    sizes = x.absolute(), Matrix(x.times(layout.expand(levels)) ** 2, ())

    def sums(values: Floats) -> Floats:
        return np.concatenate([each.transposed_times(values) for each in sizes])

    marks = np.multiply(block.groups, _GOLDEN)
    marks -= np.floor(marks)
    totals = sums(np.ones(x.rows))
    return np.array([[totals, sums(way), sums(way**2)] for way in marks])
