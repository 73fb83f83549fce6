"""Hard fits of many rows or columns: the same answers as ever, in few passes."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import glmkit as gk
from glmkit.engine import many_columns, optimise, problem, working_set
from glmkit.engine.problem import Problem
from glmkit.errors import BoundaryWarning, SeparationWarning
from glmkit.sources.streaming import BatchSource

ROWS = 24_000


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    a, b, c = random.normal(size=(3, ROWS))
    g, w = random.integers(0, 4, ROWS), random.integers(1, 4, ROWS)
    eta = a - 0.5 * b + 0.3 * g
    columns = {"a": a, "b": b, "c": c, "g": np.array(list("pqrs"))[g], "w": w, "o": -0.01 * c**2}
    responses = {
        "hit": 1.0 * (random.logistic(eta) > 0),
        "count": random.poisson(np.exp(eta / 2)),
        "amount": random.gamma(2, np.exp(eta / 3)),
        "side": 1.0 * (eta > 0.2),
    }
    return pd.DataFrame(columns | responses)


@pytest.fixture
def passes(monkeypatch):
    made, reduce = [], BatchSource.reduce_batches
    monkeypatch.setattr(BatchSource, "reduce_batches", lambda *a: made.append(1) or reduce(*a))
    return made


def lazy(frame):
    return pl.DataFrame({name: frame[name].to_list() for name in frame}).lazy()


def test_a_boundary_on_batches_is_optimal_and_takes_few_passes(data, passes):
    with pytest.warns(BoundaryWarning):
        fit = gk.glm("hit ~ a + b + c", lazy(data), "binomial", link="log")
    assert len(passes) <= 25
    # The gradient must be a positive mixture of the rows that are on the boundary.
    x = np.column_stack([np.ones(ROWS), data[["a", "b", "c"]]])
    eta = x @ fit.coefficients.to_numpy()
    gradient = np.where(data.hit == 1, 1, np.exp(eta) / np.expm1(eta)) @ x
    assert eta.max() < 1e-12
    assert optimize.nnls(x[eta > -1e-7].T, gradient)[1] < 1e-3 * ROWS**0.5


def test_a_sample_gives_up_soon_at_the_boundary(data, monkeypatch):
    pilots, evaluate = [], Problem.evaluate
    monkeypatch.setattr(
        Problem,
        "evaluate",
        lambda *a, **k: pilots.append(a[0].penalty is not None) or evaluate(*a, **k),
    )
    with pytest.warns(BoundaryWarning):
        gk.glm("hit ~ a + b + c", data, "binomial", link="log")
    assert 0 < sum(pilots) <= 30


def test_a_rare_level_with_only_events_takes_few_passes(data, passes):
    data = data.assign(rare=data.index >= ROWS - 20)
    with pytest.warns(BoundaryWarning):
        fit = gk.glm(
            "hit ~ rare", lazy(data.assign(hit=data.hit.mask(data.rare, 1))), "binomial", link="log"
        )
    assert len(passes) <= 25
    assert_allclose(
        fit.coefficients, np.log(data.hit[~data.rare].mean()) * np.array([1, -1]), atol=1e-5
    )


@pytest.mark.filterwarnings("ignore::glmkit.errors.BoundaryWarning")
@pytest.mark.filterwarnings("ignore::glmkit.errors.SeparationWarning")
@pytest.mark.parametrize(
    ("formula", "family", "link"),
    [
        ("hit ~ a + g + I(2 * a) + offset(o)", "binomial", "log"),
        ("I(hit * (g != 'q')) ~ a + g", "binomial", "log"),
        ("I(pmax(hit, g == 'q')) ~ g", "binomial", "log"),
        ("I(pmax(hit, c > 3)) ~ I(c > 3) + g", "binomial", "log"),
        ("hit ~ a + b", "binomial", "identity"),
        ("count ~ a * g", "poisson", "identity"),
        ("amount ~ a + b", "Gamma", "identity"),
    ],
)
def test_working_sets_end_where_all_the_rows_do(data, monkeypatch, formula, family, link):
    data = data.sort_values("a")
    whole = gk.glm(formula, data, family, link=link, weights="w")
    monkeypatch.setattr(working_set, "_LARGEST_IN_MEMORY", 1)
    fit = gk.glm(formula, data, family, link=link, weights="w")
    assert fit.converged
    assert fit.deviance == pytest.approx(whole.deviance, abs=1e-4)
    assert_allclose(fit.fitted_values, whole.fitted_values, atol=1e-4)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_complete_separation_on_batches_takes_few_passes(data, passes, link):
    with pytest.warns(SeparationWarning):
        fit = gk.glm("side ~ a + b + c + g + offset(o)", lazy(data), "binomial", link=link)
    assert len(passes) <= 25
    assert fit.converged
    assert np.isinf(fit.std_errors).all()
    assert_allclose(fit.predict(data, type="response"), data.side, atol=1e-6)


@pytest.mark.parametrize("tails", [1, 2, 100])
@pytest.mark.parametrize("events", [0.5, 0.0005])
def test_complete_separation_with_heavy_tails_or_rare_events(passes, tails, events):
    x = np.random.default_rng(0).standard_t(tails, (ROWS, 3))
    eta = x @ [1, -0.5, 2]
    data = pd.DataFrame(x, columns=list("abc")).assign(y=1.0 * (eta > np.quantile(eta, 1 - events)))
    with pytest.warns(SeparationWarning):
        fit = gk.glm("y ~ a + b + c", lazy(data), "binomial")
    assert len(passes) <= 25
    assert_allclose(fit.predict(data, type="response"), data.y, atol=1e-6)


def test_complete_separation_beside_an_aliased_column(data):
    with pytest.warns(SeparationWarning):
        fit = gk.glm("side ~ a + b + g + I(a + b)", data, "binomial", weights="w")
    assert fit.coefficients.isna().tolist() == [False] * 6 + [True]
    assert_allclose(fit.fitted_values, data.side, atol=1e-6)


def test_one_row_on_the_wrong_side_is_not_separation(data):
    side = data.side.mask(data.index == 12_345, 1 - data.side)
    fit = gk.glm("side ~ a + b + g", data.assign(side=side), "binomial")
    assert np.isfinite(fit.std_errors).all()
    assert_allclose((side - fit.fitted_values) @ np.asarray(fit.model_matrix()), 0, atol=1e-4)


@pytest.mark.parametrize(("shared", "most"), [(0.5, 1), (300, 3)])
def test_many_columns_need_their_cross_products_once(monkeypatch, shared, most):
    random, curvatures, evaluate = np.random.default_rng(0), [], Problem.evaluate
    x = random.normal(size=(ROWS, 30)) + shared * random.normal(size=(ROWS, 30)).cumsum(1) / 30
    y = 1.0 * (random.logistic(x[:, 0] / x[:, 0].std()) > 0)
    x *= np.geomspace(1e-4, 1e4, 30)

    def counted(whole, coef, curvature=True):
        curvatures.append(curvature)
        return evaluate(whole, coef, curvature)

    monkeypatch.setattr(Problem, "evaluate", counted)
    monkeypatch.setattr(optimise, "MANY_COLUMNS", 30)
    monkeypatch.setattr(many_columns, "_COLUMNS_PER_PASS", 1)
    fit = gk.glm("y ~ x", {"x": x, "y": y}, "binomial")
    assert sum(curvatures) <= most
    x = np.column_stack([np.ones(ROWS), x])
    p = special.expit(x @ fit.coefficients.to_numpy())
    covariance = np.linalg.inv(x.T * (p * (1 - p)) @ x)
    assert_allclose(fit.std_errors, covariance.diagonal() ** 0.5, rtol=1e-4)
    assert_allclose(covariance @ ((y - p) @ x) / fit.std_errors, 0, atol=1e-4)


def test_many_nearly_aliased_columns_are_not_factorised_again_and_again(monkeypatch):
    random, stacked, stack = np.random.default_rng(0), [], problem.stack_triangles
    x, y = random.normal(size=(1500, 600)), random.normal(size=1500)
    x[:, 1] = x[:, 0] + 1e-5 * x[:, 1]
    monkeypatch.setattr(
        problem, "stack_triangles", lambda *a: stacked.append(a[1].shape[1]) or stack(*a)
    )
    fit = gk.lm("y ~ 0 + x", {"x": x, "y": y})
    assert stacked.count(600) == 1
    assert_allclose(fit.coefficients, np.linalg.lstsq(x, y)[0], rtol=1e-6, atol=1e-9)
