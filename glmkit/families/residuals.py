"""R's four kinds of residual."""

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.problem import RowLikelihood
from glmkit.families.family import Family
from glmkit.sources.source import Block

KINDS = ("deviance", "pearson", "working", "response")


def working_residuals(family: Family, y: Floats, eta: Floats) -> Floats:
    """(y - mu) over the slope of mu."""
    _, score, weight = family.terms(y, eta)
    # Where both have underflowed the row is fitted exactly, and the ratio tends to one.
    return score if weight is None else np.where(weight > 0, score / weight, np.copysign(1, score))


def residuals(rowwise: RowLikelihood, stored: Floats, kind: str, block: Block) -> Floats:
    """One block's residuals."""
    family, eta = rowwise.family, rowwise.eta(stored, block)
    if kind == "working":
        return working_residuals(family, block.y, eta)
    gap = block.y - family.link.inverse(eta)
    if kind == "response":
        return gap
    deviance, score, weight = rowwise.terms(block, eta)
    if kind == "deviance" or weight is None:
        squares = np.maximum(deviance, 0)
    else:
        squares = np.where(score == 0, 0, score / weight * score)
    return np.copysign(np.sqrt(squares), gap)
