"""Kernel regression, discriminants and components against closed forms and linear models."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from oracle import assert_close

import glmkit as gk
from glmkit.engine import evidence
from glmkit.kernels import Gaussian, Linear, Polynomial, Spectrum

CARS, IRIS = gk.dataset("mtcars"), gk.dataset("iris")
NEW_CARS = CARS.assign(wt=CARS.wt * 1.1, hp=CARS.hp - 7)
# The linear kernel, in a form that gets none of its short cuts.
DISGUISED_LINEAR = Polynomial(1)


def solved(gram, y, ridge):
    """The a and w0 of kernel ridge regression."""
    ones = np.ones((len(y), 1))
    system = np.block([[gram + np.diag(ridge * ones[:, 0]), ones], [ones.T, 0]])
    solution = np.linalg.solve(system, np.append(y, 0))
    return solution[:-1], solution[-1]


def dna(rows, seed=0):
    random = np.random.default_rng(seed)
    strings = ["".join(letters) for letters in random.choice(list("ACGT"), (rows, 20))]
    x = random.normal(size=rows)
    y = [text.count("GA") for text in strings] + random.normal(0, 0.1, rows)
    return pd.DataFrame({"seq": strings, "x": x, "y": y, "t": y > 1.5})


@pytest.mark.parametrize("kernel", [Linear(), DISGUISED_LINEAR])
@pytest.mark.parametrize("penalty", [0.5, None])
@pytest.mark.parametrize(
    ("response", "family"), [("mpg", "gaussian"), ("am", "binomial"), ("carb", "poisson")]
)
def test_a_penalised_intercept_is_ridges(kernel, penalty, response, family):
    formula = f"{response} ~ wt + drat"
    options = {"family": family, "penalty": penalty, "penalize_intercept": True, "weights": "gear"}
    fit = gk.kernel_glm(formula, CARS, kernel=kernel, scale=False, **options)
    assert_close(fit.predict(NEW_CARS), gk.ridge(formula, CARS, **options).predict(NEW_CARS), 1e-4)


def test_a_penalised_intercept_adds_one_to_the_kernel():
    fit = gk.kernel_lm(
        "mpg ~ wt", CARS, Gaussian(1), penalty=2, penalize_intercept=True, scale=False
    )
    gram = Gaussian(1)(CARS.wt) + 1
    dual = np.linalg.solve(gram + 2 * np.eye(32), CARS.mpg)
    assert_close(fit.dual_coefficients, dual)
    assert_close(fit.linear_predictors, gram @ dual)
    assert fit.predict().name == gk.lm("mpg ~ wt", CARS).predict().name


def test_a_penalised_intercept_is_finite_for_a_response_of_zeros():
    options = {"family": "poisson", "penalty": 1, "penalize_intercept": True}
    fit = gk.kernel_glm("I(0 * am) ~ wt", CARS, kernel=Linear(), scale=False, **options)
    assert_close(fit.predict(), gk.ridge("I(0 * am) ~ wt", CARS, **options).predict(), 1e-4)


def test_kernel_lda_without_a_penalty_is_lda_on_factors():
    formula = "cyl ~ wt + factor(am)"
    fit = gk.kernel_lda(formula, CARS, Linear(), penalty=0)
    assert_close(fit.predict(type="prob"), gk.lda(formula, CARS).predict(type="prob"))


@pytest.mark.parametrize("rank", [None, 32])
def test_kernel_lm_with_weights_offset_and_a_factor(rank):
    kernel = Gaussian(1.5) + 0.5 * Linear()
    formula = "mpg ~ wt + factor(cyl) + offset(hp / 50)"
    fit = gk.kernel_lm(formula, CARS, kernel, penalty=0.3, weights="carb", rank=rank)

    def columns(data):
        return np.c_[(data.wt - CARS.wt.mean()) / CARS.wt.std(), pd.get_dummies(data.cyl)]

    a, w0 = solved(kernel(columns(CARS)), CARS.mpg - CARS.hp / 50, 0.3 / CARS.carb.to_numpy())
    want = kernel(columns(NEW_CARS), columns(CARS)) @ a + w0 + NEW_CARS.hp / 50
    assert_close(fit.predict(NEW_CARS), want)
    assert_close(fit.dual_coefficients, a, rtol=1e-6)
    assert fit.deviance == pytest.approx(fit.residuals**2 @ CARS.carb)
    assert fit.formula == "mpg ~ wt + factor(cyl) + offset(hp/50)"


@pytest.mark.parametrize("kernel", [Linear(), DISGUISED_LINEAR])
@pytest.mark.parametrize("intercept", ["", " - 1"])
@pytest.mark.parametrize(
    "response, family", [("mpg", "gaussian"), ("am", "binomial"), ("carb", "poisson")]
)
def test_linear_kernel_is_ridge(kernel, intercept, response, family):
    formula = f"{response} ~ wt + log(hp){intercept}"
    options = {"family": family, "penalty": 2, "weights": "gear"}
    ours = gk.kernel_glm(formula, CARS, kernel=kernel, scale=False, **options)
    assert_close(ours.predict(NEW_CARS), gk.ridge(formula, CARS, **options).predict(NEW_CARS), 1e-5)


def test_linear_kernel_chooses_the_penalty_of_ridge():
    fit = gk.kernel_lm("mpg ~ wt + qsec", CARS, DISGUISED_LINEAR, scale=False)
    assert fit.penalty == pytest.approx(gk.ridge("mpg ~ wt + qsec", CARS).penalty, rel=1e-3)


def test_linear_kernel_on_timestamps():
    data = CARS.assign(time=CARS.wt + 1.7e9)
    far, near = (
        gk.kernel_lm(f"mpg ~ {x}", data, Linear(), penalty=1, scale=False) for x in ("time", "wt")
    )
    assert_close(far.predict(data), near.predict(data), rtol=1e-5)


def test_kernel_glm_is_stationary():
    esoph = gk.dataset("esoph")
    formula = "cbind(ncases, ncontrols) ~ agegp + alcgp"
    fit = gk.kernel_glm(formula, esoph, "binomial", Gaussian(1), penalty=0.7)
    a = (esoph.ncases - (esoph.ncases + esoph.ncontrols) * fit.fitted_values) / 0.7
    assert a.sum() == pytest.approx(0, abs=1e-5)
    assert np.ptp(fit.predict() - Gaussian(1)(fit.model_matrix()) @ a) < 1e-4
    assert fit.null_deviance == pytest.approx(gk.glm(formula, esoph, "binomial").null_deviance)
    assert fit.deviance == pytest.approx((fit.residuals**2).sum())


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("scale", [True, False])
def test_defaults_recover_a_curve_in_any_unit(unit, scale):
    random = np.random.default_rng(0)
    x = random.uniform(0, 10, 300)
    data = {"x": x * unit, "y": (np.sin(x) + random.normal(0, 0.2, 300)) / unit}
    fit = gk.kernel_lm("y ~ x", data, scale=scale)
    assert np.std(fit.predict() * unit - np.sin(x)) < 0.05
    assert f"Gaussian({fit.kernel.sigma:g})" in str(fit.summary())
    assert str(fit.summary()).count("chosen from the data") == 2


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("binomial", {}),
        ("poisson", {"penalty": 2, "weights": "w", "offset": "x0 / 4", "penalize_intercept": True}),
    ],
)
def test_a_large_kernel_glm_is_exact(family, options):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(1100, 6))).add_prefix("x")
    data["y"] = 1.0 * (random.logistic(size=1100) < np.sin(2 * data.x0) + data.x1**2 - 1)
    data["w"] = random.integers(1, 3, 1100)
    fit = gk.kernel_glm("y ~ . - w", data, family, **options)
    x, a = data.iloc[:, :6], fit.dual_coefficients
    rest = fit.linear_predictors - fit.kernel((x - x.mean()) / x.std()) @ a
    assert np.ptp(rest - (data.x0 / 4 if options else 0)) < 1e-4
    assert a.sum() == pytest.approx((rest - data.x0 / 4).mean() if options else 0, abs=1e-4)


def test_many_rows_need_a_rank_which_is_seeded():
    random = np.random.default_rng(0)
    x = random.uniform(-3, 3, 30_000)
    data = {"x": x, "y": random.poisson(np.exp(np.sin(x)))}
    with pytest.raises(gk.GlmkitError, match=r"10,000 rows.*rank="):
        gk.kernel_glm("y ~ x", data, "poisson")
    first, again, other = (
        gk.kernel_glm("y ~ x", data, "poisson", rank=12, seed=seed).predict() for seed in (0, 0, 1)
    )
    assert np.std(first - np.sin(x)) < 0.03
    assert first.equals(again) and not first.equals(other)


def test_missing_rows():
    air = gk.dataset("airquality")
    fit = gk.kernel_lm("Ozone ~ Solar.R + Wind", air, subset="Month > 5")
    complete = gk.kernel_lm("Ozone ~ Solar.R + Wind", air[air.Month > 5].dropna())
    pd.testing.assert_series_equal(fit.predict(air), complete.predict(air))
    assert fit.predict(air).isna().equals(air["Solar.R"].isna())
    assert "deleted due to missingness" in str(fit.summary())


@pytest.mark.parametrize("kernel", [Linear(), DISGUISED_LINEAR])
def test_linear_kernel_lda_is_lda(kernel):
    options = {"prior": [0.2, 0.3, 0.5], "weights": np.arange(150) % 3 + 1}
    ours = gk.kernel_lda("Species ~ .", IRIS, kernel, penalty=0, **options)
    lda = gk.lda("Species ~ .", IRIS, **options)
    assert_close(ours.predict(type="prob"), lda.predict(type="prob"), atol=1e-8)
    assert_close(ours.project(), (IRIS.iloc[:, :4] - lda.prior @ lda.means) @ lda.scaling, 1e-6)


def test_kernel_lda_has_the_direction_of_kernel_ridge_on_the_class():
    lda = gk.kernel_lda("am ~ wt + hp", CARS, penalty=0.2).project(NEW_CARS).LD1
    ridge = gk.kernel_lm("am ~ wt + hp", CARS, penalty=0.2).predict(NEW_CARS)
    assert lda.corr(ridge) == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("rows, rank", [(60, None), (60, 60), (1100, None)])
def test_kernel_pca_is_the_eigenvectors_of_the_centred_matrix(rows, rank):
    x = np.random.default_rng(0).normal(size=(rows, 5))
    fit = gk.kernel_pca("~ x", {"x": x}, 3, Gaussian(2), scale=False, rank=rank)
    centring = np.eye(rows) - 1 / rows
    values, vectors = np.linalg.eigh(centring @ Gaussian(2)(x) @ centring)
    assert_close(fit.variances, values[:-4:-1] / (rows - 1))
    want = vectors[:, :-4:-1] * np.sqrt(values[:-4:-1])
    assert_close(fit.predict({"x": x}).abs(), np.abs(want), atol=1e-8)


def test_spectrum_on_unseen_and_missing_strings():
    data, new, kernel = dna(80), dna(6, seed=1), Spectrum([0.1, 1])
    data.loc[3, "seq"], data.loc[5, "y"], new.loc[2, "seq"] = None, None, None
    fit, used = gk.kernel_lm("y ~ seq", data, kernel, penalty=0.5), data.dropna()
    a, w0 = solved(kernel(used.seq), used.y, 0.5)
    data.loc[:, "seq"] = "A"
    assert_close(fit.fitted_values, kernel(used.seq) @ a + w0)
    predicted = fit.predict({"seq": new.seq})
    assert predicted.isna().equals(new.seq.isna())
    assert_close(predicted.dropna(), kernel(new.seq.dropna(), used.seq) @ a + w0)


def test_text_and_numbers_in_one_kernel():
    data, new = dna(50), dna(5, seed=1)
    new.loc[1, "x"] = None
    kernel = Spectrum([0, 1]) * Gaussian(2) + Linear()
    fit = gk.kernel_lm("y ~ seq + x", data, kernel, penalty=1, scale=False)

    def gram(a, b):
        return Spectrum([0, 1])(a.seq, b.seq) * Gaussian(2)(a.x, b.x) + np.outer(a.x, b.x)

    a, w0 = solved(gram(data, data), data.y, 1)
    assert_close(fit.predict(new), gram(new, data) @ a + w0)


def test_more_distinct_strings_than_a_factor_may_have():
    data, new = dna(60_000), dna(50, seed=1)
    fit = gk.kernel_lm("y ~ seq", data, Spectrum([0, 1]), rank=40)
    assert_close(fit.predict(new), new.seq.str.count("GA"), atol=0.01)


@pytest.mark.parametrize(
    "function, response",
    [
        (gk.kernel_lm, "y"),
        (gk.kernel_glm, "y"),
        (gk.kernel_lda, "t"),
        (gk.svm, "t"),
        (gk.kernel_pca, ""),
    ],
)
@pytest.mark.parametrize(
    "terms, kernel", [("x", None), ("x + I(x^2)", None), ("seq", Spectrum([1, 1]))]
)
def test_every_fit_prints_plots_and_pickles(function, response, terms, kernel):
    data = dna(40)
    fit = function(f"{response} ~ {terms}", data, kernel=kernel)
    assert f"{function.__name__}(formula = {response} ~".replace("  ", " ") in str(fit.summary())
    assert fit.plot(ax=Figure().add_subplot()).has_data()
    assert pickle.loads(pickle.dumps(fit)).predict(data).equals(fit.predict())
    assert len(fit.predict(data[:0])) == 0


@pytest.mark.parametrize(
    "call, named",
    [
        (lambda: gk.kernel_lm("mpg ~ wt", CARS, "rbf"), "glmkit.kernels"),
        (lambda: gk.kernel_lm("mpg ~ wt", CARS, penalty=-1), "penalty.*-1"),
        (lambda: gk.kernel_lm("mpg ~ wt", CARS, rank=0), "rank"),
        (lambda: gk.kernel_lm("mpg ~ 1", CARS), "no numeric or factor term"),
        (lambda: gk.kernel_lm("~ wt", CARS), "not ~wt"),
        (lambda: gk.kernel_lm("mpg ~ wt", CARS, Spectrum([1])), "one text term"),
        (lambda: gk.kernel_lm("y ~ seq + x", dna(9), Spectrum([1])), "would ignore x"),
        (lambda: gk.kernel_lm("y ~ seq * x", dna(9), Spectrum([1])), "seq:x"),
        (lambda: gk.kernel_lm("mpg ~ hp", CARS, Polynomial(200), scale=False), "overflows"),
        (lambda: gk.kernel_lm("mpg ~ hp", CARS, Polynomial(5), penalty=1, scale=False), "rounding"),
        (lambda: gk.kernel_glm("mpg ~ wt", CARS, "binomial"), "mpg"),
        (lambda: gk.kernel_glm("I(0 * am) ~ wt", CARS, "poisson"), "0 in every row"),
        (lambda: gk.kernel_lda("Species ~ .", IRIS, penalty=0), "positive penalty"),
        (lambda: gk.svm("am ~ hp", CARS, Polynomial(12), scale=False), "overflow"),
        (lambda: gk.kernel_lda("Species ~ .", IRIS[:50]), "only one class, 'setosa'"),
        (lambda: gk.kernel_lda("am ~ wt + offset(hp)", CARS), "offset"),
        (lambda: gk.kernel_pca("~ wt", CARS, 2, Linear()), "1 direction"),
        (lambda: gk.kernel_pca("mpg ~ wt", CARS), "no response"),
    ],
)
def test_bad_input_is_named(call, named):
    with pytest.raises(gk.GlmkitError, match=named):
        call()


@pytest.mark.parametrize("formula, family", [("mpg ~ wt", "gaussian"), ("carb ~ wt", "poisson")])
def test_a_search_for_the_penalty_that_does_not_settle_warns(monkeypatch, formula, family):
    monkeypatch.setattr(evidence, "descend", lambda point: (point, False))
    with pytest.warns(gk.ConvergenceWarning):
        assert not gk.kernel_glm(formula, CARS, family=family).converged
