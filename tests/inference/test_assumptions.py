"""The tests of a fit's assumptions."""

import io

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from diagnostic_cases import fitted, names, panel, simulated
from oracle import assert_close
from scipy import stats

import glmkit as gk
from glmkit.inference.diagnostics.verdicts import Verdict

CARS, LOOMS = gk.dataset("cars"), gk.dataset("warpbreaks")


def result(fit, name, **options):
    return fit.test(name, **options).to_frame()[["statistic", "p_value"]].iloc[0]


@pytest.mark.parametrize("model", names("", "assumptions"))
def test_they_match_r(model):
    case, fit = fitted(model, "assumptions")
    # A glm's working weights are those of its last solve, one step short of the optimum.
    rtol = 1e-3 if "family" in case else 1e-5
    for test in case["tests"]:
        found = result(fit, test["name"], **dict(test["options"]))
        np.testing.assert_allclose(found, test["want"], rtol, 1e-12, err_msg=str(test))


def test_the_exact_durbin_watson_is_the_tail_of_simulated_statistics():
    fit = gk.lm("mpg ~ wt + qsec", gk.dataset("mtcars").head(7))
    x, noise = fit.model_matrix().to_numpy(), np.random.default_rng(0).normal(size=(7, 200_000))
    residuals = noise - x @ np.linalg.lstsq(x, noise)[0]
    draws = (np.diff(residuals, axis=0) ** 2).sum(axis=0) / (residuals**2).sum(axis=0)
    statistic, p_value = result(fit, "durbin-watson")
    assert p_value == pytest.approx(np.mean(draws < statistic), abs=0.004)


def test_rows_in_many_blocks_are_one_series():
    fit = gk.lm("normal ~ x + g", simulated(70_000))
    e, x = fit.residuals.to_numpy(), fit.model_matrix().to_numpy()
    assert_close(
        result(fit, "durbin-watson")["statistic"], np.sum(np.diff(e) ** 2) / (e @ e), 1e-12
    )
    lags = [np.append(np.zeros(lag), e[:-lag]) for lag in (1, 2)]
    rest = np.linalg.lstsq(np.column_stack([x, *lags]), e)[1]
    assert_close(
        result(fit, "breusch-godfrey", order=2)["statistic"], 70_000 * (1 - rest / (e @ e))
    )


@pytest.mark.parametrize("formula", ["y ~ x + kind", "y ~ year + firm"])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_streamed_fits_give_the_same_tests(formula, family, tmp_path):
    data = panel().head(200)
    # Some batches are shorter than the lags.
    parts = [pa.Table.from_pandas(data[a:b]) for a, b in ((0, 1), (1, 3), (3, 90), (90, 200))]
    for number, part in enumerate(parts):
        pytest.importorskip("pyarrow.parquet").write_table(part, tmp_path / f"{number}.parquet")
    batches = pytest.importorskip("pyarrow.dataset").dataset(tmp_path)
    held, streamed = (gk.glm(formula, d, family, weights="size") for d in (data, batches))
    own = ["breusch-pagan", "durbin-watson"] if family == "gaussian" else ["dispersion"]
    for name, options in [
        ("reset", {}),
        ("breusch-godfrey", {"order": 4}),
        *((n, {}) for n in own),
    ]:
        assert_close(result(streamed, name, **options), result(held, name, **options), 1e-5)
    with pytest.raises(gk.DataError, match="in memory"):
        streamed.test("outlier")


def test_text_is_no_order():
    fit = gk.lm("dist ~ speed", gk.dataset("cars"))
    with pytest.raises(gk.DataError, match="text or unordered"):
        fit.test("durbin-watson", order_by=[str(row) for row in range(50)])


def test_order_by_is_the_fit_to_sorted_rows():
    data = panel()
    fit = gk.lm("y ~ x + firm", pl.from_pandas(data), subset="size > 1")
    in_order = fit.update(data=data.sort_values(["year", "site"], kind="stable"))
    for order_by in (["year", "site"], "~ I(100 * year + site)", 100 * data["year"] + data["site"]):
        for name in ("durbin-watson", "breusch-godfrey"):
            assert_close(result(fit, name, order_by=order_by), result(in_order, name))


def test_reset_keeps_its_digits_far_from_zero():
    far = gk.lm("I(dist + 1e8) ~ I(speed + 1e9)", CARS)
    assert_close(result(far, "reset"), result(gk.lm("dist ~ speed", CARS), "reset"), 1e-5)


