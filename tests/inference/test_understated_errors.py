"""A sandwich says which of its errors rest on one row, one cluster or one period."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import glmkit as gk


def panel(firms):
    rng, rows = np.random.default_rng(firms), np.arange(firms * 12)
    data = pd.DataFrame({"firm": rows // 12, "year": rows % 12, "x": rng.normal(size=len(rows))})
    return data.assign(y=rng.normal(size=len(rows)), n=rng.poisson(3, len(rows)), row=rows)


def named(fit, *type, **options):
    with pytest.warns(gk.GlmkitWarning, match="too small") as caught:
        robust = fit.robust(*type, **options)
    assert "are too small" in " ".join(str(robust.summary()).split())
    assert str(caught[0].message) in [finding.message for finding in robust.check()]
    return re.match("The errors of (.*) are too small", str(caught[0].message))[1]


@pytest.mark.parametrize("firms", [8, 200])
@pytest.mark.parametrize("type", ["HC1", "CR2", "CR3"])
@pytest.mark.parametrize(
    ("term", "want"),
    [
        ("factor(firm)", "(Intercept), factor(firm)"),
        ("C(factor(firm), contr.sum)", "(Intercept), C(factor(firm), contr.sum)"),
        ("I(firm > 0)", "(Intercept), I(firm > 0)TRUE"),
        ("I(1 * (firm == 3))", "I(1 * (firm == 3))"),
    ],
)
def test_what_rests_on_one_cluster_is_named(term, want, type, firms):
    assert named(gk.lm(f"y ~ x + {term}", panel(firms)), type, cluster="firm") == want


@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")
def test_just_those_errors_fall_short_of_the_spread_of_the_estimates():
    data, rng = panel(20), np.random.default_rng(0)
    fits = [gk.lm("y ~ x + I(firm == 3)", data.assign(y=rng.normal(size=240))) for _ in range(60)]
    errors = np.mean([fit.robust(cluster="firm").std_errors for fit in fits], axis=0)
    shares = errors / np.std([fit.coefficients for fit in fits], axis=0)
    assert (shares < 0.7).tolist() == [False, False, True]
    assert named(fits[0], cluster="firm") == "I(firm == 3)TRUE"


def test_other_models_streams_and_periods():
    data = panel(6)
    for fit in (
        gk.glm("n ~ x + factor(firm)", pl.from_pandas(data).lazy(), "poisson"),
        gk.rlm("y ~ x + factor(firm)", data),
        gk.polr("pmin(pmax(n, 2), 4) ~ x + factor(firm)", data),
        gk.multinom("row %% 3 ~ x + factor(firm)", data),
    ):
        assert named(fit, cluster="firm").endswith("factor(firm)")
    fit = gk.lm("y ~ x + factor(year)", data)
    assert named(fit, "HAC", order="year") == "(Intercept), factor(year)"


@pytest.mark.parametrize("firms", [8, 200])
def test_effects_that_cross_the_clusters_are_not_named(firms):
    fit = gk.lm("y ~ x + factor(firm)", panel(firms))
    for robust in (fit.robust(cluster="year"), fit.robust("HC1"), fit.robust("HAC", order="year")):
        assert "too small" not in str(robust.summary())


@pytest.mark.parametrize("type", ["HC0", "HC1"])
@pytest.mark.parametrize("side", ["I(row == 0)", "I(row > 0)", "factor((row > 0) * (firm + 1))"])
def test_a_row_of_leverage_one_is_reported(side, type):
    with pytest.warns(gk.GlmkitWarning, match="through 1 row of leverage 1"):
        gk.lm(f"y ~ x + {side}", panel(200)).robust(type)


@pytest.mark.parametrize("model", [gk.feols, gk.feglm])
def test_a_single_treated_unit_beside_absorbed_effects_is_named(model):
    data = panel(40).assign(treated=lambda d: 1.0 * ((d["firm"] == 0) & (d["year"] > 5)))
    fit = model("n ~ x + treated | firm + year", data)
    assert named(fit, cluster="firm") == "treated"
    assert "too small" not in str(fit.robust(cluster="year").summary())
