"""A quick part of the sweep, and the optima that scoring alone gets wrong."""

import numpy as np
import pytest
import scipy
import sweep
from numpy.testing import assert_allclose
from scipy import optimize

import glmkit as gk
from glmkit.engine.objective import LARGE_ROWS
from glmkit.engine.problem import Problem


@pytest.mark.skipif(
    np.lib.NumpyVersion(scipy.__version__) < "1.17.0",
    reason="The other optimiser, SciPy's trust-exact, can loop for ever before 1.17.",
)
@pytest.mark.parametrize("seed", range(2 * len(sweep.MODELS)))
def test_no_fit_is_worse_than_another_optimisers_without_a_warning(seed):
    case = sweep.case(seed, rows=[30, 200][seed % 2])
    fit, warned = case.fit()
    shortfall = sweep.shortfall(case, fit, sweep.least_loss(case, starts=3))
    assert shortfall <= 1 or warned & {gk.ConvergenceWarning, gk.SeparationWarning}


def skewed(seed, rows=200):
    random = np.random.default_rng(seed)
    x = random.normal(size=rows)
    return {"x": x, "y": random.wald(np.exp(1 + x / 2), 0.1)}


def test_an_inverse_gaussian_log_fit_matches_r_from_a_good_start():
    # R: glm(y ~ x, inverse.gaussian("log"), start = c(1, 0), epsilon = 1e-13)
    options = {"family": "inverse.gaussian", "link": "log"}
    for fit in (
        gk.glm("y ~ x", skewed(0), **options),
        gk.glm("y ~ x", skewed(0), start=[50, -7], **options),
        gk.ridge("y ~ x", skewed(0), 1e-3, **options),
    ):
        assert_allclose(fit.coefficients, [0.98599, -0.37213], atol=2e-3)
        assert fit.deviance == pytest.approx(1963.027, abs=1e-3)


@pytest.mark.filterwarnings("ignore::glmkit.errors.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("family", ["inverse.gaussian", gk.families.tweedie(2.5), "gaussian"])
def test_no_fit_is_worse_than_one_nested_in_it(seed, family):
    data = skewed(seed) | {"g": np.arange(200) % 15, "z": np.random.default_rng(9).normal(size=200)}
    terms = ["1", "x", "x + z", "x + z + factor(g)"]
    deviances = [gk.glm(f"y ~ {t}", data, family, link="log").deviance for t in terms]
    assert (np.diff(deviances) < 1e-6).all()


def test_tiny_responses_do_not_loosen_the_test_of_convergence():
    data = skewed(3)
    data["y"][:3] = 1e-9
    fit = gk.glm("y ~ x", data, "inverse.gaussian", link="log")
    x, y = fit.model_matrix().to_numpy(), data["y"]
    root = optimize.root(lambda b: (y - np.exp(x @ b)) * np.exp(-2 * x @ b) @ x, fit.coefficients)
    assert (np.abs(root.x - fit.coefficients) < 0.002 * fit.std_errors).all()


@pytest.mark.parametrize("rows", [500, LARGE_ROWS])
@pytest.mark.parametrize("family", ["Gamma", gk.families.negative_binomial(1)])
def test_an_optimum_whose_mean_overflows(rows, family, monkeypatch):
    passes, evaluate = [], Problem.evaluate
    monkeypatch.setattr(Problem, "evaluate", lambda *a, **k: passes.append(1) or evaluate(*a, **k))
    random = np.random.default_rng(0)
    x = random.normal(size=rows)
    y, weights = np.ceil(random.gamma(1, np.exp(3 + x))), np.ones(rows)
    x[0], weights[0] = 5000, 1e-4
    fit = gk.glm("y ~ x", {"x": x, "y": y}, family, link="log", weights=weights)
    eta = fit.linear_predictors.to_numpy()
    ratios = np.exp(
        np.log(y + (family != "Gamma")) - np.logaddexp(eta, -np.inf if family == "Gamma" else 0)
    )
    score = (weights * (ratios - 1)) @ fit.model_matrix().to_numpy()
    assert eta[0] > 1000
    assert score @ fit.vcov @ score < 1e-4
    assert len(passes) < 100


def test_theta_with_means_far_above_the_counts():
    random = np.random.default_rng(1)
    x = random.lognormal(0, 1.5, 1000)
    fit = gk.glm_nb("y ~ x", {"x": x, "y": random.poisson(2 * x * random.gamma(1, 1, 1000))})
    # By direct maximisation; MASS agrees.
    assert_allclose([*fit.coefficients, fit.theta], [0.49341, 0.19940, 0.50979], atol=1e-4)
    assert fit.loglik == pytest.approx(-2198.797, abs=1e-3)


@pytest.mark.parametrize("unit", [1e5, 1e9, 1e-9])
@pytest.mark.parametrize("model", [gk.bayes_glm, gk.bayes_lm])
def test_the_highest_peak_of_the_evidence(model, unit):
    random = np.random.default_rng(41)
    x, k = random.normal(size=(2, 300))
    data = {"x": x, "k": k * unit, "y": 1 * (random.logistic(size=300) < 0.8 * (x + k))}
    grid = [model("y ~ x + k", data, alpha=10.0**power).log_evidence for power in range(-20, 22)]
    assert model("y ~ x + k", data).log_evidence > max(grid) - 1e-3


def test_a_failed_linear_program_is_not_an_answer(monkeypatch):
    data = {"y": [1, 0, 0, 0, 0, 0], "x": [0, 0, -1, 1, 0, 0], "g": list("aaaabb")}
    solve, failure = optimize.linprog, optimize.OptimizeResult(success=False, message="Stuck.")

    def flaky(*given, method, **options):
        return failure if method == "highs" else solve(*given, method=method, **options)

    monkeypatch.setattr(optimize, "linprog", flaky)
    with pytest.warns(gk.SeparationWarning):
        gk.glm("y ~ x + g", data, "binomial", link="log")
    monkeypatch.setattr(optimize, "linprog", lambda *given, **options: failure)
    with pytest.raises(gk.DataError, match="decides separation failed"):
        gk.glm("y ~ x + g", data, "binomial", link="log")


@pytest.mark.parametrize("rows", [100, 6000])
@pytest.mark.parametrize("terms", ["x + stored", "x + stored + factor(g)", "0 + x + stored"])
def test_a_single_precision_copy_is_dropped_as_in_r(rows, terms):
    random = np.random.default_rng(0)
    x = random.normal(10, 0.15, rows)
    data = {"x": x, "stored": x.astype("f4"), "g": np.arange(rows) % 9, "y": random.normal(x)}
    fit = gk.lm(f"y ~ {terms}", data)
    assert list(fit.coefficients.index[fit.coefficients.isna()]) == ["stored"]
    assert_allclose(fit.predict(data), fit.update("~ . - stored").fitted_values)
