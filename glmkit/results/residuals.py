"""R's four kinds of residual."""

from typing import Literal, get_args

import numpy as np

from glmkit.arrays import Floats
from glmkit.families.family import Family
from glmkit.sources.source import Block

ResidualKind = Literal["deviance", "pearson", "working", "response"]
KINDS = get_args(ResidualKind)


def residuals(family: Family, block: Block, eta: Floats, kind: str) -> Floats:
    """One block's residuals, at a linear predictor."""
    if kind == "working":
        return family.working_residuals(block.y, eta)
    gap = block.y - family.link.inverse(eta)
    if kind == "response":
        return gap
    deviance, score, weight = family.terms(block.y, eta)
    if kind == "deviance" or weight is None:
        squares = np.maximum(deviance, 0)
    else:
        squares = np.where(score == 0, 0, score / weight * score)
    return np.copysign(np.sqrt(block.weighted(squares)), gap)
