"""The models of reference/diagnostics.R and reference/assumptions.R."""

import numpy as np
import pandas as pd
from oracle import reference

import glmkit as gk


def panel():
    i = np.arange(1, 451)
    x = np.sin(i)
    return pd.DataFrame(
        {
            "x": np.where(i == 5, np.nan, x),
            "year": 2000 + i * 7 % 11,
            "firm": [f"f{k:02d}" for k in i % 45],
            "site": i * i % 53,
            "kind": np.array(list("abc"))[i // 7 % 3],
            "open": np.cos(3 * i) > 0,
            "size": 1 + i % 4,
            "y": np.floor(np.exp(1 + 0.4 * x + i % 45 / 45 + 0.6 * np.cos(i * i))),
            "won": (np.sin(i * i) + 0.5 * x > 0) * 1.0,
        }
    )


def names(kind, topic="diagnostics"):
    return [name for name in reference(topic) if name.startswith(kind)]


def fitted(name, topic="diagnostics"):
    """A case of the reference file, and its fit."""
    case = reference(topic)[name]
    data = panel() if case["data"] == "panel" else gk.dataset(case["data"])
    options = {key: case[key] for key in ("weights", "offset", "subset", "link") if key in case}
    if "family" not in case:
        return case, gk.lm(case["formula"], data, **options)
    if case["family"] == "nb":
        return case, gk.glm_nb(case["formula"], data, **options)
    return case, gk.glm(case["formula"], data, case["family"], **options)


def simulated(rows, seed=0):
    """Sound responses of several families, on the same predictors."""
    rng = np.random.default_rng(seed)
    x, z, level = rng.normal(size=rows), rng.uniform(1, 2, rows), np.arange(rows) % 3
    eta = 0.5 * x + 0.3 * level
    trials = rng.integers(2, 20, rows)
    columns = {
        "x": x,
        "z": z,
        "g": np.array(list("abc"))[level],
        "trials": trials,
        "normal": eta + rng.normal(size=rows),
        "count": rng.poisson(np.exp(eta)),
        "rare": rng.poisson(np.exp(eta - 2)),
        "binary": rng.binomial(1, 1 / (1 + np.exp(-eta))),
        "wins": rng.binomial(trials, 1 / (1 + np.exp(-eta))),
        "positive": rng.gamma(3, np.exp(eta) / 3),
        "clumped": rng.negative_binomial(1, 1 / (1 + np.exp(eta + 1))),
    }
    return pd.DataFrame(columns)