def test_reset_counts_only_new_columns():
    fit = gk.lm("mpg ~ wt + am", gk.dataset("mtcars"))
    wanted = gk.anova(fit, fit.update("~ . + I(wt^2) + I(wt^3)")).to_frame().iloc[1, -2:]
    assert_close(result(fit, "reset", type="regressor"), wanted)


@pytest.mark.parametrize("name", ["dispersion", "lack-of-fit"])
def test_weights_on_counts_repeat_rows_and_those_on_rates_are_exposures(name):
    data = LOOMS.assign(n=np.arange(54) % 4 + 1)
    fit = gk.glm("breaks ~ wool + tension", data, "poisson", weights="n")
    repeated = fit.update(data=data.loc[data.index.repeat(data["n"])], weights=None)
    assert_close(result(fit, name), result(repeated, name), 1e-6)
    with pytest.warns(gk.NonIntegerWarning):
        rates = fit.update("breaks / n ~ .")
    assert_close(result(rates, name), result(fit.update(weights=None, offset="log(n)"), name), 1e-6)


@pytest.mark.parametrize(
    ("formula", "family", "name", "options"),
    [
        ("cbind(wins, trials - wins) ~ x", "binomial", "dispersion", {}),
        ("count ~ x", "poisson", "dispersion", {"method": "dean"}),
        ("count ~ x", "poisson", "breusch-godfrey", {}),
        ("positive ~ x", "Gamma(log)", "reset", {}),
    ],
)
def test_p_values_of_a_sound_glm_are_uniform(formula, family, name, options):
    samples = (simulated(450, seed).query("g == 'c'") for seed in range(100))
    p_values = [result(gk.glm(formula, d, family), name, **options)["p_value"] for d in samples]
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_outliers_are_listed_by_size_and_named():
    data = simulated(200).rename(index="r{}".format)
    data.loc[["r3", "r9", "r70"], "normal"] = 9, -12, 10
    fit = gk.lm("normal ~ x", data)
    assert set(fit.test("outlier").to_frame().index) == {"r3", "r9", "r70"}
    assert fit.test("outlier", n_max=1).to_frame().index.tolist() == ["r9"]
    assert "the first 1 of 3" in str(fit.test("outlier", n_max=1))
    assert "No row" in str(fit.update(subset="abs(normal) < 8").test("outlier"))


def test_an_estimated_dispersion_makes_outliers_t():
    same = [result(model("dist ~ speed", CARS), "outlier") for model in (gk.lm, gk.glm)]
    assert_close(*same)


def test_lack_of_fit_of_classes_is_against_every_pattern():
    fit = gk.multinom("kind ~ open + factor(size)", panel().head(110))
    wanted = gk.anova(fit, fit.update("~ open * factor(size)")).to_frame().iloc[1, -1]
    assert_close(result(fit, "lack-of-fit")["p_value"], wanted, 1e-5)
    assert "expected counts are below 5" in str(fit.test("lack-of-fit"))
    esoph = gk.dataset("esoph")
    pair = "cbind(ncases, ncontrols) ~ agegp + alcgp"
    tables = (
        f.test("lack-of-fit") for f in (gk.multinom(pair, esoph), gk.glm(pair, esoph, "binomial"))
    )
    assert_close(*(table.to_frame() for table in tables), 1e-5)


def test_a_model_can_add_a_test(monkeypatch):
    def own(fit, *, shift=0):
        return Verdict.of("Own test", "z", {"statistic": fit.nobs + shift, "p_value": 0.5})

    monkeypatch.setattr(gk.LinearFit, "_TESTS", {"own": own})
    fit = gk.lm("dist ~ speed", CARS)
    assert result(fit, "own", shift=1).tolist() == [51, 0.5]
    assert "RESET" in str(fit.test("reset"))


def test_notes_say_what_a_test_leaves_out():
    assert "not on the robust one" in str(gk.lm("dist ~ speed", CARS).robust().test("reset"))
    with pytest.warns(gk.SeparationWarning):
        fit = gk.glm("count * (g != 'a') ~ x + g", simulated(90), "poisson")
    for name in ("dispersion", "reset", "breusch-godfrey", "outlier", "lack-of-fit"):
        assert "Separated rows" in str(fit.test(name))
        assert 0 <= result(fit, name)["p_value"] <= 1


