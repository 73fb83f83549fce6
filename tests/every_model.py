"""One small fit of each model, for the tests that all of them must pass."""

from functools import cache

import numpy as np
import pandas as pd

import glmkit as gk
from glmkit.toolbox.saving import model_named

MODELS = [name for name in gk.__all__ if model_named(name)]
MIXED = ("lmer", "glmer", "glmer_nb")
TERMS = "x + z + g"
_KERNEL = {"kernel": gk.kernels.Gaussian(2), "scale": False}
# Each response, and options that leave nothing to be chosen from the data.
_CALLS = {
    "lm": ("size", {}),
    "glm": ("count", {"family": "poisson"}),
    "glm_nb": ("count", {}),
    "zeroinfl": ("events", {"dist": "negbin"}),
    "hurdle": ("events", {"dist": "negbin"}),
    "rlm": ("size", {}),
    "feols": ("size", {}),
    "feglm": ("count", {"family": "poisson", "exact_df": True}),
    "lmer": ("size", {"reml": False}),
    "glmer": ("count", {"family": "poisson"}),
    "glmer_nb": ("count", {}),
    "gam": ("count", {"family": "poisson"}),
    "ridge": ("count", {"family": "poisson", "penalty": 3}),
    "lasso": ("count", {"family": "poisson", "lambda_": 0.05}),
    "bayes_lm": ("size", {"alpha": 2, "beta": 0.5}),
    "bayes_glm": ("count", {"family": "poisson", "alpha": 3}),
    "multinom": ("kind", {}),
    "polr": ("grade", {}),
    "lda": ("kind", {}),
    "qda": ("kind", {}),
    "naive_bayes": ("kind", {}),
    "ls_classifier": ("kind", {}),
    "perceptron": ("side", {}),
    "kernel_lm": ("size", {**_KERNEL, "penalty": 1}),
    "kernel_glm": ("count", {**_KERNEL, "family": "poisson", "penalty": 1}),
    "svm": ("side", _KERNEL),
    "kernel_lda": ("kind", {**_KERNEL, "penalty": 1}),
    "kernel_pca": ("", _KERNEL),
}


def _rows(count=150):
    rng = np.random.default_rng(12)
    (x, z, spare), g = rng.normal(size=(3, count)), rng.integers(3, size=count)
    x += np.sign(x) * 0.2
    eta = 0.6 * x + 0.4 * g
    columns = {
        "x": x,
        "z": z + 0.3 * x,
        "spare": spare,
        "g": np.array(["a", "b", "c"])[g],
        "n": rng.integers(1, 4, count),
        "size": eta + rng.normal(size=count),
        "count": rng.poisson(np.exp(1 + eta) * rng.gamma(3, 1 / 3, count)),
        "kind": np.array(["p", "q", "r"])[
            (np.outer(eta, [-1, 0, 1]) + rng.gumbel(size=(count, 3))).argmax(axis=1)
        ],
        "side": np.where(x > 0, "right", "left"),
    }
    columns["grade"] = np.digitize(columns["size"], [-0.5, 0.5, 1.5])
    events = rng.poisson(np.exp(1.5 + eta) * rng.gamma(4, 1 / 4, count))
    columns["events"] = events * (rng.logistic(size=count) < 0.5 + x / 2)
    # Rows of one unit have like errors.
    likeness = columns["size"] + np.log1p(columns["count"]) - 2 * eta + 1.5 * rng.normal(size=count)
    return pd.DataFrame(columns).assign(unit=likeness.argsort().argsort() * 10 // count)


DATA = _rows()


def response(model):
    return _CALLS[model][0]


def fit_of(model, terms=TERMS, data=DATA, **options):
    terms += " + (1 | unit)" * (model in MIXED)
    return getattr(gk, model)(f"{response(model)} ~ {terms}", data, **_CALLS[model][1] | options)


@cache
def weighted(model):
    """kernel_pca takes no weights."""
    return fit_of(model, **weights_for(model))


def weights_for(model):
    return {"weights": "n"} if response(model) else {}
