"""A frame with what trips up a reader of batches, and ways to hand it over in pieces."""

from itertools import pairwise

import numpy as np
import pandas as pd

import glmkit as gk

MODELS = {
    "lm": lambda d: gk.lm("amount ~ x * shop + region + flag + time", d, weights="w"),
    "poisson": lambda d: gk.glm(
        "count ~ x + z + shop + region + offset(log(w))", d, family="poisson", subset="x < 1.9"
    ),
    "text response": lambda d: gk.glm("answer ~ z + factor(size)", d, family="binomial"),
    "cbind": lambda d: gk.glm("cbind(count, size) ~ x + region", d, family="quasibinomial"),
    "learned state": lambda d: gk.lm(
        "amount ~ poly(x, 3) + scale(I((z - mean(z))^2)) + cut(w, 3) + relevel(region, 'south')", d
    ),
    "aliased": lambda d: gk.glm("count ~ x + I(2 * x) + shop * flag", d, family="poisson"),
    "given knots": lambda d: gk.lm("amount ~ ns(z, knots = c(-1, 0, 1)) + shop", d),
}


def awkward_frame(rows):
    """Sorted by x; the first-sorting shop only in the last rows; a stretch with no z or region."""
    rng = np.random.default_rng(5)
    x, z = np.sort(rng.uniform(-2, 2, rows)), rng.normal(size=rows)
    shop = rng.choice([f"s{i}" for i in range(12)], rows)
    shop[-rows // 40 :] = "a0"
    frame = pd.DataFrame(
        {
            "x": x,
            "z": z,
            "shop": shop,
            "region": rng.choice(["north", "south", "west"], rows),
            "flag": rng.random(rows) < 0.4,
            "size": rng.integers(1, 5, rows),
            "w": rng.uniform(0.5, 2, rows),
            "time": 1.7e9 + rng.uniform(0, 1000, rows),
            "amount": 1 + x + z + rng.normal(size=rows),
            "count": rng.poisson(np.exp(0.5 + 0.3 * x + 0.2 * z)),
            "answer": np.where(rng.logistic(size=rows) < z, "yes", "no"),
        }
    )
    frame.loc[rows // 5 : 2 * rows // 5, ["z", "region"]] = None
    return frame


def pieces(frame):
    """Five files' worth: one with no z at all, and an empty one in front."""
    bounds = [0, 0, *(len(frame) * i // 5 for i in range(1, 6))]
    return [frame.iloc[a:b] for a, b in pairwise(bounds)]


def assert_same_fit(got, want):
    assert got.coefficients.index.tolist() == want.coefficients.index.tolist()
    assert (got.rank, got.nobs, got.df_residual) == (want.rank, want.nobs, want.df_residual)
    assert got.coefficients.isna().equals(want.coefficients.isna())
    assert ((got.coefficients - want.coefficients) / want.std_errors).abs().max() < 0.002
    np.testing.assert_allclose(got.std_errors, want.std_errors, rtol=1e-4)
    np.testing.assert_allclose(
        [got.deviance, got.null_deviance, got.loglik],
        [want.deviance, want.null_deviance, want.loglik],
        rtol=1e-8,
    )
