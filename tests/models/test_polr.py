"""polr's estimates: against R, against the likelihood itself, and on awkward data."""

import io
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracle import assert_close, reference
from ordinal_cases import NOISES, information_and_scores, row_logliks, simulated
from scipy import optimize

import glmkit as gk

R = reference("ordinal")
DATA = simulated()
GRADES = ["poor", "fair", "good", "best"]
TEXT = DATA.assign(y=np.array(GRADES)[DATA["y"]])


def estimates(fit):
    return fit.tidy()[["estimate", "std_error"]].to_numpy()


def separated(*arguments, **options):
    with pytest.warns(gk.SeparationWarning) as caught:
        return gk.polr(*arguments, **options), str(caught[0].message)


@pytest.mark.parametrize("name", R["fits"])
def test_fits_are_clms(name):
    want = R["fits"][name]
    options = {option: want[option] for option in ("link", "weights", "subset")}
    fit = gk.polr(want["formula"], gk.dataset(want["data"]), **options)
    # clm ends the outer classes at 1e5, which loses a little of a Cauchy tail.
    rtol = 1e-4 if want["link"] == "cauchit" else 1e-6
    assert fit.vcov.index.tolist() == np.ravel(want["names"]).tolist()
    assert_close(estimates(fit).T, [want["estimates"], want["errors"]], rtol)
    assert_close([fit.loglik, fit.aic], [want["loglik"], want["aic"]], rtol)
    assert fit.df_residual == want["df_residual"]
    if want["profile"]:
        assert_close(fit.confint(), want["profile"], 5e-3, 5e-3 * np.ptp(want["profile"]))


@pytest.mark.parametrize("at", range(3))
def test_the_summary_is_laid_out_as_in_mass(at):
    formula, name = [
        ("spontaneous ~ parity + factor(case)", "infert"),
        ("carb ~ 1", "mtcars"),
        ("cut(Ozone, c(0, 20, 50, 200)) ~ log(Wind)", "airquality"),
    ][at]
    texts = str(gk.polr(formula, gk.dataset(name)).summary()), R["summaries"][at]
    assert texts[0].split("\n\n", 1)[1] == texts[1].split("\n\n", 1)[1]


@pytest.mark.parametrize("link", NOISES)
def test_errors_and_sandwiches_come_from_the_likelihood(link):
    fit = gk.polr("y ~ x + g + offset(o / 2)", DATA, link, weights="n")
    y, weights, offset = DATA["y"].to_numpy(), DATA["n"].to_numpy(), DATA["o"].to_numpy() / 2
    x, coef = fit.model_matrix().to_numpy()[:, 1:], estimates(fit)[:, 0]
    assert fit.loglik == pytest.approx(weights @ row_logliks(coef, x, y, link, offset))
    information, scores = information_and_scores(fit, y, weights, offset)
    halves, firms = scores @ np.linalg.inv(information), np.arange(len(y)) % 70
    assert np.abs(halves.sum(axis=0)).max() < 1e-6
    assert_close(fit.vcov, np.linalg.inv(information), 1e-3)
    assert_close(fit.robust().vcov, halves.T @ halves, 1e-3)
    sums = pd.DataFrame(halves).groupby(firms).sum().to_numpy()
    assert_close(fit.robust(cluster=firms).vcov, sums.T @ sums * 70 / 69, 1e-3)


@pytest.mark.parametrize("link", NOISES)
def test_two_classes_are_a_binomial_fit(link):
    fit = gk.polr("y > 1 ~ x + g", DATA, link)
    binomial = gk.glm("y <= 1 ~ x + g", DATA, "binomial", link=link)
    assert_close(np.r_[fit.thresholds, -fit.coefficients], binomial.coefficients, 1e-3)
    assert fit.deviance == pytest.approx(binomial.deviance)


