"""Term predictions, partial residuals, dfbetas, their pictures, and Box-Cox powers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from diagnostic_cases import fitted, names, panel, simulated
from oracle import assert_close, reference
from scipy import stats

import glmkit as gk

CARS, MTCARS = gk.dataset("cars"), gk.dataset("mtcars")
MODELS = names("", "assumptions")


@pytest.mark.parametrize("model", MODELS)
def test_terms_partial_residuals_and_dfbetas_match_r(model):
    case, fit = fitted(model, "assumptions")
    rtol = 1e-3 if "family" in case else 1e-7
    terms = fit.predict(type="terms", se_fit=True)
    assert_close(terms["fit"].head(4), case["terms"], rtol)
    assert_close(terms["se_fit"].head(4), case["errors"], rtol)
    assert_close(terms.attrs["constant"], case["constant"], rtol)
    assert_close(fit.resid("partial").head(4), case["partial"], rtol)
    # Under a falling link, R's have the wrong sign.
    sign = -1 if model == "gamma" else 1
    assert_close(sign * fit.dfbetas().iloc[:4, :6], case["dfbetas"], rtol)


def test_dfbetas_have_the_sign_of_the_change_under_a_falling_link():
    fit = gk.glm("dist ~ speed", CARS, "Gamma")
    change = (fit.coefficients - fit.update(subset="-1").coefficients) / fit.std_errors
    assert (fit.dfbetas().iloc[0] / change).between(0.5, 2).all()


def test_dfbetas_of_some_coefficients():
    fit = gk.lm("mpg ~ wt + factor(cyl)", MTCARS)
    assert_close(fit.dfbetas("factor(cyl)"), fit.dfbetas().iloc[:, 2:])
    rows = np.arange(60_000)
    wide = gk.lm("y ~ x + factor(g)", {"y": np.sin(rows), "x": np.cos(rows), "g": rows % 5000})
    with pytest.raises(gk.LimitError, match="parm"):
        wide.dfbetas()
    assert wide.dfbetas("x").shape == (60_000, 1)


@pytest.mark.parametrize("model", [gk.glm, gk.ridge, gk.bayes_glm])
def test_terms_of_new_rows_add_up_to_the_linear_predictor(model):
    data = panel()
    fit = model("y ~ x * kind + year + firm + offset(log(size))", data, family="poisson")
    new = data.head(9).assign(year=2020)
    terms = fit.predict(new, "terms")
    total = terms.sum(axis=1, skipna=False) + terms.attrs["constant"] + np.log(new["size"])
    assert_close(total, fit.predict(new))
    assert_close(fit.predict(type="terms").mean(), np.zeros(5), atol=1e-12)


@pytest.mark.parametrize("cluster", [None, "site", ["site", "year"]])
def test_errors_of_terms_follow_a_robust_covariance(cluster):
    fit = gk.lm("y ~ poly(year, 2) + firm", panel()).robust(cluster=cluster)
    found = fit.predict(type="terms", interval="confidence", level=0.9, se_fit=True)
    x = fit.model_matrix() - fit.model_matrix().mean()
    for term, span in (("poly(year, 2)", slice(1, 3)), ("firm", slice(3, None))):
        own = x.to_numpy()[:, span]
        variances = np.vecdot(own @ fit.vcov.to_numpy()[span, span], own)
        assert_close(found["se_fit"][term], np.sqrt(np.where(variances < 0, np.nan, variances)))
    quantile = (fit.confint(0.9).iloc[1, 1] - fit.coefficients.iloc[1]) / fit.std_errors.iloc[1]
    assert_close(found["upr"] - found["fit"], quantile * found["se_fit"])


def test_terms_of_streamed_fits_and_lazy_rows():
    data = panel().dropna()
    held, lazy = gk.lm("y ~ x + firm", data), pl.from_pandas(data).lazy()
    streamed = gk.lm("y ~ x + firm", lazy)
    assert_close(streamed.predict(data, "terms"), held.predict(type="terms"))
    assert_close(held.predict(lazy, "terms").collect(), held.predict(type="terms"))
    errors = held.predict(lazy, "terms", se_fit=True).collect()
    assert_close(errors, held.predict(type="terms", se_fit=True))


def test_terms_that_cannot_be_estimated():
    fit = gk.lm("mpg ~ wt + w", MTCARS.assign(w=2 * MTCARS["wt"]))
    found = fit.predict({"wt": [2, 2], "w": [4, 5]}, "terms", se_fit=True)
    assert found.isna().sum(axis=1).tolist() == [0, 4]
    with pytest.warns(gk.SeparationWarning):
        fit = gk.glm("am ~ I(gear == 5) + wt", MTCARS, "binomial")
    assert np.isinf(fit.predict(type="terms", se_fit=True)["se_fit"]).all().tolist() == [
        True,
        False,
    ]
    assert fit.dfbetas().isna().all().tolist() == [False, True, False]
    assert len(fit.plot_terms().axes) == 2


def test_terms_are_drawn_against_their_variables():
    fit = gk.lm("mpg ~ log(wt) + factor(cyl) + I(hp / disp) + wt:qsec", MTCARS, subset="carb < 8")
    figure, rows = fit.plot_terms(), MTCARS[MTCARS["carb"] < 8]
    assert [ax.get_xlabel() for ax in figure.axes] == ["wt", "factor(cyl)", "I(hp/disp)"]
    assert "not drawn: wt:qsec" in figure.get_suptitle()
    x, y = figure.axes[0].lines[0].get_data()
    assert_close(y, fit.coefficients["log(wt)"] * (np.log(x) - np.log(rows["wt"]).mean()))
    points = figure.axes[0].collections[0].get_offsets()
    assert_close(points, np.column_stack([rows["wt"], fit.resid("partial")["log(wt)"]]))
    terms = fit.predict(type="terms")["factor(cyl)"].groupby(rows["cyl"]).mean()
    assert_close(figure.axes[1].lines[0].get_ydata(), terms)
    (ax,) = fit.plot_terms("log(wt)", residuals=False).axes
    assert len(ax.lines) == len(ax.collections) == 1


def test_terms_of_dates_and_of_many_rows_are_drawn():
    data = simulated(30_000).assign(day=pd.date_range("2020", periods=30_000, freq="h"))
    day, x = gk.glm("binary ~ day + bs(x, 4)", data, "binomial").plot_terms().axes
    assert day.lines[0].get_xdata().dtype.kind == "M"
    assert len(x.lines[0].get_xdata()) <= 501 and len(x.collections[0].get_offsets()) < 10_000


@pytest.mark.parametrize("weights", [None, "size"])
@pytest.mark.parametrize(("term", "others"), [("year", "x + firm"), ("firm", "x + year")])
def test_added_variables_are_residuals_of_the_smaller_model(term, others, weights):
    data = panel().dropna()
    fit = gk.lm("y ~ x + year + firm", data, weights=weights)
    x, y = fit.plot_added(term).collections[0].get_offsets().T
    smaller = fit.update(f"~ {others}")
    assert_close(y, smaller.residuals)
    if term == "year":
        assert_close(x, smaller.update("year ~ .").residuals)
    else:
        assert_close(x, fit.fitted_values - smaller.fitted_values)


def test_an_added_variable_of_a_glm_has_the_coefficient_as_its_weighted_slope():
    fit = gk.glm("carb ~ wt + factor(cyl)", MTCARS, "poisson")
    x, y = fit.plot_added("factor(cyl)6").collections[0].get_offsets().T
    slope = np.polyfit(x, y, 1, w=np.sqrt(fit.fitted_values))[0]
    assert_close(slope, fit.coefficients["factor(cyl)6"], 1e-4)


def test_bad_terms_are_named():
    fit = gk.lm("mpg ~ wt * hp + I(2 * wt)", MTCARS)
    calls = {
        "no one variable to draw wt:hp": lambda: fit.plot_terms("wt:hp"),
        "qsec is not a term": lambda: fit.plot_terms(["wt", "qsec"]),
        "'qsec'": lambda: fit.plot_added("qsec"),
        "no finite estimate": lambda: fit.plot_added("I(2 * wt)"),
        "intercept": lambda: fit.plot_added("(Intercept)"),
        "interval": lambda: fit.predict(type="terms", interval="prediction"),
        "no term": lambda: fit.update("~ 1").resid("partial"),
        "no sum of terms": lambda: gk.kernel_lm("dist ~ speed", CARS).resid("partial"),
    }
    for text, call in calls.items():
        with pytest.raises(gk.GlmkitError, match=text):
            call()


@pytest.mark.parametrize("model", [m for m in MODELS if "boxcox" in reference("assumptions")[m]])
def test_box_cox_matches_r(model):
    case, fit = fitted(model, "assumptions")
    found = gk.boxcox(fit)
    assert_close([found.power, *found.interval], case["boxcox"], atol=5e-4)


@pytest.mark.parametrize("lazy", [False, True])
def test_box_cox_is_the_likelihood_of_refits_with_weights_and_an_offset(lazy):
    data = pl.from_pandas(CARS).lazy() if lazy else CARS
    fit = gk.lm("dist ~ speed", data, weights="1 / speed", offset="log(speed)")
    found, logs = gk.boxcox(fit, level=0.9), np.log(CARS["dist"]).sum()
    for power in (-1, 0.3, 1):
        refit = fit.update(f"I((dist^({power}) - 1) / ({power})) ~ .")
        assert_close(found.loglik(power), refit.loglik + (power - 1) * logs)
    assert_close(found.loglik(0), fit.update("log(dist) ~ .").loglik - logs)
    falls = found.loglik(found.power).item() - found.loglik(found.interval)
    assert_close(2 * falls, [stats.chi2.ppf(0.9, 1)] * 2, 1e-5)


def test_box_cox_prints_and_draws_its_interval():
    found = gk.boxcox(gk.lm("dist ~ speed", CARS))
    assert "within the interval is sqrt(dist)" in str(found)
    curve, cutoff, *marks = found.plot().lines
    assert_close([mark.get_xdata()[0] for mark in marks], sorted([found.power, *found.interval]))
    assert_close(cutoff.get_ydata(), found.loglik(found.interval))
    assert_close(curve.get_ydata(), found.loglik(curve.get_xdata()))
    flat = gk.boxcox(gk.lm("I(dist + 1e4) ~ speed", CARS))
    assert (flat.power, flat.interval) == (-10, (-np.inf, np.inf))
    assert "still rises" in str(flat)


def test_box_cox_refusals():
    with pytest.raises(gk.DataError, match=r"I\(dist - 2\) goes down to 0"):
        gk.boxcox(gk.lm("I(dist - 2) ~ speed", CARS))
    with pytest.raises(gk.UnsupportedError, match="least squares"):
        gk.boxcox(gk.glm("dist ~ speed", CARS, "poisson"))


def test_a_terms_interval_has_its_coefficients_df():
    fit = gk.lm("Ozone ~ Wind + Temp", gk.dataset("airquality")).robust("CR2", cluster="Month")
    terms = fit.predict(type="terms", interval="confidence").iloc[0]
    half_widths = fit.confint().diff(axis=1).iloc[1:, 1] / 2
    assert_close(
        (terms["upr"] - terms["fit"]) / terms["fit"].abs(), half_widths / fit.coefficients[1:].abs()
    )
