"""rlm."""

import io

import numpy as np
import pandas as pd
import pytest
from compared import AIR, MTCARS, lines
from oracle import assert_close, reference

import glmkit as gk

CASES = reference("rlm")
PSIS = ["huber", "bisquare"]
MODELS = {
    "huber": lambda: gk.rlm("mpg ~ wt + hp", MTCARS),
    "bisquare": lambda: gk.rlm("Ozone ~ Wind + factor(Month)", AIR, "bisquare"),
    "weighted": lambda: gk.rlm(
        "mpg ~ wt + offset(qsec / 3)", MTCARS, tuning=1, weights="carb", subset="hp > 60"
    ),
    "few": lambda: gk.rlm("mpg ~ wt", MTCARS.head(6), "bisquare", tuning=4),
    "slow": lambda: gk.rlm("Fertility ~ .", gk.dataset("swiss"), "bisquare", tuning=2.5),
}


def heavy_tailed(rows, levels=4, seed=0):
    rng = np.random.default_rng(seed)
    x, codes = rng.normal(size=rows), np.arange(rows) % levels
    y = 2 * x + np.sin(codes) + rng.standard_t(2, rows)
    return pd.DataFrame({"x": x, "g": pd.Categorical(codes), "y": y})


def pulls(fit):
    return (fit.robust_weights * fit.residuals).to_numpy()


@pytest.mark.parametrize("name", MODELS)
def test_fits_are_mass_run_to_the_end(name):
    fit, wanted = MODELS[name](), CASES[name]
    assert_close(fit.coef_table().iloc[:, :3], wanted["table"], 1e-4)
    assert_close(fit.sigma, wanted["sigma"], 1e-5)
    assert_close(fit.robust_weights, wanted["weights"], atol=1e-5)
    assert fit.converged and not CASES["slow"]["converges"]


@pytest.mark.parametrize("name", ["huber", "bisquare", "weighted", "few"])
def test_the_summary_is_mass(name):
    wanted = lines(CASES[name]["text"])
    assert lines(MODELS[name]().summary())[-len(wanted) :] == wanted


def test_a_small_error_is_not_printed_as_zero():
    fit = gk.rlm("mpg ~ I(1000 * hp)", MTCARS)
    shown = str(fit.summary()).split("I(1000 * hp)")[-1].split()[:2]
    assert_close(shown, fit.coef_table().iloc[1, :2], 0.05)


def test_wald_tests_are_cars():
    fit = MODELS["bisquare"]()
    assert_close(gk.anova(fit, type=2).to_frame(), CASES["bisquare"]["wald"], 1e-4)
    last = gk.anova(fit.update("~ Wind"), fit).to_frame().iloc[-1, -2:]
    assert_close(last, CASES["bisquare"]["wald"][1][1:], 1e-4)
    with pytest.raises(gk.OptionError, match="no likelihood"):
        fit.drop1("Rao")
    with pytest.raises(gk.DataError, match="families"):
        gk.anova(fit, fit.update(psi="huber"))


def test_type_3_tests_are_those_of_sum_contrasts():
    data = heavy_tailed(80)
    coded = gk.rlm("y ~ x * g", data, contrasts={"g": "contr.sum"})
    found = gk.anova(gk.rlm("y ~ x * g", data), type=3).to_frame().loc["x", "F"]
    assert_close(found, coded.coef_table().loc["x", "t value"] ** 2, 1e-5)


def test_hubers_sandwiches_are_rs():
    fit, wanted = MODELS["huber"](), CASES["huber"]
    assert_close(fit.robust("HC0").vcov, wanted["hc0"], 1e-5)
    assert_close(fit.robust().vcov, wanted["hc3"], 1e-5)
    assert_close(fit.robust(cluster="carb").vcov, wanted["clustered"], 1e-5)


@pytest.mark.parametrize("terms", ["x + g", "poly(x + 60, 4, raw = TRUE)"])
def test_the_bisquares_bread_is_the_slope_of_its_equations(terms):
    data = heavy_tailed(200)
    fit = gk.rlm(f"y ~ {terms}", data, "bisquare")
    x, triangle = np.linalg.qr(fit.model_matrix().to_numpy())

    def psi(gaps):
        return gaps * np.maximum(1 - (gaps / fit.sigma / 4.685) ** 2, 0) ** 2

    gaps = fit.residuals.to_numpy()
    slopes = (psi(gaps + 1e-6) - psi(gaps - 1e-6)) / 2e-6
    halves = np.linalg.solve(triangle, np.linalg.solve(x.T * slopes @ x, x.T * psi(gaps)))
    assert slopes.min() < 0
    assert_close(fit.robust("HC0").std_errors, np.sqrt((halves**2).sum(axis=1)), 1e-4)


@pytest.mark.parametrize("psi", PSIS)
def test_many_rows_and_levels_solve_the_equations(psi):
    data = heavy_tailed(40_000, 800)
    fit = gk.rlm("y ~ x + g", data, psi)
    assert_close(fit.sigma, fit.residuals.abs().median() / 0.6745)
    assert abs(np.bincount(data["g"].cat.codes, pulls(fit))).max() < 1e-4
    assert abs(data["x"] @ pulls(fit)) < 1e-3
    assert_close(fit.robust().std_errors["x"], fit.std_errors["x"], 0.05)