ORDERED = {
    "pandas": ("y", TEXT.astype({"y": pd.CategoricalDtype(GRADES, ordered=True)})),
    "polars": ("y", pl.from_pandas(TEXT).cast({"y": pl.Enum(GRADES)})),
    "ordered": ('ordered(y, levels = c("poor", "fair", "good", "best"))', TEXT),
    "factor": ('factor(y, levels = c("poor", "fair", "good", "best"))', TEXT),
    "unused": ("y", TEXT.astype({"y": pd.CategoricalDtype(["a", *GRADES, "b"], ordered=True)})),
    "numbers": ("I(y^2 * 5)", DATA),
    "unordered numbers": ("y", DATA.astype({"y": pd.CategoricalDtype([2, 0, 3, 1])})),
    "bands": ("y", DATA.assign(y=pd.cut(DATA["y"] * 5, [-1, 1, 6, 11, 16]))),
    "cut": ("cut(y * 5, 4)", DATA),
}
ORDERED["arrow"] = "y", pa.Table.from_pandas(ORDERED["pandas"][1])
ORDERED["lazy"] = "y", ORDERED["polars"][1].lazy()
ORDERED["lazy text"] = ORDERED["ordered"][0], pl.from_pandas(TEXT).lazy()
ORDERED["dask"] = "y", dd.from_pandas(ORDERED["pandas"][1].sort_values("y", ignore_index=True), 3)


@pytest.mark.parametrize("way", ORDERED)
def test_each_way_of_giving_the_order(way):
    response, data = ORDERED[way]
    fit, wanted = gk.polr(f"{response} ~ x + z", data), gk.polr("y ~ x", DATA)
    assert_close(estimates(fit.update("~ . - z")), estimates(wanted), 1e-6)


@pytest.mark.parametrize(
    ("response", "data"),
    [
        ("y", TEXT),
        ("y", TEXT.astype({"y": "category"})),
        ("y", pl.from_pandas(TEXT).cast({"y": pl.Categorical})),
        ("y", pl.from_pandas(TEXT).lazy()),
        ("factor(y)", TEXT),
        ("ordered(y)", TEXT),
    ],
)
def test_labels_with_no_order_are_refused(response, data):
    with pytest.raises(gk.DataError, match=r"no order.*ordered\(y, levels.*Categorical.*Enum"):
        gk.polr(f"{response} ~ x", data)


def test_a_reversed_order_reverses_the_signs():
    fit, turned = gk.polr("y ~ x", DATA), gk.polr("ordered(y, levels = 3:0) ~ x", DATA)
    assert turned.thresholds.index.tolist() == ["3|2", "2|1", "1|0"]
    assert_close(-turned.coefficients, fit.coefficients)
    assert_close(-turned.thresholds[::-1], fit.thresholds)


def test_predictions_keep_the_order_and_new_rows_need_not():
    fit = gk.polr("y ~ x", ORDERED["pandas"][1])
    assert fit.predict({"x": [-9, 9]}).tolist() == ["poor", "best"]
    assert fit.predict().dtype == ORDERED["pandas"][1]["y"].dtype
    assert_close(fit.score(TEXT), fit.score())


@pytest.mark.parametrize(
    ("formula", "options", "error", "words"),
    [
        ("x ~ z", {}, gk.LimitError, "does not look like classes"),
        ("cbind(n, y) ~ x", {}, gk.DataError, "2 columns"),
        ("y ~ x", {"subset": "y == 1"}, gk.DataError, "only one class"),
        ("y ~ x", {"link": "log"}, gk.OptionError, "cauchit"),
    ],
)
def test_bad_calls_are_refused(formula, options, error, words):
    with pytest.raises(error, match=words):
        gk.polr(formula, DATA, **options)


def test_a_formula_keeps_its_intercept():
    with pytest.warns(gk.GlmkitWarning, match="thresholds are intercepts"):
        fit = gk.polr("y ~ 0 + g + x", DATA)
    assert fit.formula == "y ~ g + x"
    assert_close(estimates(fit), estimates(gk.polr("y ~ g + x", DATA)))


