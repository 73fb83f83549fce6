"""The user's own covariance and degrees of freedom, and weights that count rows."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from covariance_cases import firms, reloaded, unwrapped
from oracle import assert_close
from scipy import stats

import glmkit as gk

DATA = firms()
REPEATED = DATA.loc[DATA.index.repeat(DATA["n"])]
FIT = gk.lm("y ~ x + t + g", DATA)


def test_a_matrix_is_behind_every_result():
    want = FIT.robust("HC1")
    shuffled = want.vcov.iloc[::-1, [2, 0, 1, 4, 3]]
    for vcov in (
        shuffled,
        want.vcov.to_numpy(),
        want.vcov.values.tolist(),
        pl.from_pandas(want.vcov),
    ):
        assert_close(FIT.robust(vcov=vcov).coef_table(), want.coef_table())
    found = reloaded(reloaded(FIT.robust(cluster="firm")).robust(vcov=shuffled))
    assert_close(gk.anova(found, type=3).to_frame(), gk.anova(want, type=3).to_frame(), 1e-6)
    new = {"newdata": DATA.head(3), "interval": "prediction"}
    assert_close(found.predict(**new), want.predict(**new))
    assert "vcov as given" in unwrapped(found.summary())
    with pytest.raises(gk.OptionError, match="only for this fit"):
        FIT.robust(vcov=shuffled).update("~ x")


def test_a_matrix_with_or_without_aliased_and_infinite_coefficients():
    data = DATA.assign(count=DATA["count"] * (DATA["g"] != "c"))
    with pytest.warns(gk.SeparationWarning):
        fit = gk.glm("count ~ x + I(2 * x) + g", data, "poisson")
    whole, kept = 4 * fit.vcov, fit.coefficients.notna()
    for vcov in (whole, whole.to_numpy(), whole.loc[kept, kept], whole.loc[kept, kept].to_numpy()):
        assert_close(fit.robust(vcov=vcov).std_errors, 2 * fit.std_errors)


def test_a_matrix_that_is_singular_or_not_positive():
    assert math.isnan(FIT.robust(vcov=FIT.robust(cluster="n").vcov).f_statistic)
    with pytest.warns(gk.GlmkitWarning, match="negative variance"):
        fit = gk.lm("y ~ x", DATA).robust(vcov=[[1, 2], [2, 1]])
    assert_close(fit.std_errors, [1, 1])
    assert fit.hypothesis("(Intercept) - x").to_frame()["std_error"].isna().all()


@pytest.mark.parametrize(
    ("vcov", "message"),
    [
        (np.eye(3), "2 x 2"),
        ([1, 1], "2 x 2"),
        ("HC3", "matrix of numbers"),
        (len, "matrix of numbers"),
        ([[1, 0.1], [0.2, 1]], "symmetric"),
        ([[1, np.nan], [np.nan, 1]], "finite"),
        ([[1, 0], [0, -1]], "positive variance for x"),
        (pd.DataFrame(np.eye(2), *[["Intercept", "x"]] * 2), "Did you mean '\\(Intercept"),
        (pd.DataFrame(np.eye(2), *[["x", "x"]] * 2), "no row and column for \\(Intercept"),
    ],
)
def test_a_bad_matrix(vcov, message):
    with pytest.raises(gk.GlmkitError, match=message):
        gk.lm("y ~ x", DATA).robust(vcov=vcov)


@pytest.mark.parametrize("df", [7.5, math.inf])
@pytest.mark.parametrize(
    "options",
    [{}, {"type": "HC1"}, {"type": "CR2", "cluster": "firm"}, {"lags": 2}, {"vcov": 2 * FIT.vcov}],
)
def test_df_alone_or_with_any_covariance(options, df):
    base = FIT.robust(**options) if options else FIT
    p_values = 2 * stats.t.sf(abs(base.coefficients / base.std_errors), df)
    together = FIT.robust(**options, df=df)
    for fit in (together, reloaded(together), base.robust(df=df), reloaded(base).robust(df=df)):
        assert_close(fit.p_values, p_values)
        assert_close(fit.drop1().to_frame().loc["x", "Pr(>F)"], p_values[1])
        assert fit.hypothesis("x").joint.df_error == df
        assert ("are robust" in unwrapped(fit.summary())) == bool(options)


def test_df_is_carried_by_update_and_ends_with_its_covariance():
    fit = gk.glm("count ~ x", DATA, "poisson").robust(df=9)
    assert fit.update("~ z").hypothesis("z").joint.df_error == 9
    assert fit.robust("HC0").hypothesis("x").joint.df_error == math.inf
    assert "overdispersion" in [finding.kind for finding in fit.check()]
    with pytest.raises(gk.OptionError, match="cannot be carried"):
        reloaded(FIT.robust()).robust(df=9).update(data=DATA)


@pytest.mark.parametrize(
    "options", [{"df": 0}, {"df": np.nan}, {"df": "9"}, {"frequencies": 1}, {"vcov": 1, "lags": 1}]
)
def test_bad_options(options):
    with pytest.raises(gk.OptionError, match=next(iter(options))):
        FIT.robust(**options)


MODELS = {
    "lm": lambda data, **more: gk.lm("y ~ x + t + I(2 * x) + g", data, **more),
    "gamma": lambda data, **more: gk.glm("exp(y) ~ x + g", data, "Gamma", link="log", **more),
    "logit": lambda data, **more: gk.glm("hit ~ x + g + offset(z / 9)", data, "binomial", **more),
    "trials": lambda data, **more: gk.glm("cbind(count, 3) ~ x + g", data, "quasibinomial", **more),
    "nb": lambda data, **more: gk.glm_nb("count ~ x + g", data, **more),
    "multinom": lambda data, **more: gk.multinom("g ~ x", data, **more),
}
OPTIONS = [
    {},
    {"type": "HC1"},
    {"type": "HC1", "cluster": ["firm"]},
    {"lags": 2, "order": "t"},
    {"type": "HC3"},
    {"type": "CR2", "cluster": "firm"},
]


@pytest.mark.parametrize("model", MODELS)
def test_frequencies_give_the_results_of_the_repeated_rows(model):
    weighted, repeated = MODELS[model](DATA, weights="n"), MODELS[model](REPEATED)
    for options in OPTIONS[: 4 if model == "multinom" else None]:
        found = weighted.robust(**options, frequencies=True)
        want = repeated.robust(**options) if options else repeated
        for each in (found, reloaded(found)):
            assert_close(each.coef_table(), want.coef_table(), 1e-3)
            assert_close(*(fit.glance().drop(columns="nobs") for fit in (each, want)), 1e-4)
        assert_close(*(gk.anova(f, test="Wald", type=2).to_frame() for f in (found, want)), 1e-3)


def test_frequencies_in_predictions_comparisons_and_updates():
    found, want = MODELS["lm"](DATA, weights="n").robust(frequencies=True), MODELS["lm"](REPEATED)
    new = {"newdata": DATA.head(3).drop(columns="n"), "interval": "prediction"}
    assert_close(found.predict(**new), want.predict(**new))
    assert_close(found.predict(interval="prediction").head(3), want.predict(**new))
    tables = [gk.anova(fit.update("~ x"), fit).to_frame() for fit in (found, want)]
    assert_close(*(table[["Res.Df", "Df", "F", "Pr(>F)"]] for table in tables))
    assert_close(found.robust("HC2").vcov, want.robust("HC2").vcov, 1e-6)
    assert_close(found.influence(), MODELS["lm"](DATA, weights="n").influence())
    assert "model-based, with weights that count rows" in unwrapped(gk.compare(found))
    streamed = MODELS["lm"](pl.from_pandas(DATA).lazy(), weights="n")
    assert_close(streamed.robust("HC3").robust(frequencies=True).vcov, want.robust().vcov, 1e-6)


def test_a_table_of_counts_has_the_error_of_its_odds_ratio():
    table = pd.DataFrame({"hit": [0, 1, 0, 1], "x": [0, 0, 1, 1], "n": [30, 10, 15, 25]})
    fit = gk.glm("hit ~ x", table, "binomial", weights="n").robust("HC0", frequencies=True)
    assert_close(fit.std_errors["x"], np.sqrt((1 / table["n"]).sum()), 1e-4)


def test_weights_that_do_not_count_rows():
    cases = {
        "there are none": FIT,
        "whole weights": FIT.update(weights="n / 2"),
        "its trials": gk.glm("I(1 / n) ~ x", DATA, "binomial", weights="n"),
    }
    for message, fit in cases.items():
        with pytest.raises(gk.GlmkitError, match=message):
            fit.robust(frequencies=True)
    with pytest.raises(gk.OptionError, match="order="):
        FIT.update(weights="n").robust("HAC", frequencies=True)
