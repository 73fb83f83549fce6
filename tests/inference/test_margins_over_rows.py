"""Marginal effects by group, at values, on other rows and as ratios."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from diagnostic_cases import panel, simulated
from effect_cases import fit_of, words
from every_model import DATA, weighted
from oracle import assert_close, reference
from scipy import special

import glmkit as gk
from glmkit.errors import DataError, InputTypeError, LimitError, OptionError, SeparationWarning
from glmkit.kernels import Gaussian, Spectrum


def effects(fit, *variables, **options):
    return fit.margins(*variables, **options).to_frame()[["estimate", "std_error"]]


def loaded(fit):
    fit.save(file := io.BytesIO())
    return gk.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("name", reference("margins"))
def test_effects_match_their_definition_in_r(name):
    case = reference("margins")[name]
    options, (estimates, errors) = dict(case["options"]), np.transpose(case["values"])
    if "newdata" in options:
        options["newdata"] = gk.dataset(case["model"]["data"]).query(options["newdata"])
    # R's values are for a factor's last level.
    got = fit_of(case["model"]).margins(case["variable"], **options).to_frame()[-len(errors) :]
    half = special.stdtrit(got["df"], 0.975).to_numpy() * errors
    want = np.array([estimates, estimates - half, estimates + half])
    want = np.exp(want) if "comparison" in options else want
    assert_close(got[["estimate", "conf_low", "conf_high"]].T, want, 5e-5)
    assert_close(got["statistic"], estimates / errors, 2e-5)
    assert_close(got["std_error"], errors * (want[0] if "comparison" in options else 1), 2e-5)


@pytest.mark.parametrize("model", ["lm", "glm", "ridge", "multinom", "lda", "kernel_glm"])
@pytest.mark.parametrize("comparison", ["difference", "ratio"])
def test_groups_and_values_are_other_rows(model, comparison):
    fit, at = weighted(model), {"z": [0, 1], "x": 0.5}
    whole = effects(fit, by="side", at=at, comparison=comparison)
    assert whole.index.names[:4] == ["term", "z", "x", "side"]
    for z, side in (0, "right"), (1, "left"):
        rows = DATA[DATA["side"] == side].assign(z=z, x=0.5)
        want = effects(fit, newdata=rows, comparison=comparison)
        assert_close(whole.xs((z, side), level=["z", "side"]), want, 1e-6)
    assert_close(effects(fit, newdata=DATA), effects(fit))


@pytest.mark.parametrize(
    "formula", ["x + far + factor(f)", "x * g + far + factor(f) + z:factor(f)"]
)
def test_groups_across_blocks_wide_factors_and_centred_columns(formula):
    data = simulated(40_000).assign(f=lambda d: d.index % 41, far=lambda d: 1e4 + d["trials"])
    data = data.assign(shop=data.index * 7 % 1000, z=data["z"].where(data.index % 50 > 0))
    fit, names = gk.glm(f"binary ~ {formula}", data, "binomial", subset="x < 2"), ["x", "f"]
    found = effects(fit, names, by="shop")
    for shop in (3, 998):
        rows = data.query("shop == @shop and x < 2")
        assert_close(found.xs(shop, level="shop"), effects(fit, names, newdata=rows), 1e-6)


@pytest.mark.parametrize(
    ("model", "formula"),
    [
        (gk.polr, "pmin(n, 3) ~ x + f"),
        (gk.zeroinfl, "n ~ x + f | x"),
        (gk.hurdle, "n ~ x | x + f"),
        (gk.hurdle, "n ~ x + f"),
    ],
)
def test_many_levels_under_several_predictors_are_each_level_s_own(model, formula):
    rng, rows = np.random.default_rng(0), np.arange(6000)
    data = pd.DataFrame({"x": rng.normal(size=6000), "f": (rows % 60).astype(str), "by": rows % 7})
    data["n"] = rng.poisson(np.exp(0.3 * data["x"] + rows % 60 / 60)) * (rng.random(6000) > 0.3)
    fit = model(formula, data)
    found = effects(fit, "f", by="by", comparison="ratio")
    means = [
        fit.predict(data.assign(f=level), type="prob" if model is gk.polr else "response")
        for level in ("0", "9")
    ]
    first, last = (np.ravel(each.groupby(data["by"]).mean()) for each in means)
    assert_close(found["estimate"][-len(last) :], last / first, 1e-10)
    # Beside an offset that reads it, a column takes each of its values in turn.
    slowly = model(formula.replace("f", "f + offset(0 * (f == '0'))"), data)
    assert_close(found, effects(slowly, "f", by="by", comparison="ratio"), 1e-6)


def test_the_labels_of_groups():
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(90) % 2, "D")
    data = simulated(90).assign(day=days, note=["b", None, "A"] * 30)
    fit = gk.glm("count ~ x", data, "poisson")
    assert list(effects(fit, by="day").index) == [("x", days[0]), ("x", days[1])]
    assert list(effects(fit, by="note").index.get_level_values("note")) == ["A", "b", "NA"]
    assert effects(fit, by="g * (z > 1.5)").index[:2].tolist() == [("x", "a", 0), ("x", "a", 1)]
    assert_close(effects(fit, by="1"), effects(fit))


@pytest.mark.parametrize(
    "terms",
    [
        "log(size) + kind * x + open",
        "relevel(factor(kind), 'c') + factor(year) + poly(size, 2) + offset(x / 9)",
        "floor(year / 3) + I(x > 0) + cut(size, 2) + as.numeric(open)",
    ],
)
def test_a_fit_without_its_rows_takes_new_ones(terms):
    data, options = panel(), {"family": "poisson", "weights": "size"}
    fit = gk.glm(f"y ~ {terms}", data, **options)
    streamed = gk.glm(f"y ~ {terms}", pl.from_pandas(data).lazy(), **options)
    few = data.query("kind == 'b' and open") if "floor" not in terms else data
    for other in (loaded(fit), streamed):
        got = effects(other, newdata=pl.from_pandas(few), by="size")
        pd.testing.assert_frame_equal(got, effects(fit, newdata=few, by="size"), rtol=1e-5)
        assert ("only the steps" in words(other.margins(newdata=few))) == ("floor" in terms)
        with pytest.raises(DataError, match="newdata="):
            other.margins()


def test_one_new_row_has_every_level_step_and_an_accurate_slope():
    data = simulated(300).assign(small=lambda d: d["z"] * 1e-9)
    fit = gk.lm("normal ~ log(small) + g + ifelse(x > 0, 1, 0)", data)
    row, b = {"small": 1.1e-9, "g": "c", "x": -1}, fit.coefficients.to_numpy()
    assert_close(effects(fit, newdata=row)["estimate"], [b[1] / 1.1e-9, *b[2:]], atol=0)
    for each, options in (loaded(fit), {"newdata": row}), (fit, {"at": {"small": 1.1e-9}}):
        assert_close(effects(each, "small", **options)["estimate"], b[1] / 1.1e-9)


def test_the_weights_of_new_rows():
    data = simulated(200)
    fit = gk.glm("cbind(wins, trials - wins) ~ x + g", data, "binomial", weights="rare")
    assert_close(effects(fit, newdata=data), effects(fit))
    assert "weighted by rare * (wins + trials - wins)" in words(fit.margins(newdata=data))
    assert f"no weight: {(data['rare'] == 0).sum()}" in words(fit.margins(newdata=data))
    bare, p = fit.margins("x", newdata=data[["x", "g"]]), fit.predict(data, "response")
    assert_close(bare.to_frame()["estimate"], (p * (1 - p)).mean() * fit.coefficients["x"])
    assert "200 rows of newdata, with equal weights" in words(bare)


def test_arrays_stay_with_the_fit_s_own_rows():
    data = simulated(200)
    fit = gk.glm("count ~ x + g", data, "poisson", weights=data["trials"], offset=data["z"])
    named = gk.glm("count ~ x + g", data, "poisson", weights="trials", offset="z")
    assert_close(effects(fit, at={"x": 1}, by="g"), effects(named, at={"x": 1}, by="g"))
    with pytest.raises(DataError, match="offset was given as an array"):
        fit.margins(newdata=data)


def test_new_rows_of_a_string_kernel():
    data = DATA.assign(text=DATA["g"] + DATA["kind"])
    fit = gk.kernel_lm("size ~ text + x", data, Spectrum([1, 1]) * Gaussian(), penalty=1)
    new = data.assign(text=data["text"].where(data["side"] == "left"))
    assert_close(effects(fit, newdata=new), effects(fit, by="side")[:1])


def test_ratios_under_a_log_link_are_the_coefficients():
    data = simulated(300)
    fit = gk.glm("count ~ x + binary + g + I(z > 1.5)", data, "poisson").robust(cluster="trials")
    found = fit.margins(comparison="ratio").to_frame()
    assert list(found.index) == ["x: +1", "binary: 1 vs 0", "gb", "gc", "I(z > 1.5)TRUE"]
    columns = ["estimate", "conf_low", "conf_high", "statistic", "p_value"]
    assert_close(found[columns], fit.tidy(exponentiate=True)[columns][1:], 1e-6)


def test_a_lift_is_the_ratio_of_two_rates():
    data = simulated(400).assign(arm=np.arange(400) % 2)
    rates = data.groupby("arm")["binary"].mean()
    error = np.sqrt(((1 - rates) / rates / 200).sum())
    for fit in gk.glm("binary ~ arm", data, "binomial"), gk.lm("binary ~ arm", data).robust("HC0"):
        found = fit.margins("arm", comparison="ratio").to_frame().iloc[0]
        ratio = rates[1] / rates[0]
        assert_close(found[["estimate", "std_error"]], [ratio, ratio * error], 1e-5)


def test_ratios_that_are_not_what_they_seem():
    data = simulated(300)
    signs = gk.lm("I(normal - 0.2) ~ g", data).margins(comparison="ratio")
    assert np.isnan(signs.to_frame().loc["gc"].drop("df")).all()
    assert "differ in sign" in words(signs)
    logs = gk.lm("log(trials) ~ g", data).margins(comparison="ratio")
    assert "on the scale of log(trials)" in words(logs)
    beyond = gk.lm("trials ~ z + cut(z, c(1, 1.5, 2))", data).margins(comparison="ratio")
    assert beyond.to_frame()["estimate"].isna().all()


@pytest.mark.parametrize("comparison", ["difference", "ratio"])
def test_a_group_that_separates_has_no_test(comparison):
    data = simulated(300)
    data.loc[data["g"] == "c", "count"] = 0
    with pytest.warns(SeparationWarning):
        fit = gk.glm("count ~ x + g", data, "poisson")
    found = fit.margins("x", by="g", comparison=comparison).to_frame()
    assert list(found["p_value"].isna()) == [False, False, comparison == "difference"]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"by": "knid"}, gk.FormulaError, "Did you mean 'kind'"),
        ({"by": "mean(size)"}, DataError, "each row"),
        ({"by": 3}, InputTypeError, "names"),
        ({"by": "kind | open"}, OptionError, "no bar"),
        ({"by": "size", "at": {"size": 1}}, OptionError, "twice"),
        ({"at": {"year": 2000}}, OptionError, "not among"),
        ({"at": {"kind": "q"}}, OptionError, "no level q"),
        ({"at": {"size": -1}}, DataError, r"log\(size\) is"),
        ({"at": {"size": range(1, 3000)}, "by": "y * firm"}, LimitError, "effects"),
        ({"at": 3}, InputTypeError, "dict"),
        ({"newdata": {"size": [np.nan], "kind": ["a"]}}, DataError, "None of the 1 rows"),
        ({"newdata": {"size": 1, "kind": "q"}}, DataError, "never saw"),
        ({"newdata": pl.LazyFrame({"size": [1]})}, InputTypeError, "in memory"),
        ({"comparison": "lift"}, OptionError, "ratio"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        gk.lm("y ~ log(size) + kind", panel()).margins(**options)


def test_effects_carry_the_fits_warnings():
    fit = gk.lm("mpg ~ wt + I(carb == 8)", gk.dataset("mtcars"))
    with pytest.warns(gk.GlmkitWarning, match="one cluster"):
        robust = fit.robust("CR2", cluster="carb")
    assert "are too small" in " ".join(str(robust.margins()).split())


def test_each_level_of_the_labels_is_a_column():
    fit = gk.lm("mpg ~ wt + qsec", gk.dataset("mtcars"))
    rows = str(fit.margins(by="cyl")).splitlines()[1:8]
    assert [row[:8].rstrip() for row in rows[::3]] == ["term cyl", "wt   8", "qsec 8"]
