"""Slopes, interactions and contrasts on many levels, against dense algebra on the model matrix."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from compared import simulated, streamed
from numpy.testing import assert_allclose

import glmkit as gk
from glmkit.linalg import matrix

LEVELS = 160
TERMS = [
    "z + x * group",
    "year + group / x",
    "z + year * group",
    "group / year",
    "0 + group * poly(x, 2)",
    "year + a * group",
    "x * a + a:group + x:group",
    "ordered(w) + x * group",
    "x * C(group, contr.treatment(160, base = 7))",
    "x + year + a + C(group, contr.sum)",
    "year + C(group, contr.helmert)",
]


@cache
def data(rows=9000):
    return simulated(rows, LEVELS)


@cache
def fitted(terms):
    return gk.glm(f"count ~ {terms}", data(), "quasipoisson", weights="w", offset="z / 9")


def whitened(fit, weights):
    """The rows X R^-1, and R^-1, for the R of a QR of the weighted model matrix."""
    x = fit.model_matrix().to_numpy()
    inverse = np.linalg.inv(np.linalg.qr(x * np.sqrt(weights)[:, None], mode="r"))
    return x @ inverse, inverse


@pytest.mark.parametrize("terms", TERMS)
def test_a_fit_and_its_errors(terms):
    fit = fitted(terms)
    assert fit._likelihood.estimate.root.basis
    # As in R, the covariance has the weights from before the last step.
    earlier = fit._likelihood.estimate.problem.layout.to_user(fit._likelihood.estimate.weights_at)
    weights = (data()["w"] * np.exp(fit.model_matrix() @ earlier + data()["z"] / 9)).to_numpy()
    white, inverse = whitened(fit, weights)
    scores = (data()["w"] * fit.resid("response")).to_numpy()
    assert np.abs(scores @ white).max() < 1e-4
    covariance, squares = fit.dispersion * inverse @ inverse.T, (white**2).sum(axis=1)
    errors = np.sqrt(covariance.diagonal())
    assert_allclose(fit.std_errors, errors, rtol=1e-7)
    assert_allclose(
        fit.vcov / errors / errors[:, None], covariance / errors / errors[:, None], 0, 1e-7
    )
    assert_allclose(fit.influence()["hat"], weights * squares, rtol=1e-7)
    assert_allclose(fit.predict(data(), se_fit=True)["se_fit"] ** 2, fit.dispersion * squares, 1e-7)


@pytest.mark.parametrize("terms", TERMS)
def test_sandwiches(terms):
    fit = gk.lm(f"y ~ {terms}", data(), weights="w")
    white, inverse = whitened(fit, weights := data()["w"].to_numpy())
    shares = pd.DataFrame((white @ inverse.T) * (weights * fit.residuals.to_numpy())[:, None])
    left = 1 - weights * (white**2).sum(axis=1)
    assert_allclose(fit.robust("HC0").std_errors ** 2, (shares**2).sum(), rtol=1e-6)
    assert_allclose(fit.robust("HC2").std_errors ** 2, (shares**2).T @ (1 / left), rtol=1e-6)
    sums = shares.groupby(clusters := np.arange(len(shares)) % 70).sum()
    clustered = fit.robust("HC0", cluster=[clusters])
    assert_allclose(clustered.std_errors**2, (sums**2).sum() * 70 / 69, rtol=1e-6)


def spans(fit):
    return [list(term.span) for term in fit._coefficients.design.columns]


@pytest.mark.parametrize("terms", [TERMS[2], "year + (w > 1) * group", TERMS[9]])
def test_wald_tests_and_variance_inflation(terms):
    fit = gk.lm(f"y ~ {terms}", data(4000))
    white, inverse = whitened(fit, np.ones(fit.nobs))
    last, shares = spans(fit)[-1], white * fit.residuals.to_numpy()[:, None]
    values, rows = fit.coefficients.to_numpy()[last], inverse[last]
    for each, meat in (
        (fit, fit.dispersion * np.eye(fit.rank)),
        (fit.robust("HC0"), shares.T @ shares),
    ):
        want = values @ np.linalg.solve(rows @ meat @ rows.T, values) / len(last)
        table = gk.anova(each, type=2).to_frame()
        assert table.filter(regex="^F").dropna().iloc[-1].item() == pytest.approx(want, rel=1e-7)

    def volume(columns):
        return 2 * np.log(np.abs(np.linalg.qr(inverse[columns].T, mode="r").diagonal())).sum()

    every = np.arange(1, fit.rank)
    logs = [volume(own) + volume(np.setdiff1d(every, own)) - volume(every) for own in spans(fit)]
    want = np.exp(np.array(logs) / [2 * len(own) for own in spans(fit)])
    assert_allclose(fit.vif().to_frame().iloc[:, -1], want, rtol=1e-7)


@pytest.mark.parametrize("terms", ["z + x * group", "z + C(group, contr.sum)"])
def test_clusters_within_and_across_levels_survive_saving(terms, tmp_path):
    fit, rows = gk.lm(f"y ~ {terms}", data()), np.arange(9000)
    white, inverse = whitened(fit, np.ones(fit.nobs))
    shares = pd.DataFrame((white @ inverse.T) * fit.residuals.to_numpy()[:, None])
    within, across = data()["group"].cat.codes.to_numpy(int) * 9 + rows % 9, rows % 40

    def covariance(clusters):
        sums = shares.groupby(clusters).sum().to_numpy()
        return sums.T @ sums * len(sums) / (len(sums) - 1)

    want = covariance(within) + covariance(across) - covariance(within * 40 + across)
    fit.robust("HC0", cluster=[within, across]).save(tmp_path / "fit")
    loaded, x = gk.load(tmp_path / "fit"), fit.model_matrix().to_numpy()[:50]
    assert_allclose(loaded.vcov, want, atol=1e-9)
    errors = loaded.predict(data().head(50), se_fit=True)["se_fit"]
    assert_allclose(errors**2, np.vecdot(x @ want, x), rtol=1e-7)


def test_the_errors_of_terms_where_a_level_has_only_its_baseline_cell():
    frame = data()[(data()["group"] != 5) | (data()["a"] == "a")]
    fit = gk.lm("y ~ a * group", frame)
    x, covariance = fit.model_matrix().to_numpy(), fit.vcov.fillna(0).to_numpy()
    found = fit.predict(type="terms", se_fit=True)["se_fit"]["group"]
    own = spans(fit)[1]
    x = (x - x.mean(axis=0))[:, own]
    assert_allclose(found**2, np.vecdot(x @ covariance[np.ix_(own, own)], x), rtol=1e-8)


def test_a_baseline_level_whose_slope_is_barely_determined_has_its_anova():
    is_baseline = data()["group"].cat.codes == 0
    frame = data().assign(x=np.where(is_baseline, 1 + 1e-5 * data()["x"], data()["x"]))
    fits = [gk.lm(f"y ~ {terms}", frame) for terms in ("1", "x", "x + group", "x * group")]
    falls = -np.diff([fit.deviance for fit in fits])
    assert_allclose(gk.anova(fits[-1]).to_frame()["Sum Sq"][:3], falls, rtol=1e-6)


@pytest.mark.parametrize("terms", ["year + x * group", "x + C(group, contr.sum)"])
def test_many_rows_streamed_saved_and_pickled(terms, tmp_path):
    frame = data(30_000)
    fit = gk.glm(f"hit ~ {terms}", frame, "binomial")
    means = fit.fitted_values.to_numpy()
    white, inverse = whitened(fit, means * (1 - means))
    assert np.abs((frame["hit"] - means) @ white).max() < 2e-3
    assert_allclose(fit.std_errors, np.linalg.norm(inverse, axis=1), rtol=1e-4)
    fit.save(tmp_path / "fit")
    want = fit.predict(frame.head(), se_fit=True)
    for copy in (gk.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
        assert_allclose(copy.std_errors, fit.std_errors, rtol=1e-9)
        assert_allclose(copy.predict(frame.head(), se_fit=True), want, rtol=1e-9)
    assert_allclose(streamed(fit).robust("HC3").std_errors, fit.robust("HC3").std_errors)


@pytest.mark.parametrize("family", ["poisson", "Gamma"])
def test_two_crossed_wide_factors_on_many_rows(family):
    rng = np.random.default_rng(0)
    f, g = rng.integers(400, size=20_000), rng.integers(250, size=20_000)
    means = np.exp(2 + rng.normal(size=400)[f] / 2 + rng.normal(size=250)[g])
    y = rng.poisson(means) if family == "poisson" else rng.gamma(3, means)
    fit = gk.glm("y ~ factor(f) + factor(g)", {"f": f, "g": g, "y": y}, family, link="log")
    x, means = fit.model_matrix().to_numpy(), fit.fitted_values.to_numpy()
    weights = means if family == "poisson" else np.ones(len(y))
    covariance = fit.dispersion * np.linalg.inv((x.T * weights) @ x)
    step = covariance @ x.T @ (weights * (y / means - 1)) / fit.dispersion
    assert_allclose(fit.std_errors, np.sqrt(covariance.diagonal()), rtol=1e-4)
    assert np.abs(step / fit.std_errors).max() < 2e-3


def test_the_slope_of_a_lone_row_and_empty_cells_are_aliased_as_in_r():
    frame, group = data(), data()["group"]
    lone = frame[(group != 5) | ~group.duplicated()]
    assert gk.lm("y ~ x * group", lone).coefficients.isna().loc[lambda s: s].index == ["x:group5"]
    # Without its baseline cell, a level's last cell is the sum of its other columns.
    gaps = frame[~((group == 5) & (frame["a"] == "a")) & ~((group == 9) & (frame["a"] == "b"))]
    fit = gk.lm("y ~ a * group", gaps)
    assert list(fit.coefficients.isna().loc[lambda s: s].index) == ["ac:group5", "ab:group9"]
    means = gaps.groupby(["a", "group"], observed=True)["y"].transform("mean")
    assert_allclose(fit.fitted_values, means, atol=1e-9)


def test_the_later_of_two_proportional_slopes_is_aliased_whatever_their_sizes():
    frame = data().assign(scaled=data()["x"] * 10.0 ** (data()["group"].astype(int) % 10))
    fit = gk.lm("y ~ group + group:scaled + group:x", frame)
    assert fit.coefficients.isna().tolist() == [
        name.endswith(":x") for name in fit.coefficients.index
    ]


@pytest.mark.parametrize("seed", [0, 30, 64])
def test_a_slope_that_barely_varies_within_levels_loses_no_column_that_counts(seed):
    rng = np.random.default_rng(seed)
    g, within = np.sort(rng.integers(200, size=700)), rng.normal(size=700)
    frame = pd.DataFrame({"g": g, "y": rng.normal(size=700), "within": within})
    frame["near"] = rng.normal(size=200)[g] + 1e-5 * within
    fit, want = (gk.lm(f"y ~ factor(g) * {v} + factor(g %/% 2)", frame) for v in ("near", "within"))
    assert fit.rank == want.rank
    assert fit.deviance == pytest.approx(want.deviance, rel=1e-7)


def test_a_separated_level_leaves_the_others_as_they_are_without_it():
    frame = data().assign(count=data()["count"] * (data()["group"] != 5))
    with pytest.warns(gk.SeparationWarning, match="group5"):
        fit = gk.glm("count ~ z + x * group", frame, "poisson")
    rest = gk.glm("count ~ z + x * group", frame, "poisson", subset="group != 5")
    assert_allclose(fit.coefficients[rest.coefficients.index], rest.coefficients, atol=1e-5)
    assert_allclose(fit.std_errors[rest.std_errors.index], rest.std_errors, rtol=1e-4)


def test_a_level_that_its_own_slope_separates():
    frame = data()[data()["group"] != 5]
    pair = data().head(2).assign(group=5, x=[-1.0, 1.0], count=[0, 3])
    whole = pd.concat([frame, pair]).astype({"group": "category"})
    with pytest.warns(gk.SeparationWarning, match="group5, x:group5"):
        fit = gk.glm("count ~ z + x * group", whole, "poisson")
    rest = gk.glm("count ~ z + x * group", frame, "poisson")
    assert_allclose(fit.coefficients[rest.coefficients.index], rest.coefficients, atol=1e-5)
    assert_allclose(fit.std_errors[rest.std_errors.index], rest.std_errors, rtol=1e-4)


@pytest.mark.parametrize("terms", ["x * group", "C(group, contr.sum)"])
def test_ill_conditioned_columns_beside_a_wide_factor(terms):
    fit = gk.lm(f"y ~ {terms} + poly(z + 9, 6, raw = TRUE)", data())
    sound = gk.lm(f"y ~ {terms} + poly(z, 6)", data())
    assert fit._likelihood.estimate.root.inflation > 1e10
    assert_allclose(fit.fitted_values, sound.fitted_values, atol=1e-7)
    for each in (fit.std_errors, np.sqrt(np.diag(fit.vcov))):
        assert_allclose(each[1:160], sound.std_errors[1:160], rtol=1e-7)
    assert_allclose(fit.robust().std_errors[1:160], sound.robust().std_errors[1:160], rtol=1e-6)


@pytest.mark.parametrize("terms", ["factor(g) / time", "factor(g) * time"])
def test_a_baseline_level_of_two_close_timestamps_keeps_its_slope(terms):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(200), 5)[3:]
    seconds, y = rng.uniform(0, 3e7, len(g)).round(), rng.normal(size=len(g))
    seconds[1] = seconds[0] + 3600
    fit = gk.lm(f"y ~ {terms}", {"g": g, "time": 1.7e9 + seconds, "y": y})
    lines = (np.polynomial.Polynomial.fit(seconds[g == at], y[g == at], 1) for at in range(200))
    want = np.concatenate([line(seconds[g == at]) for at, line in enumerate(lines)])
    assert fit.rank == 400
    assert_allclose(fit.fitted_values, want, atol=1e-5)


def small_levels(seed):
    rng = np.random.default_rng(seed)
    return {"g": rng.integers(60, size=200), "x": rng.normal(size=200), "y": rng.poisson(1.5, 200)}


@pytest.mark.parametrize("coding", ["contr.helmert", "contr.sum"])
@pytest.mark.parametrize("seed", [2, 5, 18])
def test_separation_within_levels_does_not_depend_on_the_contrasts(coding, seed):
    with pytest.warns(gk.SeparationWarning):
        want, fit = (
            gk.glm(f"y ~ x * C(factor(g), {each})", small_levels(seed), "poisson")
            for each in ("contr.treatment", coding)
        )
    assert fit.deviance == pytest.approx(want.deviance, rel=1e-6)
    assert_allclose(fit.fitted_values, want.fitted_values, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_separated_levels_of_an_ordered_factor(seed):
    rng = np.random.default_rng(seed)
    data = {
        "g": np.repeat(np.arange(45), 5),
        "x": rng.normal(size=225),
        "y": rng.integers(2, size=225),
    }
    with pytest.warns(gk.SeparationWarning):
        want, fit = (gk.glm(f"y ~ x * {f}(g)", data, "binomial") for f in ("factor", "ordered"))
    assert fit.deviance == pytest.approx(want.deviance, rel=1e-6)


@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")
@pytest.mark.parametrize("seed", range(3))
def test_empty_cells_under_polynomials_of_degree_44_give_the_optimum_or_say_not(seed):
    rng = np.random.default_rng(seed)
    data = {"g": rng.integers(45, size=150), "a": rng.choice(list("abc"), 150)}
    data["y"] = rng.integers(2, size=150)
    want, fit = (gk.glm(f"y ~ a * {f}(g)", data, "binomial") for f in ("factor", "ordered"))
    assert not fit.converged or fit.deviance == pytest.approx(want.deviance, rel=1e-4)


@pytest.mark.parametrize("seed", [3, 19, 28])
@pytest.mark.filterwarnings("ignore:The fit passes through")
def test_levels_that_are_fitted_exactly_have_no_robust_errors(seed):
    fit = gk.lm("y ~ x * factor(g)", small_levels(seed))
    with pytest.warns(gk.errors.GlmkitWarning, match="only rounding"):
        errors = fit.robust("HC0").std_errors.dropna()
    x = fit.model_matrix().loc[:, fit.coefficients.notna()]
    wanted = np.linalg.norm(np.linalg.pinv(x) * fit.residuals.to_numpy(), axis=1)
    assert list(errors.index) == list(x.columns[wanted > 1e-9])


@pytest.mark.filterwarnings("ignore:The fit passes through")
def test_a_lone_row_in_a_cell_has_no_robust_error_where_all_columns_are_nested():
    is_lone = (data()["group"] == 5) & (data()["a"] == "a")
    fit = gk.lm("y ~ 0 + group / a", data()[~is_lone | (is_lone.cumsum() == 1)])
    with pytest.warns(gk.errors.GlmkitWarning, match="only rounding"):
        errors = fit.robust("HC0").std_errors
    assert list(errors.index[errors.isna()]) == ["group5"]


def test_a_penalty_and_its_evidence():
    fit = gk.bayes_lm("y ~ x * group", data(), alpha=3, beta=2, penalize_intercept=True)
    x, y = fit.model_matrix().to_numpy(), data()["y"].to_numpy()
    precision = 3 * np.eye(x.shape[1]) + 2 * x.T @ x
    mean = np.linalg.solve(precision, 2 * x.T @ y)
    loss = 2 * np.sum((y - x @ mean) ** 2) + 3 * mean @ mean + np.linalg.slogdet(precision)[1]
    evidence = (x.shape[1] * np.log(3) + len(y) * np.log(2 / (2 * np.pi)) - loss) / 2
    assert_allclose(fit.coefficients, mean, atol=1e-9)
    assert_allclose(fit.vcov, np.linalg.inv(precision), atol=1e-10)
    assert fit.log_evidence == pytest.approx(evidence, rel=1e-10)


@pytest.mark.parametrize("coding", ["contr.sum", "contr.helmert"])
def test_the_determinant_under_contrasts(coding):
    fit = gk.lm("y ~ x + group", data(), contrasts={"group": coding})
    x = fit.model_matrix().to_numpy()
    assert fit._likelihood.estimate.root.log_determinant == pytest.approx(
        np.linalg.slogdet(x.T @ x)[1]
    )


@pytest.mark.parametrize(
    "terms", ["year + x * group", "a * group", "group / year", "C(group, contr.sum)"]
)
def test_a_summary_and_predictions_write_out_no_wide_block(terms, monkeypatch):
    monkeypatch.setattr(matrix, "MAX_CROSS_PRODUCTS", 10_000)
    fit = gk.glm(f"count ~ {terms}", data(), "poisson")
    assert "Residual deviance" in str(fit.summary())
    assert fit.predict(data(), interval="confidence").notna().all(axis=None)
    assert len(fit.augment()) == fit.nobs


@pytest.mark.parametrize("terms", ["z + year * group", "z + a * group", "z + C(group, contr.sum)"])
def test_tests_and_robust_errors_write_out_no_wide_block(terms, monkeypatch):
    monkeypatch.setattr(matrix, "MAX_CROSS_PRODUCTS", 10_000)
    fit = gk.lm(f"y ~ {terms}", data())
    robust = fit.robust("HC3")
    for table in (gk.anova(fit), gk.anova(robust, type=2), fit.drop1(test="F")):
        assert table.to_frame().filter(regex="^F").count().item() >= 2
    assert fit.vif().to_frame()["GVIF"].notna().all()
    assert fit.robust(cluster=[np.arange(fit.nobs) % 9]).std_errors.notna().all()
    assert len(robust.emmeans("group").to_frame()) == LEVELS


def test_what_needs_the_wide_block_is_refused_past_the_limit(monkeypatch):
    monkeypatch.setattr(matrix, "MAX_CROSS_PRODUCTS", 10_000)
    fit = gk.lm("y ~ C(group, contr.helmert)", data())
    assert fit.std_errors.notna().all()
    with pytest.raises(gk.LimitError, match="160 x 159 columns"):
        gk.anova(fit)


@pytest.mark.parametrize("model", [gk.lm, gk.ls_classifier])
def test_no_level_seen_in_one_year_is_predicted_for_another(model, tmp_path):
    # The baseline is among them, so each new row lies off the data in two directions that cancel.
    lone = pd.DataFrame({"group": np.arange(400), "year": 2010.0})
    frame = pd.concat([lone, lone.tail(200).assign(year=2015.0)]).assign(y=np.arange(600) % 2)
    fit = model("y ~ factor(group) * year", frame)
    fit.save(tmp_path / "fit")
    for each in (fit, gk.load(tmp_path / "fit")):
        assert each.predict(lone).notna().all()
        assert (
            each.predict(lone.assign(year=2011.0)).notna().tolist() == [False] * 200 + [True] * 200
        )
