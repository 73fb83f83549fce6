"""zeroinfl and hurdle: against pscl, against a likelihood written by hand, and at their limits."""

import io
import re

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracle import assert_close, numbers, reference
from scipy import optimize, special, stats
from two_parts import ByHand

import glmkit as gk

R = reference("zeros")
DATA = pd.DataFrame({name: v if name == "g" else numbers(v) for name, v in R["data"].items()})
WHOLE = DATA.dropna()
CASES = [name for name in R if name != "data"]
CALLS = {
    "plain": ("y ~ x + g | z", {}),
    "offsets": ("y ~ x * g | z + offset(t / 5)", {"offset": "log(t)", "subset": "x > -1.5"}),
    "shared": ("y ~ x + z + offset(log(t))", {}),
    "weighted": ("y ~ 0 + g + x | z", {"weights": "w"}),
}
MODELS = pytest.mark.parametrize("model", [gk.zeroinfl, gk.hurdle])


def fit_of(case, data=DATA):
    model, dist, call = case.split()
    return getattr(gk, model)(CALLS[call][0], data, dist, **CALLS[call][1])


def reloaded(fit):
    fit.save(file := io.BytesIO())
    file.seek(0)
    return gk.load(file)


@pytest.mark.parametrize("case", CASES)
def test_estimates_are_pscls(case):
    fit, want = fit_of(case), R[case]
    assert fit.coefficients.index.tolist() == want["names"]
    assert_close(fit.coefficients, want["coefficients"], atol=1e-5)
    assert_close(fit.vcov, want["vcov"], 1e-3, 1e-6)
    figures = fit.robust(frequencies=True) if "weighted" in case else fit
    for name in ("loglik", "aic", "bic", "df_residual"):
        assert_close(getattr(figures, name), want[name], 1e-10)
    if "negbin" in case:
        assert_close(fit.theta, want["theta"], 1e-5)
        assert_close(fit.theta_std_error / fit.theta, want["log_theta_error"], 1e-4)


@pytest.mark.parametrize("case", [case for case in CASES if "text" in R[case]])
def test_predictions_residuals_and_summary_are_pscls(case):
    fit, want = fit_of(case), R[case]
    for each in (fit, reloaded(fit)):
        for type in ("response", "count", "zero", "prob"):
            assert_close(each.predict(DATA.head(4), type), want[type], 1e-4, 1e-9)
    assert_close(fit.residuals.head(6), want["pearson"], 1e-5)
    if "sandwich" in want:
        assert_close(fit.robust().vcov, want["sandwich"], 1e-3, 1e-6)

    def layout(text):
        # pscl's errors come from a numerical Hessian, so their last digits differ.
        lines = text[text.index("Pearson") :].splitlines()
        kept = [line for line in lines if not line.startswith(("Number of", "  (2 obs"))]
        return [re.sub(r"\d", "0", line).rstrip() for line in kept]

    assert layout(str(fit.summary())) == layout(want["text"])


@MODELS
@pytest.mark.parametrize("kind", ["lazy", "dask"])
def test_streamed_data_gives_the_same_fit(model, kind):
    case = f"{model.__name__} negbin offsets"
    lazy = pl.from_pandas(DATA).lazy() if kind == "lazy" else dd.from_pandas(DATA, 2)
    fit, want = fit_of(case, lazy), fit_of(case)
    assert_close(fit.coef_table(), want.coef_table(), 1e-6)
    assert_close(fit.robust().vcov, want.robust().vcov, 1e-6)
    assert "Pearson" not in str(reloaded(fit).summary())


