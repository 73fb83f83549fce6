"""Additive models, against mgcv and by hand."""

import io
import re
import runpy
import tracemalloc
from dataclasses import replace
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracle import assert_close, numbers, reference
from scipy import stats

import glmkit as gk
from glmkit.formula.values import Numeric
from glmkit.models.additive import freedom
from glmkit.sources.resampled import RowColumns

CASES, DETAILS = reference("gam"), reference("gam_details")
AIR = gk.dataset("airquality").astype({"Month": "category"})
AIR = AIR.assign(w=1 + AIR["Day"] % 3)
NEW = AIR.iloc[[0, 39, 69, 99, 149]]


@cache
def fit_of(name):
    case = CASES[name]
    return gk.gam(case["formula"], AIR, case["family"], **case["options"])


def simulated(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    (x, z), noise = rng.random((2, rows)), rng.normal(size=rows)
    f, g = rng.choice(list("abc"), rows), rng.integers(60, size=rows)
    eta = np.sin(6 * x) + z * (f == "b") + rng.normal(size=60)[g] / 2
    columns = {"x": x, "z": z, "f": f, "g": g.astype(str), "noise": noise, "y": eta + noise / 2}
    return pd.DataFrame(columns).assign(count=rng.poisson(np.exp(eta)))


DATA = simulated()
FORMULA = "count ~ f + s(x) + s(z, by = f, k = 4) + s(g, bs = 're')"


@pytest.fixture(scope="module")
def counts():
    yield gk.gam(FORMULA, DATA, "poisson")
    plt.close("all")


def reloaded(fit):
    fit.save(file := io.BytesIO())
    return gk.load(io.BytesIO(file.getvalue()))


def kinds(fit):
    return [finding.kind for finding in fit.check()]


@pytest.mark.parametrize("name", CASES)
def test_a_fit_is_that_of_mgcv(name):
    fit, case = fit_of(name), CASES[name]
    assert (fit.edf.index.tolist(), fit.sp.index.tolist()) == (case["labels"], case["sp_labels"])
    is_finite = np.atleast_1d(numbers(case["sp"])) < 1e3
    assert_close(fit.sp[is_finite], np.atleast_1d(case["sp"])[is_finite], 5e-3)
    assert_close(fit.coef_table().iloc[:, :3], numbers(case["parametric"])[:, :3], 1e-3)
    figures = fit.reml, fit.dispersion, fit.adj_r_squared, fit.deviance_explained, fit.loglik
    assert_close([*figures, fit.df_residual], case["figures"], 2e-4, 0)
    assert_close(fit.predict(NEW, "response", se_fit=True), case["predicted"], 1e-3)
    assert_close(fit.predict(NEW, "terms", se_fit=True), case["terms"], 2e-3, 1e-3)
    assert_close(fit.aic, case["aic"], 0, 0.01)


@pytest.mark.parametrize("name", CASES)
def test_smooths_are_tested_as_in_mgcv(name):
    table, wanted = fit_of(name).smooth_table(), numbers(CASES[name]["smooths"])
    assert_close(table[["edf", "Ref.df"]], wanted[:, :2], 2e-3, 2e-3)
    # mgcv's p-values are exact to about 1e-5, and it shows one of two statistics that we average.
    assert_close(table["p-value"], wanted[:, 3], 1e-2, 2e-5)
    assert_close(table.iloc[:, 2], wanted[:, 2], 0.2, 1e-3)


@pytest.mark.parametrize("name", ["plain", "nb"])
def test_the_summary_has_the_layout_of_mgcv(name):
    def masked(text):
        """Without the tests of the smooths."""
        return re.sub(r"(?m)^(s\(\S+ +\S+ +\S+) .*", r"\1", text).split()

    wanted = CASES[name]["text"] + " (37 observations deleted due to missingness)"
    assert masked(str(fit_of(name).summary())) == masked(wanted)


def test_the_prior_in_the_aic_is_the_one_that_mgcv_shows():
    assert_close(freedom._VAGUE, DETAILS["prior"], 1e-6)


def test_fletchers_factor_has_the_floor_that_mgcv_shows():
    case = DETAILS["floored"]
    fit = gk.gam("y ~ s(x, k = 3, sp = 1e6)", case["data"], "quasipoisson", weights="w")
    assert_close(np.mean(case["data"]["y"] / fit.fitted_values), case["factor"], 1e-5)
    assert_close(fit.dispersion, case["scale"], 1e-5)


def test_a_tensor_product_is_selected_as_in_mgcv():
    fit = gk.gam("log(Ozone) ~ te(Wind, Temp, k = 4) + s(Day)", AIR.dropna(), select=True)
    assert_close(fit.reml, DETAILS["selected"]["reml"], 1e-6)
    assert_close(fit.edf, DETAILS["selected"]["edf"], 1e-3, 1e-3)
    assert_close(reloaded(fit).predict(NEW), fit.predict(NEW))


def test_deviance_is_explained_beyond_a_constant_even_with_no_intercept():
    fit = gk.gam("Ozone ~ Month + s(Wind) - 1", AIR.dropna(), "poisson")
    assert_close(fit.deviance_explained, DETAILS["explained"], 1e-5)
    fit = fit.update(offset="log(w)")
    assert_close(fit.null_deviance, fit.update("~ . + 1").null_deviance)


def test_an_optimum_on_the_boundary_says_how_the_smoothness_was_chosen():
    data = DATA.assign(count=DATA["count"] * (DATA["x"] > 0.3))
    with pytest.warns(gk.GlmkitWarning) as caught:
        gk.gam("count ~ s(x)", data, "poisson", link="identity")
    assert "working linear model" in " ".join(str(each.message) for each in caught)


def test_the_better_of_two_peaks_is_found():
    """A first model, at a constant mean, shows only the peak at a plane."""
    _, data = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/gam_sweep.py"))["case"](
        145
    )
    found, plane = (
        gk.gam(f"y ~ k + s(x, z, k = 20{sp})", data, link="log") for sp in ("", ", sp = 1e12")
    )
    assert found.reml < plane.reml - 0.1


