"""The shared methods on a multinom fit, and counts. R's numbers are from nnet and car."""

import io
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from classified import simulated
from oracle import assert_close

import glmkit as gk

_ROWS = np.arange(1, 55)
LOOMS = gk.dataset("warpbreaks").assign(
    z=np.where(_ROWS == 5, np.nan, _ROWS * 7 % 11),
    n=1 + _ROWS % 3,
    y=lambda d: np.digitize(d.breaks, [20.5, 30.5]),
    loom=_ROWS % 13,
)
COUNTS = pd.DataFrame(
    {
        "x": np.arange(1.0, 9),
        "g": ["u", "v"] * 4,
        "a": [9, 7, 6, 4, 4, 1, 2, 0],
        "b": [2, 3, 0, 5, 4, 6, 3, 2],
        "c": [0, 1, 2, 2, 5, 3, 8, 9],
        "w": [1, 2, 1, 3, 1, 1, 2, 1],
    }
)


@pytest.fixture(params=["memory", "batches"])
def held(request):
    return lambda data: data if request.param == "memory" else pl.from_pandas(data).lazy()


def looms(terms, data=LOOMS):
    return gk.multinom(f"y ~ {terms}", data, weights="n")


def reloaded(fit):
    file = io.BytesIO()
    fit.save(file)
    file.seek(0)
    return gk.load(file)


@pytest.mark.parametrize(
    ("type", "wool", "z"), [(2, 2.83343, 2.6852106), (3, 2.59071308, 3.154221285)]
)
def test_marginal_tests_match_car(held, type, wool, z):
    table = gk.anova(looms("wool * z + tension", held(LOOMS)), type=type).to_frame()
    assert_close(table["LR Chisq"], [wool, z, 11.49435843, 1.39511538], rtol=1e-6)
    assert table["Df"].tolist() == [2, 2, 4, 2]


def test_nested_fits_and_intervals_match_nnet():
    small, large = looms("tension", LOOMS.dropna()), looms("wool * z + tension")
    table = gk.anova(small, large).to_frame()
    assert table["Resid. Df"].tolist() == [100, 94]
    assert_close(table.iloc[1, 2:], [6, 6.911080566, 0.3291488143], rtol=1e-6)
    assert_close(small.confint().loc["2:tensionH"], [-3.6033112906, -0.5240750143], rtol=1e-5)
    assert_close(small.ratios().to_frame().loc["2:tensionH"].iloc[1], np.exp(-3.6033113), 1e-5)
    assert_close(large.glance()["aic"], [228.8408265])


def test_single_terms_and_steps_keep_the_rows(held):
    large = looms("wool * z + tension", held(LOOMS))
    assert_close(large.drop1("Chisq").to_frame()["LRT"][1:], [11.49435843, 1.39511538], 1e-6)
    added = looms("wool + z + tension", held(LOOMS)).add1("wool:z").to_frame()
    assert_close(added["AIC"].iloc[1], 228.8408265)
    chosen = gk.step(large, trace=False)
    assert (chosen.formula, chosen.nobs) == ("y ~ tension", 53)
    assert_close(chosen.deviance, 211.7519071)


@pytest.mark.parametrize("test", ["Chisq", "Rao", "Wald"])
def test_two_classes_have_the_logits_tests(test):
    data, formula = simulated(200, 3, 2), "y ~ I(a + 1000) + b + I(a - b) + f"
    fits = gk.multinom(formula, data), gk.glm(formula, data, "binomial")
    assert_close(*(gk.anova(fit, test=test).to_frame() for fit in fits), rtol=1e-3)
    assert_close(*(gk.anova(f.update(". ~ . - f"), f, test=test).to_frame() for f in fits), 1e-3)


def test_the_score_test_of_a_factor_is_pearsons():
    counts = pd.crosstab(LOOMS.y, LOOMS.tension).to_numpy()
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / 54
    table = gk.multinom("y ~ tension", LOOMS).drop1("Rao").to_frame()
    assert_close(table["Rao score"].iloc[1], ((counts - expected) ** 2 / expected).sum())


