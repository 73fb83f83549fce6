"""The test of a count fit's zeros, and what check() says of them."""

import numpy as np
import pandas as pd
import pytest
from oracle import assert_close
from scipy import stats

import glmkit as gk


def counts(seed, theta=None, excess=0.0, rows=500):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    mu = np.exp(1.3 + 0.5 * x) * (rng.gamma(theta, 1 / theta, rows) if theta else 1)
    return pd.DataFrame({"x": x, "y": rng.poisson(mu) * (rng.random(rows) > excess)})


def test_with_one_mean_it_is_van_den_broeks_score_test():
    frame = counts(0, excess=0.1)
    zeros, rows, mu = (frame["y"] == 0).sum(), len(frame), frame["y"].mean()
    p = np.exp(-mu)
    z = (zeros - rows * p - 0.5) / np.sqrt(rows * p * (1 - p) - rows * mu * p**2)
    found = gk.glm("y ~ 1", frame, "poisson").test("zero-inflation").to_frame()
    assert_close(found.iloc[0, :3], [zeros, rows * p, z], 1e-5)


@pytest.mark.parametrize("theta", [None, 1.5])
def test_the_statistic_is_about_standard_normal(theta):
    frames = [counts(seed, theta) for seed in range(60)]
    fits = (gk.glm_nb("y ~ x", d) if theta else gk.glm("y ~ x", d, "poisson") for d in frames)
    z = [fit.test("zero-inflation").to_frame()["statistic"].item() for fit in fits]
    assert stats.kstest(z, "norm").pvalue > 0.01 and 0.7 < np.std(z) < 1.2


def test_check_names_the_models_for_too_many_zeros():
    frame = counts(1, theta=8, excess=0.3)
    for fit in (gk.glm("y ~ x", frame, "poisson"), gk.glm_nb("y ~ x", frame)):
        (found,) = (finding for finding in fit.check() if finding.kind == "excess zeros")
        assert "zeroinfl()" in found.message and "hurdle()" in found.message


def test_zeros_that_overdispersion_explains_are_no_finding_of_their_own():
    frame = counts(2, theta=1.5)
    (found,) = gk.glm("y ~ x", frame, "poisson").check()
    assert found.kind == "overdispersion" and "zeroinfl()" in found.message
    assert not gk.glm_nb("y ~ x", frame).check()


def test_other_families_are_refused():
    with pytest.raises(gk.UnsupportedError, match="whole counts"):
        gk.lm("y ~ x", counts(3)).test("zero-inflation")