@pytest.mark.parametrize("psi", PSIS)
def test_the_size_of_an_outlier_and_the_unit_do_not_matter(psi):
    data = heavy_tailed(400)
    near, far = (data.assign(y=data["y"].mask(data.index == 1, size)) for size in (60, 1e30))
    fit = gk.rlm("y ~ x + g", near, psi)
    assert_close(gk.rlm("y ~ x + g", far, psi).coef_table(), fit.coef_table(), 1e-4)
    assert_close(gk.rlm("I(y / 1e40) ~ x + g", near, psi).std_errors * 1e40, fit.std_errors, 1e-5)
    assert fit.influence()["rstandard"].idxmax() == 1 == fit.augment()[".weight"].idxmin()


def test_aliased_columns_and_rows_of_no_weight_change_nothing():
    data = heavy_tailed(60)
    fit = gk.rlm("y ~ x + I(2 * x)", data, weights="as.numeric(g != 0)")
    plain = gk.rlm("y ~ x", data[data["g"] != 0])
    assert_close(fit.coef_table(), [*plain.coef_table().to_numpy(), ["NA"] * 4], 1e-5)
    assert_close(fit.robust().std_errors[:2], plain.robust().std_errors, 1e-5)
    assert "1 not defined because of singularities" in str(fit.summary())


@pytest.mark.parametrize("seed", [3, 64, 177])
def test_a_scale_that_would_swing_for_ever_comes_to_rest(seed):
    fit = gk.rlm("y ~ x", heavy_tailed(7, seed=seed), "bisquare")
    assert fit.converged and abs(fit.model_matrix().T @ pulls(fit)).max() < 1e-4 * fit.sigma


@pytest.mark.parametrize("psi", PSIS)
@pytest.mark.parametrize("slope", [0, 0.1])
def test_an_exact_fit_is_named(psi, slope):
    x = np.arange(20.0)
    with pytest.warns(gk.BoundaryWarning, match="Exact fit"):
        fit = gk.rlm("y ~ x", {"x": x, "y": slope * x + np.isin(x, [3, 11]) * 9}, psi)
    assert_close(fit.coefficients, [0, slope], atol=1e-10)
    assert fit.sigma == 0 and fit.std_errors.isna().all()
    assert fit.robust_weights.tolist() == [float(row not in (3, 11)) for row in range(20)]
    assert [finding.kind for finding in fit.check()] == ["boundary"]
    assert len(fit.plot().axes) == 4
    fit.save(file := io.BytesIO())
    assert str(gk.load(io.BytesIO(file.getvalue())).summary()) == str(fit.summary())
    with pytest.raises(gk.DataError, match="scale is zero"):
        fit.robust()


def test_a_level_whose_rows_are_all_outliers():
    data = heavy_tailed(100).astype({"g": str})
    data.loc[:1, ["g", "y"]] = [["odd", 50], ["odd", -50]]
    with pytest.warns(gk.BoundaryWarning, match="estimates of godd and"):
        gk.rlm("y ~ x + g", data, "bisquare")
    errors = gk.rlm("y ~ x + g", data).robust("HC0").std_errors
    assert errors["godd"] > 1e6 and errors["x"] < 0.3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"psi": "hampel"}, "'huber', 'bisquare'"),
        ({"tuning": 0}, "positive"),
        ({"psi": "bisquare", "tuning": 0.5}, "rejects most rows"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(gk.OptionError, match=message):
        gk.rlm("mpg ~ wt", MTCARS, **options)


def test_pictures_show_the_real_responses():
    data = heavy_tailed(60)
    data.loc[7, "y"] += 500
    fit = gk.rlm("y ~ x + g", data)
    points = max(fit.plot_terms("x").axes[0].collections, key=lambda c: len(c.get_offsets()))
    heights = points.get_offsets()[:, 1]
    assert_close(heights, fit.resid("partial")["x"])
    x, y = fit.plot_added("x").collections[0].get_offsets().T
    assert_close(y - fit.coefficients["x"] * x, fit.residuals)


def test_an_outlier_sways_the_coefficients_no_more_for_being_further_out():
    data = heavy_tailed(60)
    near, far = (gk.rlm(f"I(y + {size} * (x == max(x))) ~ x", data) for size in (50, 5000))
    assert_close(far.dfbetas(), near.dfbetas(), 1e-4, 1e-6)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (gk.boxcox, "least squares"),
        (lambda fit: fit.test("outlier"), "robust_weights"),
        (lambda fit: fit.test("breusch-pagan", studentize=False), "normal errors"),
        (lambda fit: fit.robust("CR2", cluster="cyl"), "least squares"),
        (lambda fit: fit.robust("CR3", cluster="cyl"), "least squares"),
        (lambda fit: fit.robust(frequencies=True), "precisions"),
    ],
)
def test_what_rests_on_least_squares_is_refused(call, reason):
    with pytest.raises(gk.UnsupportedError, match=reason):
        call(MODELS["weighted"]())


@pytest.mark.parametrize("name", ["breusch-pagan", "durbin-watson", "breusch-godfrey", "reset"])
def test_with_no_row_downweighted_the_tests_are_an_lms(name):
    plain = gk.lm("mpg ~ wt + hp", MTCARS, weights="carb")
    fit = gk.rlm(plain.formula, MTCARS, weights="carb", tuning=100)
    assert_close(fit.test(name).to_frame(), plain.test(name).to_frame())