@MODELS
def test_far_columns_and_extreme_weights_change_nothing(model):
    near = model("y ~ x + I(x^2) + I(x^3) | z", WHOLE, "negbin")
    moved = WHOLE.assign(x=2000 + 5 * WHOLE["x"], z=1.7e9 + 1e3 * WHOLE["z"])
    far, units = near.update(data=moved), np.array([125, 1e3])
    assert_close(far.fitted_values, near.fitted_values, 1e-5)
    for errors in (lambda fit: fit.std_errors, lambda fit: fit.robust().std_errors):
        assert_close(errors(far).iloc[[3, 5]] * units, errors(near).iloc[[3, 5]], 1e-4)
    for weight in (1e-8, 1e8):
        assert_close(near.update(weights=f"{weight}+0*w").coefficients, near.coefficients, 1e-5)


@MODELS
@pytest.mark.parametrize("zero_part", ["year + g", "year + h", "C(g, contr.sum)"])
def test_wide_factors_give_the_fit_of_their_columns(model, zero_part):
    rng, rows = np.random.default_rng(3), 4800
    g, h, x = np.arange(rows) % 150, rng.integers(6, size=rows), rng.normal(size=rows)
    y = rng.poisson(np.exp(2 + x / 4) * rng.gamma(9, 1 / 9, rows)) * (rng.random(rows) < 0.5)
    frame = pd.DataFrame({"y": y, "year": 2000 + x, "g": pd.Categorical(g), "h": pd.Categorical(h)})
    fit = model(f"y ~ year + g | {zero_part}", frame, "negbin")
    x = fit.model_matrix()
    parts = {name: x.filter(like=f"{name}_").to_numpy()[:, 1:] for name in ("count", "zero")}
    dense = model("y ~ count | zero", parts | {"y": y}, "negbin")
    assert_close(fit.coef_table().iloc[:, :2], dense.coef_table().iloc[:, :2], 1e-4)
    assert_close(fit.robust().std_errors, dense.robust().std_errors, 1e-4)
    assert_close(reloaded(fit).std_errors, fit.std_errors)


@MODELS
def test_many_rows_give_the_fit_of_their_weights(model):
    few = model("y ~ x + g | z", WHOLE, "negbin", weights="40 * w")
    many = few.update(data=WHOLE.loc[WHOLE.index.repeat(40 * WHOLE["w"])], weights=None)
    assert_close(many.coef_table().iloc[:, :2], few.coef_table().iloc[:, :2], 1e-4)


