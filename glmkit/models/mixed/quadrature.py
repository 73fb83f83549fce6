"""What adaptive Gauss-Hermite quadrature adds to the Laplace approximation, for one scalar term.

Each level's integral is Laplace's times the mean of exp(r) under the normal approximation, where r
is the remainder of the log-likelihood after its quadratic about the mode.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import special

from glmkit.arrays import Floats
from glmkit.models.mixed.responses import Responses, RowSlopes
from glmkit.models.mixed.rows import RandomRows
from glmkit.models.mixed.system import System


class Correction(NamedTuple):
    """To minus twice the log-likelihood."""

    value: float = 0.0
    pull: Floats | float = 0.0  # its derivative in each row's eta
    gradient: Floats | float = 0.0  # and in the standardised variance


def correction(
    count: int,
    z: RandomRows,
    responses: Responses,
    eta: Floats,
    slopes: RowSlopes,
    rates: Floats,
    system: System,
) -> Correction:
    """With `count` nodes, about the modes that give `eta`. `rates` are as `Responses` has them."""
    if count == 1:
        return Correction()
    (column,), codes, variance = z.columns[0], z.codes[0], system.roots[0].item() ** 2
    shrinkage = 1 / (1 + variance * z.sums(column * slopes.weight))
    spread, (nodes, shares) = np.sqrt(variance * shrinkage), hermegauss(count)
    logs, pulls = np.empty((count, len(spread))), np.empty((count, len(eta)))
    stretches = np.empty_like(logs)
    for at, node in enumerate(nodes):
        move = column * (node * spread)[codes]
        there = responses.slopes(eta + move)
        remainder = (slopes.deviances - there.deviances) / 2
        remainder += move * (slopes.weight * move / 2 - slopes.score)
        # A node whose means overflow, or are not valid, has no share.
        logs[at] = np.nan_to_num(np.bincount(codes, remainder), nan=-np.inf, neginf=-np.inf)
        change = np.nan_to_num(there.score - slopes.score, posinf=0, neginf=0)
        pulls[at] = change + move * (slopes.curvature + rates * move / 2)
        stretches[at] = node * z.sums(change + slopes.weight * move)
    logs += np.log(shares / shares.sum())[:, None]
    totals = special.logsumexp(logs, axis=0)
    posterior = np.exp(logs - totals)
    # The derivative in the square of each level's spread.
    slope = -(posterior * stretches).sum(axis=0) / spread
    pull = -2 * (posterior[:, codes] * pulls).sum(axis=0)
    pull -= (slope * spread**4)[codes] * column**2 * rates
    gradient = slope @ shrinkage**2 * system.structure.standardisers[0].item() ** 2
    return Correction(-2 * totals.sum(), pull, gradient)