def test_a_surface_over_many_points_holds_no_columns():
    data = simulated(40_000)
    gk.gam("y ~ s(x, z, k = 5)", data[:2500])  # The imports are not to be counted.
    tracemalloc.start()
    fit = gk.gam("y ~ s(x, z, k = 20)", data)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    margin = fit._data.design.columns[0].smoother.basis.margins[0]
    assert held < 20 * 8 * len(data)
    points = np.random.default_rng(0).uniform(-0.1, 1.1, (2, 500))
    assert_close(margin(points), replace(margin, grid=None)(points), 0, 1e-3)
    assert_close(reloaded(fit).predict(DATA), fit.predict(DATA))


def test_theta_and_the_power_are_those_of_mgcv():
    assert_close(fit_of("nb").theta, CASES["nb"]["shape"], 1e-4)
    assert_close(fit_of("tw").power, CASES["tw"]["shape"], 1e-4)
    assert not hasattr(fit_of("nb"), "power") and not hasattr(fit_of("plain"), "theta")


@pytest.mark.parametrize("family", ["negbin(2)", 'nb(theta = 2, link = "log")'])
def test_a_given_theta_is_kept(family):
    fit = gk.gam("count ~ s(x)", DATA, family)
    assert (fit.theta, fit.dispersion) == (2, 1)
    assert_close(fit.edf, fit.update(family=gk.families.negative_binomial(2)).edf)


@pytest.mark.parametrize("name", ["plain", "nb"])
def test_two_fits_are_compared_as_in_mgcv(name):
    fit, case = fit_of(name), CASES[name]["nested"]
    table, wanted = gk.anova(fit.update(case["formula"]), fit).to_frame(), numbers(case["table"])
    assert_close(table.iloc[:, :-1], wanted[:, :-1], 0.03)
    assert_close(np.log(table.iloc[1, -1]), np.log(wanted[1, -1]), 0.02)