@pytest.mark.parametrize("copies", [1, 8])
def test_the_higher_of_two_peaks_is_found(copies):
    """Zeros are common at both ends of x, and the zero part can explain only one."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    y = rng.poisson(np.exp(0.4 * x - 1)) * (rng.random(500) > special.expit(x**2 - x - 1))
    fit = gk.zeroinfl("y ~ x", {"x": np.tile(x, copies), "y": np.tile(y, copies)})
    hand = ByHand(gk.zeroinfl("y ~ x", {"x": x, "y": y}), y)
    starts = [-1, 0.5, -20, 15], [-1, 0, -2, -3]
    peaks = [-optimize.minimize(lambda b: -hand.rows(b).sum(), start).fun for start in starts]
    assert np.ptp(peaks) > 3
    assert_close(fit.loglik / copies, max(peaks))


def plain_counts(seed, rows):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "z": rng.normal(size=rows)})
    frame["g"] = rng.choice(list("abc"), rows)
    return frame.assign(y=rng.poisson(np.exp(seed % 2 + 0.4 * frame["x"])))


@pytest.mark.parametrize(("seed", "rows"), [(21, 100), (26, 1000), (46, 300)])
def test_zeros_that_chance_puts_at_an_edge_are_not_excess_ones(seed, rows):
    frame = plain_counts(seed, rows)
    with pytest.warns(gk.BoundaryWarning, match="no excess zeros"):
        fit = gk.zeroinfl("y ~ x + z", frame)
    plain = gk.glm("y ~ x + z", frame, "poisson")
    assert_close(fit.coef_table().iloc[:3, :2], plain.coef_table().iloc[:, :2], 1e-4)
    assert_close(fit.loglik, plain.loglik, 1e-10)


@pytest.mark.filterwarnings("ignore::glmkit.BoundaryWarning")
def test_a_term_that_lowers_the_likelihood_has_a_ratio_of_zero():
    frame = plain_counts(21, 100)
    large, small = gk.zeroinfl("y ~ x + z", frame), gk.zeroinfl("y ~ x + z | x", frame)
    assert small.loglik > large.loglik + 0.1
    for table in large.drop1(test="Chisq"), small.add1(["zero_z"], test="Chisq"):
        assert table.to_frame().loc["zero_z", ["LRT", "Pr(>Chi)"]].tolist() == [0, 1]


def test_many_zeros_at_an_edge_are_cut_off():
    frame = plain_counts(1, 300)
    frame.loc[frame["z"] > 1, "y"] = 0
    with pytest.warns(gk.SeparationWarning), pytest.warns(gk.BoundaryWarning, match="cuts off"):
        fit = gk.zeroinfl("y ~ x | z", frame)
    assert_close(fit.loglik, gk.glm("y ~ x", frame, "poisson", subset="z <= 1").loglik)


def test_a_zero_part_that_gains_nothing_is_named():
    assert "no sign of excess zeros" in str(gk.zeroinfl("y ~ x", plain_counts(10, 300)).check())
    assert "excess" not in str(gk.zeroinfl("y ~ x | z", DATA).check())
    with pytest.warns(gk.SeparationWarning), pytest.warns(gk.BoundaryWarning, match="no sign"):
        fit = gk.zeroinfl("y ~ x + g", plain_counts(7, 300))
    assert [finding.kind for finding in fit.check()] == ["separation", "boundary"]
    assert str(reloaded(fit).summary()) == str(fit.summary())


def underdispersed():
    return WHOLE.assign(y=np.random.default_rng(1).binomial(6, special.expit(WHOLE["x"] / 4 - 1)))


@pytest.mark.parametrize("formula", ["y ~ x | 1", "I(y + 1) ~ x | x + g"])
def test_no_excess_zeros_give_the_glm(formula):
    frame = underdispersed()
    with pytest.warns(gk.BoundaryWarning, match="no excess zeros.*poisson"):
        fit = gk.zeroinfl(formula, frame)
    plain = gk.glm(formula.partition("|")[0], frame, "poisson")
    assert_close(fit.coef_table().iloc[:2, :2], plain.coef_table().iloc[:, :2], 1e-4)
    assert_close(fit.loglik, plain.loglik, 1e-10)
    assert np.isinf(fit.std_errors.iloc[2:]).all()
    assert fit.predict({"x": [-50, 50], "g": "a"}, "zero").max() < 1e-12
    assert fit.confint().loc["zero_(Intercept)"].iloc[0] == -np.inf
    assert [finding.kind for finding in fit.check()] == ["boundary"]
    assert str(reloaded(fit).summary()) == str(fit.summary())


@MODELS
def test_an_infinite_theta_gives_the_poisson_fit(model):
    frame = underdispersed().assign(y=lambda d: (d["y"] + 1) * (d["z"] * 7 % 1 > 0.4))
    with pytest.warns(gk.BoundaryWarning, match="theta = infinity"):
        fit = model("y ~ x | z", frame, "negbin")
    poisson = model("y ~ x | z", frame)
    assert fit.theta == np.inf and np.isnan(fit.theta_std_error)
    assert_close(fit.coef_table(), poisson.coef_table(), 1e-4)
    assert_close(fit.aic, poisson.aic + 2)


def test_a_hurdles_theta_of_zero_gives_the_logarithmic_series():
    y = np.repeat([0, 1, 2, 3, 9, 60], [50, 70, 10, 4, 2, 1])
    with pytest.warns(gk.BoundaryWarning, match="logarithmic"):
        fit = gk.hurdle("y ~ 1", {"y": y}, "negbin")
    series = optimize.minimize_scalar(
        lambda p: -stats.logser.logpmf(y[50:], p).sum(), bounds=(0, 1)
    )
    assert_close(fit.loglik, stats.bernoulli.logpmf(y > 0, 87 / 137).sum() - series.fun)
    assert_close(fit.fitted_values[0], y.mean(), 1e-5)


def test_a_hurdle_with_no_zeros_is_the_truncated_count():
    with pytest.warns(gk.BoundaryWarning, match="no zeros"):
        fit = gk.hurdle("y ~ x", WHOLE, "negbin", subset="y > 0")
    whole = gk.hurdle("y ~ x", WHOLE, "negbin")
    assert_close(fit.coef_table().iloc[:2], whole.coef_table().iloc[:2], 1e-4)


@pytest.mark.parametrize(
    ("model", "formula", "level_c", "infinite"),
    [
        (gk.zeroinfl, "y ~ x + g | z", "0", ["count_gc"]),
        (gk.zeroinfl, "y ~ x | z + g", "0", ["zero_gc"]),
        (gk.zeroinfl, "y ~ x + g | z + g", "0", ["count_gc", "zero_gc"]),
        (gk.zeroinfl, "y ~ x | z + g", "y + 1", ["zero_gc"]),
        (gk.hurdle, "y ~ x + g | z", "1 * (y > 0)", ["count_gc"]),
        (gk.hurdle, "y ~ x + g | z + g", "0", ["zero_gc"]),
    ],
)
def test_separation_in_either_part_is_named(model, formula, level_c, infinite):
    is_c = WHOLE["g"] == "c"
    frame = WHOLE.assign(y=WHOLE["y"].mask(is_c, WHOLE.eval(level_c)))
    with pytest.warns(gk.SeparationWarning, match=infinite[0]):
        fit = model(formula, frame, "negbin")
    assert fit.converged and fit.std_errors[np.isinf(fit.std_errors)].index.tolist() == infinite
    assert np.isinf(fit.confint(parm=infinite)).any(axis=1).all()
    if level_c == "0":
        rest = model(formula, frame[~is_c], "negbin")
        assert_close(fit.coef_table().loc[rest.coefficients.index], rest.coef_table(), 1e-3)
        assert_close(fit.loglik, rest.loglik)
        assert fit.fitted_values[is_c].max() < 1e-8


@MODELS
def test_aliasing_in_either_part_is_named(model):
    frame = WHOLE.assign(twice=2 * WHOLE["x"], later=WHOLE["z"] + 1)
    fit, plain = model("y ~ x + twice | z + later", frame), model("y ~ x | z", frame)
    assert fit.coefficients[fit.coefficients.isna()].index.tolist() == ["count_twice", "zero_later"]
    assert_close(fit.coef_table().dropna(), plain.coef_table(), 1e-5)
    assert str(fit.summary()).count("1 not defined because of singularities") == 2
    new = {"x": 1, "twice": [2, 3, 2], "z": 0, "later": [1, 1, 2]}
    assert fit.predict(new, "link").isna().to_numpy().tolist() == [[0, 0], [1, 0], [0, 1]]


def test_a_hurdle_has_no_count_for_a_level_of_only_zeros():
    is_c = WHOLE["g"] == "c"
    fit = gk.hurdle("y ~ g | z", WHOLE.assign(y=WHOLE["y"].mask(is_c, 0)))
    assert fit.fitted_values.isna().equals(is_c.rename("fitted_values"))
    assert fit.predict(type="prob", at=0).notna().all(axis=None)


@MODELS
@pytest.mark.parametrize(
    ("formula", "error", "words"),
    [
        ("x ~ z", gk.DataError, "negative"),
        ("t ~ z", gk.DataError, "not whole"),
        ("I(0 * y) ~ z", gk.DataError, "zero in every row"),
        ("I(1e11 * y) ~ z", gk.LimitError, "limit"),
        ("y ~ 0", gk.FormulaError, "intercept or a term"),
    ],
)
def test_what_cannot_be_fitted_is_refused(model, formula, error, words):
    with pytest.raises(error, match=words):
        model(formula, DATA)


def test_wrong_options_are_refused():
    with pytest.raises(gk.OptionError, match="negbin"):
        gk.hurdle("y ~ x", DATA, "nb")
    fit = gk.hurdle("I(100 * y) ~ x", DATA, "negbin")
    for options in ({"at": 1}, *({"type": "prob", "at": at} for at in (-1, 0.5, "a", []))):
        with pytest.raises(gk.OptionError, match="at"):
            fit.predict(**options)
    with pytest.raises(gk.LimitError, match="at=range"):
        fit.predict(type="prob")
    with pytest.raises(gk.OptionError, match="F test"):
        fit.drop1("F")


@MODELS
def test_profile_limits_lower_the_likelihood_by_the_quantile(model):
    fit = model("y ~ I(x + 100) | z", WHOLE, "negbin")
    limits, held = fit.confint(), {"zero_z": "I(x + 100) | offset({} * z)"}
    held["count_(Intercept)"] = "0 + I(x + 100) + offset({} + 0 * x) | z"
    for name, terms in held.items():
        falls = [fit.loglik - fit.update(f"~ {terms.format(v)}").loglik for v in limits.loc[name]]
        assert_close(falls, [stats.chi2.ppf(0.95, 1) / 2] * 2, 2e-3)


@MODELS
def test_effects_allow_for_theta_and_for_each_parts_offset(model):
    fit = model("y ~ x + g + offset(x / 3) | z + offset(log(t) - x)", WHOLE, "negbin")

    def average(**changes):
        return fit.predict(WHOLE.assign(**changes)).mean()

    slope = (average(x=WHOLE["x"] + 1e-5) - average(x=WHOLE["x"] - 1e-5)) / 2e-5
    assert_close(fit.margins("x").to_frame()["estimate"], slope, 1e-5)
    gap = average(g="b", t=2) - average(g="a", t=2)
    assert_close(fit.margins("g", at={"t": 2}).to_frame()["estimate"].iloc[0], gap)
    first, hand = WHOLE.head(1), ByHand(fit, WHOLE["y"])
    at = {name: first[name].item() for name in "xzgt"}
    gradient = hand.slopes(hand.means)[:, 0]
    error = np.sqrt(gradient @ np.linalg.solve(hand.information(), gradient))
    found = fit.emmeans("g", at=at).to_frame()[["estimate", "std_error"]]
    assert_close(found, [fit.predict(first).item(), error], 1e-4)
    links = fit.emmeans("g", at=at, type="link").to_frame()["estimate"]
    assert_close(links, fit.predict(first, "link"))
    assert_close(fit.predict(first, "link", offset=0), links - [at["x"] / 3, 0])


@MODELS
def test_scopes_name_a_term_in_one_part_or_in_both(model):
    fit = model("y ~ x + z | z", WHOLE, "negbin")
    for table, rows in (
        (fit.drop1(scope="x"), "count_x"),
        (fit.drop1(scope="z"), "count_z zero_z"),
        (fit.drop1(scope=["zero_z"]), "zero_z"),
        (fit.add1("~ . + x"), "zero_x"),
        (fit.add1(["zero_t", "g"]), "count_g zero_t zero_g"),
        (fit.add1("~ . + x:z | ."), "count_x:z"),
    ):
        assert table.to_frame().index[1:].tolist() == rows.split()
    with pytest.raises(gk.OptionError, match="zero_x is not a term"):
        fit.drop1(scope="zero_x")
    start = fit.update("~ 1")
    assert gk.step(start, "~ x + z + g", k=12, trace=False).formula == "y ~ x | z"


@MODELS
def test_tests_of_terms_agree_with_refits(model):
    fit = model("y ~ x * g | z * g", WHOLE, "negbin")
    summed = fit.update(contrasts={"g": "contr.sum"})
    table = gk.anova(fit, type=3).to_frame()
    assert_close(table.iloc[:, 0], summed.drop1("Chisq", "~ .").to_frame()["LRT"].iloc[1:], 1e-5)
    small = fit.update("~ . | z + g")
    wald = gk.anova(small, fit.robust()).to_frame()["Chisq"].iloc[1]
    assert_close(wald, fit.robust().hypothesis(["`zero_z:gb`", "`zero_z:gc`"]).joint.statistic)
    rao = gk.anova(small, fit, test="Rao").to_frame().iloc[1]
    assert_close(rao["Rao"], rao["Deviance"], 0.15)


@MODELS
def test_the_poisson_is_tested_on_the_boundary(model):
    poisson, spread = (model("y ~ x | z", WHOLE, dist) for dist in ("poisson", "negbin"))
    p_value = stats.chi2.sf(2 * (spread.loglik - poisson.loglik), 1) / 2
    assert_close(gk.anova(spread, poisson).to_frame().iloc[1, -1], p_value)
    for fit in (poisson, spread):
        assert_close(fit.test("dispersion").to_frame()["p_value"], p_value)
    assert [finding.kind for finding in poisson.check()] == ["overdispersion"]
    assert not spread.check()
    with pytest.raises(gk.DataError, match="families"):
        gk.anova(gk.zeroinfl("y ~ x | z", WHOLE), gk.hurdle("y ~ x | z", WHOLE))


@MODELS
def test_a_robust_fit_keeps_thetas_error_and_takes_a_given_covariance(model):
    fit = model("y ~ x | z", WHOLE, "negbin")
    hand = ByHand(fit, WHOLE["y"])
    shares = np.linalg.solve(hand.information(), hand.slopes(hand.rows))[-1]
    assert_close(reloaded(fit.robust()).theta_std_error, fit.theta * np.linalg.norm(shares), 1e-4)
    assert_close(reloaded(fit.robust(vcov=4 * fit.vcov)).std_errors, 2 * fit.std_errors)


@MODELS
@pytest.mark.parametrize("dist", ["poisson", "negbin"])
def test_draws_follow_the_probabilities_and_have_normal_quantile_residuals(model, dist):
    fit = model("y ~ x | z", WHOLE, dist)
    drawn = fit.simulate(60, seed=2)
    expected = fit.predict(type="prob", at=range(8)).sum() * 60
    observed = [(drawn == count).sum(axis=None).sum() for count in range(8)]
    assert ((observed - expected) ** 2 / expected).sum() < stats.chi2.ppf(0.999, 8)
    again = fit.update(data=pd.concat(WHOLE.assign(y=drawn[name]) for name in drawn.columns[:10]))
    assert stats.kstest(again.resid("quantile"), "norm").pvalue > 0.01


@MODELS
def test_the_rootogram_hangs_the_observed_from_the_expected(model):
    fit = model("y ~ x | z", WHOLE, "negbin", weights="w")
    ax = fit.plot_rootogram(6)
    assert_close(ax.lines[0].get_ydata() ** 2, WHOLE["w"] @ fit.predict(type="prob", at=range(7)))
    observed = WHOLE.groupby("y")["w"].sum().head(7)
    assert_close([bar.get_height() ** 2 for bar in ax.patches], observed)
    bars = fit.update("I(30 * y) ~ .").plot().axes[0].patches
    assert len(bars) <= 51 and bars[0].get_height() ** 2 == pytest.approx(observed[0])
    plt.close("all")


def test_reports_tell_the_parts_apart():
    fit = gk.hurdle("y ~ g | x + g", WHOLE)
    names = [f"{part}_g{level}" for part in ("count", "zero") for level in "abc"]
    assert fit.ratios().to_frame().index.drop("zero_x").tolist() == names
    renamed = gk.compare(fit, keep="g", rename={"g": "Group"})
    assert "count_Group b" in str(renamed) and "zero_Group b" in str(renamed)
