"""Projection off the dummies of factors with any number of levels, which are never written out."""

from glmkit.linalg.absorption.absorption import Absorption, identified
from glmkit.linalg.absorption.factors import Absorbed, Effects, sum_of_effects
from glmkit.linalg.absorption.projection import Projection
from glmkit.linalg.absorption.pruning import Pruned, prune
from glmkit.linalg.absorption.within import Within

__all__ = [
    "Absorbed",
    "Absorption",
    "Effects",
    "Projection",
    "Pruned",
    "Within",
    "identified",
    "prune",
    "sum_of_effects",
]