def test_an_aliased_column_is_named_and_limits_prediction():
    data = DATA.assign(twice=2 * DATA["x"] + 1)
    fit = gk.polr("y ~ x + twice + z", data)
    assert "singularities: twice." in str(fit.summary())
    new = pd.DataFrame({"x": 1, "twice": [3, 4], "z": 0})
    wanted = gk.polr("y ~ x + z", data).predict(new, "prob").mask(new["twice"] == 4)
    assert_close(fit.predict(new, "prob"), wanted)


@pytest.mark.parametrize("link", NOISES)
def test_a_level_in_one_end_class_is_separated(link):
    data = DATA.assign(y=DATA["y"].mask(DATA["g"] == 2, 3))
    fit, message = separated("y ~ x + g", data, link)
    rest = gk.polr("y ~ x + g", data, link, subset="g != 2")
    assert "estimates of g2 are infinite" in message
    assert_close(np.delete(estimates(fit), 2, axis=0), estimates(rest), 1e-4)
    assert fit.deviance == pytest.approx(rest.deviance)
    assert_close(fit.confint()[:2], rest.confint(), 1e-2)
    assert fit.confint().loc["g2"].tolist()[1] == np.inf
    with pytest.warns(gk.GlmkitWarning, match="needs an infinite coefficient"):
        assert fit.predict({"x": [0], "g": [7]}, unseen="average").isna().all()


def test_groups_that_share_no_class_leave_thresholds_infinite():
    data = DATA.assign(high=DATA["y"] > 1)
    fit, message = separated("y ~ x + high", data)
    binomial = gk.glm("y %% 2 ~ x + high", data, "binomial")
    assert "highTRUE, 1|2" in message
    assert fit.deviance == pytest.approx(binomial.deviance)
    assert_close(estimates(fit)[0], estimates(binomial)[1], 1e-4)


@pytest.mark.parametrize("lazy", [False, True])
def test_complete_separation_fits_every_row(lazy):
    data = pl.DataFrame({"x": DATA["x"].to_numpy(), "y": np.digitize(DATA["x"], [-1, 0, 1])})
    fit = separated("y ~ x", data.lazy() if lazy else data)[0]
    assert fit.deviance == 0
    assert fit.predict(data).tolist() == data["y"].to_list()


def test_separation_is_found_just_when_a_linear_program_finds_it():
    outcomes = set()
    for seed in range(40):
        data = simulated(11, 3, seed=seed)
        with warnings.catch_warnings(action="ignore"):
            fit = gk.polr("y ~ x + z + g", data, ("logit", "probit", "cloglog")[seed % 3])
        x, y, cuts = fit.model_matrix().to_numpy()[:, 1:], data["y"].to_numpy(), np.eye(2)
        upper, lower = np.c_[-x[y < 2], cuts[y[y < 2]]], np.c_[x[y > 0], -cuts[y[y > 0] - 1]]
        gains = np.vstack([upper, lower])
        best = optimize.linprog(-gains.sum(axis=0), -gains, np.zeros(len(gains)), bounds=(-1, 1))
        outcomes.add((best.fun < -1e-6, np.isinf(estimates(fit)[:, 1]).any(), fit.converged))
    assert outcomes == {(True, True, True), (False, False, True)}


@pytest.mark.parametrize("link", NOISES)
def test_extreme_weights_offsets_and_columns(link):
    plain = gk.polr("y ~ x + I(x^2) + I(x^3)", DATA, link)
    for weight in (1e-9, 1e12):
        fit = plain.update(weights=np.full(len(DATA), weight))
        assert_close(estimates(fit) * [1, weight**0.5], estimates(plain), 1e-4)
    shifted = plain.update(offset="1e4 + 0 * x")
    assert_close(shifted.thresholds - 1e4, plain.thresholds, 1e-5, 1e-6)
    years = gk.polr("y ~ t + I(t^2) + I(t^3)", DATA.assign(t=2000 + 10 * DATA["x"]), link)
    assert_close(estimates(years)[2] * 1e3, estimates(plain)[2], 1e-4)
    cancelled = gk.polr("y ~ x + o + offset(50 * o)", DATA, link)
    assert cancelled.deviance == pytest.approx(gk.polr("y ~ x + o", DATA, link).deviance)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_a_probability_too_small_for_a_float_keeps_its_logarithm(link):
    fit = gk.polr("y ~ x", DATA, link)
    eta = (x := np.array([-40.0, 2000])) * fit.coefficients["x"]
    scores, (first, *_, last) = fit.predict({"x": x}, "score").to_numpy(), fit.thresholds
    lowest = first - eta[1] if link == "cloglog" else NOISES[link].logcdf(first - eta[1])
    assert_close([scores[1, 0], scores[0, -1]], [lowest, NOISES[link].logsf(last - eta[0])], 1e-9)


