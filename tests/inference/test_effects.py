"""Average marginal effects and estimated marginal means."""

import numpy as np
import pandas as pd
import pytest
from diagnostic_cases import fitted, names, panel, simulated
from oracle import assert_close, numbers, reference
from scipy import special

import glmkit as gk
from glmkit.errors import InputTypeError, LimitError, OptionError, SeparationWarning
from glmkit.inference.effects.largest_t import tukey


@pytest.mark.parametrize("name", names("margins"))
def test_margins_match_their_definition_in_r(name):
    case, fit = fitted(name)
    got = fit.margins().to_frame().loc[list(case["margins"]), ["estimate", "std_error"]]
    assert_close(got, list(case["margins"].values()), 1e-5)


@pytest.mark.parametrize("name", names("emmeans"))
def test_means_and_pairs_match_emmeans(name):
    case, fit = fitted(name)
    options = {"at": case.get("at"), "type": case["type"]}
    means = fit.emmeans(case["term"], **options).to_frame()[:8]
    pairs = fit.emmeans(case["term"], pairwise=True, **options).to_frame()[:8]
    assert list(pairs.index.get_level_values("contrast")) == case["contrasts"]
    if name == "emmeans ratios":  # R's tests of a quasi fit are normal; ours are tested below.
        for got, want in (means, case["means"]), (pairs, case["pairs"]):
            assert_close(got.iloc[:, [0, 1, 4]], numbers(want)[:, [0, 1, 4]], 1e-5)
        return
    assert_close(means.drop(columns="df"), case["means"], 1e-5)
    # R's qtukey has four digits.
    assert_close(pairs.iloc[:, 2:4], numbers(case["pairs"])[:, 2:4], 1e-4, atol=1e-4)
    assert_close(pairs.iloc[:, [0, 1, 4, 5]], numbers(case["pairs"])[:, [0, 1, 4, 5]], 1e-5, 1e-7)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "quasipoisson"])
@pytest.mark.parametrize("cluster", [None, "firm"])
def test_effects_have_the_tests_of_the_coefficients(family, cluster):
    fit = gk.glm("y ~ open", panel(), family)
    fit = fit.robust(cluster=cluster) if cluster else fit
    pair = fit.emmeans("open", pairwise=True).to_frame()
    assert_close(pair["p_value"], fit.coef_table().iloc[1, 3], 1e-6, 0)
    # An interval just reaches zero at the level of the test.
    edge = fit.emmeans("open", pairwise=True, level=1 - pair["p_value"].item()).to_frame()
    assert_close(edge["conf_high"], 0, atol=1e-8)


def test_studentized_range():
    for q, count, df, tail in numbers(reference("diagnostics")["ranges"]):
        got = tukey(int(count)).tail(np.array([q / 2**0.5]), np.array([df]))
        assert_close(got, tail, 1e-3 if df == 2 else 1e-5, 1e-8)  # R's is rough at two degrees
    t, df = (grid.ravel() for grid in np.meshgrid([0, 0.1, 2, 7, 21], [1, 3, 40, 1e7, np.inf]))
    assert_close(tukey(2).tail(t, df), 2 * special.stdtr(df, -t), 1e-6, 0)
    df = np.append(np.geomspace(1, 1e4, 50), np.inf)
    assert_close(tukey(2).quantile(0.95, df), special.stdtrit(df, 0.975), 1e-6)


def effects(fit, *variables):
    return fit.margins(*variables).to_frame()[["estimate", "std_error"]]


def test_weights_count_as_repeated_rows():
    data = panel()
    repeated = data.loc[data.index.repeat(data["size"])]
    weighted = gk.glm("won ~ x * kind + open", data, "binomial", weights="size")
    assert_close(
        effects(weighted), effects(gk.glm("won ~ x * kind + open", repeated, "binomial")), 1e-4
    )


def test_margins_do_not_depend_on_coding():
    data = simulated(40_000).assign(time=lambda d: 1.7e9 + 1000 * d["z"])
    plain = effects(gk.glm("binary ~ z + I(z^2) + factor(trials) + g", data, "binomial"))
    coded = gk.glm("binary ~ poly(time, 2) + ordered(trials) + g - 1", data, "binomial")
    assert_close(effects(coded) * np.where(plain.index == "z", 1000, 1)[:, None], plain, 1e-3)


def test_interpolated_levels_match_predictions():
    data = simulated(3000).assign(f=lambda d: d.index % 70)
    fit = gk.glm("binary ~ x + factor(f)", data, "binomial")
    means = [fit.predict(data.assign(f=level), "response").mean() for level in (0, 1, 69)]
    assert_close(effects(fit, "f").loc[["f1", "f69"], "estimate"], np.subtract(means[1:], means[0]))


def test_small_levels_keep_their_digits_beside_huge_ones():
    """Under a log link, a ratio of means is the exponential of the level's coefficient."""
    rng, levels = np.random.default_rng(0), np.arange(3000) % 500
    data = pd.DataFrame({"x": rng.normal(size=3000), "f": levels})
    data["y"] = rng.poisson(np.exp(3 + data["x"] / 9 + levels * 7 % 500 / 20))
    fit = gk.glm("y ~ x + factor(f)", data, "poisson")
    ratios = fit.margins("f", comparison="ratio").to_frame()["estimate"].to_numpy()
    assert_close(np.log(ratios), fit.coefficients.to_numpy()[2:], 1e-10)