def test_the_terms_of_one_fit_have_wald_tests():
    table = gk.anova(fit := fit_of("plain")).to_frame()
    assert_close(table.loc["Month"].iloc[1:], CASES["plain"]["wald"], 1e-3)
    pd.testing.assert_frame_equal(table.iloc[1:], fit.smooth_table())
    crossed = gk.anova(gk.gam("y ~ f * z", DATA), type=2).to_frame()
    assert_close(crossed["F"], gk.anova(gk.lm("y ~ f * z", DATA), type=2).to_frame()["F value"][:3])
    with pytest.raises(gk.OptionError, match="two fits"):
        gk.anova(fit, type=1)


def test_comparing_by_a_random_effect_is_cautioned(counts):
    assert "far too small" in str(gk.anova(counts.update("~ . - s(g, bs = 're')"), counts))


def test_concurvity_is_that_of_mgcv():
    assert_close(fit_of("plain").concurvity().to_frame(), CASES["plain"]["concurvity"], 1e-3)


def test_concurvity_is_the_share_that_a_regression_explains():
    fit = gk.gam("y ~ g + s(x) + s(z)", DATA)
    columns, term = fit.model_matrix(), fit.predict(type="terms")["s(x)"]
    others = columns.loc[:, ~columns.columns.str.startswith("s(x)")]
    left = np.linalg.lstsq(others, term)[1].item()
    assert_close(fit.concurvity().to_frame().loc["s(x)", "observed"], 1 - left / (term @ term))


def test_excluded_smooths_are_zero():
    fit = fit_of("random")
    found = fit.predict(NEW, se_fit=True, exclude="s(Month)")
    assert_close(found, CASES["random"]["excluded"], 1e-3)
    unseen = fit.predict(NEW.assign(Month=1), exclude=["s(Month, bs='re')"], unseen="average")
    assert_close(unseen, found["fit"])
    with pytest.raises(gk.OptionError, match=r"s\(Wind\)"):
        fit.predict(exclude="s(wind)")


def test_a_wide_random_effect_has_the_figures_of_a_dense_one(counts):
    """Its 60 levels are eliminated through their diagonal block."""
    x, mu, covariance = counts.model_matrix(), counts.fitted_values, counts.vcov.to_numpy()
    influence = covariance @ (x.T * mu @ x).to_numpy()
    table, own = counts.smooth_table(), x.columns.str.startswith("s(g)")
    assert_close(table.loc["s(g)", "edf"], influence.diagonal()[own].sum(), 1e-5)
    reference = (2 * influence - influence @ influence).diagonal()
    assert_close(table.loc["s(x)", "Ref.df"], reference[x.columns.str.match(r"s\(x")].sum(), 1e-5)
    effects = counts.coefficients[own]
    wald = effects @ np.linalg.solve(covariance[own][:, own], effects)
    assert_close(table.loc["s(g)", "Chi.sq"], wald)
    assert_close(counts.influence()["hat"].sum(), counts.effective_df)


def test_balanced_random_effects_have_the_f_tests_of_their_factors():
    data = DATA.assign(a=(DATA.index % 10).astype(str), b=(DATA.index // 50).astype(str))
    data["y"] = data["noise"] + (data["a"] == "3") * 0.8 + (data["b"] == "1") * 0.6
    fit = gk.gam("y ~ s(a, bs = 're') + s(b, bs = 're')", data)
    f = gk.anova(gk.lm("y ~ a + b", data)).to_frame()["F value"][:2]
    assert_close(fit.smooth_table()["p-value"], stats.f.sf(f, [9, 5], fit.df_residual), 1e-3)
    assert_close(fit.predict(), gk.lmer("y ~ (1 | a) + (1 | b)", data).predict(), 1e-3)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "quasipoisson"])
