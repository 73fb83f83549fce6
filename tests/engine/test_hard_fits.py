"""Optima that plain IRLS misses, and fits with nothing to spare."""

import io
from functools import partial

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from simulated import assert_near, frame

import glmkit as gk
from glmkit.engine import newton, optimise
from glmkit.engine.objective import LARGE_ROWS
from glmkit.errors import BoundaryWarning, ConvergenceWarning, DataError, SeparationWarning
from glmkit.sources import borrowing

LOGIT = partial(gk.glm, family="binomial")
POSITIVE = [
    *(("Gamma", link) for link in ("inverse", "log", "identity", "sqrt")),
    *(("inverse.gaussian", link) for link in ("1/mu^2", "inverse", "log", "identity")),
    *(("gaussian", link) for link in ("identity", "log", "inverse")),
    *(("quasipoisson", link) for link in ("log", "identity", "sqrt")),
]


@pytest.mark.filterwarnings("ignore::glmkit.errors.BoundaryWarning")
@pytest.mark.parametrize("terms", ["x + z", "a + x + offset(e) - 1"])
@pytest.mark.parametrize(
    ("family", "link"),
    [("binomial", "log"), ("poisson", "identity"), ("poisson", "sqrt"), *POSITIVE[:6]],
)
def test_no_valid_coefficients_do_better(terms, family, link):
    data, random = frame(60), np.random.default_rng(1)
    mean = np.exp(data.x)
    draws = {"binomial": random.binomial(1, mean / (1 + mean)), "poisson": random.poisson(mean)}
    y = np.asarray(draws.get(family, random.gamma(3, mean / 3)), dtype=float)
    fit = gk.glm(f"y ~ {terms}", data.assign(y=y), family, link=link)
    x, offset = np.asarray(fit.model_matrix()), data.e.to_numpy() * ("offset" in terms)
    low, high = fit.family.eta_range

    def deviance(coefficients):
        eta = x @ coefficients + offset
        is_valid = low < eta.min() and eta.max() < high
        return fit.family.deviance(y, fit.family.link.inverse(eta)).sum() if is_valid else 1e300

    assert fit.converged
    assert deviance(fit.coefficients.to_numpy()) == pytest.approx(fit.deviance)
    best = optimize.minimize(deviance, fit.coefficients, method="Nelder-Mead").fun
    assert fit.deviance < best + 1e-4


def test_an_optimum_on_the_boundary():
    x, y = np.arange(6), np.array([0, 0, 1, 4, 6, 12])
    with pytest.warns(BoundaryWarning):
        fit = gk.glm("y ~ x", {"x": x, "y": y}, "poisson", link="identity")
    assert_allclose(fit.coefficients, [0, y.sum() / x.sum()], atol=1e-6)


def test_no_valid_coefficients():
    with pytest.raises(DataError, match="No coefficients keep every mean"):
        gk.glm("y ~ x - 1", {"x": [-1, 1, 2], "y": [1, 2, 3]}, "poisson", link="identity")


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize(("family", "link"), POSITIVE)
def test_the_response_in_any_unit(unit, family, link):
    data = frame(200)
    usual = gk.glm("amount ~ x + a", data, family, link=link).predict(type="response", se_fit=True)
    fit = gk.glm("amount ~ x + a", data.assign(amount=data.amount * unit), family, link=link)
    assert_near(fit.fitted_values / unit, usual["fit"], usual["se_fit"])


@pytest.mark.parametrize(
    ("terms", "origin"),
    [("t + x", 1e16), *((terms, 1.7e9) for terms in ("t * g", "t * x", "g + t - 1", "g / t"))],
)
@pytest.mark.parametrize("rows", [200, LARGE_ROWS])
def test_timestamps(terms, origin, rows):
    data = frame(rows).assign(t=lambda d: 2 * np.round(500 * d.z))
    usual = gk.glm(f"count ~ {terms}", data, "poisson").predict(se_fit=True)
    fit = gk.glm(f"count ~ {terms}", data.assign(t=data.t + origin), "poisson")
    assert_near(fit.predict(), usual["fit"], usual["se_fit"])


@pytest.mark.parametrize("extreme", [1e3, 1e9, 1e14])
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("rows", [400, LARGE_ROWS])
def test_an_extreme_x_that_agrees_with_the_rest_changes_nothing(extreme, link, rows):
    data = frame(rows).assign(hit=lambda d: 1 * (d.x + d.z > 0))
    rest = gk.glm("hit ~ x", data.drop(50), "binomial", link=link)
    data.loc[50, ["x", "hit"]] = extreme, 1
    fit = gk.glm("hit ~ x", data, "binomial", link=link)
    assert_near(fit.coefficients, rest.coefficients, rest.std_errors)


@pytest.mark.parametrize(
    ("model", "formula"),
    [
        (LOGIT, "hit ~ x"),
        (LOGIT, "hit ~ gappy"),
        (LOGIT, "hit ~ far"),
        (LOGIT, "hit ~ x:sign"),
        (LOGIT, "hit ~ cbind(1e13 * sign, x)"),
        (partial(gk.glm, family="poisson"), "I(1 - hit) ~ x"),
        (gk.multinom, "factor(hit) ~ x"),
        (gk.polr, "factor(hit + (x + z > 1)) ~ x"),
    ],
)
@pytest.mark.parametrize("is_borrowed", [False, True])
def test_nor_does_one_between_the_rows_that_are_measured(monkeypatch, model, formula, is_borrowed):
    if is_borrowed:
        monkeypatch.setattr(borrowing, "_LEAST_CELLS", 0)
    data = frame(40_000).assign(hit=lambda d: 1 * (d.x + d.z > 0))
    data.loc[1, ["x", "hit"]] = 1e11, 1
    sign = np.where(data.index % 2, "a", "b") if ":" in formula else (-1.0) ** data.index
    data = data.assign(gappy=data.x.where(data.index != 2), far=data.x + 1e3, sign=sign)
    rest, fit = model(formula, data.drop(1)), model(formula, pl.from_pandas(data))
    expected = rest.tidy()
    assert_near(fit.tidy().estimate, expected.estimate, expected.std_error)


