"""Data and reference cases that the tests of classifiers share."""

import numpy as np
import pandas as pd
from oracle import reference

import glmkit as gk

CASES = reference("classifiers")
IRIS, CARS = gk.dataset("iris"), gk.dataset("mtcars")


def named(*models):
    return [name for name, case in CASES.items() if case.get("model") in models]


def fitted(case):
    return getattr(gk, case["model"])(case["formula"], gk.dataset(case["data"]), **case["options"])


def simulated(rows, levels=3, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    x, f = rng.normal(size=(rows, 2)), rng.integers(levels, size=rows)
    scores = x @ rng.normal(size=(2, classes)) + 2 * rng.gumbel(size=(rows, classes))
    columns = {"a": x[:, 0], "b": x[:, 1], "f": pd.Categorical(f), "y": scores.argmax(axis=1)}
    return pd.DataFrame(columns | {"n": rng.integers(0, 4, rows)})