def test_a_model_with_no_smooths_is_a_glm(family):
    formula, options = "count ~ f * x + I(2 * x) + offset(z)", {"subset": "z > 0.1"}
    fit, plain = (model(formula, DATA, family, **options) for model in (gk.gam, gk.glm))
    assert_close(fit.coef_table(), plain.coef_table())
    assert_close([fit.aic, fit.bic], [plain.aic, plain.bic])


def test_an_unpenalised_smooth_is_a_regression_spline():
    fit = gk.gam("y ~ s(x, bs = 'cr', k = 4, fx = TRUE)", DATA, knots={"x": [0, 0.3, 0.6, 1]})
    plain = gk.lm("y ~ ns(x, knots = c(0.3, 0.6), Boundary.knots = c(0, 1))", DATA)
    assert_close(fit.predict(se_fit=True), plain.predict(se_fit=True))
    assert_close(fit.smooth_table().iloc[0, 2:], gk.anova(plain).to_frame().iloc[0, 3:])
    assert_close(reloaded(fit).update(data=DATA).predict(), fit.predict())


def test_a_line_that_a_smooth_also_holds_is_noted():
    fit, alone = gk.gam("y ~ x + s(x)", DATA), gk.gam("y ~ s(x)", DATA)
    assert_close(fit.predict(se_fit=True), alone.predict(se_fit=True), 1e-4)
    assert "Rank: 10/11" in str(fit) and "unpenalised part of s(x)" in str(fit)


def test_a_separated_level_leaves_the_smooth_of_the_other_rows():
    data = DATA.assign(count=DATA["count"] * (DATA["f"] != "c"))
    with pytest.warns(gk.SeparationWarning, match="estimates of fc are infinite"):
        fit = gk.gam("count ~ f + s(x, bs = 'cr')", data, "poisson", knots={"x": np.arange(10) / 9})
    rest = fit.update(subset="f != 'c'")
    assert_close(fit.fitted_values[rest.fitted_values.index], rest.fitted_values, 1e-3)
    assert_close(fit.edf, rest.edf, 1e-3)


@pytest.mark.parametrize(
    ("formula", "family", "rows", "category", "text"),
    [
        ("abs(x - 0.5) < 0.2 ~ s(x)", "binomial", 300, gk.SeparationWarning, "no optimum"),
        ("sin(9 * x) ~ s(x)", "gaussian", 10, gk.BoundaryWarning, "through every row"),
        ("round(5 * x) ~ s(z)", "tw", 60, gk.BoundaryWarning, "power of 1.01"),
    ],
)
def test_a_limit_is_a_warning_and_a_note(formula, family, rows, category, text):
    with pytest.warns(category, match=text):
        fit = gk.gam(formula, DATA.head(rows), family)
    assert text in " ".join(str(reloaded(fit).summary()).split())


@pytest.mark.parametrize(
    ("seed", "rows", "size", "mgcv_deviance"),
    [(10, 100, 8, 4.5490), (11, 200, 15, 16.7901), (148, 40, 8, 6.7874), (285, 60, 4, 6.0593)],
)
def test_a_peak_near_separation_is_reached(seed, rows, size, mgcv_deviance):
    x, z, chance = np.random.default_rng(seed).uniform(size=(3, rows))
    y = chance < stats.logistic.cdf(size * (np.sin(6 * x) + z - 0.5))
    fit = gk.gam("y ~ s(x) + s(z)", {"x": x, "z": z, "y": y}, "binomial")
    assert fit.converged
    assert_close(fit.deviance, mgcv_deviance, 1e-3)


def test_counts_with_no_overdispersion_are_noted():
    assert "no overdispersion" in str(gk.gam("round(5 * x) ~ s(x)", DATA, "nb"))


