"""The fits of reference/covariances.R, and a panel for the same tests."""

import io

import numpy as np
import pandas as pd
from oracle import reference

import glmkit as gk

CASES = reference("covariances")


def names(kind):
    return [name for name, case in CASES.items() if case["kind"] == kind]


def fitted(name):
    case = CASES[name]
    arguments, weights = (case["formula"], gk.dataset(case["data"])), case.get("weights")
    if "family" in case:
        return case, gk.glm(*arguments, case["family"], weights=weights)
    return case, gk.lm(*arguments, weights=weights)


def reloaded(fit):
    fit.save(file := io.BytesIO())
    file.seek(0)
    return gk.load(file)


def unwrapped(shown):
    return " ".join(str(shown).split())


def firms(rows=150, count=14, seed=0):
    """Firms of unequal sizes, each with a shock of its own. `t` is far from zero."""
    rng = np.random.default_rng(seed)
    firm = np.append(np.arange(count), (count * rng.random(rows - count) ** 2).astype(int))
    x, z = rng.normal(size=(2, rows)) + rng.normal(size=(2, count))[:, firm]
    eta = 0.3 * x + 0.5 * rng.normal(size=count)[firm]
    return pd.DataFrame(
        {
            "firm": firm,
            "x": x,
            "z": z,
            "t": 2000.0 + rng.integers(12, size=rows),
            "g": rng.choice(list("abc"), rows),
            "n": rng.integers(1, 5, rows),
            "y": eta + rng.normal(size=rows),
            "count": rng.poisson(np.exp(eta + 1)),
            "hit": 1 * (eta + rng.logistic(size=rows) > 0),
        }
    )