@pytest.mark.parametrize(("family", "value"), [("binomial", 0), ("binomial", 1), ("poisson", 0)])
def test_a_constant_response_on_an_edge(family, value):
    with pytest.warns(SeparationWarning):
        fit = gk.glm("y ~ x", {"x": [1, 2, 3, 4], "y": [value] * 4}, family)
    assert_allclose(fit.fitted_values, value, atol=1e-8)


@pytest.mark.parametrize("family", ["gaussian", "Gamma", "quasipoisson"])
@pytest.mark.parametrize("rows", [1, 2])
def test_more_columns_than_rows(family, rows):
    data = frame(rows)
    fit = gk.glm("amount ~ x + z + e", data, family)
    assert (fit.rank, fit.df_residual) == (rows, 0)
    assert 0 <= fit.deviance < 1e-12
    predicted = fit.predict(type="response", se_fit=True)
    assert_allclose(predicted["fit"], data.amount)
    assert predicted["se_fit"].isna().all()


def test_an_exact_fit_has_no_negative_deviance():
    assert 0 <= gk.glm("y ~ x", {"x": range(6), "y": [1] * 6}, "poisson").deviance < 1e-12


def test_no_columns():
    data = frame(20)
    fit = gk.glm("count ~ 0 + offset(e)", data, "poisson")
    assert fit.rank == 0
    assert_allclose(fit.fitted_values, np.exp(data.e))


def test_a_fit_that_runs_out_of_iterations_says_so(monkeypatch):
    monkeypatch.setattr(optimise, "R_ITERATIONS", 2)
    monkeypatch.setattr(newton, "_ITERATIONS", 1)
    with pytest.warns(ConvergenceWarning):
        fit = gk.glm("am ~ wt + hp", gk.dataset("mtcars"), "binomial")
    assert not fit.converged
    assert "did not converge" in str(fit.summary()).partition("Call:")[0]


def test_an_offset_that_underflows_every_weight():
    offset = np.array([-900.0, -800, -850, -820, 700, 760, 720, 790])
    data = {"y": [0, 1, 1, 0, 1, 0, 1, 0], "g": list("aaaabbbb"), "o": offset}
    fit = gk.glm("y ~ g + offset(o)", data, family="binomial")
    assert fit.converged
    np.testing.assert_allclose(fit.fitted_values.groupby(data["g"]).sum(), 2, atol=1e-5)


def test_a_fit_that_runs_to_a_pole_of_the_link_starts_again():
    data = {"y": [7, 8, 4, 6, 8, 6], "x": [3, 2, 2, -1, 3, -3], "z": [1, 2, 2, 0, -1, -1]}
    with pytest.warns(ConvergenceWarning, match="many peaks"):
        fit = gk.glm("y ~ 0 + x + z", data, link="inverse")
    fit.save(saved := io.BytesIO())
    assert "many peaks" in str(gk.load(io.BytesIO(saved.getvalue())).summary())
    for column in "xz":
        # With one column, the best coefficient has a closed form.
        y, means = np.array(data["y"]), 1 / (np.array(data[column]) + 1e-12)
        assert fit.deviance < y @ y - (means @ y) ** 2 / (means @ means)


def test_a_penalised_summary_tells_of_many_peaks():
    data = {"y": [7, 8, 4, 6, 8, 6], "x": [3, 2, 2, -1, 3, -3], "z": [1, 2, 2, 0, -1, -1]}
    with pytest.warns(ConvergenceWarning, match="many peaks") as caught:
        fit = gk.ridge("y ~ 0 + x + z", data, 0.01, link="inverse")
    assert len(caught) == 1
    assert "many peaks" in " ".join(str(fit.summary()).split())


@pytest.mark.parametrize("rows", [80, 30_000])
def test_valid_means_are_found_in_batches_without_an_intercept(rows):
    random = np.random.default_rng(0)
    # The fit of a constant has a slope on x, which makes the first row's mean negative.
    x, z = random.normal(2, 1, rows), random.uniform(0.01, 2, rows)
    x[0], z[0] = -2.0, 0.1
    data = pl.DataFrame({"x": x, "z": z, "y": random.gamma(5, 3 * z / 5)})
    lazy, held = (gk.glm("y ~ 0 + x + z", d, "Gamma", link="identity") for d in (data.lazy(), data))
    assert np.abs(lazy.coefficients - held.coefficients).max() < 0.01 * held.std_errors.min()
    assert (np.abs(lazy.coefficients - [0, 3]) < 4 * held.std_errors).all()


def test_a_profile_that_rounding_hides_warns_at_each_limit():
    x, noise = np.random.default_rng(0).normal(size=(2, 500))
    fit = gk.glm("y ~ x", {"x": x, "y": np.round(1e15 * np.exp(0.3 * x + noise))}, "poisson")
    with pytest.warns(ConvergenceWarning, match="The profile of") as caught:
        limits = np.asarray(fit.confint())
    misses = np.abs(limits - np.asarray(fit.confint(method="wald")))
    is_right = misses < 0.1 * fit.std_errors.to_numpy()[:, None]
    assert len(caught) >= np.count_nonzero(~is_right)