def test_check_finds_small_bases_and_concurvity():
    assert kinds(fit := gk.gam("I(sin(30 * x) + noise / 2) ~ s(x, k = 5)", DATA)) == ["basis"]
    assert kinds(fit.update("~ s(x, k = 30)")) == []
    assert (
        kinds(gk.gam("I(sin(9 * x) * sin(9 * z) + noise / 9) ~ te(x, z, k = 3)", DATA))[0]
        == "basis"
    )
    assert kinds(gk.gam("y ~ s(x) + s(I(x^2 + z / 30))", DATA)) == ["concurvity"]
    (finding,) = gk.gam("I(5 * count) ~ s(x)", DATA, "poisson").check().findings[:1]
    assert finding.kind == "overdispersion" and 'family="nb"' in finding.message
    trials = gk.gam("cbind(9 * count, 9) ~ s(x)", DATA, "binomial")
    assert 'refit with family="quasibinomial".' in trials.check().findings[0].message


def test_the_k_index_is_the_variance_of_neighbours_differences():
    fit = gk.gam("y ~ s(x, k = 3)", DATA)
    residuals = fit.residuals[DATA["x"].argsort()]
    wanted = (np.diff(residuals) ** 2).mean() / 2 / (residuals**2).mean()
    assert_close(fit.test("basis").to_frame()["k-index"], wanted)


@pytest.mark.parametrize("seed", range(6))
def test_check_leaves_a_sound_model_in_peace(seed):
    data = simulated(seed=seed).round({"x": 1 + seed}).sort_values("count")
    assert not {"basis", "concurvity"} & {*kinds(gk.gam(FORMULA, data, "poisson"))}


def test_a_curve_is_the_term_with_its_band_and_residuals():
    fit = gk.gam("y ~ s(x)", DATA)
    ax = fit.plot(level=0.8).axes[0]
    along, height = ax.lines[0].get_data()
    wanted = fit.predict({"x": along}, "terms", "confidence", 0.8)
    points, band, _rug = ax.collections
    assert_close(height, wanted["fit"])
    assert_close(band.get_paths()[0].vertices[:, 1].max(), wanted["upr"].max())
    assert_close(
        np.sort(points.get_offsets()[:, 1]), np.sort(fit.resid("partial")["s(x)"]), 0, 1e-3
    )


def test_each_kind_of_smooth_is_drawn(counts):
    axes = counts.plot().axes
    assert [ax.get_xlabel() for ax in axes] == ["x", "z", "z", "z", "Normal quantiles"]
    assert len(axes[2].collections[0].get_offsets()) == (DATA["f"] == "b").sum()
    assert len(reloaded(counts).plot("s(x)").axes[0].collections) == 1
    surface = fit_of("gamma").plot().axes[0]
    assert (surface.get_xlabel(), surface.get_ylabel()) == ("Wind", "Temp")


def test_dates_are_drawn_as_dates():
    data = DATA.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(DATA.index, "D"))
    along = gk.gam("y ~ s(day, by = z)", data).plot().axes[0].lines[0].get_xdata()
    assert along[0] == np.datetime64("2020-01-01")


def test_effects_go_through_the_smooths(counts):
    def average(x):
        return counts.predict(DATA.assign(x=x), "response").mean()

    slope = (average(DATA["x"] + 1e-5) - average(DATA["x"] - 1e-5)) / 2e-5
    assert_close(counts.margins("x").to_frame()["estimate"], slope, 1e-4)
    fit = fit_of("levels")
    means = fit.emmeans("Month", at={"Wind": 8}).to_frame()[["estimate", "std_error"]]
    assert_close(means, fit.predict({"Month": range(5, 10), "Wind": [8] * 5}, se_fit=True))


def test_tables_of_coefficients_leave_out_the_smooths(counts):
    names = ["(Intercept)", "fb", "fc"]
    assert counts.tidy()["term"].tolist() == counts.confint().index.tolist() == names
    assert counts.p_values.index.tolist() == names
    assert "s(g)" not in str(counts.ratios()) and "s(x).1" not in str(gk.compare(counts))
    assert "edf of s(x)" in str(gk.compare(counts))


