"""Bayesian fits against closed forms and quadrature."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import glmkit as gk
from glmkit.models.bayesian.averaging import averaged_mean

CARS = gk.dataset("mtcars")
PROPER = {"penalize_intercept": True}
MODELS = [
    ("binomial", "logit"),
    ("binomial", "probit"),
    ("binomial", "cloglog"),
    ("poisson", "log"),
]


def simulated(rows, seed=0):
    random = np.random.default_rng(seed)
    x, offset = random.normal(size=rows), random.normal(0, 0.2, rows)
    trials, eta = random.integers(1, 4, rows), 0.7 * x + offset - 0.2
    return pd.DataFrame(
        {
            "x": x,
            "far": random.uniform(100, 104, rows),
            "g": [f"g{row % 4}" for row in range(rows)],
            "o": offset,
            "n": trials,
            "y": eta + random.normal(0, 0.5, rows),
            "hits": random.binomial(trials, special.expit(eta)),
            "count": random.poisson(np.exp(eta)),
        }
    )


def fit_small(data, family, link, **options):
    response = "cbind(hits, n - hits)" if family == "binomial" else "count"
    return gk.bayes_glm(f"{response} ~ x", data, family, link=link, offset="o", **options)


def log_joint(data, fit, is_proper, intercept, slope):
    eta = np.asarray(intercept)[..., None] + np.multiply.outer(slope, data.x.to_numpy())
    mu = fit.family.link.inverse(eta + data.o.to_numpy())
    if fit.family.name == "binomial":
        rows = stats.binom.logpmf(data.hits, data.n, mu)
    else:
        rows = stats.poisson.logpmf(data["count"], mu)
    prior = stats.norm(0, fit.alpha**-0.5).logpdf
    return rows.sum(axis=-1) + prior(slope) + is_proper * prior(intercept)


@pytest.mark.parametrize("rows", [1, 5, 60])
def test_the_linear_posterior_and_evidence_in_closed_form(rows):
    data = simulated(rows)
    formula = "y ~ x + far" if rows == 1 else "y ~ x * g + far"
    fit = gk.bayes_lm(formula, data, alpha=2, beta=4, weights="n", offset="o", **PROPER)
    x, y, precisions = fit.model_matrix().to_numpy(), data.y - data.o, 4.0 * data.n.to_numpy()
    covariance = np.linalg.inv(2 * np.eye(x.shape[1]) + x.T * precisions @ x)
    assert_allclose(fit.vcov, covariance, rtol=1e-6, atol=1e-10)
    assert_allclose(fit.coefficients, covariance @ x.T @ (precisions * y), rtol=1e-6)
    marginal = stats.multivariate_normal(cov=np.diag(1 / precisions) + x @ x.T / 2)
    assert_allclose(fit.log_evidence, marginal.logpdf(y))
    assert_allclose([fit.alpha, fit.beta], [2, 4])

    band, spread = fit.predict(data, interval="prediction", level=0.9), np.vecdot(x @ covariance, x)
    assert_allclose(
        band.upr - band.fit, special.ndtri(0.95) * np.sqrt(1 / precisions + spread), rtol=1e-6
    )
    plugged = fit.predict(data, interval="prediction", level=0.9, plug_in=True)
    assert_allclose(plugged.upr - band.fit, special.ndtri(0.95) / np.sqrt(precisions))


def test_a_flat_intercept_is_the_limit_of_a_wide_prior():
    data = simulated(30)
    fit = gk.bayes_lm("y ~ far + g", data, alpha=2, beta=4)
    x, wide = fit.model_matrix().to_numpy()[:, 1:], 1e7
    covariance = np.eye(30) / 4 + x @ x.T / 2 + wide
    quadratic = data.y @ np.linalg.solve(covariance, data.y)
    limit = -(np.linalg.slogdet(2 * np.pi * covariance)[1] + quadratic) / 2
    assert_allclose(fit.log_evidence, limit + np.log(2 * np.pi * wide) / 2, atol=1e-3)


@pytest.mark.parametrize("options", [{}, PROPER, {"weights": "n", "offset": "o"}])
def test_ridge_is_the_posterior_mode(options):
    data = simulated(40)
    linear = gk.bayes_lm("y ~ x + far + g", data, alpha=6, beta=4, **options)
    ridge = gk.ridge("y ~ x + far + g", data, 1.5, **options)
    assert_allclose(linear.coefficients, ridge.coefficients)
    counts = gk.bayes_glm("count ~ x + far + g", data, "poisson", alpha=6, **options)
    ridge = gk.ridge("count ~ x + far + g", data, 6, family="poisson", **options)
    assert_allclose(counts.coefficients, ridge.coefficients, rtol=1e-5)


@pytest.mark.parametrize("given", [{}, {"alpha": 3.0}, {"beta": 3.0}, {"beta": 30.0}])
@pytest.mark.parametrize("formula", ["y ~ x + far + g", "y ~ rbf(x, 60)"])
def test_what_is_left_out_maximises_the_evidence(given, formula):
    data = simulated(40)
    fit = gk.bayes_lm(formula, data, weights="n", **given)
    best = {"alpha": fit.alpha, "beta": fit.beta}
    assert_allclose([best[name] for name in given], list(given.values()))
    for name in best.keys() - given.keys():
        assert name in str(fit.summary()).splitlines()[-1]
        for factor in (0.01, 0.98, 1.02, 100):
            other = gk.bayes_lm(formula, data, weights="n", **best | {name: best[name] * factor})
            assert other.log_evidence < fit.log_evidence


@pytest.mark.parametrize(("family", "link"), MODELS)
def test_a_chosen_alpha_maximises_the_laplace_evidence(family, link):
    data = simulated(40)
    fit = fit_small(data, family, link)
    for factor in (0.98, 1.02):
        assert (
            fit_small(data, family, link, alpha=fit.alpha * factor).log_evidence < fit.log_evidence
        )


def test_separation_is_noted_when_it_leaves_the_evidence_no_peak():
    fit = gk.bayes_glm("I(wt > 3) ~ wt", CARS)
    assert "separate the responses" in str(fit.summary())
    assert 1 < fit.coefficients["wt"] < 100


@pytest.mark.parametrize(("family", "link"), MODELS)
def test_laplace_uses_the_mode_and_the_true_hessian(family, link):
    data = simulated(25)
    fit = fit_small(data, family, link, alpha=0.5, **PROPER)

    def loss(w):
        return -log_joint(data, fit, True, *w)

    mode = optimize.minimize(loss, [0, 0], method="Nelder-Mead", options={"xatol": 1e-8}).x
    assert_allclose(fit.coefficients, mode, atol=1e-6)
    steps = 1e-4 * np.eye(2)
    differences = [
        [
            loss(mode + a + b) - loss(mode + a - b) - loss(mode - a + b) + loss(mode - a - b)
            for a in steps
        ]
        for b in steps
    ]
    hessian = np.array(differences) / 4e-8
    assert_allclose(np.linalg.inv(fit.vcov), hessian, rtol=1e-5, atol=1e-5)
    laplace = -loss(mode) - np.linalg.slogdet(hessian / (2 * np.pi))[1] / 2
    assert_allclose(fit.log_evidence, laplace, atol=1e-5)


@pytest.mark.parametrize("is_proper", [False, True])
@pytest.mark.parametrize(("family", "link"), MODELS)
def test_laplace_and_monte_carlo_evidence_against_quadrature(family, link, is_proper):
    data = simulated(40)
    data["x"] += 0 if is_proper else 50
    fit = fit_small(data, family, link, alpha=1, penalize_intercept=is_proper)
    root, nodes = np.linalg.cholesky(fit.vcov), np.arange(-8, 8.1, 0.25)
    points = fit.coefficients.to_numpy() + np.dstack(np.meshgrid(nodes, nodes)) @ root.T
    logs = log_joint(data, fit, is_proper, points[..., 0], points[..., 1])
    exact = special.logsumexp(logs) + np.log(0.25**2 * np.linalg.det(root))
    assert abs(fit.log_evidence - exact) < 0.03
    estimate = fit.monte_carlo_evidence(30_000, seed=1)
    assert abs(estimate.log_evidence - exact) < 3.5 * estimate.std_error < 0.15


@pytest.mark.parametrize("options", [{}, PROPER])
def test_the_monte_carlo_error_is_the_spread_over_seeds(options):
    fit = gk.bayes_lm("y ~ x + g", simulated(8), alpha=2, beta=1, weights="n", **options)
    estimates = [fit.monte_carlo_evidence(2000, seed) for seed in range(60)]
    scores = [(each.log_evidence - fit.log_evidence) / each.std_error for each in estimates]
    assert abs(np.mean(scores)) < 0.4
    assert 0.75 < np.std(scores) < 1.25
    assert fit.monte_carlo_evidence(2000, 0) == estimates[0]


def test_monte_carlo_warns_when_few_draws_fit():
    with pytest.warns(gk.ConvergenceWarning, match="of the 1,000 draws"):
        gk.bayes_glm("carb ~ .", CARS, "poisson", alpha=1e-3).monte_carlo_evidence(1000)


@pytest.mark.parametrize("name", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("spread", [0.01, 0.99, 1.01, 30])
def test_the_averaged_probability_against_quadrature(name, spread):
    link, centres = gk.families.get_link(name), np.array([-6, -0.5, 0, 2.5])

    def integrand(z):
        return link.inverse(centres + spread * z) * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)

    expected = integrate.quad_vec(integrand, -10, 10, epsabs=1e-11)[0]
    assert_allclose(averaged_mean(link, centres, np.full(4, spread**2)), expected, atol=1e-8)


@pytest.mark.parametrize(("family", "link"), MODELS)
def test_the_predictive_mean_averages_over_the_posterior(family, link):
    fit = fit_small(simulated(12), family, link, alpha=0.5)
    new = pd.DataFrame({"x": [-2, 1.5, np.nan], "o": 0.1})
    eta = fit.sample(400_000, seed=1).to_numpy() @ [np.ones(3), new.x] + 0.1
    averaged, plugged = (fit.predict(new, "response", plug_in=flag) for flag in (False, True))
    assert_allclose(averaged, fit.family.link.inverse(eta).mean(axis=0), rtol=0.01)
    assert_allclose(plugged, fit.family.link.inverse(fit.predict(new)))
    assert abs(averaged[0] / plugged[0] - 1) > 0.05
    band = fit.predict(new, "response", "confidence")
    assert_allclose(band.fit, averaged)
    assert_allclose(band.upr, np.quantile(fit.family.link.inverse(eta), 0.975, axis=0), rtol=0.02)


@pytest.mark.parametrize("rows", [40, 25_000])
def test_draws_have_the_posteriors_moments(rows):
    fit = gk.bayes_lm("y ~ x + far + g", simulated(rows), alpha=1, beta=4)
    draws = fit.sample(50_000, seed=1)
    whitened = np.linalg.solve(np.linalg.cholesky(fit.vcov), (draws - fit.coefficients).T)
    assert_allclose(whitened @ whitened.T / 50_000, np.eye(7), atol=0.025)
    assert fit.sample(3, seed=2).equals(fit.sample(3, seed=2))


def test_weights_in_a_glm_repeat_rows():
    data = simulated(30)
    weighted = gk.bayes_glm("count ~ x + g", data, "poisson", weights="n")
    repeated = gk.bayes_glm("count ~ x + g", data.loc[data.index.repeat(data.n)], "poisson")
    assert_allclose(weighted.log_evidence, repeated.log_evidence)
    assert_allclose(weighted.vcov, repeated.vcov, rtol=1e-3)


def test_model_probabilities_follow_bayes_rule():
    fits = [
        gk.bayes_lm("mpg ~ wt", CARS),
        gk.bayes_lm("mpg ~ wt", CARS.iloc[::-1], weights="wt"),
        gk.bayes_lm("mpg ~ 1", CARS),
    ]
    joint = np.exp([fit.log_evidence for fit in fits]) * [1, 3, 0]
    found = gk.model_posterior(*fits, prior=[1, 3, 0])
    assert_allclose(found, joint / joint.sum())
    assert found.index.tolist() == ["1: mpg ~ wt", "2: mpg ~ wt", "3: mpg ~ 1"]
    links = [gk.bayes_glm("am ~ wt", CARS, link=link, **PROPER) for link in ("logit", "probit")]
    assert 0.1 < gk.model_posterior(*links).iloc[0] < 0.9


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: gk.bayes_glm("am ~ wt", CARS.iloc[[0, *range(2, 32)]]), "different rows"),
        (lambda: gk.bayes_glm("vs ~ wt", CARS.iloc[1:]), "different rows"),
        (lambda: gk.bayes_glm("am ~ wt", CARS.iloc[1:], weights="cyl"), "numbers of trials"),
        (lambda: gk.bayes_glm("am ~ wt", CARS.iloc[1:], **PROPER), "only one has an intercept"),
        (lambda: gk.bayes_glm("am ~ 0 + wt", CARS.iloc[1:]), "only one has an intercept"),
        (lambda: gk.bayes_glm("am ~ wt", CARS.iloc[1:], link="probit"), "different links"),
        (lambda: gk.bayes_lm("am ~ wt", CARS.iloc[1:]), "density"),
        (lambda: gk.lm("am ~ wt", CARS.iloc[1:]), "has no evidence"),
    ],
)
def test_evidences_that_cannot_be_compared(other, message):
    with pytest.raises(gk.GlmkitError, match=message):
        gk.model_posterior(gk.bayes_glm("am ~ wt", CARS.iloc[1:]), other())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: gk.bayes_lm("mpg ~ wt", CARS, alpha=0), "alpha must be .* not 0"),
        (lambda fit: gk.bayes_lm("mpg ~ wt", CARS, beta=-2), "beta must be .* not -2"),
        (lambda fit: gk.bayes_lm("mpg ~ wt", CARS.head(1), alpha=1), "Give beta="),
        (lambda fit: gk.bayes_lm("mpg ~ wt + I(-wt)", CARS, alpha=1e-30), "rising in beta"),
        (lambda fit: gk.bayes_glm("am ~ wt", CARS, alpha=np.nan), "alpha must be .* not nan"),
        (lambda fit: gk.bayes_glm("mpg ~ wt", CARS, "gaussian"), "See bayes_lm"),
        (lambda fit: gk.bayes_glm("carb ~ wt", CARS, "quasipoisson"), "not quasipoisson"),
        (lambda fit: fit.sample(0), "n must be .* not 0"),
        (lambda fit: fit.sample(10**12), "n is limited"),
        (lambda fit: fit.sample(seed=-1), "seed must be .* not -1"),
        (lambda fit: fit.monte_carlo_evidence(2.5), "draws must be .* not 2.5"),
        (lambda fit: fit.predict(interval="prediction"), "no prediction interval"),
        (lambda fit: gk.model_posterior(fit, fit, prior=[1]), "must give 2 numbers"),
        (lambda fit: gk.model_posterior(fit, fit, prior=[1, -1]), "-1"),
        (lambda fit: gk.model_posterior(), "needs fits"),
    ],
)
def test_bad_values_are_named(call, message):
    with pytest.raises(gk.GlmkitError, match=message):
        call(gk.bayes_glm("am ~ wt", CARS, alpha=1))


def test_streamed_fits_are_the_same_and_know_their_rows():
    data = pl.from_pandas(simulated(70_000))
    formulas = ["count ~ x + far", "count ~ x + g"]
    held, streamed = (
        [gk.bayes_glm(formula, rows, "poisson") for formula in formulas]
        for rows in (data, data.lazy())
    )
    assert_allclose(streamed[0].coefficients, held[0].coefficients, rtol=1e-5)
    assert_allclose(gk.model_posterior(*streamed), gk.model_posterior(*held), rtol=1e-5)
    shuffled = data.with_columns(pl.col("count").reverse()).lazy()
    with pytest.raises(gk.GlmkitError, match="different rows"):
        gk.model_posterior(streamed[0], gk.bayes_glm(formulas[0], shuffled, "poisson"))


def test_row_labels_may_be_of_any_type():
    odd = CARS.set_axis(pd.Index([1, "a", None, (1, 2)] * 8, tupleize_cols=False))
    assert gk.bayes_lm("mpg ~ wt", odd).log_evidence == gk.bayes_lm("mpg ~ wt", CARS).log_evidence


def test_a_labelled_prior_on_models_goes_by_label():
    fits = [gk.bayes_lm(f"mpg ~ {x}", gk.dataset("mtcars")) for x in ("wt", "hp")]
    want = gk.model_posterior(*fits, prior=[1, 99])
    for prior in (pd.Series({"mpg ~ hp": 99, "mpg ~ wt": 1}), pd.Series([1, 99])):
        assert gk.model_posterior(*fits, prior=prior).equals(want)
    with pytest.raises(gk.GlmkitError, match="each of mpg ~ wt, mpg ~ hp"):
        gk.model_posterior(*fits, prior={"mpg ~ hp": 1, "mpg ~ am": 1})


def test_influence_keeps_to_one_scale():
    cars = gk.dataset("mtcars")
    table = gk.bayes_lm("mpg ~ wt", cars, alpha=0.01, beta=100).influence()
    np.testing.assert_allclose(table["rstudent"], table["rstandard"])
    few = gk.ridge("mpg ~ wt + hp + qsec + disp", cars.iloc[[0, 4, 6, 19]], 1).influence()
    assert few["rstudent"].isna().all()


@pytest.mark.parametrize("seed", range(6))
def test_separation_is_named_though_the_evidence_rises_slowly(seed):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(size=(15, 6))).add_prefix("x")
    fit = gk.bayes_glm("y ~ .", data.assign(y=data["x0"] + data["x1"] > 0), "binomial")
    assert fit.update(alpha=1e-8).log_evidence > fit.log_evidence
    assert fit.converged and "separate the responses" in str(fit.summary())