@pytest.mark.parametrize("type", ["HC0", "HC1"])
@pytest.mark.parametrize("cluster", [None, "loom"])
def test_sandwiches_by_hand(held, type, cluster):
    plain, rows = looms("I(z + 100) + wool + I(tension == 'H')"), LOOMS.dropna()
    x, p = plain.model_matrix().to_numpy(), plain.fitted_values.to_numpy()
    residuals = (np.eye(3)[rows.y] - p)[:, 1:] * rows.n.to_numpy()[:, None]
    scores, scale = np.einsum("ik,ij->ikj", residuals, x).reshape(53, -1), 53 / 45
    if cluster:
        scores = pd.DataFrame(scores).groupby(rows.loom.to_numpy()).sum().to_numpy()
        scores, scale = scores * np.sqrt(13 / 12), 52 / 45
    want = (
        plain.vcov @ (scores.T @ scores) @ plain.vcov.to_numpy() * (scale if type == "HC1" else 1)
    )
    fit = looms("I(z + 100) + I(2 * z) + wool + I(tension == 'H')", held(LOOMS)).robust(
        type, cluster=cluster
    )
    for each in (fit, reloaded(fit), fit.update()):
        assert_close(each.vcov.loc[plain.vcov.index, plain.vcov.index], want, rtol=1e-6)
        assert "robust" in str(each.summary())


def test_aliasing_and_separation_leave_the_other_tests():
    data = simulated(300, 4).query("f != 2 or y != 2").assign(c=lambda d: 2 * d.a)
    with warnings.catch_warnings(action="ignore", category=gk.SeparationWarning):
        fit = gk.multinom("y ~ a + c + b + f", data)
        rises = [fit.update(f". ~ . - {term}").deviance - fit.deviance for term in "bf"]
    table = fit.drop1("Chisq").to_frame()
    assert table["Df"][1:].tolist() == [0, 0, 2, 6]
    assert_close(table["LRT"][3:], rises)
    assert [finding.kind for finding in fit.check()] == ["separation", "aliasing"]
    wald = gk.anova(reloaded(fit), type=2, test="Wald").to_frame()
    assert wald["Chisq"].notna().tolist() == [False, False, True, False]
    assert np.isinf(fit.robust().std_errors.loc[2, "f2"])
    assert str(reloaded(fit).summary()) == str(fit.summary())


def test_an_aliased_and_separated_fit_opens_from_version_1():
    data = simulated(300, 4).query("f != 2 or y != 2")
    with pytest.warns(gk.SeparationWarning):
        fit = gk.multinom("y ~ I(a + 1000) + b + I(a + b) + f", data)
    loaded = gk.load(Path(__file__).parents[1] / "saved/v1/singular/multinom.glmkit")
    assert_close(loaded.std_errors, fit.std_errors, 1e-5)
    assert_close(loaded.vcov, fit.vcov, 1e-5)
    assert_close(loaded.predict(data, "prob"), fit.predict(data, "prob"), 1e-5)
    for each in (loaded, reloaded(loaded)):
        with pytest.raises(gk.DataError, match="needs the training rows"):
            gk.anova(each, type=2, test="Wald")


def test_what_is_not_valid_is_refused():
    fit = looms("tension")
    with pytest.raises(gk.GlmkitError, match="no one leverage"):
        fit.influence()
    with pytest.raises(gk.GlmkitError, match="no leverage"):
        fit.robust("HC3")
    with pytest.raises(gk.GlmkitError, match="no dispersion"):
        fit.drop1("F")


