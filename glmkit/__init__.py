"""R's lm and glm for Python: an R formula in, R's numbers and summary out."""

from glmkit import families, kernels
from glmkit.datasets import dataset
from glmkit.errors import (
    BoundaryWarning,
    ConvergenceWarning,
    DataError,
    FormulaError,
    GlmkitError,
    GlmkitWarning,
    InputTypeError,
    LimitError,
    LookalikeWarning,
    MissingCodeError,
    NonIntegerWarning,
    OptionError,
    SavedFitError,
    SeparationWarning,
)
from glmkit.models.bayesian import bayes_glm, bayes_lm, model_posterior
from glmkit.models.discriminant import lda, qda
from glmkit.models.generalised import glm
from glmkit.models.kernel_projections import kernel_lda, kernel_pca
from glmkit.models.kernel_regression import kernel_glm, kernel_lm
from glmkit.models.linear import lm
from glmkit.models.linear_classifiers import ls_classifier, perceptron
from glmkit.models.multinomial import multinom
from glmkit.models.naive_bayes import naive_bayes
from glmkit.models.negative_binomial import glm_nb
from glmkit.models.reporting import compare
from glmkit.models.ridge import ridge
from glmkit.models.saving import load
from glmkit.models.selection import anova, step
from glmkit.models.svm import svm

__version__ = "0.1.0"

__all__ = [
    "BoundaryWarning",
    "ConvergenceWarning",
    "DataError",
    "FormulaError",
    "GlmkitError",
    "GlmkitWarning",
    "InputTypeError",
    "LimitError",
    "LookalikeWarning",
    "MissingCodeError",
    "NonIntegerWarning",
    "OptionError",
    "SavedFitError",
    "SeparationWarning",
    "anova",
    "bayes_glm",
    "bayes_lm",
    "compare",
    "dataset",
    "families",
    "glm",
    "glm_nb",
    "kernel_glm",
    "kernel_lda",
    "kernel_lm",
    "kernel_pca",
    "kernels",
    "lda",
    "lm",
    "load",
    "ls_classifier",
    "model_posterior",
    "multinom",
    "naive_bayes",
    "perceptron",
    "qda",
    "ridge",
    "step",
    "svm",
]
