"""Margins, marginal means and effect plots of classifiers, kernel fits and posteriors."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special

import glmkit as gk
from glmkit.errors import DataError, OptionError, SeparationWarning, UnsupportedError
from glmkit.kernels import Gaussian, Spectrum
from glmkit.linalg.loadings import Loadings
from glmkit.linalg.variance import Covariance
from glmkit.results.coefficients import Coefficients
from glmkit.results.predictive import LinearPredictive


def simulated(rows=240):
    random = np.random.default_rng(5)
    x, z, g = random.uniform(1, 4, rows), random.normal(size=rows), random.integers(3, size=rows)
    scores = np.array([0 * x, x - 2.5 + (g == 1), z - 0.5 * (g == 2)])
    frame = pd.DataFrame({"x": x, "z": z, "far": 1000 + random.normal(size=rows)}).assign(
        g=np.array(["a", "b", "c"])[g],
        kind=np.array(["p", "q", "r"])[(scores + random.gumbel(size=scores.shape)).argmax(axis=0)],
        y=np.sin(x) + z * g + random.normal(size=rows),
        count=random.poisson(x * np.exp(0.3 * z)),
        w=random.integers(1, 4, rows),
    )
    frame.loc[[3, 50], "z"] = np.nan
    return frame


DATA = simulated()
USED = DATA.dropna()
WARP = gk.dataset("warpbreaks").assign(w=[1, 2, 3] * 18, x=np.arange(1, 55) * 7 % 11)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def by_differences(predict, rows=USED):
    """The effects of x, z and g, each for every outcome in turn."""

    def mean(**changes):
        values = np.asarray(predict(rows.assign(**changes))).reshape(len(rows), -1)
        return np.average(values, axis=0, weights=rows.w)

    slopes = [(mean(**{n: rows[n] + 1e-4}) - mean(**{n: rows[n] - 1e-4})) / 2e-4 for n in "xz"]
    return np.concatenate([*slopes, mean(g="b") - mean(g="a"), mean(g="c") - mean(g="a")])


def delta_errors(function, coef, vcov):
    steps = 1e-5 * np.eye(len(coef))
    jacobian = np.array([function(coef + h) - function(coef - h) for h in steps]).T / 2e-5
    return np.sqrt(np.diag(jacobian @ vcov @ jacobian.T))


def test_multinom_margins_match_differences_and_the_delta_method():
    fit = gk.multinom("kind ~ log(x) + z * g + far", DATA, weights="w")

    def effects(coef):
        def predict(d):
            b, c = d.g == "b", d.g == "c"
            x = np.column_stack([d.x**0, np.log(d.x), d.z, b, c, d.far - 1000, d.z * b, d.z * c])
            return special.softmax(x @ np.vstack([np.zeros(8), coef.reshape(2, 8)]).T, axis=1)

        return by_differences(predict)

    centring = np.kron(np.eye(2), np.eye(8) + 1000 * np.outer(np.eye(8)[0], np.eye(8)[5]))
    coef = centring @ fit.coefficients.to_numpy().ravel()
    vcov = centring @ fit.vcov.to_numpy() @ centring.T
    found = fit.margins(["x", "z", "g"]).to_frame()
    assert found.index.names == ["term", "kind"]
    assert found.index.tolist() == [(t, k) for t in ("x", "z", "gb", "gc") for k in "pqr"]
    assert_allclose(found.estimate, effects(coef), rtol=1e-6)
    assert_allclose(found.std_error, delta_errors(effects, coef, vcov), rtol=1e-5)


def test_two_classes_give_the_effects_of_a_logistic_regression():
    data = DATA.assign(kind=DATA.kind == "q")
    formula = "kind ~ x + g + floor(z) + I(far > 1000)"
    softmax, logistic = gk.multinom(formula, data), gk.glm(formula, data, family="binomial")
    found = softmax.margins().to_frame().xs("TRUE", level="kind")
    assert_allclose(found.iloc[:, :2], logistic.margins().to_frame().iloc[:, :2], rtol=1e-5)
    bands = [f.plot_effect("x").collections[-1].get_paths()[0] for f in (softmax, logistic)]
    assert_allclose(bands[0].vertices, bands[1].vertices, rtol=1e-5)


def test_margins_add_up_over_many_blocks_and_coded_factors():
    data = USED.assign(h=np.arange(len(USED)) % 6)
    fits = (gk.multinom("kind ~ x + z * factor(h)", d) for d in (data, pd.concat([data] * 150)))
    few, many = (fit.margins() for fit in fits)
    assert_allclose(many.to_frame().estimate, few.to_frame().estimate, rtol=1e-5, atol=1e-8)
    assert_allclose(many.to_frame().std_error * 150**0.5, few.to_frame().std_error, rtol=1e-4)


@pytest.fixture(scope="module")
def tensions():
    return gk.multinom("tension ~ wool + breaks + x", WARP, weights="w")


def assert_as_in_r(table, estimates, errors):
    assert_allclose(table.to_frame().estimate, estimates, atol=2e-6)
    assert_allclose(table.to_frame().std_error, errors, atol=2e-6)


def test_multinom_means_are_r_s_probabilities(tensions):
    table = tensions.emmeans("wool")
    assert table.to_frame().index.tolist() == [(w, t) for t in "LMH" for w in "AB"]
    assert_as_in_r(
        table,
        [0.2107545, 0.3689449, 0.4235537, 0.3559224, 0.3656918, 0.2751327],
        [0.0667089, 0.0740512, 0.0772925, 0.0700661, 0.0777944, 0.0662905],
    )
    assert repr(tensions.emmeans("wool | tension", type="response")) == repr(table)
    averaged = tensions.emmeans("tension")
    assert_as_in_r(averaged, [0.2898497, 0.3897380, 0.3204123], [0.0498017, 0.0537013, 0.0535730])


def test_multinom_pairs_are_within_each_class_unless_the_response_is_named(tensions):
    within = tensions.emmeans("wool", pairwise=True)
    assert within.to_frame().index.tolist() == [("A - B", t) for t in "LMH"]
    assert_as_in_r(within, [-0.1581904, 0.0676313, 0.0905590], [0.0997320, 0.1011507, 0.0970182])
    between = tensions.emmeans("tension | wool", pairwise=True).to_frame()
    assert between.index[3] == ("L - M", "B")
    assert_allclose(between.p_value, [0.1870, 0.4158, 0.9102, 0.9943, 0.7215, 0.7604], atol=6e-5)
    steps = tensions.emmeans("breaks", pairwise=True, at={"breaks": [15, 25, 40]}).to_frame()
    assert_allclose(steps.conf_low[-3:], [0.0331795, 0.1794565, 0.1316273], atol=5e-6)


def test_multinom_means_on_the_link_scale_are_log_odds_against_the_first_class(tensions):
    table = tensions.emmeans("wool", type="link")
    latent = np.array([[-0.416361, 0.109776], [0.281625, 0.073841], [0.134736, -0.183618]])  # R's
    assert_allclose(table.to_frame().estimate, (latent[1:] - latent[0]).ravel(), atol=5e-6)
    assert "log odds against L" in repr(table)
    pairs = tensions.emmeans("wool", pairwise=True, type="link").to_frame()
    assert_allclose(pairs.std_error, tensions.std_errors["woolB"])


def test_probabilities_average_a_nested_factor_within_its_groups():
    data = USED.assign(batch=USED.g + np.where((USED.g == "a") & (USED.far > 1000), "2", "1"))
    found = gk.multinom("kind ~ g + batch", data).emmeans("g").to_frame().estimate
    shares = pd.crosstab([data.g, data.batch], data.kind, normalize="index").groupby("g").mean()
    assert_allclose(found, shares.to_numpy().T.ravel(), atol=1e-7)


def test_a_class_that_a_level_lacks_has_no_error_of_zero():
    data = USED[(USED.g != "c") | (USED.kind != "r")]
    with pytest.warns(SeparationWarning):
        found = gk.multinom("kind ~ g", data).emmeans("g").to_frame()
    shares = pd.crosstab(data.kind, data.g, normalize="columns")
    assert_allclose(found.estimate, shares.to_numpy().ravel(), atol=1e-7)
    assert (found.std_error > 0).all()


@pytest.mark.parametrize(
    ("model", "formula", "options", "scale"),
    [
        (gk.kernel_lm, "y ~ log(x) + z + g + far", {"penalty": 0.1}, "response"),
        (gk.kernel_lm, "y ~ poly(x, 2) + z:g", {"rank": 40}, "response"),
        (gk.kernel_glm, "count ~ x + z + g + offset(log(x))", {"family": "poisson"}, "response"),
        (gk.lda, "kind ~ x * z + g + far", {}, "prob"),
        (gk.qda, "kind ~ sqrt(x) + z + g", {}, "prob"),
        (gk.naive_bayes, "kind ~ x + z + g + far", {}, "prob"),
        (gk.kernel_lda, "kind ~ x + z + g", {}, "prob"),
    ],
)
def test_predictions_alone_give_margins_without_errors(model, formula, options, scale):
    fit = model(formula, DATA, weights="w", **options)
    table = fit.margins(["x", "z", "g"])
    expected = by_differences(lambda rows: fit.predict(rows, scale))
    assert_allclose(table.to_frame().estimate, expected, rtol=1e-5, atol=1e-8)
    assert table.to_frame().drop(columns="estimate").isna().all(axis=None)
    assert "no covariance" in repr(table)
    assert "interval" not in repr(table)


def test_a_kernel_s_step_is_a_difference():
    fit = gk.kernel_lm("y ~ ifelse(x > 2, 1, 0) + z", DATA, penalty=1)
    change = (fit.predict(USED.assign(x=3)) - fit.predict(USED.assign(x=1))).mean()
    assert fit.margins("x").to_frame().estimate.item() == pytest.approx(change)


def test_a_string_kernel_s_text_is_left_out_or_refused():
    data = USED.assign(text=USED.g + USED.kind + USED.g)
    fit = gk.kernel_lm("y ~ text + x", data, Spectrum([1, 1]) + Gaussian(), penalty=1)
    above, below = (fit.predict(data.assign(x=data.x + h)).mean() for h in (1e-4, -1e-4))
    assert fit.margins().to_frame().estimate.to_dict() == pytest.approx(
        {"x": (above - below) / 2e-4}
    )
    assert "text is text" in repr(fit.margins())
    with pytest.raises(DataError, match="string kernel"):
        fit.margins("text")
    with pytest.raises(DataError, match="string kernel"):
        gk.kernel_lm("y ~ text", data, Spectrum([1, 1]), penalty=1).margins()
    with pytest.raises(OptionError, match="no typical value"):
        fit.plot_effect("x")


@pytest.mark.parametrize("penalize_intercept", [False, True])
@pytest.mark.parametrize("model", ["ridge", "bayes_glm"])
def test_a_posterior_s_effects_are_at_its_mode(model, penalize_intercept):
    options = {"penalty": 3} if model == "ridge" else {"alpha": 3}
    options |= {"family": "poisson", "weights": "w", "penalize_intercept": penalize_intercept}
    data = DATA.assign(far=DATA.far - 980)
    fit = getattr(gk, model)("count ~ x + z + g + far + offset(log(x))", data, **options)
    coef, vcov, rows = fit.coefficients.to_numpy(), fit.vcov.to_numpy(), data.dropna()

    def columns(d):
        return np.column_stack([d.x**0, d.x, d.z, *(d.g == g for g in "abc"), d.far])

    def effects(coef):
        return by_differences(lambda d: d.x * np.exp(columns(d) @ coef), rows)

    table = fit.margins(["x", "z", "g"])
    assert_allclose(table.to_frame().estimate, effects(coef), rtol=1e-6)
    assert_allclose(table.to_frame().std_error, delta_errors(effects, coef, vcov), rtol=1e-4)
    assert table.to_frame().p_value.isna().all()
    assert "95% credible intervals" in repr(table)
    assert "at the posterior's mode" in repr(table)
    x = columns(pd.DataFrame({"g": list("abc"), **rows[["x", "z", "far"]].mean()}))
    means = fit.emmeans("g").to_frame()
    assert_allclose(means.estimate, x @ coef + np.log(rows.x.mean()))
    assert_allclose(means.std_error, np.sqrt(np.diag(x @ vcov @ x.T)))


def test_a_posterior_s_pairs_have_no_adjustment_and_no_tests():
    fit = gk.bayes_lm("y ~ g + x", DATA, alpha=1, beta=1)
    table = fit.emmeans("g", pairwise=True)
    first, contrast = table.to_frame().iloc[0], np.array([0, 1, -1, 0, 0])
    half = special.ndtri(0.975) * np.sqrt(contrast @ fit.vcov @ contrast)
    assert first.conf_high == pytest.approx(contrast @ fit.coefficients + half)
    assert not any(word in repr(table) for word in ("Tukey", "p_value", "mode"))


@pytest.mark.parametrize("model", [gk.multinom, gk.lda, gk.naive_bayes, gk.kernel_lda])
def test_a_classifier_has_a_curve_for_each_class(model):
    fit = model("kind ~ x + g", DATA)
    ax = fit.plot_effect("x", by="g")
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    assert names == [f"{kind}, {g}" for kind in "pqr" for g in "abc"]
    x, y = ax.lines[names.index("r, b")].get_data()
    assert_allclose(y, fit.predict(pd.DataFrame({"x": x, "g": "b"}), "prob")["r"])
    assert ("interval" in ax.get_title()) == (model is gk.multinom)
    assert len(fit.plot_effect("g", interval=None).lines) == 3
    with pytest.raises(OptionError, match="no prediction interval"):
        fit.plot_effect("x", interval="prediction")


def test_a_classifier_without_probabilities_has_no_effects():
    with pytest.raises(UnsupportedError, match="no mean or probability"):
        gk.svm("kind ~ x", DATA).plot_effect()


@pytest.mark.parametrize("model", [gk.multinom, gk.qda, gk.kernel_lda, gk.ridge, gk.kernel_lm])
def test_a_loaded_fit_asks_for_its_rows(model, tmp_path):
    model("w ~ x + z", DATA).save(tmp_path / "fit")
    loaded = gk.load(tmp_path / "fit")
    for method in (loaded.margins, loaded.plot_effect):
        with pytest.raises(DataError, match="needs the training rows"):
            method()


def test_lda_has_no_effect_for_a_column_that_cannot_move_alone():
    iris = gk.dataset("iris").eval("twice = 2 * `Sepal.Width`")
    table = gk.lda("Species ~ Sepal.Width + twice + Petal.Width", iris).margins().to_frame()
    assert table["estimate"].isna().tolist() == [True] * 6 + [False] * 3
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.normal(1e4, 10.0 ** rng.integers(-1, 2, 40), (500, 40))).add_prefix("x")
    wide = wide.assign(total=wide.sum(axis=1), y=rng.integers(2, size=500))
    assert gk.lda("y ~ .", wide).margins().to_frame()["estimate"].isna().all()


def two_part(fit):
    """One mean from two linear predictors, which share the coefficient of x and not that of z."""
    matrix = sparse.csc_array(np.eye(4)[[0, 1, 2, 3, 1, 0]] * [[1], [1], [1], [1], [-1], [0]])
    loadings = Loadings(("count", "zero"), list("abcd"), matrix, sparse.csc_array((2, 4)))
    covariance = Covariance(0.1 * np.triu(np.ones((4, 4))), np.zeros(4))
    coef, data = np.array([0.2, 0.3, -0.4, 0.5]), fit._data
    found = Coefficients(data.design, data.layout, coef, np.arange(4), covariance.itself)

    def mean(eta):
        return (np.exp(eta[0]) * special.expit(eta[1]))[None]

    def jacobian(eta):
        return mean(eta)[:, None] * np.array([eta[0] ** 0, special.expit(-eta[1])])

    model = LinearPredictive(data, replace(found, loadings=loadings), mean, jacobian)
    return model, coef, covariance.factor.T @ covariance.factor


def test_one_mean_from_two_predictors_that_share_a_coefficient(monkeypatch):
    fit = gk.lm("y ~ I(x - 2) + z", USED)
    model, coef, vcov = two_part(fit)
    monkeypatch.setattr(type(fit), "_predictive", model)

    def mean(b, x, z):
        return np.exp(b[0] + b[1] * (x - 2) + b[2] * z) * special.expit(b[3] - b[1] * (x - 2))

    def slope(b, x, z):
        return (mean(b, x + 1e-4, z) - mean(b, x - 1e-4, z)) / 2e-4

    def lift(b):
        before, after = (mean(b, USED.x + h, USED.z).groupby(USED.g).mean() for h in (0, 1))
        return after / before

    z, grid = np.array([0, 1]), {"at": {"x": 3, "z": [0, 1]}}
    for table, function in [
        (fit.emmeans("z", **grid), lambda b: mean(b, 3, z)),
        (fit.emmeans("z", trend="x", contrast="consec", **grid), lambda b: np.diff(slope(b, 3, z))),
        (fit.emmeans("1", trend="x", type="link"), lambda b: np.array([b[1], -b[1]])),
        (fit.margins("x", by="g"), lambda b: slope(b, USED.x, USED.z).groupby(USED.g).mean()),
        (fit.margins("x", by="g", comparison="ratio"), lift),
    ]:
        assert_allclose(table.to_frame().estimate, function(coef), rtol=1e-6)
        assert_allclose(table.to_frame().std_error, delta_errors(function, coef, vcov), rtol=1e-5)
    assert fit.emmeans("1", type="link").to_frame().index.tolist() == ["count", "zero"]
