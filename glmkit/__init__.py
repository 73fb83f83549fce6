"""R's lm and glm for Python: an R formula in, R's numbers and summary out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from glmkit import families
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
from glmkit.models.generalised.fit import glm
from glmkit.models.linear.fit import lm

if TYPE_CHECKING:
    from glmkit import kernels
    from glmkit.models.bayesian.fit import bayes_glm, bayes_lm, model_posterior
    from glmkit.models.discriminant.fit import lda, qda
    from glmkit.models.kernel_projections.fit import kernel_lda, kernel_pca
    from glmkit.models.kernel_regression.fit import kernel_glm, kernel_lm
    from glmkit.models.linear_classifiers.fit import ls_classifier, perceptron
    from glmkit.models.multinomial.fit import multinom
    from glmkit.models.naive_bayes.fit import naive_bayes
    from glmkit.models.negative_binomial.fit import glm_nb
    from glmkit.models.ridge.fit import ridge
    from glmkit.models.svm.fit import svm
    from glmkit.toolbox.reporting import compare
    from glmkit.toolbox.saving import load
    from glmkit.toolbox.selection import anova, step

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

# Imported on first use, so that a script which fits one lm or glm starts sooner.
_MODULE_OF = {
    "anova": "selection",
    "bayes_glm": "bayesian",
    "bayes_lm": "bayesian",
    "compare": "reporting",
    "glm_nb": "negative_binomial",
    "kernel_glm": "kernel_regression",
    "kernel_lda": "kernel_projections",
    "kernel_lm": "kernel_regression",
    "kernel_pca": "kernel_projections",
    "lda": "discriminant",
    "load": "saving",
    "ls_classifier": "linear_classifiers",
    "model_posterior": "bayesian",
    "multinom": "multinomial",
    "naive_bayes": "naive_bayes",
    "perceptron": "linear_classifiers",
    "qda": "discriminant",
    "ridge": "ridge",
    "step": "selection",
    "svm": "svm",
}

if not TYPE_CHECKING:  # a type checker would take every misspelt name for one of these

    def __getattr__(name: str) -> Any:
        if name == "kernels":
            return import_module("glmkit.kernels")
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'glmkit' has no attribute {name!r}")
        return getattr(import_module(f"glmkit.models.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
