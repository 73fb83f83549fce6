"""The degrees of freedom of clustered tests, and robust variances that are only rounding."""

import numpy as np
import pandas as pd
import pytest
from compared import MTCARS, simulated
from oracle import assert_close
from scipy import stats

import glmkit as gk
from glmkit.errors import DataError, GlmkitWarning

MODELS = {
    "lm": lambda side, data: gk.lm(f"y ~ {side}", data),
    "logit": lambda side, data: gk.glm(f"hit ~ {side}", data, "binomial"),
    "gamma": lambda side, data: gk.glm(f"exp(y) ~ {side}", data, "Gamma", link="log"),
    "nb": lambda side, data: gk.glm_nb(f"count ~ {side}", data),
}


def test_p_values_are_those_of_coeftest_on_two_df():
    fit = gk.glm("carb ~ wt + hp", MTCARS, "poisson").robust(cluster="gear")
    assert_close(fit.coef_table()["Pr(>|t|)"], [0.58286650119, 0.94035207829, 0.03072721231], 1e-5)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("cluster", ["group", ["row", "group"]])
def test_every_result_has_one_df_less_than_the_fewest_clusters(model, cluster, tmp_path):
    data = simulated(600, levels=7).assign(row=np.arange(600) // 2)
    fit = MODELS[model]("x + z", data).robust(cluster=cluster)
    fit.save(tmp_path / "fit")
    p_value = 2 * stats.t.sf(abs(fit.coefficients["z"] / fit.std_errors["z"]), 6)
    quantile = stats.t.ppf(0.975, 6)
    for each in (fit, gk.load(tmp_path / "fit")):
        assert_close(each.tidy()["p_value"].iloc[-1], p_value)
        assert_close(each.confint().iloc[:, 1], fit.coefficients + quantile * fit.std_errors)
        new = each.predict(data.head(3), interval="confidence", se_fit=True)
        assert_close(new["upr"] - new["fit"], quantile * new["se_fit"])
        for shown in (each.summary(), gk.compare(each), each.drop1()):
            assert "t and F have 6 degrees of freedom" in " ".join(str(shown).split())
    small = MODELS[model]("x", data)
    tables = gk.anova(fit), gk.anova(fit, type=3), gk.anova(small, fit), fit.drop1("Chisq")
    for table in tables:
        assert_close(table.to_frame()["Pr(>F)"].dropna().iloc[-1], p_value)
    assert gk.anova(fit).to_frame().loc["Residuals", "Df"] == 6
    if model == "lm":
        assert "on 2 and 6 DF" in str(fit.summary())


def test_four_clusters_reject_about_one_true_null_in_twenty():
    rng, group = np.random.default_rng(0), np.arange(40) % 4
    draws = ({"g": group, "y": rng.normal(size=4)[group] + rng.normal(size=40)} for _ in range(600))
    p_values = [gk.lm("y ~ 1", d).robust(cluster="g").coef_table().iloc[0, 3] for d in draws]
    assert 0.03 < np.mean(np.less(p_values, 0.05)) < 0.07


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("side", ["group", "0 + group", "group * x"])
def test_scores_that_cancel_in_every_cluster_give_no_tests(model, side, tmp_path):
    data = simulated(900, levels=5)
    with pytest.warns(GlmkitWarning, match="cancel within every cluster"):
        fit = MODELS[model](side, data).robust(cluster="group")
    fit.save(tmp_path / "fit")
    for each in (fit, gk.load(tmp_path / "fit")):
        assert each.std_errors.isna().all()
        assert each.drop1().to_frame()["F"].isna().all()
        assert "only rounding" in " ".join(str(each.drop1()).split())
        with pytest.warns(GlmkitWarning, match="3 of the predictions"):
            assert each.predict(data.head(3), se_fit=True)["se_fit"].isna().all()
    assert gk.anova(fit, type=3).to_frame()["F"].isna().all()


@pytest.mark.parametrize("levels", [4, 200])
@pytest.mark.parametrize("type", ["HC0", "HC1", "HC2", "HC3"])
def test_only_what_rests_on_cells_without_spread_is_lost(type, levels):
    data = pd.DataFrame({"g": pd.Categorical(np.arange(5 * levels) % levels)})
    noise = np.random.default_rng(0).normal(size=len(data))
    data["y"] = np.select([data["g"] == 1, data["g"] == 2], [0.1, 0.7], noise)
    # Each coefficient also rests on the first cell, so only their combinations show the fault.
    fit = gk.lm("y ~ g", data).robust(type)
    assert fit.std_errors.notna().all()
    assert np.isnan(fit.f_statistic)
    means = fit.emmeans("g")
    assert np.flatnonzero(means.to_frame()["std_error"].isna()).tolist() == [1, 2]
    assert "only rounding" in " ".join(str(means).split())
    with pytest.warns(GlmkitWarning, match="for g1, g2. .* fitted exactly"):
        assert gk.lm("y ~ 0 + g", data).robust(type).std_errors.isna().sum() == 2


def test_a_small_variance_is_not_rounding():
    group = np.arange(40) % 2
    y = np.random.default_rng(0).normal(size=40) * np.where(group, 1, 1e-4)
    fit = gk.lm("y ~ g", {"y": y, "g": group}).robust("HC2")
    assert_close(fit.std_errors.iloc[0], stats.sem(y[::2]), 1e-6)


def test_an_exact_fit_has_no_robust_errors():
    with pytest.warns(GlmkitWarning, match="only rounding"):
        assert gk.lm("I(0.1 + wt / 3) ~ wt", MTCARS).robust().std_errors.isna().all()


def test_clusters_of_a_reordering_subset_go_by_index_or_are_doubted():
    rows = np.argsort(MTCARS["qsec"].to_numpy())
    fit, runs = gk.lm("mpg ~ wt", MTCARS, subset=rows), np.arange(32) // 4
    want = gk.lm("mpg ~ wt", MTCARS.iloc[rows]).robust(cluster=runs).std_errors
    assert_close(fit.robust(cluster=pd.Series(runs, fit.residuals.index)).std_errors, want)
    with pytest.warns(GlmkitWarning, match="order of the data's rows"):
        assert_close(fit.robust(cluster=runs[np.argsort(rows)]).std_errors, want)


def test_clusters_of_a_resample():
    rows = np.random.default_rng(0).integers(32, size=32)
    fit, carb = gk.lm("mpg ~ wt", MTCARS, subset=rows), MTCARS["carb"]
    want = gk.lm("mpg ~ wt", MTCARS.iloc[rows]).robust(cluster="carb").std_errors
    for cluster in (carb, carb.iloc[rows]):
        assert_close(fit.robust(cluster=cluster).std_errors, want)
    with pytest.raises(DataError, match="copies of one row"):
        fit.update(subset=rows[:30]).robust(cluster=np.arange(30) // 5)
