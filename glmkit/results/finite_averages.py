"""Under separation, the average over a factor's levels may have no finite estimate."""

from collections.abc import Callable
from functools import partial

import numpy as np

from glmkit.arrays import Floats
from glmkit.linalg.aliasing import moves
from glmkit.linalg.layout import Layout
from glmkit.results.coefficients import Coefficients
from glmkit.sources.source import Block
from glmkit.sources.unseen import AveragedRows


def finite_averages(
    function: Callable[[Block], Floats], found: Coefficients
) -> Callable[[Block], Floats]:
    """The function, with NaN for an average that takes in an infinite coefficient.

    A large number stands for such a coefficient, so a share of it could be anything.
    """
    if not found.recession:
        return function
    directions = found.recession.generic_directions(found.magnitudes)
    if found.loadings:
        directions = np.vstack(list(map(found.loadings.by_predictor, directions)))
    return partial(_if_finite, function, directions, found.layout)


def _if_finite(
    function: Callable[[Block], Floats], directions: Floats, layout: Layout, block: Block
) -> Floats:
    values = function(block)
    if isinstance(x := block.x, AveragedRows):
        values[..., (x.counts > 1) & moves(directions, layout, layout.view(x))] = np.nan
    return values