REFUSALS = [
    ("count ~ x", "poisson", "breusch-pagan", {}, gk.UnsupportedError, "continuous"),
    ("count ~ x", "poisson", "durbin-watson", {}, gk.UnsupportedError, "breusch-godfrey"),
    ("count ~ x", "poisson", "hosmer-lemeshow", {}, gk.UnsupportedError, "binomial"),
    ("count ~ x", "quasipoisson", "dispersion", {}, gk.UnsupportedError, "spread of its own"),
    ("binary ~ x", "binomial", "dispersion", {}, gk.UnsupportedError, "single trials"),
    ("binary ~ x", "binomial", "dispersion", {"trafo": 2}, gk.OptionError, "Only a poisson"),
    ("binary ~ x", "binomial", "lack-of-fit", {}, gk.DataError, "hosmer-lemeshow"),
    ("binary ~ I(x > 0)", "binomial", "hosmer-lemeshow", {}, gk.DataError, "three groups"),
    ("positive ~ z", "Gamma", "breusch-pagan", {"studentize": False}, TypeError, "normal"),
    ("normal ~ x", "gaussian", "lack-of-fit", {}, gk.DataError, "pure error"),
    ("normal ~ g", "gaussian", "lack-of-fit", {}, gk.DataError, "each pattern"),
    ("normal ~ g", "gaussian", "reset", {}, gk.DataError, "already spans"),
    ("normal ~ 1", "gaussian", "reset", {}, gk.DataError, "already spans"),
    ("normal ~ g", "gaussian", "reset", {"type": "regressor"}, gk.DataError, "numeric main"),
    ("normal ~ 1", "gaussian", "breusch-pagan", {}, gk.DataError, "varformula"),
    ("I(2 * x) ~ x", "gaussian", "durbin-watson", {}, gk.DataError, "exactly"),
    ("normal ~ x", "gaussian", "durbin_watson", {}, gk.OptionError, "mean 'durbin-watson'"),
    ("normal ~ x", "gaussian", "reset", {"powers": 2}, gk.OptionError, "mean 'power'"),
    ("normal ~ x", "gaussian", "reset", {"power": [1, 2]}, gk.OptionError, "power"),
    ("normal ~ x", "gaussian", "reset", {"power": 99}, gk.OptionError, "2 to 10"),
    ("normal ~ x", "gaussian", "breusch-godfrey", {"order": 60}, gk.DataError, "58 residual"),
    ("normal ~ x", "gaussian", "breusch-godfrey", {"order_by": [1, 2]}, gk.DataError, "order_by"),
    ("normal ~ x", "gaussian", "durbin-watson", {"alternative": "up"}, gk.OptionError, "less"),
]


@pytest.mark.parametrize(("formula", "family", "name", "options", "error", "text"), REFUSALS)
def test_a_refusal_gives_its_reason(formula, family, name, options, error, text):
    with pytest.raises(error, match=text):
        gk.glm(formula, simulated(60), family).test(name, **options)


def test_other_fits_are_refused():
    with pytest.raises(gk.UnsupportedError, match="spread of its own"):
        gk.glm_nb("breaks ~ wool", LOOMS).test("dispersion")
    with pytest.raises(gk.UnsupportedError, match="has 'lack-of-fit'"):
        gk.multinom("tension ~ breaks", LOOMS).test("reset")
    with pytest.raises(gk.LimitError, match="2,000 rows"):
        gk.lm("normal ~ x", simulated(2001)).test("durbin-watson", exact=True)
    gk.lm("dist ~ speed", CARS).save(file := io.BytesIO())
    with pytest.raises(gk.DataError, match="training rows"):
        gk.load(io.BytesIO(file.getvalue())).test("reset")


def test_breusch_godfrey_says_when_fitting_alone_correlates_the_residuals():
    def tested(periods):
        firm = np.repeat(np.arange(30), periods)
        y = np.random.default_rng(0).normal(size=len(firm))
        return gk.lm("y ~ factor(firm)", {"y": y, "firm": firm}).test("breusch-godfrey")

    # Residuals about a mean of four have a correlation of -1/3, and three of four pairs share one.
    assert "about -0.24" in " ".join(str(tested(4)).split())
    assert tested(4).to_frame()["p_value"].isna().all()
    assert "too small" in str(tested(30))
    assert "fitting alone" not in str(tested(200))