def test_resampling_chooses_the_smoothness_again():
    fit, is_held = gk.gam("y ~ s(x)", DATA), DATA.index % 2 == 0
    wanted = fit.update(data=DATA[~is_held]).predict(DATA[is_held])
    assert_close(gk.cross_validate(fit, is_held).predictions[is_held], wanted)
    assert fit.bootstrap(3, statistic=lambda refit: refit.edf).draws.iloc[:, 0].nunique() == 3


@pytest.mark.parametrize("name", ["weighted", "nb", "tw", "select"])
def test_a_saved_fit_is_the_same(name):
    loaded = reloaded(fit := fit_of(name))
    assert str(loaded) == str(fit)
    pd.testing.assert_frame_equal(loaded.glance(), fit.glance())
    assert_close(loaded.predict(NEW, "terms", se_fit=True), fit.predict(NEW, "terms", se_fit=True))
    assert_close(loaded.update(data=AIR).reml, fit.reml)


@pytest.mark.parametrize("kind", ["polars", "dask"])
def test_rows_in_batches_give_the_same_fit(counts, kind):
    if kind == "dask":
        lazy = pytest.importorskip("dask.dataframe").from_pandas(DATA, npartitions=2)
    else:
        lazy = pl.from_pandas(DATA).lazy()
    fit = gk.gam(FORMULA, lazy, "poisson")
    assert_close(fit.smooth_table(), counts.smooth_table(), 1e-4)
    assert_close(fit.predict(DATA, "terms"), counts.predict(DATA, "terms"), 1e-4, 1e-6)
    assert len(fit.plot().axes) == 5 and not fit.check()


def test_other_methods_of_choosing_smoothness_are_refused():
    with pytest.raises(gk.OptionError, match="REML"):
        gk.gam("y ~ s(x)", DATA, method="GCV.Cp")


@pytest.mark.parametrize("contrast", ["contr.sum", "contr.helmert"])
def test_a_wide_factor_is_eliminated_under_any_contrasts(contrast):
    data = simulated(2000).assign(g=(np.arange(2000) % 300).astype(str))
    plain = gk.gam("I(count + 1) ~ g + s(x) + s(z, k = 4)", data, "poisson")
    fit = plain.update(contrasts={"g": contrast})
    assert fit._likelihood.estimate.root.basis
    assert_close(fit.smooth_table(), plain.smooth_table(), 1e-3, 1e-6)
    assert_close(fit.predict(se_fit=True), plain.predict(se_fit=True), 1e-4, 1e-5)
    assert_close(fit.aic, plain.aic, 0, 1e-2)


def test_margins_leave_out_the_levels_of_random_effects(counts):
    assert counts.margins().to_frame().index.tolist() == ["fb", "fc", "x", "z"]
    assert len(counts.margins("g").to_frame()) == DATA["g"].nunique() - 1


def test_a_name_that_a_fold_lacks_is_reported():
    fold = RowColumns({name: Numeric(DATA[name].to_numpy()) for name in "xy"}, {}).at(np.arange(50))
    with pytest.raises(gk.FormulaError, match="no column 'k'"):
        gk.gam("y ~ s(x) + k", fold)


@pytest.mark.parametrize("k", [4, 5, 8, 11])
def test_rounding_does_not_choose_the_unit_of_sp_on_evenly_spaced_values(k):
    x = np.r_[1:32.0, 1:6, 1:4]
    shifted = ({"x": x + shift, "y": np.sin(x / 5)} for shift in (0, 0.1, 1 / 3, 7.7, -20.3))
    edfs = [gk.gam(f"y ~ s(x, k = {k}, sp = 1)", data).edf.item() for data in shifted]
    assert_close(edfs, np.full(5, edfs[0]), 1e-6)