def test_cauchit_gives_up_a_row_that_would_flatten_the_slope():
    data = DATA.copy()
    data.loc[0, ["x", "y"]] = 1e5, 0
    fit, rest = gk.polr("y ~ x", data, "cauchit"), gk.polr("y ~ x", data[1:], "cauchit")
    assert_close(fit.coefficients, rest.coefficients, 0.03)


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_cauchit_is_at_the_highest_of_the_peaks_that_scipy_finds(seed):
    data = simulated(22, 4, seed=seed)
    fit, rng = gk.polr("y ~ x + z + o", data, "cauchit"), np.random.default_rng(0)
    x, y = data[["x", "z", "o"]].to_numpy(), data["y"].to_numpy()

    def deviance(free):
        cuts = np.r_[-np.inf, np.cumsum([free[3], *np.exp(free[4:])]), np.inf]
        angles = np.arctan(cuts[[y, y + 1]] - x @ free[:3])
        return -2 * np.log((angles[1] - angles[0]) / np.pi).sum()

    with np.errstate(all="ignore"):
        peaks = [optimize.minimize(deviance, rng.normal(0, 3, 6)).fun for _ in range(12)]
    assert fit.deviance == pytest.approx(np.nanmin(peaks), abs=1e-5)


@pytest.mark.parametrize("rare", [False, True])
def test_many_rows_give_the_fit_of_their_counts(rare):
    data = simulated(30_000, 40).assign(x=lambda d: d["x"].round())
    if rare:  # The sample that gives a start has neither class.
        data["y"] = np.r_[data["y"][:10] * 2, 3, 99, data["y"][12:] * 2]
    counts = data.groupby(["y", "x", "g"], observed=True).size().reset_index(name="n")
    fit, wanted = gk.polr("y ~ x + g", data), gk.polr("y ~ x + g", counts, weights="n")
    assert_close(estimates(fit), estimates(wanted), 1e-4)
    assert_close([fit.bic, fit.df_residual], [wanted.bic, wanted.df_residual])


@pytest.mark.parametrize(
    ("terms", "link"),
    [("x * g", "logit"), ("C(g, contr.sum) + x", "probit"), ("g + I(x + 99)", "cauchit")],
)
def test_a_coded_factor_gives_the_fit_of_its_columns(terms, link):
    data = simulated(3000, levels=42)
    fit = gk.polr(f"y ~ {terms}", data, link)
    dense = gk.polr("y ~ x", {"y": data["y"], "x": fit.model_matrix().to_numpy()[:, 1:]}, link)
    assert_close(estimates(fit), estimates(dense), 1e-5)
    for options in ({}, {"cluster": data.index % 99}):
        assert_close(fit.robust(**options).vcov, dense.robust(**options).vcov, 1e-4)


def test_a_loaded_fit_keeps_what_is_aliased_infinite_and_robust():
    data = simulated(900, levels=45).assign(year=lambda d: 2000 + d["z"])
    data["y"] = data["y"].mask(data["g"] == 2, 0)
    fit = separated("y ~ year + g + x + I(2 * x)", data, "probit", offset="o / 9")[0].robust()
    fit.save(file := io.BytesIO())
    loaded = gk.load(io.BytesIO(file.getvalue()))
    assert str(loaded.summary()) == str(fit.summary())
    assert_close(loaded.vcov, fit.vcov)
    assert_close(loaded.predict(data, "prob"), fit.predict(data, "prob"))
    with pytest.raises(gk.DataError, match="training rows"):
        loaded.test("proportional-odds")