def test_a_variable_in_the_offset_too():
    fit = gk.glm("y ~ size + offset(log(size))", data := panel(), "poisson")
    slopes = fit.fitted_values * (fit.coefficients["size"] + 1 / data["size"])
    assert_close(effects(fit)["estimate"], slopes.mean())


def test_steps_jumps_and_wide_ranges():
    data = simulated(500).assign(wide=lambda d: np.exp(3 * d["x"]))
    fit = gk.lm("normal ~ z + I(z > 1.5) + log(wide) + as.numeric(trials > 5)", data)
    b, got = fit.coefficients.to_numpy(), effects(fit)["estimate"]
    assert list(got.index) == ["z", "I(z > 1.5)TRUE", "wide", "as.numeric(trials > 5): 1 vs 0"]
    assert_close(got, [b[1], b[2], b[3] * (1 / data["wide"]).mean(), b[4]], 1e-6)


def test_a_matrix_and_a_releveled_factor():
    data = simulated(100)
    columns = {"y": data["normal"], "X": data[["x", "z"]].to_numpy(), "g": data["g"]}
    fit = gk.lm("y ~ X + relevel(factor(g), 'c')", columns)
    assert list(effects(fit).index) == ["X1", "X2", "ga", "gb"]
    assert_close(effects(fit), fit.coef_table().iloc[1:, :2])
    assert list(fit.emmeans("g").to_frame().index) == ["c", "a", "b"]


def test_what_aliasing_hides_is_nan():
    data = simulated(200).assign(twice=lambda d: 2 * d["x"])
    fit, clean = (gk.glm(f"count ~ x + z + g{more}", data, "poisson") for more in ("+ twice", ""))
    assert effects(fit).loc[["x", "twice"]].isna().all(axis=None)
    assert_close(effects(fit, ["z", "g"]), effects(clean, ["z", "g"]), 1e-6)
    assert_close(fit.emmeans("g").to_frame(), clean.emmeans("g").to_frame(), 1e-6)


def test_what_separates_has_no_test():
    data = simulated(300)
    data.loc[data["g"] == "c", "count"] = 0
    with pytest.warns(SeparationWarning):
        fit = gk.glm("count ~ x + g", data, "poisson")
    assert list(fit.margins().to_frame()["p_value"].isna()) == [False, False, True]
    assert list(fit.emmeans("g", type="response").to_frame()["p_value"].isna()) == [0, 0, 1]
    assert list(fit.emmeans("g", pairwise=True).to_frame()["p_value"].isna()) == [0, 1, 1]


def test_spellings_of_a_term():
    fit = gk.lm("len ~ supp * factor(dose)", gk.dataset("ToothGrowth"))
    want = fit.emmeans("dose", True, by="supp").to_frame()
    for term in ("~ dose | supp", "factor(dose) | supp"):
        pd.testing.assert_frame_equal(fit.emmeans(term, True).to_frame(), want)
    assert want.index[0] == ("dose0.5 - dose1", "OJ")
    chosen = fit.emmeans(["dose", "supp"], at={"dose": [2, 1]}).to_frame()
    assert_close(chosen["estimate"], [26.06, 22.7, 26.14, 16.77])


def test_a_cut_is_averaged_as_a_factor():
    data = simulated(200)
    fit = gk.lm("normal ~ cut(z, 3) + g", data)
    binned = gk.lm("normal ~ z + g", data.assign(z=pd.cut(data["z"], 3, labels=list("uvw"))))
    for term in ("z", "g"):
        assert_close(fit.emmeans(term).to_frame(), binned.emmeans(term).to_frame())


def test_the_whole_grid_is_never_built():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(0, 30, (3000, 7)), columns=list("abcdefg")).astype("category")
    fit = gk.lm("y ~ .", data.assign(y=rng.normal(size=3000)))
    assert_close(-fit.emmeans("a", True).to_frame()["estimate"][:29], fit.coefficients[1:30])
    with pytest.raises(LimitError, match="pairs"):
        fit.emmeans("a * b", pairwise=True)
    with pytest.raises(LimitError, match="cells"):
        fit.emmeans(list("abcdefg"))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda fit: fit.margins("knid"), OptionError, "Did you mean 'kind'"),
        (lambda fit: fit.margins(0.9), InputTypeError, "names"),
        (lambda fit: fit.emmeans("knid"), OptionError, "Did you mean 'kind'"),
        (lambda fit: fit.emmeans("x", pairwise=True), OptionError, "at="),
        (lambda fit: fit.emmeans("kind", by="kind"), OptionError, "twice"),
        (lambda fit: fit.emmeans("kind", at={"kind": "q"}), OptionError, "no level q"),
        (lambda fit: fit.emmeans("kind", at={"x": "q"}), gk.GlmkitError, "x"),
        (lambda fit: fit.emmeans("kind", level=95), OptionError, "level"),
        (lambda fit: fit.emmeans(3), InputTypeError, "names"),
    ],
)
def test_bad_options(call, error, message):
    with pytest.raises(error, match=message):
        call(gk.lm("y ~ x + kind", panel()))
