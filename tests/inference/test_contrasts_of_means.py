"""Contrasts, adjustments, weights and trends of marginal means."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from diagnostic_cases import simulated
from effect_cases import fit_of, words
from oracle import assert_close, numbers, reference
from scipy import special, stats

import glmkit as gk
from glmkit.errors import DataError, InputTypeError, LimitError, OptionError, SeparationWarning
from glmkit.inference.effects.dunnett import dunnett
from glmkit.inference.effects.largest_t import tukey

CASES = reference("contrasts")
COLUMNS = ["estimate", "std_error", "df", "conf_low", "conf_high", "statistic", "p_value"]
WARP = gk.lm("breaks ~ wool * tension", gk.dataset("warpbreaks"))


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("emmeans")])
def test_tables_match_emmeans(name):
    case = CASES[name]
    got = fit_of(case["model"]).emmeans(case["term"], **case["options"]).to_frame()[COLUMNS]
    want = pd.DataFrame(numbers(case["values"]), got.index, COLUMNS)
    if case["labels"]:
        assert list(got.index.get_level_values("contrast")) == case["labels"]
    exact = ["estimate", "std_error", "statistic"]
    assert_close(got[exact], want[exact], 2e-5)
    assert_close(got["df"], want["df"])
    # R samples the multivariate t to within 0.001, and its qtukey has four digits.
    assert_close(got["p_value"], want["p_value"], 2e-4, 1e-3 if case["is_sampled"] else 1e-9)
    widths = (frame["conf_high"] - frame["conf_low"] for frame in (got, want))
    assert_close(*widths, 1e-2 if case["is_sampled"] else 1e-4)


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("largest")])
def test_the_multivariate_t_matches_mvtnorm(name):
    case = CASES[name]
    heights, df = np.array(case["heights"]), np.full(4, float(case["df"]))
    law = dunnett(np.array(case["correlation"]))
    assert_close(law.tail(heights, df), case["tails"], 5e-4, case["error"])
    assert_close(law.tail(law.quantile(0.9, df), df), [0.1] * 4, 1e-6)


def test_the_multivariate_t_in_closed_forms_and_far_tails():
    t, known = np.array([0, 0.5, 2, 3, 6, 12]), np.full(6, np.inf)
    alone = 2 * special.ndtr(-t)
    with np.errstate(divide="ignore"):
        assert_close(dunnett(np.eye(30)).tail(t, known), -np.expm1(30 * np.log1p(-alone)), 1e-5, 0)
    assert_close(dunnett(np.array([[1, -1], [-1, 1.0]])).tail(t, known), alone, 1e-6, 0)
    first, second = np.triu_indices(5, 1)
    pairs, df = np.eye(5)[first] - np.eye(5)[second], np.array([3, 3, 8, 30, 200, np.inf])
    assert_close(dunnett(pairs @ pairs.T / 2).tail(t, df), tukey(5).tail(t, df), 2e-3, 0)


def test_dunnett_on_many_levels_keeps_its_coverage():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": rng.integers(50, size=600), "y": rng.normal(size=600)})
    fit = gk.lm("y ~ factor(g) + x", data.assign(x=data["g"] % 7 + rng.normal(size=600)))
    table = fit.emmeans("g", contrast="trt.vs.ctrl", level=0.8).to_frame()
    pd.testing.assert_frame_equal(
        table, fit.emmeans("g", contrast="trt.vs.ctrl", level=0.8).to_frame(), check_exact=True
    )
    draws = rng.multivariate_normal(np.zeros(49), fit.vcov.iloc[1:50, 1:50], 40_000)
    draws /= np.sqrt(rng.chisquare(549, (40_000, 1)) / 549)
    is_covered = np.abs(draws) < (table["conf_high"] - table["estimate"]).to_numpy()
    assert is_covered.all(axis=1).mean() == pytest.approx(0.8, abs=0.006)


class OwnDegrees:
    def df(self, rows):
        return 3 + 2.5 * np.arange(rows.shape[0])


@pytest.mark.parametrize("adjust", ["tukey", "dunnett", "sidak", "none"])
def test_each_row_is_adjusted_on_its_own_df(adjust):
    fit = gk.lm("weight ~ group", gk.dataset("PlantGrowth"))
    fit._coefficients = replace(fit._coefficients, small_sample=OwnDegrees())
    got = fit.emmeans("group", contrast="pairwise", adjust=adjust).to_frame()
    t, df = got["statistic"].abs(), np.array([3, 5.5, 8])
    reach = (got["conf_high"] - got["estimate"]) / got["std_error"]
    tail = {
        "sidak": lambda t: 1 - (1 - 2 * stats.t.sf(t, df)) ** 3,
        "none": lambda t: 2 * stats.t.sf(t, df),
    }.get(adjust, lambda t: stats.studentized_range.sf(t * 2**0.5, 3, df))
    assert_close(got["df"], df)
    assert_close([got["p_value"], tail(reach)], [tail(t), [0.05] * 3], 2e-4)


def test_polynomials_are_the_smallest_whole_numbers():
    data = pd.DataFrame({"g": np.arange(40) % 20, "y": np.arange(40) == 0}) * 2
    found = gk.lm("y ~ factor(g)", data).emmeans("g", contrast="poly")
    assert_close(found.to_frame()["estimate"], [-19, 57, -969, 1938, -1938, 1938])
    assert "evenly" not in words(found)
    teeth = gk.lm("len ~ factor(dose)", gk.dataset("ToothGrowth"))
    assert "dose as evenly spaced" in words(teeth.emmeans("dose", contrast="poly"))


def test_levels_name_the_control_and_the_weights():
    teeth = gk.lm("len ~ supp * factor(dose)", gk.dataset("ToothGrowth"))
    found = teeth.emmeans("dose", contrast="trt.vs.ctrl", ref=1).to_frame()
    assert list(found.index) == ["dose0.5 - dose1", "dose2 - dose1"]
    found = teeth.emmeans("supp * dose", contrast="trt.vs.ctrl", ref=("VC", 2)).to_frame()
    assert found.index[0] == "OJ dose0.5 - VC dose2"
    want = WARP.emmeans("tension | wool", contrast={"c": [-1, 0, 1]}).to_frame()
    for weights in ({"H": 1, "L": -1}, pd.Series({"H": 1, "M": 0, "L": -1})):
        got = WARP.emmeans("tension | wool", contrast={"c": weights}).to_frame()
        pd.testing.assert_frame_equal(got, want)


def test_nested_groups_of_different_sizes():
    data = simulated(300).assign(
        batch=lambda d: d["g"] + (d.index // 3 % (d.index % 3 + 1)).astype(str)
    )
    fit, means = gk.lm("normal ~ g + batch", data), data.groupby("batch")["normal"].mean()
    consec = fit.emmeans("batch | g", contrast="consec")
    assert list(consec.to_frame().index) == [("b1 - b0", "b"), ("c1 - c0", "c"), ("c2 - c1", "c")]
    assert_close(consec.to_frame()["estimate"], means.diff()[["b1", "c1", "c2"]])
    assert "for up to 2 tests in each group" in words(consec)
    poly = fit.emmeans("batch | g", contrast="poly").to_frame()["estimate"]
    assert_close(poly, [means.diff()["b1"], means.diff(2)["c2"], means.diff().diff()["c2"]])
    control = fit.emmeans("batch", contrast="trt.vs.ctrl", ref="c1").to_frame()["estimate"]
    assert_close(control, means.drop("c1") - means["c1"])


def test_cell_weights_give_back_the_groups_own_means():
    data = simulated(400).assign(h=lambda d: (d["x"] > 0) + d.index % 2)
    data.loc[::7, "z"] = np.nan
    fit = gk.lm("normal ~ g * factor(h) + I(trials > 0):cut(z, 2)", data, weights="trials")
    used = data.dropna().eval("total = normal * trials").groupby("g")[["total", "trials"]].sum()
    found = fit.emmeans("g", weights="cells").to_frame()["estimate"]
    assert_close(found, used["total"] / used["trials"])


def test_a_trend_is_exact_far_from_zero_and_through_products():
    data = simulated(300).assign(time=lambda d: 1.7e9 + 1000 * d["z"])
    plain = gk.lm("normal ~ g * z + x:z + x", data).emmeans("g", trend="z").to_frame()
    far = gk.lm("normal ~ g * time + x:scale(time) + x", data).emmeans("g", trend="time")
    assert_close(1000 * far.to_frame().iloc[:, :2], plain.iloc[:, :2], 1e-6)


def test_a_trend_leaves_out_steps_and_what_is_aliased():
    data = simulated(300).assign(twice=lambda d: 2 * d["x"])
    fit = gk.lm("normal ~ x + twice + z + I(z > 1.5) + floor(trials / 5)", data)
    found = fit.emmeans("1", trend="z")
    assert_close(found.to_frame().iloc[0, :2], fit.coef_table().loc["z"][:2])
    assert "leave out the steps in z" in words(found)
    assert fit.emmeans("1", trend="x").to_frame()["estimate"].isna().all()
    with pytest.raises(OptionError, match="only as levels or steps"):
        fit.emmeans("1", trend="trials")
    with pytest.raises(OptionError, match="also in the model outside"):
        gk.lm("normal ~ z + log(z)", data).emmeans("1", trend="log(z)")
    with pytest.raises(DataError, match="no slope on the grid"):
        gk.lm("normal ~ sqrt(z)", data).emmeans("z", trend="z", at={"z": 0})


def test_what_separates_is_in_no_family():
    data = simulated(300).assign(g=np.arange(300) % 4)
    data.loc[data["g"] == 3, "count"] = 0
    with pytest.warns(SeparationWarning):
        got = gk.glm("count ~ factor(g)", data, "poisson").emmeans("g", contrast="trt.vs.ctrl")
    rest = gk.glm("count ~ factor(g)", data[data["g"] < 3], "poisson")
    want = rest.emmeans("g", contrast="trt.vs.ctrl").to_frame()["p_value"]
    assert_close(got.to_frame()["p_value"], [*want, np.nan], 1e-5)


def test_an_exact_fit_has_nothing_to_adjust():
    fit = gk.lm("y ~ 0 + g", {"g": list("aaaabbbbcccc"), "y": np.repeat([1, 2, 4], 4)})
    found = fit.emmeans("g", contrast="trt.vs.ctrl").to_frame()
    assert_close(found[["conf_low", "conf_high", "p_value"]], [[1, 1, 0], [3, 3, 0]])


def test_a_posterior_is_not_adjusted():
    fit = gk.bayes_lm("normal ~ g * x", simulated(90), alpha=1, beta=1)
    table = fit.emmeans("g", trend="x", contrast="trt.vs.ctrl").to_frame()
    assert_close(table["estimate"], fit.coefficients[["gb:x", "gc:x"]] - fit.coefficients["ga:x"])
    assert_close(table["conf_high"] - table["estimate"], special.ndtri(0.975) * table["std_error"])
    with pytest.raises(OptionError, match="no tests to adjust"):
        fit.emmeans("g", contrast="consec", adjust="holm")


def test_notes_of_interactions_and_adjustments():
    assert "tension interacts with wool" in words(WARP.emmeans("tension"))
    assert "interact" not in words(WARP.emmeans("tension | wool"))
    assert "std_error df conf_low" in words(WARP.emmeans("tension"))
    assert "Sidak's is used" in words(WARP.emmeans("tension", contrast="poly", adjust="tukey"))
    assert "intervals Bonferroni" in words(WARP.emmeans("tension", True, adjust="fdr"))
    fit = gk.lm("normal ~ g * x + z", simulated(90))
    assert "g interacts with x, held at the mean" in words(fit.emmeans("g"))
    assert "x interacts with g" in words(fit.emmeans("1", trend="x"))
    for options in ({"at": {"x": 1}}, {"trend": "x"}, {"trend": "z"}):
        assert "interact" not in words(fit.emmeans("g", **options))


def test_too_many_for_dunnett():
    fit = gk.lm("y ~ factor(g)", {"g": np.arange(2200) // 2, "y": np.sin(np.arange(2200))})
    with pytest.raises(LimitError, match="holm"):
        fit.emmeans("g", contrast="consec")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"contrast": "pairs"}, OptionError, "'pairwise'"),
        ({"contrast": [1, -1, 0]}, InputTypeError, "dict of names"),
        ({"contrast": {"a": [1, -1]}}, OptionError, "2 weights, but there are 3 means: L, M, H"),
        ({"contrast": {"a": [0, 0, 0]}}, OptionError, "not all zero"),
        ({"contrast": {"a": [1, None, "x"]}}, OptionError, "finite numbers"),
        ({"contrast": {"L": 1, "M": -1}}, OptionError, "finite numbers"),
        ({"contrast": {"a": {"X": 1}}}, OptionError, "tension has L, M, H"),
        ({"contrast": "trt.vs.ctrl", "ref": 2}, OptionError, "does not name one mean"),
        ({"contrast": "consec", "ref": "M"}, OptionError, "trt.vs.ctrl"),
        ({"contrast": "consec", "pairwise": True}, OptionError, "only one"),
        ({"pairwise": "consec"}, OptionError, "contrast='consec'"),
        ({"adjust": "scheffe"}, OptionError, "adjust"),
        ({"weights": "flat"}, OptionError, "weights"),
        ({"trend": "wool"}, OptionError, "numbers"),
        ({"trend": "wol"}, OptionError, "not among"),
        ({"trend": True}, InputTypeError, "trend"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        WARP.emmeans("tension", **options)


def test_a_formula_may_name_the_contrast():
    wanted = WARP.emmeans("tension", by="wool", contrast="consec")
    assert str(WARP.emmeans("consec ~ tension | wool")) == str(wanted)
    with pytest.raises(OptionError, match="only one"):
        WARP.emmeans("consec ~ tension", pairwise=True)
