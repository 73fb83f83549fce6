"""R's lm and glm for Python: an R formula in, R's numbers and summary out."""

from glmkit import families
from glmkit.datasets import dataset
from glmkit.errors import (
    BoundaryWarning,
    ConvergenceWarning,
    GlmkitError,
    GlmkitWarning,
    NonIntegerWarning,
    SeparationWarning,
)
from glmkit.models.generalised import glm
from glmkit.models.linear import lm

__version__ = "0.1.0"

__all__ = [
    "BoundaryWarning",
    "ConvergenceWarning",
    "GlmkitError",
    "GlmkitWarning",
    "NonIntegerWarning",
    "SeparationWarning",
    "dataset",
    "families",
    "glm",
    "lm",
]
