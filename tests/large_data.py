"""A frame with what trips up a reader of batches, and ways to hand it over in pieces."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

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
    "glm_nb": lambda d: gk.glm_nb("visits ~ x + region", d, weights="size", offset="log(w)"),
    "calendar": lambda d: gk.lm("amount ~ day + I(x > 1) + ordered(size)", d, offset="w"),
    "ill conditioned": lambda d: gk.lm("amount ~ poly(x + 9, 5, raw = TRUE)", d),
    "given knots": lambda d: gk.lm("amount ~ ns(z, knots = c(-1, 0, 1)) + shop", d),
}


def _claims(data):
    return gk.glm("count ~ x + z + region", data, family="poisson", weights="size", offset="log(w)")


def _clustered(*ways):
    return lambda d: _claims(d).robust(cluster=list(ways)).vcov


def _ridge(formula, **options):
    return lambda d: gk.ridge(formula, d, weights="size", offset="log(w)", **options).coefficients


ANALYSES = {
    "anova": lambda d: gk.anova(_claims(d)).to_frame(),
    "anova of an lm": lambda d: gk.anova(MODELS["lm"](d)).to_frame(),
    "drop1": lambda d: _claims(d).drop1("Rao").to_frame(),
    "confint": lambda d: _claims(d).confint(),
    "update": lambda d: _claims(d).update(". ~ . - z + flag").coefficients,
    "HC3": lambda d: _claims(d).robust("HC3").vcov,
    "clusters two ways": _clustered("the firm", "shop"),
    "clusters that learn": _clustered("interaction(shop, flag)", "cut(x, 30)"),
    "clusters of dates": _clustered("day"),
    "ridge": _ridge("amount ~ x + shop"),
    "poisson ridge": _ridge("count ~ x + shop", family="poisson", penalty=30),
}

SEPARATED = {
    "a combination": "I(x + w > 1.5) ~ x + w",
    "a rare level": "I(answer == 'yes' | shop == 'a0') ~ x + shop",
    "an empty cell": "I(answer == 'yes' & !(flag & shop == 's3')) ~ shop * flag",
}


def assert_same_analysis(name, data, frame):
    got, want = (pd.DataFrame(ANALYSES[name](d)) for d in (data, frame))
    pd.testing.assert_frame_equal(got, want, rtol=1e-6, atol=1e-12)


def assert_same_separation(name, data, frame):
    found = []
    for rows in (data, frame):
        with pytest.warns(gk.SeparationWarning) as caught:
            fit = gk.glm(SEPARATED[name], rows, family="binomial")
        found.append(([str(warning.message) for warning in caught], fit.coef_table().iloc[:, 3]))
    assert found[0][0] == found[1][0]
    pd.testing.assert_series_equal(found[0][1], found[1][1], rtol=1e-4)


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
            "visits": rng.negative_binomial(2, 2 / (2 + np.exp(1 + 0.3 * x))),
            "the firm": rng.integers(40, size=rows),
            "day": pd.to_datetime(18_000 + rng.integers(900, size=rows), unit="D"),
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
