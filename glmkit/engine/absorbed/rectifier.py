"""Separated rows, by the iterative rectifier of Correia, Guimaraes and Zylkin (2019).

A direction separates if the model's columns can give it, if it takes some rows towards the edges
on which their responses lie, and if it moves no row in any other way. The rectifier projects in
turn on the columns and on those signs.
"""

import numpy as np

from glmkit.arrays import Floats, Indices, Mask, greatest, least
from glmkit.linalg.absorption import Absorption, Within

_HELD = 1e6  # the weight of a row that may not move
_EXACT = 1e-9  # what may be left of a direction, as a share of its largest move
_MOVED = 1e-5
_ITERATIONS = 2000


def separated_rows(absorption: Absorption, x: Floats, signs: Indices) -> Mask | None:
    """Some rows that one direction separates; none if there are none; None if it is undecided.

    Only the rows with a sign may move. Others may be separated once these are gone.
    """
    is_free = signs != 0
    within = Within(absorption.weighted(np.where(is_free, 1.0, _HELD)), x)
    moves = ahead = is_free.astype(float)
    pressure, run = np.zeros(len(signs)), 0
    for _ in range(_ITERATIONS):
        left = within.regress(signs * ahead)[1]
        if not within.projection.converged:
            break
        before, moves = moves, np.maximum(ahead - signs * left, 0)
        pressure += signs * left
        # No step lessens the overlap with a separating direction, so some move would stay above 1.
        # Residuals are orthogonal to every direction, so none separates if all have their signs.
        if greatest(moves) < 0.99 or least(pressure[is_free]) > _MOVED:
            return np.zeros(len(signs), dtype=bool)
        if greatest(np.abs(left)) < _EXACT * greatest(moves):
            return moves > _MOVED * greatest(moves)
        # Nesterov's momentum, which starts anew whenever it points uphill.
        run = 0 if (ahead - moves).dot(moves - before) > 0 else run + 1
        ahead = moves + run / (run + 3) * (moves - before)
    return None
