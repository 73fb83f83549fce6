"""Sandwich covariances."""

import pickle

import numpy as np
import pandas as pd
import pytest
from diagnostic_cases import fitted, names, panel, simulated
from oracle import assert_close

import glmkit as gk
from glmkit.errors import DataError, GlmkitWarning, OptionError, SeparationWarning


@pytest.mark.filterwarnings("ignore:Multi-way", "ignore:The errors of")
@pytest.mark.parametrize("name", names("diagnose"))
def test_errors_and_wald_f_match_sandwich(name):
    case, fit = fitted(name)
    found = [(fit.robust(kind), want) for kind, want in case["hc"].items()]
    found += [(fit.robust(cluster=by), want) for by, want in case["clustered"].items()]
    for robust, want in found:
        assert type(robust) is type(fit)
        assert_close(robust.std_errors[fit.coefficients.notna()][:8], want["errors"], 1e-5)
    for robust, want in found[:4] if "family" not in case else []:
        assert_close(robust.f_statistic, want["f"], 1e-6)


def by_definition(fit, groups):
    x = fit.model_matrix().to_numpy()
    scores = pd.DataFrame(x * fit.residuals.to_numpy()[:, None]).groupby(groups).sum().to_numpy()
    half = scores @ np.linalg.inv(x.T @ x)
    return half.T @ half * len(scores) / (len(scores) - 1)


@pytest.mark.parametrize("clusters", [5, 400, 30_000])
def test_clusters_that_span_blocks(clusters):
    data = simulated(70_000).assign(f=lambda d: d.index % 13)
    groups = np.random.default_rng(1).integers(0, clusters, len(data))
    fit = gk.lm("normal ~ x + g + factor(f) + factor(trials)", data)
    robust, want = fit.robust("HC0", cluster=groups), by_definition(fit, groups)
    np.testing.assert_allclose(robust.vcov, want, rtol=1e-6, atol=1e-13)
    slopes = fit.coefficients.to_numpy()[1:]
    wald = slopes @ np.linalg.solve(want[1:, 1:], slopes) / len(slopes) if clusters > 5 else np.nan
    np.testing.assert_allclose(robust.f_statistic, wald, rtol=1e-7)


def test_every_way_to_give_clusters():
    data = panel().rename(columns={"site": "the site"})
    fit = gk.lm("y ~ x", data)
    want, site = fit.robust(cluster="the site").std_errors, data["the site"]
    kept = site[data["x"].notna()]
    for given in ("~`the site`", site[::-1], site.to_numpy(), list(site.astype(str)), kept[::-1]):
        assert_close(fit.robust(cluster=given).std_errors, want)
    want = fit.robust(cluster=["the site", "firm"]).std_errors
    in_polars = pytest.importorskip("polars").from_pandas(data[["the site", "firm"]])
    assert_close(fit.robust(cluster=in_polars).std_errors, want)
    for given in ("firm + `the site`", data[["firm", "the site"]], [site.to_numpy(), "firm"]):
        assert_close(fit.robust(cluster=given).std_errors, want)


def test_the_covariance_reaches_every_result():
    fit = gk.lm("y ~ x + year", panel())
    robust = pickle.loads(pickle.dumps(fit.robust(cluster="firm")))
    row = np.array([1, 0.5, 2003])
    predicted = robust.predict({"x": [0.5], "year": [2003]}, se_fit=True)
    assert_close(predicted["se_fit"], np.sqrt(row @ robust.vcov @ row), 1e-6)
    assert_close(robust.margins().to_frame()["std_error"], robust.std_errors[1:])
    assert "robust: clustered by firm (45 clusters)" in str(robust.summary())
    assert "robust" not in str(fit.summary())
    assert_close(robust.robust("HC1").vcov, fit.robust("HC1").vcov)


def test_badly_scaled_columns_keep_their_digits():
    data = simulated(500).assign(t=lambda d: d["z"] + 30)
    raw = gk.lm("normal ~ x + poly(t, 3, raw = TRUE)", data)
    orthogonal = gk.lm("normal ~ x + poly(t, 3)", data)
    for options in ({}, {"cluster": "trials"}):
        one, other = raw.robust(**options), orthogonal.robust(**options)
        assert_close(one.predict(se_fit=True), other.predict(se_fit=True), 1e-6)
        assert_close(one.f_statistic, other.f_statistic, 1e-6)


def test_leverage_one_spoils_no_other_coefficient():
    data = gk.dataset("mtcars")
    with pytest.warns(GlmkitWarning, match="2 rows of leverage 1"):
        robust = gk.lm("mpg ~ wt + factor(carb)", data).robust()
    without = gk.lm("mpg ~ wt + factor(carb)", data, subset="carb < 6").robust()
    assert_close(robust.std_errors[:5], without.std_errors)
    assert (robust.std_errors[5:] > robust.sigma).all()


def test_separation_leaves_the_other_errors_right():
    data = simulated(300)
    data.loc[data["g"] == "c", "count"] = 0
    with pytest.warns(SeparationWarning):
        fit = gk.glm("count ~ x + g", data, "poisson")
    rest = gk.glm("count ~ x + g", data, "poisson", subset="g != 'c'")
    for options in ({}, {"cluster": "trials"}):
        assert_close(
            fit.robust(**options).std_errors, [*rest.robust(**options).std_errors, np.inf], 1e-4
        )


def test_negative_variance_is_reported():
    data = pd.DataFrame({"y": [1, -1, -1, 1], "a": [0, 0, 1, 1], "b": [0, 1, 0, 1]})
    with pytest.warns(GlmkitWarning, match="negative variance"):
        assert gk.lm("y ~ 1", data).robust(cluster=["a", "b"]).std_errors.isna().all()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"type": "HC9"}, OptionError, "HC3"),
        ({"type": "HC3", "cluster": "firm"}, OptionError, "HC1"),
        ({"cluster": []}, OptionError, "empty"),
        ({"cluster": "frim"}, gk.GlmkitError, "firm"),
        ({"cluster": "year > 0"}, DataError, "two clusters"),
        ({"cluster": "x"}, DataError, "missing in 1"),
        ({"cluster": [1, 2, 3]}, DataError, "3 values"),
        ({"cluster": 7}, DataError, "cluster"),
        ({"cluster": "firm - site"}, gk.GlmkitError, "firm"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        gk.lm("y ~ year", panel()).robust(**options)


def test_streamed_data_gives_the_same():
    polars = pytest.importorskip("polars")
    data = simulated(150_000).assign(site=lambda d: d.index // 40)
    lazy = polars.from_pandas(data).lazy()
    formula = "clumped ~ x + g + factor(trials)"
    held, streamed = (gk.glm(formula, frame, "poisson") for frame in (data, lazy))
    for options in ({}, {"cluster": ["site", "round(100 * z)"]}):
        assert_close(streamed.robust(**options).std_errors, held.robust(**options).std_errors, 1e-4)
    assert streamed.check().findings == held.check().findings
    with pytest.raises(DataError, match="name a column"):
        streamed.robust(cluster=data["site"])
