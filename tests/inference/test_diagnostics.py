"""Influence, variance inflation and the plain-words check."""

import warnings

import numpy as np
import pytest
from diagnostic_cases import fitted, names, panel, simulated
from oracle import assert_close

import glmkit as gk
from glmkit.errors import SeparationWarning


@pytest.mark.parametrize("name", names("diagnose"))
def test_influence_and_vif_match_r(name):
    case, fit = fitted(name)
    assert_close(fit.influence().head(6), case["influence"], 1e-5)
    if "vif" in case:
        assert_close(fit.vif().to_frame()["GVIF"], case["vif"], 1e-5)


def test_leverage_one_has_no_other_measure():
    influence = gk.lm("mpg ~ wt + factor(carb)", gk.dataset("mtcars")).influence()
    exact = influence["hat"] == 1
    assert exact.sum() == 2
    assert influence[exact].iloc[:, 1:].isna().all(axis=None)
    assert influence[~exact].notna().all(axis=None)


def test_augment():
    data = panel().set_axis(np.arange(450) // 2)
    fit = gk.glm("y ~ x + kind", data, "poisson")
    augmented = fit.augment()
    assert augmented.index.equals(data.dropna().index)
    assert_close(augmented[".cooks_distance"], fit.influence()["cooks_distance"])
    new = fit.augment(data.head(6))
    assert list(new.columns) == [*data.columns, ".fitted", ".se_fit"]
    assert_close(new[".fitted"], np.insert(augmented[".fitted"].to_numpy()[:5], 4, np.nan))
    assert ".fitted" not in data


def test_vif_under_aliasing_and_with_one_term():
    data = gk.dataset("mtcars")
    inflation = gk.lm("mpg ~ wt + hp + I(2 * wt)", data).vif().to_frame()["GVIF"]
    assert_close(inflation, [np.inf, 1 / (1 - data["wt"].corr(data["hp"]) ** 2), np.inf])
    assert_close(gk.lm("mpg ~ wt", data).vif().to_frame()["GVIF"], 1)


def kinds(fit):
    return [finding.kind for finding in fit.check()]


SOUND = [
    ("normal ~ x * g + z + I(z^2)", "gaussian", {}),
    ("count ~ x + g", "poisson", {}),
    ("count ~ x + g", "poisson", {"weights": "trials"}),
    ("count ~ x + g", "quasipoisson", {}),
    ("binary ~ x + g", "binomial", {}),
    ("binary ~ x + g", "binomial", {"weights": "trials"}),
    ("cbind(wins, trials - wins) ~ x + g", "binomial", {}),
    ("wins / trials ~ x + g", "binomial", {"weights": "trials"}),
    ("positive ~ x + g", "Gamma", {"link": "log"}),
]


@pytest.mark.parametrize("rows", [60, 1000, 50_000])
@pytest.mark.parametrize(("formula", "family", "options"), SOUND)
def test_a_sound_model_is_left_in_peace(formula, family, options, rows):
    result = gk.glm(formula, simulated(rows), family, **options).check()
    assert not result
    assert str(result) == "No problems found."


def test_overdispersion_and_its_remedies():
    data = simulated(200)
    fit = gk.glm("clumped ~ x + g", data, "poisson")
    assert kinds(fit) == ["overdispersion"]
    assert "glm_nb()" in str(fit.check())
    assert not gk.glm_nb("clumped ~ x + g", data).check()
    assert not fit.robust().check()
    assert kinds(gk.glm("cbind(5 * wins, 5 * (trials - wins)) ~ x + g", data, "binomial")) == [
        "overdispersion"
    ]


@pytest.mark.parametrize("spread", ["exp(x / 2)", "(1 + 2 * (g == 'b'))", "z^3"])
def test_unequal_variance_and_its_remedies(spread):
    data = simulated(400).assign(noise=np.random.default_rng(5).normal(size=400))
    formula = f"I(x + noise * {spread}) ~ x + z + g"
    assert "unequal variance" in kinds(gk.lm(formula, data))
    assert "unequal variance" not in kinds(gk.lm(formula, data).robust())
    assert not gk.lm(formula, data, weights=f"1 / ({spread})^2").check()


def test_collinearity_and_aliasing_name_their_terms():
    data = simulated(200)
    (finding,) = gk.lm("normal ~ x + g + w", data.assign(w=data["x"] + data["z"] / 5)).check()
    assert finding.kind == "collinearity"
    assert "determine x, w" in finding.message or "determine w, x" in finding.message
    (finding,) = gk.lm("normal ~ x + w", data.assign(w=2 * data["x"])).check()
    assert (finding.kind, "for w," in finding.message) == ("aliasing", True)


def test_an_influential_row_is_named():
    data = simulated(100).rename(index="r{}".format)
    data.loc["r7", ["x", "normal"]] = 6, -8
    findings = dict(gk.lm("normal ~ x + g", data).check())
    assert "row 'r7'" in findings["influential rows"]


def test_separation_saturation_and_leverage():
    data = simulated(60)
    with pytest.warns(SeparationWarning):
        assert kinds(gk.glm("x > 0 ~ x + z", data, "binomial")) == ["separation"]
    assert kinds(gk.lm("normal ~ g", data.head(3))) == ["saturated"]
    assert kinds(gk.lm("mpg ~ wt + factor(carb)", gk.dataset("mtcars"))) == ["leverage"]
    with warnings.catch_warnings(action="error"):
        assert not gk.lm("I(2 * x) ~ x", data).check()