def test_counts_match_nnet(held):
    data = pd.concat([COUNTS, COUNTS[:1].assign(a=0, b=0), COUNTS[:1].assign(b=np.nan)])
    fit = gk.multinom("cbind(a, b, c) ~ x + g", held(data), weights="w")
    for each in (fit, reloaded(fit)):
        assert (each.classes, each.nobs) == (["a", "b", "c"], 8)
        assert_close(each.coefficients.loc["c"], [-4.29033621, 0.853655033, 0.349561623], 1e-5)
        assert_close(each.std_errors.loc["b"], [0.720081946, 0.13227206, 0.498290438], 1e-5)
        assert_close([each.deviance, each.aic, each.bic], [239.7384603, 251.7384603, 269.1254991])
        assert_close(each.predict(data, "prob").iloc[8], [0.8718101, 0.10014266, 0.02804725], 1e-5)
    table = gk.anova(fit.update(". ~ x"), fit).to_frame()
    assert_close(table.iloc[1], [10, 239.7384603, 2, 4.687631931, 0.09596075574], 1e-6)
    assert_close(fit.update(". ~ x").add1("g").to_frame()["AIC"].iloc[1], fit.aic)


@pytest.mark.parametrize("copies", [1, 3000])
@pytest.mark.parametrize("c", [COUNTS.c, COUNTS.c * (COUNTS.g == "u")])
def test_counts_are_weighted_rows(copies, c):
    wide = pd.concat([COUNTS.assign(c=c)] * copies)
    long = wide.melt(["x", "g"], ["a", "b", "c"], "y", "n")
    with warnings.catch_warnings(action="ignore", category=gk.SeparationWarning):
        fit = gk.multinom("cbind(a, b, c) ~ x + g", wide)
        want = gk.multinom("y ~ x + g", long, weights="n")
    assert_close(fit.std_errors, want.std_errors, rtol=1e-4)
    assert_close(fit.deviance, want.deviance)
    assert len(fit.fitted_values) == len(wide)
    for table in (fit.confusion(), fit.confusion(wide)):
        pd.testing.assert_frame_equal(table.to_frame(), want.confusion().to_frame())


def test_bad_counts_are_refused():
    with pytest.raises(gk.DataError, match=r"cbind\(a, b - 1, c\) has negative counts in row 2"):
        gk.multinom("cbind(a, b - 1, c) ~ x", COUNTS)
    with pytest.raises(gk.DataError, match="different names"):
        gk.multinom("cbind(a, a) ~ x", COUNTS)
    for model in (gk.lda, gk.naive_bayes, gk.svm, gk.kernel_lda):
        with pytest.raises(gk.DataError, match="one class for each row"):
            model("cbind(a, b, c) ~ x", COUNTS)


def test_check_finds_lack_of_fit_and_collinearity():
    table = {"g": list("aabbcc"), "h": list("uvuvuv"), "a": [500, 5, 5, 500, 500, 5], "b": [99] * 6}
    binomial = gk.glm("cbind(a, b) ~ g + h", table, "binomial")
    statistic = min(binomial.deviance, (binomial.resid("pearson") ** 2).sum())
    (finding,) = gk.multinom("cbind(a, b) ~ g + h", table).check()
    assert f"{statistic:,.1f} on 2 df" in finding.message
    close = gk.multinom(
        'tension ~ breaks + I(breaks + (wool == "A") / 100)', gk.dataset("warpbreaks")
    )
    assert [finding.kind for finding in close.check()] == ["collinearity"]


@pytest.mark.parametrize("total", [1, 2, 5, 200])
def test_check_leaves_sound_counts_in_peace(total):
    rng = np.random.default_rng(total)
    odds = np.exp(np.outer(x := rng.normal(size=5000), [0, 1, -1]))
    counts = rng.multinomial(total, odds / odds.sum(axis=1, keepdims=True))
    data = pd.DataFrame(counts, columns=list("abc")).assign(x=x, w=3)
    assert not gk.multinom("cbind(a, b, c) ~ x", data, weights="w").check()


def test_a_class_with_no_counts_is_named():
    with pytest.raises(gk.DataError, match="no counts of none"):
        gk.multinom("cbind(a, b, none) ~ x", COUNTS.assign(none=0))
